"""Split a text file into rows of cells, at the separator that its first lines show."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple, TextIO

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.text.numbers import is_number

if TYPE_CHECKING:
    from _csv import Reader


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        """The places of the cells that are not empty."""
        return [place for place, cell in enumerate(self.cells) if cell.strip()]

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))

    @property
    def is_comment(self) -> bool:
        """The space tells a comment from "#N/A", or from a label such as "#3"."""
        return self.cells[:1] == ["#"] or (self.cells or [""])[0].startswith("# ")


def first_lines(file: TextIO) -> list[str]:
    """Enough lines to show the layout: 1,000 of them, or as few as 20 if they are long."""
    lines = list(islice(file, 20))
    if any("\0" in line for line in lines):
        raise UnicodeError
    return lines + list(islice(file, min(980, 10**7 // (1 + sum(map(len, lines))))))


def find_separator(lines: list[str], decimal: str | None) -> str:
    """The separator that gives the greatest share of numbers. A space means any run of them."""
    if lines and (declared := _declared(lines[0])):
        return declared
    sample = [line[:2000] for line in lines if re.search(r"\d", line)][-20:]
    marks = "\t;|, "
    if decimal == "," and not any('",' in line or ',"' in line for line in sample):
        marks = marks.replace(",", "")
    # A title or a name may hold any mark, so a line of text counts only in the lower half.
    data = sample[len(sample) // 2 :] + [line for line in sample if re.match(r"[-+\d]", line)]
    if all(map(is_number, data)) and not all(" " in line.strip() for line in data):
        marks = marks.replace(" ", "")
    present = [mark for mark in marks if any(mark in line for line in data)]
    return max(present, key=lambda mark: _fit(sample, mark), default="\t")


def split(head: list[str], rest: Iterable[str], separator: str, skipped: int) -> Iterator[Row]:
    """Every row of the file, with the number of the line on which it ends."""
    lines: Iterable[str] = chain(head, rest)
    if head and _declared(head[0]):
        lines = chain([""], head[1:], rest)
    reader = _reader(lines, separator)
    try:
        for cells in reader:
            yield Row(skipped + reader.line_num, cells)
    except csv.Error as error:
        line = skipped + reader.line_num
        raise InputError(f"line {line}: {error}; is a quote left open?") from None


def _declared(line: str) -> str | None:
    found = re.match(r'"?sep=(.)', line)
    return found[1] if found else None


def _reader(lines: Iterable[str], separator: str) -> "Reader":
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    lines = ("" if line.isspace() else line for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _fit(sample: list[str], separator: str) -> tuple[bool, float]:
    """Whether it splits most lines, and the share of the cells after the first that are numbers."""
    rows = [cells[1:] for line in sample for cells in _reader([line], separator)]
    numbers = [is_number(cell) for cells in rows for cell in cells if cell.strip()]
    share = sum(numbers) / len(numbers) if numbers else 0.0
    if separator in "\t;|":
        # These have no other use in a table of numbers, so stray text hardly counts against them.
        share += 0.5
    return 2 * sum(map(bool, rows)) > len(rows), share
