"""What the penalised solvers share: the problem, and the rule that turns a path into levels.

Kernels always work on unit-norm columns. The literal rule of ``normalize=False`` is the same
problem with the penalty of column j weighted by 1/‖aⱼ‖.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints, read_only
from sparsesweep.solvers.linalg.jit import part
from sparsesweep.solvers.linalg.lanes import padded
from sparsesweep.solvers.problem import Batch, Columns
from sparsesweep.solvers.results import Estimates, Outcome, Path

#: A coefficient under this share of ‖y‖ is a zero that rounding has disturbed.
ZERO = 1e-12
#: Breakpoints whose λ differ by less than this share are one breakpoint.
TIE = 1e-11
#: Rows kept beyond the top level, for columns that enter on trial at a tie.
SPARE_ROWS = 8
#: The most breakpoints, for each of the min(n, d) columns that can be active. Paths take 1 to 10.
MAX_STEPS = 200


class Problems(NamedTuple):
    """A batch as the kernels see it."""

    columns: Columns
    weight: Floats  #: (d,) padded with zeros; the penalty on column j is λ·weight[j]
    y: Floats  #: (m, n)
    corr: Floats  #: (m, d)
    energy: Floats  #: (m,)
    rank: int  #: min(n, d)
    vector: Floats  #: (n,) scratch


class Trail(NamedTuple):
    """Where the kernels put the path's point for each level."""

    levels: Ints
    out: Estimates
    penalty: Floats  #: (m, L) λ of each point


class Point(NamedTuple):
    """A sparse estimate, in arrays with room to spare."""

    column: Ints
    coef: Floats


def blank_point(room: int) -> Point:
    """A point with room for this many columns."""
    return Point(np.zeros(room, np.int64), np.zeros(room))


def prepare(batch: Batch, levels: Ints, normalize: bool) -> tuple[Problems, Trail, Path]:
    """The kernels' input and output, and the path that shows that output."""
    n, d = batch.matrix.A.shape
    width = min(int(levels.max(initial=0)), n, d)
    weight = np.zeros(padded(d))
    weight[:d] = 1.0 if normalize else batch.matrix.scale
    columns = batch.matrix.columns(passes=batch.problems * (width + 1))
    y = read_only(np.ascontiguousarray(batch.y))
    problems = Problems(columns, weight, y, batch.corr, batch.energy, min(n, d), np.empty(n))
    path = Path.blank(batch, levels, width)
    trail = Trail(levels, path.estimates, np.zeros(path.estimates.size.shape))
    return problems, trail, replace(path, extras={"penalty": trail.penalty})


def follow_all(
    follow: Callable[..., int], blank: Callable[..., Any], problems: Problems, trail: Trail
) -> None:
    """Run a homotopy on every problem, with more room whenever a tie outgrows its work space.

    `follow(problems, trail, work, first)` solves some problems from `first` on, and returns the
    next one to do. That is `first` again if there was no room.
    """
    (count, d), n = problems.corr.shape, len(problems.vector)
    done, room = 0, int(trail.levels.max(initial=0)) + SPARE_ROWS
    while done < count:
        work, before = blank(min(room, problems.rank + 1), n, d), -1
        while before < done < count:
            before, done = done, follow(problems, trail, work, done)
        room *= 2


@part
def above_path(problems: Problems, t: int) -> float:
    """Twice the λ at which the first column enters."""
    lam = 0.0
    for j in range(problems.corr.shape[1]):
        lam = max(lam, 2 * abs(problems.corr[t, j]) / problems.weight[j])
    return lam


@part
def record(
    trail: Trail, t: int, level: int, point: Point, size: int, lam: float, steps: int, outcome: int
) -> None:
    """Give problem t this point at the level whose index is `level`."""
    out = trail.out
    for i in range(size):
        out.column[t, level, i], out.coef[t, level, i] = point.column[i], point.coef[i]
    out.size[t, level], out.iterations[t, level], trail.penalty[t, level] = size, steps, lam
    out.outcome[t, level] = outcome


@part
def record_below(
    trail: Trail, t: int, level: int, bound: int, point: Point, size: int, lam: float, steps: int
) -> int:
    """The support grows to `bound` after this point, so it answers every open level under that.

    Returns the first level still open.
    """
    while level < len(trail.levels) and trail.levels[level] < bound:
        record(trail, t, level, point, size, lam, steps, Outcome.CONVERGED.value)
        level += 1
    return level


@part
def record_rest(
    trail: Trail, t: int, level: int, point: Point, size: int, lam: float, steps: int
) -> None:
    """Give every open level the last point: the path's end if λ is 0, else where it gave up."""
    for rest in range(level, len(trail.levels)):
        outcome = Outcome.EXHAUSTED.value if size < trail.levels[rest] else Outcome.CONVERGED.value
        record(trail, t, rest, point, size, lam, steps, Outcome.MAX_ITER.value if lam else outcome)
