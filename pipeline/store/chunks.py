"""A chunk's bytes. Zarr's codec pipeline costs 2 ms a chunk, so its codecs are called directly."""

import math
from functools import cache
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numcodecs import zstd
from numpy.typing import NDArray

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.store.manifest import Form

ZSTD_LEVEL = 1
#: One chunk of each variable, by name.
Arrays = dict[str, NDArray[Any]]


class DamageError(InputError):
    """A file of the store is missing, cut short or corrupt."""


class Encoding(NamedTuple):
    dtype: np.dtype[Any]
    fill: float  #: what a value that was never written reads as
    compressed: bool  #: errors are noise to a compressor, so floats are stored as they are


@cache
def encoding(name: str) -> Encoding:
    if METRICS[name].kind == "real":
        return Encoding(np.dtype("<f8"), math.nan, False)
    fill = int(Status.PENDING) if name == "status" else -1
    return Encoding(np.dtype("i1" if METRICS[name].kind == "code" else "<i4"), fill, True)


def blank(form: Form) -> Arrays:
    """A cell with nothing in it."""
    kinds = {name: encoding(name) for name in form.variables}
    return {name: np.full(form.shape(name), kind.fill, kind.dtype) for name, kind in kinds.items()}


def seal(data: Any) -> tuple[Any, bytes]:
    """A buffer, and the checksum that follows it."""
    return data, google_crc32c.value(np.frombuffer(data, np.uint8)).to_bytes(4, "little")


def unseal(sealed: bytes | None, key: str) -> memoryview:
    """The contents of the file `key`, once its checksum has been checked."""
    if sealed is None:
        raise DamageError(f"{key} is missing")
    data = memoryview(sealed)[:-4]
    if not data or seal(data)[1] != sealed[-4:]:
        raise DamageError(f"{key} is truncated or corrupt")
    return data


def encode(name: str, values: NDArray[Any]) -> tuple[Any, bytes]:
    return seal(zstd.compress(values, ZSTD_LEVEL) if encoding(name).compressed else values.data)


def decode(form: Form, name: str, sealed: bytes | None, key: str) -> NDArray[Any]:
    data, kind, shape = unseal(sealed, key), encoding(name), form.shape(name)
    if kind.compressed:
        data = zstd.decompress(data)
    if len(data) != math.prod(shape) * kind.dtype.itemsize:
        raise DamageError(f"{key} has the wrong size")
    return np.frombuffer(data, kind.dtype).reshape(shape)


def stored_bytes(form: Form) -> int:
    """About how much disk a cell takes, in blocks of 4 kB."""
    sizes = []
    for name in form.variables:
        dtype, _, compressed = encoding(name)
        each = dtype.itemsize / 10 if compressed else dtype.itemsize
        sizes.append(math.ceil(math.prod(form.shape(name)) * each / 4096) * 4096)
    return sum(sizes)
