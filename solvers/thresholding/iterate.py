"""The iterate that every thresholding solver keeps, and how it moves.

An iteration fills `target`, picks `chosen`, and calls `propose` for the move Δ that leads to
`target` on those columns. It may then `accept` the move, or try another.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.solvers.arrays import Floats, Ints
from sparsesweep.solvers.columns import correlate, mix
from sparsesweep.solvers.jit import step
from sparsesweep.solvers.lanes import WIDTH, fma, load, padded, splat, store
from sparsesweep.solvers.matrix import Columns


class Iterate(NamedTuple):
    """Vectors of length d, padded with zeros to whole lanes. The kernels keep the lists' sizes."""

    x: Floats
    gradient: Floats  #: Aᵀ(y − Ax)
    support: Ints  #: the columns of x, ascending
    target: Floats
    chosen: Ints  #: the columns of the next x, ascending
    moved: Ints  #: the columns of Δ, ascending
    delta: Floats  #: Δ's entries, in the order of `moved`
    change: Floats  #: AᵀAΔ
    image: Floats  #: (n,) room for AΔ

    @classmethod
    def blank(cls, n: int, d: int) -> "Iterate":
        x, gradient, target, delta, change = np.zeros((5, padded(d)))
        support, chosen, moved = np.zeros((3, padded(d)), np.int64)
        return cls(x, gradient, support, target, chosen, moved, delta, change, np.empty(n))


class Move(NamedTuple):
    """What `propose` found out about Δ."""

    size: int  #: of `chosen`
    moved: int  #: the size of `moved`
    length: float  #: ‖Δ‖²
    curvature: float  #: ‖AΔ‖²


@step
def add_scaled(base: Floats, factor: float, vector: Floats, out: Floats) -> None:
    """Set `out` to ``base + factor * vector``. All fill whole lanes."""
    for j in range(0, len(out), WIDTH):
        store(out, j, fma(splat(factor), load(vector, j), load(base, j)))


@step
def gram_times(columns: Columns, index: Ints, weights: Floats, image: Floats, out: Floats) -> None:
    """Set `out` to AᵀAv, where v has `weights` at `index`."""
    gram, count, width = columns.gram, len(index), len(out)
    if len(gram) == 0:
        mix(columns, index, weights, image)
        correlate(columns, image, out)
        return
    for j in range(0, width, WIDTH):
        store(out, j, splat(0.0))
    for k in range(0, count - 3, 4):
        a, b, c, d = index[k], index[k + 1], index[k + 2], index[k + 3]
        p, q, r, s = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for j in range(0, width, WIDTH):
            value = fma(splat(p), load(gram, a * width + j), load(out, j))
            value = fma(splat(q), load(gram, b * width + j), value)
            value = fma(splat(r), load(gram, c * width + j), value)
            store(out, j, fma(splat(s), load(gram, d * width + j), value))
    for k in range(count - count % 4, count):
        add_scaled(out, weights[k], gram[index[k]], out)


@step
def propose(columns: Columns, it: Iterate, size: int, new_size: int) -> Move:
    """Work out the move from x, with `size` columns, to `target` on `new_size` chosen ones."""
    old = new = count = 0
    end = len(it.x)
    while old < size or new < new_size:
        leaving = it.support[old] if old < size else end
        coming = it.chosen[new] if new < new_size else end
        j = min(leaving, coming)
        it.moved[count] = j
        it.delta[count] = (it.target[j] if j == coming else 0.0) - it.x[j]
        old, new, count = old + (j == leaving), new + (j == coming), count + 1
    gram_times(columns, it.moved[:count], it.delta, it.image, it.change)
    length = curvature = 0.0
    for k in range(count):
        length += it.delta[k] * it.delta[k]
        curvature += it.delta[k] * it.change[it.moved[k]]
    return Move(new_size, count, length, curvature)


@step
def accept(it: Iterate, move: Move) -> int:
    """Make the move last proposed, and return the new size of the support."""
    for k in range(move.moved):
        it.x[it.moved[k]] = 0.0
    for k in range(move.size):
        j = it.support[k] = it.chosen[k]
        it.x[j] = it.target[j]
    add_scaled(it.gradient, -1.0, it.change, it.gradient)
    return move.size
