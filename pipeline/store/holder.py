"""The changes that only the claim's holder makes: all that replace or delete a file of results.

Results move between the journal and the chunks, and are in their new place before they leave the
old one. So a kill at any step leaves a sound store, under either the old manifest or the new.
"""

import threading
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from sparsesweep.pipeline.store.chunks import Chunks
from sparsesweep.pipeline.store.claim import require_claim
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.journal import JOURNAL, MEMORY, entry_keys, write_entry
from sparsesweep.pipeline.store.manifest import (
    Index,
    Manifest,
    best_tile_shape,
    named_index,
    packed,
)
from sparsesweep.pipeline.store.migration import ATTEMPTS, JUDGED, release_old_recovery
from sparsesweep.pipeline.store.root import commit
from sparsesweep.pipeline.store.rows import Rows
from sparsesweep.pipeline.store.snapshot import Snapshot

_ENTRY_BYTES = 16_000_000


class Holder:
    def __init__(self, folder: Folder, manifest: Manifest, claim: str) -> None:
        self.folder, self.manifest, self.claim = folder, manifest, claim
        self.faults: list[str] = []  #: damage that was met, and whose trials are pending again
        self._folding = threading.Lock()
        folder.make_folders([JOURNAL, *manifest.variable_ids] if manifest.chunk_format > 1 else [])

    def _check(self) -> None:
        """On an object store, nothing else stops a holder that has been taken over."""
        require_claim(self.folder, self.claim)

    def fold(self, *, durable: bool = False) -> None:
        """Empty the journal into the chunks."""
        with self._folding:
            keys = entry_keys(self.folder)[::-1] if self.manifest.chunk_format > 1 else []
            while keys:
                batch = Snapshot(self.folder, self.manifest, self.faults)
                while keys and batch.bytes < MEMORY:
                    batch.add(keys.pop(), expected=True)
                for index in sorted(batch.in_journal):
                    self._check()
                    exists = _reserve(batch.chunks, index)
                    rows = batch.tile(index, self.manifest.measured, expected=exists)
                    batch.chunks.write(index, rows, durable=durable)
                self._check()
                self.folder.remove(batch.entries)

    def rewrite(self, indices: Iterable[Index], edit: Callable[[Rows], Any] | None = None) -> None:
        """Write tiles again, without any trials that are damaged, and after an `edit`."""
        chunks = Chunks(self.folder, self.manifest)
        for index in indices:
            rows = chunks.read(index, self.manifest.measured, faults=self.faults)
            if edit:
                edit(rows)
            self._check()
            if rows.status.any():
                chunks.write(index, rows)
            else:
                chunks.remove(index)

    def change(self, new: Manifest, erased: Collection[str] = ()) -> None:
        """Go over to a new manifest, in which the solvers `erased` have no trials.

        Chunks that will have another shape or name wait in the journal meanwhile.
        """
        old = self.manifest
        reshaped = (old.chunk_format, old.tile_shape) != (new.chunk_format, new.tile_shape)
        before, after = old.grid.box.solvers, new.grid.box.solvers
        moved = [k for k, label in enumerate(before) if reshaped or after[k : k + 1] != [label]]
        self.fold()
        self._check()
        if old.chunk_format == 1:
            commit(self.folder, old)  # this fixes its ids, which the journal needs
        self._erase([before.index(label) for label in erased])
        self._unfold(moved)
        self._erase(moved)
        self.folder.remove_folder(ATTEMPTS)
        self._check()
        commit(self.folder, new)
        self.manifest = new
        self.fold(durable=True)

    def _erase(self, solvers: Collection[int]) -> None:
        """Delete these solvers' chunks, and any past the last solver. The statuses go first."""
        kept = {*range(len(self.manifest.grid.box.solvers))} - {*solvers}
        for variable in ["status", *self.manifest.measured] if solvers else ():
            found = {name: named_index(name, 1) for name in self.folder.names(variable)}
            self._check()
            self.folder.remove(
                f"{variable}/{k}" for k, at in found.items() if at and at[0] not in kept
            )

    def _unfold(self, solvers: Collection[int]) -> None:
        """Move these solvers' chunks into the journal, a few at a time, to need no more disk."""
        manifest, snapshot = self.manifest, Snapshot(self.folder, self.manifest, self.faults)
        indices = [index for index in snapshot.indices() if index[0] in solvers] if solvers else []
        pieces, size = dict[Index, Any](), 0
        for index in indices:
            rows, seeds = snapshot.tile(index, manifest.measured), snapshot.seeds(index)
            solver = manifest.solver_ids[manifest.grid.box.solvers[index[0]]]
            cells = [(solver, *point) for point in snapshot.points(index)]
            which = np.arange(len(cells)).repeat(len(seeds))
            pieces[index] = cells, which, np.tile(seeds, len(cells)), rows
            size += 10_000 + sum(values.nbytes for values in rows.values.values())
            if size > _ENTRY_BYTES or index == indices[-1]:
                write_entry(self.folder, manifest, [*pieces.values()], durable=True)
                self._check()
                for each in pieces:
                    snapshot.chunks.remove(each)
                pieces, size = {}, 0

    def drop(self, labels: Collection[str]) -> None:
        """Remove solvers. The last ones take their places, so that the rest need not move."""
        old, before = self.manifest, self.manifest.grid.box.solvers
        count = len(before) - len(labels)
        spare = (label for label in before[count:] if label not in labels)
        order = [next(spare) if label in labels else label for label in before[:count]]
        solvers = {k: part for k, part in old.grid.solvers.items() if k in order}
        box = old.grid.box.model_copy(update={"solvers": order})
        grid = old.grid.model_copy(update={"box": box, "solvers": solvers})
        new = old.but(
            grid=grid,
            asked=packed(old.seeds_asked()[[*map(before.index, order)]]),
            tile_shape=old.tile_shape if old.chunk_format > 1 else best_tile_shape(grid, None),
            solver_ids={k: id_ for k, id_ in old.solver_ids.items() if k in order},
            whole_support=[k for k in old.whole_support if k in order],
            chunk_format=2,
        )
        self.change(new, erased=labels)

    def judge_again(self, labels: Collection[str]) -> None:
        """Let trials lack a recovery that format 1 judged otherwise, to have them solved again."""
        old = self.manifest
        self.change(old.but(unfilled=sorted({*old.unfilled, *old.variable_ids.keys() & JUDGED})))
        snapshot = Snapshot(self.folder, self.manifest)
        self.rewrite([i for label in labels for i in snapshot.indices(label)], release_old_recovery)
        self.change(self.manifest.but(whole_support=sorted({*old.whole_support} - {*labels})))


def _reserve(chunks: Chunks, index: Index) -> bool:
    """Give a tile a status, after which no worker can write it. Return whether it has one."""
    key = chunks.manifest.key("status", index)
    return (
        chunks.folder.read(key, tail=1) is not None
        or chunks.create(index, Rows.pending(chunks.size, ()))
        or chunks.folder.read(key, expected=True, tail=1) is not None
    )
