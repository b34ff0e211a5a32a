"""What a store says about itself, and the layout of chunks that follows from it."""

import hashlib
import json
import math
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.spec.export import spec_text
from sparsesweep.pipeline.model.grid import Extent, Grid
from sparsesweep.pipeline.store.folder import SIDE, Folder

FORMAT_VERSION = 1
ROOT = "zarr.json"
#: A copy of the root, written as a commit starts. It differs if the commit was cut short.
SPARE_ROOT = f"{SIDE}/root.json"
#: A cell is one chunk of every variable: (solver, an index on each parameter, chunk of seeds).
Cell = tuple[int, ...]


class Form(NamedTuple):
    """The shape of a cell. It is all that a reader or writer of chunks needs, and never changes."""

    variables: tuple[str, ...]
    seeds: int
    levels: int
    level_axis: bool  #: false if the spec's s is a word

    def shape(self, name: str) -> tuple[int, ...]:
        return (self.seeds, self.levels) if METRICS[name].per == "level" else (self.seeds,)

    def key(self, name: str, cell: Cell) -> str:
        last = ".0" if self.level_axis and METRICS[name].per == "level" else ""
        return f"{name}/{cell_name(cell)}{last}"


def cell_name(cell: Cell) -> str:
    return "c." + ".".join(map(str, cell))


def named_cell(name: str, length: int) -> Cell | None:
    """The cell, of `length` indices, that a file's name starts with; None for any other file."""
    head, *parts = name.split(".")[: length + 1]
    is_cell = head == "c" and len(parts) == length and "".join(parts).isdecimal() and all(parts)
    return tuple(map(int, parts)) if is_cell else None


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)
    grid: Grid  #: its extent is in the order of storage, and holds every request
    requests: list[Extent]  #: what runs have asked for, less any that another covers
    seeds_per_chunk: int
    draws: str  #: a fingerprint of the random number generators
    versions: dict[str, str]

    @property
    def form(self) -> Form:
        grid, has_axis = self.grid, isinstance(self.grid.levels, list)
        return Form(tuple(grid.variables), self.seeds_per_chunk, grid.level_count, has_axis)

    def chunks_for(self, seeds: int) -> int:
        return math.ceil(seeds / self.seeds_per_chunk)

    @property
    def cell_shape(self) -> tuple[int, ...]:
        return *self.grid.extent.shape, self.chunks_for(self.grid.extent.seeds)

    def places(self, extent: Extent) -> list[list[int]]:
        """Where the solvers and each parameter's values of `extent` lie in the store."""
        stored = self.grid.extent
        pairs: list[tuple[list[Any], list[Any]]] = [(stored.solvers, extent.solvers)]
        pairs += [(values, extent.axes[name]) for name, values in stored.axes.items()]
        places = []
        for values, wanted in pairs:
            index = {value: k for k, value in enumerate(values)}
            places.append([index[value] for value in wanted])
        return places

    def label(self, cell: Cell) -> str:
        return self.grid.extent.solvers[cell[0]]

    def point(self, cell: Cell) -> Point:
        axes = self.grid.extent.axes.items()
        return {name: values[k] for (name, values), k in zip(axes, cell[1:], strict=False)}

    def seeds(self, cell: Cell) -> range:
        return range(cell[-1] * self.seeds_per_chunk, (cell[-1] + 1) * self.seeds_per_chunk)

    def where(self, cell: Cell) -> dict[str, float]:
        """A cell's values of the parameters that vary."""
        axes = self.grid.extent.axes
        return {name: value for name, value in self.point(cell).items() if len(axes[name]) > 1}

    def describe(self, cell: Cell) -> str:
        return " ".join([self.label(cell), *(f"{k}={v:.12g}" for k, v in self.where(cell).items())])


def provenance(grid: Grid, versions: dict[str, str]) -> dict[str, Any]:
    """The attributes that say what was run."""
    hashes = {f"solver {k}": m.source.sha256 for k, m in grid.methods.items() if m.source}
    if grid.family.source:
        hashes["matrix" if grid.family.shape else "design"] = grid.family.source.sha256
    return {
        "format_version": FORMAT_VERSION,
        **grid.family.model_dump(include={"design", "signal", "root_seed"}, exclude_none=True),
        "spec": spec_text(grid),
        "versions": json.dumps(versions),
        "hashes": json.dumps(hashes, sort_keys=True),
    }


def attributes(manifest: Manifest) -> dict[str, Any]:
    """The attributes of the store's root group."""
    text = manifest.model_dump_json()
    sealed = {"manifest": text, "manifest_sha256": hashlib.sha256(text.encode()).hexdigest()}
    return provenance(manifest.grid, manifest.versions) | sealed


def find_manifest(folder: Folder, key: str = ROOT) -> Manifest | None:
    """The manifest, or None if the folder has no Zarr metadata."""
    if (root := folder.read(key)) is None:
        return None
    try:
        attrs = json.loads(root)["attributes"]
        version, text, digest = attrs["format_version"], attrs["manifest"], attrs["manifest_sha256"]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{folder} is not a sparsesweep store, or its {ROOT} is damaged") from None
    if version != FORMAT_VERSION:
        raise InputError(f"{folder} has store format {version}; upgrade sparsesweep to open it")
    if hashlib.sha256(text.encode()).hexdigest() != digest:
        raise InputError(f"{folder}/{key} is damaged; `sparsesweep verify --repair` restores it")
    return Manifest.model_validate_json(text)


def read_manifest(folder: Folder) -> Manifest:
    """The manifest of a store that must exist."""
    if (manifest := find_manifest(folder)) is None:
        raise InputError(f"there is no sparsesweep store at {folder}")
    return manifest
