"""What a worker stores its results with."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request, Trials
from sparsesweep.pipeline.store.chunks import Chunks
from sparsesweep.pipeline.store.claim import require_claim
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.inputs import load_matrix
from sparsesweep.pipeline.store.journal import Cell, positions, write_entry
from sparsesweep.pipeline.store.manifest import Manifest
from sparsesweep.pipeline.store.rows import ADDITION, Rows


class Writer:
    """It only ever adds files, so writing late or twice does no harm."""

    def __init__(self, folder: Folder, manifest: Manifest, claim: str) -> None:
        self._folder, self._manifest, self._claim = folder, manifest.but(asked=""), claim
        self._direct = max(manifest.tile_shape[:-1]) == 1
        #: Runs of seeds that start and end at multiples of this go straight into their chunks.
        self.stride = manifest.tile_shape[-1] if self._direct else 1

    def check(self) -> None:
        """Raise `ClaimLostError` unless the run still has this very store."""
        require_claim(self._folder, self._claim)

    def matrix(self) -> Any:
        return load_matrix(self._folder, self._manifest.grid.family.matrix)

    def write(self, results: Iterable[tuple[Request, Trials]]) -> None:
        """Store every trial that is not pending: whole tiles as chunks, the rest in the journal."""
        self.check()
        manifest, pieces = self._manifest, []
        for request, trials in results:
            cell = [manifest.solver_ids[request.solver]]
            cell += [_plain(request.point[name]) for name in manifest.grid.box.axes]
            seeds = _as_array(request.seeds)
            status = trials.arrays["status"].astype(np.int8)
            if request.variables is not None:
                status = np.where(status == Status.DONE, np.int8(ADDITION), np.int8(Status.PENDING))
            left = status != Status.PENDING.value
            if self._direct and request.variables is None:
                for span in self._whole_tiles(seeds):
                    if left[span].all() and self._create(cell, seeds, status, trials, span):
                        left[span] = False
            if left.any():
                rows = self._rows(seeds, status, trials, slice(None) if left.all() else left)
                pieces.append(([cell], np.zeros(len(rows.status), np.int32), seeds[left], rows))
        if pieces:
            write_entry(self._folder, manifest, pieces)

    def _whole_tiles(self, seeds: Any) -> Iterable[slice]:
        for start in np.flatnonzero(seeds % self.stride == 0).tolist():
            count = min(self.stride, self._manifest.grid.box.seeds - int(seeds[start]))
            if 0 < count <= len(seeds) - start and seeds[start + count - 1] < seeds[start] + count:
                yield slice(start, start + count)

    def _rows(self, seeds: Any, status: Any, trials: Trials, which: Any) -> Rows:
        status = status[which]
        done = (status == Status.DONE.value) | (status == ADDITION)
        names = trials.arrays.keys() & self._manifest.variable_ids.keys() - {"status"}
        values = {name: trials.arrays[name][which] for name in sorted(names)} if done.any() else {}
        rows = Rows(status, dict.fromkeys(values, done), values)
        if len(failed := np.flatnonzero(status == Status.FAILED.value)):
            pairs = zip(failed.tolist(), seeds[which][failed].tolist(), strict=True)
            rows.errors = {row: trials.errors.get(seed, "") for row, seed in pairs}
        return rows

    def _create(self, cell: Cell, seeds: Any, status: Any, trials: Trials, span: slice) -> bool:
        rows, manifest = self._rows(seeds, status, trials, span), self._manifest
        if (count := len(rows.status)) < self.stride:
            short, rows = rows, Rows.pending(self.stride, rows.held)
            for name in short.values:
                rows.values[name] = manifest.blank(manifest.grid.variables[name], self.stride)
            rows.merge(short, np.arange(count), np.arange(count))
        place = (known[value] for known, value in zip(self._positions, cell, strict=True))
        index = (*place, int(seeds[span.start]) // self.stride)
        return Chunks(self._folder, manifest).create(index, rows)

    @cached_property
    def _positions(self) -> list[dict[Any, int]]:
        return positions(self._manifest)


def _as_array(seeds: Any) -> Any:
    return (
        np.arange(seeds.start, seeds.stop, seeds.step)
        if isinstance(seeds, range)
        else np.asarray(seeds, np.int64)
    )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
