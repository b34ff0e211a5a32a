"""Projecting the next few columns likely to enter in the same pass as the one that does.

A pass over a large tableau is bound by memory, so it serves four columns for little more than
the price of one. Most of the guesses do enter soon, and then need only the rows added since.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.jit import part
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, largest, load, splat, store
from sparsesweep.solvers.penalised.rows import row_stack
from sparsesweep.solvers.penalised.segment import Segment

GUESSES = 4
#: A tableau with fewer entries than this is read from the nearest caches, and gains nothing.
WORTH_ENTRIES = 12_000
#: Rows read together: few enough for the processor to prefetch them all.
_TILE = 8


class Lookahead(NamedTuple):
    """The guesses, and their rows so far."""

    column: Ints
    breaks: Floats  #: where each is due to enter
    lines: Floats
    weights: Floats  #: (rows, GUESSES)
    done: Ints  #: (1,) how many rows have been subtracted; 0 if the lines are out of date


def blank_lookahead(room: int, d: int) -> Lookahead:
    """For a tableau of `room` rows."""
    column, done = np.zeros(GUESSES, np.int64), np.zeros(1, np.int64)
    weights = np.zeros((room, GUESSES))
    return Lookahead(column, np.zeros(GUESSES), row_stack(GUESSES, d), weights, done)


@part
def guess(ahead: Lookahead, segment: Segment, j: int) -> None:
    """Choose column j, and the inactive columns whose breakpoints come next."""
    column, breaks = ahead.column, ahead.breaks
    for slot in range(GUESSES):
        column[slot], breaks[slot] = j, 0.0
    for at in range(0, len(segment.breaks), WIDTH):
        if largest(load(segment.breaks, at)) <= breaks[-1]:
            continue
        for other in range(at, at + WIDTH):
            due, slot = segment.breaks[other], GUESSES - 1
            if due > breaks[slot] and other != j and segment.sign[other] == 0:
                while slot > 1 and due > breaks[slot - 1]:
                    column[slot], breaks[slot] = column[slot - 1], breaks[slot - 1]
                    slot -= 1
                column[slot], breaks[slot] = other, due


@part
def subtract_from_guesses(ahead: Lookahead, rows: Floats, k: int, width: int) -> None:
    """Subtract from each guess's line the first k rows, weighted by their entries at it."""
    lines, weights, stride = ahead.lines, ahead.weights, rows.shape[1]
    for i in range(k):
        for slot in range(GUESSES):
            weights[i, slot] = -rows[i, ahead.column[slot]]
    for top in range(0, k, _TILE):
        for at in range(0, width, WIDTH):
            a, b = load(lines, at), load(lines, stride + at)
            c, d = load(lines, 2 * stride + at), load(lines, 3 * stride + at)
            for i in range(np.uint64(top), np.uint64(min(top + _TILE, k))):
                row = load(rows, np.int64(i) * stride + at)
                a, b = fma(splat(weights[i, 0]), row, a), fma(splat(weights[i, 1]), row, b)
                c, d = fma(splat(weights[i, 2]), row, c), fma(splat(weights[i, 3]), row, d)
            store(lines, at, a)
            store(lines, stride + at, b)
            store(lines, 2 * stride + at, c)
            store(lines, 3 * stride + at, d)
    ahead.done[0] = k
