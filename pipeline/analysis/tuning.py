"""Choosing, in each trial, the level and the swept options that do best."""

import json
from collections.abc import Callable, Hashable
from itertools import chain
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.fold import Block
from sparsesweep.pipeline.analysis.observations import higher_is_better, observe
from sparsesweep.pipeline.analysis.results import entries, merged_solvers, notes
from sparsesweep.pipeline.analysis.selection import numbers_in
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.variable import Variable

#: A tuned trial takes the first of these that any of its candidates has.
_PRECEDENCE = (Status.UNASKED, Status.PENDING, Status.FAILED, Status.DONE, Status.SKIPPED)
#: The most candidates whose chunks are in memory together.
_AT_ONCE = 16
#: The key of what is minimised, which no variable can have.
_LOSS = ("loss",)

type Arrays = dict[Hashable, xr.Variable[Any, Any]]


def tune(ds: xr.Dataset, by: str) -> xr.Dataset:
    """In each trial, keep the level and the values of an entry's swept options with the least `by`.

    For a measure of success, such as ``f1``, it is the greatest, and NaN is never kept. Of equals,
    it is the first whose support fits its level. The result is lazy, and has every variable of
    `ds`. Its ``solver`` holds the entries' labels, and ``tuned_s`` and the like say what each trial
    chose. A trial is done once all its candidates are, and has failed if one of them did.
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
    choices = {f"tuned_{key}": ds[key].copy(data=numbers_in(ds[key].values)) for key in swept}
    choices = {key: values for key, values in choices.items() if values.notnull().any()}
    arrays = {key: x.variable.to_base_variable() for key, x in ({**ds} | choices).items()}
    loss, status = arrays[variable.name], arrays["status"]
    if not {*status.dims} <= {*loss.dims}:
        loss = loss + xr.zeros_like(status)
    arrays[_LOSS] = (-1.0 * loss if higher_is_better(variable) else loss).chunk()
    if "s" in loss.dims:
        arrays = _aligned(arrays, s=-1)
        is_cut = arrays.get("support_size", xr.zeros_like(arrays[_LOSS])) > arrays["tuned_s"]
        level = _along("s", _least_uncut, arrays[_LOSS], is_cut)
        arrays |= {key: _along("s", _take, level, x) for key, x in arrays.items() if "s" in x.dims}
    if (np.diff(order := np.concatenate([*groups.values()])) < 0).any():
        arrays = {key: x.isel(solver=order, missing_dims="ignore") for key, x in arrays.items()}
    arrays = _of_entries(arrays, [len(places) for places in groups.values()])
    tuned = ds.drop_vars([*ds.data_vars]).drop_dims(["solver", "s"], errors="ignore").assign(arrays)
    for key in ds.data_vars:
        tuned[key].attrs = ds[key].attrs
        if ds[key].dtype == bool:
            tuned[key] = tuned[key] == 1
    if "tuned_s" in tuned:  # without a schema, 0s and 1s would pass for a probability
        tuned["tuned_s"].attrs = Variable(name="tuned_s", per="level", low=0).attributes()
    said = json.dumps([*notes(ds, intervals=False), f"Each trial is tuned by {variable.name}."])
    tuned.attrs = ds.attrs | merged_solvers(ds, {}) | {"notes": said}
    return tuned.assign_coords(solver=np.array(list(groups), object)).transpose(*status.dims, ...)


def _of_entries(arrays: Arrays, sizes: list[int]) -> Arrays:
    """Reduce each run of so many solvers to its best, a few at a time."""
    runs = [np.diff([*range(0, size, _AT_ONCE), size]).tolist() for size in sizes]
    arrays = _aligned(arrays, solver=tuple(chain(*runs)))
    status = arrays.pop("status")
    best = _along("solver", _best_if_done, arrays[_LOSS], status)
    arrays = {key: _along("solver", _take, best, x) for key, x in arrays.items()}
    arrays["status"] = _along("solver", _joint, status, dtype=np.int8)
    if max(sizes) > _AT_ONCE:
        return _of_entries(arrays, [len(run) for run in runs])
    del arrays[_LOSS]
    return arrays


def _aligned(arrays: Arrays, **chunks: Any) -> Arrays:
    """With these `chunks`, and otherwise those of the loss."""
    every: dict[Any, Any] = {**arrays[_LOSS].chunksizes, **chunks}
    return {key: x.chunk({dim: every.get(dim, -1) for dim in x.dims}) for key, x in arrays.items()}


def _along(
    dim: str, function: Callable[..., Block], *inputs: xr.Variable[Any, Any], dtype: type = float
) -> xr.Variable[Any, Any]:
    """Lazily, `function` of each chunk, which it gets with `dim` first, and reduces over that.

    One solver is left of each chunk, but no level. xarray's own means take far longer to plan.
    """
    layouts = [x.dims for x in inputs]
    others = [name for name in dict.fromkeys(chain(*layouts)) if name != dim]
    kept = others if dim == "s" else [dim, *others]

    def on_chunk(*blocks: Block) -> Block:
        pairs = zip(layouts, blocks, strict=True)
        variables: list[Any] = [xr.Variable(*pair) for pair in pairs]
        result = function(*(x.set_dims([dim, *others]).data for x in variables))
        return np.asarray(result if dim == "s" else result[None], dtype)

    data = da.blockwise(
        on_chunk,
        kept,
        *chain(*((x.data, x.dims) for x in inputs)),
        name=f"tune-{tokenize(dim, function.__name__, layouts, [x.data.name for x in inputs])}",
        adjust_chunks={dim: 1},
        align_arrays=False,
        concatenate=True,
        meta=np.empty((0,) * len(kept), dtype),
    )
    return xr.Variable(kept, data)


def _least(loss: Block) -> Block:
    """The place of the least loss, or −1 if there is none. Even an infinite one comes first."""
    place = np.nan_to_num(loss.astype(float, copy=False), nan=np.inf).argmin(axis=0)
    return np.where(np.isnan(np.take_along_axis(loss, place[None], 0)[0]), -1, place)


def _least_uncut(loss: Block, is_cut: Block) -> Block:
    """Of equals, the first level with room for its support, or else the last.

    An estimate that ignores s ties at all levels, and a low one would judge only a part of it.
    """
    place = _least(loss)
    equal = loss == np.take_along_axis(loss, place[None], 0)
    whole, last = equal & ~is_cut, len(loss) - 1 - equal[::-1].argmax(axis=0)
    return np.where(place < 0, -1, np.where(whole.any(axis=0), whole.argmax(axis=0), last))


def _best_if_done(loss: Block, status: Block) -> Block:
    place = _least(loss) if len(loss) > 1 else np.zeros(loss.shape[1:])
    return np.where(_joint(status) == Status.DONE.value, place, -1)


def _take(place: Block, values: Block) -> Block:
    taken = np.take_along_axis(values, place.clip(0, len(values) - 1).astype(np.intp), 0)
    return np.where(place[0] < 0, np.nan, taken[0])


def _joint(status: Block) -> Block:
    codes = np.nan_to_num(status, nan=Status.PENDING.value).astype(np.intp)
    return np.asarray(np.take(_PRECEDENCE, np.argsort(_PRECEDENCE)[codes].min(axis=0)))
