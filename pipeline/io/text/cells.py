"""Split text into rows of cells, and spell each number as Python does, never by a guess."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.named import AmbiguousError

_TRUTH = {"true": "1", "false": "0"}
_REAL = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?"
_PLAIN = re.compile(rf"[+-]?{_REAL}|\(?[+-]?{_REAL}(?:[+-]{_REAL}[ij]|j)\)?")
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<group>[.,'’ \u00a0\u202f])\d{3}(?:(?P=group)\d{3})*"
    r"(?:(?!(?P=group))(?P<mark>[.,])\d+)?"
)
_NO_VALUE = re.compile(r"[+-]?(nan|inf|infinity)|n/?a|<na>|null|none|#n/a|#[\w/]+[!?]|[-.?]", re.I)
OTHER_MARK = {".": ",", ",": "."}


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    @cached_property
    def filled(self) -> list[int]:
        """The places of the cells that are not empty."""
        return [place for place, cell in enumerate(self.cells) if cell.strip()]

    @property
    def is_comment(self) -> bool:
        """The space tells a comment from "#N/A", or from a label such as "#3"."""
        return self.cells[:1] == ["#"] or (self.cells or [""])[0].startswith("# ")

    def __str__(self) -> str:
        start = ", ".join(repr(self.cells[place].strip()[:30]) for place in self.filled[:3])
        return f"line {self.line} ({start}{', …' * (len(self.filled) > 3)})"


def split(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    """Every row, with the number of the line on which it ends. A space means any run of them."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    lines = ("" if line.isspace() else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield Row(first_line - 1 + reader.line_num, cells)
    except csv.Error as error:
        line = first_line - 1 + reader.line_num
        raise InputError(f"line {line}: {error}; is a quote left open?") from None


def find_separator(lines: list[str], decimal: str | None) -> str:
    """The separator that splits most lines, and gives the greatest share of numbers."""
    sample = [line[:2000] for line in lines if re.search(r"\d|(?i:true|false)", line)][-20:]
    marks = "\t;|, "
    if decimal == "," and not any('",' in line or ',"' in line for line in sample):
        marks = marks.replace(",", "")
    # A title or a name may hold any mark, so a line of text counts only in the lower half.
    data = sample[len(sample) // 2 :] + [line for line in sample if re.match(r"[-+\d]", line)]
    if all(map(is_number, data)) and not all(" " in line.strip() for line in data):
        marks = marks.replace(" ", "")

    def fit(mark: str) -> tuple[bool, float]:
        rows = [row.cells[1:] for line in sample for row in split([line], mark)]
        numbers = [is_number(cell) for cells in rows for cell in cells if cell.strip()]
        # Some marks have no other use among numbers, so stray text hardly counts against them.
        share = sum(numbers) / max(len(numbers), 1) + 0.5 * (mark in "\t;|")
        return 2 * sum(map(bool, rows)) > len(rows), share

    return max((m for m in marks if any(m in line for line in data)), key=fit, default="\t")


def is_number(cell: str) -> bool:
    """Whether the cell is a number under some convention."""
    text = _tidy(cell)
    return bool(_PLAIN.fullmatch(text) or _GROUPED.fullmatch(text)) or text.lower() in _TRUTH


def is_text(cell: str) -> bool:
    """Whether the cell could be a name: it is no number, and no mark for a missing one."""
    return bool(cell.strip()) and not is_number(cell) and not _NO_VALUE.fullmatch(cell.strip())


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read in one way only."""
    for text in (_tidy(cell) for cell in cells if "." in cell or "," in cell):
        plain, grouped = _PLAIN.fullmatch(text), _GROUPED.fullmatch(text)
        if plain and not grouped:
            return "." if "." in text else ","
        if grouped and not plain:
            return grouped["mark"] or OTHER_MARK[grouped["group"]]
    return None


def respelled(cell: str, mark: str | None, is_given: bool) -> str:
    """The number with a decimal point and no groups. Only a given mark makes "1,234" a thousand."""
    text = _tidy(cell)
    plain, grouped = _PLAIN.fullmatch(text), _GROUPED.fullmatch(text)
    if grouped and grouped["group"] != mark:
        if plain and not is_given:
            question = f"holds {text!r}, where {grouped['group']!r} may mark decimals or thousands"
            raise AmbiguousError(question, "decimal", "the file's decimal mark, '.' or ','")
        text = text.replace(grouped["group"], "")
    elif text.lower() in _TRUTH:
        return _TRUTH[text.lower()]
    elif not plain and not grouped:
        raise InputError(f"holds {text[:40]!r}, which is no finite number" if text else "is empty")
    if mark and (OTHER_MARK[mark] in text or not _PLAIN.fullmatch(text)):
        raise InputError(f"holds {cell.strip()!r}, but the decimal mark is {mark!r}")
    return text.replace(",", ".").replace("i", "j")


def _tidy(cell: str) -> str:
    return cell.strip().replace("−", "-")
