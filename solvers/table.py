"""The solver table: every solver that the package exports, by name."""

from typing import Any

from sparsesweep import solvers
from sparsesweep.solvers.errors import InputError, unknown
from sparsesweep.solvers.solver import Solver


def solver_names() -> list[str]:
    """The exports in lower case are the solvers. Listing them imports none."""
    return [name for name in dir(solvers) if name.islower()]


def find_solver(name: str) -> Solver[Any]:
    """The solver called `name`, in any letter case."""
    if name.lower() not in solver_names():
        raise InputError(unknown("solver", name, solver_names()))
    found: Solver[Any] = getattr(solvers, name.lower())
    return found
