"""What a solver returns: a sparse estimate for each problem and level."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsesweep.solvers.arrays import Floats, Ints
from sparsesweep.solvers.batch import Batch
from sparsesweep.solvers.lanes import padded

#: On unit-norm columns, an entry under this share of the largest is residue, not support.
RESIDUE = 1e-6


class Estimates(NamedTuple):
    """The arrays that a kernel fills, for m problems and L levels.

    The estimate at ``[t, l]`` has ``size[t, l]`` entries; the rest of its row is undefined. On a
    nested path all levels share one row of `column`, which is in order of selection.
    """

    column: Ints  #: (m, L, width), or (m, 1, width) if nested
    coef: Floats  #: (m, L, width) on the working columns; width is padded to whole lanes
    size: Ints  #: (m, L)
    loss: Floats  #: (m, L) ‖Ax − y‖², or NaN; given only if right to about 1e-13·‖y‖²
    iterations: Ints  #: (m, L)
    outcome: NDArray[np.int8]  #: (m, L) an `Outcome`


@dataclass(frozen=True)
class Path:
    """Estimates, and how to read them.

    The support of a `nested` path is every column picked. Otherwise it leaves out `RESIDUE`.
    """

    estimates: Estimates
    scale: Floats  #: (d,) ``coef * scale[column]`` is in the scale of the A given
    nested: bool = False
    #: Further fields of `Fit` (such as ``losses``), each with a row of levels for each problem.
    extras: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def blank(cls, batch: Batch, levels: Ints, width: int, *, nested: bool = False) -> "Path":
        """Empty estimates with room for `width` entries each."""
        shape = len(batch), len(levels)
        width = padded(width)
        estimates = Estimates(
            column=np.empty((shape[0], 1 if nested else shape[1], width), np.int64),
            coef=np.empty((*shape, width)),
            size=np.zeros(shape, np.int64),
            loss=np.full(shape, np.nan),
            iterations=np.zeros(shape, np.int64),
            outcome=np.zeros(shape, np.int8),
        )
        return cls(estimates, batch.matrix.scale, nested)
