"""The store's copies of what the user gave: the matrix, and the text of the plug-ins."""

import contextlib
import io
import json

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.model.grid import MatrixFile, matrix_hash
from sparsesweep.pipeline.store.chunks import DamageError
from sparsesweep.pipeline.store.folder import SIDE, Folder, Location, open_folder
from sparsesweep.pipeline.store.root import read_manifest

MATRIX = f"{SIDE}/matrix.npy"
SOURCES = f"{SIDE}/sources"


def _header(shape: tuple[int, ...]) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def load_matrix(folder: Folder, file: MatrixFile | None, *, expected: bool = True) -> Floats | None:
    """The matrix, if the sweep has one, checked against its hash."""
    if file is None:
        return None
    data, header = folder.read(MATRIX, expected=expected) or b"", _header(file.shape)
    if data.startswith(header) and len(data) == len(header) + 8 * file.shape[0] * file.shape[1]:
        A = np.frombuffer(data, "<f8", offset=len(header)).reshape(file.shape)
        if matrix_hash(A) == file.sha256:
            return A
    raise DamageError(f"{MATRIX} is missing or corrupt; running the spec again restores it")


def keep_matrix(folder: Folder, file: MatrixFile | None, A: Floats) -> None:
    """See that the store has a sound copy of the matrix."""
    try:
        load_matrix(folder, file, expected=False)
    except DamageError:
        folder.write(MATRIX, _header(A.shape), A.data, durable=True)


def keep_source(folder: Folder, sha256: str, files: dict[str, str]) -> None:
    """Record a plug-in's files as text. The first text with this hash stays."""
    if _source(folder, sha256) is None:
        folder.make_folders([SOURCES])
        folder.write(f"{SOURCES}/{sha256}.json", json.dumps(files, indent=1).encode())


def _source(folder: Folder, sha256: str | None) -> dict[str, str] | None:
    with contextlib.suppress(ValueError):
        if sha256 and sha256.isalnum():
            return dict(json.loads(folder.read(f"{SOURCES}/{sha256}.json") or b""))
    return None


def read_sources(store: Location) -> dict[str, dict[str, str]]:
    """The text of each plug-in's files, under its role and label. Nothing is run."""
    folder = open_folder(store)
    parts = read_manifest(folder).grid.components()
    found = {f"{role} {label}": _source(folder, part.sha256) for role, label, part in parts}
    return {name: files for name, files in found.items() if files}
