"""The one place for Numba's options."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from sparsesweep.solvers.linalg.cache import keep_on_disk

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": {"contract"}}


def kernel(function: F) -> F:
    """Compile `function` on first use, without the GIL, and keep the result on disk."""
    # Left unset, `_nrt` would be inherited from a caller.
    return cast(F, keep_on_disk(numba.njit(nogil=True, _nrt=True, **_OPTIONS)(function)))


def step(function: F) -> F:
    """A `kernel` for inner loops: it cannot allocate or return arrays, and counts no references."""
    return cast(F, keep_on_disk(numba.njit(nogil=True, _nrt=False, **_OPTIONS)(function)))


def part(function: F) -> F:
    """A `step` that only compiled code may call. With no entry for Python, it compiles faster."""
    return cast(F, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """A `part` that is merged into its caller, so that a call is free."""
    return cast(F, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))
