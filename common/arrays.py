"""Array types, and the check that every array from a user passes."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsesweep.common.errors import InputError

Floats = NDArray[np.float64]
#: float64 or complex128.
Numbers = NDArray[Any]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

EPS = float(np.finfo(np.float64).eps)
#: Kernels work on this many numbers at once.
WIDTH = 8


def padded(size: int) -> int:
    """`size` rounded up to whole lanes."""
    return -(-size // WIDTH) * WIDTH


def as_numbers(values: ArrayLike, name: str) -> Numbers:
    """`values` as float64 or complex128, copied only if its type differs."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries")
    try:
        array = np.asarray(values)
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None


def as_real(values: ArrayLike, name: str) -> Floats:
    """`values` as float64, copied only if its type differs."""
    array = as_numbers(values, name)
    if array.dtype.kind == "c":
        raise InputError(f"{name} is complex; only real problems are supported")
    return array


def require_finite(array: Floats, name: str) -> None:
    """Refuse NaN and infinity, naming the first place that holds one."""
    finite = np.isfinite(array)
    if not finite.all():
        place = tuple(int(i) for i in np.unravel_index(finite.argmin(), array.shape))
        value = "NaN" if np.isnan(array[place]) else "inf"
        raise InputError(f"{name} holds {value} at index {place}; every entry must be finite")


def read_only(array: Floats) -> Floats:
    """A view that cannot be written. Numba would compile anew for each kind of array it met."""
    view = array.view()
    view.flags.writeable = False
    return view


def aligned(rows: int, width: int) -> Floats:
    """An empty array that starts a cache line, so that no load of lanes straddles two."""
    spare = np.empty(rows * width + 8)
    start = -(ctypes.addressof(ctypes.c_char.from_buffer(spare.data)) // 8) % 8
    return spare[start : start + rows * width].reshape(rows, width)
