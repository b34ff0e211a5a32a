"""Two-sided confidence intervals. Arguments are numbers, arrays or DataArrays."""

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from sparsesweep.common.errors import InputError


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
def student(mean: Any, std: Any, count: Any, confidence: float = 0.95) -> tuple[Any, Any]:
    """Student's t interval for a mean; NaN with fewer than two trials."""
    half = -stdtrit(np.maximum(count - 1, 1), tail(confidence)) * std / np.sqrt(count)
    return mean - half, mean + half


@np.errstate(all="ignore")
def bonett_price(mean: Any, std: Any, count: Any, confidence: float = 0.95) -> tuple[Any, Any]:
    """The interval for a mean of paired differences of 0/1 outcomes.

    It adds one win to each side, so it keeps its width when the two sides never disagree.
    """
    disagreements = count * mean**2 + (count - 1) * np.fmax(std, 0) ** 2
    centre = count * mean / (count + 2)
    variance = ((disagreements + 2) / (count + 2) - centre**2) / (count + 2)
    half = -ndtri(tail(confidence)) * np.sqrt(variance)
    return np.maximum(centre - half, -1), np.minimum(centre + half, 1)
