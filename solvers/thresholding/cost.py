"""Rough times, from which sweeps size their chunks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.api import Cost
from sparsesweep.solvers.problem import GRAM_ENTRIES


def gradient_cost(iterations: int) -> Cost:
    """For a solver that takes about this many gradient steps at a level."""

    def cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
        each = 1e-7 + 1e-9 * d + _product(n, d, levels)
        return float(min(iterations, options["max_iter"]) * np.sum(each))

    return cost


def refit_cost(iterations: int | None, multiple: int) -> Cost:
    """For a solver that fits `multiple`·s columns this often, or else about s/`swaps` times."""

    def cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
        fitted = np.minimum(multiple * levels, min(n, d)).astype(np.float64)
        each = 1e-6 + 1e-8 * d + 2 * _product(n, d, levels) + 3e-9 * fitted**2 + 4e-11 * fitted**3
        count = iterations or 4 + levels / (2 * options["swaps"])
        if iterations and n >= d:  # a tall problem is an easy one
            count = 5
        return float(np.sum(np.minimum(count, options["max_iter"]) * each))

    return cost


def _product(n: int, d: int, levels: Ints) -> Floats:
    """Seconds for a product with AᵀA at each level: s of its rows, or else a pass over A."""
    return 1e-10 * d * (levels + (0.0 if d * d <= GRAM_ENTRIES else 3.0 * n))
