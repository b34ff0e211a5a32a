"""Format 1, read as a special case of today's: tiles of one point, in chunks without stamps.

Its first change gives it today's root, and then moves its chunks as any change of layout does.
"""

import io
import json
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
from numcodecs import zstd
from numpy.typing import NDArray

from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.grid import Box, Family, Grid, MatrixFile
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.store.chunks import TAIL, Chunks, DamageError, Stamp, note, unseal
from sparsesweep.pipeline.store.folder import SIDE, Folder
from sparsesweep.pipeline.store.manifest import Index, Manifest, named_index, new_id, packed, places
from sparsesweep.pipeline.store.rows import Rows

#: Every attempt at a tile that had failed trials, with its results and errors.
ATTEMPTS = f"{SIDE}/attempts"
#: What depends on whether recovery is judged on the whole support, or on its largest entries.
JUDGED = ("s_hat", "top_positives")
_AXES = {
    "design": ("epsilon",),
    "covariance": ("correlation", "condition"),
    "signal": ("amplitude", "decay"),
    "noise": ("dof",),
}
_OF_NO_ROLE = ("n", "delta", "d", "s_star", "rho", "sigma2", "snr")


def read_format_1(text: str) -> Manifest:
    old = json.loads(text)
    box, names = Box(**old["grid"]["extent"]), {*old["grid"]["variables"]}
    names |= {"top_positives"} if "true_positives" in names else set()
    grid = Grid(
        family=_family(old["grid"]["family"], box),
        box=box,
        solvers={label: _solver(label, old["grid"]["methods"][label]) for label in box.solvers},
        listed=old["grid"]["listed"],
        levels=old["grid"]["levels"],
        variables={name: variable for name, variable in METRICS.items() if name in names},
    )
    asked = np.zeros(box.shape, np.int32)
    for request in (Box(**request) for request in old["requests"]):
        where = np.ix_(*places(box, request))
        asked[where] = np.maximum(asked[where], request.seeds)
    plugins = [label for label, part in grid.solvers.items() if part.call]
    return Manifest(
        grid=grid,
        asked=packed(asked),
        tile_shape=(*[1] * len(box.shape), old["seeds_per_chunk"]),
        solver_ids={label: new_id() for label in box.solvers},
        variable_ids={name: new_id() for name in grid.variables},
        draws=old["draws"],
        versions=old["versions"],
        whole_support=plugins if names.intersection(JUDGED) else [],
        chunk_format=1,
    )


def _family(old: dict[str, Any], box: Box) -> Family:
    parts, source, matrix = {}, old["source"], None
    for role, axes in _AXES.items():
        if name := old[role]:
            swept = tuple(axis for axis in axes if axis in box.axes)
            parts[role] = {name: Component(name=name, swept=swept)}
    if source and source["shape"]:
        matrix = MatrixFile(given=source["given"], sha256=source["sha256"], shape=source["shape"])
    elif source:
        call, known = source["given"]["call"], {*_OF_NO_ROLE}.union(*_AXES.values())
        own = tuple(axis for axis in box.axes if axis not in known)
        plugin = Component(call=call, options=source["options"], swept=own)
        parts["design"] = {call.rpartition(":")[2]: plugin}
    return Family(
        parts=parts,
        matrix=matrix,
        fixed_matrix=bool(old["fixed_matrix"]),
        support=old["support"],
        root_seed=old["root_seed"],
    )


def _solver(label: str, old: dict[str, Any]) -> Component:
    entry = label.rpartition(f"({min(old['swept'])}=")[0] if old["swept"] else ""
    shared = {"options": old["options"], "swept": old["swept"], "entry": entry or label}
    if old["source"]:  # its hash was of another kind, and it got the columns as they were
        return Component(
            call=old["source"]["given"]["call"], inherited={"normalize": False}, **shared
        )
    return Component(name=old["name"], revision=1, **shared)


def chunks_of(folder: Folder, manifest: Manifest) -> Chunks:
    return (_Format1Chunks if manifest.chunk_format == 1 else Chunks)(folder, manifest)


def release_old_recovery(rows: Rows) -> None:
    """Take recovery from those trials of a plug-in on which today's rule for it may differ."""
    stale = rows.done & ~rows.held.get("top_positives", np.False_)
    if rows.values.keys() >= {"top_positives", "true_positives"}:
        stale |= (rows.values["top_positives"] < np.minimum(0, rows.values["true_positives"])).any(
            axis=1
        )
    for name in rows.held.keys() & JUDGED:
        rows.release(name, stale)


class _Format1Chunks(Chunks):
    @cached_property
    def _attempts(self) -> dict[Index | None, list[str]]:
        found = defaultdict(list)
        for name in sorted(self.folder.names(ATTEMPTS)):
            found[named_index(name, len(self.manifest.tile_shape))].append(f"{ATTEMPTS}/{name}")
        return dict(found)

    def read(
        self,
        index: Index,
        names: Collection[str] = (),
        *,
        look: bool = False,
        expected: bool = False,
        faults: list[str] | None = None,
    ) -> Rows:
        if "top_positives" in names:
            names = {
                *names,
                *{"true_positives", "support_size"}.intersection(self.manifest.measured),
            }
        # The chunks show only the first attempt. If the others are gone, the chunks are complete.
        keys = self._attempts.get(index, [])
        attempts = [(key, data) for key in keys if (data := self.folder.read(key)) is not None]
        rows = super().read(index, names, look=look, expected=expected, faults=faults)
        for key, data in attempts if rows.status.any() else ():
            try:
                rows.merge(self._attempt(key, data), *[np.arange(self.size)] * 2)
            except DamageError as error:
                note(error, faults)
        if "top_positives" in rows.held:
            rows.held["top_positives"] = rows.held["true_positives"].copy()
        if "top_positives" in names:
            rows.values["top_positives"] = self._top_positives(index, rows)
        return rows

    def _attempt(self, key: str, data: bytes) -> Rows:
        with np.load(io.BytesIO(unseal(data, key)), allow_pickle=False) as file:
            arrays = dict(file)
        errors, status = json.loads(arrays.pop("errors").tobytes()), arrays.pop("status")
        held = dict.fromkeys(arrays, status == Status.DONE)
        return Rows(status, held, arrays, {int(row): error for row, error in errors.items()})

    def _top_positives(self, index: Index, rows: Rows) -> NDArray[Any]:
        """The true positives, wherever the support is known to have no more than s entries."""
        grid, hits = self.manifest.grid, rows.values["true_positives"]
        if grid.solvers[grid.box.solvers[index[0]]].name:
            return hits.copy()
        point = {name: v for name, (v,) in zip(grid.box.axes, self.axes(index), strict=True)}
        n, d, s_star = grid.family.sizes(point)
        levels = (
            grid.levels
            if isinstance(grid.levels, list)
            else {"s_star": s_star, "max": min(n, d)}[grid.levels]
        )
        return np.where(
            rows.values.get("support_size", np.inf) <= np.array(levels), hits, np.int32(-1)
        )

    def _status(self, index: Index, key: str, data: bytes | None) -> Rows:
        rows = Rows.pending(self.size, self.manifest.measured)
        if data is not None:
            rows.status = self._values("status", key, data)
            rows.held |= {name: rows.done for name in rows.held if name != "top_positives"}
            failed = np.flatnonzero(rows.status == Status.FAILED.value).tolist()
            rows.errors = dict.fromkeys(failed, "(the error was lost)")
        return rows

    def _stamp(self, name: str, index: Index, key: str, data: bytes | None) -> Stamp:
        if data is None or len(data) < TAIL:  # else it may be only the end of the file
            unseal(data, key)
        return Stamp({}, np.ones((1, self.size), bool), whole=True)

    def _values(self, name: str, key: str, data: bytes | None, out: Any = None) -> NDArray[Any]:
        variable, raw = self.manifest.grid.variables[name], unseal(data, key)
        values = self.manifest.blank(variable, self.size)
        raw = raw if variable.dtype == "<f8" else zstd.decompress(raw)
        if len(raw) != values.nbytes:
            raise DamageError(f"{key} has the wrong size")
        values.ravel()[:] = np.frombuffer(raw, variable.dtype)
        return values
