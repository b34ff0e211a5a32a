"""Matrix Market files.

SciPy reads the header, but NumPy the entries: ``scipy.io.mmread`` takes "1,5" and "1D+02" for 1,
and leaves out the rest of a line or of a symmetric array without a word.
"""

import io
import warnings
from pathlib import Path
from typing import TextIO

import numpy as np
from scipy.io import mminfo

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.named import NamedMatrix, check_shape, dense, open_text


def read_market(path: Path) -> NamedMatrix:
    """A matrix in coordinate or array form, with any symmetry."""
    with open_text(path) as file:
        n, d, listed, form, field, symmetry = mminfo(io.StringIO(_header(file)))
        check_shape((n, d))
        if field == "complex":
            raise InputError("the matrix holds complex values, not real numbers")
        if symmetry != "general" and n != d:
            raise InputError(f"a {n}×{d} matrix cannot be {symmetry}")
        sign = {"general": 0, "skew-symmetric": -1}.get(symmetry, 1)
        if form == "array":
            return NamedMatrix(dense(_array(file, n, d, sign)))
        entries = _entries(file, listed, 2 if field == "pattern" else 3)
    i, j = _places(entries[:, :2], n, d, mirrored=sign != 0)
    values = 1.0 if field == "pattern" else entries[:, 2]
    return NamedMatrix(dense(_filled((n, d), i, j, values, sign)))


def _header(file: TextIO) -> str:
    """The banner and the line of sizes, which leaves `file` at the first entry."""
    banner = file.readline(1000).strip()
    if not banner.startswith("%%MatrixMarket"):
        raise InputError("line 1 does not start with %%MatrixMarket")
    sizes = next((line for line in map(str.strip, file) if line and line[0] != "%"), "")
    if not sizes or not all(word.isdigit() for word in sizes.split()):
        raise InputError(f"the line of sizes, {sizes[:40]!r}, must hold whole numbers")
    return f"{banner}\n{sizes}\n"


def _entries(file: TextIO, count: int, width: int) -> Floats:
    try:
        with warnings.catch_warnings(action="ignore"):  # a matrix of zeros lists nothing
            entries = np.loadtxt(file, comments="%", ndmin=2)
    except UnicodeError:
        raise
    except ValueError as error:
        raise InputError(f"among the entries, {str(error).partition(';')[0]}") from None
    if len(entries) != count:
        raise InputError(f"the header promises {count} entries, but {len(entries)} follow")
    if count and entries.shape[1] != width:
        raise InputError(f"each entry has {entries.shape[1]} numbers, not {width}")
    return entries.reshape(count, width)


def _array(file: TextIO, n: int, d: int, sign: int) -> Floats:
    """Entries run down the columns: of the lower triangle alone, if the matrix has a symmetry."""
    if not sign:
        return _entries(file, n * d, 1).reshape(d, n).T
    j, i = np.triu_indices(n, k=int(sign < 0))
    return _filled((n, d), i, j, _entries(file, len(i), 1)[:, 0], sign)


def _places(given: Floats, n: int, d: int, mirrored: bool) -> tuple[Ints, Ints]:
    """The rows and columns from 0, each inside the matrix and none given twice."""
    inside = ((given >= 1) & (given <= (n, d)) & (given == np.floor(given))).all(axis=1)
    if not inside.all():
        row, column = given[inside.argmin()]
        raise InputError(f"entry ({row:g}, {column:g}) is outside a {n}×{d} matrix counted from 1")
    i, j = given.T.astype(np.int64) - 1
    flat = np.sort(np.maximum(i, j) * d + np.minimum(i, j) if mirrored else i * d + j)
    for place in flat[1:][flat[1:] == flat[:-1]]:
        raise InputError(f"entry ({place // d + 1}, {place % d + 1}) is given twice")
    return i, j


def _filled(shape: tuple[int, int], i: Ints, j: Ints, values: Floats | float, sign: int) -> Floats:
    matrix = np.zeros(shape)
    if sign:
        matrix[j, i] = sign * values
    matrix[i, j] = values
    return matrix
