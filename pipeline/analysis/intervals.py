"""Two-sided confidence intervals. Arguments are numbers, arrays or DataArrays."""

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.moments import Moments


def tail(confidence: float) -> float:
    """The probability that each end of an interval leaves out."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence}")
    return (1 - confidence) / 2


@np.errstate(all="ignore")
def wilson(share: Any, count: Any, confidence: float = 0.95) -> tuple[Any, Any]:
    """Wilson's score interval for a probability, which keeps its width at shares of 0 and 1."""
    pull = np.divide(ndtri(tail(confidence)) ** 2, count)
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    # Rounding must not leave the share outside its own interval.
    low, high = np.minimum(centre - half, share), np.maximum(centre + half, share)
    return np.maximum(low, 0), np.minimum(high, 1)


@np.errstate(all="ignore")
def bonett_price(wins: Any, losses: Any, count: Any, confidence: float = 0.95) -> tuple[Any, Any]:
    """The interval for a mean of paired differences of 0/1 outcomes.

    It adds one win to each side, so it keeps its width when the two sides never disagree.
    """
    centre = (wins - losses) / (count + 2)
    variance = ((wins + losses + 2) / (count + 2) - centre**2) / (count + 2)
    half = -ndtri(tail(confidence)) * np.sqrt(variance)
    return np.maximum(centre - half, -1), np.minimum(centre + half, 1)


@np.errstate(all="ignore")
def for_mean(sample: Moments, floor: Any, ceiling: Any, confidence: float) -> tuple[Any, Any]:
    """The interval for a mean whose trials, seen or not, may reach `floor` and `ceiling`.

    Each end is Gaffke's bound: add one trial at that extreme, weight all trials at random, and take
    a quantile of the weighted mean. The added trial stands for what was too rare to be seen, and on
    0/1 values this gives Clopper and Pearson's interval. The sample's own extreme serves where it
    lies further out, or the given one is NaN. As that may be no true limit, the interval is never
    narrower than Student's. It is NaN with fewer than two trials.
    """
    size, z = sample.size, ndtri(tail(confidence))
    sem = np.sqrt(sample.squares / (size * (size - 1)))
    half = -stdtrit(np.maximum(size - 1, 1), tail(confidence)) * sem
    low = _weighted_mean(sample, np.fmin(sample.least, floor), z)
    high = _weighted_mean(sample, np.fmax(sample.most, ceiling), -z)
    return np.minimum(low, sample.mean - half), np.maximum(high, sample.mean + half)


def _weighted_mean(sample: Moments, added: Any, z: float) -> Any:
    """The quantile, at normal score `z`, of the mean under flat Dirichlet weights."""
    size = sample.size + 1
    shift = (added - sample.mean) / size
    squares = sample.squares + shift**2 * size * (size - 1)
    cubes = sample.cubes - 3 * shift * sample.squares + shift**3 * size * (size - 1) * (size - 2)
    variance = squares / (size * (size + 1))
    third = 2 * cubes / (size * (size + 1) * (size + 2))
    # Wilson and Hilferty's quantile of the gamma distribution with these three moments.
    k = third / np.maximum(6 * variance**1.5, np.finfo(float).tiny)
    u = z - k
    return sample.mean + shift + np.sqrt(variance) * u * (1 + k * u + (k * u) ** 2 / 3)
