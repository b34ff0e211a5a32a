"""The greedy loop: pick the best column, take it out of the others, and repeat.

Each problem first runs on inner products alone, without a `Basis`. If it reaches a step that they
cannot be trusted with, it runs again with a `Basis`, and keeps the picks and levels before that.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Bools, Floats, Ints
from sparsesweep.solvers.greedy.ahead import EMPTY, SLOTS, Ahead, started_row
from sparsesweep.solvers.greedy.basis import (
    Basis,
    correlate_afresh,
    extend,
    orthogonalise,
    restart,
    revise_doubts,
)
from sparsesweep.solvers.greedy.candidates import (
    BARRED,
    CORR,
    DOUBT,
    LEFT,
    SCRATCH,
    Candidates,
    arrange,
    best_place,
    column_at,
    enter_all,
    least_left,
    retire,
)
from sparsesweep.solvers.greedy.cholesky import Cholesky, add_row, take_column
from sparsesweep.solvers.greedy.design import Design
from sparsesweep.solvers.greedy.triangle import Triangle, amplification, write_coefficients
from sparsesweep.solvers.linalg.jit import inlined, step
from sparsesweep.solvers.results import Estimates, Outcome

#: Below this squared orthogonal part, inner products cannot show whether a column would help.
NEARLY_DEPENDENT = 1e-4
#: ‖R⁻¹‖² is estimated by the mean squared `amplification`, undiluted beyond this many picks.
AVERAGED = 64
#: A pick is independent of the earlier ones if it stands this far above its rounding error.
MARGIN = 16.0

_CONVERGED, _EXHAUSTED = Outcome.CONVERGED.value, Outcome.EXHAUSTED.value
_UNSURE, _GO_ON = -1, -2


class Rule(NamedTuple):
    """How to pick."""

    ols: bool  #: divide each correlation by the norm of the column's orthogonal part
    weight: Floats  #: (d,) or else multiply it by this
    allowed: Floats  #: (d,) 0 for a column that must not be picked
    include: Ints  #: columns to pick first


class Problems(NamedTuple):
    """m problems with the same number of targets each."""

    corr: Floats  #: (m·targets, d)
    energy: Floats  #: (m·targets,)
    importance: Floats  #: (targets,) each one's factor, at most 1, in a problem's loss
    floor: Floats  #: (m,) the rounding error of a correlation, before any pick
    enough: Floats  #: (m,) stop at this loss; empty for no such stop
    goal: Bools  #: (m, d) stop once these are picked; empty for no such stop
    unsure: Ints  #: (m,) the picks after which a `Basis` is needed, or -1
    gains: Floats  #: (m, steps) is set to each pick's drop in the targets' summed losses


@step
def pursue(
    design: Design,
    rule: Rule,
    problems: Problems,
    levels: Ints,
    columns: Candidates,
    factor: Triangle,
    work: Cholesky | None,
    ahead: Ahead | None,
    basis: Basis | None,
    out: Estimates,
) -> int:
    """Solve every problem by `work`, or the unsure ones by `basis`. Count those left unsure."""
    targets, unsure, redone = len(problems.importance), 0, 0
    for t in range(len(problems.floor)):
        row, settled = t * targets, problems.unsure[t]
        if basis is not None and settled < 0:
            continue
        enter_all(columns, rule.allowed, rule.weight, problems.corr[row : row + targets])
        for target in range(targets):
            factor.loss[target, 0] = problems.energy[row + target]
        if basis is not None:
            restart(basis, redone * targets, factor)
            redone += 1
        picks = out.column[row, 0]
        k, outcome = _pick_all(
            design, rule, problems, t, columns, factor, work, ahead, basis, picks
        )
        if outcome == _UNSURE:
            problems.unsure[t], unsure = k, unsure + 1
        first = 0
        while first < len(levels) and levels[first] <= settled:
            first += 1
        for target in range(targets):
            _write_sizes(levels, k, outcome, picks, out, row + target)
            if len(problems.goal) == 0:
                write_coefficients(factor, target, first, out, row + target)
    return unsure


@inlined
def _pick_all(
    design: Design,
    rule: Rule,
    problems: Problems,
    t: int,
    columns: Candidates,
    factor: Triangle,
    work: Cholesky | None,
    ahead: Ahead | None,
    basis: Basis | None,
    picks: Ints,
) -> tuple[int, int]:
    """Fill `picks` for problem t. Return their number, and the outcome of any later level."""
    table, d, targets = columns.table, len(design.scale), len(factor.z)
    steps, settled, floor = problems.gains.shape[1], problems.unsure[t], problems.floor[t]
    missing = _begin(problems, t, factor, ahead)
    k, live, forced, coarsest, strain = 0, d, 0, 0.0, 0.0
    while k < steps and missing != 0:
        forced = _next_forced(rule.include, forced, columns)
        if k < settled:
            p = columns.place[picks[k]]
        elif forced < len(rule.include):
            p = columns.place[rule.include[forced]]
        else:
            p = best_place(columns, live, targets, floor, rule.ols)
            if basis is None and p < 0 and least_left(columns, live) < NEARLY_DEPENDENT:
                return k, _UNSURE
            # A loss from inner products is a difference of squares, so it blurs a small residual.
            blur = floor * floor / design.rounding * (basis is None) * (k > 0)
            outcome = _ending(problems, t, factor, k, blur, p >= 0)
            if outcome != _GO_ON:
                return k, outcome

        j, left = column_at(columns, p), table[LEFT, p]
        last = live - 1 if columns.compact else p
        if work is not None:
            take_column(work, k, p, last, factor.above[k])
        if basis is not None:
            left = orthogonalise(design, basis, j, k, factor.above[k])
        shrink = 1 / np.sqrt(max(left, 1e-100))
        growth = amplification(factor, k, shrink)
        strain += growth * growth
        if basis is None and strain > design.trust * min(k + 1, AVERAGED):
            return k, _UNSURE
        error = design.rounding + max(design.grain[j], coarsest) * np.sqrt(design.rank) / MARGIN
        if basis is not None and k >= settled and MARGIN * growth * error >= 1:
            table[DOUBT, p] = BARRED  # its orthogonal part may be nothing but rounding
            continue

        picks[k], factor.shrink[k], coarsest = j, shrink, max(design.grain[j], coarsest)
        gain = _project(columns, p, factor, k)
        if basis is not None:
            gain = extend(basis, factor, k)
        if k >= settled:
            problems.gains[t, k] = gain
        floor += np.sqrt(gain) * growth * (design.rounding + design.grain[j])
        if missing > 0 and problems.goal[t, j]:
            missing -= 1
        retire(columns, p, last)
        live -= columns.compact
        if k + 1 < steps and missing != 0:
            if work is not None:
                row, done = -1, 0
                if ahead is not None:
                    row, done = started_row(
                        design, work, ahead, columns, factor.above[k], j, k, live
                    )
                if row < 0 and columns.compact:
                    row = SCRATCH
                    arrange(columns, design.gram[j], row, live)
                sums = design.gram[j] if row < 0 else table[row]
                add_row(work, columns, factor, sums, done, k, live)
            if basis is not None:
                correlate_afresh(design, basis, columns, live)
                revise_doubts(design, basis, columns, k + 1, live, floor, rule.ols)
        k += 1
    if missing == 0:
        return k, _CONVERGED
    return k, _ending(problems, t, factor, k, 0.0, False)


@inlined
def _begin(problems: Problems, t: int, factor: Triangle, ahead: Ahead | None) -> int:
    """Forget the last problem. Return how many goal columns there are, or -1 without a goal."""
    for i in range(len(factor.probe)):
        factor.probe[i] = 0.0
    if ahead is not None:
        for slot in range(SLOTS):
            ahead.held[slot] = EMPTY
    if len(problems.goal) == 0:
        return -1
    count = 0
    for j in range(problems.goal.shape[1]):
        count += problems.goal[t, j]
    return count


@inlined
def _next_forced(include: Ints, position: int, columns: Candidates) -> int:
    """Pass over the forced columns that are picked or barred."""
    while position < len(include):
        p = columns.place[include[position]]
        if p >= 0 and columns.table[DOUBT, p] < BARRED:
            break
        position += 1
    return position


@inlined
def _ending(problems: Problems, t: int, factor: Triangle, k: int, blur: float, more: bool) -> int:
    """Why to stop after k picks, if at all. `more` says that a useful column is left."""
    if len(problems.enough):
        excess = -problems.enough[t]
        for target in range(len(problems.importance)):
            excess += problems.importance[target] * factor.loss[target, k]
        if excess <= blur:
            return _UNSURE if more and excess > -blur else _CONVERGED
    return _GO_ON if more else _EXHAUSTED


@inlined
def _project(columns: Candidates, p: int, factor: Triangle, k: int) -> float:
    """Record qₖᵀy for the pick at place p, and return the drop in the targets' summed losses."""
    gain = 0.0
    for target in range(len(factor.z)):
        factor.z[target, k] = z = columns.table[CORR + target, p] * factor.shrink[k]
        factor.loss[target, k + 1] = factor.loss[target, k] - z * z
        gain += z * z
    return gain


@inlined
def _write_sizes(levels: Ints, k: int, outcome: int, picks: Ints, out: Estimates, t: int) -> None:
    for i in range(k):
        out.column[t, 0, i] = picks[i]
    for level in range(len(levels)):
        out.size[t, level] = out.iterations[t, level] = min(k, levels[level])
        out.outcome[t, level] = _CONVERGED if levels[level] <= k else outcome
