"""The count, mean and scatter of a metric over seeds, and a tally of what went wrong."""

import numpy as np
import xarray as xr

from sparsesweep.pipeline.analysis.fold import Block, fold
from sparsesweep.pipeline.metrics.table import METRICS, Metric, find_metric
from sparsesweep.pipeline.status import Status
from sparsesweep.solvers.errors import InputError
from sparsesweep.solvers.outcome import Outcome

#: The trials that an average must not hide. The first three are in its `count`; the rest are not.
TALLIES = ("unrecovered", "diverged", "unconverged", "failed", "unfinished", "skipped")
_STATISTICS = ("count", "mean", "scatter", *TALLIES)
_RESERVED = {*_STATISTICS, "std", "median", "value", "quantile", "threshold", "column", "group"}


def measurable(ds: xr.Dataset, name: str) -> Metric:
    """The metric `name`, if `ds` has it and it is a number."""
    metric = find_metric(name)
    if metric.kind == "code":
        raise InputError(f"{metric.name} is a code, not a number; every summary counts its values")
    if metric.name not in ds:
        held = ", ".join(m.name for m in METRICS.values() if m.name in ds and m.kind != "code")
        raise InputError(f"this sweep does not hold {metric.name}; it has {held}")
    if "status" not in ds:
        raise InputError("the dataset lacks `status`, which says what trials are done")
    return metric


def reducible(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with a seed dimension, and with no solver option named like a column of results."""
    ds = ds.rename({name: unreserved(name) for name in _RESERVED if name in ds.coords})
    return ds if "seed" in ds.dims else ds.expand_dims("seed")


def unreserved(name: str) -> str:
    """What the coordinate `name` is called in results."""
    return f"option_{name}" if name in _RESERVED else name


def trial_inputs(ds: xr.Dataset, metric: Metric) -> dict[str, xr.DataArray]:
    """What `counted` reads, and the metric as `values`."""
    inputs = {"values": ds[metric.name], "status": ds["status"]}
    if metric.per == "level" and "outcome" in ds:
        inputs["outcome"] = ds["outcome"]
    return inputs


def counted(status: Block, outcome: Block | None = None) -> Block:
    """Which trials count. One that diverged does: leaving it out would flatter the solver."""
    done: Block = status == Status.DONE.value
    return done if outcome is None else done & (outcome != Outcome.IMPOSSIBLE.value)


def moments(ds: xr.Dataset, metric: Metric) -> xr.DataArray:
    """The statistics of `metric` along a dimension ``statistic``, lazily; see `unpack`."""
    inputs = trial_inputs(ds, metric)
    if "s_hat" in ds:
        inputs["s_hat"] = ds["s_hat"]
    if metric.name == "s_hat" and "outcome" in ds:
        diverged = ds["outcome"] == Outcome.DIVERGED.value
        inputs["diverged"] = diverged.any("s") if "s" in diverged.dims else diverged
    result = fold(inputs, _of_chunk, _merge, ("statistic", len(_STATISTICS)))
    return result.drop_vars(["seed", *["s"] * (metric.per == "trial")], errors="ignore")


def unpack(ds: xr.Dataset, metric: Metric, statistics: xr.DataArray) -> xr.Dataset:
    """Computed `moments` as `count`, `mean`, `std` and the tallies that `ds` can give."""
    found = statistics.assign_coords(statistic=list(_STATISTICS)).to_dataset("statistic")
    count = found["count"].astype(np.int64)
    lacking = {"unrecovered": "s_hat" not in ds, "unconverged": metric.per == "trial"}
    known = [name for name in TALLIES if not lacking.get(name)]
    spread = np.sqrt(found["scatter"] / (count - 1).where(count > 1))
    averages = {"count": count, "mean": found["mean"].where(count > 0), "std": spread}
    return xr.Dataset(averages | {name: found[name].astype(np.int64) for name in known})


def _of_chunk(
    values: Block,
    status: Block,
    outcome: Block | None = None,
    s_hat: Block | None = None,
    diverged: Block | None = None,
) -> Block:
    done = counted(status)
    # Most chunks hold no odd outcome, and one cheap pass over them shows it.
    if outcome is not None and np.fmax.reduce(outcome, axis=None) == Outcome.CONVERGED.value:
        outcome = None
    valid = counted(status, outcome)
    if outcome is not None:
        diverged = outcome == Outcome.DIVERGED.value
    count, whole = valid.sum(axis=0), valid.all()
    # NaN and infinity in a counted trial are meant to reach the mean.
    mean = (values if whole else np.where(valid, values, 0)).sum(axis=0) / np.maximum(count, 1)
    deviation = values - mean if whole else np.where(valid, values - mean, 0)
    failed, skipped = ((status == code.value).sum(0) for code in (Status.FAILED, Status.SKIPPED))
    statistics = [
        count,
        mean,
        np.einsum("i...,i...->...", deviation, deviation),
        0 if s_hat is None else (valid & np.isnan(s_hat)).sum(axis=0),
        0 if diverged is None else (valid & diverged).sum(axis=0),
        0 if outcome is None else (valid & (outcome == Outcome.MAX_ITER.value)).sum(axis=0),
        failed,
        len(status) - done.sum(axis=0) - failed - skipped,
        skipped + done.sum(axis=0) - count,
    ]
    return np.array(np.broadcast_arrays(*statistics), float)


def _merge(parts: Block) -> Block:
    """Pool chunks by the update of Chan, Golub and LeVeque, which subtracts no large squares."""
    count, mean = parts[:, 0], parts[:, 1]
    pooled: Block = parts.sum(axis=0)
    pooled[1] = (count * mean).sum(axis=0) / np.maximum(pooled[0], 1)
    pooled[2] += (count * (mean - pooled[1]) ** 2).sum(axis=0)
    return pooled
