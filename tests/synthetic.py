"""Datasets laid out as `open_sweep` gives them, holding numbers that a test chose."""

import numpy as np
import xarray as xr

from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.model.status import Status


def sweep(coords, *, seed_chunk=None, **variables):
    """`coords` lists the dimensions in order. A variable is broadcast to those of its metric."""
    sizes = {name: len(values) for name, values in coords.items()}
    ds = xr.Dataset(coords=coords)
    for name, values in ({"status": np.int8(Status.DONE)} | variables).items():
        dims = [dim for dim in sizes if dim != "s" or METRICS[name].per == "level"]
        ds[name] = dims, np.broadcast_to(values, [sizes[dim] for dim in dims]).copy()
    for name in variables.keys() - {"status"}:
        ds[name] = ds[name].astype(float).where(ds.status == Status.DONE)
    for name in ds.data_vars:
        ds[name].attrs = METRICS[name].attributes()
    if seed_chunk is None:
        return ds
    return ds.chunk({dim: 1 for dim in sizes if dim != "s"} | {"seed": seed_chunk})


def trials(**variables):
    """A sweep of one grid point, with a seed for each value."""
    count = max(np.size(values) for values in variables.values())
    return sweep({"seed": np.arange(count)}, seed_chunk=3, **variables)
