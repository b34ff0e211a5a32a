"""The chunks of a tile, and their bytes. Zarr's own pipeline costs 2 ms a chunk, so it is not used.

To Zarr, a chunk's file is a shard of one inner chunk. A shard may have bytes that its index does
not point to, and here they are a stamp: the solver, variable and grid values that the chunk
belongs to, and the trials that it holds. The stamp of `status` names the trials that should have
each variable, so a chunk from another store, place or time cannot pass for the right one.

    values, checksum | stamp, checksum | length of the stamp | shard index, checksum

A stamp starts with the variable's id and the tile's number along the seeds. The rest is mostly the
same for all the chunks at some grid points, so a reader checks it once.
"""

import hashlib
import json
import math
import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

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
_OWNER = struct.Struct("<16sI")
_STAMPS_KEPT = 64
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


class Stamp(NamedTuple):
    """What a chunk says that it holds. Its readers share it."""

    header: dict[str, Any]
    held: Bools  #: (variables, rows)
    whole: bool  #: whether all are held


class Chunks:
    """Reads and writes the chunks of the store that `manifest` describes."""

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        #: The rows of a tile, with seeds running fastest.
        self.size = math.prod(manifest.tile_shape)
        self._opened: dict[tuple[Index, bytes], Stamp] = {}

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
            rows = self._status(index, key, data)
        except DamageError as error:
            note(error, faults)
            rows = Rows.pending(self.size, manifest.measured)
        lost = np.zeros(self.size, bool)
        others = [name for name in rows.held if name not in names] if look else []
        for group, tail in ((names, None), (others, TAIL)):
            stored = [name for name in group if rows.held[name].any()]
            keys = [manifest.key(name, index) for name in stored]
            for name, key, data in zip(
                stored, keys, self.folder.read_many(keys, tail), strict=True
            ):
                try:
                    stamp = self._stamp(name, index, key, data)
                    if not stamp.whole and (absent := rows.held[name] & ~stamp.held[0]).any():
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

    def read_alone(self, index: Index, name: str, out: Any = None) -> tuple[NDArray[Any], Stamp]:
        """A variable's chunk, without the status that says which trials should be in it.

        It is read into `out`, if that has its type and size.
        """
        data = self.folder.read(key := self.manifest.key(name, index))
        stamp = self._stamp(name, index, key, data)
        return self._values(name, key, data, out), stamp

    def _status(self, index: Index, key: str, data: bytes | None) -> Rows:
        rows = Rows.pending(self.size, self.manifest.measured)
        if data is not None:
            header, masks, _ = self._stamp("status", index, key, data)
            rows.status = self._values("status", key, data)
            held = dict(zip(header["variables"], masks.copy(), strict=True))
            for name, blank in rows.held.items():
                rows.held[name] = held.get(self.manifest.variable_ids[name], blank)
            rows.errors = dict(header["errors"])
        return rows

    def _stamp(self, name: str, index: Index, key: str, data: bytes | None) -> Stamp:
        """A chunk's stamp, from the end of its file, if it belongs here."""
        unseal(data and data[4 - _END :], key)
        assert data is not None
        length = int.from_bytes(data[-_END : 4 - _END], "little")
        if len(data) == TAIL < length + _END:
            data = self.folder.read(key, expected=True) or b""
        sealed = bytes(unseal(data[-_END - length : -_END], key))
        owner, rest = sealed[: _OWNER.size], sealed[_OWNER.size :]
        stamp = owner == self._owner(name, index) and self._open(index, rest)
        if not stamp:
            raise DamageError(f"{key} belongs to another store, grid point or history")
        return stamp

    def _open(self, index: Index, packed: bytes) -> Stamp | None:
        if stamp := self._opened.get((index[:-1], packed)):
            return stamp
        header, (bits,) = unpack(packed)
        if header["place"] != self._place(index, header["counts"]):
            return None
        if len(self._opened) >= _STAMPS_KEPT:
            self._opened = {}
        held = np.unpackbits(bits, axis=1, count=self.size).view(bool)
        self._opened[index[:-1], packed] = stamp = Stamp(header, held, bool(held.all()))
        return stamp

    def _owner(self, name: str, index: Index) -> bytes:
        return _OWNER.pack(self.manifest.variable_ids[name].encode(), index[-1])

    def _place(self, index: Index, counts: Iterable[int]) -> str:
        """A hash of what a tile meant when its axes had `counts` values. They may grow later."""
        manifest = self.manifest
        axes = [values[:n] for values, n in zip(self.axes(index), counts, strict=False)]
        solver = manifest.solver_ids[manifest.grid.box.solvers[index[0]]]
        text = json.dumps([solver, axes, manifest.tile_shape])
        return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()

    def _values(self, name: str, key: str, data: bytes | None, out: Any = None) -> NDArray[Any]:
        assert data is not None
        _, length = struct.unpack("<QQ", data[4 - _END : -4])
        variable = self.manifest.grid.variables[name]
        levels = [self.manifest.grid.level_count] * (variable.per == "level")
        shape, dtype = (self.size, *levels), variable.dtype
        fits = out is not None and out.flags.c_contiguous and out.dtype == dtype
        values = out if fits and out.size == math.prod(shape) else np.empty(shape, dtype)
        zstd.decompress(unseal(memoryview(data)[:length], key), values)
        return values

    def encode(
        self, index: Index, rows: Rows, names: Iterable[str]
    ) -> Iterator[tuple[str, tuple[bytes, ...]]]:
        """The files of these variables of a tile, and then that of its status."""
        manifest, counts = self.manifest, [len(values) for values in self.axes(index)]
        header = {"counts": counts, "place": self._place(index, counts)}
        stamps: dict[bytes, bytes] = {}

        def file(name: str, values: NDArray[Any], stamp: bytes) -> tuple[str, tuple[bytes, ...]]:
            data = zstd.compress(
                np.ascontiguousarray(values, manifest.grid.variables[name].dtype), ZSTD_LEVEL
            )
            stamp = self._owner(name, index) + stamp
            shard = struct.pack("<QQ", 0, len(data) + 4)
            end = checksum(stamp), struct.pack("<I", len(stamp) + 4), shard, checksum(shard)
            return manifest.key(name, index), (data, b"".join([checksum(data), stamp, *end]))

        for name in names:
            values, held = rows.values[name], rows.held[name]
            if not held.all():
                values = values.copy()
                values[~held] = manifest.grid.variables[name].fill
            if (mask := held.tobytes()) not in stamps:
                stamps[mask] = pack(header, [np.packbits(held[None], axis=1)])
            yield file(name, values, stamps[mask])
        ids = [manifest.variable_ids[name] for name in sorted(rows.held)]
        masks = np.array([rows.held[name] for name in sorted(rows.held)], bool)
        masks = np.packbits(masks.reshape(-1, self.size), axis=1)
        stamp = pack(header | {"variables": ids, "errors": [*rows.errors.items()]}, [masks])
        yield file("status", rows.status, stamp)

    def write(self, index: Index, rows: Rows, *, durable: bool = False) -> None:
        """Replace what has changed of a tile, and last its status. Only the claim's holder may."""
        files = dict(self.encode(index, rows, sorted(rows.changed)))
        key, status = files.popitem()
        self.folder.write_many(files, durable=durable)
        self.folder.write(key, *status, durable=durable)

    def create(self, index: Index, rows: Rows) -> bool:
        """Write a tile of which no file exists yet. Return whether all its files are these.

        A tile counts from the moment it has a status, and only the claim's holder may then change
        it. So of any writers that race, at most one gets to the end, and nothing is mixed.
        """
        names = [name for name, held in rows.held.items() if held.any()]
        return all(self.folder.create(k, *parts) for k, parts in self.encode(index, rows, names))

    def remove(self, index: Index) -> None:
        """Delete a tile. The status goes first, so that a kill leaves its trials pending."""
        names = ["status", *self.manifest.measured]
        self.folder.remove([self.manifest.key(name, index) for name in names])


def note(error: DamageError, faults: list[str] | None) -> None:
    """Add the damage to `faults`, or raise it if there is no such list."""
    if faults is None:
        raise error
    faults.append(str(error))
