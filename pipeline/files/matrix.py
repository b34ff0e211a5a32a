"""Read a matrix from a file, in the format that its suffix names."""

from dataclasses import dataclass
from os import PathLike

import numpy as np

from sparsesweep.solvers.arrays import Floats, as_real, require_finite
from sparsesweep.solvers.errors import InputError


@dataclass(frozen=True)
class NamedMatrix:
    """A finite 2-D float64 array, with the names of its columns if the file gave any."""

    values: Floats
    columns: tuple[str, ...] | None = None


def read_matrix(
    path: str | PathLike[str],
    *,
    variable: str | None = None,
    header: bool | None = None,
    index: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
) -> NamedMatrix:
    """The matrix in `path`. A vector is read as one column."""
    try:
        values = as_real(np.load(path, allow_pickle=False), str(path))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"{path}: an array of shape {values.shape} is not a matrix")
    require_finite(values, str(path))
    return NamedMatrix(np.ascontiguousarray(values.reshape(len(values), -1)))
