"""Products with AᵀA, by the quickest way that the matrix allows."""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.columns import correlate, mix
from sparsesweep.solvers.linalg.jit import part
from sparsesweep.solvers.linalg.lanes import WIDTH, load, padded, store
from sparsesweep.solvers.problem import Columns, Matrix
from sparsesweep.solvers.thresholding.copies import originals
from sparsesweep.solvers.thresholding.groups import NO_GROUPS, find_groups, grouped_times
from sparsesweep.solvers.thresholding.vectors import combine, list_non_zeros


class Gram(NamedTuple):
    """AᵀA for the working columns, and room for the work."""

    columns: Columns
    groups: Floats  #: as `find_groups` gives them
    usable: Floats  #: 0 for a copy of an earlier column, else 1
    longest: float  #: the largest norm of a column
    places: Ints  #: room for a list of columns
    values: Floats  #: room for a value for each
    image: Floats  #: (n,) room for a product with A

    @classmethod
    def of(cls, matrix: Matrix, passes: float) -> "Gram":
        """For a job of about `passes` products."""
        columns, (n, d) = matrix.columns(passes), matrix.A.shape
        groups = matrix.derived(find_groups) if len(columns.gram) else NO_GROUPS
        usable, longest = matrix.derived(originals), float(matrix.diag.max()) ** 0.5
        places, values = np.empty(padded(d), np.int64), np.empty(padded(d))
        return cls(columns, groups, usable, longest, places, values, np.empty(n))


@part
def times(gram: Gram, vector: Floats, out: Floats) -> None:
    """Set `out` to AᵀA times `vector`, which has few non-zeros. Copies count as zero columns."""
    if len(gram.groups):
        grouped_times(gram.groups, len(gram.groups), vector, out)
    else:
        index = gram.places[: list_non_zeros(vector, gram.places, gram.values)]
        if len(gram.columns.gram):
            combine(gram.columns.gram, index, gram.values, out)
        else:
            mix(gram.columns, index, gram.values, gram.image)
            correlate(gram.columns, gram.image, out)
    for j in range(0, len(out), WIDTH):
        store(out, j, load(out, j) * load(gram.usable, j))
