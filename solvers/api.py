"""A solver, and the registry of them. One function serves sweeps and direct calls alike."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, update_wrapper, wraps
from typing import Annotated, Any, Concatenate, Generic, ParamSpec

import numpy as np
from numpy.typing import ArrayLike
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    NonNegativeInt,
    ValidationError,
    create_model,
)
from pydantic_core import PydanticCustomError

from sparsesweep import solvers
from sparsesweep.common.arrays import Floats, Ints, read_only
from sparsesweep.common.errors import InputError as InputError
from sparsesweep.common.errors import unknown
from sparsesweep.solvers.direct import solve_directly
from sparsesweep.solvers.problem import Batch, Recovery
from sparsesweep.solvers.results import Fit, Outcome, Path
from sparsesweep.solvers.support import mark_diverged

P = ParamSpec("P")
#: (n, d, levels, options with their defaults) -> rough seconds a problem, on a reused matrix.
#: It sizes chunks, and may raise `InputError` to refuse a size before any work starts.
Cost = Callable[[int, int, Ints, Mapping[str, Any]], float]


def _listed(given: Any) -> Any:
    if isinstance(given, str) or not np.iterable(given):
        raise PydanticCustomError(
            "indices", "it must list columns, as [0, 3] does, or [[0, 3]] among a spec's solvers"
        )
    items = tuple(given)
    # Read as numbers, a mask would name columns 0 and 1.
    if any(isinstance(item, bool | np.bool_) for item in items):
        raise PydanticCustomError("indices", "it must list column numbers, not a mask")
    return items


#: The type of an option that lists columns.
Indices = Annotated[tuple[NonNegativeInt, ...], BeforeValidator(_listed)]


class Solver(Generic[P]):
    """Wraps ``solve(batch, levels, *, options) -> Path``, where levels ascend within 0..d.

    The options are read, with their types and bounds, from the function's own signature.

    Args:
        cost: See `Cost`.
        revision: Raised whenever the estimates change, so that stores can tell old results.
        needs_rows: It is never given a problem rotated into its column space.
        multi_output: A direct call's 2-D y is one problem.
        may_diverge: Its fits are checked against x = 0. Those of an exact method need not be.
    """

    def __init__(
        self,
        solve: Callable[Concatenate[Batch, Ints, P], Path],
        cost: Cost,
        *,
        revision: int = 1,
        needs_rows: bool = False,
        multi_output: bool = False,
        may_diverge: bool = True,
    ) -> None:
        update_wrapper(self, solve)
        self.name: str = solve.__name__
        self._solve: Callable[..., Path] = solve
        self.cost = cost
        self.revision = revision
        self.needs_rows = needs_rows
        self.multi_output = multi_output
        self.may_diverge = may_diverge
        keywords = list(inspect.signature(solve).parameters.values())[2:]
        self._parameters = [keyword for keyword in keywords if keyword.name != "until"]
        self._takes_rule = len(self._parameters) < len(keywords)
        self.defaults = {option.name: option.default for option in self._parameters}
        given = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in "Ays"]
        self.__signature__ = inspect.Signature(given + self._parameters, return_annotation=Fit)

    def __call__(self, A: ArrayLike, y: ArrayLike, s: int, *_: P.args, **options: P.kwargs) -> Fit:
        if _:
            raise TypeError(f"{self.name} takes its options by keyword")
        return self.path(A, y, [s], **options)[0]

    def path(self, A: ArrayLike, y: ArrayLike, levels: Sequence[int], **options: Any) -> list[Fit]:
        """One fit for each of `levels`, in the order given."""
        return solve_directly(self, A, y, levels, self.checked(options))

    def solve(self, batch: Batch, levels: Ints, **options: Any) -> Path:
        """The estimates for each problem and level. One worse than x = 0 ends as diverged."""
        path = self._solve(batch, levels, **options)
        if self.may_diverge:
            mark_diverged(batch, path)
        return path

    def solve_until_recovery(
        self, support: Ints, batch: Batch, levels: Ints, **options: Any
    ) -> Path:
        """A path that is good only for its supports, up to the first that holds `support`."""
        if self._takes_rule:
            wanted = np.zeros(batch.corr.shape, np.bool_)
            wanted[np.arange(len(wanted))[:, None], support] = True
            path = self._solve(batch, levels, until=Recovery(wanted), **options)
            # It may have stopped at an estimate that turns out to have diverged.
            if not (self.may_diverge and mark_diverged(batch, path)):
                return path
        return self.solve(batch, levels, **options)

    def checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """`options`, validated, with the defaults filled in."""
        if not options:
            return self.defaults.copy()
        for key in options.keys() - self.defaults.keys():
            raise InputError(f"{self.name}: {unknown('option', key, self.defaults)}")
        try:
            return dict(self._model(**options))
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            reasons = " or ".join(e["msg"].lower() for e in error.errors() if e["loc"][0] == key)
            raise InputError(f"{self.name}: {key} is {options[key]!r}, but {reasons}") from None

    @cached_property
    def _model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {p.name: (p.annotation, p.default) for p in self._parameters}
        return create_model(self.name, __config__=ConfigDict(allow_inf_nan=False), **fields)

    def __repr__(self) -> str:
        return f"<solver {self.name}>"

    def __reduce__(self) -> str:
        return self.name


def solver(
    *, cost: Cost, **traits: Any
) -> Callable[[Callable[Concatenate[Batch, Ints, P], Path]], Solver[P]]:
    """Decorate a function as a `Solver`, which lists the `traits`. That also registers it."""
    return lambda solve: Solver(solve, cost, **traits)


def _plain_cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    return len(levels) * (1e-4 + 1e-8 * n * d)


def plain_solver(
    *, cost: Cost = _plain_cost, revision: int = 1
) -> Callable[[Callable[..., Floats | Fit]], Solver[...]]:
    """Decorate ``f(A, y, s, *, options) -> x``, for one problem and level, as a `Solver`.

    It gets unit-norm columns, and gains the option `normalize` to turn that off. To report an
    outcome or a count of iterations, it returns a `Fit`.
    """

    def decorate(function: Callable[..., Floats | Fit]) -> Solver[...]:
        @wraps(function, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def solve(batch: Batch, levels: Ints, *, normalize: bool = True, **options: Any) -> Path:
            return _solve_each(function, batch.scaled(normalize), levels, options)

        shared = list(inspect.signature(solve, follow_wrapped=False).parameters.values())[:3]
        own = list(inspect.signature(function).parameters.values())[3:]
        solve.__signature__ = inspect.Signature(shared + own)  # type: ignore[attr-defined]
        return Solver(solve, cost, revision=revision, needs_rows=True)

    return decorate


def _solve_each(
    function: Callable[..., Floats | Fit], batch: Batch, levels: Ints, options: dict[str, Any]
) -> Path:
    A, shape = read_only(batch.matrix.A * batch.matrix.scale), (len(batch), len(levels))
    x, iterations, outcome = np.zeros((*shape, A.shape[1])), np.zeros(shape), np.zeros(shape)
    for t, level in np.ndindex(shape):
        if s := int(levels[level]):
            fit = function(A, batch.y[t].copy(), s, **options)
            x[t, level] = fit.coef if isinstance(fit, Fit) else fit
            if isinstance(fit, Fit):
                iterations[t, level], outcome[t, level] = (
                    fit.iterations,
                    Outcome[fit.outcome.upper()],
                )
    path = Path.from_dense(batch, levels, x)
    path.estimates.iterations[:], path.estimates.outcome[:] = iterations, outcome
    return path


def solver_names() -> list[str]:
    """Every solver's name. Listing them imports none."""
    return sorted(solvers.solver_modules())


def find_solver(name: str) -> Solver[Any]:
    """The solver called `name`, in any letter case."""
    if name.lower() not in solver_names():
        raise InputError(unknown("solver", name, solver_names()))
    found: Solver[Any] = getattr(solvers, name.lower())
    return found
