"""The fast path of the greedy solvers: the algorithm of omp.py, from inner products alone.

It is a pivoted Cholesky factorisation of the Gram matrix G. Pick k gives the row

    qₖᵀA = (G[pick] − Σᵢ R[i, k]·qᵢᵀA)/R[k, k],

which updates every column's correlation with the residual, and the norm of its orthogonal part.
G squares the condition number, so a problem is given up at the first step that it may spoil.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from sparsesweep.common.arrays import Bools, Floats, Ints, aligned
from sparsesweep.solvers.greedy.dictionary import GROUP, Dictionary, gram_rows
from sparsesweep.solvers.linalg.jit import inlined, part, step
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    bits_at_least,
    fma,
    largest,
    load,
    maximum,
    padded,
    prefetch,
    splat,
    sqrt,
    store,
    where_at_least,
)
from sparsesweep.solvers.linalg.vectors import clear, copy, dot, zero_rows
from sparsesweep.solvers.results import CONVERGED, EXHAUSTED, Estimates

#: Below this squared orthogonal part, inner products cannot show whether a column would help.
NEARLY_DEPENDENT = 1e-4
#: ‖R⁻¹‖² is estimated by the mean squared `amplification`, undiluted beyond this many picks.
AVERAGED = 64
#: A loss from ‖y‖² − ‖z‖² errs by about eps·‖x‖², so it is withheld past this ‖x‖²/‖y‖².
CANCELLATION = 1e3
#: Places summed together: enough independent sums to keep the processor's multipliers busy.
TILE = 4 * WIDTH
#: With a Gram matrix, look ahead once the factor's rows have this many entries.
AHEAD_ENTRIES = 2**14
#: Rows begun ahead are kept in this many slots, the last rows of the candidates' table.
SLOTS = 16
EMPTY, RESERVED = -1, -2

GAVE_UP, RUNNING = -1, -2

# The rows of the candidates' table.
ORTHOGONAL = 0  #: squared norm of the column's part orthogonal to the picks
WEIGHT = 1  #: as in `Selection`, or 0 if the column must not be picked
HIGH = 2  #: the most that its score may be; 0 if it is of no use
SCRATCH = 3
CORR = 4  #: its correlation with the residual, a row for each target; the slots follow
#: The error of a column that must not be picked. No correlation stands out from it.
EXCLUDED = 1e150


class Selection(NamedTuple):
    """How to pick."""

    ols: bool  #: divide each correlation by the norm of the column's orthogonal part
    weight: Floats  #: (d,) or else multiply it by this
    allowed: Floats  #: (d,) 0 for a column that must not be picked
    include: Ints  #: distinct, allowed columns to pick first


class Problems(NamedTuple):
    """m problems with the same number of targets each."""

    corr: Floats  #: (m·targets, d)
    energy: Floats  #: (m·targets,)
    importance: Floats  #: (targets,) each one's factor, at most 1, in a problem's loss
    noise: Floats  #: (m,) the rounding error of a correlation, before any pick
    stop_loss: Floats  #: (m,) stop at this loss; empty for no such stop
    wanted: Bools  #: as in `Recovery`
    levels: Ints
    out: Estimates
    gains: Floats  #: (m, steps) is set to each pick's drop in the targets' summed losses
    given_up: Ints  #: (m,) is set to the number of sound picks, or stays -1 if all are


class Triangle(NamedTuple):
    """R of the picks' A_S = QR. Its arrays are padded to whole lanes, and every entry is finite."""

    above: Floats  #: (steps, steps); row k holds −R[:k, k]
    inverse: Floats  #: (steps,) 1/R[k, k]
    probe: Floats  #: (steps,) see `amplification`
    z: Floats  #: (targets, steps) Qᵀy
    loss: Floats  #: (targets, steps + 1) after each number of picks
    x: Floats  #: ((steps + 1)·lanes,) room for the coefficients of several levels

    @classmethod
    def blank(cls, steps: int, targets: int) -> Triangle:
        size = padded(steps)
        return cls(
            above=zero_rows(size, size),
            inverse=np.zeros(size),
            probe=np.zeros(size),
            z=np.zeros((targets, size)),
            loss=np.empty((targets, size + 1)),
            x=aligned(size + 1, WIDTH).ravel(),
        )


class Candidates(NamedTuple):
    """The columns not yet picked, which lie in the first `live` places.

    If they are `compact`, a pick's place goes to the last of them, so that each step has one less
    to update. Places past `live` keep valid numbers, so whole lanes may be computed there.
    """

    table: Floats
    order: NDArray[np.uint32]  #: the column at each place
    place: Ints  #: (d,) the place of each column, or -1 once it is picked
    compact: bool
    rows: Floats  #: QᵀA, flat: one lane's places for every row, then the next lane's
    depth: int  #: room for this many rows

    @classmethod
    def blank(cls, d: int, steps: int, extra_rows: int) -> Candidates:
        table, depth = zero_rows(CORR + extra_rows, d), steps | 1  # odd, to spread over the cache
        return cls(
            table,
            order=np.zeros(table.shape[1], np.uint32),
            place=np.empty(d, np.int64),
            # Moving columns saves about steps³ operations, and costs d a step.
            compact=steps * steps > 16 * d,
            rows=aligned(depth, d + -d % TILE).ravel(),
            depth=depth,
        )


class LookAhead(NamedTuple):
    """The rows of the likeliest next picks, begun early.

    Where a row's sum would wait on memory, or its row of G takes a pass over A, four rows cost
    little more than one, and most runners-up are picked soon after. Terms are added in the same
    order as ever, so looking ahead changes no result.
    """

    held: Ints  #: (slots,) the column whose row each slot holds
    terms: Ints  #: (slots,) how many terms of its sum are in
    group: Ints  #: (4,) the columns being begun
    slots: Ints  #: (4,) theirs
    starts: Ints  #: (4,) where their rows of G lie
    weights: Floats  #: (steps·4,) their columns of −R, interleaved
    vectors: Floats  #: (4, n), if there is no Gram matrix
    products: Floats  #: (4, d), likewise, and room to read whole lanes

    @classmethod
    def blank(cls, atoms: Dictionary, steps: int) -> LookAhead:
        d = len(atoms.scale)
        held, terms = np.empty((2, SLOTS), np.int64)
        group, slots, starts = np.empty((3, GROUP), np.int64)
        vectors = aligned(GROUP, 0 if len(atoms.gram) else padded(atoms.data.size // d))
        products = np.zeros(GROUP * d + WIDTH)[:-WIDTH].reshape(GROUP, d)
        return cls(held, terms, group, slots, starts, np.empty(steps * GROUP), vectors, products)


#: For a short job on a matrix whose longer ones look ahead, so that one compiled kernel serves all.
_NO_SLOTS = LookAhead._make([*np.empty((5, 0), np.int64), np.empty(0), *np.empty((2, 0, 0))])


def solve_by_gram(
    atoms: Dictionary, selection: Selection, problems: Problems, factor: Triangle
) -> int:
    """Solve each problem as far as is sound, and return how many were given up."""
    d, steps, targets = len(atoms.scale), problems.gains.shape[1], len(problems.importance)
    small = len(atoms.gram) and steps * d <= AHEAD_ENTRIES
    ahead: LookAhead | None = _NO_SLOTS if small else LookAhead.blank(atoms, steps)
    if small and d * d <= AHEAD_ENTRIES:
        ahead = None  # Numba then leaves the look-ahead out, which saves a third of the compiling
    columns = Candidates.blank(d, steps, targets if small else targets + SLOTS)
    return _solve_all(atoms, selection, problems, factor, columns, ahead)


@step
def _solve_all(
    atoms: Dictionary,
    selection: Selection,
    problems: Problems,
    factor: Triangle,
    columns: Candidates,
    ahead: LookAhead | None,
) -> int:
    given_up = 0
    for t in range(len(problems.noise)):
        k, outcome = _pursue(atoms, selection, problems, t, factor, columns, ahead)
        write_levels(problems, t, factor, k, outcome)
        if outcome == GAVE_UP:
            problems.given_up[t] = k
            given_up += 1
    return given_up


@inlined
def _pursue(
    atoms: Dictionary,
    selection: Selection,
    problems: Problems,
    t: int,
    factor: Triangle,
    columns: Candidates,
    ahead: LookAhead | None,
) -> tuple[int, int]:
    """Pick columns for problem t. Return their number, and the outcome of any later level."""
    table, targets, steps = columns.table, len(factor.z), problems.gains.shape[1]
    missing = begin(problems, t, factor)
    k, live, noise, condition = 0, len(atoms.scale), problems.noise[t], 0.0
    bar = _enter_all(columns, selection, problems.corr[t * targets : (t + 1) * targets], noise)
    if ahead is not None:
        for slot in range(len(ahead.held)):
            ahead.held[slot] = EMPTY
    while k < steps and missing != 0:
        if k < len(selection.include):
            p = columns.place[selection.include[k]]
        else:
            p = _first_to_reach(columns, live, bar)
            if p < 0 and _any_nearly_dependent(columns, live):
                return k, GAVE_UP
            # A loss from inner products is a difference of squares, so it blurs a small residual.
            loss_error = noise * noise / atoms.rounding if k else 0.0
            outcome = ending(problems, t, factor, k, loss_error, p >= 0)
            if outcome != RUNNING:
                return k, outcome

        j, last = int(np.intp(columns.order[p])), live - 1 if columns.compact else p
        _take_column(columns, k, p, last, factor.above[k])
        inverse = 1 / np.sqrt(max(table[ORTHOGONAL, p], 1e-100))
        growth = amplification(factor, k, inverse)
        condition += growth * growth
        if condition > atoms.max_condition * min(k + 1, AVERAGED):
            return k, GAVE_UP

        problems.out.column[t * targets, 0, k], factor.inverse[k], gain = j, inverse, 0.0
        for target in range(targets):
            factor.z[target, k] = z = table[CORR + target, p] * inverse
            factor.loss[target, k + 1] = factor.loss[target, k] - z * z
            gain += z * z
        problems.gains[t, k] = gain
        noise += np.sqrt(gain) * growth * (atoms.rounding + atoms.entry_error[j])
        if missing > 0 and problems.wanted[t, j]:
            missing -= 1
        _retire(columns, p, last)
        live -= columns.compact
        if k + 1 < steps and missing != 0:
            row, terms = -1, 0
            if ahead is not None and len(ahead.held):
                row, terms = _begun_row(atoms, columns, ahead, factor.above[k], j, k, live, steps)
            if row < 0 and columns.compact:
                row = SCRATCH
                _arrange(columns, atoms.gram[j], row, live)
            sums = atoms.gram[j] if row < 0 else table[row]
            bar = _add_row(columns, factor, sums, terms, k, live, noise, selection.ols)
        k += 1
    return k, CONVERGED if missing == 0 else ending(problems, t, factor, k, 0.0, False)


# Steps that dense.py shares.


@inlined
def begin(problems: Problems, t: int, factor: Triangle) -> int:
    """Start problem t. Return how many columns are wanted, or -1 if there is no such stop."""
    clear(factor.probe)
    for target in range(len(factor.z)):
        factor.loss[target, 0] = problems.energy[t * len(factor.z) + target]
    count = 0
    for j in range(problems.wanted.shape[1]):
        count += problems.wanted[t, j]
    return count if len(problems.wanted) else -1


@inlined
def ending(problems: Problems, t: int, factor: Triangle, k: int, error: float, more: bool) -> int:
    """Why to stop after k picks, if at all, given the loss's `error` and whether `more` help."""
    if len(problems.stop_loss):
        excess = -problems.stop_loss[t]
        for target in range(len(problems.importance)):
            excess += problems.importance[target] * factor.loss[target, k]
        if excess <= error:
            return GAVE_UP if more and excess > -error else CONVERGED
    return RUNNING if more else EXHAUSTED


@inlined
def amplification(factor: Triangle, k: int, inverse: float) -> float:
    """Estimate how much pick k, whose column of R is in place, magnifies rounding errors.

    As in LINPACK's condition estimate, solve Rᵀv = ±1 with each sign chosen to make v grow.
    A small pivot alone can miss a large ‖R⁻¹‖.
    """
    factor.probe[k] = 0.0
    known = dot(factor.probe[: (k + WIDTH - 1) & -WIDTH], factor.above[k])
    size: float = (1.0 + abs(known)) * inverse
    factor.probe[k] = size if known > 0 else -size
    return size


@inlined
def write_levels(problems: Problems, t: int, factor: Triangle, k: int, outcome: int) -> None:
    """Record problem t's k picks at each level. Those solved before it was given up are kept."""
    out, levels, targets, first = problems.out, problems.levels, len(factor.z), int(np.intp(0))
    while first < len(levels) and levels[first] <= problems.given_up[t]:
        first += 1
    for target in range(targets):
        row = t * targets + target
        for i in range(k if target else 0):
            out.column[row, 0, i] = out.column[row - target, 0, i]
        for level in range(first, len(levels)):
            out.size[row, level] = out.iterations[row, level] = min(k, levels[level])
            out.outcome[row, level] = CONVERGED if levels[level] <= k else outcome
        if len(problems.wanted) == 0:
            _write_coefficients(factor, target, first, out, row)


@part
def _write_coefficients(factor: Triangle, target: int, first: int, out: Estimates, t: int) -> None:
    """Fill the coefficients and losses of row t, for the levels from `first` on."""
    x, spare, levels = factor.x, len(factor.x) - WIDTH, out.size.shape[1]
    for start in range(first, levels, WIDTH):
        count = min(WIDTH, levels - start)
        for lane in range(WIDTH):
            x[spare + lane] = out.size[t, start + lane] if lane < count else 0
        _back_substitute(factor, factor.z[target], out.size[t, start + count - 1])
        for lane in range(count):
            size, coef, solved = out.size[t, start + lane], out.coef[t, start + lane], x[lane:]
            for i in range(size):
                coef[i] = solved[i * WIDTH]
            sound = x[spare + lane] <= CANCELLATION * factor.loss[target, 0]
            out.loss[t, start + lane] = max(factor.loss[target, size], 0.0) if sound else np.nan


@inlined
def _back_substitute(factor: Triangle, z: Floats, most: int) -> None:
    """Solve Rx = z with a level in each lane, four rows at a time.

    The end of x holds the levels' sizes, and is left holding their ‖x‖². Past its size a lane
    holds zeros, which add nothing: no level's rounding depends on the others.
    """
    above, inverse, x = factor.above, factor.inverse, factor.x
    spare, zero = len(x) - WIDTH, splat(0.0)
    sizes, squares = load(x, spare), zero
    top = (most + 3) // 4 * 4
    for i in range(top - 4, -1, -4):
        a = where_at_least(sizes, splat(i + 1.0), splat(z[i]), zero)
        b = where_at_least(sizes, splat(i + 2.0), splat(z[i + 1]), zero)
        c = where_at_least(sizes, splat(i + 3.0), splat(z[i + 2]), zero)
        e = where_at_least(sizes, splat(i + 4.0), splat(z[i + 3]), zero)
        for j in range(top - 1, i + 3, -1):
            known, r = load(x, j * WIDTH), above[np.uintp(j), i:]
            a, b = fma(splat(r[0]), known, a), fma(splat(r[1]), known, b)
            c, e = fma(splat(r[2]), known, c), fma(splat(r[3]), known, e)
        e, r = e * splat(inverse[i + 3]), above[i + 3, i:]
        a, b, c = fma(splat(r[0]), e, a), fma(splat(r[1]), e, b), fma(splat(r[2]), e, c)
        c, r = c * splat(inverse[i + 2]), above[i + 2, i:]
        a, b = fma(splat(r[0]), c, a), fma(splat(r[1]), c, b)
        b = b * splat(inverse[i + 1])
        a = fma(splat(above[i + 1, i]), b, a) * splat(inverse[i])
        store(x, i * WIDTH, a)
        store(x, (i + 1) * WIDTH, b)
        store(x, (i + 2) * WIDTH, c)
        store(x, (i + 3) * WIDTH, e)
        squares = squares + (a * a + b * b + c * c + e * e)
    store(x, spare, squares)


# Choosing among the candidates.


@inlined
def _enter_all(columns: Candidates, selection: Selection, corr: Floats, noise: float) -> float:
    """Make every column a candidate, with the correlations `corr`. Return the bar."""
    table, d = columns.table, len(columns.place)
    for j in range(d):
        columns.order[j] = columns.place[j] = j
    for j in range(d):
        table[WEIGHT, j] = selection.weight[j] * selection.allowed[j]
    for target in range(len(corr)):
        clear(table[CORR + target, d & -WIDTH : d])
        copy(corr[target], table[CORR + target])
    for p in range(0, d, WIDTH):
        store(table[ORTHOGONAL], p, splat(1.0))
    return _score_all(table, d, len(corr), noise, selection.ols)


@inlined
def _retire(columns: Candidates, p: int, last: int) -> None:
    """Drop the column at place p, and move the one at `last` there."""
    table, order = columns.table, columns.order
    for row in range(len(table) if columns.compact else 0):
        table[row, np.uintp(p)] = table[row, np.uintp(last)]
    table[WEIGHT, last] = table[HIGH, last] = 0.0
    columns.place[order[last]] = p
    columns.place[order[p]] = -1
    order[p] = order[last]


@inlined
def _score(table: Floats, p: int, corr: Any, orthogonal: Any, noise: float, ols: bool) -> Any:
    """A score is an interval. Store the upper ends for a lane of places, and return the lower."""
    weight, error = load(table[WEIGHT], p), splat(noise)
    low, high = corr - error, where_at_least(error, corr, splat(0.0), corr + error)
    if ols:
        weight = weight / maximum(orthogonal, splat(1e-60))
        low, high = low * absolute(low), high * high
    store(table[HIGH], p, high * weight)
    return low * weight


@part
def _score_all(table: Floats, live: int, targets: int, noise: float, ols: bool) -> float:
    """Score every candidate, and return the bar."""
    bar = splat(0.0)
    for p in range(0, live, WIDTH):
        size = absolute(load(table[CORR], p))
        if targets > 1:
            squares = size * size
            for target in range(1, targets):
                corr = load(table[CORR + target], p)
                squares = fma(corr, corr, squares)
            size = sqrt(squares)
        bar = maximum(_score(table, p, size, load(table[ORTHOGONAL], p), noise, ols), bar)
    return float(largest(bar))


@inlined
def _first_to_reach(columns: Candidates, live: int, bar: float) -> int:
    """The place of the best column, or -1 if no correlation stands out from rounding.

    The bar is the highest lower end of any score. Those that reach it tie; the lowest index wins.
    """
    high, order, best = columns.table[HIGH], columns.order, -1
    for lanes in range(0, live if bar > 0.0 else 0, WIDTH):
        bits = bits_at_least(load(high, lanes), splat(bar))
        while bits:
            p, bits = lanes + trailing_zeros(bits), bits & (bits - 1)
            if best < 0 or order[p] < order[best]:
                best = p
    return best


@inlined
def _arrange(columns: Candidates, values: Floats, row: int, live: int) -> None:
    """Copy `values`, one for each column, to their places in a row of the table."""
    out, order = columns.table[row], columns.order
    for p in range((live + WIDTH - 1) & -WIDTH):
        out[p] = values[order[p]]


@inlined
def _any_nearly_dependent(columns: Candidates, live: int) -> bool:
    for p in range(live):
        if columns.table[WEIGHT, p] and columns.table[ORTHOGONAL, p] < NEARLY_DEPENDENT:
            return True
    return False


# The rows of the factor.


@inlined
def _first_entry(columns: Candidates, p: int) -> np.uintp:
    """Where row 0 has place p. Each later row has it `WIDTH` further on."""
    lane = p & (WIDTH - 1)
    return np.uintp((p - lane) * columns.depth + lane)


@inlined
def _take_column(columns: Candidates, k: int, p: int, last: int, out: Floats) -> None:
    """Put minus the first k rows' entries at place p in `out`, and move those at `last` there."""
    rows = columns.rows
    hole, end = rows[_first_entry(columns, p) :], rows[_first_entry(columns, last) :]
    for i in range(k):
        out[i] = -hole[i * WIDTH]
        hole[i * WIDTH] = end[i * WIDTH]


@inlined
def _add_row(
    columns: Candidates,
    factor: Triangle,
    sums: Floats,
    terms: int,
    k: int,
    live: int,
    noise: float,
    ols: bool,
) -> float:
    """Finish row k from `sums`, which hold G[pick] and so many `terms`.

    Each candidate is updated and scored while it is at hand. Return the bar.
    """
    rows, depth, table, weights = columns.rows, columns.depth, columns.table, factor.above[k]
    panel, end, bar = depth * WIDTH, (live - 1) & -WIDTH, splat(0.0)
    pick = (factor.inverse[k], factor.z[0, k], noise, ols)
    for first in range(0, live, TILE):
        a, b = load(sums, first), load(sums, min(first + WIDTH, end))
        c, e = load(sums, min(first + 2 * WIDTH, end)), load(sums, min(first + 3 * WIDTH, end))
        for lanes in range(0, TILE, WIDTH):
            prefetch(sums, first + 3 * TILE + lanes)
        for i in range(terms, k):
            weight, entry = splat(weights[np.uintp(i)]), first * depth + i * WIDTH
            a = fma(weight, load(rows, entry), a)
            b = fma(weight, load(rows, entry + panel), b)
            c = fma(weight, load(rows, entry + 2 * panel), c)
            e = fma(weight, load(rows, entry + 3 * panel), e)
        entry = first * depth + k * WIDTH
        bar = maximum(_update(columns, entry, first, a, pick), bar)
        if first + WIDTH < live:
            bar = maximum(_update(columns, entry + panel, first + WIDTH, b, pick), bar)
        if first + 2 * WIDTH < live:
            bar = maximum(_update(columns, entry + 2 * panel, first + 2 * WIDTH, c, pick), bar)
        if first + 3 * WIDTH < live:
            bar = maximum(_update(columns, entry + 3 * panel, first + 3 * WIDTH, e, pick), bar)
    if len(factor.z) == 1:
        return float(largest(bar))
    for p in range(0, live, WIDTH):
        row = load(rows, p * depth + k * WIDTH)
        for target in range(1, len(factor.z)):
            corr = table[CORR + target]
            store(corr, p, fma(splat(-factor.z[target, k]), row, load(corr, p)))
    return _score_all(table, live, len(factor.z), noise, ols)


@inlined
def _update(
    columns: Candidates, entry: int, p: int, sums: Any, pick: tuple[float, float, float, bool]
) -> Any:
    """Store a lane of the new row, and update and score its candidates for the first target."""
    inverse, z, noise, ols = pick
    table, row = columns.table, sums * splat(inverse)
    corr = fma(splat(-z), row, load(table[CORR], p))
    orthogonal = load(table[ORTHOGONAL], p) - row * row
    store(columns.rows, entry, row)
    store(table[CORR], p, corr)
    store(table[ORTHOGONAL], p, orthogonal)
    return _score(table, p, absolute(corr), orthogonal, noise, ols)


@inlined
def _begun_row(
    atoms: Dictionary,
    columns: Candidates,
    ahead: LookAhead,
    weights: Floats,
    j: int,
    k: int,
    live: int,
    steps: int,
) -> tuple[int, int]:
    """The table's row with the sums of the pick j, or -1, and how many terms they hold."""
    table, base, has_gram = columns.table, len(columns.table) - SLOTS, len(atoms.gram) > 0
    for slot in range(SLOTS):
        if ahead.held[slot] == j:
            ahead.held[slot] = EMPTY
            return base + slot, int(ahead.terms[slot])
    if has_gram and (k * live < AHEAD_ENTRIES or k + GROUP >= steps):
        return -1, 0
    _free_slots(ahead, columns)
    _runners_up(ahead, columns, j, live)
    group, slots = ahead.group, ahead.slots
    for c in range(GROUP):
        p = columns.place[group[c]]
        entries = columns.rows[_first_entry(columns, max(p, 0)) :]
        for i in range(k):
            ahead.weights[i * GROUP + c] = weights[i] if p < 0 else -entries[i * WIDTH]
        ahead.held[slots[c]], ahead.terms[slots[c]] = EMPTY if p < 0 else group[c], k
    if not has_gram:
        gram_rows(atoms, group, ahead.vectors, ahead.products)
    sources = atoms.gram if has_gram else ahead.products
    for c in range(GROUP):
        source = group[c] if has_gram else c
        ahead.starts[c] = source * sources.shape[1]
        if columns.compact:
            _arrange(columns, sources[source], base + slots[c], live)
            ahead.starts[c] = (base + slots[c]) * table.shape[1]
    _add_terms(columns, ahead, table if columns.compact else sources, k, live)
    return base + int(slots[0]), k


@inlined
def _free_slots(ahead: LookAhead, columns: Candidates) -> None:
    """Give the group the slots that are empty, or else hold the poorest columns."""
    held, high = ahead.held, columns.table[HIGH]
    for c in range(GROUP):
        poorest, least = 0, np.inf
        for slot in range(len(held)):
            score = high[columns.place[held[slot]]] if held[slot] >= 0 else -1.0
            if held[slot] != RESERVED and score < least:
                poorest, least = slot, score
        ahead.slots[c], held[poorest] = poorest, RESERVED


@inlined
def _runners_up(ahead: LookAhead, columns: Candidates, j: int, live: int) -> None:
    """Make the group j and the best columns that no slot holds; j fills any gap."""
    high, chosen = columns.table[HIGH], ahead.group
    for held in ahead.held:
        if held >= 0:
            high[columns.place[held]] = 0.0
    for c in range(GROUP):
        chosen[c] = j
    first = second = third = 0.0
    for lanes in range(0, live, WIDTH):
        bits = bits_at_least(load(high, lanes), splat(third))
        while bits:
            p, bits = lanes + trailing_zeros(bits), bits & (bits - 1)
            if high[p] > third:
                third, chosen[3] = high[p], columns.order[p]
                if third > second:
                    second, third, chosen[2], chosen[3] = third, second, chosen[3], chosen[2]
                if second > first:
                    first, second, chosen[1], chosen[2] = second, first, chosen[2], chosen[1]


@inlined
def _add_terms(columns: Candidates, ahead: LookAhead, sources: Floats, k: int, live: int) -> None:
    """Put in the group's slots their rows of the Gram matrix plus the first k terms."""
    table, rows, depth = columns.table, columns.rows, columns.depth
    weights, at = ahead.weights, ahead.starts
    width, slots, base = table.shape[1], ahead.slots, len(table) - SLOTS
    for p in range(0, live, WIDTH):
        a, b = load(sources, at[0] + p), load(sources, at[1] + p)
        c, e = load(sources, at[2] + p), load(sources, at[3] + p)
        for member in range(GROUP):
            prefetch(sources, at[member] + p + 6 * WIDTH)
        for i in range(k):
            entries = load(rows, p * depth + i * WIDTH)
            prefetch(rows, (p + 2 * WIDTH) * depth + i * WIDTH)
            a = fma(splat(weights[i * GROUP]), entries, a)
            b = fma(splat(weights[i * GROUP + 1]), entries, b)
            c = fma(splat(weights[i * GROUP + 2]), entries, c)
            e = fma(splat(weights[i * GROUP + 3]), entries, e)
        store(table, (base + slots[0]) * width + p, a)
        store(table, (base + slots[1]) * width + p, b)
        store(table, (base + slots[2]) * width + p, c)
        store(table, (base + slots[3]) * width + p, e)
