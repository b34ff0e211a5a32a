"""Thousands of gradient steps at once, where the gradient is a sum of a few eigenvectors.

That is so on small supports, and on designs with few distinct eigenvalues, such as M(ε). Each step
multiplies the gradient's part along an eigenvector by ρ = 1 − step·λ, so x has a closed form, and
its bounds over a whole stride of steps prove them all uneventful.
"""

from typing import Any

import numpy as np

from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    fma,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    total,
    where_at_least,
)
from sparsesweep.solvers.thresholding.descent import Descent, Guard, uneventful
from sparsesweep.solvers.thresholding.krylov import Krylov
from sparsesweep.solvers.thresholding.vectors import combine, if_non_zero


@inlined
def leap(descent: Descent, guard: Guard, krylov: Krylov, count: int, limit: int) -> int:
    """Take up to `limit` uneventful iterations along `count` modes; return how many."""
    # Each lane is one mode.
    value, gradient = load(krylov.values, 0), load(krylov.weights, 0)
    step, zero, one = splat(descent.step), splat(0.0), splat(1.0)
    rho = one - step * value
    excess, shift = value - splat(guard.ratio), zero
    taken, doublings, growing = 0, 0, True
    while doublings >= 0:
        # Over a stride of k steps: ρᵏ⁻¹, and step·(1 + ρ + … + ρᵏ⁻²).
        fade, gain = one, zero
        for _ in range(doublings):
            power = fade * rho
            gain, fade = gain + step * fade + power * gain, fade * power
        last = gradient * fade
        before_last = fma(gradient, gain, shift)
        after_first, after_last = fma(gradient, step, shift), fma(last, step, before_last)
        # A mode with ρ ≥ 0 moves one way. One with ρ < 0 swings within the span of its first step.
        other_end = where_at_least(rho, zero, after_last, shift if doublings else after_first)
        least, norm = _bounds(descent, krylov, count, after_first, other_end)
        far = maximum(shift * shift, before_last * before_last)
        if doublings:
            far = maximum(far, after_first * after_first)
        worst = total(maximum(excess * gradient * gradient, excess * last * last))
        fine = uneventful(guard, least, norm, total(value * far), total(last * last), worst)
        if fine and taken + (1 << doublings) <= limit:
            taken += 1 << doublings
            shift, gradient = after_last, last * rho
            doublings, growing = doublings + growing, True
        else:
            doublings, growing = doublings - 1, False
    store(krylov.weights, 0, shift)
    combine(krylov.modes, descent.order[:count], krylov.weights, descent.shift)
    return taken


@inlined
def _bounds(
    descent: Descent, krylov: Krylov, count: int, one_end: Any, other_end: Any
) -> tuple[float, float]:
    """Lower and upper bounds on min |xⱼ| and ‖x‖², while each mode stays between its two ends."""
    # `leap` has read the weights and values, so their arrays are free.
    middle, radius, width = krylov.weights, krylov.values, len(descent.x)
    store(middle, 0, splat(0.5) * (one_end + other_end))
    store(radius, 0, splat(0.5) * absolute(one_end - other_end))
    least, norm = splat(np.inf), splat(0.0)
    for j in range(0, width, WIDTH):
        start = load(descent.x, j)
        centre, spread = start, splat(0.0)
        for i in range(count):
            mode = load(krylov.modes, i * width + j)
            centre = fma(splat(middle[i]), mode, centre)
            spread = fma(splat(radius[i]), absolute(mode), spread)
        low = if_non_zero(start, absolute(centre) - spread, least)  # only the padding starts at 0
        high = absolute(centre) + spread
        least, norm = minimum(least, low), fma(high, high, norm)
    return smallest(least), total(norm)
