"""A direct call: check the user's arrays, solve in pieces, and gather the fits."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.gather import Fields, gather
from sparsesweep.solvers.inputs import checked_arrays, checked_levels, safe_matrix, units
from sparsesweep.solvers.lanes import padded
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Fit

if TYPE_CHECKING:
    from sparsesweep.solvers.api import Solver

#: A piece is large enough for a fast product with A, and small in memory and in time.
PIECE_PROBLEMS = 256
#: Problems with few columns come this many columns to a piece, to repay the interpreter's work.
PIECE_COLUMNS = 2**16
PIECE_ENTRIES = 2**22
PIECE_SECONDS = 0.25
#: A shorter job does not repay starting threads.
THREADED_SECONDS = 0.03
_NUMBERS = ("iterations", "intercept", "penalty")


def solve_directly(
    solver: "Solver[Any]", A: ArrayLike, y: ArrayLike, s: Sequence[int], options: dict[str, Any]
) -> list[Fit]:
    """The fits of `solver` at the levels `s`."""
    A, y = checked_arrays(A, y)
    n, d = A.shape
    asked = checked_levels(s, d)
    place = {level: i for i, level in enumerate(sorted(set(asked)))}
    levels = np.array(list(place), np.int64)
    seconds = solver.cost(n, d, levels, options)
    matrix, column_unit = safe_matrix(A, options.get("normalize", True))
    targets, energy, unit = _safe_targets(y)
    m, joint = len(targets), solver.multi_output and y.ndim == 2
    coef = np.zeros((m, len(levels), d))

    def solve(part: slice) -> Fields:
        corr = targets[part] @ matrix.A
        corr *= matrix.scale
        scaled_by = None if unit is None else unit[part]
        batch = Batch(matrix, targets[part], corr, energy[part], m, unit=scaled_by, joint=joint)
        return gather(batch, solver.solve(batch, levels, **options), coef[part])

    size = m if joint else _piece_size(d, levels, seconds)
    pieces = _map(solve, [slice(t, t + size) for t in range(0, m, size)], m * seconds)
    if unit is not None or column_unit is not None:
        _restore_scale(coef, unit, column_unit)
    return [_fit(coef, pieces, place[level], y.ndim == 1, joint) for level in asked]


def _safe_targets(y: Floats) -> tuple[Floats, Floats, Floats | None]:
    """The right-hand sides as rows, their squared norms, and what they were divided by."""
    targets = y.reshape(len(y), -1).T
    energy = np.einsum("ij,ij->i", targets, targets)
    unit = units(y, energy, "y")
    if unit is not None:
        targets = targets / unit[:, None]
        energy = np.einsum("ij,ij->i", targets, targets)
    return targets, energy, unit


def _piece_size(d: int, levels: Ints, seconds: float) -> int:
    by_memory = PIECE_ENTRIES // (d + 3 * len(levels) * int(levels[-1]))
    by_time = padded(1 + int(PIECE_SECONDS / max(seconds, 1e-9)))
    return max(1, min(max(PIECE_PROBLEMS, PIECE_COLUMNS // d), by_memory, by_time))


def _map(solve: Callable[[slice], Fields], parts: list[slice], seconds: float) -> list[Fields]:
    threads = min(numba.config.NUMBA_NUM_THREADS, len(parts))
    if threads == 1 or seconds < THREADED_SECONDS:
        return [solve(part) for part in parts]
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(solve, parts))


def _restore_scale(coef: Floats, unit: Floats | None, column_unit: Floats | None) -> None:
    # By exponents, since the ratio of two units may overflow where the coefficient does not.
    up, down = (np.frexp(np.ones(1) if u is None else u)[1] for u in (unit, column_unit))
    non_zero = coef.any(axis=2)
    with np.errstate(over="ignore", under="ignore"):
        np.ldexp(coef, up[:, None, None] - down, out=coef)
    if np.isinf(coef).any() or (coef.any(axis=2) != non_zero).any():
        raise InputError("the scales of A and y differ so much that float64 cannot hold x")


def _fit(coef: Floats, pieces: list[Fields], level: int, single: bool, joint: bool) -> Fit:
    fields: Fields = {}
    for name in pieces[0]:
        parts = [piece[name][level] for piece in pieces]
        if single or (joint and name != "intercept"):
            fields[name] = parts[0][0].item() if name in _NUMBERS else parts[0][0]
        else:
            fields[name] = np.concatenate(parts) if name in _NUMBERS else list(chain(*parts))
    return Fit(coef[0, level] if single else coef[:, level].T, **fields)
