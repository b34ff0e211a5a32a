"""Column means and spreads, right even where a mean dwarfs its spread."""

import numpy as np

from sparsesweep.common.arrays import EPS, Floats, read_only
from sparsesweep.solvers.linalg.jit import step
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, splat, total


def moments(A: Floats) -> tuple[Floats, Floats]:
    """Each column's mean, and its squared norm once centred: 0 if only rounding is left."""
    transposed = A.flags.f_contiguous
    data = read_only(A.T if transposed else np.ascontiguousarray(A))
    mean, sums, squares = np.zeros((3, A.shape[1]))
    _moments(data, transposed, mean, sums, squares)
    return mean, squares


@step
def _moments(data: Floats, transposed: bool, mean: Floats, sums: Floats, squares: Floats) -> None:
    n = data.size // len(mean)
    for _ in range(2):  # the second round measures from the first one's mean, and corrects it
        for j in range(len(mean)):
            sums[j] = squares[j] = 0.0
        if transposed:
            for j in range(len(mean)):
                sums[j], squares[j] = _deviations(data[j], mean[j])
        else:
            for i in range(n):
                for j in range(len(mean)):
                    deviation = data[i, j] - mean[j]
                    sums[j] += deviation
                    squares[j] += deviation * deviation
        for j in range(len(mean)):
            mean[j] += sums[j] / n
    for j in range(len(mean)):
        centred = squares[j] - sums[j] ** 2 / n
        squares[j] = centred if centred > n * (4 * EPS * mean[j]) ** 2 else 0.0


@step
def _deviations(column: Floats, mean: float) -> tuple[float, float]:
    whole = len(column) & -WIDTH
    lane_sums = lane_squares = splat(0.0)
    for i in range(0, whole, WIDTH):
        lanes = load(column, i) - splat(mean)
        lane_sums, lane_squares = lane_sums + lanes, fma(lanes, lanes, lane_squares)
    sums, squares = total(lane_sums), total(lane_squares)
    for i in range(whole, len(column)):
        sums, squares = sums + (column[i] - mean), squares + (column[i] - mean) ** 2
    return sums, squares
