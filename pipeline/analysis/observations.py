"""One variable of a Dataset, with all that a reduction over seeds must know about it."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.fold import Block
from sparsesweep.pipeline.analysis.results import unreserved
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.variable import Variable
from sparsesweep.solvers.results import Outcome


@dataclass(frozen=True)
class Observations:
    variable: Variable
    #: `values` and `status`; and where they apply, `outcome` and each trial's `worst` value.
    arrays: dict[str, xr.DataArray]
    attrs: dict[Any, Any]  #: the Dataset's

    @property
    def range(self) -> tuple[Any, Any]:
        """The least and the most that a value can be; NaN where there is no limit."""
        low, high = self.variable.low, self.variable.high
        if self.variable.kind == "count" and higher_is_better(self.variable):
            high = self.arrays["values"].coords.get("s_star")  # it counts true columns
        return np.nan if low is None else low, np.nan if high is None else high


def higher_is_better(variable: Variable) -> bool:
    """The estimate 0 scores 0 on a measure of success, and never on an error."""
    return variable.worst == 0


def describe(ds: xr.Dataset, name: str) -> Variable:
    """The schema of a variable, in any letter case. The user's own gets one from its shape."""
    names = [str(key) for key in ds.data_vars]
    found = name if name in names else {key.lower(): key for key in names}.get(name.lower())
    if found is None:
        held = [key for key in names if "flag_values" not in ds[key].attrs]
        hint = "".join(f"did you mean {near!r}? " for near in get_close_matches(name, held, n=1))
        raise InputError(f"this sweep does not hold {name}; {hint}it has {', '.join(held)}")
    values = ds[found]
    if variable := Variable.described(found, values.attrs):
        return variable
    if values.dtype.kind not in "biuf":
        raise InputError(f"{found} must hold real numbers, or true and false, not {values.dtype}")
    schema: dict[str, Any] = {"per": "trial" if "s" in {*ds.dims} - {*values.dims} else "level"}
    if values.dtype == bool:
        schema |= {"kind": "probability", "low": 0, "high": 1, "worst": 0}
    return Variable(name=found, **schema)


def trimmed(ds: xr.Dataset) -> xr.Dataset:
    """`ds` without the last seeds, if a focus has asked for them nowhere. That reads `status`."""
    if "focus" not in ds.attrs or "status" not in ds or "seed" not in ds["status"].dims:
        return ds
    status = ds["status"]
    asked = (status != Status.UNASKED.value).any([dim for dim in status.dims if dim != "seed"])
    ds = ds.isel(seed=slice(np.flatnonzero(asked.values).max(initial=0) + 1))
    # Once is enough, and parts of the result then keep equal seeds.
    ds.attrs = {key: value for key, value in ds.attrs.items() if key != "focus"}
    return ds


def observe(ds: xr.Dataset, name: str) -> Observations:
    """The variable `name` of `ds`. None of its values is read."""
    variable = describe(ds, name)
    name = variable.name
    if variable.kind == "code":
        raise InputError(f"{name} is a code, not a number; every summary counts its values")
    if "status" not in ds:
        raise InputError("the dataset lacks `status`, which says what trials are done")
    if "seed" not in {*ds[name].dims, *ds[name].coords}:
        raise InputError(f"{name} has no value for each seed, so there is nothing to reduce")
    sources = {"values": name, "status": "status"}
    if "outcome" in ds and (variable.per == "level" or name == "s_hat"):
        sources["outcome"] = "outcome"
    if variable.worst in ds.variables:
        sources["worst"] = str(variable.worst)
    ds = trimmed(ds.drop_vars({*ds.data_vars} - {*sources.values()}))
    ds = ds.rename({key: unreserved(str(key)) for key in ds.coords if unreserved(str(key)) != key})
    ds = ds if "seed" in ds.dims else ds.expand_dims("seed")
    arrays = {role: ds[source] for role, source in sources.items()}
    if not {*arrays["status"].dims} <= {*arrays["values"].dims}:
        arrays["values"] = arrays["values"].broadcast_like(arrays["status"])
    if name == "s_hat" and "outcome" in arrays:
        arrays["outcome"] = _over_levels(arrays["outcome"])
    return Observations(variable, arrays, ds.attrs)


def _over_levels(outcome: xr.DataArray) -> xr.DataArray:
    """One outcome for each trial: diverged if it did at any level, and else converged."""
    outcome = (outcome if "s" in outcome.dims else outcome.expand_dims("s")).transpose(..., "s")
    # `apply_ufunc` and `map_blocks` would copy every chunk first.
    dims, meta = outcome.dims, np.empty((0,) * (outcome.ndim - 1), np.int8)
    codes = da.blockwise(_any_diverged, dims[:-1], da.asarray(outcome.data), dims, meta=meta)
    return outcome.isel(s=0, drop=True).copy(data=codes)


def _any_diverged(along_levels: list[Block]) -> Block:
    codes = np.full(along_levels[0].shape[:-1], Outcome.CONVERGED, np.int8)
    for outcome in along_levels:
        if (diverged := outcome == Outcome.DIVERGED.value).any():
            codes[diverged.any(axis=-1)] = Outcome.DIVERGED
    return codes


def answered(status: Block, outcome: Block | None = None) -> Block:
    """Which trials have a value. One that diverged does: leaving it out would flatter a solver."""
    done: Block = status == Status.DONE.value
    return done if outcome is None else done & (outcome != Outcome.IMPOSSIBLE.value)


def ranked(variable: Variable, values: Block, outcome: Block | None = None) -> Block:
    """`values` as they rank: a NaN that stands for a failure is last, and any other stays NaN."""
    last = -np.inf if higher_is_better(variable) else np.inf
    failure = variable.name == "s_hat" or outcome == Outcome.DIVERGED.value
    return np.where(np.isnan(values) & failure, last, values)
