"""Find a table among its first rows, and tell names and labels from data. Ask where in doubt."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.named import AmbiguousError, without
from sparsesweep.pipeline.io.text.cells import Row, is_text

_WHOLE = re.compile(r"\s*[+-]?\d{1,18}\s*").fullmatch
_LABEL_NAME = re.compile(
    r"(?i:(.*[ _.])?(id|idx|index)|row([ _.]?(names?|labels?|num(ber)?|no))?|level_0|#|no\.?)"
    r"|.*[a-z]I[dD]|\.\.\.1"
).fullmatch
_HEADER = "header", "true if that line holds names, or false if data"
_SKIP = "skip", "the number of lines to leave out at the top"


@dataclass(frozen=True)
class Choices:
    """What the user said of a table. None leaves a choice to the file."""

    header: bool | None
    index: bool | None
    skip: int | None
    decimal: str | None
    drop: Sequence[str | int]


@dataclass(frozen=True)
class Layout:
    first_line: int  #: of the data
    left: int  #: the table is the cells from `left` up to `right`
    right: int
    index: bool  #: whether the cell at `left` labels the row
    places: list[int]  #: the cells to read as numbers
    names: tuple[str, ...] | None  #: of those cells
    dropped: tuple[int, ...]
    notes: tuple[str, ...]


def find_layout(rows: list[Row], given: Choices) -> Layout:
    """The layout that `rows`, none of them blank, show."""
    start = _first_with_data(rows)
    above, body, heading, names = rows[:start], rows[start:], None, list[str]()
    # A rare longer row is left to be refused later.
    sample = [row for row in body[:20] if not row.is_comment]
    length = _usual([len(row.cells) for row in sample])
    left = min(row.filled[0] for row in sample)
    right = max(row.filled[-1] + 1 for row in sample if len(row.cells) == length)
    if above and _is_heading(above[-1], body, left, right, given):
        heading = above.pop()
    elif given.header or (given.header is None and _has_header(body, left, right)):
        heading = body.pop(0)
    for row in above:
        _check_title(row, heading, left, right)
    if heading:
        left, right, names = _names(heading, left, right)
    if not (table := _cut(body, left, right)):
        raise InputError("it has a header, but no rows of numbers")
    index, drop = given.index, given.drop
    if index is not False and names and names[0] in drop and names[0] not in names[1:]:
        index, drop = True, [column for column in drop if column != names[0]]
    elif index is None:
        index = _has_index(table, names[0] if names else None, left)
        if index and "0" in map(str, drop) and "0" not in names:
            question = "column 0, which is dropped, may be the row labels or the column after them"
            raise AmbiguousError(question, "index", "false for the labels, or true")
    kept, dropped, note = without(drop, names[index:], right - left - index)
    if heading:
        _check_names(Row(heading.line, names), table, [index + j for j in kept], left, given)
    notes = [f"title on line {', '.join(str(row.line) for row in above)}"] if above else []
    notes += [f"column names on line {heading.line}"] if heading else []
    notes += [f"row labels in column {left + 1}"] if index else []
    notes += [f"no data outside columns {left + 1}–{right}"] if left or length > right else []
    places = [left + index + j for j in kept]
    columns = tuple(names[index + j] for j in kept) if names else None
    return Layout(body[0].line, left, right, index, places, columns, dropped, (*notes, *note))


def _first_with_data(rows: list[Row]) -> int:
    """The first row that starts with a number, or has one and is full or below a full header."""
    usual, below_header = _usual([len(row.filled) for row in rows[-20:]]), False
    for position, row in enumerate(rows):
        texts = [is_text(row.cells[place]) for place in row.filled]
        like_a_title = texts[0] and len(texts) < usual and not below_header
        if not (row.is_comment or all(texts) or like_a_title):
            return position
        below_header = not row.is_comment and len(texts) > 1 and row.filled[-1] + 1 >= usual
    raise InputError(f"it has no rows of numbers, down to {rows[-1]}" if rows else "it is empty")


def _is_heading(row: Row, body: list[Row], left: int, right: int, given: Choices) -> bool:
    """Whether the last row of text above the data names its columns, or is just a title."""
    if given.header is False:
        return False
    if row.is_comment and (row.cells[0] != "#" or len(row.cells) > right + 1):
        return len(row.filled) == right - left
    if len(row.filled) > 1 or right - left == 1 or row.filled[0] > left:
        return not row.is_comment or len(row.cells) >= right
    # R leaves out the corner, so one name above labels and one column is a header.
    if len(row.cells) > 1 or right != 2:
        return False
    table = _cut(body, 0, 2)
    numbered = all(cells[0] == str(number) for number, cells in enumerate(table, 1))
    return numbered or _has_index(table, None, 0) if given.index is None else given.index


def _has_header(body: list[Row], left: int, right: int) -> bool:
    """Whether the first row, though it holds numbers, names the columns."""
    first, *below = _cut(body[:20], left, right)
    labelled = bool(below) and all(is_text(cells[0]) for cells in below)
    corner = not first[0]
    names, *below = (cells[labelled or corner :] for cells in (first, *below))
    from_zero = _counts(names) and int(names[0]) == 0
    decimals = bool(below) and not any(_WHOLE(cell) for cells in below for cell in cells)
    # pandas numbers its columns from 0, and writes every float with a point or an exponent.
    if (corner and (labelled or from_zero)) or (from_zero and decimals and len(names) > 2):
        return True
    for place, cell in enumerate(first):
        if (is_text(cell) and (place or not labelled)) or (corner and not place):
            fault = f"holds {cell[:40]!r}" if cell else "is empty"
            where = f"line {body[0].line}, column {left + place + 1}"
            raise AmbiguousError(f"{where} {fault}, beside numbers", *_HEADER)
    stands_out = decimals and len(below) > 2 and _distinct_whole(names)
    like_years = len(names) > 1 and (stands_out or (_counts(names) and (labelled or decimals)))
    if from_zero or like_years or (_axis(names) and not (below and all(map(_axis, below)))):
        raise AmbiguousError(f"{body[0]} may be column names or data", *_HEADER)
    return False


def _has_index(table: list[list[str]], name: str | None, left: int) -> bool:
    """Whether the first column, headed `name`, labels the rows."""
    if max(map(len, table)) == 1:
        return False
    cells = [cells[0] for cells in table]
    texts, unnamed = list(map(is_text, cells)), name in ("", "Unnamed: 0")
    distinct_text = all(texts) and len(set(cells)) == len(cells)
    if distinct_text or (unnamed and (all(map(_WHOLE, cells)) or any(texts))):
        return True
    beside = (bool(_WHOLE(cell)) for cells in table[:20] for cell in cells[1:])
    # Row numbers with gaps rise. Shuffled ones stand out only where no other number is whole.
    apart = len(cells) > 9 and _distinct_whole(cells) and not (all if _axis(cells) else any)(beside)
    counts = len(cells) > 2 and _counts(cells)
    if unnamed or counts or apart or _LABEL_NAME(name or "") or 2 * sum(texts) > len(texts):
        start = ", ".join(repr(cell[:20]) for cell in cells[:3])
        question = f"column {left + 1} ({start}, …) may be row labels or data"
        raise AmbiguousError(question, "index", "true to leave it out, or false to read it")
    return False


def _check_title(row: Row, heading: Row | None, left: int, right: int) -> None:
    """A title starts at the left and does not span the table; anything else may matter."""
    full, fault = 2, "is neither a title nor numbers"
    if heading:
        # In one column, text right above the name may be the name, over a stray cell.
        full = max(right - left, 1 if row.line + 1 == heading.line else 2)
        fault = f"looks like the header, but {heading} is not data"
    if not row.is_comment and (row.filled[0] > left or len(row.filled) >= full):
        raise AmbiguousError(f"{row} {fault}", *_SKIP)


def _names(heading: Row, left: int, right: int) -> tuple[int, int, list[str]]:
    """The table's columns, widened to take in every name, and those names."""
    cells = [cell.strip() for cell in [heading.cells[0].removeprefix("# "), *heading.cells[1:]]]
    if cells[0] == "#" and len(cells) > right:
        cells = cells[1:]
    elif len(cells) == right - 1 and cells[0]:
        cells = ["", *cells]
    filled = Row(heading.line, cells).filled
    left, right = min(left, filled[0]), max(right, filled[-1] + 1)
    for place in sorted(set(range(left + 1, right)) - set(filled)):
        raise InputError(f"line {heading.line} is the header, but column {place + 1} is empty")
    return left, right, cells[left:right]


def _check_names(
    heading: Row, table: list[list[str]], kept: list[int], left: int, given: Choices
) -> None:
    """Ask about names like mistyped numbers, or a second row of them. Refuse more row labels."""
    names = heading.cells
    mistyped = (is_text(name) and re.match(r"[-+]?\d*[.,]\d|\d+[.,]", name) for name in names)
    if given.header is None and all(mistyped):
        raise AmbiguousError(f"{heading} holds no number, but nearly", *_HEADER)
    top, first, last = (_axis(row[kept[0] :]) for row in (names, table[0], table[-1]))
    if given.skip is None and first and not last:
        rest = (cell for cells in table[1:20] for cell in cells[kept[0] :])
        if (top and top[0] > 1) or max(_floats(rest), default=first[0]) < min(first):
            question = f"{heading} holds names, and the next row may hold more"
            raise AmbiguousError(question, "skip", f"{heading.line} if so, or else 0")
    for j in filter(None, kept):
        column = (cell for cells in table for cell in cells[j : j + 1])
        if names[j] == "Unnamed: 0" or (_LABEL_NAME(names[j]) and _distinct_whole(list(column))):
            fault = f"column {left + j + 1} ({names[j]!r}) looks like more row labels"
            raise InputError(f"{fault}; name it in `drop`, or rename it if it is data")


def _cut(rows: list[Row], left: int, right: int) -> list[list[str]]:
    kept = (row.cells[left:right] or [""] for row in rows if not row.is_comment)
    return [list(map(str.strip, cells)) for cells in kept]


def _usual(counts: list[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def _distinct_whole(cells: list[str]) -> bool:
    return all(map(_WHOLE, cells)) and len(set(cells)) == len(cells)


def _counts(cells: list[str]) -> bool:
    """Whether the cells are whole numbers that go up in ones."""
    whole = bool(cells) and all(map(_WHOLE, cells))
    return whole and all(b == a + 1 for a, b in pairwise(map(int, cells)))


def _floats(cells: Iterable[str]) -> list[float]:
    try:
        return [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []


def _axis(cells: list[str]) -> list[float]:
    """The numbers, if there are many and they strictly rise or fall, as wavelengths or times do."""
    values = _floats(cells)
    steps = list(pairwise(values))
    is_sorted = all(a < b for a, b in steps) or all(a > b for a, b in steps)
    return values if is_sorted and len(values) > 7 else []
