"""A direct call: check the user's arrays, solve in pieces, and gather the fits."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from sparsesweep.common.arrays import Floats, Ints, Numbers, as_numbers, padded, require_finite
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.linalg.columns import laid_out, measure
from sparsesweep.solvers.linalg.jit import step
from sparsesweep.solvers.problem import Batch, Matrix
from sparsesweep.solvers.results import (
    DIVERGED,
    OUTCOME_NAMES,
    POWER_OF_Y,
    Estimates,
    Fit,
    Path,
)
from sparsesweep.solvers.support import find_support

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
#: Squared norms within this factor of 1 can be multiplied together without leaving float64.
SAFE_RANGE = 1e100

#: For each field of `Fit` but `coef`, a value for each level and problem, as ``[l][t]``.
Fields = dict[str, Any]

_NUMBERS = ("iterations", "intercept", "penalty")


def solve_directly(
    solver: Solver[Any],
    A: Any,
    y: ArrayLike,
    s: Sequence[int] | None,
    column_norms: ArrayLike | None,
    options: dict[str, Any],
) -> list[Fit]:
    """The fits of `solver` at the levels `s`."""
    A, y, traits = _checked_problem(A, y, options["joint"] and not solver.multi_output)
    if reason := solver.refusal(traits, options):
        raise InputError(reason)
    if column_norms is not None and not hasattr(A, "matvec"):
        raise InputError("column_norms is only for a LinearOperator; a matrix's own are measured")
    n, d = A.shape
    if s is None and solver.needs_level:
        raise InputError(f"{solver.name} needs s, the most non-zeros that x may have")
    asked = [d] if s is None else _checked_levels(s, d)
    if not solver.needs_level:
        asked = [d] * len(asked)
    distinct = sorted(set(asked))
    levels = np.array(distinct, np.int64)
    seconds = solver.cost(n, d, levels, options)
    joint = y.ndim > 1 and (options["joint"] or solver.multi_output)
    if traits or (joint and not solver.fast_snapshots) or not solver.is_fast(options):
        from sparsesweep.solvers.general import general_fits
        from sparsesweep.solvers.operators import Operator, checked_matrix

        A = checked_matrix(A) if "operator" in traits else A
        operator = Operator(A, column_norms, normalize=options["normalize"])
        fits = general_fits(solver, operator, y, levels, options)
    else:
        fits = _dense_fits(solver, A, y, levels, seconds, joint, options)
    place = dict(zip(distinct, fits, strict=True))
    return [place[level] for level in asked]


def _dense_fits(
    solver: Solver[Any],
    A: Floats,
    y: Floats,
    levels: Ints,
    seconds: float,
    joint: bool,
    options: dict[str, Any],
) -> list[Fit]:
    d = A.shape[1]
    matrix, column_unit = _safe_matrix(A, options.get("normalize", True))
    snapshots = y.shape[1] if joint else 1
    targets, energy, unit = _safe_targets(y, 1 if solver.multi_output else snapshots)
    m = len(targets)
    coef = np.zeros((m, len(levels), d))

    def solve(part: slice) -> Fields:
        corr = targets[part] @ matrix.A
        corr *= matrix.scale
        scaled_by = None if unit is None else unit[part]
        batch = Batch(matrix, targets[part], corr, energy[part], m, scaled_by, snapshots)
        return _gather(batch, solver.solve(batch, levels, **options), coef[part])

    size = m if m == snapshots else snapshots * max(1, _piece_size(d, levels, seconds) // snapshots)
    pieces = _map(solve, [slice(t, t + size) for t in range(0, m, size)], m * seconds)
    if unit is not None or column_unit is not None:
        _restore_scale(coef, unit, column_unit)
    return [_fit(coef[:, level], pieces, level, y.shape, joint) for level in range(len(levels))]


def _checked_problem(A: Any, y: ArrayLike, joint: bool) -> tuple[Any, Numbers, set[str]]:
    """A and y, with shapes that agree, and the problem's traits."""
    traits = set()
    if hasattr(A, "matvec") or hasattr(A, "tocsc"):
        traits.add("operator")
    else:
        A = as_numbers(A, "A")
    y = as_numbers(y, "y")
    if len(A.shape) != 2 or 0 in A.shape:
        raise InputError(f"A has shape {A.shape}; it must be 2-D, with a row and a column at least")
    if not (1 <= y.ndim <= 2 + joint and y.size):
        shapes = "(n, snapshots) or (n, snapshots, m)" if joint else "(n,) or (n, m)"
        raise InputError(f"y has shape {y.shape}; it must be {shapes}, and not empty")
    if len(y) != A.shape[0]:
        raise InputError(f"A has shape {A.shape} and y has shape {y.shape}; their rows must match")
    if "c" in (np.dtype(A.dtype).kind, y.dtype.kind):
        traits.add("complex")
    return A, y, traits


def _checked_levels(levels: Iterable[int], d: int) -> list[int]:
    """The sparsity levels, each a whole number from 0 to d."""
    if not np.iterable(levels) or not (levels := list(levels)):
        raise InputError(f"levels is {levels!r}; it must list one value of s or more")
    for s in levels:
        if isinstance(s, bool) or not isinstance(s, (int, Integral)):
            raise InputError(f"s is {s!r}; it must be an integer")
        if s < 0:
            raise InputError(f"s is {s}; it cannot be negative")
        if s > d:
            raise InputError(f"s is {s}; it cannot exceed the {d} columns of A")
    return [int(s) for s in levels]


def _safe_matrix(A: Floats, normalize: bool) -> tuple[Matrix, Floats | None]:
    """The matrix for A, and what its columns were divided by, if they had to be."""
    matrix = Matrix(A)
    unit = _units(A, matrix.squared_norms, "A")
    if unit is None:
        return matrix, None
    if not normalize:
        raise InputError("with normalize=False, A's column norms must lie between 1e-50 and 1e50")
    return Matrix(A / unit), unit


def _units(array: Floats, squared_norms: Floats, name: str) -> Floats | None:
    """Powers of two that bring the columns of `array` into range, or None if all lie in it.

    NaN and infinity show in the squared norms, so a sound array is not read again.
    """
    if _in_range(squared_norms):
        return None
    if not np.isfinite(squared_norms).all():
        require_finite(array, name)
    columns = array.reshape(-1, len(squared_norms))
    extreme = (squared_norms <= 1 / SAFE_RANGE) | (squared_norms >= SAFE_RANGE)
    peak = np.zeros(len(extreme))
    for j in np.flatnonzero(extreme):
        peak[j] = np.abs(columns[:, j]).max()
    return np.where(peak > 0, np.ldexp(0.5, np.frexp(peak)[1]), 1.0) if peak.any() else None


@step
def _in_range(squared_norms: Floats) -> bool:
    count = 0
    for value in squared_norms:
        count += 1 / SAFE_RANGE < value < SAFE_RANGE
    return count == len(squared_norms)


def _safe_targets(y: Floats, together: int) -> tuple[Floats, Floats, Floats | None]:
    """The right-hand sides as rows, their squared norms, and what they were divided by.

    Each run of so many rows as are `together` is divided alike.
    """
    targets = y.T.reshape(-1, len(y))
    energy = _energies(targets)
    unit = _units(y, energy if together == 1 else energy.reshape(-1, together).max(axis=1), "y")
    if unit is not None:
        unit = np.repeat(unit, together)
        targets = targets / unit[:, None]
        energy = _energies(targets)
    return targets, energy, unit


def _energies(targets: Floats) -> Floats:
    data, by_columns = laid_out(targets)
    return measure(data, not by_columns, normalize=False)[0]


def _piece_size(d: int, levels: Ints, seconds: float) -> int:
    by_memory = PIECE_ENTRIES // (d + 3 * len(levels) * int(levels[-1]))
    by_time = padded(1 + int(PIECE_SECONDS / max(seconds, 1e-9)))
    return max(1, min(max(PIECE_PROBLEMS, PIECE_COLUMNS // d), by_memory, by_time))


def _map(solve: Callable[[slice], Fields], parts: list[slice], seconds: float) -> list[Fields]:
    threads = min(numba.config.NUMBA_NUM_THREADS, len(parts))
    if threads == 1 or seconds < THREADED_SECONDS:
        return [solve(part) for part in parts]
    import scipy.linalg.cython_blas  # noqa: F401  (Numba's BLAS, which is limited only once loaded)

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(solve, parts))


def _gather(batch: Batch, path: Path, coef: Floats) -> Fields:
    """Write the estimates into the zeros of `coef` (m, L, d), and return the other fields."""
    found = path.estimates
    support, size = np.empty(found.coef.shape, np.int64), np.empty_like(found.size)
    weight = path.scale if path.nested else path.scale * np.sqrt(batch.matrix.squared_norms)
    _scatter(found, path.nested, path.residue, path.scale, weight, coef, support, size)
    if not path.nested:
        support.sort()
    fields: Fields = {
        "support": [_cut(support[:, level], size[:, level]) for level in range(size.shape[1])],
        "outcome": OUTCOME_NAMES.take(found.outcome.T).tolist(),
        "iterations": found.iterations.T,
    }
    for name, rows in path.extras.items():
        if batch.unit is not None and name in POWER_OF_Y:
            with np.errstate(over="ignore"):
                pairs = zip(rows, batch.unit ** POWER_OF_Y[name], strict=True)
                rows = [[value * factor for value in row] for row, factor in pairs]
        fields[name] = rows.T if isinstance(rows, np.ndarray) else list(zip(*rows, strict=True))
    return fields


def _cut(rows: Ints, sizes: Ints) -> list[Ints]:
    """The first `sizes` entries of each row. Usually all have one size, which is faster."""
    counts = sizes.tolist()
    if counts.count(counts[0]) == len(counts):
        return list(rows[:, : counts[0]]) if len(rows) > 1 else [rows[0, : counts[0]]]
    return [rows[t, :count] for t, count in enumerate(counts)]


@step
def _scatter(
    found: Estimates,
    nested: bool,
    residue: float,
    scale: Floats,
    weight: Floats,
    coef: Floats,
    support: Ints,
    size: Ints,
) -> None:
    d = len(scale)
    for t in range(size.shape[0]):
        for level in range(size.shape[1]):
            count = found.size[t, level]
            if found.outcome[t, level] == DIVERGED:
                count = 0
                for j in range(d):
                    coef[t, level, j] = np.nan
            column, values = found.column[t, 0 if nested else level][:count], found.coef[t, level]
            for k in range(count):
                coef[t, level, column[k]] = values[k] * scale[column[k]]
                support[t, level, k] = column[k]
            if not nested:
                count = find_support(column, values, weight, residue, support[t, level])
            size[t, level] = count
            for k in range(count, support.shape[2]):
                support[t, level, k] = d  # so that the unused places sort last


def _restore_scale(coef: Floats, unit: Floats | None, column_unit: Floats | None) -> None:
    # By exponents, since the ratio of two units may overflow where the coefficient does not.
    up, down = (np.frexp(np.ones(1) if u is None else u)[1] for u in (unit, column_unit))
    non_zero = coef.any(axis=2)
    with np.errstate(over="ignore", under="ignore"):
        np.ldexp(coef, up[:, None, None] - down, out=coef)
    if np.isinf(coef).any() or (coef.any(axis=2) != non_zero).any():
        raise InputError("the scales of A and y differ so much that float64 cannot hold x")


def _fit(
    coef: Floats, pieces: list[Fields], level: int, shape: tuple[int, ...], joint: bool
) -> Fit:
    """The fit for a y of this `shape`, from `coef` (rows of y, d)."""
    fields: Fields = {}
    for name in pieces[0]:
        shared = joint and name != "intercept"
        if len(shape) == 1 + shared:
            item = pieces[0][name][level][0]
            fields[name] = item.item() if name in _NUMBERS else item
        else:
            parts = [piece[name][level][:: shape[1] if shared else 1] for piece in pieces]
            fields[name] = np.concatenate(parts) if name in _NUMBERS else list(chain(*parts))
    return Fit(coef.reshape(*shape[:0:-1], -1).T, **fields)
