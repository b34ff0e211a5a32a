"""Exact quantiles over seeds, with intervals that assume nothing of the distribution."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy.special import bdtrik

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.fold import Block
from sparsesweep.pipeline.analysis.intervals import tail
from sparsesweep.pipeline.analysis.moments import (
    counted,
    measurable,
    moments,
    trial_inputs,
    trials_of,
    unpack,
)
from sparsesweep.pipeline.model.variable import Variable

#: Values that one task sorts. A grid point that holds more is read a few levels at a time.
SORTED_AT_ONCE = 8_000_000
_COLUMNS = ["value", "ci_low", "ci_high"]


def quantiles(
    ds: xr.Dataset, metric: str, q: float | Sequence[float] = 0.5, *, confidence: float = 0.95
) -> xr.Dataset:
    """The quantiles `q` of `metric` over seeds: `value`, `ci_low`, `ci_high`, `count`, tallies.

    A quantile is the smallest value that at least a share q of the trials do not exceed. Trials
    that never recovered, or diverged, count as infinite. An end of the interval is infinite
    when there are too few trials to bound it.
    """
    found = measurable(ds, metric)
    ds = trials_of(ds, found)
    shares = np.unique(np.asarray(q, float))
    if not (shares.size and ((shares >= 0) & (shares <= 1)).all()):
        raise InputError(f"a quantile lies from 0 to 1, such as 0.5 for the median, not {q}")
    step = max(1, SORTED_AT_ONCE // ds.sizes["seed"])
    slabs = [ds]
    if ds[found.name].sizes.get("s", 0) > step:
        slabs = [ds.isel(s=slice(start, start + step)) for start in range(0, ds.sizes["s"], step)]
    parts = [_of_slab(slab, found, shares, confidence) for slab in slabs]
    result = parts[0] if len(parts) == 1 else xr.concat(parts, "s", coords="minimal", join="exact")
    result = result if np.ndim(q) else result.squeeze("quantile")
    return result.assign_attrs(metric=found.name, confidence=confidence)


def _of_slab(ds: xr.Dataset, metric: Variable, shares: Block, confidence: float) -> xr.Dataset:
    statistics = moments(ds, metric)
    ranked = order_statistics(ds, metric, shares, confidence)
    both = xr.Dataset({"statistics": statistics, "ranked": ranked.variable}).compute()
    result = both["ranked"].assign_coords(column=_COLUMNS, quantile=shares).to_dataset("column")
    return result.assign(unpack(ds, metric, both["statistics"]).drop_vars(["mean", "std"]))


def order_statistics(
    ds: xr.Dataset, metric: Variable, shares: Block, confidence: float
) -> xr.DataArray:
    """Lazily, each ``quantile`` and the ends of its interval, along ``column``."""
    inputs = [array.chunk(seed=-1) for array in trial_inputs(ds, metric).values()]
    result: xr.DataArray = xr.apply_ufunc(
        _pick,
        *inputs,
        kwargs={"shares": shares, "left_out": tail(confidence)},
        input_core_dims=[["seed"]] * len(inputs),
        output_core_dims=[["quantile", "column"]],
        dask="parallelized",
        dask_gufunc_kwargs={
            "output_sizes": {"quantile": len(shares), "column": len(_COLUMNS)},
            "meta": np.empty((0,) * (inputs[0].ndim + 1)),
        },
    )
    return result


def _pick(values: Block, *state: Block, shares: Block, left_out: float) -> Block:
    ordered, valid = np.array(values, float, order="C"), counted(*state)
    ordered[np.isnan(ordered) | ~valid] = np.inf
    ordered.sort(axis=-1)
    count = np.broadcast_to(np.count_nonzero(valid, axis=-1), ordered.shape[:-1])[..., None]
    # The number of trials under a true quantile is binomial, which gives the ranks of the ends.
    middle = np.maximum(np.ceil(np.round(shares * count, 6)), 1)
    low = _binomial_quantile(left_out, count, shares)
    high = count + 1 - _binomial_quantile(left_out, count, 1 - shares)
    ranks = np.stack([middle, low, high], axis=-1).astype(np.int64)
    places = np.clip(ranks - 1, 0, ordered.shape[-1] - 1).reshape(*ordered.shape[:-1], -1)
    picked = np.take_along_axis(ordered, places, axis=-1).reshape(ranks.shape)
    count = count[..., None]
    return np.select([count == 0, ranks < 1, ranks > count], [np.nan, -np.inf, np.inf], picked)


def _binomial_quantile(level: float, count: Block, share: Block) -> Block:
    """The smallest k with P(Binomial(count, share) ≤ k) ≥ level."""
    with np.errstate(all="ignore"):
        inside = np.ceil(bdtrik(level, count, share))
        return np.select([(1 - share) ** count >= level, share == 1], [0, count], inside)
