"""Trials as the rows of a table, and the one rule by which new results join stored ones."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Bools, Ints
from sparsesweep.pipeline.model.status import Status

#: In the journal, the status of a row that only adds variables to a trial that is done.
ADDITION = -1


@dataclass
class Rows:
    status: NDArray[np.int8]
    #: For each variable, the trials that have it. They are all done, but a variable that was added
    #: later is not held by every trial that is.
    held: dict[str, Bools]
    #: Some of the variables, as (rows,) or (rows, levels). A value counts only where it is held.
    values: dict[str, NDArray[Any]] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)  #: by row, for the trials that failed
    changed: set[str] = field(default_factory=set)  #: the variables that differ from their chunks

    @classmethod
    def pending(cls, count: int, names: Iterable[str]) -> Rows:
        return cls(np.zeros(count, np.int8), {name: np.zeros(count, bool) for name in names})

    @property
    def done(self) -> Bools:
        done: Bools = self.status == Status.DONE.value
        return done

    def forget(self, lost: Bools) -> None:
        """Make trials pending again."""
        self.status[lost] = Status.PENDING
        for name in self.held:
            self.release(name, lost)

    def release(self, name: str, rows: Bools) -> None:
        """Let some trials lack a variable."""
        if (self.held[name] & rows).any():
            self.held[name] = self.held[name] & ~rows
            self.changed.add(name)

    def merge(self, new: Rows, rows: Ints, at: Ints) -> None:
        """Take in the `rows` of `new`, which are the trials `at` here.

        A trial that is done stays as it is, unless the new row has a variable that it lacks. Then
        all that row's variables are taken, so that they come from one call of the solver.
        """
        status, undone = new.status[rows], self.status[at] != Status.DONE.value
        ended = undone & ((status == Status.FAILED.value) | (status == Status.SKIPPED.value))
        self.status[at[ended]] = status[ended]
        for row, place in zip(rows[ended].tolist(), at[ended].tolist(), strict=True):
            if row in new.errors:
                self.errors[place] = new.errors[row]
        offered = {name: held[rows] for name, held in new.held.items() if name in self.held}
        adds = np.zeros(len(rows), bool)
        for name, held in offered.items():
            adds |= held & ~self.held[name][at]
        wins = np.where(undone, status == Status.DONE.value, adds)
        self.status[at[wins]] = Status.DONE
        for name, held in offered.items():
            if (taken := wins & held).any():
                self.held[name][at[taken]] = True
                self.changed.add(name)
                if name in self.values:
                    self.values[name][at[taken]] = new.values[name][rows[taken]]
        if self.errors:
            failed = self.status == Status.FAILED.value
            self.errors = {row: error for row, error in self.errors.items() if failed[row]}
