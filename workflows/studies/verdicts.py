"""The rules that turn measurements into verdicts. They are the same for every claim."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from sparsesweep.pipeline.analysis.intervals import wilson
from sparsesweep.workflows.report.findings import Finding, Verdict

#: How far a hidden constant may drift, from the easier half of a range to the harder.
DRIFT = 2
RULES = (
    "Every verdict is computed from the trials. A claim about every case fails on one "
    "counterexample. A claim about averages is judged by its 95% intervals, and is inconclusive "
    "where they do not settle it. Those of a mean error allow for failures too rare to be seen; "
    "those of mean ŝ cannot, and are approximate. No simulation can settle a bound that hides its "
    "constant: it is "
    "called consistent if the constant fitted on the easier half of the range still serves, "
    f"within a factor of {DRIFT}, on the harder half, and else not supported."
)


def interval(cell: xr.Dataset, column: str = "mean", digits: int = 3) -> str:
    """One cell of a result, as ``value [low, high]``."""
    value, low, high = (f"{cell[name].item():.{digits}g}" for name in (column, "ci_low", "ci_high"))
    return f"{value} [{low}, {high}]"


def side(gap: xr.Dataset, name: str) -> xr.Dataset:
    """The share of seeds that one side of a difference wins, as a result of its own."""
    columns = {name: "mean", f"{name}_low": "ci_low", f"{name}_high": "ci_high"}
    return gap[list(columns)].rename(columns)


def tally(cases: ArrayLike) -> str:
    """How many of the `cases` are true."""
    return f"{np.count_nonzero(cases):,} of {np.size(cases):,}"


def share(cases: ArrayLike) -> str:
    """How many of the independent `cases` are true, with an interval for the probability."""
    if not np.size(cases):
        return tally(cases)
    low, high = wilson(np.mean(np.asarray(cases)), np.size(cases))
    return f"{tally(cases)} [{low:.1%}, {high:.1%}]"


def always(cases: ArrayLike) -> Verdict:
    """For a claim about every case."""
    if not np.size(cases):
        return Verdict.INCONCLUSIVE
    return Verdict.HOLDS if np.all(cases) else Verdict.FAILS


def judge(shown: ArrayLike, refuted: ArrayLike) -> Verdict:
    """For a claim that each setting may show, refute, or leave open."""
    if np.any(refuted):
        return Verdict.IN_PART if np.any(shown) else Verdict.FAILS
    return Verdict.HOLDS if np.size(shown) and np.all(shown) else Verdict.INCONCLUSIVE


def below(result: xr.Dataset, limit: Any) -> Verdict:
    return judge(result.ci_high < limit, result.ci_low > limit)


def near(result: xr.Dataset, value: Any, tolerance: float) -> Verdict:
    """Whether the intervals lie within `tolerance` of `value`."""
    low, high = result.ci_low - value, result.ci_high - value
    return judge((low >= -tolerance) & (high <= tolerance), (low > tolerance) | (high < -tolerance))


def constants(result: xr.Dataset, rate: Any, column: str = "mean") -> xr.Dataset:
    """The ratio of a result to a `rate`, and its interval."""
    ratio: xr.Dataset = result[[column, "ci_low", "ci_high"]].rename({column: "mean"}) / rate
    return ratio


def bound(claim: str, ratio: xr.Dataset, what: str, *, upper: bool = True) -> Finding:
    """Judge a bound with a hidden constant from its `constants`, ordered from easy to hard."""
    (dim,) = ratio["mean"].dims
    if not np.isfinite(ratio["mean"]).all():
        return Finding(claim, f"{what}: undefined at some points", Verdict.INCONCLUSIVE)
    middle, sign = ratio.sizes[dim] // 2, 1 if upper else -1
    halves = ratio.isel({dim: slice(middle)}), ratio.isel({dim: slice(middle, None)})
    easy, hard = (half.isel({dim: np.argmax(sign * half["mean"].values)}) for half in halves)
    limit = easy["mean"] * DRIFT**sign
    under, over = hard.ci_high < limit, hard.ci_low > limit
    verdict = judge(under, over) if upper else judge(over, under)
    measured = (
        f"{what}: the constant is {interval(easy)} on the easier half, "
        f"and {interval(hard)} on the harder"
    )
    softer = {Verdict.HOLDS: Verdict.CONSISTENT, Verdict.FAILS: Verdict.UNSUPPORTED}
    return Finding(claim, measured, softer.get(verdict, verdict))
