"""Matrix Market files.

SciPy reads the header, but NumPy the entries: ``scipy.io.mmread`` takes "1,5" and "1D+02" for 1,
and leaves out the rest of a line or of a symmetric array without a word.
"""

import io
import warnings
from typing import TextIO

import numpy as np
from scipy.io import mminfo
from scipy.sparse import coo_array

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.encoding import lines_of
from sparsesweep.pipeline.io.named import NamedMatrix, check_shape

_MIRRORS = {"symmetric": np.positive, "skew-symmetric": np.negative, "hermitian": np.conjugate}


def read_market(text: bytes) -> NamedMatrix:
    """A real or complex matrix in coordinate or array form, with any symmetry."""
    file = lines_of(text)
    n, d, listed, form, field, symmetry = mminfo(io.StringIO(_header(file)))
    check_shape((n, d), sparse=form == "coordinate")
    mirror, width = _MIRRORS.get(symmetry), {"pattern": 0, "complex": 2}.get(field, 1)
    if mirror and n != d:
        raise InputError(f"a {n}×{d} matrix cannot be {symmetry}")
    if form == "coordinate":
        entries = _entries(file, listed, 2 + width)
        (i, j), entries = _places(entries[:, :2], n, d, bool(mirror)), entries[:, 2:]
    elif mirror:
        # An array's entries run down the columns, here of the lower triangle alone.
        j, i = np.triu_indices(n, k=int(mirror is np.negative))
        entries = _entries(file, len(i), width)
    else:
        entries = _entries(file, n * d, width)
    dtype = complex if field == "complex" else float
    values = np.ascontiguousarray(entries).view(dtype)[:, 0] if width else np.ones(listed)
    if mirror:
        off = i != j
        i, j, values = np.r_[i, j[off]], np.r_[j, i[off]], np.r_[values, mirror(values[off])]
    elif form == "array":
        return NamedMatrix(values.reshape(d, n).T)
    matrix = coo_array((values, (i, j)), (n, d))
    return NamedMatrix(matrix if form == "coordinate" else matrix.toarray())


def _header(file: TextIO) -> str:
    """The banner and the line of sizes, which leaves `file` at the first entry."""
    lines = filter(None, map(str.strip, file))
    banner = next(lines, "").lower().lstrip("%")
    if not banner.startswith("matrixmarket"):
        raise InputError("line 1 does not start with %%MatrixMarket")
    sizes = next((line for line in lines if line[0] != "%"), "")
    if not sizes or not all(word.isdigit() for word in sizes.split()):
        raise InputError(f"the line of sizes, {sizes[:40]!r}, must hold whole numbers")
    return f"%%MatrixMarket{banner.removeprefix('matrixmarket')}\n{sizes}\n"


def _entries(file: TextIO, count: int, width: int) -> Floats:
    try:
        with warnings.catch_warnings(action="ignore"):  # a matrix of zeros lists nothing
            entries = np.loadtxt(file, comments="%", ndmin=2)
    except ValueError as error:
        raise InputError(f"among the entries, {str(error).partition(';')[0]}") from None
    if len(entries) != count:
        raise InputError(f"the header promises {count} entries, but {len(entries)} follow")
    if count and entries.shape[1] != width:
        raise InputError(f"each entry has {entries.shape[1]} numbers, not {width}")
    return entries.reshape(count, width)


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
