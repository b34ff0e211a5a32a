"""What every reader returns, and the checks and wording that they share."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.common.errors import InputError

MAX_ENTRIES = 10**9


@dataclass(frozen=True)
class NamedMatrix:
    """A finite 2-D float64 array, with whatever names its file gave."""

    values: Floats
    columns: tuple[str, ...] | None = None
    rows: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()  #: the parts of the file that are not in `values`, for the user

    @property
    def summary(self) -> str:
        """The size, and what else the file held."""
        return "; ".join(["{:,}×{:,}".format(*self.values.shape), *self.notes])


class AmbiguousError(InputError):
    """The file can be read in two ways, and `option` settles which."""

    def __init__(self, question: str, option: str, choices: str) -> None:
        super().__init__(f"{question}; set `{option}` to {choices}")
        self.option = option


def check_shape(shape: Sequence[int]) -> None:
    """Refuse what is no matrix, or too large a one, before any of it is loaded."""
    size = "×".join(f"{length:,}" for length in shape)
    if len(shape) not in (1, 2):
        raise InputError(f"the array has {len(shape)} dimensions; a matrix has 2, and a vector 1")
    if min(shape) < 1:
        raise InputError(f"the array is empty ({size})")
    check_entries(np.prod(shape, dtype=np.float64).item(), f"a dense {size} matrix")


def check_entries(entries: float, what: str) -> None:
    """Refuse more than `MAX_ENTRIES`."""
    if entries > MAX_ENTRIES:
        raise InputError(
            f"{what} takes {entries * 8e-9:,.1f} GB; "
            f"the limit is {MAX_ENTRIES:,} entries ({MAX_ENTRIES * 8e-9:g} GB)"
        )


def dense(array: Any) -> Floats:
    """A dense or sparse array as a finite 2-D float64 one. A vector becomes one column."""
    check_shape(array.shape)
    if array.dtype.kind not in "biuf":
        raise InputError(f"the array holds {array.dtype.name} values, not real numbers")
    if hasattr(array, "toarray"):
        if hasattr(array, "check_format"):
            # SciPy trusts the indices, and would write outside the array for a damaged file.
            array.check_format(full_check=True)
        array = array.astype(np.float64).toarray(order="C")
    values = np.ascontiguousarray(array, np.float64).reshape(len(array), -1)
    if not np.isfinite([values.min(), values.max()]).all():
        row, column = np.unravel_index(np.isfinite(values).argmin(), values.shape)
        value = "NaN" if np.isnan(values[row, column]) else "inf"
        raise InputError(f"row {row + 1}, column {column + 1} is {value}; entries must be finite")
    return values


def open_text(path: Path) -> TextIO:
    """The file as UTF-8 text, with its line ends as they are."""
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return path.open(encoding="utf-8-sig", newline="")
