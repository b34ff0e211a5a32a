"""Stacks of rows with an entry for each column of A, and sums of them."""

from sparsesweep.common.arrays import Floats, aligned
from sparsesweep.solvers.linalg.columns import correlate
from sparsesweep.solvers.linalg.jit import part
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, padded, splat, store
from sparsesweep.solvers.penalised.trail import Problems
from sparsesweep.solvers.problem import Columns


def row_stack(count: int, d: int) -> Floats:
    """Room for `count` rows, each starting on a cache line."""
    # An odd number of lines to a row keeps the rows out of one another's cache sets.
    rows = aligned(count, padded(d) | WIDTH)
    rows.fill(0.0)
    return rows


def zero_lines(count: int, d: int) -> list[Floats]:
    """Separate rows of d zeros, padded to whole lanes."""
    return [row[: padded(d)] for row in row_stack(count, d)]


@part
def subtract_rows(line: Floats, rows: Floats, weights: Floats, count: int) -> None:
    """``line -= weights[:count] @ rows[:count]``, for a line of whole lanes."""
    stride, whole = rows.shape[1], count - count % 4
    for i in range(0, whole, 4):
        a, b = splat(-weights[i]), splat(-weights[i + 1])
        c, d = splat(-weights[i + 2]), splat(-weights[i + 3])
        for j in range(0, len(line), WIDTH):
            at = i * stride + j
            value = fma(b, load(rows, at + stride), fma(a, load(rows, at), load(line, j)))
            value = fma(c, load(rows, at + 2 * stride), value)
            store(line, j, fma(d, load(rows, at + 3 * stride), value))
    for i in range(whole, count):
        add_multiple(line, -weights[i], rows[i])


@part
def add_multiple(line: Floats, factor: float, other: Floats) -> None:
    """``line += factor * other``, for a line of whole lanes."""
    for j in range(0, len(line), WIDTH):
        store(line, j, fma(splat(factor), load(other, j), load(line, j)))


@part
def copy_line(line: Floats, other: Floats) -> None:
    """Set a line of whole lanes to the start of `other`."""
    for j in range(0, len(line), WIDTH):
        store(line, j, load(other, j))


@part
def assign(line: Floats, other: Floats) -> None:
    """Copy `other` to the start of `line`. Slice assignment takes far longer to compile."""
    for j in range(len(other)):
        line[j] = other[j]


@part
def load_column(columns: Columns, j: int, out: Floats) -> None:
    """Set `out` (n,) to the working column j."""
    data = columns.data
    for i in range(len(out)):
        out[i] = (data[j, i] if columns.transposed else data[i, j]) * columns.scale[j]


@part
def gram_row(problems: Problems, j: int, out: Floats) -> None:
    """Set `out` to row j of the Gram matrix, by one pass over A if that was not formed."""
    columns = problems.columns
    if len(columns.gram):
        copy_line(out[: columns.gram.shape[1]], columns.gram[j])
    else:
        load_column(columns, j, problems.vector)
        correlate(columns, problems.vector, out)
        out[j] = columns.diag[j]
