"""A solver, and the registry of them. One function serves sweeps and direct calls alike."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from sparsesweep import solvers
from sparsesweep.common.arrays import Ints
from sparsesweep.common.errors import InputError as InputError
from sparsesweep.common.errors import unknown
from sparsesweep.solvers.direct import solve_directly
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Fit, Path

P = ParamSpec("P")
#: (n, d, levels, options with their defaults) -> rough seconds a problem, on a reused matrix.
#: It sizes chunks, and may raise `InputError` to refuse a size before any work starts.
Cost = Callable[[int, int, Ints, Mapping[str, Any]], float]


class Solver(Generic[P]):
    """Wraps ``solve(batch, levels, *, options) -> Path``, where levels ascend within 0..d.

    The options are read, with their types and bounds, from the function's own signature.
    A solver that `needs_rows` is never given a problem rotated into its column space. For one
    that is `multi_output`, a direct call's 2-D y is one problem.
    """

    def __init__(
        self,
        solve: Callable[Concatenate[Batch, Ints, P], Path],
        cost: Cost,
        needs_rows: bool,
        multi_output: bool = False,
    ) -> None:
        update_wrapper(self, solve)
        self.name: str = solve.__name__
        self.solve: Callable[..., Path] = solve
        self.cost = cost
        self.needs_rows = needs_rows
        self.multi_output = multi_output
        self._parameters = list(inspect.signature(solve).parameters.values())[2:]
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

    def solve_until_recovery(
        self, support: Ints, batch: Batch, levels: Ints, **options: Any
    ) -> Path:
        """A path that is good only for its supports, up to the first that holds `support`."""
        goal = np.zeros(batch.corr.shape, np.bool_)
        goal[np.arange(len(goal))[:, None], support] = True
        return self.solve(replace(batch, goal=goal), levels, **options)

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
    *, cost: Cost, needs_rows: bool = False, multi_output: bool = False
) -> Callable[[Callable[Concatenate[Batch, Ints, P], Path]], Solver[P]]:
    """Decorate a function as a `Solver`."""
    return lambda solve: Solver(solve, cost, needs_rows, multi_output)


def solver_names() -> list[str]:
    """The exports in lower case are the solvers. Listing them imports none."""
    return [name for name in dir(solvers) if name.islower()]


def find_solver(name: str) -> Solver[Any]:
    """The solver called `name`, in any letter case."""
    if name.lower() not in solver_names():
        raise InputError(unknown("solver", name, solver_names()))
    found: Solver[Any] = getattr(solvers, name.lower())
    return found
