"""Products with AᵀA, by the quickest way that the matrix allows."""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.columns import Columns, correlate, form_rows, mix
from sparsesweep.solvers.linalg.jit import part
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, padded, splat, store, total
from sparsesweep.solvers.linalg.least_squares import DEPENDENT
from sparsesweep.solvers.linalg.vectors import add_rows, clear
from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.thresholding.sparsity import if_non_zero, list_non_zeros

#: With fewer columns there is nothing to gain from groups.
_FEWEST_COLUMNS = 16
#: Entries this close, beside the diagonal, differ by rounding alone.
_SAME = 1e-14


class TwoGroups(NamedTuple):
    """A Gram matrix whose entries off the diagonal depend only on the groups of their columns.

    M(ε) has one, for its true columns and its decoys. In an orthogonal design the second group is
    empty. A product then costs O(d).
    """

    in_first: Floats  #: 1 for a column of the first group, else 0; empty for any other matrix
    diagonal: float = 0.0
    within_first: float = 0.0
    within_second: float = 0.0
    between: float = 0.0


_NO_GROUPS = TwoGroups(np.empty(0))


class Gram(NamedTuple):
    """AᵀA for the working columns, and work space."""

    columns: Columns
    groups: TwoGroups
    usable: Floats  #: 0 for a copy of an earlier column, and for the padding; else 1
    largest_norm: float
    places: Ints  #: work space for a list of columns
    values: Floats  #: for a value for each
    image: Floats  #: (n,) for a product with A

    @classmethod
    def of(cls, matrix: Matrix, passes: float) -> Gram:
        """For about `passes` products."""
        columns, (n, d) = matrix.columns(passes, lazily=True), matrix.A.shape
        groups = matrix.derived(find_groups) if matrix.gram_pays(passes) else _NO_GROUPS
        usable, largest_norm = matrix.derived(_originals), float(matrix.diag.max()) ** 0.5
        places, values = np.empty(padded(d), np.int64), np.empty(padded(d))
        return cls(columns, groups, usable, largest_norm, places, values, np.empty(n))


@part
def times(gram: Gram, vector: Floats, out: Floats) -> None:
    """Set `out` to AᵀA times `vector`, which has few non-zeros. Copies count as zero columns."""
    if len(gram.groups.in_first):
        _grouped_times(gram.groups, vector, out)
    else:
        count = list_non_zeros(vector, gram.places, gram.values)
        index, weights = gram.places[:count], gram.values[:count]
        if len(gram.columns.gram):
            form_rows(gram.columns, index)
            clear(out)
            add_rows(1.0, weights, gram.columns.gram, index, out)
        else:
            mix(gram.columns, index, weights, gram.image)
            correlate(gram.columns, gram.image, out)
    for j in range(0, len(out), WIDTH):
        store(out, j, load(out, j) * load(gram.usable, j))


@part
def _grouped_times(groups: TwoGroups, vector: Floats, out: Floats) -> None:
    firsts = seconds = splat(0.0)
    for j in range(0, len(out), WIDTH):
        kept = load(groups.in_first, j) * load(vector, j)
        firsts, seconds = firsts + kept, seconds + (load(vector, j) - kept)
    first, second = total(firsts), total(seconds)
    to_first = splat(groups.within_first * first + groups.between * second)
    to_second = splat(groups.between * first + groups.within_second * second)
    for j in range(0, len(out), WIDTH):
        member = load(groups.in_first, j)
        within = if_non_zero(member, splat(groups.within_first), splat(groups.within_second))
        shared = if_non_zero(member, to_first, to_second)
        store(out, j, fma(splat(groups.diagonal) - within, load(vector, j), shared))


def find_groups(matrix: Matrix) -> TwoGroups:
    """The matrix's two groups of interchangeable columns, if it has no more than that."""
    gram, d = matrix.gram, len(matrix.diag)
    slack = _SAME * matrix.diag[0]
    if d < _FEWEST_COLUMNS or np.ptp(matrix.diag) > slack:
        return _NO_GROUPS

    def interchangeable(i: int, j: int) -> bool:
        difference = np.abs(gram[i] - gram[j])
        difference[i] = difference[j] = 0.0
        return bool(difference.max() <= slack)

    first: list[int] = []
    second: list[int] = []
    for j in range(d):
        group = next((g for g in (first, second) if not g or interchangeable(g[0], j)), None)
        if group is None:
            return _NO_GROUPS
        group.append(j)
    in_first, second = np.zeros(padded(d)), second or first
    in_first[first] = 1.0
    entries = gram[[0, 0, second[0], 0], [0, first[-1], second[-1], second[-1]]]
    return TwoGroups(in_first, *entries.tolist())


def _originals(matrix: Matrix) -> Floats:
    """0 for each working column that is ± an earlier one, else 1; padded to whole lanes.

    Copies tie at every iteration, so thresholding would spend a place on each and share one
    coefficient among them. The lowest index wins a tie, and so only the first is ever used.
    """
    n, d = matrix.A.shape
    mask, useful = np.zeros(padded(d)), np.flatnonzero(matrix.diag)
    mask[:d] = 1.0

    def equal(i: int, j: int) -> bool:
        a, b = (matrix.A[:, k] * matrix.scale[k] for k in (i, j))
        difference = a - b if a @ b > 0 else a + b
        return bool(difference @ difference <= DEPENDENT**2 * matrix.diag[i])

    # Copies have the same inner product with any vector, so sorting by one brings them together.
    probe = np.random.default_rng(0).standard_normal(n)
    key = np.abs(probe @ matrix.A)[useful] / np.sqrt(matrix.squared_norms[useful])
    order = np.argsort(key)
    close = np.flatnonzero(np.diff(key[order]) <= 10 * DEPENDENT)
    for run in np.split(close, np.flatnonzero(np.diff(close) > 1) + 1) if len(close) else ():
        distinct: list[int] = []
        for j in np.sort(useful[order[run[0] : run[-1] + 2]]):
            if any(equal(i, j) for i in distinct):
                mask[j] = 0.0
            else:
                distinct.append(j)
    return mask
