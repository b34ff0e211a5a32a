"""The store's copy of the user's matrix, which workers and `replay` read."""

import hashlib
import io

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.model.grid import Source
from sparsesweep.pipeline.store.chunks import DamageError
from sparsesweep.pipeline.store.folder import SIDE, Folder

MATRIX = f"{SIDE}/matrix.npy"


def matrix_hash(A: Floats) -> str:
    """The hash of a C-contiguous matrix's shape and values, whichever file they came from."""
    digest = hashlib.sha256(str(A.shape).encode())
    digest.update(A.data)
    return digest.hexdigest()


def _header(shape: tuple[int, ...]) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def save_matrix(folder: Folder, A: Floats) -> None:
    folder.write(MATRIX, _header(A.shape), A.data, durable=True)


def load_matrix(folder: Folder, source: Source) -> Floats:
    """The matrix, checked against the hash in the manifest."""
    assert source.shape is not None
    data, header = folder.read(MATRIX) or b"", _header(source.shape)
    if data.startswith(header) and len(data) == len(header) + 8 * source.shape[0] * source.shape[1]:
        A = np.frombuffer(data, "<f8", offset=len(header)).reshape(source.shape)
        if matrix_hash(A) == source.sha256:
            return A
    raise DamageError(f"{MATRIX} is missing or corrupt; running the spec again restores it")
