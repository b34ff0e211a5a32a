"""A coordinate as an axis to plot against or search along."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from sparsesweep.common.errors import InputError, unknown


def as_axis(ds: xr.Dataset, metric: str, name: str) -> xr.Dataset:
    """`ds` with the coordinate `name` as a dimension of `metric`.

    It may stand in for one, as ``n`` does for ``delta``, or a swept option for ``solver``.
    """
    swept = [str(key) for key, coord in ds[metric].coords.items() if coord.ndim and key != "seed"]
    if name not in swept:
        if name in ds.coords:
            choice = f"choose from {', '.join(swept)}" if swept else "nothing does"
            raise InputError(f"{metric} does not vary along {name} here; {choice}")
        raise InputError(unknown("axis", name, swept))
    if name in ds.dims:
        return ds
    coordinate = ds.coords[name]
    if coordinate.isnull().any():
        values = ",".join(f"{value:.12g}" for value in coordinate.to_index().dropna().unique())
        raise InputError(f"some solvers have no {name}; keep the rest with --where {name}={values}")
    if coordinate.ndim > 1 or not coordinate.to_index().is_unique:
        sources = " and ".join(map(str, coordinate.dims))
        raise InputError(f"{name} does not single out one {sources}; select fewer of those first")
    return ds.swap_dims({coordinate.dims[0]: name}).sortby(name)


def is_geometric(values: ArrayLike) -> bool:
    """Whether the positive `values` span decades, and are more evenly spaced on a log scale."""
    grid = np.unique(np.asarray(values, float))
    grid = grid[grid > 0]
    if len(grid) < 3 or grid[-1] < 30 * grid[0]:
        return False
    widest = [np.diff(scale).max() / np.ptp(scale) for scale in (np.log(grid), grid)]
    return bool(widest[0] < widest[1])
