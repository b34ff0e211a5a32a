"""A coordinate as an axis to plot against or search along."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.analysis.fold import Block
from sparsesweep.pipeline.analysis.results import TALLIES, entries, in_spec_order, merged_solvers
from sparsesweep.pipeline.model.component import option_text


def check_axis(values: xr.DataArray, name: str) -> None:
    """Refuse a coordinate that `values` do not vary along."""
    swept = [str(key) for key, coord in values.coords.items() if coord.ndim and key != "seed"]
    if name in swept:
        return
    if name in values.coords:
        choice = f"choose from {', '.join(swept)}" if swept else "nothing does"
        raise InputError(f"{values.name} does not vary along {name} here; {choice}")
    raise InputError(unknown("axis", name, swept))


def as_axis(result: xr.Dataset, name: str) -> xr.Dataset:
    """`result` with the coordinate `name` as a dimension.

    It may stand in for one, as ``n`` does for ``delta``, or be a swept option of some solvers.
    """
    if name in result.dims:
        return result
    coordinate = result.coords[name]
    if coordinate.dims == ("solver",):
        return _along_option(in_spec_order(result), name)
    if coordinate.ndim > 1 or not coordinate.to_index().is_unique:
        sources = " and ".join(map(str, coordinate.dims))
        raise InputError(f"{name} does not single out one {sources}; select fewer of those first")
    return result.swap_dims({coordinate.dims[0]: name}).sortby(name)


def _along_option(result: xr.Dataset, name: str) -> xr.Dataset:
    """Join the solvers that differ only in one option. One without it stands at every value."""
    coords = {key: coord for key, coord in result.coords.items() if coord.dims == ("solver",)}
    options = xr.Dataset(coords=coords).to_dataframe().replace("", np.nan)
    values, entry = options.pop(name), pd.Series(entries(result), options.index)
    grid = np.unique(values.dropna().to_numpy(result[name].dtype))
    # A curve's label keeps the options that still tell it from others of its entry.
    telling = {
        key: column.groupby(entry).transform("nunique") > 1 for key, column in options.items()
    }
    curves: dict[str, str] = {}
    table: dict[str, Block] = {}
    for k, (label, value) in enumerate(values.items()):
        rest = [
            f"{key}={option_text(options.at[label, key])}" for key in options if telling[key][label]
        ]
        curves[label] = entry[label] + f"({', '.join(rest)})" * bool(rest)
        row = table.setdefault(curves[label], np.full(len(grid), -1))
        row[slice(None) if pd.isna(value) else grid == value] = k
    places = xr.DataArray(list(table.values()), {"curve": list(table), name: grid})
    joined = result.drop_vars(list(coords)).isel(solver=places)
    blanks = {key: np.nan if x.dtype.kind == "f" else x.dtype.type() for key, x in joined.items()}
    joined = joined.assign({key: x.where(places >= 0, blanks[key]) for key, x in joined.items()})
    repeats = places == places.shift({name: 1})  # whose trials must not be tallied again
    joined = joined.assign({key: joined[key] * ~repeats for key in TALLIES if key in joined})
    return joined.rename(curve="solver").assign_attrs(merged_solvers(result, curves))


def is_geometric(values: ArrayLike) -> bool:
    """Whether the positive `values` span decades, and are more evenly spaced on a log scale."""
    grid = np.unique(np.asarray(values, float))
    grid = grid[grid > 0]
    if len(grid) < 3 or grid[-1] < 30 * grid[0]:
        return False
    widest = [np.diff(scale).max() / np.ptp(scale) for scale in (np.log(grid), grid)]
    return bool(widest[0] < widest[1])
