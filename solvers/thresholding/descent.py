"""Gradient descent on a fixed support, for as long as IHT would do the same."""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    fma,
    load,
    minimum,
    smallest,
    splat,
    total,
)
from sparsesweep.solvers.thresholding.groups import grouped_times
from sparsesweep.solvers.thresholding.vectors import add_scaled, combine, dot, if_non_zero, scale


class Descent(NamedTuple):
    """The problem on the support. Its vectors have s entries, padded to whole lanes."""

    gram: Floats  #: its rows, end to end, or else those of its groups
    grouped: int  #: the number of the groups' rows, or 0
    order: Ints  #: 0, 1, ..., s − 1
    step: float
    x: Floats  #: at the start
    gradient: Floats
    shift: Floats  #: how far x has come; the result
    spare: Floats


class Guard(NamedTuple):
    """The conditions under which an iteration of IHT is uneventful."""

    rival: float  #: step·|gradient| of the strongest column outside the support, at the start
    drift: float  #: step·‖aⱼ‖ of the longest one
    ratio: float  #: the most that ‖Ag‖²/‖g‖² may be, for the gradient g on the support
    stop: float  #: ‖g‖²/‖x‖² must be above this


@inlined
def bend_within(descent: Descent, vector: Floats, out: Floats) -> None:
    """Set `out` to the support's Gram matrix times `vector`."""
    if descent.grouped:
        grouped_times(descent.gram, descent.grouped, vector, out)
    else:
        combine(descent.gram, descent.order, vector, out)


@inlined
def uneventful(
    guard: Guard, least: float, norm: float, travelled: float, slope: float, excess: float
) -> bool:
    """Whether the support holds, the step stands and the run goes on.

    The next x has the smallest magnitude `least` and the squared `norm`. Before that move,
    `travelled` is ‖A·shift‖², `slope` is ‖g‖², and `excess` is ‖Ag‖² − ratio·‖g‖².
    """
    # By Cauchy–Schwarz, no column's gradient has changed by more than ‖aⱼ‖·‖A·shift‖.
    holds = least > guard.rival + guard.drift * np.sqrt(abs(travelled))
    return bool(holds & (excess <= 0) & (slope > guard.stop * norm))


@inlined
def coast(descent: Descent, guard: Guard, limit: int) -> int:
    """Take up to `limit` uneventful iterations, one by one; return how many."""
    x, gradient, shift, bent = descent.x, descent.gradient, descent.shift, descent.spare
    step, travelled = descent.step, 0.0
    scale(0.0, x, shift)
    for count in range(limit):
        bend_within(descent, gradient, bent)
        least, norm = splat(np.inf), splat(0.0)
        for j in range(0, len(x), WIDTH):
            entry = load(x, j) + fma(splat(step), load(gradient, j), load(shift, j))
            least = if_non_zero(load(x, j), minimum(least, absolute(entry)), least)
            norm = fma(entry, entry, norm)
        slope, curvature, pull = dot(gradient, gradient), dot(gradient, bent), dot(shift, bent)
        excess = curvature - guard.ratio * slope
        if not uneventful(guard, smallest(least), total(norm), travelled, slope, excess):
            return count
        travelled += step * (2 * pull + step * curvature)
        add_scaled(shift, step, gradient, shift)
        add_scaled(gradient, -step, bent, gradient)
    return limit
