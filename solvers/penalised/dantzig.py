"""The Dantzig selector, by the parametric simplex method.

A basis pairs k columns I, whose coefficients x are not zero, with k constraints J that are tight
and have multipliers μ. With G = AᵀA and the weights w, x is optimal for λ if

    primal: |Aᵀy − Gx| ≤ λw, with equality on J, where μ has the sign of Aᵀy − Gx;
    dual:   |Gμ| ≤ w, with equality on I, where x has the sign of Gμ.

Divided by λ, the primal conditions have the form of the dual ones, and x/λ is straight in 1/λ. So
a pivot is the same step twice. The primal moves until a constraint tightens or a coefficient
vanishes. That frees the dual, which moves until a column enters or a multiplier vanishes.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import EPS, WIDTH, Floats, Ints, padded
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.linalg import updated_qr
from sparsesweep.solvers.linalg.columns import copy_column, correlate, gram_row, mix
from sparsesweep.solvers.linalg.jit import inlined, part, step
from sparsesweep.solvers.linalg.lanes import (
    absolute,
    bits_at_least,
    largest,
    load,
    maximum,
    splat,
    store,
    where_at_least,
)
from sparsesweep.solvers.linalg.updated_qr import UpdatedQR
from sparsesweep.solvers.linalg.vectors import add_rows, axpy, clear, copy, dot, scale, zero_rows
from sparsesweep.solvers.penalised.lasso import lasso, lasso_cost
from sparsesweep.solvers.penalised.path import (
    MAX_STEPS,
    TIE,
    ZERO,
    Output,
    Point,
    Problems,
    Stop,
    close_levels,
    close_rest,
    follow_all,
    prepare,
    refit_ends,
)
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path

#: The rounding error of a short sum, as a share of its terms' absolute sum.
ROUNDING = 8 * EPS
#: The dual may pass its bounds by this share, to avoid a tiny pivot.
MARGIN = 1e-9
#: A point counts only if it meets the conditions for optimality to this share, or to rounding.
OPTIMAL = 1e-6
#: A solve that multiplies rounding by more than this is done again, and refined against A itself.
MAX_GROWTH = 1e7
MAX_REFINEMENTS = 30
# As NumPy's, since a literal would compile each callee twice.
_PRIMAL, _DUAL = np.False_, np.True_


def dantzig_cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    """Three passes over k Gram rows for each pivot; the pivots multiply as the rank nears."""
    early = levels if options["penalty"] else levels[levels < min(n, d)]
    k = min(int(early.max(initial=0)), n, d) + 1
    ends = lasso_cost(n, d, levels, options) if len(early) < len(levels) else 0.0
    return ends + k * (1 + 8 * k / n) * (1e-6 + 8e-9 * d + 2.5e-10 * k * (d + k))


# The true selector can fit y worse than x = 0 does, and that is no divergence.
@solver(cost=dantzig_cost, revision=2, may_diverge=False)
def dantzig(batch: Batch, levels: Ints, *, penalty: Stop = None, normalize: bool = True) -> Path:
    """The Dantzig selector: minimise ‖x‖₁ subject to ‖Aᵀ(y − Ax)‖∞ ≤ λ, as λ falls to 0.

    The path of this linear programme is followed exactly. Level s is its last point before the
    support first exceeds s, and `penalty` is that λ. The coefficients are shrunk, as the lasso's
    are. The path has the same end as the lasso's, so levels from min(n, d) up are `lasso`'s. An end
    with fewer than s columns is ``exhausted``. `iterations` counts pivots.

    Every point is checked against the primal and dual conditions for optimality, to 1e-6 or to
    rounding. Where A's condition number passes about 1e7, one can fail at a tiny λ. The levels left
    then get the last sound point, as ``max_iter``, and so do they after 200·min(n, d) pivots.

    One run gives every level, with O(sd) time a pivot and O(sd) memory. There are about s pivots,
    and several times more as s nears n. On nearly dependent columns each also takes a few passes
    over A. Use it to compare with results stated for this estimator; `lasso` behaves much alike
    and is faster.

    Options:
        penalty: end the path at this λ, unless the level stops it first.
        normalize: apply the norm and the bound to unit-norm columns, or else to A as given.
    """
    problems, output, path = prepare(batch, levels, normalize, penalty)
    count = len(levels) if penalty else int(np.searchsorted(levels, problems.rank))
    if count:
        early = output._replace(levels=levels[:count])
        follow_all(_follow, _blank_simplex, problems, early)
        refit_ends(problems, early)
    if count < len(levels):
        ends = lasso.solve(batch, levels[count:], normalize=normalize)
        for name in ends.estimates._fields:
            getattr(path.estimates, name)[:, count:] = getattr(ends.estimates, name)
        output.penalty[:, count:] = ends.extras["penalty"]
    return path


class Side(NamedTuple):
    """The primal or the dual: its basic variables, each in a slot, and the values they bound."""

    column: Ints  #: I, or J
    sign: Floats  #: that each variable must keep
    rows: Floats  #: their rows of G
    coef: Floats  #: x/λ, or μ
    corr: Floats  #: (d,) (Aᵀy − Gx)/λ, or −Gμ; within ±w
    coef_rate: Floats  #: the direction of the next step. For the primal it is x at λ = 0
    corr_rate: Floats


class Bounds(NamedTuple):
    """One side's inequalities. A value's place is its column, and a variable's padded d + slot."""

    slack: Floats
    speed: Floats  #: at which a step uses up the slack; 0 if it does not


class Simplex(NamedTuple):
    """Room for one path at a time."""

    primal: Side
    dual: Side
    basis: UpdatedQR  #: of G[J, I]
    bounds: Bounds
    given: Floats  #: (k,) scratch
    solved: Floats  #: (k,) scratch
    spare: Floats  #: (d,) scratch
    change: Floats  #: (n,) scratch
    point: Point


class Rounding(NamedTuple):
    """What is known of the errors in a direction."""

    noise: float  #: the error of an entry of `corr_rate`
    size: float  #: ‖coef_rate‖₁
    norm: float  #: that of the vector whose correlations are `corr_rate`, if refined


class Breakpoint(NamedTuple):
    """Where the primal's step ends."""

    sound: bool  #: false if the solves were not accurate enough to tell
    place: int  #: of what blocks it, or -1 at the path's end
    length: float  #: in 1/λ
    noise: float  #: in the direction that the dual takes from there


def _blank_simplex(room: int, n: int, d: int) -> Simplex:
    def side() -> Side:
        sign, coef, coef_rate = np.zeros((3, padded(room)))
        corr, corr_rate = zero_rows(2, d)[:, : padded(d)]
        column = np.zeros(room, np.int64)
        return Side(column, sign, zero_rows(room, d), coef, corr, coef_rate, corr_rate)

    bounds = Bounds(*np.zeros((2, padded(d) + padded(room))))
    given, solved = np.zeros((2, padded(room)))
    scratch = given, solved, np.zeros(padded(d)), np.empty(n)
    return Simplex(side(), side(), UpdatedQR.blank(room), bounds, *scratch, Point.blank(room))


@step
def _follow(problems: Problems, output: Output, simplex: Simplex, first: int) -> int:
    primal, dual, weight = simplex.primal, simplex.dual, problems.weight
    for t in range(first, len(problems.energy)):
        for values in (primal.corr, dual.corr, dual.coef):
            clear(values)
        k = level = steps = int(np.intp(0))  # a literal would compile each callee twice
        point = Point(simplex.point.column, simplex.point.coef, k, np.inf)
        zero, careful = ZERO * np.sqrt(problems.energy[t]), False
        reciprocal, stop = 0.0, output.stop[t]  # 1/λ, and the last λ
        while steps < MAX_STEPS * problems.rank:
            if k + 1 >= len(primal.column) and k < problems.rank:
                return t
            sound, place, length, noise = _next_break(problems, simplex, k, t, careful)
            if not sound:
                if careful:
                    break
                careful = True
                continue
            if stop and (place < 0 or (reciprocal + length) * stop >= 1):
                place, length = -1, 1 / stop - reciprocal
            elif place < 0:  # Nothing blocks, so go on until λ is 0 to rounding.
                length = (reciprocal or 1.0) / EPS
            grown = _support_size(primal, k, zero, reciprocal, length)
            _move(primal, k, length, place - len(weight))
            reciprocal += length
            if length > TIE * reciprocal or place < 0:
                if not _optimal(problems, simplex, k, t, reciprocal):
                    break
                level = close_levels(output, t, level, point, grown, steps)
                size = _keep_nonzero(primal, k, zero, reciprocal, point)
                lam = 1 / reciprocal if place >= 0 else stop
                point = Point(point.column, point.coef, size, lam)
            if place < 0 or level == len(output.levels):
                break
            k, steps = _pivot(problems, simplex, k, place, noise), steps + 1
            if k <= 0:
                break
            # Large multipliers show that the trouble lies in A, and not in one passing basis.
            careful = careful and _largest(dual.coef, k) > MAX_GROWTH**0.5 * weight[dual.column[0]]
        close_rest(output, t, level, point, steps)
    return len(problems.energy)


@inlined
def _next_break(problems: Problems, simplex: Simplex, k: int, t: int, careful: bool) -> Breakpoint:
    """Find the directions of both sides, and what blocks the primal."""
    primal, dual, vector = simplex.primal, simplex.dual, problems.vector
    norm, d = np.sqrt(problems.energy[t]), len(problems.weight)
    copy(problems.corr[t], primal.corr_rate)
    if careful:
        copy(problems.y[t], vector)
    end = _solve(problems, simplex, k, _PRIMAL, -d, norm, careful)
    fitted = k == problems.rank or (careful and end.norm <= ZERO * norm)
    noise = np.inf if fitted else end.noise
    _find_slacks(simplex.bounds, primal, k, problems.weight, noise, ZERO * norm)
    while True:
        place, length = _ratio_test(simplex.bounds, primal, k, problems.weight, TIE, _PRIMAL)
        if place < 0:
            sound = fitted or not careful or end.noise <= ZERO * end.norm
            return Breakpoint(sound, place, 0.0, 0.0)
        tightens, sign = place < d, 0.0
        if tightens:  # Its multiplier grows from zero. Otherwise a column's value leaves its bound.
            sign = np.copysign(1.0, primal.corr_rate[place])
            _put(problems, dual, k, place, sign)
        scale(-sign, dual.rows[k], dual.corr_rate)
        if careful:
            copy_column(problems.columns, place if tightens else 0, int(np.intp(0)), vector)
            for i in range(len(vector)):
                vector[i] *= -sign
        move = _solve(problems, simplex, k, _DUAL, place - d, abs(sign), careful)
        dual.coef_rate[k] = sign
        sound = careful or move.size <= MAX_GROWTH * _largest(dual.corr_rate, d)
        # The speed is the dual direction's product with Aᵀy, so that says how it is rounded.
        error = end.noise * move.size + ROUNDING * (norm + end.size) * move.norm
        if not sound or simplex.bounds.speed[place] > error:
            return Breakpoint(sound, place, length, move.noise)
        simplex.bounds.speed[place] = 0.0


@part
def _solve(
    problems: Problems, simplex: Simplex, k: int, dual: Any, slot: int, norm: float, careful: bool
) -> Rounding:
    """Complete one side's direction, so that its tight values stay on their bounds.

    On entry `corr_rate` holds the correlations of a vector with this `norm`. The value that is
    tight for the other side's `slot`, if there is one, moves inward at a rate of 1 instead.

    If `careful`, that vector is in `problems.vector`. It is updated by each correction, and its
    correlations are taken afresh. Errors then grow with A's condition number, and not its square.
    """
    side, other = (simplex.dual, simplex.primal) if dual else (simplex.primal, simplex.dual)
    vector, given, solved = problems.vector, simplex.given, simplex.solved
    clear(side.coef_rate)
    before = error = np.inf
    left = 0.0
    for done in range(MAX_REFINEMENTS + 1):
        before, error = error, 0.0
        for i in range(k):
            given[i] = side.corr_rate[other.column[i]] - (other.sign[i] if i == slot else 0.0)
            error = max(error, abs(given[i]))
        gaining = careful and error > EPS * left and (done < 3 or error < before)
        if done == MAX_REFINEMENTS or (done and not gaining):
            break
        updated_qr.solve(simplex.basis, k, dual, given, solved)
        for i in range(k):
            side.coef_rate[i] += solved[i]
        if careful:
            mix(problems.columns, side.column[:k], solved, simplex.change)
            for i in range(len(vector)):
                vector[i] -= simplex.change[i]
            correlate(problems.columns, vector, side.corr_rate)
            left = np.sqrt(dot(vector, vector))
        else:
            add_rows(-1.0, solved[:k], side.rows, None, side.corr_rate)
    size = 0.0
    for i in range(k):
        size += abs(side.coef_rate[i])
    return Rounding(ROUNDING * (left if careful else norm + size) + 2 * error, size, left)


@part
def _largest(values: Floats, count: int) -> float:
    top = splat(0.0)
    for j in range(0, count, WIDTH):
        top = maximum(top, absolute(load(values, j)))
    return float(largest(top))


@part
def _find_slacks(
    bounds: Bounds, side: Side, k: int, weight: Floats, noise: float, zero: float
) -> None:
    """A value that moves no faster than `noise`, or a variable than `zero`, is taken to rest."""
    nothing, d = splat(0.0), len(weight)
    for j in range(0, d, WIDTH):
        corr, rate = load(side.corr, j), load(side.corr_rate, j)
        toward = where_at_least(rate, nothing, corr, nothing - corr)
        store(bounds.slack, j, load(weight, j) - toward)
        speed = absolute(rate)
        store(bounds.speed, j, where_at_least(splat(noise), speed, nothing, speed))
    for i in range(k):
        speed = -side.sign[i] * side.coef_rate[i]
        bounds.slack[d + i] = side.sign[i] * side.coef[i]
        bounds.speed[d + i] = speed if speed > zero else 0.0


@part
def _ratio_test(
    bounds: Bounds, side: Side, k: int, weight: Floats, margin: float, dual: Any
) -> tuple[int, float]:
    """Harris's test: the place that blocks a step, or -1, and the step's length.

    Places tie if the step to one passes no bound by more than `margin`. The first of them wins,
    or for the `dual` the fastest, which is the largest pivot.
    """
    slack, speed, d = bounds.slack, bounds.speed, len(weight)
    top = splat(0.0)
    for j in range(0, d, WIDTH):
        room = maximum(load(slack, j) + splat(margin) * load(weight, j), splat(1e-200))
        top = maximum(load(speed, j) / room, top)
    urgency = largest(top)  # 1 over the longest step allowed
    for i in range(k):
        room = max(slack[d + i] + margin * weight[side.column[i]], 1e-200)
        if speed[d + i] > urgency * room:
            urgency = speed[d + i] / room
    best, pivot, urgency = -1, 0.0, urgency * (1 - ROUNDING)
    for at in range(0, d + k, WIDTH):
        if bits_at_least(load(speed, at), maximum(splat(urgency) * load(slack, at), splat(5e-324))):
            for j in range(at, min(at + WIDTH, d + k)):
                if speed[j] > pivot and slack[j] * urgency <= speed[j]:
                    best, pivot = j, speed[j] * (1 + TIE) if dual else np.inf
    return best, max(slack[best], 0.0) / speed[best]


@inlined
def _move(side: Side, k: int, length: float, vanishing: int) -> None:
    axpy(length, side.corr_rate, side.corr, side.corr)
    for i in range(k):
        side.coef[i] = 0.0 if i == vanishing else side.coef[i] + length * side.coef_rate[i]


@inlined
def _optimal(problems: Problems, simplex: Simplex, k: int, t: int, reciprocal: float) -> bool:
    """Check the primal and the dual conditions, with the residual's correlations found afresh."""
    primal, dual, weight, corr = simplex.primal, simplex.dual, problems.weight, simplex.spare
    copy(problems.corr[t], corr)
    scale(reciprocal, corr, corr)
    add_rows(-1.0, primal.coef[:k], primal.rows, None, corr)
    size = 0.0
    for i in range(k):
        size += abs(primal.coef[i])
    noise = 8 * ROUNDING * size + ZERO * np.sqrt(problems.energy[t]) * reciprocal
    feasible = _meets(corr, dual, k, 1.0, weight, noise)
    return feasible and _meets(dual.corr, primal, k, -1.0, weight, 0.0)


@part
def _meets(corr: Floats, other: Side, k: int, turn: float, weight: Floats, noise: float) -> bool:
    """Whether `corr` is in bounds, and tight with `turn` times the signs of the other side."""
    excess = splat(0.0)
    for j in range(0, len(corr), WIDTH):
        excess = maximum(excess, absolute(load(corr, j)) - splat(1 + OPTIMAL) * load(weight, j))
    size = signed = 0.0
    for i in range(k):
        j = other.column[i]
        if not turn * other.sign[i] * corr[j] >= (1 - OPTIMAL) * weight[j] - noise:
            return False
        size += weight[j] * abs(other.coef[i])
        signed += weight[j] * other.sign[i] * other.coef[i]
    return bool(largest(excess) <= noise and signed >= (1 - OPTIMAL) * size)


@inlined
def _support_size(primal: Side, k: int, zero: float, reciprocal: float, length: float) -> int:
    """How many coefficients are not zero at one end or the other of a step."""
    size = 0
    for i in range(k):
        start, end = primal.coef[i], primal.coef[i] + length * primal.coef_rate[i]
        size += abs(start) > zero * reciprocal or abs(end) > zero * (reciprocal + length)
    return size


@inlined
def _keep_nonzero(primal: Side, k: int, zero: float, reciprocal: float, point: Point) -> int:
    size = 0
    for i in range(k):
        point.column[size], point.coef[size] = primal.column[i], primal.coef[i] / reciprocal
        size += abs(point.coef[size]) > 2 * zero
    return size


@inlined
def _pivot(problems: Problems, simplex: Simplex, k: int, place: int, noise: float) -> int:
    """Take the dual's step, and change the basis. Returns its size, or -1 if nothing blocks."""
    primal, dual, basis, given = simplex.primal, simplex.dual, simplex.basis, simplex.given
    d = len(problems.weight)
    if place < d:
        for i in range(k):
            given[i] = dual.rows[k, primal.column[i]]
        updated_qr.add_row(basis, k, given)
    else:
        k -= 1
        updated_qr.drop_column(basis, k, place - d)
        _fill_slot(primal, place - d, k)
    # There are now k columns and k + 1 constraints.
    zero = 8 * ROUNDING * _largest(dual.coef_rate, k + 1)
    _find_slacks(simplex.bounds, dual, k + 1, problems.weight, 4 * noise, zero)
    place, length = _ratio_test(simplex.bounds, dual, k + 1, problems.weight, MARGIN, _DUAL)
    if place < 0:
        return -1
    _move(dual, k + 1, length, place - d)
    if place >= d:
        updated_qr.drop_row(basis, k, place - d)
        _fill_slot(dual, place - d, k)
        return k
    _put(problems, primal, k, place, -np.copysign(1.0, dual.corr_rate[place]))
    for i in range(k + 1):
        given[i] = primal.rows[k, dual.column[i]]
    updated_qr.add_column(basis, k, given)
    return k + 1


@part
def _put(problems: Problems, side: Side, slot: int, j: int, sign: float) -> None:
    side.column[slot], side.sign[slot], side.coef[slot] = j, sign, 0.0
    gram_row(problems.columns, j, problems.vector, side.rows[slot])


@inlined
def _fill_slot(side: Side, slot: int, last: int) -> None:
    side.column[slot], side.sign[slot] = side.column[last], side.sign[last]
    side.coef[slot] = side.coef[last]
    side.coef[last] = 0.0
    scale(1.0, side.rows[last], side.rows[slot])
