"""The chunks of a tile, and their bytes. Zarr's own pipeline costs 2 ms a chunk, so it is not used.

To Zarr, a chunk's file is a shard of one inner chunk. A shard may have bytes that its index does
not point to, and here they are a stamp: the solver, variable and grid values that the chunk
belongs to, and the trials that it holds. The stamp of `status` names the trials that should have
each variable, so a chunk from another store, place or time cannot pass for the right one.

    values, checksum | stamp, checksum | length of the stamp | shard index, checksum
"""

import hashlib
import json
import math
import struct
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import zstd
from numpy.typing import NDArray

from sparsesweep.common.arrays import Bools
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.model.grid import Value
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.manifest import Index, Manifest, named_index
from sparsesweep.pipeline.store.rows import Rows

#: Errors are noise to a compressor. At this level it passes over them fast, yet packs gaps.
ZSTD_LEVEL = -1
#: The end of a file: the length of the stamp, and the shard's index with its checksum.
_END = 4 + 16 + 4
_ID = 16
#: The last bytes of a chunk that hold most stamps whole.
TAIL = 1024


class DamageError(InputError):
    """A file of the store is missing, cut short, corrupt, or from somewhere else."""


def with_remedy(error: DamageError, folder: Folder) -> DamageError:
    return DamageError(f"{folder} is damaged: {error}. `sparsesweep verify --repair` recomputes it")


def checksum(data: Any) -> bytes:
    return bytes(google_crc32c.value(np.frombuffer(data, np.uint8)).to_bytes(4, "little"))


def unseal(sealed: Any, key: str) -> memoryview:
    """Bytes without the checksum that follows them, once it has been checked."""
    if sealed is None:
        raise DamageError(f"{key} is missing")
    data = memoryview(sealed)[:-4]
    if not data or checksum(data) != sealed[-4:]:
        raise DamageError(f"{key} is truncated or corrupt")
    return data


def pack(header: Any, arrays: Sequence[NDArray[Any]]) -> bytes:
    """Some JSON and some arrays, compressed."""
    text = json.dumps([header, [(array.dtype.str, array.shape) for array in arrays]])
    parts: list[Any] = [text.encode(), b"\n", *map(np.ascontiguousarray, arrays)]
    return bytes(zstd.compress(b"".join(parts), ZSTD_LEVEL))


def unpack(data: Any) -> tuple[Any, list[NDArray[Any]]]:
    data = zstd.decompress(data)
    start = data.index(b"\n") + 1
    (header, forms), arrays = json.loads(data[:start]), []
    for dtype, shape in forms:
        arrays.append(np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape))
        start += arrays[-1].nbytes
    return header, arrays


# The variables of a tile mostly have one stamp, but for their ids.
_unpack_stamp = lru_cache(8)(unpack)


class Chunks:
    """Reads and writes the chunks of the store that `manifest` describes."""

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self.size = math.prod(
            manifest.tile_shape
        )  #: the rows of a tile, with seeds running fastest

    @cached_property
    def _statuses(self) -> set[str]:
        return {*self.folder.names("status")}

    def listed(self) -> set[Index]:
        """The tiles that have a status."""
        counts = self.manifest.tile_counts
        found = (named_index(name, len(counts)) for name in self._statuses)
        # A run that is going on may have extended the store past this manifest.
        return {at for at in found if at and all(map(int.__lt__, at, counts, strict=True))}

    def axes(self, index: Index) -> list[list[Value]]:
        """A tile's values on each axis. At the grid's edge they are fewer than it has room for."""
        spans = zip(index[1:], self.manifest.tile_shape[1:], strict=True)
        axes = self.manifest.grid.box.axes.values()
        return [values[k * n : (k + 1) * n] for values, (k, n) in zip(axes, spans, strict=False)]

    def read(
        self,
        index: Index,
        names: Collection[str] = (),
        *,
        look: bool = False,
        expected: bool = False,
        faults: list[str] | None = None,
    ) -> Rows:
        """A tile, with the values of `names`. With `look`, the other variables' stamps are checked.

        Damage raises an error. Given a list of `faults`, it is noted there instead, and the trials
        that it touches are pending.
        """
        manifest, key = self.manifest, self.manifest.key("status", index)
        data = self.folder.read(key)
        if data is None and (expected or key.removeprefix("status/") in self._statuses):
            data = self.folder.read(key, expected=True)
        try:
            rows = self._status(index, data)
        except DamageError as error:
            note(error, faults)
            rows = Rows.pending(self.size, manifest.measured)
        lost, places = np.zeros(self.size, bool), dict[Any, str]()
        others = [name for name in rows.held if name not in names] if look else []
        for group, tail in ((names, None), (others, TAIL)):
            stored = [name for name in group if rows.held[name].any()]
            keys = [manifest.key(name, index) for name in stored]
            for name, key, data in zip(
                stored, keys, self.folder.read_many(keys, tail), strict=True
            ):
                try:
                    if (absent := rows.held[name] & ~self._holds(name, index, data, places)).any():
                        note(DamageError(f"{key} is older than its status"), faults)
                        lost |= absent
                    if not tail:
                        rows.values[name] = self._values(name, key, data)
                except DamageError as error:
                    note(error, faults)
                    lost |= rows.held[name]
        for name in {*names} - rows.values.keys():
            rows.values[name] = manifest.blank(manifest.grid.variables[name], self.size)
        if lost.any():
            rows.forget(lost)
        return rows

    def read_alone(self, index: Index, name: str) -> tuple[NDArray[Any], Bools]:
        """A variable's chunk and the trials in it, without the status that says which should be."""
        data = self.folder.read(key := self.manifest.key(name, index))
        holds = self._holds(name, index, data, {})
        return self._values(name, key, data), holds

    def _status(self, index: Index, data: bytes | None) -> Rows:
        rows = Rows.pending(self.size, self.manifest.measured)
        if data is not None:
            header, masks = self._stamp("status", index, data, {})
            rows.status = self._values("status", self.manifest.key("status", index), data)
            held = dict(zip(header["variables"], masks, strict=True))
            for name, blank in rows.held.items():
                rows.held[name] = held.get(self.manifest.variable_ids[name], blank)
            rows.errors = dict(header["errors"])
        return rows

    def _holds(self, name: str, index: Index, data: bytes | None, places: dict[Any, str]) -> Bools:
        """The trials in a variable's chunk, from the end of its file."""
        holds: Bools = self._stamp(name, index, data, places)[1][0]
        return holds

    def _stamp(
        self, name: str, index: Index, data: bytes | None, places: dict[Any, str]
    ) -> tuple[Any, Bools]:
        """A chunk's stamp, if it belongs here. `places` caches the hashes of one tile."""
        key = self.manifest.key(name, index)
        unseal(data and data[4 - _END :], key)
        assert data is not None
        length = int.from_bytes(data[-_END : 4 - _END], "little")
        if len(data) == TAIL < length + _END:
            data = self.folder.read(key, expected=True) or b""
        stamp = unseal(data[-_END - length : -_END], key)
        header, (bits,) = _unpack_stamp(bytes(stamp[_ID:]))
        if (counts := tuple(header["counts"])) not in places:
            places[counts] = self._place(index, counts)
        own_id = self.manifest.variable_ids[name].encode()
        if stamp[:_ID] != own_id or header["place"] != places[counts]:
            raise DamageError(f"{key} belongs to another store, grid point or history")
        return header, np.unpackbits(bits, axis=1, count=self.size).view(bool)

    def _place(self, index: Index, counts: Iterable[int]) -> str:
        """A hash of what a tile meant when its axes had `counts` values. They may grow later."""
        manifest = self.manifest
        axes = [values[:n] for values, n in zip(self.axes(index), counts, strict=False)]
        solver = manifest.solver_ids[manifest.grid.box.solvers[index[0]]]
        text = json.dumps([solver, axes, manifest.tile_shape, index[-1]])
        return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()

    def _values(self, name: str, key: str, data: bytes | None) -> NDArray[Any]:
        assert data is not None
        _, length = struct.unpack("<QQ", data[4 - _END : -4])
        variable = self.manifest.grid.variables[name]
        levels = [self.manifest.grid.level_count] * (variable.per == "level")
        values = np.empty((self.size, *levels), variable.dtype)
        zstd.decompress(unseal(memoryview(data)[:length], key), values)
        return values

    def encode(
        self, index: Index, rows: Rows, names: Iterable[str]
    ) -> dict[str, tuple[bytes, ...]]:
        """The files of these variables of a tile, and then that of its status."""
        manifest, counts = self.manifest, [len(values) for values in self.axes(index)]
        header = {"counts": counts, "place": self._place(index, counts)}
        stamps: dict[bytes, bytes] = {}

        def file(name: str, values: NDArray[Any], stamp: bytes) -> tuple[str, tuple[bytes, ...]]:
            data = zstd.compress(
                np.ascontiguousarray(values, manifest.grid.variables[name].dtype), ZSTD_LEVEL
            )
            stamp = manifest.variable_ids[name].encode() + stamp
            shard = struct.pack("<QQ", 0, len(data) + 4)
            end = checksum(stamp), struct.pack("<I", len(stamp) + 4), shard, checksum(shard)
            return manifest.key(name, index), (data, b"".join([checksum(data), stamp, *end]))

        files = []
        for name in names:
            values, held = rows.values[name], rows.held[name]
            if not held.all():
                values = values.copy()
                values[~held] = manifest.grid.variables[name].fill
            if (mask := held.tobytes()) not in stamps:
                stamps[mask] = pack(header, [np.packbits(held[None], axis=1)])
            files.append(file(name, values, stamps[mask]))
        ids = [manifest.variable_ids[name] for name in sorted(rows.held)]
        masks = np.array([rows.held[name] for name in sorted(rows.held)], bool)
        masks = np.packbits(masks.reshape(-1, self.size), axis=1)
        stamp = pack(header | {"variables": ids, "errors": [*rows.errors.items()]}, [masks])
        return dict([*files, file("status", rows.status, stamp)])

    def write(self, index: Index, rows: Rows, *, durable: bool = False) -> None:
        """Replace what has changed of a tile, and last its status. Only the claim's holder may."""
        files = self.encode(index, rows, sorted(rows.changed))
        key, status = files.popitem()
        self.folder.write_many(files, durable=durable)
        self.folder.write(key, *status, durable=durable)

    def create(self, index: Index, rows: Rows) -> bool:
        """Write a tile of which no file exists yet. Return whether all its files are these.

        A tile counts from the moment it has a status, and only the claim's holder may then change
        it. So of any writers that race, at most one gets to the end, and nothing is mixed.
        """
        names = [name for name, held in rows.held.items() if held.any()]
        return all(
            self.folder.create(k, *parts) for k, parts in self.encode(index, rows, names).items()
        )

    def remove(self, index: Index) -> None:
        """Delete a tile. The status goes first, so that a kill leaves its trials pending."""
        names = ["status", *self.manifest.measured]
        self.folder.remove([self.manifest.key(name, index) for name in names])


def note(error: DamageError, faults: list[str] | None) -> None:
    """Add the damage to `faults`, or raise it if there is no such list."""
    if faults is None:
        raise error
    faults.append(str(error))
