"""Reading cells: a value counts only if its trial is done, and damage is never passed over."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.store.cells import Results, list_attempts, read_attempts
from sparsesweep.pipeline.store.chunks import DamageError, decode, encoding
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.manifest import Cell, Form


def shown_as(name: str) -> type[np.floating[Any]]:
    """The type that a variable is read as: one with a NaN, and for a code a small one."""
    return np.float32 if encoding(name).dtype.itemsize == 1 else np.float64


class Reader:
    def __init__(self, folder: Folder, form: Form, cell_length: int) -> None:
        self.folder, self.form, self._cell_length = folder, form, cell_length

    @cached_property
    def attempts(self) -> dict[Cell, list[str]]:
        return list_attempts(self.folder, self._cell_length)

    def attempted(self, cell: Cell) -> Results:
        """What the attempts at a cell with failed trials have given."""
        return read_attempts(self.folder, self.form, self.attempts.get(cell, []))

    def status(self, cells: list[Cell]) -> NDArray[np.int8]:
        """The status of each trial, (cells, seeds)."""
        keys = [self.form.key("status", cell) for cell in cells]
        status = np.full((len(cells), self.form.seeds), Status.PENDING, np.int8)
        for k, sealed in enumerate(self.folder.read_many(keys)):
            if sealed is not None:
                status[k] = decode(self.form, "status", sealed, keys[k])
        for k in np.flatnonzero((status == Status.FAILED).any(axis=1)).tolist():
            status[k, self.attempted(cells[k]).arrays["status"] == Status.DONE] = Status.DONE
        return status

    def values(self, name: str, cells: list[Cell], done: NDArray[np.bool_]) -> Floats:
        """A variable, as (cells, seeds[, levels]), with NaN but for the trials that are `done`."""
        values = np.empty((len(cells), *self.form.shape(name)), shown_as(name))
        started = np.flatnonzero(done.any(axis=1))
        # The arrays show only the first attempt at a cell, so later ones are read too. They are
        # read first: should they be gone, the arrays were complete before they went.
        later = {k: self.attempted(cells[k]).arrays for k in started if cells[k] in self.attempts}
        keys = [self.form.key(name, cells[k]) for k in started]
        for k, key, sealed in zip(started, keys, self.folder.read_many(keys), strict=True):
            self._put(name, decode(self.form, name, sealed, key), values[k])
            if k in later:
                finished = later[k]["status"] == Status.DONE
                values[k, finished] = self._put(name, later[k][name], values[k].copy())[finished]
        if not done.all():
            values[~done] = np.nan
        return values

    @staticmethod
    def _put(name: str, stored: NDArray[Any], out: Floats) -> Floats:
        out[:] = stored
        if encoding(name).fill == -1 and stored.min() < 0:
            out[stored < 0] = np.nan
        return out


def with_remedy(error: DamageError, folder: Folder) -> DamageError:
    return DamageError(f"{folder} is damaged: {error}. `sparsesweep verify --repair` recomputes it")
