"""Read a matrix from a file, in the format that its suffix names."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, Literal, cast

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.named import AmbiguousError, NamedMatrix

__all__ = ["NamedMatrix", "read_matrix", "read_targets"]

_Reader = Callable[..., NamedMatrix]
_TEXT = dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat"], "text.table:read_table")
_TEXT |= dict.fromkeys([".mtx", ".mm"], "market:read_market")
#: Each suffix's reader, which is imported only when it is needed.
_READERS = {".npy": "npy:read_npy", ".npz": "npy:read_npz", ".mat": "matlab:read_mat"}
_READERS |= _TEXT | {f"{suffix}.gz": reader for suffix, reader in _TEXT.items()}
#: What each option must be, and the test for it.
_VALID: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "variable": ("a name", lambda value: isinstance(value, str)),
    "header": ("true or false", lambda value: isinstance(value, bool)),
    "index": ("true or false", lambda value: isinstance(value, bool)),
    "skip": ("a number of lines", lambda value: type(value) is int and value >= 0),
    "decimal": ("'.' or ','", lambda value: value in (".", ",")),
}


def read_matrix(
    path: str | PathLike[str],
    *,
    variable: str | None = None,
    header: bool | None = None,
    index: bool | None = None,
    skip: int | None = None,
    decimal: Literal[".", ","] | None = None,
) -> NamedMatrix:
    """The matrix in `path`. A vector is read as one column.

    An option left at None is settled by the file, or asked for if the file is ambiguous.
    `variable` names an array in a .npz or .mat file. In a text table, `header` says whether the
    first row holds names, `index` whether the first column holds labels, `skip` how many lines to
    leave out at the top, and `decimal` which mark the decimals follow.
    """
    table = {"header": header, "index": index, "skip": skip, "decimal": decimal}
    return _read(Path(path), {"variable": variable, **table}, None)


def read_targets(path: str | PathLike[str], A: NamedMatrix, **options: Any) -> NamedMatrix:
    """The y that goes with `A`, with a column for each target. The options are `read_matrix`'s."""
    n = len(A.values)
    y = _read(Path(path), options, n)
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


def _read(path: Path, options: dict[str, Any], length: int | None) -> NamedMatrix:
    """Call the reader, and turn whatever goes wrong into a message that names the file."""
    try:
        reader = _find_reader(path)
        return _settled(reader, path, _checked(reader, options, length), length)
    except InputError as error:
        cause = str(error)
    except UnicodeError:
        cause = "it is not UTF-8 text; save it again as UTF-8 (in Excel, as “CSV UTF-8”)"
    except MemoryError:
        cause = "it does not fit in this machine's memory"
    except Exception as error:
        # The libraries raise errors of a dozen kinds on a damaged file.
        cause = getattr(error, "strerror", None) or f"it is damaged, or in another format: {error}"
    raise InputError(f"{path}: {cause}")


def _find_reader(path: Path) -> _Reader:
    path.open("rb").close()
    for suffix, reader in _READERS.items():
        if path.name.lower().endswith(suffix):
            module, name = reader.split(":")
            return cast(_Reader, getattr(import_module(f"{__package__}.{module}"), name))
    raise InputError("unknown kind of file; save it as .npy, .npz, .mat, .mtx, .csv, .tsv or .txt")


def _checked(reader: _Reader, given: dict[str, Any], length: int | None) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if value is not None}
    accepted = inspect.signature(reader).parameters
    for name in sorted(options.keys() - accepted.keys()):
        raise InputError(f"`{name}` does not apply to this kind of file")
    for name, value in options.items():
        expected, is_valid = _VALID[name]
        if not is_valid(value):
            raise InputError(f"`{name}` is {value!r}, but must be {expected}")
    return options | ({"length": length} if "length" in accepted else {})


def _settled(
    reader: _Reader, path: Path, options: dict[str, Any], length: int | None
) -> NamedMatrix:
    """Where the number of rows is known, it tells a header such as "0" from a value."""
    try:
        return reader(path, **options)
    except AmbiguousError as error:
        if error.option != "header" or length is None:
            raise
    with suppress(InputError):
        below = reader(path, **options, header=True)
        if len(below.values) == length:
            return below
    return reader(path, **options, header=False)
