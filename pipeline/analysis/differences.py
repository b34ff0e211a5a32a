"""Comparing two solvers on the same problems."""

from functools import partial

import numpy as np
import xarray as xr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.fold import Block
from sparsesweep.pipeline.analysis.intervals import bonett_price, student, tail
from sparsesweep.pipeline.analysis.moments import measurable, moments, trials_of, unpack, unreserved
from sparsesweep.pipeline.analysis.selection import select
from sparsesweep.pipeline.model.status import Status
from sparsesweep.solvers.results import Outcome

#: A pair of trials takes the first of these that either side has.
_PRECEDENCE = {
    "status": (Status.SKIPPED, Status.FAILED, Status.PENDING, Status.DONE),
    "outcome": (Outcome.IMPOSSIBLE, Outcome.DIVERGED, Outcome.MAX_ITER, Outcome.CONVERGED),
}


def difference(
    ds: xr.Dataset, metric: str, first: str, second: str, *, confidence: float = 0.95
) -> xr.Dataset:
    """The mean over seeds of `metric` for the solver `first`, minus that for `second`.

    Both solved the same problems, so the interval is that of the paired differences: Bonett and
    Price's for a probability, else Student's. The columns are those of `summarize`; `count` is the
    number of seeds that both finished, and a pair is tallied if either side is.
    """
    found = measurable(ds, metric)
    tail(confidence)
    sides = [trials_of(select(ds, solver=label), found) for label in (first, second)]
    if any("solver" in side.dims for side in sides) or sides[0].solver == sides[1].solver:
        raise InputError(f"a difference needs two different solvers, not {first!r} and {second!r}")
    labels = " - ".join(str(side.solver.item()) for side in sides)
    per_solver = [unreserved(str(key)) for key in ds.coords if "solver" in ds[key].dims]
    one, other = (side.drop_vars(per_solver) for side in sides)
    pairs = xr.Dataset(
        {
            name: xr.apply_ufunc(partial(_pair, name), one[name], other[name], dask="parallelized")
            for name in map(str, one.data_vars)
        }
    )
    sample = unpack(pairs, found, moments(pairs, found).compute())
    interval = bonett_price if found.kind == "probability" else student
    low, high = interval(sample["mean"], sample["std"], sample["count"], confidence)
    columns = {"mean": sample["mean"], "ci_low": low, "ci_high": high}
    attrs = {"metric": found.name, "confidence": confidence}
    return xr.Dataset(columns, attrs=attrs).assign(sample).assign_coords(solver=labels)


def _pair(name: str, one: Block, other: Block) -> Block:
    if name in _PRECEDENCE:
        *codes, otherwise = (code.value for code in _PRECEDENCE[name])
        # Plain xarray reads a pending trial as NaN.
        one, other = np.nan_to_num(one), np.nan_to_num(other)
        return np.select([(one == code) | (other == code) for code in codes], codes, otherwise)
    with np.errstate(invalid="ignore"):
        return np.asarray(one - other)
