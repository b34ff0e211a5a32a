"""What every reader returns, the checks that they share, and choosing by name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.common.errors import InputError, unknown

MAX_ENTRIES = 10**9
#: Each variable's shape, or None if it does not hold numbers.
Shapes = Mapping[str, tuple[int, ...] | None]


@dataclass(frozen=True)
class NamedMatrix:
    """A matrix, with whatever names its file gave."""

    values: Any  #: from `read_matrix`: finite, 2-D, float64 or complex128, and dense unless asked
    columns: tuple[str, ...] | None = None
    rows: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()  #: the parts of the file that are not in `values`, for the user
    labels: Floats | None = None  #: the y that a LIBSVM file holds beside its matrix
    dropped: tuple[int, ...] = ()  #: the numbers of the file's columns that `drop` left out

    @property
    def summary(self) -> str:
        """The size, and what else the file held."""
        return "; ".join(["{:,}×{:,}".format(*self.values.shape), *self.notes])

    def find(self, columns: Iterable[str | int], as_in_file: bool = False) -> list[int]:
        """Where `columns` are in `values`. Numbers `as_in_file` count the dropped columns too."""
        count = self.values.shape[1] + as_in_file * len(self.dropped)
        numbers = [j for j in range(count) if not (as_in_file and j in self.dropped)]
        names = dict(zip(numbers, self.columns or (), strict=False))
        found = [_find_column(column, names, count) for column in columns]
        for j in set(found).difference(numbers):
            raise InputError(f"column {j} is dropped")
        return list(map(numbers.index, found))

    def take(self, columns: list[int]) -> NamedMatrix:
        """The matrix of those columns."""
        names = self.columns and tuple(self.columns[j] for j in columns)
        return replace(self, values=self.values[:, columns], columns=names)


class AmbiguousError(InputError):
    """The file can be read in two ways, and `option` settles which."""

    def __init__(self, question: str, option: str, choices: str) -> None:
        super().__init__(f"{question}; set `{option}` to {choices}")
        self.option = option


def check_shape(shape: Sequence[int], sparse: bool = False) -> None:
    """Refuse what is no matrix, or too large a one, before any of it is loaded."""
    size = "×".join(f"{length:,}" for length in shape)
    if len(shape) not in (1, 2):
        raise InputError(f"the array has {len(shape)} dimensions; a matrix has 2, and a vector 1")
    if min(shape) < 1:
        raise InputError(f"the array is empty ({size})")
    entries = max(shape) if sparse else prod(map(int, shape))
    if entries > MAX_ENTRIES:
        raise InputError(
            f"a {'sparse' if sparse else 'dense'} {size} matrix takes {entries * 8e-9:,.1f} GB; "
            f"the limit is {MAX_ENTRIES:,} entries ({MAX_ENTRIES * 8e-9:g} GB)"
        )


def _find_column(column: str | int, names: Mapping[int, str], count: int) -> int:
    """The number of a column given by name, or by number from 0. "+3" is always a number."""
    text = str(column).strip()
    matches = {j for j, name in names.items() if name == text}
    is_number = text.removeprefix("+").isdecimal()
    if is_number and int(text) < count:
        matches.add(int(text))
    if len(matches) > 1:
        listed = " or ".join(map(str, sorted(matches)))
        raise InputError(f"{text!r} may mean column {listed}; give its number as +{min(matches)}")
    if matches:
        return matches.pop()
    if names and not is_number:
        raise InputError(shorten(unknown("column", text, names.values()), 400, placeholder=" …"))
    raise InputError(f"there is no column {text!r}; the columns are numbered from 0 to {count - 1}")


class Selection(NamedTuple):
    kept: list[int]
    dropped: tuple[int, ...]
    notes: tuple[str, ...]


def without(drop: Iterable[str | int], names: Sequence[str], count: int) -> Selection:
    """Which of `count` columns stay, and which go."""
    named = dict(enumerate(names))
    dropped = sorted({_find_column(column, named, count) for column in drop})
    if len(dropped) == count:
        raise InputError("no column of numbers is left")
    listed = ", ".join(repr(names[j]) if names else f"column {j}" for j in dropped)
    notes = (f"without {listed}",) if dropped else ()
    return Selection(sorted(set(range(count)) - set(dropped)), tuple(dropped), notes)


def choose_variable(
    shapes: Shapes, variable: str | None, length: int | None
) -> tuple[str, tuple[str, ...]]:
    """The `variable` asked for, else the only matrix or, given a `length`, the only such vector.

    A note comes with it, if there was a choice.
    """
    numeric = {name: shape for name, shape in shapes.items() if shape is not None}
    if variable is None:
        if not numeric:
            raise InputError("it holds no array of numbers (objects and pickles are never loaded)")
        fitting = [name for name in numeric if len(shapes) == 1 or _fits(numeric[name], length)]
        if len(fitting) != 1:
            listed = [f"{k!r} ({'×'.join(map(str, shape)) or 1})" for k, shape in numeric.items()]
            raise AmbiguousError("it holds several variables", "variable", " or ".join(listed[:20]))
        variable = fitting[0]
    elif variable not in shapes:
        raise InputError(unknown("variable", variable, map(str, shapes)))
    elif variable not in numeric:
        raise InputError(f"variable {variable!r} is not an array of numbers")
    return variable, (f"variable {variable!r}, of {len(shapes)}",) if len(shapes) > 1 else ()


def _fits(shape: tuple[int, ...], length: int | None) -> bool:
    longest = max(shape, default=1)
    return prod(shape) > longest if length is None else prod(shape) == longest == length


def as_matrix(array: Any) -> Any:
    """An array as 2-D float64 or complex128, in CSC form if it is sparse."""
    is_sparse = hasattr(array, "toarray")
    check_shape(array.shape, is_sparse)
    if array.dtype.kind not in "biufc":
        raise InputError(f"the array holds {array.dtype.name} values, not numbers")
    dtype = np.complex128 if array.dtype.kind == "c" else np.float64
    if not is_sparse:
        return np.asarray(array, dtype).reshape(len(array), -1)
    from scipy.sparse import csc_array

    if hasattr(array, "check_format"):
        # SciPy trusts the indices, and would write outside the array for a damaged file.
        array.check_format(full_check=True)
    return csc_array(array.astype(dtype).reshape(array.shape[0], -1))


def finite_matrix(matrix: Any, sparse: bool) -> Any:
    """What `as_matrix` gave, with no NaN or infinity. It stays sparse only if `sparse`."""
    is_sparse = hasattr(matrix, "toarray")
    check_shape(matrix.shape, sparse and is_sparse)
    entries = matrix.data if is_sparse else (matrix := np.ascontiguousarray(matrix))
    if not (finite := np.isfinite(entries)).all():
        k = finite.argmin()
        if is_sparse:
            row, column = matrix.indices[k], np.searchsorted(matrix.indptr, k, "right") - 1
        else:
            row, column = divmod(k, matrix.shape[1])
        value = "NaN" if np.isnan(entries.flat[k]) else "inf"
        raise InputError(f"row {row + 1}, column {column + 1} is {value}; entries must be finite")
    return matrix.toarray(order="C") if is_sparse and not sparse else matrix
