"""The Zarr metadata and coordinates that make a store open in plain xarray."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numcodecs import Blosc, VLenUTF8, zstd

from sparsesweep.pipeline.model.variable import Variable
from sparsesweep.pipeline.store.chunks import ZSTD_LEVEL, checksum
from sparsesweep.pipeline.store.coordinates import coordinates, dimensions
from sparsesweep.pipeline.store.folder import SIDE
from sparsesweep.pipeline.store.manifest import Manifest

# A fixed length, so that metadata from before an extension still reads a chunk from after it.
_VALUES_A_CHUNK = 1024
_SEEDS_A_CHUNK = 2**18


def _codec(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name} | ({"configuration": configuration} if configuration else {})


_BYTES, _CRC = _codec("bytes", endian="little"), _codec("crc32c")
_ZSTD = _codec("zstd", level=ZSTD_LEVEL, checksum=False)
_BLOSC = _codec("blosc", typesize=8, cname="lz4", clevel=5, shuffle="shuffle", blocksize=0)


def json_bytes(document: Any) -> bytes:
    return json.dumps(document).encode()


def group(attributes: dict[str, Any], arrays: dict[str, Any] | None = None) -> dict[str, Any]:
    document = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    if arrays:
        inline = {"kind": "inline", "must_understand": False, "metadata": arrays}
        document["consolidated_metadata"] = inline
    return document


def array_files(manifest: Manifest) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Each array's metadata, and every file of the store but its root and its results."""
    grid, found = manifest.grid, coordinates(manifest.grid)
    # An empty group, so that a listing does not take the store's own files for strays.
    arrays, files = {}, {f"{SIDE}/zarr.json": json_bytes(group({}))}
    for name, (dims, values) in found.items():
        arrays[name] = _coordinate(name, dims, values, _VALUES_A_CHUNK, files)
    arrays["seed"] = _coordinate("seed", ["seed"], range(grid.box.seeds), _SEEDS_A_CHUNK, files)
    options = [name for name, (dims, _) in found.items() if dims != (name,)]
    for name, variable in grid.variables.items():
        arrays[name] = _variable(manifest, variable, options)
    return arrays, files | {f"{name}/zarr.json": json_bytes(each) for name, each in arrays.items()}


def _array(
    dims: Sequence[str], shape: Any, chunk: Any, kind: str, fill: Any, codecs: Any
) -> dict[str, Any]:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "dimension_names": [*dims],
        "shape": shape,
        "data_type": kind,
        "chunk_grid": _codec("regular", chunk_shape=chunk),
        # One flat folder a variable: nested keys would cost several folders for each chunk.
        "chunk_key_encoding": _codec("default", separator="."),
        "fill_value": fill,
        "codecs": codecs,
        "attributes": {},
    }


def _coordinate(
    name: str, dims: Sequence[str], values: Any, length: int, files: dict[str, bytes]
) -> dict[str, Any]:
    """A coordinate's metadata. Its chunks are added to `files`."""
    dtype = np.asarray(values[:1]).dtype if isinstance(values, range) else values.dtype
    is_text = dtype.kind == "O"
    for k, start in enumerate(range(0, len(values), length)):
        some = values[start : start + length]
        chunk = np.full(length, "" if is_text else 0, dtype)
        chunk[: len(some)] = np.arange(some.start, some.stop) if isinstance(some, range) else some
        data = (
            zstd.compress(VLenUTF8().encode(chunk), ZSTD_LEVEL)
            if is_text
            else Blosc().encode(chunk)
        )
        files[f"{name}/c.{k}"] = data + checksum(data)
    if is_text:
        codecs = [{"name": "vlen-utf8", "configuration": {}}, _ZSTD, _CRC]
        return _array(dims, [len(values)], [length], "string", "", codecs)
    return _array(dims, [len(values)], [length], dtype.name, 0, [_BYTES, _BLOSC, _CRC])


def _variable(manifest: Manifest, variable: Variable, options: list[str]) -> dict[str, Any]:
    grid = manifest.grid
    dims = dimensions(grid, variable.name)
    levels = [grid.level_count] * (dims[-1] == "s")
    shape, chunk = [*grid.box.shape, grid.box.seeds, *levels], [*manifest.tile_shape, *levels]
    shard = _codec(
        "sharding_indexed",
        chunk_shape=chunk,
        codecs=[_BYTES, _ZSTD, _CRC],
        index_codecs=[_BYTES, _CRC],
        index_location="end",
    )
    attrs = variable.attributes()
    attrs |= {"_FillValue": -1} if variable.fill == -1 else {}
    attrs |= {"coordinates": " ".join(options)} if options else {}
    fill = "NaN" if math.isnan(variable.fill) else variable.fill
    kind = np.dtype(variable.dtype).name
    return _array(dims, shape, chunk, kind, fill, [shard]) | {"attributes": attrs}
