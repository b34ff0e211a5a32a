"""What the penalised solvers share: their input, and the rule that turns a path into levels.

Kernels always work on unit-norm columns. The literal rule of ``normalize=False`` is the same
problem with the penalty of column j weighted by 1/‖aⱼ‖.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from sparsesweep.common.arrays import Floats, Ints, padded, read_only
from sparsesweep.solvers.linalg.columns import Columns
from sparsesweep.solvers.linalg.jit import part, step
from sparsesweep.solvers.linalg.lanes import WIDTH, absolute, largest, load, maximum, splat
from sparsesweep.solvers.linalg.least_squares import Factor, least_squares
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import ROUNDING_RESIDUE, Estimates, Outcome, Path

#: A coefficient under this share of ‖y‖ is a zero that rounding has disturbed.
ZERO = 1e-12
#: Breakpoints whose λ differ by less than this share are one breakpoint.
TIE = 1e-11
#: Room kept beyond the top level, for columns that enter on trial at a tie.
SPARE_COLUMNS = 8
#: The most breakpoints, for each of the min(n, d) columns that can be active. Paths take 1 to 10.
MAX_STEPS = 200
#: A matrix this small stays in the processor's cache, where a pass over it costs half or less.
CACHED_ENTRIES = 2**20

#: The type of an option, in the units of y, at which a path stops early.
Stop = Annotated[float, Field(ge=0)] | None


class Problems(NamedTuple):
    """A batch as the kernels see it."""

    columns: Columns
    weight: Floats  #: (d,) padded with zeros; the penalty on column j is λ·weight[j]
    y: Floats  #: (m, n)
    corr: Floats  #: (m, d)
    energy: Floats  #: (m,)
    rank: int  #: min(n, d)
    vector: Floats  #: (n,) scratch


class Output(NamedTuple):
    """The levels asked for, and where the kernels put each one's point."""

    levels: Ints
    estimates: Estimates
    penalty: Floats  #: (m, L)
    stop: Floats  #: (m,) the λ at which each path ends


class Point(NamedTuple):
    """A point of a path: the first `size` entries of arrays with room to spare, and its λ."""

    column: Ints
    coef: Floats
    size: int
    penalty: float

    @classmethod
    def blank(cls, room: int) -> Point:
        """x = 0, with room for this many columns."""
        return cls(np.zeros(room, np.int64), np.zeros(room), 0, np.inf)


def in_units(batch: Batch, value: float) -> Floats:
    """(m,) An option in the units of the user's y, for each problem as it is solved."""
    if batch.unit is None:
        return np.array([value] * len(batch), np.float64)
    with np.errstate(over="ignore", under="ignore"):
        return value / batch.unit


def prepare(
    batch: Batch, levels: Ints, normalize: bool, penalty: float | None, rows_a_pass: int = 1
) -> tuple[Problems, Output, Path]:
    """The kernels' input and output, and the path that shows that output.

    Without a Gram matrix, the kernel gets `rows_a_pass` useful rows of it from each pass over A.
    """
    n, d = batch.matrix.A.shape
    width = min(int(levels.max(initial=0)), n, d)
    weight = np.zeros(padded(d))
    weight[:d] = 1.0 if normalize else batch.matrix.scale
    passes = batch.problems * (width + 1) / rows_a_pass
    columns = batch.matrix.columns(passes / 2 if n * d <= CACHED_ENTRIES else passes, lazily=True)
    y = read_only(np.ascontiguousarray(batch.y))
    problems = Problems(columns, weight, y, batch.corr, batch.energy, min(n, d), np.empty(n))
    path = Path.blank(batch, levels, width, residue=ROUNDING_RESIDUE)
    stop = in_units(batch, penalty or 0.0)
    output = Output(levels, path.estimates, np.zeros(path.estimates.size.shape), stop)
    path.extras["penalty"] = output.penalty
    return problems, output, path


def follow_all(
    follow: Callable[..., int], blank: Callable[..., Any], problems: Problems, output: Output
) -> None:
    """Run a homotopy on every problem, with more room whenever a tie outgrows its work space.

    `follow(problems, output, work, first)` solves the problems from `first` on, and returns the
    first for which `work` had no room.
    """
    (count, d), n = problems.corr.shape, len(problems.vector)
    done, room = 0, int(output.levels.max(initial=0)) + SPARE_COLUMNS
    while done < count:
        done = follow(problems, output, blank(min(room, problems.rank + 1), n, d), done)
        room *= 2


@part
def first_penalty(problems: Problems, t: int) -> float:
    """The λ at which the first column enters."""
    corr, top = problems.corr[t], splat(0.0)
    for j in range(0, len(corr) & -WIDTH, WIDTH):
        top = maximum(absolute(load(corr, j)) / load(problems.weight, j), top)
    lam: float = largest(top)
    for j in range(len(corr) & -WIDTH, len(corr)):
        lam = max(lam, abs(corr[j]) / problems.weight[j])
    return lam


@part
def close_levels(output: Output, t: int, level: int, point: Point, grown: int, steps: int) -> int:
    """The stopping rule: a level takes the last point before the support first exceeds it.

    Just after `point` the support has `grown` columns. `level` is the index of the first level
    still open, and the new one is returned. A path stops once none is open.
    """
    while level < len(output.levels) and output.levels[level] < grown:
        _record(output, t, level, point, steps, Outcome.CONVERGED.value)
        level += 1
    return level


@part
def close_rest(output: Output, t: int, level: int, point: Point, steps: int) -> None:
    """Give every open level the last point: the path's end, or else where it gave up."""
    gave_up = point.penalty > output.stop[t]
    for rest in range(level, len(output.levels)):
        short = point.size < output.levels[rest] and not point.penalty
        ended = Outcome.EXHAUSTED.value if short else Outcome.CONVERGED.value
        _record(output, t, rest, point, steps, Outcome.MAX_ITER.value if gave_up else ended)


@part
def _record(output: Output, t: int, level: int, point: Point, steps: int, outcome: int) -> None:
    found = output.estimates
    for i in range(point.size):
        found.column[t, level, i], found.coef[t, level, i] = point.column[i], point.coef[i]
    found.size[t, level], output.penalty[t, level] = point.size, point.penalty
    found.iterations[t, level], found.outcome[t, level] = steps, outcome


def refit_ends(problems: Problems, output: Output) -> None:
    """Refit the points at λ = 0: they are least-squares fits, which AᵀA alone gives poorly."""
    if not output.penalty[:, : len(output.levels)].all():
        width = output.estimates.coef.shape[2]
        _refit_ends(problems, output, Factor.blank(width), Point.blank(width))


@step
def _refit_ends(problems: Problems, output: Output, factor: Factor, end: Point) -> None:
    found, last = output.estimates, len(output.levels) - 1
    for t in range(len(problems.energy)):
        level = last + 1
        while level > 0 and output.penalty[t, level - 1] == 0:
            level -= 1
        if level > last:
            continue
        index, size = found.column[t, last, : found.size[t, last]], np.intp(0)
        least_squares(problems.columns, problems.y[t], problems.corr[t], index, factor, end.coef)
        for i in range(len(index)):
            end.column[size], end.coef[size] = index[i], end.coef[i]
            size += abs(end.coef[i]) > ZERO * np.sqrt(problems.energy[t])
        point = Point(end.column, end.coef, int(size), 0.0)
        close_rest(output, t, level, point, found.iterations[t, last])
