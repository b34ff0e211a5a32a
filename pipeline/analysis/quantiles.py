"""Exact quantiles over seeds, with intervals that assume nothing of the distribution."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr
from scipy.special import bdtrik

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.fold import Block
from sparsesweep.pipeline.analysis.intervals import tail
from sparsesweep.pipeline.analysis.moments import Moments, moments, tallies
from sparsesweep.pipeline.analysis.observations import (
    Observations,
    answered,
    higher_is_better,
    observe,
    ranked,
)
from sparsesweep.pipeline.analysis.results import result_of
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.variable import Variable

#: Values that one task sorts. A grid point that holds more is read a few levels at a time.
SORTED_AT_ONCE = 8_000_000
_COLUMNS = ["value", "ci_low", "ci_high"]


def quantiles(
    ds: xr.Dataset, metric: str, q: float | Sequence[float] = 0.5, *, confidence: float = 0.95
) -> xr.Dataset:
    """The quantiles `q` of any variable over seeds: `value`, `ci_low`, `ci_high`, `count`, tallies.

    A quantile is the smallest value that at least a share q of the trials do not exceed. Trials
    that never recovered, diverged or raised an error rank last. An end of the interval is that of
    the variable's range when there are too few trials to bound it.
    """
    observed = observe(ds, metric)
    shares = np.unique(np.asarray(q, float))
    if not (shares.size and ((shares >= 0) & (shares <= 1)).all()):
        raise InputError(f"a quantile lies from 0 to 1, such as 0.5 for the median, not {q}")
    sizes = observed.arrays["values"].sizes
    step = max(1, SORTED_AT_ONCE // sizes["seed"])
    slabs = [slice(start, start + step) for start in range(0, sizes.get("s", 1), step)]
    parts = [_of_levels(observed, slab, shares, confidence) for slab in slabs]
    result = parts[0] if len(parts) == 1 else xr.concat(parts, "s", coords="minimal", join="exact")
    return result if np.ndim(q) else result.squeeze("quantile")


def _of_levels(whole: Observations, levels: slice, shares: Block, confidence: float) -> xr.Dataset:
    arrays = {key: x.isel(s=levels, missing_dims="ignore") for key, x in whole.arrays.items()}
    observed = replace(whole, arrays=arrays)
    picked = order_statistics(observed, shares, confidence).rename(statistic="column").variable
    both = xr.Dataset({"moments": moments(observed), "picked": picked}).compute()
    counts = tallies(observed, Moments.of(both["moments"]))
    found = both["picked"].assign_coords(quantile=shares).where(counts["count"] > 0)
    for end, limit in zip((-np.inf, np.inf), observed.range, strict=True):
        # A limit that the values break belongs to the variable whose name the user has taken.
        broken = (found * np.sign(end) > limit * np.sign(end)) & np.isfinite(found)
        found = found.where((found != end) | np.isnan(limit) | broken.any(), limit)
    columns = {name: found.isel(column=k) for k, name in enumerate(_COLUMNS)}
    return result_of(observed, columns | counts, confidence=confidence)


def order_statistics(observed: Observations, shares: Block, confidence: float) -> xr.DataArray:
    """Lazily, each ``quantile`` and the ends of its interval, along ``statistic``."""
    inputs = [array.chunk(seed=-1) for key, array in observed.arrays.items() if key != "worst"]
    result: xr.DataArray = xr.apply_ufunc(
        partial(_pick, observed.variable, shares, tail(confidence)),
        *inputs,
        input_core_dims=[["seed"]] * len(inputs),
        output_core_dims=[["quantile", "statistic"]],
        dask="parallelized",
        dask_gufunc_kwargs={
            "output_sizes": {"quantile": len(shares), "statistic": len(_COLUMNS)},
            "meta": np.empty((0,) * (inputs[0].ndim + 1)),
        },
        keep_attrs=False,
    )
    return result


def _pick(
    variable: Variable,
    shares: Block,
    left_out: float,
    values: Block,
    status: Block,
    outcome: Block | None = None,
) -> Block:
    valid = answered(status, outcome)
    ordered = np.ascontiguousarray(ranked(variable, values, outcome), float)
    np.copyto(ordered, np.inf, where=~valid)
    ordered.sort(axis=-1)
    size, failed = (
        np.broadcast_to(np.count_nonzero(mask, axis=-1), ordered.shape[:-1])
        for mask in (valid, status == Status.FAILED.value)
    )
    # Points mostly have the same count, so ranks are worked out for each count, not each point.
    counts, which = np.unique(size + failed, return_inverse=True)
    ranks = _ranks(counts[:, None], shares, left_out)[which.reshape(size.shape)]
    # A trial that raised ranks last, and the interval allows for its having had any value.
    ranks -= failed[..., None, None] * np.array([higher_is_better(variable), 1, 0])
    places = np.clip(ranks - 1, 0, ordered.shape[-1] - 1).reshape(*size.shape, -1)
    picked = np.take_along_axis(ordered, places, axis=-1).reshape(ranks.shape)
    undefined = (np.isnan(ordered[..., -1]) | (size + failed == 0))[..., None, None]
    beyond = [undefined, ranks < 1, ranks > size[..., None, None]]
    return np.select(beyond, [np.nan, -np.inf, np.inf], picked)


def _ranks(count: Block, shares: Block, left_out: float) -> Block:
    """The number of trials under a true quantile is binomial, which gives the ranks of the ends."""
    middle = np.maximum(np.ceil(np.round(shares * count, 6)), 1)
    low = _binomial_quantile(left_out, count, shares)
    high = count + 1 - _binomial_quantile(left_out, count, 1 - shares)
    return np.stack([middle, low, high], axis=-1).astype(np.int64)


def _binomial_quantile(level: float, count: Block, share: Block) -> Block:
    """The smallest k with P(Binomial(count, share) ≤ k) ≥ level."""
    with np.errstate(all="ignore"):
        inside = np.ceil(bdtrik(level, count, share))
        return np.select([(1 - share) ** count >= level, share == 1], [0, count], inside)
