"""How a solver ended at one level. Stores hold these codes, so they never change."""

from enum import IntEnum


class Outcome(IntEnum):
    CONVERGED = 0
    MAX_ITER = 1
    DIVERGED = 2
    EXHAUSTED = 3  #: no useful column was left
    IMPOSSIBLE = 4  #: the level exceeds d at this grid point; set by sweeps, not by solvers
