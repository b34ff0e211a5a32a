"""The check of behaviour: whether computing a stored trial again gives what is stored.

A hash of the source cannot see a data file, an upgraded package or a library's state. This can.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.metrics.plain import Trial
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.model.grid import Grid
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request, Trials
from sparsesweep.pipeline.model.variable import Variable
from sparsesweep.pipeline.plugins.calling import Interrupted, PluginError, Watch
from sparsesweep.pipeline.trial import Experiment, draw_problem, run_trials
from sparsesweep.solvers.results import Outcome

Sample = tuple[Request, Trials]
Arrays = dict[str, NDArray[Any]]

#: Errors agree if they differ by under this share of the signal's scale.
TOLERANCE = 1e-6
#: A value that differs is computed this many more times, with y changed in its last digits.
_JITTERS = 6
#: What shows best how hard a trial was, and whether a larger value is the harder.
_DIFFICULTY = {
    "l2_error": 1,
    "prediction_error": 1,
    "linf_error": 1,
    "top_positives": -1,
    "s_hat": 1,
}
_SCALES = ("signal_norm", "signal_peak", "signal_power", "signal_variance", "response_power")


def telling(grid: Grid, stored: list[Sample], count: int) -> list[Sample]:
    """The single trials most worth computing again.

    An edit shows first where the solver is at its limit, so cells whose trials differ most come
    first. Each gives its hardest trial, then its easiest, and so on inwards.
    """
    cells = []
    for request, trials in stored:
        done = np.flatnonzero(trials.arrays["status"] == Status.DONE)
        if len(done):
            difficulty = _difficulty(trials.arrays)[done].mean(axis=1)
            order = done[np.argsort(-difficulty, kind="stable")]
            inwards = np.column_stack([order, order[::-1]]).ravel()[: len(order)]
            spread = np.ptp(difficulty) / (np.abs(difficulty).max() + TOLERANCE)
            cells.append((-spread, request, trials, inwards))
    cells.sort(key=lambda cell: cell[0])
    picks = [(turn, k) for k, cell in enumerate(cells) for turn in range(min(count, len(cell[3])))]
    return [_single(*cells[k][1:3], int(cells[k][3][turn])) for turn, k in sorted(picks)[:count]]


def _single(request: Request, trials: Trials, row: int) -> Sample:
    arrays = {name: values[row : row + 1] for name, values in trials.arrays.items()}
    return request._replace(seeds=[int(request.seeds[row])]), Trials(arrays)


def _difficulty(arrays: Arrays) -> NDArray[np.float64]:
    """(trials, levels or 1). A level that diverged tells little, and counts as 0."""
    name = next((name for name in _DIFFICULTY if name in arrays), None)
    values = arrays[name or "status"].astype(float).reshape(len(arrays["status"]), -1)
    if name == "s_hat":
        values[values < 0] = values.max() + 1
    return np.where(np.isfinite(values), values, 0.0) * _DIFFICULTY.get(name or "", 0)


def disagreement(
    experiment: Experiment, samples: list[Sample], watch: Watch | None = None, seconds: float = 0.3
) -> str | None:
    """How one of `samples` now differs, if any does. It stops once `seconds` are spent."""
    budget = _Budget(seconds, watch)
    for budget.sample, part, request, stored in _calls(experiment, samples):
        if found := difference(part, request, stored, budget):
            return found
        if budget.is_spent():
            break
    return None


class _Budget:
    """A watch that adds up the time. Of the first trial, which loads our kernels, only the user's
    code counts."""

    def __init__(self, seconds: float, watch: Watch | None) -> None:
        self._left, self._watch, self.sample = seconds, watch, 0
        self._clock, self._counting, self._is_first = time.perf_counter(), False, True

    def __call__(self, _: int, seed: int, role: str | None) -> bool:
        self._count(role is not None or not self._is_first)
        return self._watch is None or self._watch(self.sample, seed, role)

    def is_spent(self) -> bool:
        self._is_first = False
        self._count(True)
        return self._left < 0

    def _count(self, from_now: bool) -> None:
        before, self._clock = self._clock, time.perf_counter()
        self._left -= (self._clock - before) * self._counting
        self._counting = from_now


def _calls(
    experiment: Experiment, samples: list[Sample]
) -> Iterator[tuple[int, Experiment, Request, Arrays]]:
    """Each sample; for a plug-in, which is called at each level, one level of it at a time."""
    grid, turns = experiment.grid, []
    for k, (request, trials) in enumerate(samples):
        arrays = trials.arrays
        if not (grid.solvers[request.solver].call and grid.level_count > 1 and "outcome" in arrays):
            turns.append((0, k, experiment, request, arrays))
            continue
        known = np.flatnonzero(np.isin(arrays["outcome"][0], [-1, Outcome.IMPOSSIBLE], invert=True))
        difficulty = np.broadcast_to(_difficulty(arrays)[0], grid.level_count)[known]
        for turn, level in enumerate(known[np.argsort(-difficulty, kind="stable")].tolist()):
            one = {n: v[:, level : level + 1] if v.ndim > 1 else v for n, v in arrays.items()}
            one.pop("s_hat", None)
            turns.append((turn, k, experiment.but(levels=[grid.levels[level]]), request, one))
    return (turn[1:] for turn in sorted(turns, key=lambda turn: (turn[0] + turn[1], turn[1])))


def difference(
    experiment: Experiment,
    request: Request,
    stored: Arrays,
    watch: Watch | None = None,
    *,
    strict: bool = False,
    observe: Callable[[list[Trial]], None] | None = None,
) -> str | None:
    """How one trial now differs from `stored`.

    What rounding decides is passed over. If `strict`, that holds only for the user's metrics, which
    may magnify it, and so the estimates are the stored ones.
    """
    experiment = _with_scales(experiment)
    variables = experiment.grid.variables
    compared = [name for name in stored if name in variables]
    request = request._replace(variables=tuple(dict.fromkeys([*compared, *_SCALES])))
    where = ", ".join(f"{k}={v}" for k, v in [*request.point.items(), ("seed", request.seeds[0])])
    (now,) = run_trials(experiment, [request], watch, observe=observe)
    if now.errors:
        return f"the trial at {where} now fails with {now.errors[request.seeds[0]]}"
    if now.arrays["status"][0] != Status.DONE:
        return None
    differs = _differing(experiment.grid, request.solver, stored, now.arrays)
    if differs:
        require_repeatable_problem(experiment, request.point, request.seeds[0], watch)
    is_final = strict and differs.keys() - experiment.grid.metrics.keys()
    for jitter in range(_JITTERS + 1):
        if is_final or not any(variables[name].solved for name in differs):
            break
        (shaken,) = run_trials(experiment, [request], watch, jitter=jitter)
        flips = _differing(experiment.grid, request.solver, now.arrays, shaken.arrays)
        if flips and not jitter:  # it is random by itself, which is no matter of rounding
            break
        differs = _steady(experiment.grid, differs, flips)
    for name, places in sorted(differs.items(), key=lambda item: variables[item[0]].solved):
        was, is_now = (arrays[name][places][0] for arrays in (stored, now.arrays))
        only_metrics = differs.keys() <= experiment.grid.metrics.keys()
        hint = " (if that metric has changed, give the metric a new label)" * only_metrics
        hint += " (so the problem has changed, and needs a new store)" * (
            not variables[name].solved
        )
        return f"at {where}, {name} was {was:.6g} and is now {is_now:.6g}{hint}"
    return None


def _with_scales(experiment: Experiment) -> Experiment:
    """The experiment with the variables that set the tolerances, and with nothing timed."""
    kept = {name: v for name, v in experiment.grid.variables.items() if name != "seconds"}
    return experiment.but(variables={name: METRICS[name] for name in _SCALES} | kept)


def _differing(grid: Grid, label: str, was: Arrays, now: Arrays) -> Arrays:
    """Where each variable differs, for those that do."""
    variables = [grid.variables[name] for name in was if name in now and name != "status"]
    has_errors = any(v.solved and v.power for v in variables)
    # Older versions called some fits converged that are worse than x = 0.
    relabelled = np.zeros(1, np.bool_)
    if grid.solvers[label].name and "outcome" in was:
        relabelled = (now["outcome"] == Outcome.DIVERGED) & (was["outcome"] != Outcome.DIVERGED)
    found = {}
    for variable in variables:
        if variable.repeatable and not (
            variable.kind == "count" and variable.solved and has_errors
        ):
            differs = ~_agrees(variable, was[variable.name], now)
            differs &= ~(
                relabelled if variable.per == "level" else relabelled.any() & variable.solved
            )
            if differs.any():
                found[variable.name] = differs
    return found


def _agrees(variable: Variable, was: NDArray[Any], arrays: Arrays) -> NDArray[np.bool_]:
    now = arrays[variable.name]
    if variable.kind == "count":
        return np.asarray((was == now) | ((was < 0) & (variable.name != "s_hat")))
    scale, root = 0.0, 1 / (variable.power or 1)
    if variable.solved and variable.power:
        worst = variable.worst or "response_power"
        scale = arrays[worst][0] if isinstance(worst, str) else worst
    close = np.isclose(now**root, was**root, TOLERANCE, TOLERANCE * np.nan_to_num(scale) ** root)
    return np.asarray(np.isnan(was) | close)


def _steady(grid: Grid, differs: Arrays, flips: Arrays) -> Arrays:
    """`differs`, less what has flipped. If a built-in metric flips, so has the whole level."""
    level = np.zeros((1, 1), np.bool_)
    for name in flips.keys() - grid.metrics.keys():
        level = level | (flips[name].reshape(1, -1) & grid.variables[name].solved)
    steady = {}
    for name, places in differs.items():
        if grid.variables[name].solved:
            places = (
                places & ~flips.get(name, np.False_) & ~(level if places.ndim > 1 else level.any())
            )
        if places.any():
            steady[name] = places
    return steady


def require_repeatable_problem(
    experiment: Experiment, point: Point, seed: int, watch: Watch | None = None
) -> None:
    """Refuse plug-ins that draw two problems for one seed."""
    plugins = {
        role: part.call for role, part in experiment.setting(point).parts.items() if part.call
    }
    try:
        draws = [draw_problem(experiment, point, seed, watch) for _ in range(2 * bool(plugins))]
    except PluginError:
        raise
    except Exception, SystemExit, Interrupted:  # the trial will be recorded as failed
        return
    for name, role in {"A": "design", "x": "signal", "y": "noise"}.items() if draws else ():
        first, second = (draw[name] for draw in draws)
        if not isinstance(first, np.ndarray):
            first, second = (A @ np.sin(np.arange(A.shape[1])) for A in (first, second))
        scale = 1e-9 * np.abs(first).max()
        if first.shape != second.shape or not np.allclose(first, second, rtol=0, atol=scale):
            role = role if role in plugins else next(iter(plugins))
            raise InputError(
                f"the {role} {plugins[role]} is not repeatable: it gave two results for one seed. "
                "Draw only from its argument `rng`, and not from a generator of its own, such as "
                "one made at the top of its file"
            )


def first_samples(
    experiment: Experiment, point: Point, solver: str, watch: Watch | None = None
) -> tuple[list[Sample], bool]:
    """With nothing stored: a few trials for workers to agree with, and whether they repeat."""
    grid, watch = experiment.grid, (budget := _Budget(0.2, watch))
    require_repeatable_problem(experiment, point, 0, watch)
    levels = experiment.call(point, solver).levels.tolist()
    one_call = grid.solvers[solver].call and grid.level_count > 1 and "outcome" in grid.variables
    level = len(levels) // 2
    part = experiment.but(levels=levels[level : level + 1]) if one_call else experiment
    part, samples = _with_scales(part), list[Sample]()
    for seed in range(min(grid.box.seeds, 4)):
        if seed and budget.is_spent():
            break
        request = Request(point, [seed], solver)
        first, second = (run_trials(part, [request], watch)[0] for _ in range(2))
        if not all(each.arrays["status"][0] == Status.DONE for each in (first, second)):
            continue
        if _differing(part.grid, solver, first.arrays, second.arrays):
            return [], False
        if one_call:
            whole = Trials.blank(part.grid.variables.values(), 1, grid.level_count)
            for name, values in first.arrays.items():
                whole.arrays[name][(0, level) if values.ndim > 1 else 0] = values.item()
            first = whole
        samples.append((request, first))
    return samples, True
