"""NumPy's .npy and .npz files, and the .npz of ``scipy.sparse.save_npz``."""

from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile, is_zipfile

import numpy as np
from numpy.lib import format as npy
from numpy.lib.recfunctions import structured_to_unstructured

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.named import NamedMatrix, check_shape, choose_variable


def read_npy(path: Path) -> NamedMatrix:
    """The one array of a .npy file."""
    with path.open("rb") as file:
        return _read_array(file)


def read_npz(path: Path, variable: str | None = None, length: int | None = None) -> NamedMatrix:
    """One array of a .npz archive."""
    with path.open("rb") as file:
        if not is_zipfile(file):
            raise InputError("it is not a whole .npz archive (pickles are never loaded)")
        archive = ZipFile(file)
        members = {name[:-4]: name for name in archive.namelist() if name.endswith(".npy")}
        if variable is None and {"format", "shape", "data"} <= members.keys():
            return _read_sparse(path)
        shapes = {name: _shape(archive.open(member)) for name, member in members.items()}
        name, note = choose_variable(shapes, variable, length)
        return _read_array(archive.open(members[name]), note)


def _read_sparse(path: Path) -> NamedMatrix:
    from scipy.sparse import load_npz

    return NamedMatrix(load_npz(path))


def _read_array(file: IO[bytes], notes: tuple[str, ...] = ()) -> NamedMatrix:
    shape, dtype = _header(file)
    if dtype.hasobject:
        raise InputError("it holds Python objects, and pickles are never loaded; save floats")
    check_shape(shape)
    if not _is_numeric(dtype):
        raise InputError(f"the array holds {dtype} values, not numbers")
    file.seek(0)
    array = npy.read_array(file, allow_pickle=False)
    if file.read(1):
        raise InputError("more data follows the first array; save one array to a file")
    values = structured_to_unstructured(array) if dtype.names else array
    # The header above was read as Latin-1, so only the array's own names are right.
    return NamedMatrix(values, array.dtype.names, notes=notes)


def _shape(file: IO[bytes]) -> tuple[int, ...] | None:
    shape, dtype = _header(file)
    if not _is_numeric(dtype):
        return None
    return (*shape, len(dtype.names)) if dtype.names else shape


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    try:
        version = npy.read_magic(file)
    except ValueError:
        raise InputError("it is not a .npy file (pickles are never loaded)") from None
    read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _is_numeric(dtype: np.dtype[Any]) -> bool:
    fields = [dtype[name] for name in dtype.names] if dtype.names else [dtype]
    return all(field.kind in "biufc" for field in fields)
