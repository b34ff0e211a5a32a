"""Set-up that several jobs share: SPAMS on its best BLAS kernel, and one core for each side."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import numba
import numpy as np
import scipy.linalg  # noqa: F401  (so that its BLAS, like NumPy's, picks a kernel unprompted)
from scipy.sparse.linalg import LinearOperator
from threadpoolctl import threadpool_info, threadpool_limits

#: For the kernel that a current OpenBLAS picks, the best one in the old OpenBLAS inside SPAMS.
_SPAMS_KERNELS = {
    "Haswell": "Haswell",
    "Zen": "Zen",
    "SkylakeX": "SkylakeX",
    "Cooperlake": "SkylakeX",
    "SapphireRapids": "SkylakeX",
}


# spgl1 asks `np.isreal(A).all()` of an operator, which NumPy answers with a plain bool.
LinearOperator.imag = np.zeros(1)


def _import_spams() -> ModuleType:
    # Left alone, it falls back to a slow kernel on a processor that it does not know.
    picked = [pool.get("architecture") for pool in threadpool_info()]
    kernels = [_SPAMS_KERNELS[name] for name in picked if name in _SPAMS_KERNELS]
    if kernels:
        os.environ.setdefault("OPENBLAS_CORETYPE", kernels[0])
    return importlib.import_module("spams")


spams = _import_spams()


@contextmanager
def one_core() -> Iterator[None]:
    """Hold BLAS, OpenMP and direct calls to one thread."""
    threads, numba.config.NUMBA_NUM_THREADS = numba.config.NUMBA_NUM_THREADS, 1
    try:
        with threadpool_limits(1):
            yield
    finally:
        numba.config.NUMBA_NUM_THREADS = threads
