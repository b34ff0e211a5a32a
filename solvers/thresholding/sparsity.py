"""Supports of vectors that are padded to whole lanes, and the hard thresholding operator Pₛ."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    bits_at_least,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    total,
    where_at_least,
)
from sparsesweep.solvers.structure import TIE

#: So few entries too many are dropped one by one.
_FEW = 4
_EVERY_LANE = 2**WIDTH - 1


@jit.inlined
def if_non_zero(test: Any, yes: Any, no: Any) -> Any:
    """Lanes that are `yes` where `test` is not 0, and `no` elsewhere."""
    return where_at_least(splat(0.0), absolute(test), no, yes)


@jit.part
def list_non_zeros(vector: Floats, index: Ints, values: Floats) -> int:
    """Put the places of the non-zeros in `index`, and them in `values`; return their number."""
    count = np.uintp(0)
    for top in range(0, len(vector), 64):
        bits = 0
        for at in range(top, min(top + 64, len(vector)), WIDTH):
            zeros = bits_at_least(splat(0.0), absolute(load(vector, at)))
            bits |= (zeros ^ _EVERY_LANE) << (at - top)
        while bits:
            j, bits = top + trailing_zeros(bits), bits & (bits - 1)
            index[count], values[count] = j, vector[np.uintp(j)]
            count += np.uintp(1)
    return int(np.intp(count))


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
    for k in range(count, count + -count % WIDTH):
        spare[k] = 0.0
    cut = _ranked(spare, count, s) if s else np.inf
    above, below = cut * (1 + TIE), cut * (1 - TIE)
    if not s or _split(spare, count, below)[0] == s:  # there is no tie
        for j in range(0, len(values), WIDTH):
            value = load(values, j)
            store(values, j, where_at_least(absolute(value), splat(below), value, splat(0.0)))
        return
    places_left = s
    for k in range(count):
        places_left -= abs(spare[k]) > above
    for k in range(count):
        tied = (below <= abs(spare[k])) & (abs(spare[k]) <= above) & (places_left > 0)
        places_left -= tied
        values[index[k]] = spare[k] if tied | (abs(spare[k]) > above) else 0.0


@jit.inlined
def _ranked(values: Floats, count: int, s: int) -> float:
    """The s-th largest magnitude, by bisection. Quickselect loses more to mispredicted branches."""
    passed, low, _ = _split(values, count, 5e-324)
    high = _split(values, count, np.inf)[2]
    while passed > s and low < high:
        pivot = low * (1 + 1e-15) if passed - s <= _FEW else np.sqrt(low) * np.sqrt(high)
        more, over, under = _split(values, count, pivot if low < pivot <= high else high)
        if more >= s:
            passed, low = more, over
        else:
            high = under
    return low


@jit.inlined
def _split(values: Floats, count: int, pivot: float) -> tuple[float, float, float]:
    """How many magnitudes are at least `pivot`, the least of them, and the greatest of the rest."""
    zero = passed = under = splat(0.0)
    over, bar = splat(np.inf), splat(pivot)
    for j in range(0, count, WIDTH):
        size = absolute(load(values, j))
        passed = passed + where_at_least(size, bar, splat(1.0), zero)
        over = minimum(over, where_at_least(size, bar, size, splat(np.inf)))
        under = maximum(under, where_at_least(size, bar, zero, size))
    return total(passed), smallest(over), largest(under)
