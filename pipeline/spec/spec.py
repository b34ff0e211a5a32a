"""A spec: read, checked in full, and ready to run."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.io.documents import lower_keys, read_yaml, validate
from sparsesweep.pipeline.io.paths import user_path
from sparsesweep.pipeline.metrics.table import (
    DERIVED,
    METRICS,
    SIZES,
    companions,
    find_metric,
    stored_for,
)
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.formula import is_formula, names_in
from sparsesweep.pipeline.model.grid import Box, Family, Grid
from sparsesweep.pipeline.model.parameters import Point, count
from sparsesweep.pipeline.model.variable import Variable
from sparsesweep.pipeline.plugins.loading import Plugin
from sparsesweep.pipeline.problems.responses import RESPONSES
from sparsesweep.pipeline.problems.setting import STRUCTURE, design_of
from sparsesweep.pipeline.spec.axis import is_list, is_number, read_axis, unquoted
from sparsesweep.pipeline.spec.entries import Entry, EntryReader, as_plain, by_label
from sparsesweep.pipeline.spec.family import NUMERIC, RESERVED, FamilyKeys, read_problems
from sparsesweep.pipeline.spec.focus import with_focus
from sparsesweep.pipeline.trial.experiment import MAX_MATRIX_ENTRIES, Experiment
from sparsesweep.pipeline.trial.solving import PLUGIN_KEYS
from sparsesweep.solvers.api import find_solver

MAX_SEEDS = 10**8
MAX_POINTS = 10**7
_LEVEL = count("level", least=0)


class SpecKeys(FamilyKeys):
    seeds: Any
    s: Any
    solvers: Any
    metrics: Any = None
    focus: Any = None
    seeds_per_chunk: Annotated[int, Field(ge=1, le=10**6)] | None = None
    timeout: Annotated[float, Field(gt=0, le=1e9)] | None = None


@dataclass(frozen=True)
class Spec:
    """A grid, with the things that it names."""

    grid: Grid
    plugins: dict[str, Plugin]  #: by hash
    matrix: Any = None
    seeds_per_chunk: int | None = None
    timeout: float | None = None  #: seconds for one call of a plug-in


SpecLike = Spec | Mapping[str, Any] | str | os.PathLike[str]


def load_spec(spec: SpecLike) -> Spec:
    """Check a YAML file or a dict. Its paths are relative to the file, or to the current folder."""
    if isinstance(spec, Spec):
        return spec
    if isinstance(spec, Mapping):
        return _resolve(spec, Path.cwd())
    given = read_yaml(path := user_path(spec))
    try:
        return _resolve(given, path.absolute().parent)
    except InputError as error:
        raise InputError(f"{spec}: {error}") from None


def _resolve(document: Mapping[str, Any], folder: Path) -> Spec:
    given, reader = lower_keys(document), EntryReader(folder)
    for key in given:
        if key not in NUMERIC and key not in SpecKeys.model_fields:
            raise InputError(unknown("key", key, [*NUMERIC, *SpecKeys.model_fields]))
    numbers = {name: given.pop(name) for name in NUMERIC if name in given}
    keys = validate(SpecKeys, given)
    problems = read_problems(keys, numbers, reader)
    entries = reader.read("solvers", keys.solvers, lambda name: find_solver(name).name)
    solvers = by_label("solvers", entries, _solver)
    grid = Grid(
        family=problems.family,
        box=Box(solvers=list(solvers), axes=problems.axes, seeds=_seeds(keys.seeds)).in_order(),
        solvers=solvers,
        listed=problems.listed,
        levels=_levels(keys.s),
        **_metrics(keys.metrics, problems.family, {*problems.axes}, reader),
    )
    _check(Experiment(grid))
    grid = with_focus(grid, keys.focus)
    return Spec(grid, reader.plugins, problems.matrix, keys.seeds_per_chunk, keys.timeout)


def _seeds(given: Any) -> int:
    if not is_number(given := unquoted(given)) or not 1 <= given <= MAX_SEEDS or given % 1:
        raise InputError(f"seeds must be a count from 1 to {MAX_SEEDS:,}, not {given!r:.40}")
    return int(given)


def _levels(given: Any) -> Any:
    if not isinstance(given := unquoted(given), str):
        return read_axis("s", given, _LEVEL)
    if is_formula(given):
        return given
    if given.lower() not in ("s_star", "max"):
        kinds = "a number, a list, a range, a formula such as =2*s_star, or s_star or max"
        raise InputError(f"s must be {kinds}, not {given!r}")
    return given.lower()


def _solver(entry: Entry, part: Component) -> Component:
    """A solver with its options checked, but for formulas, which need a grid point."""
    options, kept = dict(part.options), {}
    if "s" in options:
        level = _levels(options.pop("s"))
        kept["s"] = level[0] if isinstance(level, list) else level
    if entry.plugin:
        for key in PLUGIN_KEYS:
            if not isinstance(options.pop(key, True), bool):
                raise InputError(f"solvers: {entry.label}: {key} must be true or false")
        entry.plugin.check_call(3, options, STRUCTURE)
        return part.model_copy(update={"options": part.options | kept})
    solver = find_solver(str(entry.name))
    formulas = {k: options.pop(k) for k in solver.defaults if is_formula(options.get(k))}
    if solver.needs_support and "support" in options:
        raise InputError(f"solvers: {entry.label} is told the true support, and takes no other")
    told = {"block", "joint", *["support"] * solver.needs_support} - options.keys()
    full = {key: value for key, value in solver.checked(options).items() if key not in told}
    options = as_plain(full) | formulas | kept
    return part.model_copy(update={"options": options, "revision": solver.revision})


def _metrics(given: Any, family: Family, axes: set[str], reader: EntryReader) -> dict[str, Any]:
    """The fields of a grid that say what is measured."""
    if is_list(given) and not len(given):
        raise InputError("metrics is empty; leave it out to store them all")
    entries = reader.read("metrics", "default" if given is None else given, _metric_name)
    for entry in entries:
        if entry.name and (entry.options or entry.labelled):
            raise InputError(f"metrics: {entry.name} is built in, and takes no label or options")
    users = by_label("metrics", [entry for entry in entries if entry.plugin], _users_metric)
    for label in users:
        if label.lower() in RESERVED | axes or not re.fullmatch(r"[^\W_][\w ()=,.+-]*", label):
            raise InputError(f"metrics: {label!r} cannot name a variable; give it another label")
    names, lacking = {entry.name for entry in entries if entry.name}, _lacking(family)
    for name in names - {"default"}:
        for source in lacking.keys() & stored_for([name]):
            raise InputError(f"metrics: {name} needs {lacking[source]}")
    if "default" in names:
        names |= METRICS.keys() - {*DERIVED, *lacking, *_WORST - {"signal_norm"}, "seconds"}
    asked = stored_for([*names - {"default"}, *["outcome"] * bool(users)])
    implied = {other for name in asked for other in companions(METRICS[name])} - {*asked}
    variables = {name: METRICS[name] for name in METRICS if name in {*asked, *implied}}
    status = {"status": variables.pop("status")}
    variables |= {k: v for k, v in SIZES.items() if "problem" in family.parts and k not in axes}
    variables |= {name: Variable(name=name, per="level", meaning=name) for name in users}
    return {"variables": variables | status, "implied": sorted(implied), "metrics": users}


#: The metrics that give others' values for the estimate 0.
_WORST = {metric.worst for metric in METRICS.values() if isinstance(metric.worst, str)}


def _metric_name(name: str) -> str:
    return "default" if name.lower() in ("default", "all") else find_metric(name).name


def _users_metric(entry: Entry, part: Component) -> Component:
    assert entry.plugin is not None
    entry.plugin.check_call(1, part.options, STRUCTURE)
    return part


def _lacking(family: Family) -> dict[str, str]:
    """The stored metrics that the family cannot give, and what each needs."""
    designs = map(design_of, family.parts.get("design", {}).values())
    lacking = {} if family.validation else {"validation_error": "the key 'validation'"}
    if not any(design.known_covariance for design in designs):
        need = "a known Σ, which this design lacks"
        lacking |= {"population_risk": need, "signal_variance": need}
    binary = {
        RESPONSES[str(part.name)].binary for part in family.parts.get("response", {}).values()
    }
    if True not in binary:
        lacking |= dict.fromkeys(["logistic_loss", "direction_error"], "a binary response")
    elif False not in binary:
        lacking |= dict.fromkeys(["train_loss", "response_power"], "a linear response")
    return lacking


def _check(experiment: Experiment) -> None:
    """Refuse a grid with no problem in it, a bad formula, and a job that is past a limit."""
    grid = experiment.grid
    if (size := math.prod(grid.box.shape)) > MAX_POINTS:
        raise InputError(f"the grid has {size:,} points and solvers; the limit is {MAX_POINTS:,}")
    formulas = {"s": [grid.levels]} | {
        f"solvers: {label}": list(part.options.values()) for label, part in grid.solvers.items()
    }
    deciding = {"n", "delta", "d", "s_star", "rho", "design", "covariance", "response", *STRUCTURE}
    deciding.update(*(part.swept for part in grid.family.parts.get("covariance", {}).values()))
    place = "s"
    try:
        for place, values in formulas.items():  # noqa: B007
            deciding.update(*map(names_in, filter(is_formula, values)))
        place = "s"
        points = [p for p in _points(grid, deciding, 4) if not experiment.why_skipped(p)]
        if not points:
            every = (p for p in _points(grid, deciding) if not experiment.why_skipped(p))
            points = list(itertools.islice(every, 1))
        for point, label in itertools.product(points, grid.solvers):
            place = f"solvers: {label}"
            if reason := experiment.refusal(point, label):
                raise InputError(reason)
            if experiment.call(point, label).options.get("loss") == "logistic" and not (
                (at := experiment.setting(point)).is_whole or at.response.binary
            ):
                raise InputError("the logistic loss needs response: logistic or sign")
            experiment.seconds(point, label)
    except InputError as error:
        reason = str(error).removeprefix(f"{place.removeprefix('solvers: ')}: ")
        raise InputError(f"{place}: {reason}") from None
    if not points:
        reason = experiment.why_skipped(next(_points(grid, deciding)))
        raise InputError(f"no point of the grid exists: {reason}")
    for point in points:
        if experiment.matrix_entries(point) > MAX_MATRIX_ENTRIES:
            (n, d, _), limit = (
                experiment.sizes(point),
                f"the limit of {MAX_MATRIX_ENTRIES:,} entries",
            )
            raise InputError(f"n = {n:,} and d = {d:,} give a matrix past {limit}")


def _points(grid: Grid, names: set[str], most: int | None = None) -> Iterator[Point]:
    """Points that differ on the axes `names`, in up to `most` values from end to end of each."""
    axes = {}
    for name, values in grid.box.axes.items():
        places = np.linspace(0, len(values) - 1, min(len(values), most or len(values))).round()
        spread = [values[int(k)] for k in places] if name in names else values[:1]
        axes[name] = spread[::-1] if name in ("n", "delta", "d") else spread  # the likeliest first
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
