"""What a store holds so far: which cells are finished, and which trials failed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Bools
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.grid import Extent
from sparsesweep.pipeline.store.chunks import DamageError
from sparsesweep.pipeline.store.claim import describe_holder, holders
from sparsesweep.pipeline.store.folder import Folder, Location, open_folder
from sparsesweep.pipeline.store.manifest import Cell, Manifest, named_cell, read_manifest
from sparsesweep.pipeline.store.reader import Reader, with_remedy


@dataclass(frozen=True)
class Failure:
    """The trials of one solver at one grid point that failed in the same way."""

    solver: str
    where: dict[str, float]
    seeds: list[int]
    error: str


@dataclass(frozen=True)
class Survey:
    counts: dict[str, dict[str, int]]  #: solver -> status -> trials that runs have asked for
    holders: list[str]  #: the run that is writing the store now, if any


def reader_for(folder: Folder, manifest: Manifest) -> Reader:
    return Reader(folder, manifest.form, len(manifest.cell_shape))


def asked(manifest: Manifest, extents: list[Extent]) -> NDArray[np.int32]:
    """How many seeds of each cell any of `extents` asks for."""
    seeds, length = np.zeros(manifest.cell_shape, np.int32), manifest.seeds_per_chunk
    for extent in extents:
        chunks = np.arange(manifest.chunks_for(extent.seeds))
        box = np.ix_(*map(np.array, manifest.places(extent)), chunks)
        seeds[box] = np.maximum(seeds[box], np.minimum(length, extent.seeds - length * chunks))
    return seeds


def written(folder: Folder, manifest: Manifest) -> Bools:
    """Whether each cell has a status, from one listing."""
    shape = manifest.cell_shape
    found = np.zeros(shape, np.bool_)
    for name in folder.names("status"):
        # A run that is going on may have extended the store past this manifest.
        if (cell := named_cell(name, len(shape))) and all(map(int.__lt__, cell, shape)):
            found[cell] = True
    return found


def batches(cells: Bools, size: int = 256) -> Iterator[list[Cell]]:
    """The marked cells, a few at a time."""
    flat = np.flatnonzero(cells)
    for start in range(0, len(flat), size):
        index = np.unravel_index(flat[start : start + size], cells.shape)
        yield list(zip(*(axis.tolist() for axis in index), strict=True))


def survey(store: Location) -> Survey:
    """Count the trials in each state. It is safe while a run is going on."""
    folder = open_folder(store)
    manifest = read_manifest(folder)
    reader, wanted = reader_for(folder, manifest), asked(manifest, manifest.requests)
    counts = np.zeros((len(wanted), len(Status)), np.int64)
    try:
        for cells in batches(written(folder, manifest) & (wanted > 0)):
            for cell, status in zip(cells, reader.status(cells), strict=True):
                counts[cell[0]] += np.bincount(status[: wanted[cell]], minlength=len(Status))
    except DamageError as error:
        raise with_remedy(error, folder) from None
    counts[:, Status.PENDING] += wanted.reshape(len(wanted), -1).sum(axis=1) - counts.sum(axis=1)
    rows = dict(zip(manifest.grid.extent.solvers, counts.tolist(), strict=True))
    table = {
        label: {status.name.lower(): rows[label][status] for status in Status}
        for label in manifest.grid.extent.in_order().solvers
    }
    return Survey(table, [describe_holder(record) for record in holders(folder).values()])


def read_failures(store: Location) -> list[Failure]:
    """The failed trials, with their errors."""
    folder = open_folder(store)
    manifest = read_manifest(folder)
    reader, wanted = reader_for(folder, manifest), asked(manifest, manifest.requests)
    groups: dict[tuple[Cell, str], list[int]] = defaultdict(list)
    try:
        for cell in sorted(c for c in reader.attempts if all(map(int.__lt__, c, wanted.shape))):
            status = reader.status([cell])[0]
            for position, error in reader.attempted(cell).errors.items():
                if position < wanted[cell] and status[position] == Status.FAILED:
                    groups[cell[:-1], error].append(manifest.seeds(cell)[position])
    except DamageError as error:
        raise with_remedy(error, folder) from None
    return [
        Failure(manifest.label(cell), manifest.where(cell), seeds, error)
        for (cell, error), seeds in groups.items()
    ]
