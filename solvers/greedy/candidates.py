"""The columns not yet picked, and which of them scores best.

They lie in the first `live` places of a table. If it is `compact`, a pick's place goes to the last
of them, so that each step has one column less to update. Places past `live` keep valid numbers,
and whole lanes may be computed there and ignored.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Floats, Ints, aligned
from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    largest,
    load,
    maximum,
    minimum,
    padded,
    smallest,
    splat,
    store,
    where_at_least,
)

# The rows of the table.
LEFT = 0  #: squared norm of the column's part orthogonal to the picks
DOUBT = 1  #: its correlation may be wrong by this times the rounding floor
WEIGHT = 2  #: a factor on OMP's score
LABEL = 3  #: its index in A
HIGH = 4  #: the most that its score may be; 0 if it is of no use
SCRATCH = 5
CORR = 6  #: its correlation with the residual, a row for each target; rows made ahead follow

#: The doubt of a column that must not be picked.
BARRED = 1e150


class Candidates(NamedTuple):
    table: Floats  #: (rows, width)
    order: NDArray[np.uint32]  #: (width,) the column at each place
    place: Ints  #: (d,) the place of each column, or -1 once it is picked
    compact: bool


def blank_candidates(d: int, steps: int, rows: int) -> Candidates:
    """A table with `rows` rows from `CORR` on."""
    width = padded(d) | WIDTH  # an odd number of lanes spreads the rows over the cache's sets
    table = aligned(CORR + rows, width)
    table.fill(0.0)
    # Moving columns saves about steps³ operations, and costs d a step to put inputs in order.
    compact = steps * steps > 16 * d
    return Candidates(table, np.zeros(width, np.uint32), np.empty(d, np.int64), compact)


@inlined
def column_at(columns: Candidates, p: int) -> Any:
    """The column at place p, as the usual integer type: any other would compile callees twice."""
    return np.intp(columns.order[p])


@inlined
def arrange(columns: Candidates, values: Floats, row: int, live: int) -> None:
    """Copy `values`, one for each column, to their places in a row of the table."""
    out, order = columns.table[row], columns.order
    for p in range((live + WIDTH - 1) & -WIDTH):
        out[p] = values[order[p]]


@inlined
def enter_all(columns: Candidates, allowed: Floats, weight: Floats, corr: Floats) -> None:
    """Begin a problem whose targets have the correlations `corr` (targets, d)."""
    table, d = columns.table, len(allowed)
    for j in range(d):
        columns.order[j] = columns.place[j] = j
    for j in range(d):
        table[LEFT, j] = 1.0
        table[DOUBT, j] = 1.0 if allowed[j] else BARRED
        table[WEIGHT, j] = weight[j]
        table[LABEL, j] = j
    for target in range(len(corr)):
        for j in range(d):
            table[CORR + target, j] = corr[target, j]
    for j in range(d, table.shape[1]):
        table[DOUBT, j], table[CORR, j], table[LEFT, j] = BARRED, 0.0, 1.0


@inlined
def retire(columns: Candidates, p: int, last: int) -> None:
    """Drop the column at place p, and move the one at `last` there."""
    table, order = columns.table, columns.order
    for row in range(len(table)):
        table[row, np.uintp(p)] = table[row, np.uintp(last)]
    table[DOUBT, last], table[HIGH, last] = BARRED, 0.0
    columns.place[order[last]] = p
    columns.place[order[p]] = -1
    order[p] = order[last]


@inlined
def best_place(columns: Candidates, live: int, targets: int, floor: float, ols: bool) -> int:
    """The place of the best column, or -1 if no correlation stands out from rounding.

    Each score is an interval. Those that reach the highest lower end tie; the lowest index wins.
    """
    table, width = columns.table, columns.table.shape[1]
    strength = (CORR if targets == 1 else _combine_targets(table, live, targets)) * width
    best = splat(0.0)
    if ols:
        for j in range(0, live, WIDTH):
            low, high = _interval(table, strength, j, floor)
            inverse = splat(1.0) / maximum(load(table, LEFT * width + j), splat(1e-60))
            store(table, HIGH * width + j, high * high * inverse)
            best = maximum(low * absolute(low) * inverse, best)
    else:
        for j in range(0, live, WIDTH):
            low, high = _interval(table, strength, j, floor)
            weight = load(table, WEIGHT * width + j)
            store(table, HIGH * width + j, high * weight)
            best = maximum(low * weight, best)
    bar = largest(best)
    if bar <= 0.0:
        return -1
    none = first = splat(np.inf)
    for j in range(0, live, WIDTH):
        high, label = load(table, HIGH * width + j), load(table, LABEL * width + j)
        first = minimum(where_at_least(high, splat(bar), label, none), first)
    return int(columns.place[np.uintp(smallest(first))])


@inlined
def _interval(table: Floats, strength: int, j: int, floor: float) -> tuple[Any, Any]:
    """Bounds on the size of a lane's correlations. If one may be 0, so is its upper bound."""
    corr = absolute(load(table, strength + j))
    noise = splat(floor) * load(table, DOUBT * table.shape[1] + j)
    return corr - noise, where_at_least(noise, corr, splat(0.0), corr + noise)


@inlined
def _combine_targets(table: Floats, live: int, targets: int) -> int:
    for j in range(live):
        table[SCRATCH, j] = 0.0
    for target in range(targets):
        for j in range(live):
            table[SCRATCH, j] += table[CORR + target, j] ** 2
    for j in range(live):
        table[SCRATCH, j] = np.sqrt(table[SCRATCH, j])
    return SCRATCH


@inlined
def least_left(columns: Candidates, live: int) -> float:
    """The least squared orthogonal part of a column that may still be picked."""
    least = 1.0
    for j in range(live):
        if columns.table[DOUBT, j] < BARRED:
            least = min(least, columns.table[LEFT, j])
    return least
