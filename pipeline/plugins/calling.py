"""Calling the user's code for one trial, and checking what it returns."""

import copy
import random
import reprlib
import threading
import time
import zlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import require_finite
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.plugins.loading import Plugin
from sparsesweep.solvers.operators import checked_matrix

#: (request, seed, role) -> whether to go on. The role is None before built-in work.
Watch = Callable[[int, int, str | None], bool]
#: A process has one set of global generators, so it makes one call at a time.
_GENERATORS = threading.RLock()


class PluginError(InputError):
    """A plug-in's result cannot be used, which no other trial would mend."""


class Interrupted(BaseException):
    """The watch has ended the work."""


class Caller:
    """Calls plug-ins with NumPy's and Python's global generators seeded from the trial."""

    def __init__(self, plugins: Mapping[str, Plugin], root_seed: int, watch: Watch | None) -> None:
        self._plugins, self._root_seed, self._watch = plugins, root_seed, watch
        self._users_state: tuple[Any, Any] | None = None
        self._ended = False
        self.request = 0  #: the one that is being worked on
        self.seconds = 0.0  #: that the last call took

    def announce(self, seed: int, role: str | None = None) -> None:
        """Tell the watch of the work that is about to start. Raise if it has ended the work."""
        self.returned(seed, role)
        if self._ended:
            raise Interrupted

    def returned(self, seed: int, role: str | None = None) -> None:
        """Tell the watch that the user's code has returned. What it gave is still scored."""
        if self._watch and not self._watch(self.request, seed, role):
            self._ended = True

    def __call__(
        self,
        role: str,
        part: Component,
        seed: int,
        number: int | None,
        args: tuple[Any, ...],
        options: dict[str, Any],
        structure: Mapping[str, int] | None = None,
    ) -> Any:
        """`number` seeds the global generators; by default the role and the trial's `seed` do.

        Of `structure` (`block` and `snapshots`) it is passed what its signature names.
        """
        plugin = self._plugins[part.sha256 or ""]
        function = plugin.function
        if structure:
            options = {k: v for k, v in structure.items() if k in plugin.parameters} | options
        if options and any(isinstance(value, (list, dict)) for value in options.values()):
            options = copy.deepcopy(options)
        if number is None:
            number = _first_number(self._root_seed, role) + seed
        with _GENERATORS:
            self.announce(seed, role)
            self._users_state = self._users_state or (np.random.get_state(), random.getstate())  # noqa: NPY002
            np.random.seed(number % 2**32)  # noqa: NPY002
            random.seed(number)
            start = time.perf_counter()
            result = function(*args, **options)
            self.seconds = time.perf_counter() - start
        return result

    def close(self) -> None:
        """Leave the global generators as they were found."""
        if self._users_state:
            with _GENERATORS:
                np.random.set_state(self._users_state[0])  # noqa: NPY002
                random.setstate(self._users_state[1])


@cache
def _first_number(root_seed: int, role: str) -> int:
    return zlib.crc32(f"{root_seed} {role}".encode())


def as_array(
    result: Any, what: str, shape: tuple[int, ...], names: str, kind: type = float
) -> NDArray[Any]:
    """`result` as an array of `shape`, whose sizes have these `names`. A vector may be 2-D."""
    if result is None:
        raise InputError(f"{what} is None, not an array of shape {names} = {shape}")
    try:
        array = np.asarray(result)
        is_complex = array.dtype.kind == "c"
        array = array if is_complex else array.astype(kind, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array of numbers: {error}") from None
    if is_complex and kind is float:
        raise InputError(f"{what} is complex, but the problem is real (see the key 'field')")
    if array.shape != shape and array.shape not in ((*shape, 1), (1, *shape)):
        raise InputError(f"{what} has shape {array.shape}, not {names} = {shape}")
    return array.reshape(shape)


def as_finite(
    result: Any, what: str, shape: tuple[int, ...], names: str, kind: type = float
) -> NDArray[Any]:
    """A finite copy, since the function may hand out one buffer again and again."""
    array: NDArray[Any] = np.array(as_array(result, what, shape, names, kind), kind)
    if np.count_nonzero(np.isfinite(array)) < array.size:  # quicker than `all`, for a short one
        require_finite(array, what)
    return array


def as_matrix(result: Any, what: str) -> Any:
    """A finite array or sparse matrix of its own, or an operator whose adjoint is right."""
    if result is None or len(np.shape(result)) != 2 or 0 in np.shape(result):
        raise InputError(f"{what} is {reprlib.repr(result)}, not a matrix of shape (n, d)")
    A = checked_matrix(result, what)
    return A if hasattr(A, "matvec") else A.copy()


def as_number(result: Any) -> float:
    if np.shape(result) != () or np.asarray(result).dtype.kind not in "biuf":
        raise InputError(f"it returned {reprlib.repr(result)}, not one real number")
    return float(result)


class blaming:
    """Name the plug-in in any fault that is found in its result."""

    def __init__(self, role: str, part: Component) -> None:
        self._role, self._part = role, part

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, ValueError):
            raise PluginError(f"the {self._role} {self._part.call}: {error}") from None
