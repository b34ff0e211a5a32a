"""The fast step: the next row of a pivoted Cholesky factorisation of the Gram matrix.

Row k is qₖᵀA = (G[pick] − Σᵢ R[i, k]·rowᵢ)/R[k, k]. Where the sum would wait on memory, or G[pick]
takes a pass over A, the same pass starts the rows of the next likeliest picks. Terms are added in
one order either way, so looking ahead changes no result.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.solvers.arrays import Floats, Ints
from sparsesweep.solvers.greedy.candidates import CORR, HIGH, LEFT, SCRATCH, Candidates
from sparsesweep.solvers.greedy.design import Design
from sparsesweep.solvers.greedy.products import GROUP, copy_column, correlate_group
from sparsesweep.solvers.greedy.triangle import Triangle
from sparsesweep.solvers.jit import inlined, step
from sparsesweep.solvers.lanes import WIDTH, fma, largest, load, prefetch, splat, store

#: Look ahead once the rows have this many entries, and keep this many rows made ahead.
AHEAD_ENTRIES = 2**14
SLOTS = 16


class Cholesky(NamedTuple):
    rows: Floats  #: (width / lanes, steps, lanes): a lane's columns are read in one run
    held: Ints  #: (slots,) the column whose row each slot at the table's end holds, or -1
    depth: Ints  #: (slots,) how many terms of its sum are in
    group: Ints  #: (2, 4) the columns being started, and their slots
    weights: Floats  #: (4, steps)
    vectors: Floats  #: (4, n), if there is no Gram matrix
    products: Floats  #: (4, d), likewise


@inlined
def take_column(rows: Floats, k: int, p: int, last: int, out: Floats) -> None:
    """Put minus the first k rows' entries at place p in `out`, and move the `last` ones there."""
    hole, lane = rows[np.uintp(p // WIDTH)], np.uintp(p % WIDTH)
    end, last_lane = rows[np.uintp(last // WIDTH)], np.uintp(last % WIDTH)
    for i in range(k):
        out[i] = -hole[i, lane]
        hole[i, lane] = end[i, last_lane]


@inlined
def eliminate(
    design: Design, work: Cholesky, columns: Candidates, factor: Triangle, j: int, k: int
) -> None:
    """Make row k, for the column j just retired, and update the live columns by it."""
    table, live, gram = columns.table, len(design.scale) - k - 1, design.gram
    slot = -1
    for other in range(len(work.held)):
        if work.held[other] == j:
            slot = other
    if slot < 0 and (len(gram) == 0 or (len(work.held) > 0 and k * live >= AHEAD_ENTRIES)):
        slot = _look_ahead(design, work, columns, factor.above[k], j, k)
    source, start = SCRATCH, 0
    if slot < 0:
        _arrange(gram[j], columns, live, source)
    else:
        source, start = len(table) - len(work.held) + slot, work.depth[slot]
        work.held[slot] = -1
    _finish_row(work.rows, table, factor, source, start, k, live)
    for target in range(1, len(factor.z)):
        drop, corr = splat(-factor.z[target, k]), (CORR + target) * table.shape[1]
        for p in range(0, live, WIDTH):
            row = load(work.rows, p * work.rows.shape[1] + k * WIDTH)
            store(table, corr + p, fma(drop, row, load(table, corr + p)))


@inlined
def _arrange(values: Floats, columns: Candidates, live: int, row: int) -> None:
    """Copy `values`, one for each column, to their places in a row of the table."""
    out, order = columns.table[row], columns.order
    for p in range((live + WIDTH - 1) // WIDTH * WIDTH):
        out[p] = values[order[p]]


@inlined
def _finish_row(
    rows: Floats, table: Floats, factor: Triangle, source: int, start: int, k: int, live: int
) -> None:
    width, steps, weights = table.shape[1], rows.shape[1], factor.above[k]
    panel, shrink, drop = steps * WIDTH, splat(factor.shrink[k]), splat(-factor.z[0, k])
    for first in range(0, live, 4 * WIDTH):
        at = source * width + first
        a, b = load(table, at), load(table, at + WIDTH)
        c, e = load(table, at + 2 * WIDTH), load(table, at + 3 * WIDTH)
        for i in range(start, k):
            weight, entry = splat(weights[np.uintp(i)]), first * steps + i * WIDTH
            a = fma(weight, load(rows, entry), a)
            b = fma(weight, load(rows, entry + panel), b)
            c = fma(weight, load(rows, entry + 2 * panel), c)
            e = fma(weight, load(rows, entry + 3 * panel), e)
        for p in range(first, min(first + 4 * WIDTH, live), WIDTH):
            row = a * shrink
            store(rows, p * steps + k * WIDTH, row)
            store(table, CORR * width + p, fma(drop, row, load(table, CORR * width + p)))
            store(table, LEFT * width + p, load(table, LEFT * width + p) - row * row)
            a, b, c = b, c, e


@step
def _look_ahead(
    design: Design, work: Cholesky, columns: Candidates, weights: Floats, j: int, k: int
) -> int:
    """Start the rows of column j and of the three best not yet held. Return j's slot."""
    table, live = columns.table, len(design.scale) - k - 1
    chosen, slots, base = work.group[0], work.group[1], len(table) - len(work.held)
    _free_slots(work, columns)
    _runners_up(work, columns, j, live)
    for c in range(GROUP):
        p = columns.place[chosen[c]]
        for i in range(k):
            work.weights[c, i] = weights[i] if p < 0 else -work.rows[p // WIDTH, i, p % WIDTH]
        if len(design.gram) == 0:
            copy_column(design, chosen[c], work.vectors[c])
    if len(design.gram) == 0:
        correlate_group(design, work.vectors, work.products)
    for c in range(GROUP):
        values = design.gram[chosen[c]] if len(design.gram) else work.products[c]
        _arrange(values, columns, live, base + slots[c])
        work.held[slots[c]] = chosen[c] if c == 0 or chosen[c] != j else -1
        work.depth[slots[c]] = k
    _start_rows(work, table, k, live)
    return int(slots[0])


@inlined
def _free_slots(work: Cholesky, columns: Candidates) -> None:
    """Give the group the slots that are empty, or else hold the poorest columns."""
    held, high = work.held, columns.table[HIGH]
    for c in range(GROUP):
        poorest, least = 0, np.inf
        for slot in range(len(held)):
            score = high[columns.place[held[slot]]] if held[slot] >= 0 else -1.0
            if held[slot] != -2 and score < least:
                poorest, least = slot, score
        work.group[1, c], held[poorest] = poorest, -2  # taken


@inlined
def _runners_up(work: Cholesky, columns: Candidates, j: int, live: int) -> None:
    """Make the group j and the best columns that no slot holds; j fills any gap."""
    high, chosen = columns.table[HIGH], work.group[0]
    for held in work.held:
        if held >= 0:
            high[columns.place[held]] = 0.0
    for c in range(GROUP):
        chosen[c] = j
    first = second = third = 0.0
    for lanes in range(0, live, WIDTH):
        if largest(load(high, lanes)) <= third:
            continue
        for p in range(lanes, min(lanes + WIDTH, live)):
            if high[p] > third:
                third, chosen[3] = high[p], columns.order[p]
                if third > second:
                    second, third, chosen[2], chosen[3] = third, second, chosen[3], chosen[2]
                if second > first:
                    first, second, chosen[1], chosen[2] = second, first, chosen[2], chosen[1]


@inlined
def _start_rows(work: Cholesky, table: Floats, k: int, live: int) -> None:
    rows, weights, slots = work.rows, work.weights, work.group[1]
    width, steps, base = table.shape[1], rows.shape[1], len(table) - len(work.held)
    to_a, to_b = (base + slots[0]) * width, (base + slots[1]) * width
    to_c, to_e = (base + slots[2]) * width, (base + slots[3]) * width
    for p in range(0, live, WIDTH):
        a, b = load(table, to_a + p), load(table, to_b + p)
        c, e = load(table, to_c + p), load(table, to_e + p)
        for i in range(k):
            entries = load(rows, p * steps + i * WIDTH)
            prefetch(rows, (p + 2 * WIDTH) * steps + i * WIDTH)
            a = fma(splat(weights[0, i]), entries, a)
            b = fma(splat(weights[1, i]), entries, b)
            c = fma(splat(weights[2, i]), entries, c)
            e = fma(splat(weights[3, i]), entries, e)
        store(table, to_a + p, a)
        store(table, to_b + p, b)
        store(table, to_c + p, c)
        store(table, to_e + p, e)
