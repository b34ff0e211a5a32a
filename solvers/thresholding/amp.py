"""Approximate message passing (Donoho, Maleki and Montanari, 2009)."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
import scipy
from pydantic import Field

from sparsesweep.common.arrays import Floats, Ints, Numbers
from sparsesweep.solvers.api import general_solver
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    fma,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
    where_at_least,
)
from sparsesweep.solvers.results import Outcome
from sparsesweep.solvers.structure import squares
from sparsesweep.solvers.thresholding.options import BLOWN_UP, Iterations, Tolerance

#: The minimax multiplier falls to 0 at n = d, so from this n/d up it stays as it is.
_TALLEST = 0.95


def _cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    return float(min(200, options["max_iter"]) * (2e-6 + 2e-10 * n * d))


@general_solver(
    cost=_cost,
    supports={"complex", "operator", "block"},
    needs_level=False,
    needs_rows=True,
    lockstep=True,
)
def amp(
    problem: Problem,
    levels: Ints,
    *,
    multiplier: Annotated[float, Field(gt=0)] | Literal["minimax"] = "minimax",
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 1000,
    history: bool = False,
) -> Iterator[Estimate]:
    """Approximate message passing: x ← η(x + Aᴴr), then r ← y − Ax + r·(η's divergence)/n.

    η is soft thresholding. The last term of r makes x + Aᴴr act as the signal plus Gaussian noise
    of variance τ² = ‖r‖²/n, and the threshold is `multiplier`·τ (times √block). The "minimax" one
    depends on n/d alone, and without noise recovers as much as basis pursuit does. With noise, a
    larger one gives a sparser x. It is not told the sparsity. The other options are those of `iht`.

    An iteration costs a product with A and one with Aᴴ. Use it on large matrices with independent
    entries of mean 0, and on random rows of transforms. On correlated columns it diverges.
    """
    A, block, (n, d), m = problem.A, problem.structure.block, problem.A.shape, len(problem)
    parts = 2 if np.iscomplexobj(problem.y) else 1
    width = parts * block  # real numbers in a group
    if isinstance(multiplier, str):
        multiplier = _minimax(min(n / d, _TALLEST), width)
    # Without `normalize`, all columns are scaled alike, to a mean square norm of 1.
    gain = np.count_nonzero(A.norms) / float(A.norms @ A.norms) if A.norms.any() else 1.0
    found, iterations, outcome = problem.zeros(), np.zeros(m, int), np.zeros(m, int)
    losses: list[list[float]] = [[] for _ in range(m)]
    running, x, y, r = np.arange(m), problem.zeros(), problem.y, problem.y
    energy = noise = squares(y)
    for iteration in range(1, max_iter + 1):
        threshold = multiplier * np.sqrt(noise * gain * block / n)
        moved, size, slopes = _denoise(_reals(x), _reals(A.adjoint(gain * r)), threshold, width)
        residual = y - A.forward(x)
        r = residual + r * (slopes / (n * parts))[:, None, None]
        noise = squares(r)
        if history:
            for t, loss in zip(running, squares(residual), strict=True):
                losses[t].append(loss)
        blown_up = ~(noise <= BLOWN_UP * energy)
        still = moved <= tol**2 * size
        if (ended := blown_up | still | (iteration == max_iter)).any():
            codes = np.select(
                [blown_up, still], [Outcome.DIVERGED, Outcome.CONVERGED], Outcome.MAX_ITER
            )
            done = running[ended]
            found[done], iterations[done], outcome[done] = x[ended], iteration, codes[ended]
            if ended.all():
                break
            running, x, y, r, noise, energy = (a[~ended] for a in (running, x, y, r, noise, energy))
    extras = {"losses": [np.array(each) for each in losses]} if history else {}
    yield Estimate(found, iterations, outcome, extras)


def _reals(x: Numbers) -> Floats:
    return np.asarray(x.view(np.float64).reshape(len(x), -1))


@jit.kernel
def _denoise(X: Floats, steps: Floats, thresholds: Floats, width: int) -> Floats:
    """Set each row x to η(x + step), in one pass. Return ‖Δ‖², ‖x‖² and η's divergence for each."""
    sums = np.zeros((3, len(X)))
    for t in range(len(X)):
        x, step, threshold = X[t], steps[t], thresholds[t]
        zero = moved = size = slopes = splat(0.0)
        in_lanes = len(x) // WIDTH * WIDTH if width == 1 else 0
        for j in range(0, in_lanes, WIDTH):
            noisy = load(x, j) + load(step, j)
            new = noisy - minimum(maximum(noisy, splat(-threshold)), splat(threshold))
            move = new - load(x, j)
            moved, size = fma(move, move, moved), fma(new, new, size)
            slopes = slopes + where_at_least(zero, absolute(new), zero, splat(1.0))
            store(x, j, new)
        all_moved, all_size, all_slopes = total(moved), total(size), total(slopes)
        for first in range(in_lanes, len(x), width):
            square = 0.0
            for j in range(first, first + width):
                square += (x[j] + step[j]) ** 2
            share = 1 - threshold / np.sqrt(square) if square > threshold**2 else 0.0
            for j in range(first, first + width):
                entry = share * (x[j] + step[j])
                all_moved, x[j] = all_moved + (entry - x[j]) ** 2, entry
            all_size += share * share * square
            # The slope is 1 along a group that is kept, and `share` across it.
            all_slopes += (share > 0) + (width - 1) * share
        sums[0, t], sums[1, t], sums[2, t] = all_moved, all_size, all_slopes
    return sums


@lru_cache
def _minimax(delta: float, width: int) -> float:
    """The multiplier that recovers the largest share of non-zero groups at n/d = `delta`.

    At a threshold t, a large group's squared error is width + t², and a zero one's E(χ − t)₊².
    State evolution goes to 0 while their mean is under width·delta.
    """
    t = np.linspace(0, 8 + np.sqrt(width), 4001)
    tails = [scipy.special.gammaincc((width + k) / 2, t * t / 2) for k in range(3)]
    mean = np.sqrt(2) * scipy.special.poch(width / 2, 0.5)
    at_zero = width * tails[2] - 2 * t * mean * tails[1] + t * t * tails[0]
    share = (width * delta - at_zero[1:]) / (width + t * t - at_zero)[1:]
    return float(t[1 + share.argmax()] / np.sqrt(width))
