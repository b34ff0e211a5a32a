"""Moving results between the journal and the chunks. Only the claim's holder does.

Either way, they are written to their new place before they leave the old one.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from sparsesweep.pipeline.store.chunks import Chunks
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.journal import MEMORY, entry_keys, write_entry
from sparsesweep.pipeline.store.manifest import Index, Manifest, named_index
from sparsesweep.pipeline.store.rows import Rows
from sparsesweep.pipeline.store.snapshot import Snapshot

#: Raises unless the claim is still held. On an object store, nothing else stops a late change.
Check = Callable[[], None]
_ENTRY_BYTES = 16_000_000


def fold(folder: Folder, manifest: Manifest, check: Check, *, durable: bool = False) -> list[str]:
    """Empty the journal into the chunks. Return the damage that was met, and made pending."""
    keys, faults = entry_keys(folder)[::-1], list[str]()
    while keys:
        batch = Snapshot(folder, manifest, faults)
        while keys and batch.bytes < MEMORY:
            batch.add(keys.pop(), expected=True)
        for index in sorted(batch.in_journal):
            check()
            exists = _reserve(batch.chunks, index)
            batch.chunks.write(
                index, batch.tile(index, manifest.measured, expected=exists), durable=durable
            )
        check()
        folder.remove(batch.entries)
    return faults


def _reserve(chunks: Chunks, index: Index) -> bool:
    """Give a tile a status, after which no worker can write it. Return whether it has one."""
    key = chunks.manifest.key("status", index)
    return (
        chunks.folder.read(key, tail=1) is not None
        or chunks.create(index, Rows.pending(chunks.size, ()))
        or chunks.folder.read(key, expected=True, tail=1) is not None
    )


def rewrite(
    snapshot: Snapshot,
    indices: Iterable[Index],
    check: Check,
    edit: Callable[[Rows], Any] | None = None,
) -> None:
    """Write tiles again, without any trials that are damaged, and after an `edit`."""
    for index in indices:
        rows = snapshot.tile(index, snapshot.manifest.measured, expected=True)
        if edit:
            edit(rows)
        check()
        if rows.status.any():
            snapshot.chunks.write(index, rows)
        else:
            snapshot.chunks.remove(index)


def unfold(folder: Folder, manifest: Manifest, solvers: Collection[int], check: Check) -> None:
    """Move these solvers' chunks into the journal, so that their layout may change."""
    snapshot = Snapshot(folder, manifest, faults=[])
    indices = [index for index in snapshot.indices() if index[0] in solvers]
    pieces, moved, size = list[Any](), list[Index](), 0
    for index in indices:
        rows, seeds = snapshot.tile(index, manifest.measured), snapshot.seeds(index)
        solver = manifest.solver_ids[manifest.grid.box.solvers[index[0]]]
        cells = [(solver, *point) for point in snapshot.points(index)]
        which = np.arange(len(cells)).repeat(len(seeds))
        pieces.append((cells, which, np.tile(seeds, len(cells)), rows))
        moved.append(index)
        size += 10_000 + sum(values.nbytes for values in rows.values.values())
        if size > _ENTRY_BYTES or index == indices[-1]:
            write_entry(folder, manifest, pieces, durable=True)
            check()
            for each in moved:
                snapshot.chunks.remove(each)
            pieces, moved, size = [], [], 0
    erase(folder, manifest, solvers, check)


def erase(folder: Folder, manifest: Manifest, solvers: Collection[int], check: Check) -> None:
    """Delete these solvers' chunks, and any strays among them, starting with their statuses."""
    kept = {*range(len(manifest.grid.box.solvers))} - {*solvers}
    for variable in ["status", *manifest.measured] if solvers else ():
        found = {name: named_index(name, 1) for name in folder.names(variable)}
        check()
        folder.remove(
            f"{variable}/{k}" for k, index in found.items() if index and index[0] not in kept
        )
