"""Hard thresholding: which entries of a vector are the s largest."""

import numpy as np

from sparsesweep.solvers.arrays import Floats, Ints
from sparsesweep.solvers.jit import step
from sparsesweep.solvers.lanes import WIDTH, absolute, largest, load

#: Magnitudes within this share of each other are a tie.
TIE = 1e-10
_LEAST = float(np.finfo(np.float64).tiny)


@step
def select(values: Floats, s: int, guess: Ints, out: Ints, spare: Floats) -> int:
    """Put in `out`, ascending, the places of the s largest non-zero magnitudes; return the count.

    The lowest index wins a tie. `values` fills whole lanes, and `out` and `spare` are as long.
    A good `guess` (any distinct places) saves time, and never changes the answer.
    """
    if s == 0:
        return 0
    # The smallest of any s entries is at most the s-th largest of all.
    floor = np.inf if len(guess) >= s else 0.0
    for j in guess:
        floor = min(floor, abs(values[j]))
    floor = max(floor * (1 - TIE), _LEAST)
    count = 0
    for start in range(0, len(values), WIDTH):
        if largest(absolute(load(values, start))) >= floor:
            for j in range(start, start + WIDTH):
                out[count] = j
                count += abs(values[j]) >= floor
    return count if count <= s else _narrow(values, s, count, out, spare)


@step
def _narrow(values: Floats, s: int, count: int, out: Ints, spare: Floats) -> int:
    """Cut the `count` candidates in `out` down to s."""
    for k in range(count):
        spare[k] = abs(values[out[k]])
    cut = _ranked(spare, count, count - s)
    above, below = cut * (1 + TIE), cut * (1 - TIE)
    room_for_ties = s
    for k in range(count):
        room_for_ties -= spare[k] > above
    kept = 0
    for k in range(count):
        magnitude = abs(values[out[k]])
        tied = (below <= magnitude) & (magnitude <= above) & (room_for_ties > 0)
        room_for_ties -= tied
        out[kept] = out[k]
        kept += tied | (magnitude > above)
    return kept


@step
def _ranked(values: Floats, count: int, rank: int) -> float:
    """The entry that sorting ``values[:count]`` would put at `rank`, by Hoare's selection."""
    low, high = 0, count - 1
    while low < high:
        pivot, i, j = values[rank], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if j < rank:
            low = i
        if rank < i:
            high = j
    return float(values[rank])
