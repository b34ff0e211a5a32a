"""Curves with confidence intervals."""

import numpy as np
import xarray as xr

from sparsesweep.pipeline.analysis.intervals import student, tail, wilson
from sparsesweep.pipeline.analysis.moments import measurable, moments, trials_of, unpack
from sparsesweep.pipeline.analysis.quantiles import order_statistics


def summarize(ds: xr.Dataset, metric: str, *, confidence: float = 0.95) -> xr.Dataset:
    """Average `metric` over seeds, reading each chunk once. The result is in memory.

    It holds `mean`, `ci_low` and `ci_high` (Wilson's interval for a probability, else Student's),
    the `count` of finished trials and their `std`, and how many trials were `unrecovered` at every
    level, `diverged`, `unconverged` (stopped by ``max_iter``), `failed`, `unfinished` or `skipped`.

    No finished trial is left out. If one diverged, the mean error is infinite. If one never
    recovered, the mean of ``s_hat`` is NaN, so `share_recovered` and the `median` stand beside it.
    """
    found = measurable(ds, metric)
    ds = trials_of(ds, found)
    tail(confidence)
    lazy = xr.Dataset({"statistics": moments(ds, found)})
    if found.name == "s_hat":
        ranked = order_statistics(ds, found, np.array([0.5]), confidence)
        lazy["median"] = ranked.variable.isel(quantile=0, column=0)
    computed = lazy.compute()
    sample = unpack(ds, found, computed["statistics"])
    mean, count = sample["mean"], sample["count"]
    if found.kind == "probability":
        low, high = wilson(mean, count, confidence)
    else:
        low, high = student(mean, sample["std"], count, confidence)
    columns = {"mean": mean, "ci_low": low, "ci_high": high, "count": count}
    if found.name == "s_hat":
        columns["share_recovered"] = (count - sample["unrecovered"]) / count.where(count > 0)
        columns["median"] = computed["median"]
    attrs = {"metric": found.name, "confidence": confidence}
    return xr.Dataset(columns, attrs=attrs).assign(sample)
