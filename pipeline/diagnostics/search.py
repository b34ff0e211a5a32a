"""Look for the s columns with the most extreme eigenvalue. Whatever is found is a proof one way.

`sign` is 1 for the smallest eigenvalue and −1 for the largest: both minimise over sign·AᵀA.
"""

import numpy as np

from sparsesweep.common.arrays import EPS, Floats, Ints
from sparsesweep.pipeline.diagnostics.geometry import Geometry

_MOST_STARTS = 24
_MOST_SWAPS = 60


def search(geometry: Geometry, s: int, sign: int, seed: Ints, effort: float) -> Ints:
    """The best of several local searches. One starts from the columns `seed`, if there are any."""
    step_cost = s * geometry.d * (s + (20 if geometry.holds_gram else geometry.n)) + 30 * s**3
    count = int(np.clip(effort * 2e8 / step_cost, 1, _MOST_STARTS * max(effort, 1)))
    starts = [seed] if len(seed) else []
    if count > 1 or s < 3 or not starts:
        starts += _starts(geometry, s, sign, count)
    found = [improve(geometry, s, sign, start) for start in starts]
    return min(found, key=lambda columns: _eigen(geometry, columns, sign)[0][0])


def improve(geometry: Geometry, s: int, sign: int, columns: Ints) -> Ints:
    """Grow `columns` to s greedily, then swap batches of them for as long as that helps."""
    while len(columns) < s:
        columns = _grown(geometry, columns, sign, min(1 + len(columns) // 4, s - len(columns)))
    best = _eigen(geometry, columns, sign)[0][0]
    batch = min(1 + s // 8, geometry.d - s)
    for _ in range(_MOST_SWAPS if s < 200 else 4):
        if not batch:
            break
        trial = _shrunk(geometry, _grown(geometry, columns, sign, batch), sign, s)
        value = _eigen(geometry, trial, sign)[0][0]
        if value < best - 1e-12 * abs(best):
            best, columns = value, trial
        else:
            batch //= 2
    return np.sort(columns)


def _starts(geometry: Geometry, s: int, sign: int, count: int) -> list[Ints]:
    """The most extreme column, the closest pair, and then the columns with the most close ones."""
    largest = geometry.neighbours[0]
    crowded = np.argsort(-(largest[:, : s - 1] ** 2).sum(axis=1), kind="stable")
    firsts = [(sign * geometry.diagonal).argmin(), largest[:, 0].argmax(), *crowded[: count - 1]]
    return [np.array([first], np.int64) for first in dict.fromkeys(firsts)]


def _eigen(geometry: Geometry, columns: Ints, sign: int) -> tuple[Floats, Floats]:
    block = geometry.A[:, columns]
    return np.linalg.eigh(sign * (block.T @ block))


def _inverse_gaps(geometry: Geometry, values: Floats) -> Floats:
    gaps: Floats = np.maximum(values[1:] - values[0], EPS * geometry.diagonal.max())
    return 1 / gaps


def _grown(geometry: Geometry, columns: Ints, sign: int, count: int) -> Ints:
    """Add the columns that promise to lower the least eigenvalue most."""
    rows = geometry.gram_rows(columns)
    values, vectors = np.linalg.eigh(sign * rows[:, columns])
    coupling = (vectors.T @ rows) ** 2
    # Eliminating the other eigenvectors leaves a 2×2 problem for each new column.
    gap = sign * geometry.diagonal - values[0] - _inverse_gaps(geometry, values) @ coupling[1:]
    drop = np.sqrt(gap**2 + 4 * coupling[0]) - gap
    drop[columns] = -np.inf
    return np.concatenate([columns, np.argpartition(-drop, count - 1)[:count]])


def _shrunk(geometry: Geometry, columns: Ints, sign: int, s: int) -> Ints:
    """Keep the s columns whose loss would raise the least eigenvalue most, to first order."""
    values, vectors = _eigen(geometry, columns, sign)
    others = vectors[:, 1:] ** 2 @ _inverse_gaps(geometry, values)
    return columns[np.argsort(-np.arctan2(vectors[:, 0] ** 2, others * np.ptp(values)))[:s]]
