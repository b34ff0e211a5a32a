"""Read a matrix from a file, in the format that its suffix or its first lines show."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.encoding import as_utf8
from sparsesweep.pipeline.io.named import (
    AmbiguousError,
    NamedMatrix,
    as_matrix,
    finite_matrix,
    without,
)
from sparsesweep.pipeline.io.paths import user_path

__all__ = ["NamedMatrix", "read_matrix", "read_targets"]

MAX_TEXT_BYTES = 25 * 10**9
_Reader = Callable[..., NamedMatrix]
#: The reader for each suffix, which is given the path. Any other file is text.
_BINARY = {".npy": "npy:read_npy", ".npz": "npy:read_npz", ".mat": "matlab:read_mat"}
_BINARY |= dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "workbook:read_workbook")
_COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
#: The reader for each way that text can start, which is given the text.
_TEXT = {
    rb"(?i)\A\s*%%?MatrixMarket": "market:read_market",
    rb"(?m)^# name: .*\n# type: ": "octave:read_octave",
    rb"(?m)^[-+.\deE]+([ \t]+qid:\d+)?([ \t]+\d+:[-+.\deE]+){2,}(?!\S)": "libsvm:read_libsvm",
    rb"": "text.table:read_table",
}
#: What each option must be, and the test for it.
_VALID: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "variable": ("a name", lambda value: isinstance(value, str)),
    "header": ("true or false", lambda value: isinstance(value, bool)),
    "index": ("true or false", lambda value: isinstance(value, bool)),
    "skip": ("a number of lines", lambda value: type(value) is int and value >= 0),
    "decimal": ("'.' or ','", lambda value: value in (".", ",")),
    "sparse": ("true or false", lambda value: isinstance(value, bool)),
    "drop": (
        "names or numbers of columns (in YAML, quote a name such as 'No')",
        lambda value: all(not isinstance(x, bool) and isinstance(x, str | Integral) for x in value),
    ),
}


def read_matrix(
    path: str | PathLike[str],
    *,
    variable: str | None = None,
    header: bool | None = None,
    index: bool | None = None,
    skip: int | None = None,
    decimal: Literal[".", ","] | None = None,
    drop: str | int | Sequence[str | int] | None = None,
    sparse: bool = False,
) -> NamedMatrix:
    """The matrix in `path`. A vector is read as one column.

    An option left at None is settled by the file, or asked for if the file is ambiguous.
    `variable` names an array or a sheet. In a table, `header` says whether the first row holds
    names, `index` whether the first column holds labels, `skip` how many lines to leave out at the
    top, and `decimal` which mark the decimals follow. `drop` lists columns to leave out, by name or
    by number from 0. With `sparse`, a sparse file gives a ``scipy.sparse.csc_array``.
    """
    table = {"header": header, "index": index, "skip": skip, "decimal": decimal}
    return _read(path, {"variable": variable, **table, "drop": drop, "sparse": sparse}, None)


def read_targets(path: str | PathLike[str], A: NamedMatrix, **options: Any) -> NamedMatrix:
    """The y that goes with `A`, with a column for each target. The options are `read_matrix`'s."""
    n = A.values.shape[0]
    y = _read(path, options, n)
    if y.values.shape == (1, n) and n > 1:
        y = NamedMatrix(y.values.T, rows=y.columns, notes=y.notes)
    if len(y.values) != n:
        notes = f" ({'; '.join(y.notes)})" if y.notes else ""
        raise InputError(f"{path} has {len(y.values)} rows{notes}, but the matrix has {n}")
    if A.rows and y.rows and (label := _misplaced(A.rows, y.rows)) is not None:
        raise InputError(
            f"{path} has the matrix's row labels in another order ({label!r} has moved); "
            "give both the same rows, sorted alike"
        )
    return y


def _misplaced(ours: tuple[str, ...], theirs: tuple[str, ...]) -> str | None:
    """A label that both have, in different rows. Row numbers from 0 go with those from 1."""
    numbers = tuple(map(str, range(len(ours) + 1)))
    if {ours, theirs} == {numbers[:-1], numbers[1:]}:
        return None
    shared = set(ours)
    return next((b for a, b in zip(ours, theirs, strict=True) if a != b and b in shared), None)


def _read(path: str | PathLike[str], given: dict[str, Any], length: int | None) -> NamedMatrix:
    """Call the reader, and turn whatever goes wrong into a message that names the file."""
    try:
        options = _checked(given)
        return _finished(_find_reader(user_path(path)), options, length)
    except InputError as error:
        cause = str(error)
    except MemoryError:
        cause = "it does not fit in this machine's memory"
    except Exception as error:
        # The libraries raise errors of a dozen kinds on a damaged file.
        cause = getattr(error, "strerror", None) or f"it is damaged, or in another format: {error}"
    raise InputError(f"{path}: {cause}")


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if value is not None}
    if (drop := options.get("drop")) is not None:
        is_list = hasattr(drop, "__iter__") and not isinstance(drop, str)
        options["drop"] = list(drop) if is_list else [drop]
    for name, value in options.items():
        expected, is_valid = _VALID[name]
        if not is_valid(value):
            raise InputError(f"`{name}` is {value!r}, but must be {expected}")
    return options


def _find_reader(path: Path) -> _Reader:
    """The reader, with the file as its first argument. It is imported only now."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        # Octave saves text by default, whatever the suffix.
        reader = None if suffix == ".mat" and file.read(1) == b"#" else _BINARY.get(suffix)
    if reader is None:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"it is larger than the limit for text, {MAX_TEXT_BYTES / 1e9:g} GB")
        with import_module(_COMPRESSED.get(suffix, "io")).open(path, "rb") as file:
            try:
                text = as_utf8(file.read())
            except InputError as error:
                raise InputError(f"{error}, nor named {', '.join(_BINARY)}") from None
        if {".mtx", ".mm"} & set(map(str.lower, path.suffixes[-1 - (suffix in _COMPRESSED) :])):
            reader = "market:read_market"  # never a table, even if its banner is lost
        reader = reader or next(v for start, v in _TEXT.items() if re.search(start, text[:20_000]))
    module, name = reader.split(":")
    read = getattr(import_module(f"{__package__}.{module}"), name)
    return partial(read, path if reader in _BINARY.values() else text)


def _finished(reader: _Reader, options: dict[str, Any], length: int | None) -> NamedMatrix:
    """What the reader finds, as a finite matrix without the columns in `drop`."""
    accepted, sparse = inspect.signature(reader).parameters, options.pop("sparse", False)
    # A table's reader drops columns itself, since they may hold text.
    drop = None if "drop" in accepted else options.pop("drop", None)
    for name in sorted(options.keys() - accepted.keys()):
        raise InputError(f"`{name}` does not apply to this kind of file")
    found = _settled(reader, options | ({"length": length} if "length" in accepted else {}), length)
    found = replace(found, values=as_matrix(found.values))
    if drop:
        kept, dropped, note = without(drop, found.columns or (), found.values.shape[1])
        found = replace(found.take(kept), notes=found.notes + note, dropped=dropped)
    return replace(found, values=finite_matrix(found.values, sparse))


def _settled(reader: _Reader, options: dict[str, Any], length: int | None) -> NamedMatrix:
    """Where the number of rows is known, it tells a header such as "0" from a value."""
    try:
        return reader(**options)
    except AmbiguousError as error:
        if error.option != "header" or length is None:
            raise
    with suppress(InputError):
        below = reader(**options, header=True)
        if len(below.values) == length:
            return below
    return reader(**options, header=False)
