"""The store's copies of what the user gave: the matrix, and the text of the plug-ins."""

import contextlib
import io
import json
import zipfile
from typing import Any

import numpy as np
import scipy

from sparsesweep.pipeline.model.grid import MatrixFile, matrix_hash
from sparsesweep.pipeline.store.chunks import DamageError
from sparsesweep.pipeline.store.folder import SIDE, Folder, Location, open_folder
from sparsesweep.pipeline.store.root import read_manifest

MATRIX = f"{SIDE}/matrix.npy"
SOURCES = f"{SIDE}/sources"


def _header(shape: tuple[int, ...], dtype: str) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": dtype, "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def _key(file: MatrixFile) -> str:
    return MATRIX.replace(".npy", ".npz") if file.sparse else MATRIX


def _decode(data: bytes, file: MatrixFile) -> Any:
    if file.sparse:
        return scipy.sparse.csc_array(scipy.sparse.load_npz(io.BytesIO(data)))
    dtype = "<c16" if data.startswith(_header(file.shape, "<c16")) else "<f8"
    if not data.startswith(header := _header(file.shape, dtype)):
        raise ValueError("its header is wrong")
    return np.frombuffer(data, dtype, offset=len(header)).reshape(file.shape)


def load_matrix(folder: Folder, file: MatrixFile | None, *, expected: bool = True) -> Any:
    """The matrix, if the sweep has one, checked against its hash."""
    if file is None:
        return None
    data = folder.read(_key(file), expected=expected) or b""
    with contextlib.suppress(EOFError, KeyError, ValueError, zipfile.BadZipFile):
        if matrix_hash(A := _decode(data, file)) == file.sha256:
            return A
    raise DamageError(f"{_key(file)} is missing or corrupt; running the spec again restores it")


def keep_matrix(folder: Folder, file: MatrixFile | None, A: Any) -> None:
    """See that the store has a sound copy of the matrix."""
    try:
        load_matrix(folder, file, expected=False)
    except DamageError:
        if file and file.sparse:
            scipy.sparse.save_npz(packed := io.BytesIO(), A, compressed=False)
            folder.write(_key(file), packed.getbuffer(), durable=True)
        else:
            folder.write(MATRIX, _header(A.shape, A.dtype.str), A.data, durable=True)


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
