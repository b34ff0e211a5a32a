"""Where along an axis a probability crosses a given value."""

from functools import partial

import numpy as np
import xarray as xr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.axes import as_axis, is_geometric
from sparsesweep.pipeline.analysis.fold import Block, fold
from sparsesweep.pipeline.analysis.intervals import tail, wilson
from sparsesweep.pipeline.analysis.moments import (
    TALLIES,
    counted,
    measurable,
    moments,
    trial_inputs,
    trials_of,
    unpack,
    unreserved,
)

RESAMPLES = 2000
#: More seeds than this are dealt into as many groups, and the groups are resampled. They are
#: independent, as seeds are, and keep the work from growing with the number of seeds.
GROUPS = 256
CROSSINGS = (
    "rising",
    "falling",
    "outside grid: probability stays lower",
    "outside grid: probability stays higher",
    "no data",
)
_COLUMNS = ["threshold", "ci_low", "ci_high", "crossing", "crossings"]


def threshold(
    ds: xr.Dataset, metric: str, along: str, probability: float = 0.5, *, confidence: float = 0.95
) -> xr.Dataset:
    """The first value of `along` at which the mean of `metric` crosses `probability`.

    `metric` is a probability, or ``s_hat`` for the share that recover at some level. The curve is
    linear between grid points (in the logarithm, on a geometric grid). `crossing` is one of
    `CROSSINGS`, and `threshold` is NaN unless it is rising or falling; `crossings` counts them all.

    Grid points share their random draws, so the interval resamples whole seeds. It is never
    narrower than the stretch where Wilson's band holds `probability`, since resampling a few seeds
    that all agree claims certainty. An end beyond the grid is infinite. `count` is the smallest
    along the axis, and each tally the largest.
    """
    found = measurable(ds, metric)
    if found.kind != "probability" and found.name != "s_hat":
        raise InputError(f"a threshold needs a probability, such as recovered, not {found.name}")
    if not 0 < probability < 1:
        raise InputError(f"the probability must lie between 0 and 1, not {probability}")
    tail(confidence)
    ds, along = trials_of(ds, found), unreserved(along)
    ds = as_axis(ds, found.name, along)
    if ds[along].dtype.kind not in "iuf" or ds.sizes[along] < 2:
        raise InputError(f"a threshold needs an axis of at least two numbers, unlike {along}")
    ds = ds if ds.indexes[along].is_monotonic_increasing else ds.sortby(along)
    inputs = trial_inputs(ds, found)
    if found.name == "s_hat":
        inputs["values"] = inputs["values"].notnull()
    curves = _search(_group_totals(inputs), ds[along], probability, confidence)
    both = xr.Dataset({"statistics": moments(ds, found), "curves": curves.variable}).compute()
    result = both["curves"].assign_coords(column=_COLUMNS).to_dataset("column")
    result["crossing"] = result.crossing.dims, np.take(CROSSINGS, result.crossing.data.astype(int))
    result["crossings"] = result.crossings.astype(np.int64)
    sample = unpack(ds, found, both["statistics"])
    count = sample["count"]
    result["count"] = count.where(count > 0, count.max(along)).min(along)
    result = result.assign(sample[[name for name in TALLIES if name in sample]].max(along))
    attrs = {"along": along, "probability": probability, "confidence": confidence}
    return result.assign_attrs(metric=found.name, **attrs)


def _group_totals(inputs: dict[str, xr.DataArray]) -> xr.DataArray:
    """Each group's successes, then each group's trials, along the dimension ``group``."""
    values = inputs["values"].chunk()
    groups = min(GROUPS, values.sizes["seed"])
    place = xr.DataArray(np.arange(values.sizes["seed"]), dims="seed")
    inputs = inputs | {"place": place.chunk(seed=values.chunksizes["seed"])}
    return fold(inputs, partial(_deal, groups), partial(np.sum, axis=0), ("group", 2 * groups))


def _deal(
    groups: int, values: Block, place: Block, status: Block, outcome: Block | None = None
) -> Block:
    valid = counted(status, outcome)
    before = int(place.flat[0]) % groups
    rounds = -(-(before + len(values)) // groups)
    dealt = np.zeros((2, rounds * groups, *values.shape[1:]), bool)
    dealt[0, before : before + len(values)] = valid & (values == 1)
    dealt[1, before : before + len(values)] = valid
    totals = dealt.reshape(2, rounds, groups, -1).sum(axis=1, dtype=np.int32)
    return np.asarray(totals, float).reshape(2 * groups, *values.shape[1:])


def _search(
    totals: xr.DataArray, axis: xr.DataArray, probability: float, confidence: float
) -> xr.DataArray:
    groups = totals.sizes["group"] // 2
    # A fixed generator gives the same interval each time that the same question is asked.
    weights = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)
    grid = axis.values.astype(float)
    found: xr.DataArray = xr.apply_ufunc(
        partial(_of_curve, grid, weights.astype(float), probability, confidence),
        totals.chunk({axis.name: -1}),
        input_core_dims=[["group", axis.name]],
        output_core_dims=[["column"]],
        vectorize=True,
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {"column": len(_COLUMNS)}},
    )
    return found


def _of_curve(
    grid: Block, weights: Block, probability: float, confidence: float, totals: Block
) -> Block:
    """The `_COLUMNS` of one curve."""
    successes, trials = np.split(totals, 2)
    known = trials.any(axis=0)
    if not known.any():
        return np.array([np.nan, np.nan, np.nan, len(CROSSINGS) - 1, 0])
    successes, trials, count = successes[:, known], trials[:, known], trials.sum(axis=0)[known]
    share = successes.sum(axis=0) / count
    reached = share >= probability
    crossings, falling = np.count_nonzero(np.diff(reached)), bool(reached[0])
    if not crossings:
        return np.array([np.nan, np.nan, np.nan, 2 + falling, 0])
    logarithmic = grid[0] > 0 and is_geometric(grid)
    cross = partial(_cross, grid[known], logarithmic, probability, falling)
    with np.errstate(invalid="ignore"):
        resampled = (weights @ successes) / (weights @ trials)
    # On a running sweep, a resample can miss the few trials that a point has so far.
    estimates = np.sort(cross(np.where(np.isnan(resampled), share, resampled)))
    left_out = int(tail(confidence) * RESAMPLES)
    estimate, *band = cross(np.array([share, *wilson(share, count, confidence)]))
    ends = [estimates[left_out], estimates[-1 - left_out], *band]
    return np.array([estimate, min(ends), max(ends), falling, crossings])


def _cross(
    grid: Block, logarithmic: bool, probability: float, falling: bool, curves: Block
) -> Block:
    """Where each row first passes `probability`: −inf if before the grid, +inf if never."""
    passed = (curves >= probability) != falling
    after, rows = passed.argmax(axis=1), np.arange(len(curves))
    start, end = curves[rows, after - 1], curves[rows, after]
    left, right = grid[after - 1], grid[after]
    with np.errstate(all="ignore"):
        part = (probability - start) / (end - start)
        inside = left * (right / left) ** part if logarithmic else left + (right - left) * part
    return np.select([passed[:, 0], ~passed.any(axis=1)], [-np.inf, np.inf], inside)
