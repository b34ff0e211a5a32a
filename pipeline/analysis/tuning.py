"""Choosing, in each trial, the level and the swept options that do best."""

import json
from collections.abc import Hashable

import numpy as np
import xarray as xr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.fold import Block, fold
from sparsesweep.pipeline.analysis.observations import higher_is_better, observe
from sparsesweep.pipeline.analysis.results import entries, merged_solvers, notes
from sparsesweep.pipeline.model.status import Status

#: A tuned trial takes the first of these that any of its candidates has.
_PRECEDENCE = (Status.UNASKED, Status.PENDING, Status.FAILED, Status.DONE, Status.SKIPPED)


def tune(ds: xr.Dataset, by: str) -> xr.Dataset:
    """In each trial, keep the level and the values of an entry's swept options with the least `by`.

    For a measure of success, such as ``f1``, it is the greatest. The first of equals is kept, and
    NaN never is. The result is lazy, and has every variable of `ds`. Its ``solver`` holds the
    entries' labels, and ``tuned_s`` and the like say what each trial chose. A trial is done once
    all its candidates are, and has failed if one of them did.
    """
    variable = observe(ds, by).variable
    ds = ds if "solver" in ds.dims else ds.expand_dims("solver")
    labels = np.array(entries(ds), object)
    groups = {label: np.flatnonzero(labels == label) for label in labels}
    if "s" not in ds[variable.name].dims and ("s" in ds.dims or len(groups) == len(labels)):
        raise InputError(
            f"{variable.name} has one value for all levels, so it cannot choose among them"
            if "s" in ds.dims
            else "there is nothing to tune: that needs several levels, or a swept solver option"
        )
    swept = [key for key in ds.coords if key != "solver" and ds[key].dims in [("solver",), ("s",)]]
    choices = {f"tuned_{key}": ds[key] for key in swept if ds[key].dtype.kind in "iuf"}
    arrays = {key: x.drop_vars(swept, errors="ignore") for key, x in ({**ds} | choices).items()}
    status = arrays.pop("status")
    loss = arrays[variable.name].broadcast_like(status).astype(float).chunk()
    loss = -loss if higher_is_better(variable) else loss
    if "s" in loss.dims:
        arrays |= {key: _at_least(loss, x, "s") for key, x in arrays.items() if "s" in x.dims}
        loss = _at_least(loss, loss, "s")
    parts = [_of_entry(arrays, status, loss, places) for places in groups.values()]
    tuned = xr.concat(parts, "solver", "all", coords="minimal", compat="override", join="exact")
    for key in ds.data_vars:
        tuned[key].attrs = ds[key].attrs
        if ds[key].dtype == bool:
            tuned[key] = tuned[key] == 1
    said = json.dumps([*notes(ds, intervals=False), f"Each trial is tuned by {variable.name}."])
    tuned.attrs = ds.attrs | merged_solvers(ds, {}) | {"notes": said}
    return tuned.assign_coords(solver=np.array(list(groups), object)).transpose(*status.dims, ...)


def _of_entry(
    arrays: dict[Hashable, xr.DataArray], status: xr.DataArray, loss: xr.DataArray, places: Block
) -> xr.Dataset:
    rank = np.argsort(_PRECEDENCE).astype(np.int8)
    codes = status.isel(solver=places).fillna(Status.PENDING).astype(np.int8)
    first = xr.apply_ufunc(rank.take, codes, dask="parallelized").min("solver")
    joint = xr.apply_ufunc(np.array(_PRECEDENCE, np.int8).take, first, dask="parallelized")
    loss, chosen = loss.isel(solver=places), {}
    for key, array in arrays.items():
        if "solver" in array.dims:
            array = array.isel(solver=places)
            lone = len(places) == 1
            array = array.isel(solver=0, drop=True) if lone else _at_least(loss, array, "solver")
        chosen[key] = array.where(joint == Status.DONE)
    return xr.Dataset(chosen | {"status": joint})


def _at_least(loss: xr.DataArray, values: xr.DataArray, over: str) -> xr.DataArray:
    """Lazily, `values` where `loss` is least along `over`."""
    inputs = {"loss": loss, "values": values}
    return fold(inputs, _least, _merge, ("loss", "value"), over).isel(statistic=1, drop=True)


def _least(loss: Block, values: Block) -> list[Block]:
    # An infinite loss, as of a trial that diverged, still comes before none at all.
    place = np.nan_to_num(loss, nan=np.inf).argmin(axis=0)[None]
    least, value = (
        np.take_along_axis(array, place, axis=0)[0] for array in np.broadcast_arrays(loss, values)
    )
    return [least, np.where(np.isnan(least), np.nan, value)]


def _merge(chunks: Block) -> Block:
    return np.array(_least(chunks[:, 0], chunks[:, 1]))
