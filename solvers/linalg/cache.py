"""Compiled kernels, kept on disk between runs.

Numba's own cache misses a change to a callee in another file, and its index can be corrupted by
two processes that compile at once. This one has no index. Each compiled signature is one file,
put in place by a rename, and named by everything that its code depends on.
"""

import hashlib
import os
import pickle
import re
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize, sigutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

#: Seconds to wait for another process that is compiling the same kernel. It may have been paused.
PATIENCE = 180

_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


def keep_on_disk(dispatcher: Any) -> Any:
    """Give a Numba function this cache, and let one process at a time compile it."""
    kept, compile_signature = KernelCache(dispatcher.py_func), dispatcher.compile

    def compile_once(signature: Any) -> Any:
        # Every thread takes Numba's lock first, and callers lock before callees: no deadlock.
        with global_compiler_lock, _turn_to_write(kept.file(signature, dispatcher.targetctx)):
            return compile_signature(signature)

    dispatcher._cache, dispatcher.compile = kept, compile_once
    return dispatcher


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One function's files. One that cannot be read or written only costs a compilation."""

    def __init__(self, function: Any) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}"
        if function.__closure__:
            raise TypeError(f"{self.name} is a closure, so its source does not fix its code")
        # Read now, since the files may be edited between this import and the first call.
        self.source = source_digest(function.__module__)

    def file(self, signature: Any, context: Any) -> Path | None:
        """Where this signature is kept, for this processor and these versions and settings."""
        if (folder := cache_folder()) is None:
            return None
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = bool(numba.config.BOUNDSCHECK), numba.config.OPT
        processor, types = context.codegen().magic_tuple(), _argument_types(signature)
        key = repr((self.source, versions, settings, processor, [str(kind) for kind in types]))
        return folder / f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own cache loads the whole compiler here. Finished code needs only the runtime.
        rtsys.initialize(context)
        if file := self.file(signature, context):
            with suppress(OSError, zlib.error):  # zlib's checksum shows a damaged file
                types, state = pickle.loads(zlib.decompress(file.read_bytes()))
                if types == _argument_types(signature):  # two types can print alike
                    return compiler.CompileResult._rebuild(context, *state)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        file = self.file(signature, result.target_context)
        if file is None or result.library.has_dynamic_globals:  # addresses in this process
            return
        data = zlib.compress(serialize.dumps((_argument_types(signature), result._reduce())), 1)
        draft = file.with_name(f"{uuid.uuid4().hex}.tmp")
        with suppress(OSError):
            try:
                draft.write_bytes(data)
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)


def _argument_types(signature: Any) -> tuple[Any, ...]:
    return tuple(sigutils.normalize_signature(signature)[0])


@contextmanager
def _turn_to_write(file: Path | None) -> Iterator[None]:
    """Wait for any process that is making `file`. The lock only saves work, so it may fail."""
    with ExitStack() as held:
        with suppress(OSError, NotImplementedError):
            if file and not file.exists():
                from filelock import FileLock  # slow to import, and seldom needed

                held.enter_context(FileLock(f"{file}.lock", timeout=PATIENCE))
        yield


@cache
def cache_folder() -> Path | None:
    """The folder, unless it cannot be made or is another user's: its files are run as code."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    with suppress(OSError, RuntimeError):  # the latter if there is no home folder
        if chosen := os.environ.get("NUMBA_CACHE_DIR"):
            folder = Path(chosen).absolute() / f"sparsesweep-{user}"
        else:
            folder = platformdirs.user_cache_path("sparsesweep") / "kernels"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.lstat().st_uid == user:
            return folder
    return None


@cache
def source_digest(module: str) -> str:
    """A hash of `module` and all that it imports, however indirectly, from its own package."""
    packages, reached = {"sparsesweep", module.partition(".")[0]}, [module]
    for name in reached:
        named = {n for n in _imports(name) if n.partition(".")[0] in packages}
        reached += sorted((named & sys.modules.keys()) - set(reached))
    return hashlib.sha256("\0".join(map(_source, sorted(reached))).encode()).hexdigest()


@cache
def _imports(module: str) -> list[str]:
    """Every name in the module's top-level imports that may be that of a module."""
    found = []
    for origin, names in _IMPORT.findall(_source(module)):
        found += [origin, *(f"{origin}.{n}".lstrip(".") for n in re.findall(r"[\w.]+", names))]
    return found


@cache
def _source(module: str) -> str:
    file = getattr(sys.modules[module], "__file__", None)  # a namespace package has none
    return Path(file).read_text("utf-8") if file else ""
