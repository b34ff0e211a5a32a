"""The lasso's exact path, for real dense problems.

The path is straight between breakpoints, at each of which one column enters or leaves the active
set. `Segment` holds the current straight piece, and `Tableau` what is needed to pivot to the next.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from sparsesweep.common.arrays import EPS, WIDTH, Floats, Ints, aligned, padded
from sparsesweep.solvers.linalg.columns import (
    Columns,
    copy_column,
    correlate,
    form_rows,
    gram_row,
    mix,
)
from sparsesweep.solvers.linalg.jit import compact_step, inlined, part
from sparsesweep.solvers.linalg.lanes import (
    bits_at_least,
    fma,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
    where_at_least,
)
from sparsesweep.solvers.linalg.products import GROUP, STREAMS, add_products
from sparsesweep.solvers.linalg.vectors import add_rows, axpy, clear, copy, dot, scale, zero_rows
from sparsesweep.solvers.penalised.path import (
    MAX_STEPS,
    TIE,
    ZERO,
    Output,
    Point,
    Problems,
    close_levels,
    close_rest,
    first_penalty,
    follow_all,
    in_units,
    prepare,
)
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import CONVERGED, EXHAUSTED, Path

#: The Gram matrix multiplies rounding by the squared norm of a basis vector's coefficients. Past
#: this growth, every further step is refined against A itself.
MAX_GROWTH = 1e6
#: Up to this growth, the path's end is as good as a QR solve without refinement.
MILD_GROWTH = 30.0
#: A column is dependent if its orthogonal part is under this share of its coefficients' norm.
DEPENDENT = 1e-11
#: A pass over a tableau with more entries than this is bound by memory, so it gives the pivot rows
#: of the next few breakpoints for little more than the price of one.
LARGE = 12_000
AHEAD = GROUP
#: With no Gram matrix, a pass over A gives a lane's worth of its rows, and so many rows are kept.
KEPT = 4 * WIDTH
#: A residual under this share of ‖y‖ + ‖x‖₁ is an exact fit.
EXACT_FIT = 1e-10


class Variant(NamedTuple):
    """What is asked of a path beyond its points."""

    nonnegative: bool
    residual_norm: Floats  #: (m,) at which each path ends; empty if there is no such rule
    #: (m, L, width), or empty. Filled with least squares on each point's support, or with NaN
    #: where a tie leaves that support short of the active set.
    refits: Floats


def homotopy(
    batch: Batch,
    levels: Ints,
    *,
    normalize: bool,
    penalty: float | None = None,
    residual_norm: float | None = None,
    nonnegative: bool = False,
    refit: bool = False,
) -> tuple[Path, Floats]:
    """The lasso's estimates, and if asked to `refit`, the `Variant.refits`."""
    problems, output, path = prepare(batch, levels, normalize, penalty, rows_a_pass=4)
    found = path.estimates
    refits = np.zeros(found.coef.shape if refit else (0, 0, 0))
    norms = np.empty(0) if residual_norm is None else in_units(batch, residual_norm)
    follow = partial(_follow, Variant(nonnegative, norms, refits))
    follow_all(follow, _blank_tableau, problems, output)
    return path, refits


class Segment(NamedTuple):
    """A straight piece of the path, on which column j has the value ``base[j] + λ·slope[j]``.

    For an inactive column that is its correlation with the residual, which must stay within
    ±λ·``bound[j]``. For an active one it is minus its coefficient, which must keep its sign.
    """

    base: Floats
    slope: Floats
    sign: Floats  #: 0 if inactive
    bound: Floats  #: 0 if active
    breaks: Floats  #: the λ at which each value reaches its limit; 0 if it never does


class KeptRows(NamedTuple):
    """Rows of a Gram matrix that is not formed, for columns that are likely to enter soon."""

    column: Ints  #: (KEPT,) or -1
    rows: Floats
    oldest: Ints  #: (1,) the first of the rows to be replaced next
    vectors: Floats  #: (WIDTH, n) scratch
    lanes: Floats  #: (n + 4, WIDTH) scratch


class Tableau(NamedTuple):
    """An orthonormal basis q₁..qₖ of the active columns, and the rest of a path's work space.

    ``rows[i]`` holds qᵢᵀaⱼ for each inactive column j, and for each active one its coefficient in
    qᵢ. Gram–Schmidt updates both by one formula, so a single pass over the rows gives the change in
    every correlation and every coefficient, with no triangular solve.
    """

    rows: Floats
    active: Ints
    pivot_row: Floats  #: how each value changes with the column that is entering or leaving
    ahead: Ints  #: (AHEAD,) columns whose pivot rows are kept up to date, or -1
    ahead_rows: Floats
    ahead_weights: Floats  #: (AHEAD, rows) scratch
    kept: KeptRows
    weights: Floats  #: (rows,) scratch
    spare: Floats  #: (d,) scratch
    residual: Floats  #: (n,) scratch
    segment: Segment
    point: Point
    refit: Floats  #: least squares on the columns of `point`


def _blank_tableau(room: int, n: int, d: int) -> Tableau:
    vectors = zero_rows(7 + AHEAD, d)
    pivot_row, spare, *segment = vectors[:7, : padded(d)]
    rows = aligned(KEPT + room, vectors.shape[1])  # left untouched, since most paths need few
    scratch = aligned(2 * n + 4, WIDTH)
    kept = KeptRows(
        np.empty(KEPT, np.int64),
        rows[:KEPT],
        np.zeros(1, np.int64),
        scratch[:n].reshape(WIDTH, n),
        scratch[n:],
    )
    return Tableau(
        rows=rows[KEPT:],
        active=np.zeros(room, np.int64),
        pivot_row=pivot_row,
        ahead=np.zeros(AHEAD, np.int64),
        ahead_rows=vectors[7:],
        ahead_weights=np.empty((AHEAD, room)),
        kept=kept,
        weights=np.zeros(room),
        spare=spare,
        residual=np.empty(n),
        segment=Segment(*segment),
        point=Point.blank(room),
        refit=np.zeros(room),
    )


@compact_step
def _follow(
    variant: Variant, problems: Problems, output: Output, tableau: Tableau, first: int
) -> int:
    segment, levels = tableau.segment, output.levels
    for t in range(first, len(problems.energy)):
        for values in (segment.base, segment.slope, segment.sign):
            clear(values)
        copy(problems.corr[t], segment.base)
        scale(1.0, problems.weight, segment.bound)
        tableau.kept.oldest[0] = 0
        for columns in (tableau.ahead, tableau.kept.column):
            for slot in range(len(columns)):
                columns[slot] = -1
        lam = max(2 * first_penalty(problems, t), output.stop[t])
        noise = zero = ZERO * np.sqrt(problems.energy[t])
        k = level = steps = int(np.intp(0))  # a literal would compile each callee twice
        point = Point(tableau.point.column, tableau.point.coef, k, lam)
        growth, careful, refined = 1.0, False, False
        while level < len(levels) and lam > output.stop[t] and steps < MAX_STEPS * problems.rank:
            if careful and not refined:
                residual = _refine_segment(problems, tableau, k, t, lam)
                noise, refined = 16 * EPS * residual if residual > zero else np.inf, True
            least = noise if k < problems.rank else np.inf
            j, low = _next_break(segment, lam, least, zero, variant.nonnegative)
            if j < 0 and not careful and (k < problems.rank or growth > MILD_GROWTH):
                careful = True  # The Gram matrix may hide a nearly dependent column.
                continue
            if len(variant.residual_norm) and variant.residual_norm[t]:
                reached = _penalty_at_norm(problems, tableau, k, t, variant.residual_norm[t], low)
                output.stop[t] = max(output.stop[t], min(reached, lam))
            if low <= output.stop[t]:
                j, low = -1, output.stop[t]
            entering = j >= 0 and segment.sign[j] == 0
            if entering and k + 1 >= len(tableau.active):
                return t
            if j >= 0:
                _find_pivot_row(problems, tableau, k, j, not careful)
            if entering:
                pivot, squares = tableau.pivot_row[j], _coefficient_squares(tableau, k)
                if careful or squares > MAX_GROWTH * pivot:
                    copy_column(problems.columns, j, int(np.intp(0)), problems.vector)
                    _refine(problems, tableau, k, tableau.pivot_row)
                    norm = _refine(problems, tableau, k, tableau.pivot_row)
                    if norm < DEPENDENT * np.sqrt(squares) or abs(segment.base[j]) < zero * norm:
                        segment.base[j] = 0.0
                        continue
                    tableau.pivot_row[j], careful = norm * norm, True
                else:
                    growth = max(growth, squares / pivot)
            if low < lam:
                if k > levels[level]:
                    grown = _support_size(tableau, k, (lam + low) / 2, zero)
                    opened, level = level, close_levels(output, t, level, point, grown, steps)
                    _record_refit(variant, t, opened, level, tableau.refit[: point.size])
                point, lam = _point_at(tableau, k, low, zero), low
            if j < 0 or level == len(levels):
                break
            _pivot_segment(tableau, j, problems.weight[j], lam)
            if entering:
                _enter(tableau, k, j)
            else:
                _leave(problems, tableau, k, j)
            k, steps, refined = k + (1 if entering else -1), steps + 1, False
        close_rest(output, t, level, point, steps)
        _record_refit(variant, t, level, len(levels), tableau.refit[: point.size])
        if len(variant.residual_norm) and not point.penalty:
            met = _fits(problems, tableau, t, point, variant.residual_norm[t])
            outcome = CONVERGED if met else EXHAUSTED
            output.estimates.outcome[t, level:] = outcome
    return len(problems.energy)


@part
def _record_refit(variant: Variant, t: int, first: int, end: int, refit: Floats) -> None:
    if len(variant.refits):
        for level in range(first, end):
            copy(refit, variant.refits[t, level])


@part
def _loss(problems: Problems, t: int, index: Ints, coef: Floats, scratch: Floats) -> float:
    """‖y − Ax‖², from A itself, with the part of y that a rotated problem leaves out."""
    y = problems.y[t]
    mix(problems.columns, index, coef, scratch)
    for i in range(len(y)):
        scratch[i] -= y[i]
    outside = problems.energy[t] - dot(y, y)
    return float(dot(scratch, scratch) + (outside if outside > 1e-13 * problems.energy[t] else 0.0))


@inlined
def _fits(problems: Problems, tableau: Tableau, t: int, point: Point, norm: float) -> bool:
    """Whether the residual at `point` is within `norm`, or rounding."""
    size = np.sqrt(problems.energy[t])
    for i in range(point.size):
        size += abs(point.coef[i])
    loss = _loss(problems, t, point.column[: point.size], point.coef, tableau.residual)
    return bool(np.sqrt(loss) <= norm + EXACT_FIT * size)


@part
def _penalty_at_norm(
    problems: Problems, tableau: Tableau, k: int, t: int, norm: float, low: float
) -> float:
    """The λ ≥ `low` at which this segment's residual falls to `norm`, or 0 if it does not.

    Its square is ``loss + λ²·rate``, where `loss` is that of least squares on the active columns.
    """
    segment, active, fit = tableau.segment, tableau.active[:k], tableau.spare
    loss, size, rate = problems.energy[t], np.sqrt(problems.energy[t]), 0.0
    for i in range(k):
        j = active[i]
        fit[i] = -segment.base[j]
        loss, size = loss - fit[i] * problems.corr[t, j], size + abs(fit[i])
        rate += segment.sign[j] * problems.weight[j] * segment.slope[j]
    # That difference of squares is good only for ruling a segment out.
    if loss + low**2 * rate > norm**2 + MAX_GROWTH * EPS * size**2:
        return 0.0
    room = norm**2 - _loss(problems, t, active, fit, tableau.residual)
    if room < low**2 * rate:
        return 0.0
    return float(np.sqrt(room / rate)) if k else low


@part
def _next_break(
    segment: Segment, lam: float, noise: float, zero: float, nonnegative: bool
) -> tuple[int, float]:
    """The value that reaches its limit first as λ falls from `lam`, and where; (-1, 0) if none.

    Only a value that would be past its limit at λ = 0 can: a correlation by more than `noise`, or a
    coefficient by more than `zero`. A break that ties with `lam` is returned as `lam`. The lowest
    index wins a tie, which is Murty's rule: it settles any number of tied columns without cycling.
    """
    nothing = top = splat(0.0)
    mirror = splat(0.0 if nonnegative else -1.0)
    for j in range(0, len(segment.base), WIDTH):
        base, slope, bound = load(segment.base, j), load(segment.slope, j), load(segment.bound, j)
        size = maximum(base, mirror * base)
        closing = bound + where_at_least(base, nothing, nothing - slope, slope)
        at = size / maximum(closing, size * splat(1 / lam))
        leaves = where_at_least(load(segment.sign, j) * base, splat(zero), at, nothing)
        enters = where_at_least(size, splat(noise), at, nothing)
        at = where_at_least(nothing, bound, leaves, enters)
        store(segment.breaks, j, at)
        top = maximum(at, top)
    first = largest(top)
    if not first > 0:
        return -1, 0.0
    j, tied = 0, first * (1 - TIE)
    while not bits_at_least(load(segment.breaks, j), splat(tied)):
        j += WIDTH
    j += trailing_zeros(bits_at_least(load(segment.breaks, j), splat(tied)))
    return j, first if first < lam * (1 - TIE) else lam


@inlined
def _support_size(tableau: Tableau, k: int, lam: float, zero: float) -> int:
    size = 0
    for j in tableau.active[:k]:
        size += abs(tableau.segment.base[j] + lam * tableau.segment.slope[j]) > zero
    return size


@inlined
def _point_at(tableau: Tableau, k: int, lam: float, zero: float) -> Point:
    """The segment's end. It holds no column that `_support_size` leaves out of its middle."""
    segment, point, size = tableau.segment, tableau.point, np.uintp(0)
    for i in range(k):
        j = np.uintp(tableau.active[i])
        base = segment.base[j]
        coef = -(base + lam * segment.slope[j])
        point.column[size], point.coef[size], tableau.refit[size] = j, coef, -base
        if abs(coef) > 2 * zero + 16 * EPS * abs(base):
            size += np.uintp(1)
    if lam and 0 < np.intp(size) < k:
        tableau.refit[0] = np.nan
    return Point(point.column, point.coef, int(np.intp(size)), lam)


@inlined
def _find_pivot_row(problems: Problems, tableau: Tableau, k: int, j: int, look_ahead: bool) -> None:
    """Set `pivot_row` to row j of the Gram matrix as swept on the active columns.

    For an inactive column, that is the tableau's row for its part orthogonal to the basis.
    """
    out, rows, ahead = tableau.pivot_row, tableau.rows, tableau.ahead
    entries = k * len(out) + (0 if len(problems.columns.gram) else problems.columns.data.size)
    if look_ahead and entries > LARGE:
        slot = _place(ahead, j)
        if slot == AHEAD:
            _look_ahead(problems, tableau, k, j)
        scale(1.0, tableau.ahead_rows[slot % AHEAD], out)
        return
    _unswept(problems, tableau, k, j, out)
    for i in range(k):
        tableau.weights[i] = rows[i, j]
    add_rows(-1.0, tableau.weights[:k], rows, None, out)


@part
def _unswept(problems: Problems, tableau: Tableau, k: int, j: int, out: Floats) -> None:
    """Set `out` to the entries of j's Gram row that are between inactive columns."""
    columns = problems.columns
    slot = KEPT if len(columns.gram) else _place(tableau.kept.column, j)
    if tableau.segment.sign[j]:
        clear(out)
        return
    if slot < KEPT:
        scale(1.0, tableau.kept.rows[slot], out)
    elif len(columns.gram) and not len(columns.missing):
        scale(1.0, columns.gram[j], out)  # by lanes, as a compact kernel's copy is not
    else:
        gram_row(columns, j, problems.vector, out)
    for i in range(k):
        out[np.uintp(tableau.active[i])] = 0.0


@part
def _look_ahead(problems: Problems, tableau: Tableau, k: int, first: int) -> None:
    """Find, in one pass, the pivot rows of column `first` and of those whose breaks come next."""
    rows, out, weights = tableau.rows, tableau.ahead_rows, tableau.ahead_weights
    ahead, breaks, columns = tableau.ahead, tableau.segment.breaks, problems.columns
    if len(columns.gram):
        _next_columns(breaks, first, ahead)
        form_rows(columns, ahead)
    else:
        _next_of_kept(columns, tableau, k, first)
    for slot in range(AHEAD):
        _unswept(problems, tableau, k, ahead[slot], out[slot, : len(breaks)])
        for i in range(k):
            weights[slot, i] = -rows[i, ahead[slot]]
    _add_rows_to_four(weights, rows[:k], len(tableau.pivot_row), out)


@part
def _next_columns(breaks: Floats, first: int, out: Ints) -> None:
    """Fill `out` with `first`, then the columns of the highest breaks, or else `first` again."""
    last, breaks[first] = len(out) - 1, 0.0
    for slot in range(len(out)):
        out[slot] = first
    for at in range(0, len(breaks), WIDTH):
        if bits_at_least(load(breaks, at), splat(max(breaks[out[last]], 5e-324))):
            for j in range(at, at + WIDTH):  # an insertion sort
                slot = last
                while slot and breaks[j] > breaks[out[slot]]:
                    out[min(slot + 1, last)], out[slot] = out[slot], j
                    slot -= 1


@inlined
def _next_of_kept(columns: Columns, tableau: Tableau, k: int, first: int) -> None:
    """Look ahead to columns that need no new Gram row. A is read only if `first` does."""
    kept, breaks, ready = tableau.kept, tableau.segment.breaks, tableau.spare
    clear(ready)
    for group in (kept.column, tableau.active[:k]):
        for j in group:
            if j >= 0:
                ready[j], breaks[j] = max(breaks[j], ready[j]), 0.0
    if not tableau.segment.sign[first] and _place(kept.column, first) == KEPT:
        top = kept.oldest[0]
        new, kept.oldest[0] = kept.column[top : top + WIDTH], (top + WIDTH) % KEPT
        for j in new:
            if j >= 0 and not tableau.segment.sign[j]:
                ready[j] = 0.0
        _next_columns(breaks, first, new)
        _gram_rows(columns, new, kept, kept.rows[top:])
        for j in new:
            ready[j] = breaks[j]
    _next_columns(ready, first, tableau.ahead)


@inlined
def _place(columns: Ints, j: int) -> int:
    """Where j first is in `columns`, or their number if it is not."""
    slot = 0
    while slot < len(columns) and columns[slot] != j:
        slot += 1
    return slot


@part
def _add_rows_to_four(weights: Floats, rows: Floats, length: int, out: Floats) -> None:
    """``out[:, :length] += weights @ rows``, for four rows of `out` and whole lanes.

    On rows that are already in the cache, it beats `add_products`.
    """
    (count, stride), apart = rows.shape, out.shape[1]
    for top in range(0, count, 8):  # few enough rows for the processor to prefetch them all
        for at in range(0, length, WIDTH):
            a, b = load(out, at), load(out, apart + at)
            c, d = load(out, 2 * apart + at), load(out, 3 * apart + at)
            for i in range(np.uintp(top), np.uintp(min(top + 8, count))):
                row = load(rows, np.intp(i) * stride + at)
                a, b = fma(splat(weights[0, i]), row, a), fma(splat(weights[1, i]), row, b)
                c, d = fma(splat(weights[2, i]), row, c), fma(splat(weights[3, i]), row, d)
            store(out, at, a)
            store(out, apart + at, b)
            store(out, 2 * apart + at, c)
            store(out, 3 * apart + at, d)


@inlined
def _gram_rows(columns: Columns, index: Ints, kept: KeptRows, out: Floats) -> None:
    """A lane's worth of rows of the Gram matrix, from one pass over A. BLAS would first copy A."""
    data, vectors, lanes = columns.data, kept.vectors, kept.lanes
    n, d = vectors.shape[1], len(columns.scale)
    for slot in range(WIDTH):
        copy_column(columns, index[slot], int(np.intp(0)), vectors[slot])
        clear(out[slot])
    if columns.transposed:  # A lane holds one entry of each column in `index`.
        for i in range(n):
            for slot in range(WIDTH):
                lanes[i, slot] = vectors[slot, i]
        for j in range(0, d, 4):
            p, q = data[j], data[min(j + 1, d - 1)]
            r, s = data[min(j + 2, d - 1)], data[min(j + 3, d - 1)]
            a = b = c = e = splat(0.0)
            for i in range(n):
                entries = load(lanes, i * WIDTH)
                a, b = fma(splat(p[i]), entries, a), fma(splat(q[i]), entries, b)
                c, e = fma(splat(r[i]), entries, c), fma(splat(s[i]), entries, e)
            for member, sums in enumerate((a, b, c, e)):
                store(lanes, (n + member) * WIDTH, sums)
            for member in range(min(4, d - j)):
                for slot in range(WIDTH):
                    out[slot, np.uintp(j + member)] = lanes[np.uintp(n + member), slot]
    else:
        for top in range(0, n, STREAMS):
            for slot in range(0, WIDTH, GROUP):
                add_products(data[top : top + STREAMS], None, vectors[slot:], top, out[slot:], d)
    for slot in range(WIDTH):
        row = out[slot]
        for j in range(0, d & -WIDTH, WIDTH):
            store(row, j, load(row, j) * load(columns.scale, j))
        for j in range(d & -WIDTH, d):
            row[j] *= columns.scale[j]
        row[index[slot]] = columns.diag[index[slot]]


@inlined
def _coefficient_squares(tableau: Tableau, k: int) -> float:
    """The squared norm of the coefficients of the entering column's orthogonal part."""
    squares = 1.0
    for i in range(k):
        squares += tableau.pivot_row[np.uintp(tableau.active[i])] ** 2
    return squares


@inlined
def _pivot_segment(tableau: Tableau, j: int, weight: float, lam: float) -> None:
    """Turn to the segment on which column j has entered or left."""
    segment, row = tableau.segment, tableau.pivot_row
    # The path is continuous at λ, which fixes the slope's change from the base's.
    value = segment.base[j]
    to_base, to_slope = splat(-value / row[j]), splat(value / (row[j] * lam))
    for at in range(0, len(row), WIDTH):
        change = load(row, at)
        store(segment.base, at, fma(to_base, change, load(segment.base, at)))
        store(segment.slope, at, fma(to_slope, change, load(segment.slope, at)))
    segment.base[j] = -value / abs(row[j])
    segment.slope[j] = segment.sign[j] * weight - segment.base[j] / lam
    if segment.sign[j]:
        segment.sign[j], segment.bound[j] = 0.0, weight
    else:
        segment.sign[j], segment.bound[j] = np.copysign(1.0, -segment.base[j]), 0.0
    for slot in range(AHEAD):
        if tableau.ahead[slot] == j:
            tableau.ahead[slot] = -1
        elif tableau.ahead[slot] >= 0:
            _sweep(tableau.ahead_rows[slot, : len(row)], row, j)


@inlined
def _sweep(values: Floats, pivot_row: Floats, j: int) -> None:
    """The sweep operator, for one row. The pivot is negative for a column that leaves."""
    value = values[j]
    axpy(-value / pivot_row[j], pivot_row, values, values)
    values[j] = -value / abs(pivot_row[j])


@inlined
def _enter(tableau: Tableau, k: int, j: int) -> None:
    row = tableau.pivot_row
    norm, row[j], tableau.active[k] = np.sqrt(row[j]), 1.0, j
    for i in range(k):
        tableau.rows[i, j] = 0.0
    scale(1 / norm, row, tableau.rows[k, : len(row)])


@part
def _leave(problems: Problems, tableau: Tableau, k: int, j: int) -> None:
    """Drop the direction that only column j supplies: a Householder reflection makes it last."""
    rows, reflector, gram = tableau.rows, tableau.pivot_row, tableau.spare
    squares = 0.0
    for i in range(k):
        squares += rows[i, j] ** 2
        if tableau.active[i] == j:
            tableau.active[i] = tableau.active[k - 1]
    norm = np.copysign(np.sqrt(squares), rows[k - 1, j])
    axpy(-norm, rows[k - 1], reflector, reflector)
    shrink = 1 / (norm * (norm + rows[k - 1, j]))
    # Column j's entries become qᵢᵀaⱼ, from its Gram row at the columns that stay.
    clear(gram)
    _inner_products(problems, tableau.active[: k - 1], j, gram)
    for i in range(k - 1):
        row, factor, inner = rows[i], splat(rows[i, j] * shrink), splat(0.0)
        for at in range(0, len(gram), WIDTH):
            reflected = fma(factor, load(reflector, at), load(row, at))
            store(row, at, reflected)
            inner = fma(reflected, load(gram, at), inner)
        row[j] = total(inner)


@inlined
def _inner_products(problems: Problems, index: Ints, j: int, out: Floats) -> None:
    """Fill in the zeros of `out` at `index` from row j of the Gram matrix."""
    columns, vector = problems.columns, problems.vector
    if len(columns.gram):  # It has had the row since j entered.
        for i in index:
            out[i] = columns.gram[j, i]
        return
    copy_column(columns, j, int(np.intp(0)), vector)
    for row in range(0 if columns.transposed else len(vector)):
        for i in index:
            out[i] += vector[row] * columns.data[row, i]
    for i in index:
        out[i] = (dot(vector, columns.data[i]) if columns.transposed else out[i]) * columns.scale[i]


@part
def _refine(problems: Problems, tableau: Tableau, k: int, row: Floats) -> float:
    """Recompute, from A itself, the row of the part of `problems.vector` orthogonal to the basis.

    On entry `row` holds rough coefficients of that part. This is a step of iterative refinement:
    it repairs what the Gram matrix loses on nearly dependent columns. Returns the part's norm.
    """
    active, coef, residual = tableau.active[:k], tableau.spare, tableau.residual
    for i in range(k):
        coef[i] = row[active[i]]
    mix(problems.columns, active, coef, residual)
    for i in range(len(residual)):
        residual[i] += problems.vector[i]
    correlate(problems.columns, residual, row)
    along = tableau.weights[:k]
    for i in range(k):
        inner = 0.0
        for j in active:
            inner += tableau.rows[i, j] * row[j]
        along[i] = inner
    for i in range(k):
        row[active[i]] = coef[i]
    add_rows(-1.0, along, tableau.rows, None, row)
    return float(np.sqrt(max(dot(residual, residual) - dot(along, along), 0.0)))


@inlined
def _refine_segment(problems: Problems, tableau: Tableau, k: int, t: int, lam: float) -> float:
    """Refine the segment's end at λ = 0, and return the norm of the residual there.

    Its point at `lam` stays put, since the change can be large along a nearly null direction.
    """
    segment, change = tableau.segment, tableau.pivot_row
    copy(problems.y[t], problems.vector)
    copy(segment.base, change)
    norm = _refine(problems, tableau, k, segment.base)
    axpy(-1.0, segment.base, change, change)
    axpy(1 / lam, change, segment.slope, segment.slope)
    return norm
