"""``sparsesweep diagnose``: how hard the user's matrix is."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sparsesweep.common.errors import InputError
from sparsesweep.workflows.cli.matrix_files import (
    DecimalMark,
    Drop,
    Header,
    Index,
    MatrixFile,
    Skip,
    Variable,
    listed,
    load,
)
from sparsesweep.workflows.output import Format, print_table

if TYPE_CHECKING:
    import pandas as pd

_MOST_COLUMNS_SHOWN = 5


def diagnose(
    a_file: MatrixFile,
    levels: Annotated[
        list[str] | None,
        Option("-s", "--level", metavar="S,...", help="Sparsity levels.  [default: 1,2,3,5,10,20]"),
    ] = None,
    support: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN,...",
            help="Add γ and the null-space property for these columns: names, or numbers from 0.",
        ),
    ] = None,
    true_support: Annotated[
        list[str] | None,
        Option(metavar="COLUMN,...", help="The columns that γ looks at.  [default: all]"),
    ] = None,
    normalize: Annotated[
        bool,
        Option(help="Scale the columns to unit norm, as the solvers do, or take them as given."),
    ] = True,
    effort: Annotated[float, Option(help="Multiplies the work spent narrowing brackets.")] = 1.0,
    format: Annotated[Format, Option(help="How to print the rows.")] = Format.table,
    drop: Drop = None,
    variable: Variable = None,
    header: Header = None,
    index: Index = None,
    skip: Skip = None,
    decimal: DecimalMark = None,
) -> None:
    """Print a matrix's coherence, RIP constants and restricted condition numbers.

    Each answer is exact, or else a proven bracket from lower to upper.
    """
    from sparsesweep import pipeline

    for level in listed(levels):
        if not level.isdecimal():
            raise InputError(f"s holds {level!r}, which is not a whole number from 1 up")
    layout = {"header": header, "index": index, "skip": skip, "decimal": decimal}
    A = load(a_file, variable=variable, drop=drop, **layout)
    table = pipeline.diagnose(
        A.values,
        list(map(int, listed(levels))) if levels else None,
        support=A.find(listed(support, A.columns)) if support else None,
        true_support=A.find(listed(true_support, A.columns)) if true_support else None,
        normalize=normalize,
        effort=effort,
    )
    if A.columns:
        table["columns"] = [tuple(A.columns[j] for j in found) for found in table["columns"]]
    if format is Format.table:
        print("Columns are scaled to unit norm." if normalize else "Columns are taken as given.")
        table = _readable(table)
    elif format is Format.csv:
        table["columns"] = [", ".join(map(str, columns)) for columns in table["columns"]]
    print_table(table, format)


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    """One cell for each answer, so that half of a bracket is never read as the value."""
    shown = table[["quantity", "s", "kind", "method"]].copy()
    shown["s"] = table["s"].astype("string").fillna("")
    shown.insert(2, "value", [_value(row) for row in table.itertuples()])
    shown["columns"] = [
        ", ".join(map(str, columns)) if len(columns) <= _MOST_COLUMNS_SHOWN else ""
        for columns in table["columns"]
    ]
    is_verdict = table["quantity"] == "null_space_property"
    shown.loc[is_verdict, "value"] = table["method"]
    shown.loc[is_verdict, "method"] = "holds if the constant is under 1"
    return shown


def _value(row: Any) -> str:
    if row.kind == "exact":
        return _rounded(row.lower, ROUND_HALF_EVEN)
    # Rounding outwards keeps the printed bracket true.
    return f"[{_rounded(row.lower, ROUND_FLOOR)}, {_rounded(row.upper, ROUND_CEILING)}]"


def _rounded(value: float, direction: str) -> str:
    return f"{float(Context(6, direction).create_decimal(value)):.6g}"
