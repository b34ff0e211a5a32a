"""The count, mean and scatter of a metric over seeds, and a tally of what went wrong."""

import dask.array as da
import numpy as np
import xarray as xr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.fold import Block, coarsened, fold
from sparsesweep.pipeline.metrics.table import METRICS, find_metric
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.variable import Variable
from sparsesweep.solvers.results import Outcome

#: The trials that an average must not hide. The first three are in its `count`; the rest are not.
TALLIES = ("unrecovered", "diverged", "unconverged", "failed", "unfinished", "skipped")
_PIECE = 50_000
_STATISTICS = ("count", "mean", "scatter", *TALLIES)
_RESERVED = {*_STATISTICS, "std", "median", "value", "quantile", "threshold", "column", "group"}


def measurable(ds: xr.Dataset, name: str) -> Variable:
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


def trials_of(ds: xr.Dataset, metric: Variable) -> xr.Dataset:
    """Just what a reduction of `metric` reads, in chunks of a useful size."""
    needed = {metric.name, "status", "outcome", "s_hat"}
    return coarsened(reducible(ds.drop_vars(set(ds.data_vars) - needed)))


def unreserved(name: str) -> str:
    """What the coordinate `name` is called in results."""
    return f"option_{name}" if name in _RESERVED else name


def trial_inputs(ds: xr.Dataset, metric: Variable) -> dict[str, xr.DataArray]:
    """What `counted` reads, and the metric as `values`."""
    inputs = {"values": ds[metric.name], "status": ds["status"]}
    if metric.per == "level" and "outcome" in ds:
        inputs["outcome"] = ds["outcome"]
    return inputs


def counted(status: Block, outcome: Block | None = None) -> Block:
    """Which trials count. One that diverged does: leaving it out would flatter the solver."""
    done: Block = status == Status.DONE.value
    return done if outcome is None else done & (outcome != Outcome.IMPOSSIBLE.value)


def moments(ds: xr.Dataset, metric: Variable) -> xr.DataArray:
    """The statistics of `metric` along a dimension ``statistic``, lazily; see `unpack`."""
    inputs = trial_inputs(ds, metric)
    if "s_hat" in ds:
        inputs["s_hat"] = ds["s_hat"]
    if metric.name == "s_hat" and "outcome" in ds:
        inputs["diverged"] = _ever_diverged(ds["outcome"])
    result = fold(inputs, _of_chunk, _merge, ("statistic", len(_STATISTICS)))
    return result.drop_vars(["seed", *["s"] * (metric.per == "trial")], errors="ignore")


def unpack(ds: xr.Dataset, metric: Variable, statistics: xr.DataArray) -> xr.Dataset:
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
    count, failed, skipped = (
        _total(mask)
        for mask in (valid, status == Status.FAILED.value, status == Status.SKIPPED.value)
    )
    finished = _total(done)
    statistics = [
        count,
        *_mean_and_scatter(values, valid, count),
        0 if s_hat is None else _total(valid & np.isnan(s_hat)),
        0 if diverged is None else _total(valid & diverged),
        0 if outcome is None else _total(valid & (outcome == Outcome.MAX_ITER.value)),
        failed,
        len(status) - finished - failed - skipped,
        skipped + finished - count,
    ]
    return np.array(np.broadcast_arrays(*statistics), float)


def _total(mask: Block) -> Block:
    """The number of true seeds. Masks are mostly all true or all false, which is quick to see."""
    true = np.count_nonzero(mask)
    if true in (0, mask.size):
        return np.full(mask.shape[1:], len(mask) * bool(true))
    return np.asarray(mask.sum(axis=0))


def _mean_and_scatter(values: Block, valid: Block, count: Block) -> tuple[Block, Block]:
    """NaN and infinity in a valid trial are meant to reach both."""
    whole = valid.all()
    mean = np.einsum("i...->...", values if whole else np.where(valid, values, 0))
    mean, scatter = mean / np.maximum(count, 1), np.zeros(values.shape[1:])
    # Pieces stay in the cache, and need no fresh pages of memory.
    step = max(1, _PIECE // max(1, scatter.size))
    for start in range(0, len(values), step):
        deviation = values[start : start + step] - mean
        if not whole:
            deviation = np.where(valid[start : start + step], deviation, 0)
        scatter += np.einsum("i...,i...->...", deviation, deviation)
    return mean, scatter


def _ever_diverged(outcome: xr.DataArray) -> xr.DataArray:
    """Whether each trial diverged at any level. `apply_ufunc` would copy every chunk first."""
    outcome = (outcome if "s" in outcome.dims else outcome.expand_dims("s")).transpose(..., "s")
    dims, meta = outcome.dims[:-1], np.empty((0,) * (outcome.ndim - 1), bool)
    flags = da.blockwise(_any_diverged, dims, da.asarray(outcome.data), outcome.dims, meta=meta)
    return xr.DataArray(flags, dims=dims)


def _any_diverged(along_levels: list[Block]) -> Block:
    flags = np.zeros(along_levels[0].shape[:-1], bool)
    for outcome in along_levels:
        if (diverged := outcome == Outcome.DIVERGED.value).any():
            flags |= diverged.any(axis=-1)
    return flags


def _merge(parts: Block) -> Block:
    """Pool chunks by the update of Chan, Golub and LeVeque, which subtracts no large squares."""
    count, mean = parts[:, 0], parts[:, 1]
    pooled: Block = parts.sum(axis=0)
    pooled[1] = (count * mean).sum(axis=0) / np.maximum(pooled[0], 1)
    pooled[2] += (count * (mean - pooled[1]) ** 2).sum(axis=0)
    return pooled
