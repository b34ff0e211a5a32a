"""The journal: results that are stored, but not yet in their chunks.

An entry is a file that never changes, with any trials of any solvers and points. It names them by
solver id and grid values, not by position, so it stays true whatever becomes of the layout.
"""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsesweep.common.arrays import Ints
from sparsesweep.pipeline.store.chunks import checksum, pack, unpack, unseal
from sparsesweep.pipeline.store.folder import SIDE, Folder
from sparsesweep.pipeline.store.manifest import Index, Manifest, new_id
from sparsesweep.pipeline.store.rows import Rows

JOURNAL = f"{SIDE}/journal"
#: How many bytes of entries a process keeps in memory.
MEMORY = 128_000_000
#: A solver's id, and then a value on each axis.
Cell = Sequence[Any]


def entry_keys(folder: Folder) -> list[str]:
    """The entries, oldest first."""
    return [f"{JOURNAL}/{name}" for name in sorted(folder.names(JOURNAL)) if name[0].isdecimal()]


def write_entry(
    folder: Folder,
    manifest: Manifest,
    pieces: Sequence[tuple[Sequence[Cell], Any, Any, Rows]],
    *,
    durable: bool = False,
) -> None:
    """Store `pieces` as one entry. Each has some cells, each row's cell and seed, and the rows."""
    cells: list[Cell] = []
    errors, which, count = [], [], 0
    for own, cell, _, rows in pieces:
        which.append(np.add(cell, len(cells), dtype=np.int32))
        errors += [(count + row, error) for row, error in rows.errors.items()]
        cells += own
        count += len(rows.status)
    tables = [piece[-1] for piece in pieces]
    names = [name for name in manifest.measured if any(name in rows.values for rows in tables)]
    columns = [
        np.concatenate(which),
        np.concatenate([piece[2] for piece in pieces]).astype(np.int32),
        np.concatenate([rows.status for rows in tables]),
    ]
    for name in names:
        variable = manifest.grid.variables[name]
        held, values = np.zeros(count, bool), manifest.blank(variable, count)
        start = 0
        for rows in tables:
            stop = start + len(rows.status)
            if name in rows.values:
                held[start:stop], values[start:stop] = rows.held[name], rows.values[name]
            start = stop
        columns += [held, values]
    ids = [manifest.variable_ids[name] for name in names]
    data = pack({"cells": cells, "variables": ids, "errors": errors}, columns)
    folder.write(
        f"{JOURNAL}/{time.time_ns():020}-{new_id()}", data, checksum(data), durable=durable
    )


def positions(manifest: Manifest) -> list[dict[Any, int]]:
    """For each part of a `Cell`, where each value lies in the store."""
    box = manifest.grid.box
    axes: list[list[Any]] = [
        [manifest.solver_ids[label] for label in box.solvers],
        *box.axes.values(),
    ]
    return [{value: k for k, value in enumerate(values)} for values in axes]


class Entry:
    """An entry that has been read. Rows that have no place in `manifest` are left out."""

    def __init__(
        self, key: str, data: bytes, manifest: Manifest, position: list[dict[Any, int]]
    ) -> None:
        header, (cell, seed, status, *columns) = unpack(unseal(data, key))
        self.bytes = sum(column.nbytes for column in columns) + 25 * len(status)
        self.rows = Rows(status, {}, errors=dict(header["errors"]))
        names = {id_: name for name, id_ in manifest.variable_ids.items()}
        for id_, held, values in zip(header["variables"], columns[::2], columns[1::2], strict=True):
            if id_ in names:
                self.rows.held[names[id_]], self.rows.values[names[id_]] = held, values
        #: For each tile, the rows that belong to it, and their places there.
        self.tiles: dict[Index, tuple[Ints, Ints]] = {}
        if len(header["cells"][0]) == len(position):
            axes = zip(position, zip(*header["cells"], strict=True), strict=True)
            places = np.array([[known.get(v, -1) for v in values] for known, values in axes])
            self._sort_into_tiles(manifest, places, cell, seed)

    def _sort_into_tiles(self, manifest: Manifest, places: Ints, cell: Ints, seed: Ints) -> None:
        shape, counts = manifest.tile_shape, manifest.tile_counts
        rows = np.flatnonzero((places.min(axis=0) >= 0)[cell] & (seed < manifest.grid.box.seeds))
        outer, inner = np.divmod(np.maximum(places, 0), np.array(shape[:-1])[:, None])
        cell, seed = cell[rows], seed[rows]
        tile = (
            np.ravel_multi_index(tuple(outer), counts[:-1])[cell] * counts[-1] + seed // shape[-1]
        )
        at = np.ravel_multi_index(tuple(inner), shape[:-1])[cell] * shape[-1] + seed % shape[-1]
        order = np.argsort(tile, kind="stable")
        for some in np.split(order, np.flatnonzero(np.diff(tile[order])) + 1) if len(rows) else ():
            index = tuple(map(int, np.unravel_index(tile[some[0]], counts)))
            self.tiles[index] = rows[some], at[some]
