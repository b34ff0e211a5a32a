"""Read a table. NumPy and Arrow parse the numbers, exactly rounded."""

import cmath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io import named
from sparsesweep.pipeline.io.encoding import lines_of
from sparsesweep.pipeline.io.named import AmbiguousError, NamedMatrix, check_shape
from sparsesweep.pipeline.io.text import cells
from sparsesweep.pipeline.io.text.cells import Row, is_number, is_text
from sparsesweep.pipeline.io.text.layout import Choices, Layout, find_layout

#: Less text than this does not repay importing Arrow.
ARROW_BYTES = 3_000_000
_TRUTH = {"T": "TRUE", "F": "FALSE"}
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.I)


def read_table(
    text: bytes,
    header: bool | None = None,
    index: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    drop: Sequence[str | int] = (),
) -> NamedMatrix:
    """The numbers of a CSV, TSV or similar file, with the names of its columns and rows."""
    start, file = skip or 0, lines_of(text)
    # Enough lines to show the layout: 1,000 of them, or as few as 20 if they are long.
    lines = list(islice(file, start, start + 20))
    lines += islice(file, min(980, 10**7 // (1 + sum(map(len, lines)))))
    if declared := re.match(r'"?sep=(.)', "".join(lines[:1])):
        start, lines = start + 1, lines[1:]
    separator = declared[1] if declared else cells.find_separator(lines, decimal)

    def rows() -> Iterator[Row]:
        return cells.split(islice(lines_of(text), start, None), separator, start + 1)

    head = list(islice(rows(), len(lines)))
    if separator == "," and decimal is None:
        _check_commas([row for row in head if row.filled])
    table = Table(head, rows, Choices(header, index, skip, decimal, drop))
    if len(text) > named.MAX_ENTRIES:  # counting lines takes time, and an entry takes a byte
        check_shape((text.count(b"\n") or text.count(b"\r") or 1, len(table.layout.places)))
    usual_mark = None if separator == ";" else "."
    mark = decimal or table.proven_mark(head) or usual_mark
    if mark and len(text) > ARROW_BYTES:
        with suppress(ValueError):  # anything but plain rows is read, or refused, row by row
            return _read_with_arrow(text, separator, mark, table.layout)
    return table.read(usual_mark)


class Table:
    """Rows of cells, whose layout the first of them, `head`, settle."""

    def __init__(self, head: list[Row], rows: Callable[[], Iterable[Row]], given: Choices) -> None:
        self.rows, self.decimal = rows, given.decimal
        filled = [row for row in head if row.filled]
        # R's T and F are truth values only in a column of them: elsewhere T is a name, or "trace".
        self.logical = [
            j
            for j, cell in enumerate(filled[-1].cells if len(filled) > 2 else ())
            if cell.strip() in ("T", "F")
            and all(row.cells[j : j + 1] in (["T"], ["F"]) for row in filled[len(filled) // 2 :])
            and not any(is_number(other) for row in filled for other in row.cells[j : j + 1])
        ]
        self.layout = find_layout(list(map(self._with_truth, filled)), given)

    def proven_mark(self, rows: Iterable[Row]) -> str | None:
        data = self._data_rows(rows, [])
        return cells.proven_mark(row.cells[j] for row in data for j in self.layout.places)

    def read(self, usual_mark: str | None, notes: tuple[str, ...] = ()) -> NamedMatrix:
        """The whole table. `usual_mark` is the decimal mark if no cell proves one."""
        layout, labels, left_out = self.layout, list[str](), list[int]()
        values, dtype = bytearray(), np.dtype(float)  # which grows in place
        mark = self.decimal or self.proven_mark(self.rows()) or usual_mark
        data = self._data_rows(self.rows(), left_out)
        while batch := list(islice(data, 1 + 5000 // len(layout.places))):
            block = self._numbers(batch, mark)
            if block.dtype.itemsize > dtype.itemsize:  # the first complex number
                values, dtype = bytearray(np.frombuffer(values).astype(complex)), block.dtype
            values += block.astype(dtype).tobytes()
            labels += [row.cells[layout.left] for row in batch if layout.index]
            last_line = batch[-1].line
        if gaps := [line for line in left_out if line < last_line]:
            more = f" and {len(gaps) - 1} more" if len(gaps) > 1 else ""
            notes += (f"no data on line {gaps[0]}{more}",)
        return _named(
            np.frombuffer(values, dtype).reshape(-1, len(layout.places)), labels, layout, notes
        )

    def _with_truth(self, row: Row) -> Row:
        for j in self.logical:
            row.cells[j : j + 1] = [_TRUTH.get(cell, cell) for cell in row.cells[j : j + 1]]
        return row

    def _data_rows(self, rows: Iterable[Row], left_out: list[int]) -> Iterator[Row]:
        """The rows that hold data, each of the table's width. The others go to `left_out`."""
        left, right, index = self.layout.left, self.layout.right, self.layout.index
        for row in (row for row in rows if row.line >= self.layout.first_line):
            width = len(row.cells)
            if row.cells == [""] and right == 1:
                # This is how pandas writes a missing value that is alone on its line.
                raise InputError(f"line {row.line} is an empty cell")
            is_comment = row.is_comment and not (index and width == right)
            if is_comment or not any(map(str.strip, row.cells)):
                left_out.append(row.line)
            elif width < right or any(map(str.strip, row.cells[:left] + row.cells[right:])):
                span = f"columns {row.filled[0] + 1}–{row.filled[-1] + 1}"
                raise InputError(f"{row} fills {span}, but the table has {left + 1}–{right}")
            else:
                yield self._with_truth(row)

    def _numbers(self, batch: list[Row], mark: str | None) -> Any:
        """All the cells at once if they are plain, and else one by one."""
        places, names = self.layout.places, self.layout.names
        texts = [row.cells[j] for row in batch for j in places]
        joined = "".join(texts)
        with suppress(ValueError):
            if not any(other in joined for other in "_.," if other != mark):
                plain = [text.replace(",", ".") for text in texts] if mark == "," else texts
                if np.isfinite(values := np.array(plain, float)).all():
                    return values
        numbers = []
        try:
            for text in texts:
                number = cells.respelled(text, mark, is_given=bool(self.decimal))
                if not cmath.isfinite(value := (complex if "j" in number else float)(number)):
                    raise InputError(f"holds {text.strip()[:40]!r}; entries must be finite")
                numbers.append(value)
        except InputError as error:
            i, k = divmod(len(numbers), len(places))
            name = f" ({names[k][:30]!r})" if names else ""
            hint = "; `drop` leaves a column out" * (len(places) > 1 and is_text(text))
            where = f"line {batch[i].line}, column {places[k] + 1}{name}"
            raise InputError(f"{where} {error}{hint}") from None
        return np.array(numbers)


def _read_with_arrow(text: bytes, separator: str, mark: str, layout: Layout) -> NamedMatrix:
    import pyarrow as pa
    from pyarrow import csv

    start = sum(len(line.encode()) for line in islice(lines_of(text), layout.first_line - 1))
    end = len(text) - len(tail := text[-100:]) + len(tail.rstrip(b"\r\n"))
    numbers = list(map(str, layout.places))
    types = dict.fromkeys(numbers, pa.float64()) | ({"0": pa.string()} if layout.index else {})
    if layout.left or (0 not in layout.places and not layout.index and b"\n#" in text):
        raise ValueError("cells that Arrow would not look at may matter")
    # Each block costs time for each column, so the blocks of a wide table are large.
    every, block = list(map(str, range(layout.right))), 2**20 + 5000 * min(layout.right, 10**5)
    wanted = {"column_types": types, "include_columns": list(types)}
    table = csv.read_csv(
        pa.BufferReader(pa.py_buffer(text)[start:end]),
        csv.ReadOptions(column_names=every, block_size=block),
        csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        csv.ConvertOptions(null_values=[], decimal_point=mark, **wanted),
    )
    values, row = np.empty((len(table), len(numbers))), 0
    for batch in table.select(numbers).to_batches():  # one at a time, so that memory is reused
        values[row : row + len(batch)] = batch.to_tensor()
        row += len(batch)
    if not np.isfinite(values).all():
        raise ValueError("a cell is not finite")
    return _named(values, table["0"].to_pylist() if layout.index else [], layout, ())


def _named(values: Any, labels: list[str], layout: Layout, notes: tuple[str, ...]) -> NamedMatrix:
    rows = tuple(map(str.strip, labels)) or None
    if rows and _SUMMARY.fullmatch(rows[-1]):
        raise InputError(f"the last row ({rows[-1]!r}) is a summary; delete or rename it")
    return NamedMatrix(values, layout.names, rows, layout.notes + notes, dropped=layout.dropped)


def _check_commas(rows: list[Row]) -> None:
    """One column with decimal commas looks like two columns of whole numbers."""
    if any(len(row.cells) > 1 and all(map(is_text, row.cells)) for row in rows):
        return
    numeric = [row for row in rows if not is_text(row.cells[0])]
    one_number = re.compile(r"[+−-]?[\d.'’\s]+(,\d+([eE][+-]?\d+)?)?").fullmatch
    if all(one_number(text) and is_number(text) for text in (",".join(r.cells) for r in numeric)):
        for row in (row for row in numeric if len(row.cells) == 2):
            question = f"line {row.line} ({','.join(row.cells)}) may be one number or two"
            raise AmbiguousError(question, "decimal", "',' for one, or '.' for two")
