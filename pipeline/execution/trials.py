"""Solving and scoring the trials of one solver at one grid point."""

from collections.abc import Iterator

import numpy as np

from sparsesweep.pipeline.execution.costs import trial_seconds
from sparsesweep.pipeline.execution.job import Job
from sparsesweep.pipeline.metrics.scoring import score
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.plugins.loading import describe
from sparsesweep.pipeline.plugins.solving import solve_each
from sparsesweep.pipeline.problems.covariance import COVARIANCES
from sparsesweep.pipeline.problems.designs import Setting
from sparsesweep.pipeline.problems.tile import Tile
from sparsesweep.pipeline.store.cells import Results
from sparsesweep.solvers.api import find_solver
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path

# NumPy probes an enum for array methods at each use, which costs more than a small trial.
_DONE = int(Status.DONE)
#: A path is scored while it is still in the processor's cache.
_PATH_BYTES = 4_000_000
#: A worker notices the end of a run between parts.
_PART_SECONDS = 0.3


class Trials:
    """One solver at one point."""

    def __init__(self, job: Job, label: str, at: Setting) -> None:
        self.job, self.at, self.method = job, at, job.grid.methods[label]
        self.levels = np.array(job.grid.levels_at(at.sizes))
        self.solver = find_solver(self.method.name) if self.method.name else None
        self.options = (
            self.solver.checked(self.method.options) if self.solver else self.method.options
        )
        self.needs_rows = self.solver is None or self.solver.needs_rows
        self.first_recovery_only = "outcome" not in job.form.variables
        self.band = np.empty(0)
        if "population_risk" in job.form.variables:
            self.band = COVARIANCES[at.family.covariance or "identity"].band(at.point, at.sizes.d)
        width = self.levels[-1] if self.solver else at.sizes.d
        # A path that stops at the first recovery leaves most of its memory untouched.
        room = _PATH_BYTES * (8 if self.first_recovery_only else 1) / (8 * len(self.levels) * width)
        self.part_length = max(
            1, int(min(room, _PART_SECONDS / trial_seconds(job.grid, label, at.point)))
        )

    def solve(self, tile: Tile, part: slice, *, whole: bool = False) -> tuple[Path, dict[int, str]]:
        """The path of `part` of a tile, and the errors of a plug-in, by position in `part`."""
        batch = tile.batch[part]
        if self.solver is None:
            assert self.method.source is not None
            function = self.job.plugins[self.method.source.sha256].function
            path, A = Path.blank(batch, self.levels, self.at.sizes.d), tile.frame.dense.A
            levels = self.levels.tolist()
            return path, solve_each(function, self.options, A, tile.dense(part), levels, path)
        if self.needs_rows and tile.rotated:
            # Products over the whole aligned run, so that no result depends on how it was cut.
            run = tile.dense_run(part)
            batch = Batch.of(tile.frame.dense, tile.dense(run))
            batch = batch[part.start - run.start : part.stop - run.start]
        if self.first_recovery_only and not whole:
            stop = self.solver.solve_until_recovery
            return stop(tile.support[part], batch, self.levels, **self.options), {}
        return self.solver.solve(batch, self.levels, **self.options), {}

    def run(self, tile: Tile, results: Results, first_seed: int) -> None:
        """Fill in those trials of the tile that `results`, which start at `first_seed`, lack."""
        status, shift = results.arrays["status"], tile.seeds.start - first_seed
        for part in self._parts(tile, results, shift):
            self.job.carry_on()
            rows = slice(part.start + shift, part.stop + shift)
            try:
                path, errors = self.solve(tile, part)
                out = {name: values[rows] for name, values in results.arrays.items()}
                score(tile, part, self.levels, path, self.band, out)
            except Exception as error:
                errors = dict.fromkeys(range(part.stop - part.start), describe(error))
            status[rows] = _DONE
            for position, message in errors.items():
                results.fail(rows.start + position, message)

    def _parts(self, tile: Tile, results: Results, shift: int) -> Iterator[slice]:
        status = results.arrays["status"]
        start, stop = max(0, -shift), min(len(tile.seeds), len(status) - shift)
        todo = (status[start + shift : stop + shift] != _DONE).tolist()
        first = start
        while first < stop:
            last = min(stop, first + self.part_length)
            if self.needs_rows:
                last = min(last, tile.dense_run(slice(first, last)).stop)
            wanted = todo[first - start : last - start]
            if False in wanted:  # an earlier attempt finished some
                last = first + max(1, wanted.index(False))
            if wanted[0]:
                yield slice(first, last)
            first = last
