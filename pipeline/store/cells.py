"""Writing and reading a cell, safely however many workers do so, however late.

A complete cell is the same whoever computes it, so it may overwrite anything. A cell with failed
trials is not, so it overwrites nothing: each attempt at it is kept as a file of its own, and the
first fills only those chunks that do not exist yet. `status` is always written last.
"""

import io
import json
import uuid
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.store.chunks import Arrays, blank, encode, encoding, seal, unseal
from sparsesweep.pipeline.store.folder import SIDE, Folder
from sparsesweep.pipeline.store.manifest import Cell, Form, cell_name, named_cell

ATTEMPTS = f"{SIDE}/attempts"


@dataclass
class Results:
    """The trials of one cell."""

    arrays: Arrays
    errors: dict[int, str] = field(default_factory=dict)  #: by position in the cell

    def fail(self, position: int, error: str) -> None:
        for name, values in self.arrays.items():
            values[position] = Status.FAILED if name == "status" else encoding(name).fill
        self.errors[position] = error


def list_attempts(folder: Folder, length: int) -> dict[Cell, list[str]]:
    """The attempts at each cell, oldest first. A cell has `length` indices."""
    attempts = defaultdict(list)
    for name in sorted(folder.names(ATTEMPTS)):
        if cell := named_cell(name, length):
            attempts[cell].append(f"{ATTEMPTS}/{name}")
    return dict(attempts)


def read_attempts(folder: Folder, form: Form, keys: list[str]) -> Results:
    """Every trial that any of these attempts finished, and the latest error of the others."""
    merged = Results(blank(form))
    for key, sealed in zip(keys, folder.read_many(keys), strict=True):
        if sealed is None:  # the cell has been completed since the listing
            continue
        attempt = _unpack(sealed, key)
        done = attempt.arrays["status"] == Status.DONE
        for name, values in merged.arrays.items():
            values[done] = attempt.arrays[name][done]
        merged.errors |= attempt.errors
    errors, merged.errors = merged.errors, {}
    for position, error in sorted(errors.items()):
        if merged.arrays["status"][position] != Status.DONE:
            merged.fail(position, error)
    return merged


def write_cell(
    folder: Folder, form: Form, cell: Cell, results: Results, earlier: list[str]
) -> None:
    """Store `results`, which include whatever the `earlier` attempts finished."""
    if results.errors:
        _write_attempt(folder, form, cell, results, len(earlier))
        return
    files = {form.key(k, cell): encode(k, v) for k, v in results.arrays.items() if k != "status"}
    folder.write_many(files)
    folder.write(form.key("status", cell), *encode("status", results.arrays["status"]))
    folder.remove(earlier)


def _write_attempt(folder: Folder, form: Form, cell: Cell, results: Results, number: int) -> None:
    stem, packed = f"{ATTEMPTS}/{cell_name(cell)}", _pack(results)
    first = f"{stem}.000000"
    folder.write(first, *packed, replace=False)
    if (winner := folder.read(first)) != b"".join(packed):
        folder.write(f"{stem}.{max(number, 1):06}-{uuid.uuid4().hex}", *packed)
    if winner is not None:
        # Only the one attempt that came first is shown in the arrays, so no two can be mixed there.
        for name, values in _unpack(winner, first).arrays.items():
            folder.write(form.key(name, cell), *encode(name, values), replace=False)


def _pack(results: Results) -> tuple[bytes, bytes]:
    file = io.BytesIO()
    errors = np.frombuffer(json.dumps(results.errors).encode(), np.uint8)
    np.savez_compressed(file, allow_pickle=False, errors=errors, **results.arrays)
    return seal(file.getvalue())


def _unpack(sealed: bytes, key: str) -> Results:
    with np.load(io.BytesIO(unseal(sealed, key)), allow_pickle=False) as file:
        arrays = dict(file)
    errors = json.loads(arrays.pop("errors").tobytes())
    return Results(arrays, {int(position): error for position, error in errors.items()})
