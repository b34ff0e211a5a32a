"""Rough costs, from the spec alone. They size chunks, so they must not depend on the machine."""

import itertools
import math

import numpy as np

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.problems.designs import Setting, is_fresh
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.model.grid import Grid
from sparsesweep.pipeline.spec.spec import why_skipped
from sparsesweep.pipeline.store.chunks import encoding
from sparsesweep.pipeline.store.manifest import Form
from sparsesweep.solvers.api import find_solver

#: Seconds for one call of a plug-in, until it has been measured.
PLUGIN_CALL = 5e-3
MAX_MATRIX_ENTRIES = 2**31
# Seconds in the interpreter: for a cell, and for a trial with a matrix of its own or a shared one.
_PYTHON_A_CELL, _PYTHON_IF_FRESH, _PYTHON_IF_FIXED = 1e-3, 2e-4, 2e-6
_CELL_BYTES = 5_000_000
_SIZES = ("n", "delta", "d", "s_star", "rho")


def trial_seconds(grid: Grid, label: str, point: Point) -> float:
    """Drawing, solving and scoring one trial at a point that exists."""
    method, sizes = grid.methods[label], grid.family.sizes(point)
    levels, (n, d, _) = grid.levels_at(sizes), sizes
    drawing = (
        _PYTHON_IF_FRESH + 1e-8 * n * d if is_fresh(Setting(grid.family, point, sizes)) else 6e-6
    )
    if method.name is None:
        return drawing + PLUGIN_CALL * len(levels)
    try:
        return drawing + find_solver(method.name).cost(n, d, np.array(levels), method.options)
    except InputError as error:
        raise InputError(f"solvers: {label}: {error}") from None


def sample_points(grid: Grid, most: int = 5) -> list[Point]:
    """Points that exist, spread over the sizes from corner to corner, and midway on other axes."""
    spread = {}
    for name, values in grid.extent.in_order().axes.items():
        places = np.linspace(0, len(values) - 1, most) if name in _SIZES else [len(values) // 2]
        spread[name] = sorted({values[round(k)] for k in places})
    points = (
        dict(zip(spread, values, strict=True)) for values in itertools.product(*spread.values())
    )
    return [point for point in points if not why_skipped(grid, point)]


def cell_bytes(form: Form) -> int:
    """The memory that one cell takes."""
    return sum(math.prod(form.shape(k)) * encoding(k).dtype.itemsize for k in form.variables)


def check_sizes(grid: Grid) -> None:
    """Refuse a matrix, or a solver's job, that is past its limit."""
    for point in sample_points(grid):
        n, d, _ = grid.family.sizes(point)
        rotated = grid.family.design == "lower_bound" and grid.family.noise == "gaussian"
        if (d if rotated else n) * d > MAX_MATRIX_ENTRIES:
            limit = f"the limit of {MAX_MATRIX_ENTRIES:,} entries"
            raise InputError(f"n = {n:,} and d = {d:,} give a matrix past {limit}")
        for label in grid.methods:
            trial_seconds(grid, label, point)


def choose_chunk_length(grid: Grid) -> int:
    """Seeds in a chunk: enough to make its files cheap, and few enough to share out the work."""
    points, seeds = sample_points(grid), grid.extent.seeds
    slowest = max((trial_seconds(grid, k, p) for k in grid.methods for p in points), default=1e-3)
    seconds = min(20.0, max(0.25, slowest * grid.extent.trials / len(grid.methods) / 32))
    form = Form(tuple(grid.variables), 1, grid.level_count, True)
    unknown = any(method.source for method in grid.methods.values())
    most = max(
        1, min(100 if unknown else 10_000, int(seconds / slowest), _CELL_BYTES // cell_bytes(form))
    )
    if seeds <= most:
        return seeds
    # The last chunk is computed whole, so prefer the length that leaves the fewest seeds unasked.
    return min(range(most, most // 2, -1), key=lambda length: -seeds % length)


def needs_processes(grid: Grid, form: Form, workers: int) -> bool:
    """Whether threads would queue for the interpreter, or share the state of the user's code."""
    if grid.family.design == "plugin" or any(method.source for method in grid.methods.values()):
        return True
    interpreted = total = 0.0
    for point, label in itertools.product(sample_points(grid), grid.methods):
        fresh = is_fresh(Setting(grid.family, point, grid.family.sizes(point)))
        interpreted += _PYTHON_A_CELL + form.seeds * (
            _PYTHON_IF_FRESH if fresh else _PYTHON_IF_FIXED
        )
        total += _PYTHON_A_CELL + form.seeds * trial_seconds(grid, label, point)
    return interpreted * workers > total / 2
