"""MATLAB's .mat files. A field of a struct goes by a dotted name, such as ``Problem.A``."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat
from scipy.sparse import csc_array, issparse

from sparsesweep.pipeline.io.named import NamedMatrix, check_shape, choose_variable

_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_NUMERIC = {"double", "single", "logical", "sparse", *_INTEGERS}


def read_mat(path: Path, variable: str | None = None, length: int | None = None) -> NamedMatrix:
    """One variable of a .mat file: version 7.3 is HDF5, and SciPy reads the older ones."""
    read = _read_hdf5 if h5py.is_hdf5(path) else _read_classic
    return read(path, variable, length)


def _read_classic(path: Path, variable: str | None, length: int | None) -> NamedMatrix:
    with path.open("rb") as file, warnings.catch_warnings():
        # SciPy gives every object (a string, table or datetime) one name, and cannot list them.
        warnings.filterwarnings("ignore", "Duplicate variable name")
        wanted = variable and [variable.partition(".")[0]]
        loaded = loadmat(file, variable_names=wanted, spmatrix=False)
        if wanted and wanted[0] not in loaded:
            loaded = loadmat(file, spmatrix=False)  # for the names to offer
    named = (item for item in loaded.items() if not item[0].startswith("__"))
    fields = dict(field for item in named for field in _fields(*item))
    shapes = {name: _classic_shape(value) for name, value in fields.items()}
    name, note = choose_variable(shapes, variable, length)
    return NamedMatrix(fields[name], notes=note)


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if type(value) is np.ndarray and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _fields(f"{name}.{field}", value[field].item())
    else:
        yield name, value


def _classic_shape(value: Any) -> tuple[int, ...] | None:
    is_array = issparse(value) or isinstance(value, np.ndarray)
    return value.shape if is_array and value.dtype.kind in "biufc" else None


def _read_hdf5(path: Path, variable: str | None, length: int | None) -> NamedMatrix:
    # Network file systems often cannot lock, and reading needs no lock.
    with h5py.File(path, locking=False) as file:
        nodes = dict(_nodes("", file))
        shapes = {name: _hdf5_shape(node) for name, node in nodes.items()}
        name, note = choose_variable(shapes, variable, length)
        node, shape = nodes[name], shapes[name] or ()
        check_shape(shape, sparse="MATLAB_sparse" in node.attrs)
        if "MATLAB_sparse" not in node.attrs:
            array = _numbers(node).T
        elif "data" in node:
            array = csc_array((_numbers(node["data"]), node["ir"][()], node["jc"][()]), shape)
        else:
            array = csc_array(shape)
    return NamedMatrix(array, notes=note)


def _nodes(prefix: str, group: Any) -> Iterator[tuple[str, Any]]:
    for name in group:
        # MATLAB keeps its own records under "#", and never links to other places or files.
        if name.startswith("#") or not isinstance(group.get(name, getlink=True), h5py.HardLink):
            continue
        node = group[name]
        if isinstance(node, h5py.Group) and _class_of(node) == "struct":
            yield from _nodes(f"{prefix}{name}.", node)
        else:
            yield prefix + name, node


def _hdf5_shape(node: Any) -> tuple[int, ...] | None:
    if _class_of(node) not in _NUMERIC:
        return None
    if "MATLAB_sparse" in node.attrs:
        return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    # An empty array is stored as its dimensions, and any other in column order.
    return (0, 0) if node.attrs.get("MATLAB_empty") else node.shape[::-1]


def _class_of(node: Any) -> str:
    return str(np.asarray(node.attrs.get("MATLAB_class", "")).astype(str))


def _numbers(dataset: Any) -> Any:
    array = dataset[()]
    return array["real"] + 1j * array["imag"] if dataset.dtype.names else array
