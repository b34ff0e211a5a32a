"""Where along an axis a probability crosses a given value."""

from functools import partial

import numpy as np
import xarray as xr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.axes import as_axis, check_axis, is_geometric
from sparsesweep.pipeline.analysis.fold import Block
from sparsesweep.pipeline.analysis.intervals import tail
from sparsesweep.pipeline.analysis.moments import Moments, moments, tallies
from sparsesweep.pipeline.analysis.observations import observe
from sparsesweep.pipeline.analysis.results import result_of, unreserved
from sparsesweep.pipeline.analysis.summary import share

CROSSINGS = (
    "rising",
    "falling",
    "outside grid: probability stays lower",
    "outside grid: probability stays higher",
    "no data",
)
_COLUMNS = ("threshold", "ci_low", "ci_high", "crossing", "crossings")


def threshold(
    ds: xr.Dataset, metric: str, along: str, probability: float = 0.5, *, confidence: float = 0.95
) -> xr.Dataset:
    """The first value of `along` at which the mean of `metric` crosses `probability`.

    `metric` is any variable of 0s and 1s, or ``s_hat`` for the share that recover at some level.
    The curve is linear between the points that have trials (in the logarithm, on a geometric grid).
    `crossing` is one of `CROSSINGS`, and `threshold` is NaN unless it is rising or falling;
    `crossings` counts them all. Of several that the trials cannot tell apart, the one with the most
    trials on its side is taken.

    The interval is the stretch where Wilson's band holds `probability`. That is valid however the
    points share their random draws. An end beyond the grid is infinite. `count` is the smallest
    along the axis, and each tally the largest.
    """
    observed, along = observe(ds, metric), unreserved(along)
    name = observed.variable.name
    refusal = f"a threshold needs a probability, such as recovered, not {name}"
    if observed.variable.power:
        raise InputError(refusal)
    if not 0 < probability < 1:
        raise InputError(f"the probability must lie between 0 and 1, not {probability}")
    tail(confidence)
    check_axis(observed.arrays["values"], along)
    found = Moments.of(moments(observed).compute())
    hits = found.size - found.unrecovered if name == "s_hat" else found.mean * found.size
    # Only 0s and 1s have this much spread within these limits.
    spread = abs(found.squares - hits * (1 - found.mean)) > 1e-9 * found.size
    if name != "s_hat" and (spread | (found.least < 0) | (found.most > 1)).any():
        raise InputError(refusal)
    counts = tallies(observed, found)
    columns = share(hits, found.failed, counts["count"], confidence) | counts
    attrs = {"along": along, "probability": probability, "confidence": confidence}
    curves = as_axis(result_of(observed, columns, kind="threshold", **attrs), along)
    if curves[along].dtype.kind not in "iuf" or curves.sizes[along] < 2:
        raise InputError(f"a threshold needs an axis of at least two numbers, unlike {along}")
    curves = curves.sortby(along)
    inputs = [curves[column] for column in ("mean", "ci_low", "ci_high", "count")]
    outputs = xr.apply_ufunc(
        partial(_crossings, curves[along].values.astype(float), probability),
        *inputs,
        input_core_dims=[[along]] * len(inputs),
        output_core_dims=[[]] * len(_COLUMNS),
    )
    largest, count = curves[list(counts)].max(along, keep_attrs=True), curves["count"]
    result = largest.assign(dict(zip(_COLUMNS, outputs, strict=True)))
    result["count"] = count.where(count > 0, largest["count"]).min(along)
    return result[[*_COLUMNS, *counts]]


@np.errstate(all="ignore")
def _crossings(
    grid: Block, probability: float, mean: Block, low: Block, high: Block, count: Block
) -> tuple[Block, ...]:
    """The `_COLUMNS` of all the curves, which run along the last axis."""
    logarithmic = grid[0] > 0 and is_geometric(grid)
    no_data = ~count.any(axis=-1) | (np.isnan(mean) & (count > 0)).any(axis=-1)
    # Points with trials move to the front, and the last of them fills the places left over.
    order = np.argsort(count == 0, axis=-1, kind="stable")
    last = np.maximum(np.count_nonzero(count, axis=-1, keepdims=True) - 1, 0)
    order = np.take_along_axis(order, np.minimum(np.arange(len(grid)), last), axis=-1)
    mean, low, high, count = (np.take_along_axis(x, order, -1) for x in (mean, low, high, count))
    x = (np.log(grid) if logarithmic else grid)[order]

    reached = mean >= probability
    falling = reached[..., :1]
    # From here on every curve rises through 0.
    gap = np.where(falling, probability - mean, mean - probability)
    least = np.where(falling, probability - high, low - probability)
    most = np.where(falling, probability - low, high - probability)
    passed = reached != falling
    upward = ~passed[..., :-1] & passed[..., 1:]
    # A monotone fit, weighted by trials, crosses where this running sum is lowest. The search ends
    # at the first point that is surely past the crossing.
    evidence = np.cumsum(count * gap, axis=-1)[..., :-1]
    candidate = upward & ~np.logical_or.accumulate(least > 0, axis=-1)[..., :-1]
    step = np.where(candidate, evidence, np.inf).argmin(axis=-1, keepdims=True)

    mirrored = [array[..., ::-1] for array in (-x, -most, -least, count)] + [len(grid) - 2 - step]
    ends = -_end(*mirrored), _end(x, least, most, count, step)
    crosses = upward.any(axis=-1) & ~no_data
    places = [
        np.where(crosses, np.where(np.isfinite(at) & logarithmic, np.exp(at), at), np.nan)
        for at in (_zero(x, gap, step), *ends)
    ]
    crossing = np.where(no_data, len(CROSSINGS) - 1, 2 * ~crosses + falling[..., 0])
    crossings = np.count_nonzero(np.diff(reached), axis=-1) * ~no_data
    return *places, np.take(CROSSINGS, crossing), crossings


def _end(x: Block, least: Block, most: Block, count: Block, step: Block) -> Block:
    """Where the band from `least` to `most` rises clear of 0, from `step` on; infinite if never."""
    beyond = np.arange(x.shape[-1]) > step
    clear = beyond & (least > 0)
    # Among many points one may be clear by chance, so a later point reopens the question. It cannot
    # if it has fewer trials, or if the curve has surely gone back under 0.
    strongest = np.maximum.accumulate(np.where(clear, count, 0), axis=-1)
    returned = np.logical_or.accumulate((strongest > 0) & (most < 0), axis=-1)
    doubtful = ~clear & (count >= strongest) & ~returned
    leaves = doubtful[..., :-1] & clear[..., 1:]
    last = leaves.shape[-1] - 1 - leaves[..., ::-1].argmax(axis=-1, keepdims=True)
    return np.where(leaves.any(axis=-1), _zero(x, least, last), np.inf)


def _zero(x: Block, curve: Block, step: Block) -> Block:
    """Where the line between the points `step` and `step` + 1 is 0."""
    left, right, start, end = (
        np.take_along_axis(array, step + k, axis=-1)[..., 0] for array in (x, curve) for k in (0, 1)
    )
    return np.asarray(left + (right - left) * start / (start - end))
