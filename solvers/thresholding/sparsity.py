"""Supports of vectors that are padded to whole lanes, and the hard thresholding operator Pₛ."""

from typing import Any

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    load,
    minimum,
    smallest,
    splat,
    store,
    total,
    where_at_least,
)
from sparsesweep.solvers.structure import TIE


@jit.inlined
def if_non_zero(test: Any, yes: Any, no: Any) -> Any:
    """Lanes that are `yes` where `test` is not 0, and `no` elsewhere."""
    return where_at_least(splat(0.0), absolute(test), no, yes)


@jit.part
def list_non_zeros(vector: Floats, index: Ints, values: Floats) -> int:
    """Put the places of the non-zeros in `index`, and them in `values`; return their number."""
    count = 0
    for start in range(0, len(vector), WIDTH):
        if total(absolute(load(vector, start))) != 0:
            for lane in range(WIDTH):
                j, k = np.uint64(start + lane), np.uint64(count)
                index[k], values[k] = j, vector[j]
                count += vector[j] != 0
    return count


@jit.part
def keep_largest(
    values: Floats, s: int, guess: Floats, out: Floats, index: Ints, spare: Floats
) -> None:
    """Set `out` to `values`, with all but the s largest magnitudes made 0.

    The lowest index wins a tie. A `guess` with s non-zeros in about the right places saves time,
    and never changes the answer.
    """
    zero, one = splat(0.0), splat(1.0)
    least, guessed, passed = splat(np.inf), zero, zero
    for j in range(0, len(out), WIDTH):
        there = load(guess, j)
        least = if_non_zero(there, minimum(least, absolute(load(values, j))), least)
        guessed = guessed + if_non_zero(there, one, zero)
    # The smallest of any s entries is at most the s-th largest of all.
    floor = splat(smallest(least) * (1 - TIE) if total(guessed) >= s else 0.0)
    for j in range(0, len(out), WIDTH):
        value = where_at_least(absolute(load(values, j)), floor, load(values, j), zero)
        store(out, j, value)
        passed = passed + if_non_zero(value, one, zero)
    if total(passed) > s:
        _narrow(out, s, index, spare)


@jit.inlined
def _narrow(values: Floats, s: int, index: Ints, spare: Floats) -> None:
    """Cut the non-zeros of `values` down to s."""
    count = list_non_zeros(values, index, spare)
    for k in range(count):
        spare[k] = abs(spare[k])
    cut = _ranked(spare, count, count - s) if s else np.inf
    above, below = cut * (1 + TIE), cut * (1 - TIE)
    places_left = s
    for k in range(count):
        places_left -= spare[k] > above
    for k in range(count):
        value = values[index[k]]
        tied = (below <= abs(value)) & (abs(value) <= above) & (places_left > 0)
        places_left -= tied
        values[index[k]] = value if tied | (abs(value) > above) else 0.0


@jit.inlined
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
