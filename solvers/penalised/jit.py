"""Numba options for the parts of a path loop."""

from typing import cast

import numba

from sparsesweep.solvers.jit import _OPTIONS, F


def part(function: F) -> F:
    return cast(F, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))
