"""The one place for Numba's options."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from sparsesweep.solvers.linalg.cache import keep_on_disk

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": {"contract"}}


class _LinkOnly(JITCodeLibrary):  # type: ignore[misc]
    """Code that only runs as a copy inside its callers, so is optimised and emitted only there.

    Numba would do both for the function alone too, and again at each level of calls above it.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for copy in self._shared_module.functions:
            if not copy.is_declaration:
                self._final_module.get_function(copy.name).linkage = "available_externally"
                if copy.linkage.name == "external":
                    copy.linkage = "linkonce_odr"


class _Compact(JITCodeLibrary):  # type: ignore[misc]
    """Code that LLVM is asked to keep small."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.add_function_attribute("optsize")
        super()._optimize_final_module()


def _options_for(kind: type) -> dict[str, Any]:
    """The options of a `step` that is compiled into this `kind` of library."""

    class Pipeline(Compiler):  # type: ignore[misc]
        def define_pipelines(self) -> Any:
            library = kind(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
            # These are private to Numba. Without them, compiling just takes longer.
            if {"_final_module", "_shared_module"} <= vars(library).keys():
                library.enable_object_caching()
                self.state.library = library
            return super().define_pipelines()

    return {"pipeline_class": Pipeline, "_nrt": False, **_OPTIONS}


_PART, _COMPACT = _options_for(_LinkOnly), _options_for(_Compact)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on first use, without the GIL, and keep the result on disk."""
    # Left unset, `_nrt` would be inherited from a caller.
    return cast(F, keep_on_disk(numba.njit(nogil=True, _nrt=True, **_OPTIONS)(function)))


def step[F: Callable[..., Any]](function: F) -> F:
    """A `kernel` for inner loops: it cannot allocate or return arrays, and counts no references."""
    return cast(F, keep_on_disk(numba.njit(nogil=True, _nrt=False, **_OPTIONS)(function)))


def compact_step[F: Callable[..., Any]](function: F) -> F:
    """A `step` whose hot loops all use lanes. Unrolling them would add only compile time."""
    return cast(F, keep_on_disk(numba.njit(nogil=True, **_COMPACT)(function)))


def part[F: Callable[..., Any]](function: F) -> F:
    """A `step` that only compiled code may call. With no entry for Python, it compiles faster."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_PART)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A `part` that is merged into its caller, so that a call is free."""
    return cast(F, register_jitable(forceinline=True, **_PART)(function))
