"""The coordinates of a grid, as xarray takes them."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.model.grid import Grid
from sparsesweep.pipeline.spec.axis import is_number

Coordinates = dict[str, tuple[tuple[str, ...], NDArray[Any]]]


def dimensions(grid: Grid, name: str) -> tuple[str, ...]:
    """The dimensions of a stored variable."""
    has_levels = grid.variables[name].per == "level" and isinstance(grid.levels, list)
    return "solver", *grid.box.axes, "seed", *["s"] * has_levels


def coordinates(grid: Grid) -> Coordinates:
    """The solvers, their swept options, the parameters and the levels: all but the seeds."""
    box = grid.box
    found: Coordinates = {"solver": (("solver",), np.array(box.solvers, object))}
    for name, axis in box.axes.items():
        found[name] = (name,), np.array(axis, object if isinstance(axis[0], str) else None)
    if isinstance(grid.levels, list):
        found["s"] = ("s",), np.array(grid.levels)
    solvers = [grid.solvers[label] for label in box.solvers]
    # A solver that was run again as one value of a swept option leaves that value to the new label.
    swept = [(part.name, part.call, part.options) for part in solvers if part.swept]
    options = [
        part.options if part.swept or (part.name, part.call, part.options) not in swept else {}
        for part in solvers
    ]
    for option in sorted({option for part in solvers for option in part.swept}):
        values = [given.get(option) for given in options]
        if option.isascii() and option.isidentifier() and not option.startswith("_"):
            taken = option in {*METRICS, *grid.variables, *found, "seed", "s", "n", "d", "s_star"}
            found["solver_" * taken + option] = ("solver",), _option_values(values)
    return found


def _option_values(values: list[Any]) -> NDArray[Any]:
    if all(value is None or is_number(value) for value in values):
        return np.array([np.nan if value is None else value for value in values], np.float64)
    return np.array(["" if value is None else str(value) for value in values], object)


def derived_sizes(grid: Grid) -> Coordinates:
    """Those of n, d and s* that are not axes, since ratios or the matrix give them."""
    axes, found = grid.box.axes, Coordinates()
    if "problem" in grid.family.parts:  # they are variables then
        return found
    rows = ("n",) if "n" in axes else ("delta", "d")
    for name, sources in {"n": rows, "d": (), "s_star": (*rows, "rho")}.items():
        if name not in axes:
            dims = tuple(dim for dim in axes if dim in sources)
            start = {dim: values[0] for dim, values in axes.items()}
            values = [
                getattr(grid.family.sizes(start | dict(zip(dims, point, strict=True))), name)
                for point in itertools.product(*(axes[dim] for dim in dims))
            ]
            found[name] = dims, np.reshape(values, [len(axes[dim]) for dim in dims])
    return found
