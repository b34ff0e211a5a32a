"""Drawing, solving and scoring trials. This knows no store, claim or scheduler."""

import bisect
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from sparsesweep.pipeline.metrics.path import SCORED, PathScorer, Place
from sparsesweep.pipeline.metrics.plain import Trial, first_recovered, score_plainly
from sparsesweep.pipeline.metrics.table import MEASURES
from sparsesweep.pipeline.model.formula import is_formula, names_in
from sparsesweep.pipeline.model.grid import Grid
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
from sparsesweep.pipeline.problems.tile import LONGEST_TILE, Tile, tile_of
from sparsesweep.pipeline.trial.experiment import Experiment, why_skipped
from sparsesweep.pipeline.trial.solving import (
    Call,
    Solution,
    for_all,
    lockstep_run,
    numbers_at,
    plan_call,
    shared_call,
    solve,
)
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
    grid = experiment.grid
    caller = Caller(experiment.plugins, grid.family.root_seed, watch)
    points: dict[Any, dict[int, Request]] = defaultdict(dict)
    for index, request in enumerate(requests):
        points[tuple(request.point.items())][index] = request
    call_of = cache(lambda label: None if observe else shared_call(grid.solvers[label]))
    sharing: dict[Any, list[list[_Work]]] = defaultdict(list)
    works = []
    for asked in points.values():
        at = experiment.setting(next(iter(asked.values())).point, caller)
        groups = _by_call(grid, at, asked, call_of)
        works += (same := [_Work(experiment, at, group, caller, observe) for group in groups])
        if why_skipped(grid, at):
            for work in same:
                work.trials.arrays["status"][:] = Status.SKIPPED
        else:
            sharing[at.matrix_key].append(same)
    with contextlib.closing(caller), contextlib.suppress(Interrupted):
        for group in sharing.values():
            _run_group(experiment, group, caller, jitter)
    results = {index: trials for work in works for index, trials in work.results()}
    return [results[index] for index in range(len(requests))]


def _by_call(
    grid: Grid, at: Setting, requests: dict[int, Request], call_of: Callable[[str], Hashable]
) -> Iterable[dict[int, Request]]:
    """The requests at a point, in groups that one call can solve, and the path scorer score."""
    groups: dict[Hashable, dict[int, Request]] = defaultdict(dict)
    for index, request in requests.items():
        call = call_of(request.solver)
        names = grid.variables if request.variables is None else request.variables
        is_shared = (
            call
            and isinstance(request.seeds, range)
            and not at.response.binary
            and {name for name in names if grid.variables[name].solved} <= {*SCORED, "status"}
        )
        groups[(call, request.seeds, *names) if is_shared else index][index] = request
    return groups.values()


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
    experiment: Experiment, points: list[list[_Work]], caller: Caller, jitter: int
) -> None:
    """Go seed by seed through points that share their matrices, so that each is drawn once."""
    if points[0][0].at.is_nested:
        points = sorted(points, key=lambda works: works[0].at.sizes.n)
    while points := [works for works in points if any(work.left for work in works)]:
        seed, source = min(w.left[0] for works in points for w in works if w.left), None
        by_point = ([w for w in works if w.left and w.left[0] == seed] for works in points)
        due_now = [(works, due) for works, due in zip(points, by_point, strict=True) if due]
        tallest, jobs = due_now[-1][0][0].at, sum(len(due) for _, due in due_now)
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
            tile.matrix.expect(jobs := jobs - len(due))
            for work in works:
                work.run(tile)
                start, clock = clock, time.perf_counter()
                work.trials.seconds += clock - start
            del tile  # before the next matrix is drawn


class _Work:
    """The requests that one call serves, as they are being computed. Mostly there is one.

    Its arrays have a row for each seed and, within that, each request.
    """

    def __init__(
        self,
        experiment: Experiment,
        at: Setting,
        requests: dict[int, Request],
        caller: Caller,
        observe: Callable[[list[Trial]], None] | None,
    ) -> None:
        self.grid = grid = experiment.grid
        self.at, self.caller, self.observe = at, caller, observe
        self.indices, (self.index, request) = list(requests), next(iter(requests.items()))
        self.components = [grid.solvers[each.solver] for each in requests.values()]
        self.seeds, self.repeats, self.level_count = request.seeds, len(requests), grid.level_count
        self.left = (
            request.seeds if isinstance(request.seeds, range) else [*map(int, request.seeds)]
        )
        names = grid.variables if request.variables is None else [*request.variables, "status"]
        variables = {name: grid.variables[name] for name in names}
        rows = len(self.seeds) * self.repeats
        self.trials = Trials.blank(variables.values(), rows, self.level_count)
        self.score_path = PathScorer(self.trials.arrays)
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
        formulas = filter(is_formula, self.components[0].options.values())
        #: Whether each trial has options of its own.
        self.varies = "sigma2" not in at.point and any("sigma2" in names_in(f) for f in formulas)
        self._planned: tuple[Any, Call, int] | None = None

    def results(self) -> Iterator[tuple[int, Trials]]:
        """Each request's index and trials."""
        whole, step = self.trials, self.repeats
        for k, index in enumerate(self.indices):
            arrays = {name: values[k::step] for name, values in whole.arrays.items()}
            yield index, Trials(arrays, whole.errors.copy(), whole.seconds / step)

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
        self._clear(rows := self._rows(row, 1))
        self.trials.arrays["status"][rows] = Status.FAILED
        self.trials.errors[int(self.seeds[row])] = error

    def _rows(self, first: int, seeds: int) -> slice:
        return slice(first * self.repeats, (first + seeds) * self.repeats)

    def _clear(self, rows: slice) -> None:
        for name, values in self.trials.arrays.items():
            values[rows] = self.grid.variables[name].fill

    def _plan(self, tile: Tile, position: int) -> tuple[Call, int]:
        """The solver's call for a problem, and how many problems it is best given at once."""
        key = tile.sizes, tile.x.shape, self.varies and float(tile.variance[position])
        if self._planned is None or self._planned[0] != key:
            numbers = {"sigma2": float(tile.variance[position])}
            numbers |= numbers_at(self.at.point, tile.sizes) | tile.structure
            call = plan_call(self.grid.levels, self.components[0], numbers)
            width = max([1, *call.solved[-1:]]) if call.solver else tile.sizes.d
            # A path that stops at the first recovery leaves most of its memory untouched.
            room = _PATH_BYTES * (8 if self.until_recovery else 1)
            fit = room / (8 * width * max(1, len(call.solved)) * self.repeats)
            most = min(fit, _PART_SECONDS / (call.seconds(tile.sizes) + 6e-6))
            if (
                self.varies
                or self.warm is not None
                or not (tile.is_real_vector and tile.matrix.is_array)
            ) or (call.solver.needs_support if call.solver else self.users):
                most = 1
            if run := lockstep_run(call, tile, varies=self.varies):
                call, most = replace(call, run=run), run
            self._planned = key, for_all(call, self.components), max(1, min(int(most), len(tile.x)))
        return self._planned[1:]

    def _run_length(self, tile: Tile, call: Call, most: int) -> int:
        """How many of the next seeds are consecutive, were drawn, and can be solved together."""
        if most == 1:
            return 1
        seed, first = self.left[0], tile.seeds.tile.start
        needs_rows = call.solver is None or call.solver.needs_rows
        end = first + tile.rows_end(seed - first) if needs_rows else tile.seeds.tile.stop
        if call.run:
            end = first + tile_of(seed - first, call.run).stop
        end = min([end, seed + most, *(failed for failed in tile.seeds.errors if failed > seed)])
        places = range(min(end - seed, len(self.left)))
        return bisect.bisect_left(places, True, key=lambda k: self.left[k] != seed + k)

    def _compute(self, call: Call, tile: Tile, part: slice, row: int) -> tuple[int, dict[int, str]]:
        """Fill in `part` of a tile from `row` on. Return how many were reached, and the errors."""
        arrays, count = self.trials.arrays, part.stop - part.start
        if not len(call.levels) or not len(call.solved):
            arrays["status"][self._rows(row, count)] = Status.SKIPPED
            return count, {}
        errors: dict[int, str] = {}
        if self.solves:
            rule = self.until_recovery
            solution = solve(call, tile, part, self.caller, until_recovery=rule, warm=self.warm)
            place = Place(part.start, self.repeats, row * self.repeats)
            count, errors = self._score(call, tile, place, solution), solution.errors
            if not count:
                raise Interrupted
        rows = self._rows(row, count)
        for name in self.of_problem:
            values = MEASURES[name](tile)[part.start : part.start + count]
            arrays[name][rows] = values.repeat(self.repeats) if self.repeats > 1 else values
        arrays["status"][rows] = _DONE
        return count, errors | tile.seeds.errors

    def _score(self, call: Call, tile: Tile, place: Place, solution: Solution) -> int:
        """Return how many problems were scored: all of them, unless it was interrupted."""
        measures, count, first, solved = self.measures, len(call.levels), place.first, len(solution)
        arrays, rows = self.trials.arrays, slice(place.row, place.row + solved)
        is_fast = isinstance(solution.found, Path) and not tile.at.response.binary
        if isinstance(solution.found, Path) and is_fast:
            self.score_path(tile, place, call.levels, solution.found)
            measures = self.unscored
        if count < self.level_count and "outcome" in arrays:
            arrays["outcome"][rows, count:] = _IMPOSSIBLE
        if "seconds" in arrays:
            arrays["seconds"][rows, :count] = solution.seconds
        if is_fast and not (measures or self.users or self.observe):
            return solved // self.repeats
        scored = {name: arrays[name][rows] for name in (*measures, *self.users)}
        swept, repeats = call.levels.tolist(), 1 if call.solved is call.levels else count
        for t in range(solved):
            if (seed := tile.seeds.tile[first + t]) in solution.errors:
                continue
            found = solution[t] * repeats
            levels = [Trial(tile, first + t, found[k], s) for k, s in enumerate(swept)]
            try:
                score_plainly(levels, measures, self.users, {k: v[t] for k, v in scored.items()})
            except PluginError:
                raise
            except Interrupted:
                self._clear(slice(place.row + t, rows.stop))
                return t
            except (Exception, SystemExit) as error:
                solution.errors[seed] = describe(error)
            if "s_hat" in arrays and not is_fast:
                arrays["s_hat"][place.row + t] = first_recovered(levels)
            if self.observe:
                self.observe(levels)
        return solved

    def _users_metric(self, name: str, trial: Trial) -> float:
        metric = self.grid.metrics[name]
        result = self.caller(
            "metric", metric, trial.seed, None, (trial,), metric.options, self.at.structure
        )
        if isinstance(result, float):
            return result
        with blaming("metric", metric):
            return as_number(result)
