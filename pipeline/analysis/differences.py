"""Comparing two solvers on the same problems."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.fold import Block, fold, total
from sparsesweep.pipeline.analysis.intervals import bonett_price, tail, wilson
from sparsesweep.pipeline.analysis.moments import Moments, moments, tallies
from sparsesweep.pipeline.analysis.observations import (
    Observations,
    higher_is_better,
    observe,
    ranked,
    trimmed,
)
from sparsesweep.pipeline.analysis.results import result_of
from sparsesweep.pipeline.analysis.selection import select
from sparsesweep.pipeline.analysis.summary import average, extremes, in_order
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.variable import Variable
from sparsesweep.solvers.results import Outcome

#: A pair of trials takes the first of these that either side has.
_PRECEDENCE = {
    "status": (Status.SKIPPED, Status.UNASKED, Status.PENDING, Status.FAILED, Status.DONE),
    "outcome": (Outcome.IMPOSSIBLE, Outcome.DIVERGED, Outcome.MAX_ITER, Outcome.CONVERGED),
}
#: Two values tie if they are within this share of the smaller, plus this share of the worst case.
TIE, _TIE_OF_WORST = 1e-9, 1e-12


class _Wins(NamedTuple):
    """The seeds that one side wins. A trial that raised loses, but might have had any value."""

    seen: Any
    sure: Any
    possible: Any


def difference(
    ds: xr.Dataset, metric: str, first: str, second: str, *, confidence: float = 0.95
) -> xr.Dataset:
    """The mean over seeds of any variable for the solver `first`, minus that for `second`.

    Both solved the same problems, so the interval is that of the paired differences. The columns
    are those of `summarize`; `count` is the number of seeds that both finished, and a pair is
    tallied if either side is. `first_wins` and `second_wins` are the shares of those seeds on which
    that side is better, each with its ``_low`` and ``_high``. Where it is not known which way is
    better, they are called `first_lower` and `second_lower`.
    """
    tail(confidence)
    sides = [observe(side, metric) for side in two_solvers(ds, first, second)]
    pairs, variable = _pairs(*sides), sides[0].variable
    contests = _wins(pairs, *sides).rename(statistic="side").variable
    computed = xr.Dataset({"moments": moments(pairs), "wins": contests}).compute()
    found = Moments.of(computed["moments"])
    counts = tallies(pairs, found)
    count = counts["count"].where(counts["count"] > 0)
    wins, losses = (_Wins(*computed["wins"][start : start + 3]) for start in (0, 3))
    if variable.kind == "probability":
        columns = _of_shares(wins, losses, count, confidence)
    else:
        (floor, ceiling), (low, high) = extremes(pairs, found), pairs.range
        unseen, limits = (floor - ceiling, ceiling - floor), (low - high, high - low)
        columns = average(found, unseen, limits, confidence)
    word = "lower" if variable.low is None and variable.worst is None else "wins"
    for name, side in {f"first_{word}": wins, f"second_{word}": losses}.items():
        columns[name] = side.seen / count
        columns[f"{name}_low"] = wilson(side.sure / count, count, confidence)[0]
        columns[f"{name}_high"] = wilson(side.possible / count, count, confidence)[1]
    result = result_of(pairs, in_order(columns, counts), confidence=confidence, kind="difference")
    labels = (str(side.arrays["values"].solver.item()) for side in sides)
    return result.assign_coords(solver=" - ".join(labels))


def two_solvers(ds: xr.Dataset, first: str, second: str) -> list[xr.Dataset]:
    """The part of `ds` for each, without the swept options that would tell them apart."""
    ds = trimmed(ds)
    options = [key for key in ds.coords if key != "solver" and "solver" in ds[key].dims]
    sides = [select(ds, solver=label).drop_vars(options) for label in (first, second)]
    if any("solver" in side.dims for side in sides) or sides[0].solver == sides[1].solver:
        raise InputError(f"a difference needs two different solvers, not {first!r} and {second!r}")
    return sides


def _pairs(one: Observations, other: Observations) -> Observations:
    arrays = {
        name: xr.apply_ufunc(partial(_pair, name), array, other.arrays[name], dask="parallelized")
        for name, array in one.arrays.items()
    }
    return replace(one, arrays=arrays)


def _pair(name: str, one: Block, other: Block) -> Block:
    if name == "worst":
        return np.asarray(np.fmax(one, other))
    if name in _PRECEDENCE:
        *codes, otherwise = (np.int8(code) for code in _PRECEDENCE[name])
        # Plain xarray reads a pending trial as NaN.
        one, other = np.nan_to_num(one), np.nan_to_num(other)
        return np.select([(one == code) | (other == code) for code in codes], codes, otherwise)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.subtract(one, other, dtype=float))


def _wins(pairs: Observations, one: Observations, other: Observations) -> xr.DataArray:
    """Lazily, the first side's `_Wins` and then the second's."""
    inputs = {
        f"{side}_{name}": array
        for side, observed in {"one": one, "other": other, "pair": pairs}.items()
        for name, array in observed.arrays.items()
    }
    reduce = partial(_wins_of_chunk, pairs.variable)
    return fold(inputs, reduce, lambda parts: parts.sum(axis=0), _Wins._fields * 2)


def _wins_of_chunk(variable: Variable, **blocks: Block) -> list[Block]:
    both = np.isin(blocks["pair_status"], [Status.DONE, Status.FAILED])
    both = both & (blocks.get("pair_outcome") != Outcome.IMPOSSIBLE.value)
    sign = -1 if higher_is_better(variable) else 1
    best, last = (-1, 0) if variable.kind == "probability" else (-np.inf, np.inf)
    worst = blocks.get("pair_worst", variable.worst if isinstance(variable.worst, float) else 0)
    margin = _TIE_OF_WORST * np.nan_to_num(worst)

    def losses(side: str) -> tuple[Block, Block]:
        """What each trial counts as, and the best that it may have been. Lower is better."""
        loss = sign * ranked(variable, blocks[f"{side}_values"], blocks.get(f"{side}_outcome"))
        failed = blocks[f"{side}_status"] == Status.FAILED.value
        return np.where(failed, last, loss), np.where(failed, best, loss)

    def beats(a: Block, b: Block) -> Block:
        scale = np.nan_to_num(np.minimum(np.abs(a), np.abs(b)))
        count = total(both & (b - a > margin + TIE * scale))
        return np.where(total(both & (np.isnan(a) | np.isnan(b))), np.nan, count)

    (a, a_best), (b, b_best) = losses("one"), losses("other")
    return [
        *_Wins(beats(a, b), beats(a, b_best), beats(a_best, b)),
        *_Wins(beats(b, a), beats(b, a_best), beats(b_best, a)),
    ]


def _of_shares(wins: _Wins, losses: _Wins, count: Any, confidence: float) -> dict[str, Any]:
    """The columns for a difference of probabilities."""
    mean = (wins.seen - losses.seen) / count
    squares = np.maximum(wins.seen + losses.seen - count * mean**2, 0)
    return {
        "mean": mean,
        "ci_low": bonett_price(wins.sure, losses.possible, count, confidence)[0],
        "ci_high": bonett_price(wins.possible, losses.sure, count, confidence)[1],
        "std": np.sqrt(squares / (count - 1).where(count > 1)),
        "approximate": xr.zeros_like(count, bool),
    }
