"""Results on standard output, as an aligned table, CSV or JSON."""

import csv
import json
import math
import re
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from sparsesweep.pipeline.io.messages import printable

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*([=@]|[+-](?!\d+\.?\d*$))")


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def print_table(frame: "pd.DataFrame", format: Format | str) -> None:
    """Print every row and column of `frame`, but not its index.

    CSV and JSON keep full precision. A missing value is ``nan`` in a table, an empty cell in CSV
    and ``null`` in JSON.
    """
    names = [str(name) for name in frame.columns]
    columns = [
        column.astype(object).where(column.notna(), None).tolist() for _, column in frame.items()
    ]
    match Format(format):
        case Format.table:
            _print_aligned(names, columns)
        case Format.csv:
            _print_csv(names, columns)
        case Format.json:
            print_json([dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)])


def print_json(value: Any) -> None:
    """Print strict JSON: NaN is ``null``, and the infinities are "Infinity" and "-Infinity"."""
    print(json.dumps(_strict(value), allow_nan=False))


def _strict(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value


def _print_csv(names: list[str], columns: list[list[Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for row in [names, *zip(*columns, strict=True)]:
        writer.writerow(_spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row)


def _spreadsheet_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return ("'" if _FORMULA.match(text) else "") + printable(text)


def _print_aligned(names: list[str], columns: list[list[Any]]) -> None:
    padded = [_aligned(name, column) for name, column in zip(names, columns, strict=True)]
    for row in zip(*padded, strict=True):
        print("  ".join(row).rstrip())


def _aligned(name: str, column: list[Any]) -> list[str]:
    """The heading and the cells at one width, with text on the left and numbers on the right."""
    from rich.cells import cell_len

    # Grid values have at most 12 digits, and two of them must never look alike.
    floats = (cell for cell in column if isinstance(cell, float))
    digits = 12 if all(float(f"{cell:.12g}") == cell for cell in floats) else 6
    is_text = any(isinstance(cell, str) for cell in column)
    missing = "" if is_text else "nan"
    cells = [missing if cell is None else _shown(cell, digits) for cell in [name, *column]]
    lengths = [cell_len(cell) for cell in cells]
    width = max(lengths)
    return [
        cell + " " * (width - length) if is_text else " " * (width - length) + cell
        for cell, length in zip(cells, lengths, strict=True)
    ]


def _shown(cell: Any, digits: int) -> str:
    return f"{cell:.{digits}g}" if isinstance(cell, float) else printable(str(cell))
