"""A simplex basis of the Dantzig selector's linear programme.

It pairs k columns I, whose coefficients are not zero, with k constraints J that are tight, and
keeps the inverse of G[J, I]. Every pivot is one exchange of a column: a constraint that tightens
first comes in beside its slack variable, and one that loosens goes out beside its own.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.jit import part
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, padded, splat, total
from sparsesweep.solvers.penalised.rows import (
    add_multiple,
    copy_line,
    gram_row,
    row_stack,
    subtract_rows,
)
from sparsesweep.solvers.penalised.trail import Problems


class Side(NamedTuple):
    """The columns I or the constraints J."""

    column: Ints
    sign: Floats
    rows: Floats  #: their rows of the Gram matrix


class Basis(NamedTuple):
    """Room for one basis."""

    free: Side
    tight: Side
    inverse: Floats  #: a row for each of I, a column for each of J; zero beyond k
    given: Floats  #: scratch: a vector on J
    solved: Floats  #: scratch: a vector on I


def blank_basis(room: int, d: int) -> Basis:
    """A basis of at most `room` columns out of d."""
    free, tight = (Side(np.zeros(room, np.int64), np.zeros(room), row_stack(room, d)) for _ in "IJ")
    return Basis(free, tight, row_stack(room, room), *np.zeros((2, padded(room))))


@part
def solve(basis: Basis, k: int, line: Floats) -> None:
    """Set `solved` to G[J, I]⁻¹ times the entries of `line` at J."""
    for i in range(k):
        basis.given[i] = line[basis.tight.column[i]]
    for i in range(k):
        value, row = splat(0.0), i * basis.inverse.shape[1]
        for at in range(0, k, WIDTH):
            value = fma(load(basis.inverse, row + at), load(basis.given, at), value)
        basis.solved[i] = total(value)


@part
def put(problems: Problems, side: Side, slot: int, j: int, sign: float) -> None:
    """Put column or constraint j in a slot."""
    side.column[slot], side.sign[slot] = j, sign
    gram_row(problems, j, side.rows[slot])


@part
def border(basis: Basis, k: int) -> None:
    """Extend the inverse by the constraint in slot k and its slack variable."""
    for i in range(k):
        basis.solved[i] = basis.tight.rows[k, basis.free.column[i]]
    subtract_rows(basis.inverse[k, : k + -k % WIDTH], basis.inverse, basis.solved, k)
    basis.inverse[k, k] = 1.0


@part
def exchange(basis: Basis, k: int, slot: int) -> None:
    """Update the inverse for a new column in `slot`, whose image under it is in `solved`."""
    pivot = basis.inverse[slot, : k + -k % WIDTH]
    for i in range(k):
        pivot[i] /= basis.solved[slot]
    for i in range(k):
        if i != slot:
            add_multiple(basis.inverse[i, : len(pivot)], -basis.solved[i], pivot)


@part
def loosen(basis: Basis, k: int, slot: int, constraint: int) -> None:
    """Remove the column in `slot`, and the constraint in the slot `constraint`."""
    inverse, last = basis.inverse, k - 1
    for i in range(k):
        basis.solved[i] = inverse[i, constraint]
    exchange(basis, k, slot)
    copy_line(inverse[slot], inverse[last])
    inverse[last] = 0.0
    for i in range(last):
        inverse[i, constraint] = inverse[i, last]
        inverse[i, last] = 0.0
    _move(basis.free, last, slot)
    _move(basis.tight, last, constraint)


@part
def _move(side: Side, source: int, target: int) -> None:
    side.column[target], side.sign[target] = side.column[source], side.sign[source]
    copy_line(side.rows[target], side.rows[source])


@part
def reinvert(basis: Basis, k: int) -> None:
    """Rebuild the inverse, free of its updates' errors, by Gauss–Jordan with partial pivoting."""
    inverse, solved = basis.inverse, basis.solved
    for i in range(k):
        inverse[i] = 0.0
        inverse[i, i] = 1.0
    for slot in range(k):
        solve(basis, k, basis.free.rows[slot])
        best = slot
        for i in range(slot, k):
            if abs(solved[i]) > abs(solved[best]):
                best = i
        solved[slot], solved[best] = solved[best], solved[slot]
        for i in range(k):
            inverse[slot, i], inverse[best, i] = inverse[best, i], inverse[slot, i]
        exchange(basis, k, slot)
