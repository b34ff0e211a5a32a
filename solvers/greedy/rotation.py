"""A tall problem rotated into its column space, so that careful steps no longer grow with n."""

import numpy as np
import scipy

from sparsesweep.common.arrays import Floats, read_only
from sparsesweep.solvers.greedy.design import Design

#: Rotating pays from this many rows for each column.
TALL = 8
#: Each further block rounds R once more, so blocks are as large as memory comfortably allows.
BLOCK_ENTRIES = 2**22


def is_tall(design: Design) -> bool:
    """Whether to rotate: a job worth a Gram matrix is worth a QR factorisation too."""
    return len(design.gram) > 0 and design.rank >= TALL * len(design.scale)


def rotated(design: Design, y: Floats) -> tuple[Design, Floats]:
    """R and Qᵀy for the centred columns QR and right-hand sides y (m, n), by blocks of rows.

    A last row, 0 in R, holds the norm of the part of y that no x can fit.
    """
    A, d = design.data.T if design.transposed else design.data, len(design.scale)
    R, inside, outside = np.empty((0, d)), np.empty((len(y), 0)), np.zeros(len(y))
    size = max(BLOCK_ENTRIES // d, TALL * d)
    for start in range(0, len(A), size):
        rows = slice(start, start + size)
        block = np.vstack([R, (A[rows] - design.shift) * design.diag])
        reflectors, R = scipy.linalg.qr(block, mode="raw", overwrite_a=True, check_finite=False)
        stacked = np.hstack([inside, y[:, rows]])
        for t, target in enumerate(stacked):  # singly, so that its neighbours change no rounding
            stacked[t] = scipy.linalg.lapack.dormqr("L", "T", *reflectors, target, 1)[0]
            outside[t] += np.square(stacked[t, d:]).sum()
        inside = stacked[:, :d]
    data = read_only(np.ascontiguousarray(np.vstack([R, np.zeros(d)])))
    small = design._replace(data=data, transposed=False, shift=np.zeros(d))
    return small, np.column_stack([inside, np.sqrt(outside)])
