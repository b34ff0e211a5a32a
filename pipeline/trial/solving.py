"""Calling a solver, built in or the user's, on some problems of a tile."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numba.core import event
from scipy.sparse import diags_array, issparse
from scipy.sparse.linalg import aslinearoperator

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.metrics.plain import Estimate, estimates_on
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.formula import evaluate, is_formula
from sparsesweep.pipeline.model.grid import Sizes
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.plugins.calling import Caller, Interrupted, PluginError, as_array
from sparsesweep.pipeline.plugins.loading import describe
from sparsesweep.pipeline.problems.tile import DesignMatrix, Tile, tile_of
from sparsesweep.solvers.api import Solver, find_solver
from sparsesweep.solvers.direct import solve_directly
from sparsesweep.solvers.results import DIVERGED, Fit, Outcome, Path

#: The keys of a plug-in's entry that say how it is given A, and are not passed on to it.
PLUGIN_KEYS = ("normalize", "operator")
#: Seconds for one call of a plug-in, until it has been measured.
_PLUGIN_CALL = 5e-3
#: Problems go through a solver in lockstep in runs of at most this many, and these rough seconds.
_LONGEST_RUN, _RUN_SECONDS = 32, 0.3
_STOPS = ("penalty", "residual_norm")


def numbers_at(point: Point, sizes: Sizes) -> dict[str, Any]:
    """What a formula may read at a grid point."""
    n, d, s_star = sizes
    swept = {name: value for name, value in point.items() if not isinstance(value, str)}
    return {"delta": n / d, "rho": s_star / n} | swept | sizes._asdict()


def levels_at(levels: list[int] | int | str, numbers: Mapping[str, Any]) -> list[int]:
    """The levels that exist: those up to d."""
    if not isinstance(levels, str):
        return [s for s in (levels if isinstance(levels, list) else [levels]) if s <= numbers["d"]]
    words = {"s_star": numbers["s_star"], "max": min(numbers["n"], numbers["d"])}
    if (s := words[levels] if levels in words else round(evaluate(levels, numbers))) < 0:
        raise InputError(f"s is {s}; it cannot be negative")
    return levels_at([s], numbers)


@dataclass(frozen=True)
class Call:
    """A solver's entry, with its formulas worked out."""

    component: Component
    solver: Solver[Any] | None  #: None for a plug-in
    levels: Ints  #: those of the sweep that exist
    solved: Ints  #: the same, or else one level, whose result stands at all of them
    options: dict[str, Any]
    #: How a plug-in is given A: with columns of equal norm; and as it was drawn, not as an array.
    normalize: bool = True
    operator: bool = False
    #: If not 0, whole aligned runs of so many problems are solved: see `lockstep_run`.
    run: int = 0

    def seconds(self, sizes: Sizes) -> float:
        """Rough seconds for one problem."""
        if self.solver is None or not len(self.solved):
            return _PLUGIN_CALL * len(self.solved)
        return self.solver.cost(sizes.n, sizes.d, self.solved, self.options)

    def refusal(self, *, is_complex: bool, is_operator: bool) -> str | None:
        """Why the solver cannot take such a problem, if it cannot."""
        traits = {*["complex"] * is_complex, *["operator"] * is_operator}
        return self.solver.refusal(traits, self.options) if self.solver else None

    def takes_operator(self, *, is_complex: bool) -> bool:
        if self.solver is None:
            return self.operator
        return not self.refusal(is_complex=is_complex, is_operator=True)


def plan_call(levels: list[int] | str, component: Component, numbers: Mapping[str, Any]) -> Call:
    options = component.inherited | component.options
    solver = find_solver(component.name) if component.name else None
    solved = swept = np.array(levels_at(levels, numbers), np.int64)
    if (
        own := options.pop("s", None if not solver or solver.needs_level else numbers["d"])
    ) is not None:
        solved = np.array(levels_at(own, numbers), np.int64)
    stops = solver and "penalty" in solver.defaults and any(map(options.get, _STOPS))
    if stops and (levels if own is None else own) == "max":
        solved = np.array([numbers["d"]])  # a complex or grouped support can outgrow n
    for key, value in options.items():
        try:
            options[key] = evaluate(value, numbers) if is_formula(value) else value
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
    if solver is None:
        manner = {key: options.pop(key) for key in PLUGIN_KEYS if key in options}
        return Call(component, None, swept, solved, options, **manner)
    told = {"block": numbers.get("block", 1), "joint": "snapshots" in numbers}
    options["joint"] = options.get("joint", True) and told["joint"]
    return Call(component, solver, swept, solved, solver.checked(told | options))


def shared_call(component: Component) -> Hashable:
    """Equal for the solvers that one call can serve, or None for one that needs its own."""
    name = component.name and find_solver(component.name).together
    options = component.inherited | component.options
    if not name or name not in options or is_formula(options.pop(name)):
        return None
    return component.name, repr(sorted(options.items()))


def for_all(call: Call, components: Sequence[Component]) -> Call:
    """The `call` of the first of `components`, made to serve them all: see `shared_call`."""
    if len(components) == 1 or not (name := call.solver and call.solver.together):
        return call
    values = tuple((each.inherited | each.options)[name] for each in components)
    return replace(call, options=call.options | {name: values})


def lockstep_run(call: Call, tile: Tile, *, varies: bool) -> int:
    """How many problems go through a solver in lockstep together, or 0 if it does not work so.

    Their rounding depends on one another. So a problem always has the same neighbours, whichever
    seeds were asked for, and it has none if they would have other options or may not be drawn.
    """
    solver = call.solver
    if not (solver and solver.lockstep):
        return 0
    if tile.is_real_vector and tile.matrix.is_array and solver.is_fast(call.options):
        return 0
    by_plugin = any(part.call for role, part in tile.at.parts.items() if role != "design")
    if varies or by_plugin or (tile.x.ndim > 2 and not call.options["joint"]):
        return 1
    most = min(_LONGEST_RUN, tile.rows_end(0), _RUN_SECONDS / (call.seconds(tile.sizes) + 1e-6))
    return 1 << max(int(most).bit_length() - 1, 0)


@dataclass
class Solution:
    """The estimates for the first problems of a part: all of them, unless it was interrupted."""

    found: Path | list[list[Estimate]]
    seconds: Floats | None = None  #: (problems, levels) the time of each call, if it was asked for
    errors: dict[int, str] = field(default_factory=dict)  #: by seed

    def __len__(self) -> int:
        return len(self.found.estimates.size if isinstance(self.found, Path) else self.found)

    def __getitem__(self, t: int) -> list[Estimate]:
        return estimates_on(self.found, t) if isinstance(self.found, Path) else self.found[t]


def solve(
    call: Call,
    tile: Tile,
    part: slice,
    caller: Caller,
    *,
    until_recovery: bool = False,
    warm: set[Any] | None = None,
) -> Solution:
    """With `until_recovery`, only the supports up to the first that is recovered are needed.

    With `warm`, each call is timed. It holds the calls that this process has made before.
    """
    if (solver := call.solver) is None:
        return _call_plugin(call, tile, part, caller, warm)
    caller.announce(tile.seeds.tile[part.start])
    is_complex, options = tile.y.dtype.kind == "c", call.options
    if solver.needs_support:
        options = options | {"support": tuple(np.sort(tile.support[part.start]).tolist())}
    is_operator = not tile.matrix.is_array
    if is_operator and tile.at.is_matrix_free:
        is_operator = call.takes_operator(is_complex=is_complex)
    whole = part
    if call.run:
        whole = slice((first := tile_of(part.start, call.run).start), first + call.run)
    asked = slice(part.start - whole.start, part.stop - whole.start)
    if not tile.is_real_vector or is_operator:
        if reason := call.refusal(is_complex=is_complex, is_operator=is_operator):
            raise PluginError(reason)
        A, levels = tile.matrix.A if is_operator else tile.matrix.dense, call.solved.tolist()
        y = np.moveaxis(tile.y[whole], 0, -1) if call.run > 1 else tile.y[part.start]
        fits = solve_directly(solver, A, y, levels, None, options)
        paths = [fits]
        if call.run > 1:
            paths = [[_one_of(fit, t) for fit in fits] for t in range(asked.start, asked.stop)]
        solution = Solution([[_estimate(fit) for fit in path] for path in paths])
    else:
        batch = tile.batch_of_rows(whole) if solver.needs_rows else tile.batch[whole]
        can_stop = call.solved is call.levels and not (call.run or tile.at.response.binary)
        if until_recovery and can_stop:
            return Solution(
                solver.solve_until_recovery(tile.support[part], batch, call.solved, **options)
            )
        path = solver.solve(batch, call.solved, **options)
        solution = Solution(path if whole == part else path[asked])
    if warm is not None:
        matrix, ys = tile.rows(part)
        A, key = matrix.A if is_operator else matrix.dense, _kind(call, tile)
        given = {name: value for name, value in options.items() if value != solver.defaults[name]}
        calls = [[partial(_time, solver, A, y, s, given) for s in call.solved.tolist()] for y in ys]
        solution.seconds = np.array(
            [[_once_warm(each, key, warm) for each in row] for row in calls]
        )
    return solution


def _one_of(fit: Fit, t: int) -> Fit:
    """Problem t's part of a fit of several."""
    losses = fit.losses and fit.losses[t]
    return Fit(fit.coef[..., t], fit.support[t], fit.outcome[t], int(fit.iterations[t]), losses)


def _estimate(fit: Fit) -> Estimate:
    """From a built-in solver's fit. Snapshots that were solved apart end as the worst of them."""
    if isinstance(fit.outcome, str):
        outcome = Outcome[fit.outcome.upper()].value
        return Estimate(fit.coef, outcome, fit.iterations, fit.losses, fit.support)
    worst = next(
        (w for w in ("diverged", "max_iter", "separable", "exhausted") if w in fit.outcome),
        "converged",
    )
    support = np.unique(np.concatenate(fit.support))
    return Estimate(
        fit.coef, Outcome[worst.upper()].value, int(fit.iterations.sum()), None, support
    )


def _time(solver: Solver[Any], A: Any, y: Any, s: int, options: dict[str, Any]) -> float:
    """The seconds of the call that a user would make, which shares nothing with any other."""
    A, y = np.array(A, order="C") if isinstance(A, np.ndarray) else A, np.array(y)
    start = time.perf_counter()
    solver(A, y, s, **options)
    return time.perf_counter() - start


def _kind(call: Call, tile: Tile) -> Any:
    return call.component.model_dump_json(), tile.sizes[:2]


def _once_warm(timed: Callable[[], float], kind: Any, warm: set[Any]) -> float:
    """`timed()`, from a call that was not the first of its `kind`, and that compiled nothing."""
    if kind not in warm:
        timed()
        warm.add(kind)
    with event.install_recorder("numba:compiler_lock") as compiled:
        seconds = timed()
    return timed() if compiled.buffer else seconds


def _for_plugin(call: Call, matrix: DesignMatrix) -> Any:
    """A as a plug-in asks for it. An array is a copy, which it may overwrite."""
    if matrix.is_array or not call.operator:
        return (matrix.equalised if call.normalize else matrix.dense).copy(order="K")
    A, scaling = (
        matrix.A,
        diags_array(matrix.equalising if call.normalize else np.ones(len(matrix.norms))),
    )
    return A @ scaling if issparse(A) else aslinearoperator(A) @ aslinearoperator(scaling)


def _call_plugin(
    call: Call, tile: Tile, part: slice, caller: Caller, warm: set[Any] | None
) -> Solution:
    """Call it for each problem and level."""
    (matrix, ys), seeds, levels = tile.rows(part), tile.seeds.tile[part], call.solved.tolist()
    shape, kind = tile.x.shape[1:], complex if ys.dtype.kind == "c" else float
    names, structure = "(d, snapshots)" if shape[1:] else "(d,)", tile.structure
    x, seconds = (
        np.zeros((len(seeds), len(levels), *shape), kind),
        np.zeros((len(seeds), len(levels))),
    )
    outcome, iterations = np.zeros(seconds.shape, np.int8), np.full(seconds.shape, -1)
    losses, errors, count = np.full(seconds.shape, None), {}, len(seeds)

    def attempt(t: int, k: int) -> float:
        arguments = _for_plugin(call, matrix), ys[t].copy(), levels[k]
        result = caller(
            "solver", call.component, seeds[t], None, arguments, call.options, structure
        )
        if isinstance(result, Fit):
            outcome[t, k], iterations[t, k] = Outcome[result.outcome.upper()], result.iterations
            losses[t, k], result = (
                result.losses,
                0 * x[t, k] if outcome[t, k] == DIVERGED else result.coef,
            )
        x[t, k] = as_array(result, "the solver's result", shape, names, kind)
        return caller.seconds

    for t, seed in enumerate(seeds):
        try:
            for k in range(len(levels)):
                timed = partial(attempt, t, k)
                seconds[t, k] = (
                    timed() if warm is None else _once_warm(timed, _kind(call, tile), warm)
                )
        except (Exception, SystemExit) as error:
            errors[seed] = describe(error)
        except Interrupted:  # the calls that have ended are kept
            count = t
            break
    caller.returned(seeds[0])
    if call.normalize:
        with np.errstate(over="ignore", invalid="ignore"):
            x *= matrix.equalising.reshape(-1, *[1] * len(shape[1:]))
    lost = ~np.isfinite(x.reshape(*seconds.shape, -1)).all(axis=2)
    x[lost], outcome[lost] = 0.0, DIVERGED
    if not (tile.is_real_vector and tile.matrix.is_array):
        rows = zip(x[:count], outcome, iterations, losses, strict=False)
        estimates = [list(map(Estimate, *row, strict=True)) for row in rows]
        return Solution(estimates, seconds[:count], errors)
    batch = tile.batch[part.start : part.start + count]
    x = x[:count] / batch.matrix.scale
    path = Path.from_dense(batch, call.solved, x, iterations[:count], outcome[:count])
    path.extras["losses"] = losses
    return Solution(path, seconds[:count], errors)
