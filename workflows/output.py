"""Results on standard output, as an aligned table, CSV or JSON."""

import csv
import json
import math
import re
import sys
from enum import StrEnum
from itertools import chain
from typing import TYPE_CHECKING, Any

from sparsesweep.pipeline.io.messages import printable

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*([=@]|[+-](?!\d+\.?\d*$))")


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def print_table(frame: pd.DataFrame, format: Format | str) -> None:
    """Print every row and column of `frame`, but not its index.

    CSV and JSON keep full precision. A missing value is ``nan`` in a table, an empty cell in CSV
    and ``null`` in JSON.
    """
    encode = {Format.table: _aligned, Format.csv: _csv_cells, Format.json: _json_members}
    format = Format(format)
    # A column has few distinct values, as a rule, so each is turned into text only once.
    headings, columns = [], []
    for name, column in frame.items():
        codes, values = column.factorize()
        heading, *cells = encode[format](str(name), [*values.tolist(), *[None] * int(-1 in codes)])
        headings.append(heading)
        columns.append(map(cells.__getitem__, codes))
    rows = zip(*columns, strict=True)
    match format:
        case Format.table:
            sys.stdout.writelines("  ".join(row).rstrip() + "\n" for row in chain([headings], rows))
        case Format.csv:
            csv.writer(sys.stdout, lineterminator="\n").writerows(chain([headings], rows))
        case Format.json:
            objects = (", " * bool(k) + "{" + ", ".join(row) + "}" for k, row in enumerate(rows))
            sys.stdout.writelines(chain("[", objects, "]\n"))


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


def _json_members(name: str, values: list[Any]) -> list[str]:
    key = json.dumps(name)
    return [name, *(f"{key}: {json.dumps(_strict(value))}" for value in values)]


def _csv_cells(name: str, values: list[Any]) -> list[str]:
    cells = ["" if value is None else value for value in [name, *values]]
    return [_spreadsheet_text(cell) if isinstance(cell, str) else str(cell) for cell in cells]


def _spreadsheet_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return ("'" if _FORMULA.match(text) else "") + printable(text)


def _aligned(name: str, column: list[Any]) -> list[str]:
    """The heading and the cells at one width, with text on the left and numbers on the right."""
    from rich.cells import cell_len

    # Grid values have at most 12 digits, and two of them must never look alike.
    floats = (cell for cell in column if isinstance(cell, float))
    digits = 12 if all(float(f"{cell:.12g}") == cell for cell in floats) else 6
    is_text = any(isinstance(cell, str) for cell in column)
    missing = "" if is_text else "nan"
    cells = [missing if cell is None else _shown(cell, digits) for cell in [name, *column]]
    lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
    width = max(lengths)
    return [
        cell + " " * (width - length) if is_text else " " * (width - length) + cell
        for cell, length in zip(cells, lengths, strict=True)
    ]


def _shown(cell: Any, digits: int) -> str:
    return f"{cell:.{digits}g}" if isinstance(cell, float) else printable(str(cell))
