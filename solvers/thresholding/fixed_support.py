"""IHT's fast path. While its support stays fixed, IHT is gradient descent on s columns.

That costs O(s²) an iteration, and on `TwoGroups` it has a closed form. An iteration is taken here
only if it is certified: the support provably stays, the step passes its test, and the run does not
stop. Every other iteration is left to IHT's own loop, so the iterates are the same.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints, aligned
from sparsesweep.solvers.linalg.columns import Columns, form_rows, row_count
from sparsesweep.solvers.linalg.jit import inlined, part
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    fma,
    largest,
    load,
    maximum,
    minimum,
    padded,
    smallest,
    splat,
    store,
    total,
    where_at_least,
)
from sparsesweep.solvers.linalg.vectors import add_rows, axpy, clear, dot, scale
from sparsesweep.solvers.structure import TIE
from sparsesweep.solvers.thresholding.gram import Gram, TwoGroups
from sparsesweep.solvers.thresholding.iterate import Iterate
from sparsesweep.solvers.thresholding.options import ROUNDING
from sparsesweep.solvers.thresholding.runs import Run
from sparsesweep.solvers.thresholding.sparsity import if_non_zero, list_non_zeros

#: A larger support is left to the plain loop, to keep its Gram matrix under 32 MB.
WIDEST = 2048
#: Near rounding, a move stops being the step times the gradient.
_LEAST_TOL = 1e-13
#: On `TwoGroups`, the Gram matrix of any support has at most this many distinct eigenvalues.
_MODES = 4


class Subproblem(NamedTuple):
    """The problem on the support. In use, its vectors have s entries, padded to whole lanes."""

    x: Floats  #: at the start
    gradient: Floats
    shift: Floats  #: how far x has come
    spare: Floats
    rows: Floats  #: end to end: those of its Gram matrix, or the gradient's modes

    @classmethod
    def blank(cls, s: int) -> Subproblem:
        """Work space for a support of up to s columns."""
        width = padded(min(s, WIDEST))
        return cls._make([*aligned(4, width), aligned(width, width).ravel()])


class Certificate(NamedTuple):
    """The bounds that an iteration must keep, where g is the gradient on the support."""

    outside: float  #: the largest step·|gradient| outside the support, at the start
    drift: float  #: the largest step·‖aⱼ‖
    curvature: float  #: the most that ‖Ag‖²/‖g‖² may be
    slope: float  #: ‖g‖²/‖x‖² must be above this


@inlined
def descend(
    gram: Gram,
    run: Run,
    it: Iterate,
    space: Subproblem,
    step: float,
    adaptive: bool,
    limit: int,
    again: bool,
) -> int:
    """Set `proposal` to x after up to `limit` certified iterations, and return their number.

    If it is called `again` on one support, `space` still has that Gram matrix.
    """
    if list_non_zeros(it.x, gram.places, gram.values) < run.s:
        return 0
    index, w = gram.places[: run.s], run.s + -run.s % WIDTH
    sub = Subproblem(space.x[:w], space.gradient[:w], space.shift[:w], space.spare[:w], space.rows)
    _gather(it.x, index, sub.x)
    _gather(it.gradient, index, sub.gradient)
    clear(sub.shift)

    outside, reach = splat(0.0), step * (1 + 4 * TIE)
    for j in range(0, len(it.x), WIDTH):
        rival = if_non_zero(load(it.x, j), splat(0.0), absolute(load(it.gradient, j)))
        outside = maximum(outside, rival)
    certificate = Certificate(
        outside=reach * largest(outside),
        drift=reach * gram.largest_norm if run.s < len(gram.columns.diag) else 0.0,
        # A fixed step passes no test, but up to this curvature the loss falls, so it is stable.
        curvature=(1 + ROUNDING if adaptive else 2.0) / step,
        slope=(max(run.tol, _LEAST_TOL) * (1 + 1e-6) / step) ** 2,
    )

    if len(gram.groups.in_first):
        _gather(gram.groups.in_first, index, sub.spare)
        count = _in_closed_form(gram.groups, sub, run.s, certificate, step, limit)
    else:
        if not again:
            _restrict(gram.columns, index, sub.rows, sub.spare)
        count = _one_by_one(sub, run.s, certificate, step, limit)
    scale(1.0, it.x, it.proposal)
    for k in range(run.s):
        it.proposal[index[k]] += sub.shift[k]
    return count


@inlined
def _certifies(
    bound: Certificate, least: float, norm: float, travelled: float, slope: float, excess: float
) -> bool:
    """Whether the support stays, the step stands and the run goes on.

    The next x has the smallest magnitude `least` and the squared `norm`. Before that move,
    `travelled` is ‖A·shift‖², `slope` is ‖g‖², and `excess` is ‖Ag‖² − bound.curvature·‖g‖².
    """
    # By Cauchy–Schwarz, no column's gradient has changed by more than ‖aⱼ‖·‖A·shift‖.
    stays = least > bound.outside + bound.drift * np.sqrt(abs(travelled))
    return bool(stays & (excess <= 0) & (slope > bound.slope * norm))


@part
def _gather(vector: Floats, index: Ints, out: Floats) -> None:
    store(out, len(out) - WIDTH, splat(0.0))
    whole = len(index) & -4  # four at a time, since a compact kernel is not unrolled
    for start in range(0, whole, 4):
        for lane in range(4):
            at = np.uintp(start + lane)
            out[at] = vector[np.uintp(index[at])]
    for k in range(whole, len(index)):
        out[k] = vector[np.uintp(index[k])]


@inlined
def _restrict(columns: Columns, index: Ints, rows: Floats, spare: Floats) -> None:
    """Set `rows` to the Gram matrix of the columns at `index`, in rows as long as `spare`."""
    s, width = len(index), len(spare)
    if len(columns.gram):
        form_rows(columns, index)
        for k in range(s):
            _gather(columns.gram[index[k]], index, rows[k * width : (k + 1) * width])
        return
    clear(spare)
    clear(rows[: s * width])
    for i in range(row_count(columns)):
        for k in range(s):
            j = index[k]
            entry = columns.data[j, i] if columns.transposed else columns.data[i, j]
            spare[k] = entry * columns.scale[j]
        for k in range(s):
            row = rows[k * width : (k + 1) * width]
            axpy(spare[k], spare, row, row)


@inlined
def _one_by_one(sub: Subproblem, s: int, bound: Certificate, step: float, limit: int) -> int:
    x, gradient, shift, change = sub.x, sub.gradient, sub.shift, sub.spare
    travelled = 0.0
    for count in range(limit):
        clear(change)
        add_rows(1.0, gradient[:s], sub.rows, None, change)
        least = splat(np.inf)
        norm = slope = curvature = cross = splat(0.0)
        for j in range(0, len(x), WIDTH):
            g, h = load(gradient, j), load(change, j)
            entry = load(x, j) + fma(splat(step), g, load(shift, j))
            least = if_non_zero(load(x, j), minimum(least, absolute(entry)), least)
            norm, slope = fma(entry, entry, norm), fma(g, g, slope)
            curvature, cross = fma(g, h, curvature), fma(load(shift, j), h, cross)
        excess = total(curvature) - bound.curvature * total(slope)
        if not _certifies(bound, smallest(least), total(norm), travelled, total(slope), excess):
            return count
        travelled += step * (2 * total(cross) + step * total(curvature))
        axpy(step, gradient, shift, shift)
        axpy(-step, change, gradient, gradient)
    return limit


@inlined
def _in_closed_form(
    groups: TwoGroups, sub: Subproblem, s: int, bound: Certificate, step: float, limit: int
) -> int:
    """Certify a stride of iterations at once, doubling it after a success and else halving it.

    The gradient is a sum of eigenvectors, its modes, and an iteration multiplies each by
    ρ = 1 − step·λ. Each lane below is one mode, and holds multiples of it.
    """
    value, weight = _find_modes(groups, sub, s)
    if step * largest(value) > 2:
        return 0
    h, zero, one = splat(step), splat(0.0), splat(1.0)
    rho, excess = one - h * value, (value - splat(bound.curvature)) * weight
    gradient, shift, taken, doublings, growing = one, zero, 0, 0, True
    while doublings >= 0:
        # Over a stride of k iterations: ρᵏ⁻¹, and step·(1 + ρ + … + ρᵏ⁻²).
        decay, gain = one, zero
        for _ in range(doublings):
            power = decay * rho
            gain, decay = gain + h * decay + power * gain, decay * power
        last, before_last = gradient * decay, fma(gradient, gain, shift)
        after_first, after_last = fma(gradient, h, shift), fma(last, h, before_last)
        # A mode with ρ ≥ 0 moves one way. One with ρ < 0 swings within the span of its first step.
        other_end = where_at_least(rho, zero, after_last, shift if doublings else after_first)
        least, norm = _extremes(sub, after_first, other_end)
        far = maximum(shift * shift, before_last * before_last)
        if doublings:
            far = maximum(far, after_first * after_first)
        travelled, slope = total(value * weight * far), total(weight * last * last)
        worst = total(maximum(excess * gradient * gradient, excess * last * last))
        fits = taken + (1 << doublings) <= limit
        if fits and _certifies(bound, least, norm, travelled, slope, worst):
            taken += 1 << doublings
            shift, gradient = after_last, last * rho
            doublings, growing = doublings + growing, True
        else:
            doublings, growing = doublings - 1, False
    store(sub.spare, 0, shift)
    add_rows(1.0, sub.spare[:_MODES], sub.rows, None, sub.shift)
    return taken


@inlined
def _find_modes(groups: TwoGroups, sub: Subproblem, s: int) -> tuple[Any, Any]:
    """Put the gradient's modes in `rows`. Return lanes of their eigenvalues and squared norms.

    `spare` marks the first group. Two modes are the deviations from the mean within each group,
    and two are constant on each group, so they come from a 2×2 matrix.
    """
    in_first, gradient, modes, width = sub.spare, sub.gradient, sub.rows, len(sub.x)
    size = sum_first = sum_second = splat(0.0)
    for j in range(0, width, WIDTH):
        kept = load(in_first, j) * load(gradient, j)
        size, sum_first = size + load(in_first, j), sum_first + kept
        sum_second = sum_second + (load(gradient, j) - kept)
    m, n = total(size), s - total(size)
    root_m, root_n = np.sqrt(max(m, 1.0)), np.sqrt(max(n, 1.0))

    # The matrix [[a, b], [b, c]] and the gradient (p, q), on the groups' unit indicator vectors.
    a = groups.diagonal + (m - 1) * groups.within_first
    c = groups.diagonal + (n - 1) * groups.within_second
    b, p, q = np.sqrt(m * n) * groups.between, total(sum_first) / root_m, total(sum_second) / root_n
    angle = np.arctan(2 * b / (a - c)) / 2 if b else 0.0
    cos, sin = np.cos(angle), np.sin(angle)
    along, across = cos * p + sin * q, cos * q - sin * p
    for j in range(0, width, WIDTH):
        member, g = load(in_first, j), load(gradient, j)
        other = if_non_zero(load(sub.x, j), splat(1.0) - member, splat(0.0))  # not the padding
        u, v = member * splat(1 / root_m), other * splat(1 / root_n)
        store(modes, j, member * g - splat(p) * u)
        store(modes, width + j, other * g - splat(q) * v)
        store(modes, 2 * width + j, splat(along * cos) * u + splat(along * sin) * v)
        store(modes, 3 * width + j, splat(across * cos) * v - splat(across * sin) * u)

    values, weights = sub.spare, sub.gradient  # both have been read, so they are free
    store(values, 0, splat(0.0))
    store(weights, 0, splat(0.0))
    values[0] = groups.diagonal - groups.within_first
    values[1] = groups.diagonal - groups.within_second
    values[2], values[3] = a + b * sin / cos, c - b * sin / cos
    for i in range(_MODES):
        mode = modes[i * width : (i + 1) * width]
        weights[i] = dot(mode, mode)
    return if_non_zero(load(weights, 0), load(values, 0), splat(0.0)), load(weights, 0)


@inlined
def _extremes(sub: Subproblem, one_end: Any, other_end: Any) -> tuple[float, float]:
    """Lower and upper bounds on min |xⱼ| and ‖x‖², while each mode stays between its two ends."""
    middle, radius, width = sub.spare, sub.gradient, len(sub.x)
    store(middle, 0, splat(0.5) * (one_end + other_end))
    store(radius, 0, splat(0.5) * absolute(one_end - other_end))
    least, norm = splat(np.inf), splat(0.0)
    for j in range(0, width, WIDTH):
        centre, spread = load(sub.x, j), splat(0.0)
        for i in range(_MODES):
            mode = load(sub.rows, i * width + j)
            centre = fma(splat(middle[i]), mode, centre)
            spread = fma(splat(radius[i]), absolute(mode), spread)
        low, high = absolute(centre) - spread, absolute(centre) + spread
        least = if_non_zero(load(sub.x, j), minimum(least, low), least)  # not the padding
        norm = fma(high, high, norm)
    return smallest(least), total(norm)
