"""The state of a trial. Stores hold these codes, so they never change."""

from enum import IntEnum


class Status(IntEnum):
    PENDING = 0
    DONE = 1
    SKIPPED = 2  #: the grid point is impossible
    FAILED = 3
    UNASKED = 4  #: no run has asked for this seed at this point
