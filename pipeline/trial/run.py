"""Drawing, solving and scoring trials. This knows no store, claim or scheduler."""

import bisect
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sparsesweep.pipeline.metrics.path import SCORED, score_path
from sparsesweep.pipeline.metrics.plain import Trial, first_recovered, score_plainly
from sparsesweep.pipeline.metrics.table import MEASURES
from sparsesweep.pipeline.model.formula import is_formula, names_in
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request, Trials
from sparsesweep.pipeline.plugins.calling import (
    Caller,
    Interrupted,
    PluginError,
    Watch,
    as_number,
    blaming,
)
from sparsesweep.pipeline.plugins.loading import describe
from sparsesweep.pipeline.problems.setting import Setting
from sparsesweep.pipeline.problems.tile import LONGEST_TILE, Tile
from sparsesweep.pipeline.trial.experiment import Experiment, why_skipped
from sparsesweep.pipeline.trial.solving import Call, Solution, numbers_at, plan_call, solve
from sparsesweep.solvers.results import Outcome, Path

# NumPy probes an enum for array methods at each use, which costs more than a small trial.
_DONE, _IMPOSSIBLE = int(Status.DONE), int(Outcome.IMPOSSIBLE)
#: A path is scored while it is still in the processor's cache.
_PATH_BYTES = 4_000_000
#: The watch is asked whether to go on at least this often, where one trial is shorter.
_PART_SECONDS = 0.3


def run_trials(
    experiment: Experiment,
    requests: Sequence[Request],
    watch: Watch | None = None,
    *,
    observe: Callable[[list[Trial]], None] | None = None,
    jitter: int = 0,
) -> list[Trials]:
    """The results of each request. They do not depend on how trials are cut into requests.

    Args:
        watch: Asked before each call of the user's code, and before each batch of other work.
            Once it says no, what has not been computed is left pending.
        observe: Is shown each solved trial, at each of its levels.
        jitter: If not 0, picks a change to the last digits of y, as another processor might make.
    """
    caller = Caller(experiment.plugins, experiment.grid.family.root_seed, watch)
    points: dict[Any, list[_Work]] = defaultdict(list)
    works = []
    for index, request in enumerate(requests):
        same = points[tuple(request.point.items())]
        at = same[0].at if same else experiment.setting(request.point, caller)
        works.append(_Work(experiment, at, request, index, caller, observe))
        same.append(works[-1])
    sharing: dict[Any, list[list[_Work]]] = defaultdict(list)
    for same in points.values():
        if why_skipped(experiment.grid, same[0].at):
            for work in same:
                work.trials.arrays["status"][:] = Status.SKIPPED
        else:
            sharing[same[0].at.matrix_key].append(same)
    with contextlib.closing(caller), contextlib.suppress(Interrupted):
        for group in sharing.values():
            _run_group(experiment, group, caller, jitter)
    return [work.trials for work in works]


def draw_problem(
    experiment: Experiment, point: Point, seed: int, watch: Watch | None = None
) -> dict[str, Any]:
    """The arrays ``A``, ``y`` and ``x`` of one trial, with no use of any matrix that was kept."""
    afresh = Experiment(experiment.grid, experiment.plugins, experiment.matrix)
    with contextlib.closing(Caller(afresh.plugins, afresh.grid.family.root_seed, watch)) as caller:
        at = afresh.setting(point, caller)
        tile = afresh.tile_source(at, seed)(at, seed, (seed,))
        caller.returned(seed)
    if tile.seeds.errors:
        raise RuntimeError(tile.seeds.errors[seed])
    t = seed - tile.seeds.tile.start
    rows = tile.rows(slice(t, t + 1))
    return {"A": rows.matrix.A, "y": rows.y[0], "x": tile.x[t]}


def _run_group(
    experiment: Experiment, points: list[list["_Work"]], caller: Caller, jitter: int
) -> None:
    """Go seed by seed through points that share their matrices, so that each is drawn once."""
    if points[0][0].at.is_nested:
        points = sorted(points, key=lambda works: works[0].at.sizes.n)
    while points := [works for works in points if any(work.left for work in works)]:
        seed, source = min(w.left[0] for works in points for w in works if w.left), None
        by_point = ([w for w in works if w.left and w.left[0] == seed] for works in points)
        due_now = [(works, due) for works, due in zip(points, by_point, strict=True) if due]
        tallest = due_now[-1][0][0].at
        for works, due in due_now:
            clock, at, caller.request = time.perf_counter(), due[0].at, due[0].index
            reach = 1 if at.is_fresh else LONGEST_TILE
            try:
                caller.announce(seed)
                if source is None or not at.is_fresh:
                    source = experiment.tile_source(tallest if at.is_nested else at, seed)
                tile = source(at, seed, {each for work in works for each in work.left[:reach]})
            except PluginError:
                raise
            except (Exception, SystemExit) as error:  # the user's code, or a lack of memory
                for work in due:
                    work.fail_next(describe(error))
                continue
            if jitter:
                tile.jitter(jitter)
            for work in works:
                work.run(tile)
                start, clock = clock, time.perf_counter()
                work.trials.seconds += clock - start
            del tile  # before the next matrix is drawn


class _Work:
    """One request, as it is being computed."""

    def __init__(
        self,
        experiment: Experiment,
        at: Setting,
        request: Request,
        index: int,
        caller: Caller,
        observe: Callable[[list[Trial]], None] | None,
    ) -> None:
        self.grid = grid = experiment.grid
        self.at, self.index, self.caller, self.observe = at, index, caller, observe
        self.component, self.seeds = grid.solvers[request.solver], request.seeds
        self.left = (
            request.seeds if isinstance(request.seeds, range) else [*map(int, request.seeds)]
        )
        names = grid.variables if request.variables is None else [*request.variables, "status"]
        variables = {name: grid.variables[name] for name in names}
        self.trials = Trials.blank(variables.values(), len(request.seeds), grid.level_count)
        solved = {name for name, variable in variables.items() if variable.solved} - {"status"}
        self.of_problem = variables.keys() - solved - {"status"}
        self.solved = solved
        self.solves = bool(solved or observe)
        #: The stopping rule: ŝ alone needs no level past the first that is recovered.
        self.until_recovery = solved == {"s_hat"} and not observe
        self.warm = experiment.warm if "seconds" in solved else None
        self.users = {
            name: partial(self._users_metric, name) for name in variables if name in grid.metrics
        }
        self.measures = {name: MEASURES[name] for name in solved & MEASURES.keys()}
        self.unscored = {name: self.measures[name] for name in self.measures.keys() - SCORED}
        formulas = filter(is_formula, self.component.options.values())
        #: Whether each trial has options of its own.
        self.varies = "sigma2" not in at.point and any("sigma2" in names_in(f) for f in formulas)
        self._planned: tuple[Any, Call, int] | None = None

    def run(self, tile: Tile) -> None:
        """Compute the seeds of this request that lie in `tile`."""
        self.caller.request, first = self.index, tile.seeds.tile.start
        while self.left and self.left[0] in tile.seeds.tile:
            start, row = self.left[0] - first, len(self.seeds) - len(self.left)
            count, errors = 1, tile.seeds.errors
            try:
                if self.left[0] not in errors:
                    call, most = self._plan(tile, start)
                    count = self._run_length(tile, call, most)
                    count, errors = self._compute(call, tile, slice(start, start + count), row)
            except PluginError:
                raise
            except Exception as error:
                errors = dict.fromkeys(self.left[:count], describe(error))
            for k, seed in enumerate(self.left[:count] if errors else ()):
                if seed in errors:
                    self._fail(row + k, errors[seed])
            self.left = self.left[count:]

    def fail_next(self, error: str) -> None:
        self._fail(len(self.seeds) - len(self.left), error)
        self.left = self.left[1:]

    def _fail(self, row: int, error: str) -> None:
        self._clear(row)
        self.trials.arrays["status"][row] = Status.FAILED
        self.trials.errors[int(self.seeds[row])] = error

    def _clear(self, rows: int | slice) -> None:
        for name, values in self.trials.arrays.items():
            values[rows] = self.grid.variables[name].fill

    def _plan(self, tile: Tile, position: int) -> tuple[Call, int]:
        """The solver's call for a problem, and how many problems it is best given at once."""
        key = tile.sizes, tile.x.shape, self.varies and float(tile.variance[position])
        if self._planned is None or self._planned[0] != key:
            numbers = {"sigma2": float(tile.variance[position])}
            numbers |= numbers_at(self.at.point, tile.sizes) | tile.structure
            call = plan_call(self.grid.levels, self.component, numbers)
            width = max([1, *call.solved[-1:]]) if call.solver else tile.sizes.d
            # A path that stops at the first recovery leaves most of its memory untouched.
            room = _PATH_BYTES * (8 if self.until_recovery else 1)
            fit = room / (8 * width * max(1, len(call.solved)))
            most = min(fit, _PART_SECONDS / (call.seconds(tile.sizes) + 6e-6))
            if (
                self.varies
                or self.warm is not None
                or not (tile.is_real_vector and tile.matrix.is_array)
            ) or (call.solver.needs_support if call.solver else self.users):
                most = 1
            self._planned = key, call, max(1, min(int(most), len(tile.x)))
        return self._planned[1:]

    def _run_length(self, tile: Tile, call: Call, most: int) -> int:
        """How many of the next seeds are consecutive, were drawn, and can be solved together."""
        if most == 1:
            return 1
        seed, first = self.left[0], tile.seeds.tile.start
        needs_rows = call.solver is None or call.solver.needs_rows
        end = first + tile.rows_end(seed - first) if needs_rows else tile.seeds.tile.stop
        end = min([end, seed + most, *(failed for failed in tile.seeds.errors if failed > seed)])
        places = range(min(end - seed, len(self.left)))
        return bisect.bisect_left(places, True, key=lambda k: self.left[k] != seed + k)

    def _compute(self, call: Call, tile: Tile, part: slice, row: int) -> tuple[int, dict[int, str]]:
        """Fill in `part` of a tile from `row` on. Return how many were reached, and the errors."""
        arrays, count = self.trials.arrays, part.stop - part.start
        if not len(call.levels) or not len(call.solved):
            arrays["status"][row : row + count] = Status.SKIPPED
            return count, {}
        errors: dict[int, str] = {}
        if self.solves:
            rule = self.until_recovery
            solution = solve(call, tile, part, self.caller, until_recovery=rule, warm=self.warm)
            rows = slice(row, row + len(solution))
            out = {name: arrays[name][rows] for name in self.solved}
            count, errors = self._score(call, tile, part.start, solution, out), solution.errors
            if count < len(solution):
                self._clear(slice(row + count, row + len(solution)))
            if not count:
                raise Interrupted
        for name in self.of_problem:
            arrays[name][row : row + count] = MEASURES[name](tile)[part.start : part.start + count]
        arrays["status"][row : row + count] = _DONE
        return count, errors | tile.seeds.errors

    def _score(
        self, call: Call, tile: Tile, first: int, solution: Solution, out: dict[str, Any]
    ) -> int:
        """Return how many problems were scored: all of them, unless it was interrupted."""
        measures, count = self.measures, len(call.levels)
        is_fast = isinstance(solution.found, Path) and not tile.at.response.binary
        if isinstance(solution.found, Path) and is_fast:
            score_path(tile, slice(first, first + len(solution)), call.levels, solution.found, out)
            measures = self.unscored
        if "outcome" in out and count < self.grid.level_count:
            out["outcome"][:, count:] = _IMPOSSIBLE
        if "seconds" in out:
            out["seconds"][:, :count] = solution.seconds
        if is_fast and not (measures or self.users or self.observe):
            return len(solution)
        scored = {name: out[name] for name in (*measures, *self.users)}
        swept, repeats = call.levels.tolist(), 1 if call.solved is call.levels else count
        for t in range(len(solution)):
            if (seed := tile.seeds.tile[first + t]) in solution.errors:
                continue
            found = solution[t] * repeats
            levels = [Trial(tile, first + t, found[k], s) for k, s in enumerate(swept)]
            try:
                score_plainly(levels, measures, self.users, {k: v[t] for k, v in scored.items()})
            except PluginError:
                raise
            except Interrupted:
                return t
            except (Exception, SystemExit) as error:
                solution.errors[seed] = describe(error)
            if "s_hat" in out and not is_fast:
                out["s_hat"][t] = first_recovered(levels)
            if self.observe:
                self.observe(levels)
        return len(solution)

    def _users_metric(self, name: str, trial: Trial) -> float:
        metric = self.grid.metrics[name]
        result = self.caller(
            "metric", metric, trial.seed, None, (trial,), metric.options, self.at.structure
        )
        if isinstance(result, float):
            return result
        with blaming("metric", metric):
            return as_number(result)
