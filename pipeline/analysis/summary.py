"""Means over seeds, with confidence intervals."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from sparsesweep.pipeline.analysis.intervals import for_mean, tail, wilson
from sparsesweep.pipeline.analysis.moments import Moments, moments, tallies
from sparsesweep.pipeline.analysis.observations import Observations, observe
from sparsesweep.pipeline.analysis.quantiles import order_statistics
from sparsesweep.pipeline.analysis.results import result_of
from sparsesweep.pipeline.model.variable import Variable

_ROUNDING = 1e-9


def summarize(ds: xr.Dataset, metric: str, *, confidence: float = 0.95) -> xr.Dataset:
    """Average any variable over seeds, reading each chunk once. The result is in memory.

    It holds `mean`, `ci_low` and `ci_high`, the `count` of finished trials, their `std`, the mean's
    standard error `sem`, and how many trials `diverged`, were `unconverged` (stopped by
    ``max_iter``), `failed` by raising an error, are `unfinished` or were `skipped`. The interval is
    `approximate` where the variable's worst case is unknown.

    No finished trial is left out. One that failed counts as 0 in a probability, and makes any other
    mean NaN. One that diverged makes a mean error infinite. One that is `unrecovered` at every
    level makes the mean of ``s_hat`` NaN, so `share_recovered` and the `median` stand beside it.
    """
    observed = observe(ds, metric)
    tail(confidence)
    lazy = xr.Dataset({"moments": moments(observed)})
    if observed.variable.name == "s_hat":
        median = order_statistics(observed, np.array([0.5]), confidence)
        lazy["median"] = median.variable.isel(quantile=0, statistic=0)
    computed = lazy.compute()
    found = Moments.of(computed["moments"])
    counts = tallies(observed, found)
    low, high = observed.range
    if ((found.least < low - _ROUNDING) | (found.most > high + _ROUNDING)).any():
        # The user has put other values under a built-in name, so its schema no longer holds.
        own = Variable(name=observed.variable.name, per=observed.variable.per)
        observed = replace(observed, variable=own)
    if observed.variable.kind == "probability":
        columns = share(found.mean * found.size, found.failed, counts["count"], confidence)
    else:
        columns = average(found, extremes(observed, found), observed.range, confidence)
    if observed.variable.low is None and observed.variable.worst is None:
        # The user's own metric may be a probability, whose interval must not close at 0 or 1.
        binary = found.least.isin([0, 1]) & found.most.isin([0, 1]) & (found.failed == 0)
        binary &= abs(found.squares / found.size - found.mean * (1 - found.mean)) < _ROUNDING
        ends = wilson(found.mean, found.size, confidence)
        for name, end in zip(("ci_low", "ci_high"), ends, strict=True):
            columns[name] = end.where(binary, columns[name])
    if "median" in computed:
        recovered = (found.size - found.unrecovered) / counts["count"].where(counts["count"] > 0)
        columns |= {"share_recovered": recovered, "median": computed["median"]}
    return result_of(observed, in_order(columns, counts), confidence=confidence)


def share(hits: Any, unsure: Any, count: xr.DataArray, confidence: float) -> dict[str, Any]:
    """The columns for a probability. `unsure` trials count as misses, but may have been hits."""
    count, hits = count.where(count > 0), hits.round()
    mean = hits / count
    return {
        "mean": mean,
        "ci_low": wilson(mean, count, confidence)[0],
        "ci_high": wilson((hits + unsure) / count, count, confidence)[1],
        "std": np.sqrt(mean * (1 - mean) * count / (count - 1).where(count > 1)),
        "approximate": xr.zeros_like(count, bool),
    }


def extremes(observed: Observations, found: Moments) -> tuple[Any, Any]:
    """How low and how high a trial that was not seen may be; both NaN unless both are known."""
    low, high = observed.range
    worst = found.worst / found.size.where(found.size > 0)
    if isinstance(observed.variable.worst, float):
        worst = worst.fillna(observed.variable.worst)
    floor, ceiling = np.fmin(low, worst), np.fmax(high, worst)
    return floor.where(floor < ceiling), ceiling.where(floor < ceiling)


def average(
    found: Moments, unseen: tuple[Any, Any], limits: tuple[Any, Any], confidence: float
) -> dict[str, Any]:
    """The columns for a mean, given the `extremes` of `unseen` trials and `limits` on any value."""
    found = found._replace(mean=found.mean.where((found.size > 0) & (found.failed == 0)))
    low, high = xr.apply_ufunc(  # on bare arrays, since xarray takes milliseconds an operation
        lambda floor, ceiling, *sample: for_mean(Moments(*sample), floor, ceiling, confidence),
        *unseen,
        *found,
        output_core_dims=[[], []],
    )
    spread = found.squares / (found.size - 1).where(found.size > 1)
    return {
        "mean": found.mean,
        "ci_low": low.where(~(low < limits[0]), np.minimum(limits[0], found.mean)),
        "ci_high": high.where(~(high > limits[1]), np.maximum(limits[1], found.mean)),
        "std": np.sqrt(spread.where(found.mean.notnull())),
        "approximate": unseen[1].isnull() & low.notnull(),
    }


def in_order(columns: dict[str, Any], counts: dict[str, xr.DataArray]) -> dict[str, Any]:
    """The columns of a mean and its tallies, with `sem`, in the order in which they are read."""
    first = {name: columns[name] for name in ("mean", "ci_low", "ci_high")}
    sem = columns["std"] / np.sqrt(counts["count"].where(counts["count"] > 0))
    return first | {"count": counts["count"], "sem": sem} | columns | counts
