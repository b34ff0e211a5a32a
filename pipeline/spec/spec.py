"""A spec: read, checked in full, and ready to run."""

import itertools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from sparsesweep.common.arrays import Floats
from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.io.documents import lower_keys, read_yaml, validate
from sparsesweep.pipeline.metrics.table import METRICS, stored_for
from sparsesweep.pipeline.plugins.loading import Plugin
from sparsesweep.pipeline.problems.designs import DESIGNS, Setting, obstacle
from sparsesweep.pipeline.model.parameters import PARAMETERS, Point, count
from sparsesweep.pipeline.spec.axis import is_list, is_number, read_axis, unquoted
from sparsesweep.pipeline.spec.family import FamilyKeys, read_axes, read_family
from sparsesweep.pipeline.model.grid import Extent, Grid
from sparsesweep.pipeline.spec.methods import read_methods

MAX_SEEDS = 10**8
MAX_POINTS = 10**7


class SpecKeys(FamilyKeys):
    seeds: Any
    s: Any
    solvers: Any
    metrics: Any = None
    seeds_per_chunk: Annotated[int, Field(ge=1, le=10**6)] | None = None


@dataclass(frozen=True)
class Spec:
    """A grid, with the things that it names."""

    grid: Grid
    plugins: dict[str, Plugin]  #: by hash
    matrix: Floats | None = None
    seeds_per_chunk: int | None = None


SpecLike = Spec | Mapping[str, Any] | str | os.PathLike[str]


def load_spec(spec: SpecLike) -> Spec:
    """Check a YAML file or a dict. Its paths are relative to the file, or to the current folder."""
    if isinstance(spec, Spec):
        return spec
    if isinstance(spec, Mapping):
        return _resolve(spec, Path.cwd())
    given = read_yaml(Path(spec))
    try:
        return _resolve(given, Path(spec).absolute().parent)
    except InputError as error:
        raise InputError(f"{spec}: {error}") from None


def _resolve(document: Mapping[str, Any], folder: Path) -> Spec:
    given = lower_keys(document)
    for key in given:
        if key not in PARAMETERS and key not in SpecKeys.model_fields:
            raise InputError(unknown("key", key, [*PARAMETERS, *SpecKeys.model_fields]))
    numbers = {name: unquoted(given.pop(name)) for name in PARAMETERS if name in given}
    keys = validate(SpecKeys, given)
    family, supplied, own = read_family(keys, folder)
    axes = read_axes(family, numbers, own)
    methods, plugins = read_methods(keys.solvers, folder)
    grid = Grid(
        family=family,
        extent=Extent(
            solvers=list(methods), axes=axes, seeds=_seeds(unquoted(keys.seeds))
        ).in_order(),
        methods=dict(sorted(methods.items())),
        listed=[name for name in axes if not is_number((numbers | own).get(name, 0))],
        levels=_levels(unquoted(keys.s)),
        variables=_variables(keys.metrics, family.design),
    )
    _check_possible(grid)
    if isinstance(supplied, Plugin):
        return Spec(grid, plugins | {supplied.sha256: supplied}, None, keys.seeds_per_chunk)
    return Spec(grid, plugins, supplied, keys.seeds_per_chunk)


def _seeds(given: Any) -> int:
    if not is_number(given) or not 1 <= given <= MAX_SEEDS or given % 1:
        raise InputError(f"seeds must be a count from 1 to {MAX_SEEDS:,}, not {given!r:.40}")
    return int(given)


def _levels(given: Any) -> Any:
    if not isinstance(given, str):
        return read_axis("s", given, count("level"))
    if given.lower() not in ("s_star", "max"):
        raise InputError(f"s must be a number, a list, a range, s_star or max, not {given!r}")
    return given.lower()


def _variables(given: Any, design: str) -> list[str]:
    known = DESIGNS[design].known_covariance
    if given is None or given == "all":
        return stored_for(
            name for name in METRICS if known or name not in ("population_risk", "signal_variance")
        )
    names = [str(name) for name in (given if is_list(given) else [given])]
    if not names:
        raise InputError("metrics is empty; leave it out to store them all")
    variables = stored_for(names)
    if "population_risk" in variables and not known:
        raise InputError(f"metrics: population_risk needs a known Σ; the design {design} has none")
    return variables


def why_skipped(grid: Grid, point: Point) -> str | None:
    """What makes a grid point impossible, if anything does."""
    sizes = grid.family.sizes(point)
    if isinstance(grid.levels, list) and grid.levels[0] > sizes.d:
        return f"s = {grid.levels[0]} exceeds d = {sizes.d}"
    return obstacle(Setting(grid.family, point, sizes))


def _check_possible(grid: Grid) -> None:
    axes = grid.extent.axes
    if (size := math.prod(grid.extent.shape)) > MAX_POINTS:
        raise InputError(f"the grid has {size:,} points and solvers; the limit is {MAX_POINTS:,}")
    # Only these decide whether a point exists. The likeliest values go first.
    few = {name: values[:1] for name, values in axes.items()}
    few |= {
        name: axes[name] for name in axes.keys() & {"s_star", "rho", "correlation", "condition"}
    }
    few |= {name: axes[name][::-1] for name in axes.keys() & {"n", "delta", "d"}}
    points = (dict(zip(few, values, strict=True)) for values in itertools.product(*few.values()))
    reason = why_skipped(grid, next(points))
    if reason and all(why_skipped(grid, point) for point in points):
        raise InputError(
            f"no point of the grid exists for the design {grid.family.design}: {reason}"
        )
