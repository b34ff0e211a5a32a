"""A store as it is now: its chunks, with the journal laid over them."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sparsesweep.common.arrays import Ints
from sparsesweep.pipeline.store.chunks import DamageError, note
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.journal import MEMORY, Entry, entry_keys, positions
from sparsesweep.pipeline.store.manifest import Index, Manifest
from sparsesweep.pipeline.store.migration import chunks_of
from sparsesweep.pipeline.store.rows import Rows


class Snapshot:
    """Damage raises an error. Given a list of `faults`, it is noted there and reads as pending.

    The journal is read before the chunks: an entry that has gone since was folded into them first.
    """

    def __init__(self, folder: Folder, manifest: Manifest, faults: list[str] | None = None) -> None:
        self.folder, self.manifest, self.faults = folder, manifest, faults
        self.chunks = chunks_of(folder, manifest)
        self.entries: dict[str, Entry | None] = {}  #: None if it is not kept in memory
        self.in_journal: dict[Index, list[str]] = defaultdict(list)
        self.bytes = 0  #: of the entries

    @classmethod
    def take(
        cls,
        folder: Folder,
        manifest: Manifest,
        faults: list[str] | None = None,
        known: Mapping[str, Entry | None] | None = None,
    ) -> Snapshot:
        """With the whole journal. `known` has entries that were read under the same manifest."""
        snapshot = cls(folder, manifest, faults)
        for key in entry_keys(folder):
            snapshot.add(key, (known or {}).get(key))
        return snapshot

    def add(self, key: str, entry: Entry | None = None, *, expected: bool = False) -> None:
        """Lay one more entry over the chunks."""
        try:
            if (entry := entry or self._entry(key, expected)) is None:
                return
        except DamageError as error:
            note(error, self.faults)
            self.entries[key] = None
            return
        self.entries[key] = entry if self.bytes < MEMORY else None
        self.bytes += entry.bytes
        for index in entry.tiles:
            self.in_journal[index].append(key)

    def _entry(self, key: str, expected: bool = False) -> Entry | None:
        data = self.folder.read(key, expected=expected)
        return None if data is None else Entry(key, data, self.manifest, self.positions)

    @cached_property
    def positions(self) -> list[dict[Any, int]]:
        return positions(self.manifest)

    @cached_property
    def listed(self) -> set[Index]:
        """The tiles that have chunks."""
        return self.chunks.listed()

    def indices(self, solver: str | None = None) -> list[Index]:
        """The tiles in which anything is stored, in order; or those of one solver."""
        k = None if solver is None else self.manifest.grid.box.solvers.index(solver)
        return sorted(index for index in {*self.listed, *self.in_journal} if k in (None, index[0]))

    def tile(
        self,
        index: Index,
        names: Collection[str] = (),
        *,
        look: bool = False,
        expected: bool = False,
    ) -> Rows:
        """A tile, as `Chunks.read` gives it."""
        entries = [self.entries[key] or self._entry(key) for key in self.in_journal.get(index, ())]
        rows = self.chunks.read(index, names, look=look, expected=expected, faults=self.faults)
        for entry in filter(None, entries):
            rows.merge(entry.rows, *entry.tiles[index])
        return rows

    def seeds(self, index: Index) -> Ints:
        length = self.manifest.tile_shape[-1]
        return np.arange(index[-1] * length, (index[-1] + 1) * length)

    def points(self, index: Index) -> Iterator[tuple[Any, ...]]:
        """A tile's points, in the order of its rows. Past the grid's edge, a value is None."""
        axes = zip(self.chunks.axes(index), self.manifest.tile_shape[1:], strict=False)
        return itertools.product(*([*values, *[None] * (n - len(values))] for values, n in axes))
