"""The coordinates of a grid, as xarray takes them."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.spec.axis import is_number
from sparsesweep.pipeline.model.grid import Grid

Coordinates = dict[str, tuple[tuple[str, ...], NDArray[Any]]]


def dimensions(grid: Grid, name: str) -> tuple[str, ...]:
    """The dimensions of a stored variable."""
    has_levels = METRICS[name].per == "level" and isinstance(grid.levels, list)
    return "solver", *grid.extent.axes, "seed", *["s"] * has_levels


def coordinates(grid: Grid) -> Coordinates:
    """The solvers, their swept options, the parameters and the levels: all but the seeds."""
    extent = grid.extent
    found: Coordinates = {"solver": (("solver",), np.array(extent.solvers, object))}
    found |= {name: ((name,), np.array(values)) for name, values in extent.axes.items()}
    if isinstance(grid.levels, list):
        found["s"] = ("s",), np.array(grid.levels)
    methods = [grid.methods[label] for label in extent.solvers]
    # A solver that was run again as one value of a swept option leaves that value to the new label.
    unswept = [method.model_copy(update={"swept": ()}) for method in methods if method.swept]
    options = [{} if not each.swept and each in unswept else each.options for each in methods]
    for option in sorted({option for method in methods for option in method.swept}):
        values = [given.get(option) for given in options]
        if option.isascii() and option.isidentifier() and not option.startswith("_"):
            taken = option in {*METRICS, *found, "seed", "s", "n", "d", "s_star"}
            found["solver_" * taken + option] = ("solver",), _option_values(values)
    return found


def _option_values(values: list[Any]) -> NDArray[Any]:
    if all(value is None or is_number(value) for value in values):
        return np.array([np.nan if value is None else value for value in values], np.float64)
    return np.array(["" if value is None else str(value) for value in values], object)


def derived_sizes(grid: Grid) -> Coordinates:
    """Those of n, d and s* that are not axes, since ratios or the matrix give them."""
    axes, found = grid.extent.axes, {}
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
