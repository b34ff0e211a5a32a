"""Calling a solver, built in or the user's, on some problems of a tile."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numba.core import event

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.formula import evaluate, is_formula
from sparsesweep.pipeline.model.grid import Sizes
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.plugins.calling import Caller, Interrupted, as_array
from sparsesweep.pipeline.plugins.loading import describe
from sparsesweep.pipeline.problems.tile import Tile
from sparsesweep.solvers.api import Solver, find_solver
from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.results import Fit, Outcome, Path

#: Seconds for one call of a plug-in, until it has been measured.
_PLUGIN_CALL = 5e-3
_DIVERGED = int(Outcome.DIVERGED)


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
    solved: Ints  #: the same, or else the entry's own, whose result stands at all of them
    options: dict[str, Any]
    normalize: bool = True  #: of a plug-in; for a built-in solver it is an option

    def seconds(self, sizes: Sizes) -> float:
        """Rough seconds for one problem."""
        if self.solver is None or not len(self.solved):
            return _PLUGIN_CALL * len(self.solved)
        return self.solver.cost(sizes.n, sizes.d, self.solved, self.options)


def plan_call(levels: list[int] | str, component: Component, numbers: Mapping[str, Any]) -> Call:
    options = component.inherited | component.options
    swept = np.array(levels_at(levels, numbers), np.int64)
    solved = np.array(levels_at(options.pop("s"), numbers), np.int64) if "s" in options else swept
    for key, value in options.items():
        try:
            options[key] = evaluate(value, numbers) if is_formula(value) else value
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
    if component.name is None:
        normalize = options.pop("normalize", True)
        return Call(component, None, swept, solved, options, normalize)
    solver = find_solver(component.name)
    return Call(component, solver, swept, solved, solver.checked(options))


@dataclass
class Solution:
    """The estimates for the first problems of a part: all of them, unless it was interrupted."""

    path: Path
    seconds: Floats | None = None  #: (problems, levels) the time of each call, if it was asked for
    errors: dict[int, str] = field(default_factory=dict)  #: by seed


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
    if call.solver is None:
        return _solve_each(call, tile, part, caller, warm)
    caller.announce(tile.seeds.tile[part.start])
    batch = tile.rows(part) if call.solver.needs_rows else tile.batch[part]
    if until_recovery and call.solved is call.levels:
        support = tile.support[part]
        return Solution(
            call.solver.solve_until_recovery(support, batch, call.solved, **call.options)
        )
    solution = Solution(call.solver.solve(batch, call.solved, **call.options))
    if warm is not None:
        rows, levels = tile.rows(part), call.solved.tolist()
        times = [[_time_directly(call, rows.matrix.A, y, s, warm) for s in levels] for y in rows.y]
        solution.seconds = np.array(times)
    return solution


def _time_directly(call: Call, A: Floats, y: Floats, s: int, warm: set[Any]) -> float:
    """The seconds of the call that a user would make, which shares nothing with any other."""
    assert call.solver is not None
    solver, defaults = call.solver, call.solver.defaults
    options = {key: value for key, value in call.options.items() if value != defaults[key]}

    def timed() -> float:
        own = np.array(A, order="C"), np.array(y)
        start = time.perf_counter()
        solver(*own, s, **options)
        return time.perf_counter() - start

    return _once_warm(timed, (call.component.model_dump_json(), A.shape), warm)


def _once_warm(timed: Callable[[], float], key: Any, warm: set[Any]) -> float:
    """`timed()`, from a call that was not the first of its kind, and that compiled nothing."""
    if key not in warm:
        timed()
        warm.add(key)
    with event.install_recorder("numba:compiler_lock") as compiled:
        seconds = timed()
    return timed() if compiled.buffer else seconds


def _equal_norms(matrix: Matrix) -> tuple[Floats, Floats]:
    """A with each column scaled to the root mean square of their norms, and the factors."""
    factor = matrix.scale * np.sqrt(matrix.squared_norms.mean() or 1.0)
    return matrix.A * factor, factor


def _solve_each(
    call: Call, tile: Tile, part: slice, caller: Caller, warm: set[Any] | None
) -> Solution:
    """Call a plug-in for each problem and level."""
    rows, seeds, d = tile.rows(part), tile.seeds.tile[part], tile.sizes.d
    A, factor = rows.matrix.derived(_equal_norms) if call.normalize else (rows.matrix.A, 1.0)
    shape = len(seeds), len(call.solved)
    x, seconds, fits, errors = np.zeros((*shape, d)), np.zeros(shape), {}, {}

    def attempt(t: int, k: int) -> float:
        # Copies, so that the function may work in place without harm to any other trial.
        arguments = A.copy(order="K"), rows.y[t].copy(), int(call.solved[k])
        result = caller("solver", call.component, seeds[t], None, arguments, call.options)
        if isinstance(result, Fit):
            fits[t, k] = Outcome[result.outcome.upper()], int(result.iterations), result.losses
            result = np.zeros(d) if result.outcome == "diverged" else result.coef
        x[t, k] = as_array(result, "the solver's result", (d,), "(d,)")
        return caller.seconds

    key = None if warm is None else (call.component.model_dump_json(), A.shape)
    for t, seed in enumerate(seeds):
        try:
            for k in range(shape[1]):
                if warm is None:
                    attempt(t, k)
                else:
                    seconds[t, k] = _once_warm(partial(attempt, t, k), key, warm)
        except (Exception, SystemExit) as error:
            errors[seed] = describe(error)
        except Interrupted:  # the calls that have ended are kept
            x, seconds = x[:t], seconds[:t]
            break
    caller.returned(seeds[0])
    batch = tile.batch[part][: len(x)]
    with np.errstate(over="ignore", invalid="ignore"):
        x *= factor / batch.matrix.scale
    diverged = ~np.isfinite(x).all(axis=2)
    x[diverged] = 0.0
    path = Path.from_dense(batch, call.solved, x)
    found, losses = path.estimates, np.full(shape, None)
    found.iterations[:] = -1
    for place, fit in fits.items():
        if place[0] < len(x):
            found.outcome[place], found.iterations[place], losses[place] = fit
    found.outcome[diverged], path.extras["losses"] = _DIVERGED, losses
    return Solution(path, seconds, errors)
