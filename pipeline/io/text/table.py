"""Read a table in text, in one pass, holding little more than its numbers."""

import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.named import AmbiguousError, NamedMatrix, check_entries, open_text
from sparsesweep.pipeline.io.text.layout import Layout, find_layout
from sparsesweep.pipeline.io.text.numbers import Numbers, is_text
from sparsesweep.pipeline.io.text.rows import Row, find_separator, first_lines, split

_CELLS_AT_ONCE = 5_000
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.I)


def read_table(
    path: Path,
    header: bool | None = None,
    index: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
) -> NamedMatrix:
    """The numbers of a CSV, TSV or similar file, with the names of its columns and rows."""
    with open_text(path) as file:
        skipped = sum(1 for _ in islice(file, skip or 0))
        lines = first_lines(file)
        separator = find_separator(lines, decimal)
        rows = split(lines, file, separator, skipped)
        head = list(islice(rows, len(lines)))
        filled = [row for row in head if not row.is_blank]
        if separator == "," and decimal is None:
            _check_commas(filled)
        layout = find_layout(filled, header, index)
        # Lines vary, so half the estimate is taken. The true count is checked as it grows.
        rows_expected = path.stat().st_size / max(map(len, lines))
        check_entries(rows_expected * (layout.right - layout.left) / 2, "even half of the table")
        body = (row for row in chain(head, rows) if row.line >= layout.first_line)
        return _read_body(body, layout, Numbers(decimal, trusts_point=separator != ";"))


def _check_commas(rows: list[Row]) -> None:
    """One column with decimal commas looks like two columns of whole numbers."""
    texts = [",".join(row.cells) for row in rows]
    numeric = [text for text in texts if not is_text(text.partition(",")[0])]
    named_pair = any(len(row.cells) > 1 and all(map(is_text, row.cells)) for row in rows)
    one_number = re.compile(r"[+−-]?[\d.'’\s]+(,\d+([eE][+-]?\d+)?)?")
    if named_pair or not all(one_number.fullmatch(text) and not is_text(text) for text in numeric):
        return
    for row, text in zip(rows, texts, strict=True):
        if len(row.cells) == 2 and one_number.fullmatch(text):
            question = f"line {row.line} ({text}) may be one number or two"
            raise AmbiguousError(question, "decimal", "',' for one, or '.' for two")


def _read_body(rows: Iterable[Row], layout: Layout, numbers: Numbers) -> NamedMatrix:
    width = layout.right - layout.left
    values, labels, left_out = array("d"), [], list[int]()
    data = _data_rows(rows, layout, left_out)
    while batch := list(islice(data, 1 + _CELLS_AT_ONCE // width)):
        values.frombytes(_convert(batch, layout, numbers))
        check_entries(len(values), f"the table down to line {batch[-1].line}")
        if layout.index:
            labels += [row.cells[layout.left - 1].strip() for row in batch]
        last_line = batch[-1].line
    numbers.finish()
    if labels and _SUMMARY.fullmatch(labels[-1]):
        raise InputError(f"line {last_line} ({labels[-1]!r}) is a summary; delete or rename it")
    notes = layout.notes
    if gaps := [line for line in left_out if line < last_line]:
        more = f" and {len(gaps) - 1} more" if len(gaps) > 1 else ""
        notes += (f"no data on line {gaps[0]}{more}",)
    matrix = np.frombuffer(values).reshape(-1, width)
    return NamedMatrix(matrix, layout.names, tuple(labels) or None, notes)


def _data_rows(rows: Iterable[Row], layout: Layout, left_out: list[int]) -> Iterator[Row]:
    """The rows that hold data, each of the table's width. The others' lines go to `left_out`."""
    start, right = layout.left - layout.index, layout.right
    for row in rows:
        cells = row.cells
        if len(cells) == right and not start and cells[0][:1] not in "#" and cells[-1].strip():
            yield row
        elif cells == [""] and right == 1:
            # This is how pandas writes a missing value that is alone on its line.
            raise InputError(f"line {row.line} is an empty cell")
        elif row.is_blank or (row.is_comment and not (layout.index and len(cells) == right)):
            left_out.append(row.line)
        elif len(cells) < right or any(map(str.strip, cells[:start] + cells[right:])):
            raise InputError(
                f"line {row.line}, starting {cells[row.filled[0]][:30]!r}, fills columns "
                f"{row.filled[0] + 1}–{row.filled[-1] + 1}, but the table has {start + 1}–{right}"
            )
        else:
            yield row


def _convert(batch: list[Row], layout: Layout, numbers: Numbers) -> bytes:
    def place(position: int) -> str:
        row, column = divmod(position, layout.right - layout.left)
        name = f" ({layout.names[column][:30]!r})" if layout.names else ""
        return f"line {batch[row].line}, column {layout.left + column + 1}{name}"

    cells = list(chain.from_iterable(row.cells[layout.left : layout.right] for row in batch))
    return numbers.convert(cells, place).tobytes()
