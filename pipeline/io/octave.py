"""The text that Octave's ``save`` writes by default: for each variable, a header and its values."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.sparse import coo_array, diags_array

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.named import NamedMatrix, choose_variable

_NUMERIC = re.compile(r"((float|sparse|complex|bool|diagonal|u?int\d+) )*(matrix|scalar|bool)")
_IGNORED = re.compile(r"(null_)?(sq_)?string|null_matrix|(double_)?range")


class _Variable(NamedTuple):
    kind: str
    shape: tuple[int, ...] | None
    body: str
    order: Literal["C", "F"] = "C"
    listed: int = -1  #: how many entries a sparse matrix has


def read_octave(text: bytes, variable: str | None = None, length: int | None = None) -> NamedMatrix:
    """One variable: a full, diagonal or sparse matrix, real or complex."""
    _, *parts = re.split(r"(?m)^# name: (\S+)\s+# type: (?:global )?(.*\S)\s+", text.decode())
    found = {parts[k]: _variable(*parts[k : k + 3]) for k in range(0, len(parts), 3)}
    name, note = choose_variable({name: v.shape for name, v in found.items()}, variable, length)
    return NamedMatrix(_values(found[name]), notes=note)


def _variable(name: str, kind: str, block: str) -> _Variable:
    if _IGNORED.fullmatch(kind):
        return _Variable(kind, None, "")
    if not _NUMERIC.fullmatch(kind):
        # The members of a struct or a cell would pass for variables.
        raise InputError(f"{name!r} is a {kind} in Octave's text format; save it with `save -v7`")
    sizes = re.search(r"# rows: (\d+)\s+# columns: (\d+)|# ndims: \d+\s+(.*)", block)
    if not sizes:
        return _Variable(kind, (1, 1), block)
    shape = tuple(map(int, " ".join(sizes.groups("")).split()))
    listed = int(found[1]) if (found := re.match(r"# nnz: (\d+)", block)) else -1
    return _Variable(kind, shape, block[sizes.end() :], "F" if sizes[3] else "C", listed)


def _values(variable: _Variable) -> Any:
    kind, shape, body, order, listed = variable
    # A complex number is written (real,imaginary).
    numbers = np.array(re.sub(r"[(,)]", " ", body.replace("NA", "NaN")).split(), float)
    dtype = complex if "complex" in kind else float
    if "sparse" in kind:
        entries = numbers.reshape(listed, 4 if dtype is complex else 3)
        places = entries[:, :2].T.astype(np.int64) - 1
        return coo_array((entries[:, 2:].copy().view(dtype)[:, 0], places), shape)
    if "diagonal" in kind:
        return diags_array(numbers.view(dtype), shape=shape)
    return numbers.view(dtype).reshape(shape or (), order=order)
