"""The Zarr metadata and coordinates that make a store open in plain xarray."""

import warnings
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec, ZstdCodec
from zarr.errors import ZarrUserWarning
from zarr.storage import MemoryStore

from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.store.chunks import ZSTD_LEVEL, encoding
from sparsesweep.pipeline.store.coordinates import coordinates, dimensions
from sparsesweep.pipeline.store.folder import SIDE, Folder
from sparsesweep.pipeline.store.manifest import ROOT, SPARE_ROOT, Manifest, attributes

# One flat folder a variable: nested keys would cost several folders for each grid point.
_KEYS: Any = {"name": "default", "separator": "."}
# Fixed lengths, so that metadata from before an extension still reads a chunk from after it.
_VALUES_A_CHUNK = 1024
_SEEDS_A_CHUNK = 65536 * 4


def metadata_files(manifest: Manifest) -> dict[str, bytes]:
    """Every file of the store but its results, as Zarr itself writes them."""
    files: dict[str, Any] = {}
    group = zarr.create_group(MemoryStore(files), attributes=attributes(manifest))
    found = coordinates(manifest.grid)
    for name, (dims, values) in found.items():
        dtype = str if values.dtype == object else values.dtype
        _coordinate(group, name, dims, len(values), dtype, _VALUES_A_CHUNK)[:] = values
    count = manifest.cell_shape[-1] * manifest.seeds_per_chunk
    seeds = _coordinate(group, "seed", ("seed",), count, np.int64, _SEEDS_A_CHUNK)
    for start in range(0, count, _SEEDS_A_CHUNK):
        seeds[start : start + _SEEDS_A_CHUNK] = np.arange(start, min(start + _SEEDS_A_CHUNK, count))
    options = [name for name, (dims, _) in found.items() if dims != (name,)]
    for name in manifest.grid.variables:
        _variable(group, manifest, name, options)
    with warnings.catch_warnings():
        # Zarr warns that consolidation is an extension of its format; xarray warns without it.
        warnings.simplefilter("ignore", ZarrUserWarning)
        zarr.consolidate_metadata(group.store)
    # An empty group, so that a listing does not take the store's own files for strays.
    zarr.create_group(group.store, path=SIDE)
    return {key: buffer.to_bytes() for key, buffer in files.items()}


def commit(folder: Folder, manifest: Manifest) -> None:
    """Make `manifest` the store's. The root is written last: until then the old one holds."""
    files = metadata_files(manifest)
    root = files.pop(ROOT)
    folder.make_folders({key.partition("/")[0] for key in files})
    folder.write(SPARE_ROOT, root, durable=True)
    folder.write_many({key: (data,) for key, data in files.items()})
    folder.write(ROOT, root, durable=True)


def _coordinate(
    group: zarr.Group, name: str, dims: tuple[str, ...], length: int, dtype: Any, chunk: int
) -> Any:
    packer = ZstdCodec(level=ZSTD_LEVEL) if dtype is str else BloscCodec(cname="lz4", typesize=8)
    return group.create_array(
        name,
        shape=(length,),
        chunks=(chunk,),
        dtype=dtype,
        compressors=[packer, Crc32cCodec()],
        dimension_names=dims,
        chunk_key_encoding=_KEYS,
        config={"write_empty_chunks": True},
    )


def _variable(group: zarr.Group, manifest: Manifest, name: str, options: list[str]) -> None:
    metric, kind, form = METRICS[name], encoding(name), manifest.form
    dims = dimensions(manifest.grid, name)
    *points, chunks = manifest.cell_shape
    levels = [form.levels] * (dims[-1] == "s")
    attrs = metric.attributes()
    if kind.fill == -1:
        attrs["_FillValue"] = -1
    if options:
        attrs["coordinates"] = " ".join(options)
    group.create_array(
        name,
        shape=(*points, chunks * form.seeds, *levels),
        chunks=(*[1] * len(points), form.seeds, *levels),
        dtype=kind.dtype,
        fill_value=kind.fill,
        compressors=[*[ZstdCodec(level=ZSTD_LEVEL)] * kind.compressed, Crc32cCodec()],
        dimension_names=dims,
        chunk_key_encoding=_KEYS,
        attributes=attrs,
    )
