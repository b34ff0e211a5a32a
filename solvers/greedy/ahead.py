"""Starting the Cholesky rows of the likeliest next picks early.

Where a row's sum would wait on memory, or its row of the Gram matrix takes a pass over A, four
rows cost little more than one, and most runners-up are picked soon after. Terms are added in the
same order as ever, so looking ahead changes no result.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints, aligned
from sparsesweep.solvers.greedy.candidates import HIGH, Candidates, arrange
from sparsesweep.solvers.greedy.cholesky import Cholesky, first_entry
from sparsesweep.solvers.greedy.design import Design
from sparsesweep.solvers.greedy.products import GROUP, copy_column, correlate_group
from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    fma,
    largest,
    load,
    padded,
    prefetch,
    splat,
    store,
)

#: With a Gram matrix, look ahead once the rows have this many entries.
AHEAD_ENTRIES = 2**14
#: Started rows are kept in this many slots, the last rows of the candidates' table.
SLOTS = 16
EMPTY, _TAKEN = -1, -2


class Ahead(NamedTuple):
    held: Ints  #: (slots,) the column whose row each slot holds
    done: Ints  #: (slots,) how many terms of its sum are in
    group: Ints  #: (3, 4) the columns being started, their slots, and where their sums begin
    weights: Floats  #: (steps·4,) their columns of −R, interleaved
    vectors: Floats  #: (4, n), if there is no Gram matrix
    products: Floats  #: (4, d), likewise, and room to read whole lanes


def blank_ahead(design: Design, steps: int) -> Ahead | None:
    """Room to look ahead, or None if the job is too small to gain by it."""
    d, n = design.data.shape if design.transposed else design.data.shape[::-1]
    if len(design.gram) and steps * d <= AHEAD_ENTRIES:
        return None
    held, done, group = (np.empty(shape, np.int64) for shape in (SLOTS, SLOTS, (3, GROUP)))
    vectors = aligned(GROUP, 0 if len(design.gram) else padded(n))
    products = np.zeros(GROUP * d + WIDTH)[:-WIDTH].reshape(GROUP, d)
    return Ahead(held, done, group, np.empty(steps * GROUP), vectors, products)


@inlined
def started_row(
    design: Design,
    work: Cholesky,
    ahead: Ahead,
    columns: Candidates,
    weights: Floats,
    j: int,
    k: int,
    live: int,
) -> tuple[int, int]:
    """The table's row with the sums of the pick j, or -1, and how many terms they hold."""
    slot, base = -1, len(columns.table) - SLOTS
    for other in range(SLOTS):
        if ahead.held[other] == j:
            slot, ahead.held[other] = other, EMPTY
    if slot >= 0:
        return base + slot, int(ahead.done[slot])
    if len(design.gram) and k * live < AHEAD_ENTRIES:
        return -1, 0
    _free_slots(ahead, columns)
    _runners_up(ahead, columns, j, live)
    chosen, slots = ahead.group[0], ahead.group[1]
    for c in range(GROUP):
        p = columns.place[chosen[c]]
        column = work.rows[first_entry(work, max(p, 0)) :]
        for i in range(k):
            ahead.weights[i * GROUP + c] = weights[i] if p < 0 else -column[i * WIDTH]
        ahead.held[slots[c]], ahead.done[slots[c]] = EMPTY if p < 0 else chosen[c], k
        if len(design.gram) == 0:
            copy_column(design, chosen[c], ahead.vectors[c])
    if len(design.gram) == 0:
        correlate_group(design, ahead.vectors, ahead.products)
    sources = design.gram if len(design.gram) else ahead.products
    for c in range(GROUP):
        ahead.group[2, c] = (chosen[c] if len(design.gram) else c) * sources.shape[1]
        if columns.compact:
            arrange(columns, sources[chosen[c] if len(design.gram) else c], base + slots[c], live)
            ahead.group[2, c] = (base + slots[c]) * columns.table.shape[1]
    _add_terms(work, ahead, columns.table if columns.compact else sources, columns.table, k, live)
    return base + int(slots[0]), k


@inlined
def _free_slots(ahead: Ahead, columns: Candidates) -> None:
    """Give the group the slots that are empty, or else hold the poorest columns."""
    held, high = ahead.held, columns.table[HIGH]
    for c in range(GROUP):
        poorest, least = 0, np.inf
        for slot in range(len(held)):
            score = high[columns.place[held[slot]]] if held[slot] >= 0 else -1.0
            if held[slot] != _TAKEN and score < least:
                poorest, least = slot, score
        ahead.group[1, c], held[poorest] = poorest, _TAKEN


@inlined
def _runners_up(ahead: Ahead, columns: Candidates, j: int, live: int) -> None:
    """Make the group j and the best columns that no slot holds; j fills any gap."""
    high, chosen = columns.table[HIGH], ahead.group[0]
    for held in ahead.held:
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
def _add_terms(
    work: Cholesky, ahead: Ahead, sources: Floats, table: Floats, k: int, live: int
) -> None:
    """Put in the group's slots their rows of the Gram matrix plus the first k terms."""
    rows, depth, weights, at = work.rows, work.depth, ahead.weights, ahead.group[2]
    width, slots, base = table.shape[1], ahead.group[1], len(table) - SLOTS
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
