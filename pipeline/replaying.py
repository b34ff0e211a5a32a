"""Rebuilding one trial's dense problem, and its estimates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Floats
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.selection import select
from sparsesweep.pipeline.execution.job import Job, one_blas_thread
from sparsesweep.pipeline.execution.trials import Trials
from sparsesweep.pipeline.problems.tile import Tile, tile_seeds
from sparsesweep.pipeline.spec.spec import SpecLike, load_spec, why_skipped
from sparsesweep.pipeline.store.dataset import as_dataset
from sparsesweep.pipeline.store.folder import Location, open_folder
from sparsesweep.pipeline.store.manifest import read_manifest
from sparsesweep.pipeline.stored_code import plugins_for
from sparsesweep.solvers.results import Outcome


def replay(
    store: Location, /, spec: SpecLike | None = None, **where: Any
) -> dict[str, NDArray[Any]]:
    """The arrays ``A``, ``y``, ``x`` and ``estimates`` of the trial at `where`.

    `where` gives the seed and every swept parameter. ``estimates`` is (solver, s, d), less the axes
    that `where` fixes, and NaN where a solver diverged or failed; ``solver`` and ``s`` label it.
    Plug-in solvers are included only if the `spec` that defines them is given.
    """
    folder = open_folder(store)
    manifest = read_manifest(folder)
    grid, chosen = manifest.grid, select(as_dataset(folder, manifest, manifest.grid), **where)
    for name in (*grid.extent.axes, "seed"):
        if chosen[name].size > 1:
            example = f"{name}={chosen[name].values[0]:.12g}"
            raise InputError(f"replay needs one value of {name}, such as --where {example}")
    point = {
        name: values[values.index(chosen[name].item())] for name, values in grid.extent.axes.items()
    }
    if reason := why_skipped(grid, point):
        raise InputError(f"there is no problem at this grid point: {reason}")
    labels = np.atleast_1d(chosen.solver.values).tolist()
    if spec is None and chosen.solver.ndim:
        labels = [label for label in labels if grid.methods[label].name]
    plugins = plugins_for(folder, manifest, None if spec is None else load_spec(spec), labels)
    job, seed = Job(folder, manifest, plugins), int(chosen.seed.item())
    at = job.setting(point)
    with one_blas_thread():
        frame = job.frame(at, seed)
        tile = Tile(at, frame, tile_seeds(at, frame, seed))
        part = slice(seed - tile.seeds.start, seed - tile.seeds.start + 1)
        levels = np.array(
            chosen.s.values if isinstance(grid.levels, list) else grid.levels_at(at.sizes)[0]
        )
        estimates = np.array(
            [_estimates(Trials(job, k, at), tile, part, levels.ravel()) for k in labels]
        )
        problem = {
            "A": frame.dense.A.copy(),
            "y": tile.dense(part)[0].copy(),
            "x": tile.x[part.start].copy(),
        }
    solver = np.array(labels, str).reshape([-1] * chosen.solver.ndim)
    estimates = estimates.reshape(*solver.shape, *levels.shape, at.sizes.d)
    return problem | {"estimates": estimates, "solver": solver, "s": levels}


def _estimates(trials: Trials, tile: Tile, part: slice, levels: NDArray[Any]) -> Floats:
    path, errors = trials.solve(tile, part, whole=True)
    found, estimates = path.estimates, np.full((len(levels), trials.at.sizes.d), np.nan)
    for row, level in zip(estimates, np.searchsorted(trials.levels, levels), strict=True):
        if (
            not errors
            and level < len(trials.levels)
            and found.outcome[0, level] != Outcome.DIVERGED
        ):
            column = found.column[0, 0 if path.nested else level, : found.size[0, level]]
            row[:] = 0.0
            row[column] = found.coef[0, level, : len(column)] * path.scale[column]
    return estimates
