"""Which entries of an estimate count as its support."""

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.jit import step
from sparsesweep.solvers.results import RESIDUE


@step
def find_support(column: Ints, coef: Floats, weight: Floats, out: Ints) -> int:
    """Put in `out` the columns whose entries are not residue, and return how many there are.

    ``coef[k] * weight[column[k]]`` is the entry on a unit-norm column.
    """
    biggest = 0.0
    for k in range(len(column)):
        biggest = max(biggest, abs(coef[k]) * weight[column[k]])
    size = 0
    for k in range(len(column)):
        entry = abs(coef[k]) * weight[column[k]]
        if entry > 0 and entry >= RESIDUE * biggest:
            out[size] = column[k]
            size += 1
    return size
