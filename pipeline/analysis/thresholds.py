"""Where along an axis a probability crosses a given value."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.axes import as_axis, check_axis, is_geometric
from sparsesweep.pipeline.analysis.fold import Block
from sparsesweep.pipeline.analysis.intervals import tail
from sparsesweep.pipeline.analysis.moments import Moments, moments, tallies
from sparsesweep.pipeline.analysis.observations import observe
from sparsesweep.pipeline.analysis.results import TALLIES, result_of, unreserved
from sparsesweep.pipeline.analysis.summary import share
from sparsesweep.pipeline.model.grid import RATIOS

CROSSINGS = (
    "rising",
    "falling",
    "outside grid: probability stays lower",
    "outside grid: probability stays higher",
    "no data",
)


class Crossing(NamedTuple):
    threshold: Block
    ci_low: Block
    ci_high: Block
    crossing: Block
    crossings: Block
    count: Block  # type: ignore[assignment]


def threshold(
    ds: xr.Dataset, metric: str, along: str, probability: float = 0.5, *, confidence: float = 0.95
) -> xr.Dataset:
    """The first value of `along` at which the mean of `metric` crosses `probability`.

    `metric` is any variable of 0s and 1s, or ``s_hat`` for the share that recover at some level.
    The curve is linear between the points that have trials (in the logarithm, on a geometric grid).
    A value of ``rho`` or ``delta`` counts as the ratio of the whole sizes that it was rounded to.
    `crossing` is one of `CROSSINGS`, and `threshold` is NaN unless it is rising or falling;
    `crossings` counts them all. Of several that the trials cannot tell apart, the one with the most
    trials on its side is taken.

    The interval is the stretch where Wilson's band holds `probability`. That is valid however the
    points share their random draws. Between points the band may be straight or bend either way, so
    a coarse grid widens it, and a jump from 0 to 1 leaves its whole step open. An end beyond the
    grid is infinite. `count` is the smaller of those on either side of the crossing, or the
    smallest if there is none, and each tally is the largest along the axis.
    """
    along = unreserved(along)
    if not 0 < probability < 1:
        raise InputError(f"the probability must lie between 0 and 1, not {probability}")
    curves = as_axis(shares(ds, metric, confidence, along), along)
    curves.attrs |= {"along": along, "probability": probability}
    if curves[along].dtype.kind not in "iuf" or curves.sizes[along] < 2:
        raise InputError(f"a threshold needs an axis of at least two numbers, unlike {along}")
    curves = curves.sortby(along)
    inputs = [curves[column] for column in ("mean", "ci_low", "ci_high", "count")]
    grid, sizes = curves[along].values.astype(float), RATIOS.get(along, ("", ""))
    is_ratio = {*sizes} <= curves.coords.keys() and along in curves[sizes[0]].dims
    inputs += [curves[size] for size in sizes if is_ratio]
    outputs = xr.apply_ufunc(
        partial(_locate_ratio if is_ratio else locate, grid, probability),
        *xr.broadcast(*inputs),
        input_core_dims=[[along]] * len(inputs),
        output_core_dims=[[]] * len(Crossing._fields),
        vectorize=is_ratio,
        output_dtypes=[float, float, float, np.array(CROSSINGS).dtype, int, int],
    )
    largest = curves[[name for name in TALLIES if name in curves]].max(along, keep_attrs=True)
    result = largest.assign(dict(zip(Crossing._fields, outputs, strict=True)))
    return result[[*Crossing._fields, *largest.data_vars]]


def as_run(grid: Block, size: Block, of: Block, count: Block) -> tuple[Block, Block]:
    """The distinct ratios that a `grid` was rounded to, and the place of most trials for each."""
    order = np.lexsort((-count, size))
    ratios, first = np.unique((size / np.maximum(of, 1))[order], return_index=True)
    if len(ratios) < 2 or np.allclose(size, grid * of, rtol=1e-12, atol=0):
        return grid, np.arange(len(grid))
    return ratios, order[first]


def _locate_ratio(grid: Block, probability: float, *curve: Block) -> Crossing:
    """`curve` has the last four arguments of `locate`, and then the two sizes."""
    mean, low, high, count, size, of = curve
    ratios, at = as_run(grid, size, of, count)
    return locate(ratios, probability, mean[at], low[at], high[at], count[at])


def shares(
    ds: xr.Dataset, metric: str, confidence: float = 0.95, along: str | None = None
) -> xr.Dataset:
    """The points of the curves, which must vary `along` any axis that is given."""
    observed = observe(ds, metric)
    name = observed.variable.name
    refusal = f"a threshold needs a probability, such as recovered, not {name}"
    if observed.variable.power:
        raise InputError(refusal)
    tail(confidence)
    if along:
        check_axis(observed.arrays["values"], along)
    found = Moments.of(moments(observed).compute())
    hits = found.size - found.unrecovered if name == "s_hat" else found.mean * found.size
    # Only 0s and 1s have this much spread within these limits.
    spread = abs(found.squares - hits * (1 - found.mean)) > 1e-9 * found.size
    if name != "s_hat" and (spread | (found.least < 0) | (found.most > 1)).any():
        raise InputError(refusal)
    counts = tallies(observed, found)
    columns = share(hits, found.failed, counts["count"], confidence) | counts
    return result_of(observed, columns, kind="threshold", confidence=confidence)


@np.errstate(all="ignore")
def locate(
    grid: Block, probability: float, mean: Block, low: Block, high: Block, count: Block
) -> Crossing:
    """The crossing of each of the curves, which run along the last axis."""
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
    level = _scales(np.full_like(low, probability))
    low, high = _scales(low) - level, _scales(high) - level
    least, most = np.where(falling, -high, low), np.where(falling, -low, high)
    passed = reached != falling
    upward = ~passed[..., :-1] & passed[..., 1:]
    # A monotone fit, weighted by trials, crosses where this running sum is lowest. The search ends
    # at the first point that is surely past the crossing.
    evidence = np.cumsum(count * gap, axis=-1)[..., :-1]
    candidate = upward & ~np.logical_or.accumulate(least[0] > 0, axis=-1)[..., :-1]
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
    beside = np.take_along_axis(count, step + np.arange(2), axis=-1).min(axis=-1)
    fewest = np.where(crosses, beside, count.min(axis=-1))
    return Crossing._make([*places, np.take(CROSSINGS, crossing), crossings, fewest])


def _scales(p: Any) -> Block:
    """Probabilities on each scale on which a curve may be straight: plain, or skewed either way."""
    return np.array([p, np.log(-np.log1p(-p)), -np.log(-np.log(p))])


def _end(x: Block, least: Block, most: Block, count: Block, step: Block) -> Block:
    """Where the band from `least` to `most` rises clear of 0, from `step` on; infinite if never.

    The band is given on each of the `_scales`, and the furthest place is taken.
    """
    beyond = np.arange(x.shape[-1]) > step
    clear = beyond & (least[0] > 0)
    # Among many points one may be clear by chance, so a later point reopens the question. It cannot
    # if it has fewer trials, or if the curve has surely gone back under 0.
    strongest = np.maximum.accumulate(np.where(clear, count, 0), axis=-1)
    returned = np.logical_or.accumulate((strongest > 0) & (most[0] < 0), axis=-1)
    doubtful = ~clear & (count >= strongest) & ~returned
    leaves = doubtful[..., :-1] & clear[..., 1:]
    last = leaves.shape[-1] - 1 - leaves[..., ::-1].argmax(axis=-1, keepdims=True)
    furthest = np.max([_zero(x, edge, last) for edge in least], axis=0)
    return np.where(leaves.any(axis=-1), furthest, np.inf)


def _zero(x: Block, curve: Block, step: Block) -> Block:
    """Where the line between the points `step` and `step` + 1 is 0."""
    left, right, start, end = (
        np.take_along_axis(array, step + k, axis=-1)[..., 0] for array in (x, curve) for k in (0, 1)
    )
    return np.where(np.isinf(start), right, left + (right - left) * start / (start - end))
