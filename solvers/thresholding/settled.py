"""IHT on a support that has settled, where it is gradient descent on s columns.

Iterations are skipped only if they are proven to be uneventful: the support stays, the step passes
its test, and the run does not stop. Whatever does happen is left to IHT's own loop.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    largest,
    load,
    maximum,
    padded,
    splat,
    store,
)
from sparsesweep.solvers.thresholding.descent import Descent, Guard, coast
from sparsesweep.solvers.thresholding.gram import Gram
from sparsesweep.solvers.thresholding.groups import MOST_ROWS
from sparsesweep.solvers.thresholding.iterate import Iterate, accept, propose
from sparsesweep.solvers.thresholding.krylov import Krylov, find_modes
from sparsesweep.solvers.thresholding.leap import leap
from sparsesweep.solvers.thresholding.loop import ROUNDING, Task
from sparsesweep.solvers.thresholding.select import TIE
from sparsesweep.solvers.thresholding.vectors import add_scaled, if_non_zero, list_non_zeros, scale

#: A larger support is left to the plain loop, to keep its Gram matrix under 32 MB.
_WIDEST = 2048
#: Near rounding, a move stops being the step times the gradient.
_LEAST_TOL = 1e-13
_LONG_RUN = 100


class Room(NamedTuple):
    """Work space for `skip`."""

    gram: Floats
    order: Ints  #: 0, 1, 2, ...
    vectors: Floats
    krylov: Krylov

    @classmethod
    def blank(cls, s: int) -> "Room":
        width = padded(min(s, _WIDEST))
        gram = np.empty(width * max(width, MOST_ROWS))
        return cls(gram, np.arange(width), np.empty((4, width)), Krylov.blank(width))


@inlined
def may_skip(task: Task) -> bool:
    return 0 < task.s <= _WIDEST and len(task.losses) == 0


@inlined
def skip(
    gram: Gram, task: Task, it: Iterate, room: Room, step: float, adaptive: bool, done: int
) -> int:
    """After `done` iterations, take those that are proven uneventful; return how many."""
    s, width, vectors = task.s, task.s + -task.s % WIDTH, room.vectors
    if list_non_zeros(it.x, gram.places, gram.values) < s:
        return 0
    index, x, gradient = gram.places[:s], vectors[0, :width], vectors[1, :width]
    shift, spare = vectors[2, :width], vectors[3, :width]
    _pick(it.x, index, x)
    _pick(it.gradient, index, gradient)
    _restrict(gram, index, room.gram, spare)
    descent = Descent(room.gram, len(gram.groups), room.order[:s], step, x, gradient, shift, spare)
    guard = _guard(gram, task, it, step, adaptive)
    # A search for modes seldom succeeds otherwise, and only a long run repays its cost.
    hopeful = len(gram.groups) > 0 or s <= WIDTH or done >= _LONG_RUN
    modes, limit = find_modes(descent, room.krylov) if hopeful else 0, task.max_iter - done - 1
    if modes:
        count = leap(descent, guard, room.krylov, modes, limit)
    else:
        count = coast(descent, guard, limit)
    if count:
        scale(1.0, it.x, it.proposal)
        for k in range(s):
            it.proposal[index[k]] += shift[k]
        propose(gram, it)
        accept(it)
    return count


@inlined
def _guard(gram: Gram, task: Task, it: Iterate, step: float, adaptive: bool) -> Guard:
    outside = splat(0.0)
    for j in range(0, len(it.x), WIDTH):
        rival = if_non_zero(load(it.x, j), splat(0.0), absolute(load(it.gradient, j)))
        outside = maximum(outside, rival)
    reach = step * (1 + 4 * TIE)
    drift = reach * gram.longest if task.s < len(gram.columns.diag) else 0.0
    # A fixed step passes no test, but up to a ratio of 2 the loss falls, so it cannot diverge.
    ratio = (1 + ROUNDING if adaptive else 2.0) / step
    tol = max(task.tol, _LEAST_TOL) * (1 + 1e-6) / step
    return Guard(reach * largest(outside), drift, ratio, tol * tol)


@inlined
def _pick(vector: Floats, index: Ints, out: Floats) -> None:
    store(out, len(out) - WIDTH, splat(0.0))
    for k in range(len(index)):
        out[k] = vector[np.uint64(index[k])]


@inlined
def _restrict(gram: Gram, index: Ints, out: Floats, row: Floats) -> None:
    """Set `out` to the Gram matrix of the columns at `index`, in rows as long as `row`."""
    s, width, columns = len(index), len(row), gram.columns
    if len(columns.gram):
        for p in range(len(gram.groups) or s):
            source = gram.groups[p] if len(gram.groups) else columns.gram[index[p]]
            _pick(source, index, out[p * width : (p + 1) * width])
        return
    store(row, width - WIDTH, splat(0.0))
    for j in range(0, s * width, WIDTH):
        store(out, j, splat(0.0))
    for i in range(len(gram.image)):
        for k in range(s):
            j = index[k]
            entry = columns.data[j, i] if columns.transposed else columns.data[i, j]
            row[k] = entry * columns.scale[j]
        for p in range(s):
            line = out[p * width : (p + 1) * width]
            add_scaled(line, row[p], row, line)
