"""The one place for Numba's options and its cache folder."""

import getpass
import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from sparsesweep.common import arrays

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": {"contract"}}


def kernel(function: F) -> F:
    """Compile `function` on first use, without the GIL, and keep the result on disk.

    A kernel may call compiled code from its own folder, ``linalg/`` and the top of ``solvers/``
    only, since those are the files whose change makes it compile again.
    """
    return _compile(function, _nrt=True)  # left unset, it would be inherited from a caller


def step(function: F) -> F:
    """A `kernel` for inner loops: it cannot allocate or return arrays, and counts no references."""
    return _compile(function, _nrt=False)


def part(function: F) -> F:
    """A `step` that only compiled code may call. With no entry for Python, it compiles faster."""
    return cast(F, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """A `part` that is merged into its caller, so that a call is free."""
    return cast(F, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))


def _compile(function: F, **options: bool) -> F:
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_folder(Path(function.__code__.co_filename).parent))
    try:
        compiler = numba.njit(cache=True, nogil=True, **_OPTIONS, **options)
        return cast(F, compiler(function))
    finally:
        numba.config.CACHE_DIR = users_folder


@cache
def _cache_folder(package: Path) -> Path:
    # Numba misses a change to a callee in another file, so the folder is named by the source.
    digest = hashlib.sha256()
    solvers = Path(__file__).parent
    shared = [*solvers.glob("*.py"), *solvers.glob("linalg/*.py"), Path(arrays.__file__)]
    for source in sorted({*package.glob("*.py"), *shared}):
        digest.update(source.read_bytes())
    return _cache_root() / digest.hexdigest()[:16]


@cache
def _cache_root() -> Path:
    # Node-local, because Numba's index is not locked on a shared disk.
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or tempfile.gettempdir()) / f"sparsesweep-{user}"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if isinstance(user, int) and root.lstat().st_uid != user:
        raise PermissionError(f"{root} belongs to another user; set NUMBA_CACHE_DIR to your own")
    return root
