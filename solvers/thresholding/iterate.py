"""The iterate that every thresholding solver keeps, and how it moves.

An iteration fills `proposal`, and calls `propose` to learn about the move Δ that leads there. It
may then `accept` the move, or try another.
"""

from typing import NamedTuple

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import WIDTH, absolute, load, padded, splat, store, total
from sparsesweep.solvers.linalg.vectors import axpy, dot, zero_rows
from sparsesweep.solvers.thresholding.gram import Gram, times
from sparsesweep.solvers.thresholding.sparsity import if_non_zero, keep_largest


class Iterate(NamedTuple):
    """Vectors of length d, padded with zeros to whole lanes. A support is where one is not 0."""

    corr: Floats  #: Aᵀy
    x: Floats
    gradient: Floats  #: Aᵀ(y − Ax)
    target: Floats  #: the next x before thresholding
    proposal: Floats  #: the next x
    delta: Floats  #: Δ
    change: Floats  #: AᵀAΔ

    @classmethod
    def blank(cls, d: int) -> Iterate:
        return cls(*zero_rows(len(cls._fields), d)[:, : padded(d)])


@jit.inlined
def threshold(gram: Gram, it: Iterate, s: int) -> None:
    """Set `proposal` to the s largest entries of `target`."""
    keep_largest(it.target, s, it.x, it.proposal, gram.places, gram.values)


@jit.inlined
def propose(gram: Gram, it: Iterate) -> tuple[float, float]:
    """Work out the move to `proposal`, and return ‖Δ‖² and ‖AΔ‖²."""
    axpy(-1.0, it.x, it.proposal, it.delta)
    times(gram, it.delta, it.change)
    return dot(it.delta, it.delta), dot(it.delta, it.change)


@jit.inlined
def accept(it: Iterate) -> None:
    """Make the move last proposed."""
    for j in range(0, len(it.x), WIDTH):
        store(it.x, j, load(it.proposal, j))
        store(it.gradient, j, load(it.gradient, j) - load(it.change, j))


@jit.inlined
def exchanged(it: Iterate) -> tuple[bool, bool]:
    """Whether `proposal` brings a column into the support, and whether it takes one out."""
    zero = entering = leaving = splat(0.0)
    for j in range(0, len(it.x), WIDTH):
        old, new = load(it.x, j), load(it.proposal, j)
        entering = entering + if_non_zero(old, zero, absolute(new))
        leaving = leaving + if_non_zero(new, zero, absolute(old))
    return total(entering) > 0, total(leaving) > 0
