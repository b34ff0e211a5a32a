"""MATLAB's .mat files. A field of a struct goes by a dotted name, such as ``Problem.A``."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat, whosmat
from scipy.sparse import csc_array, issparse

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.named import NamedMatrix, check_shape, dense
from sparsesweep.pipeline.io.variables import choice_note, choose_variable

_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_NUMERIC = {"double", "single", "logical", "sparse", *_INTEGERS}


def read_mat(path: Path, variable: str | None = None, length: int | None = None) -> NamedMatrix:
    """One variable of a .mat file: version 7.3 is HDF5, and SciPy reads the older ones."""
    read = _read_hdf5 if h5py.is_hdf5(path) else _read_classic
    return read(path, variable, length)


def _read_classic(path: Path, variable: str | None, length: int | None) -> NamedMatrix:
    with path.open("rb") as file:
        if file.read(1) == b"#":
            raise InputError("it is in Octave's text format; save it again with `save -v7`")
        listed = [entry for entry in whosmat(file) if not entry[0].startswith("__")]
        shapes = {name: shape if kind in _NUMERIC else None for name, shape, kind in listed}
        # Only loading a struct shows its fields.
        structs = [name for name, _, kind in listed if kind == "struct" and variable not in shapes]
        loaded = loadmat(file, variable_names=structs, spmatrix=False)
        fields = dict(field for name in structs for field in _fields(name, loaded[name]))
        shapes = {name: shape for name, shape in shapes.items() if name not in structs}
        shapes |= {name: _classic_shape(value) for name, value in fields.items()}
        name = choose_variable(shapes, variable, length)
        check_shape(shapes[name] or ())
        if name not in fields:
            fields = loadmat(file, variable_names=[name], spmatrix=False)
    return NamedMatrix(dense(fields[name]), notes=choice_note(shapes, name))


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
        name = choose_variable(shapes, variable, length)
        node, shape = nodes[name], shapes[name] or ()
        check_shape(shape)
        if "MATLAB_sparse" not in node.attrs:
            array = _real(node).T
        elif "data" in node:
            array = csc_array((_real(node["data"]), node["ir"][()], node["jc"][()]), shape)
        else:
            array = np.zeros(shape)
    return NamedMatrix(dense(array), notes=choice_note(shapes, name))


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


def _real(dataset: Any) -> Any:
    if dataset.dtype.names:
        raise InputError("the array holds complex values, not real numbers")
    return dataset[()]
