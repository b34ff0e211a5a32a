"""At λ = 0 a path's point is a least-squares fit, which the Gram matrix alone gives poorly."""

import numpy as np

from sparsesweep.solvers.linalg.jit import step
from sparsesweep.solvers.linalg.least_squares import Factor, least_squares
from sparsesweep.solvers.penalised.trail import (
    ZERO,
    Point,
    Problems,
    Trail,
    blank_point,
    record_rest,
)


def polish_ends(problems: Problems, trail: Trail) -> None:
    """Refit, accurately, each level at which a path has ended."""
    if not trail.penalty[:, : len(trail.levels)].all():
        width = trail.out.coef.shape[2]
        _polish(problems, trail, Factor.blank(width), blank_point(width))


@step
def _polish(problems: Problems, trail: Trail, factor: Factor, point: Point) -> None:
    out, last = trail.out, len(trail.levels) - 1
    for t in range(len(problems.energy)):
        level = last + 1
        while level > 0 and trail.penalty[t, level - 1] == 0:
            level -= 1
        if level > last:
            continue
        index, size = out.column[t, last, : out.size[t, last]], int(np.int64(0))
        least_squares(problems.columns, problems.y[t], problems.corr[t], index, factor, point.coef)
        for i in range(len(index)):
            point.column[size], point.coef[size] = index[i], point.coef[i]
            size += abs(point.coef[i]) > ZERO * np.sqrt(problems.energy[t])
        record_rest(trail, t, level, point, size, 0.0, out.iterations[t, last])
