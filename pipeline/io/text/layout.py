"""Find where the table lies in its first rows: below any titles, and beside any empty columns."""

from collections import Counter
from dataclasses import dataclass

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.named import AmbiguousError
from sparsesweep.pipeline.io.text.labels import check_names, has_header, has_index
from sparsesweep.pipeline.io.text.numbers import is_text
from sparsesweep.pipeline.io.text.rows import Row


@dataclass(frozen=True)
class Layout:
    first_line: int  #: of the data
    left: int  #: the data are the cells from `left` up to `right`
    right: int
    index: bool  #: whether the cell before `left` labels the row
    names: tuple[str, ...] | None
    notes: tuple[str, ...]


def find_layout(rows: list[Row], header: bool | None, index: bool | None) -> Layout:
    """The layout that `rows`, none of them blank, show. None leaves a choice to the file."""
    start = _first_with_data(rows)
    above, body = rows[:start], rows[start:]
    left, right = _extent(body)
    heading = None
    if above and _is_heading(above[-1], body, left, right, header, index):
        heading = above.pop()
    elif header or (header is None and has_header(_cut(body, left, right), left)):
        heading = body.pop(0)
    for row in above:
        _check_title(row, heading, left, right)
    if not body:
        raise InputError("it has a header, but no rows of numbers")
    names = None
    if heading:
        left, right, names = _names(heading, left, right)
        if header is None:
            check_names(Row(heading.line, names), _cut(body, left, right), left)
    if index is None:
        index = has_index(_cut(body, left, right), names[0] if names else None, left)
    if left + index == right:
        raise InputError("it has row labels, but no columns of numbers")
    notes = [f"title on line {', '.join(str(row.line) for row in above)}"] if above else []
    notes += [f"column names on line {heading.line}"] if heading else []
    notes += [f"row labels in column {left + 1}"] if index else []
    if left or len(body[0].cells) > right:
        notes.append(f"no data outside columns {left + 1}–{right}")
    columns = tuple(names[index:]) if names else None
    return Layout(body[0].line, left + index, right, index, columns, tuple(notes))


def _first_with_data(rows: list[Row]) -> int:
    """The first row that starts with a number, or has one and is full or below a full header."""
    usual, below_header = _usual([len(row.filled) for row in rows[-20:]]), False
    for position, row in enumerate(rows):
        texts = [is_text(row.cells[place]) for place in row.filled]
        like_a_title = texts[0] and len(texts) < usual and not below_header
        if not (row.is_comment or all(texts) or like_a_title):
            return position
        below_header = not row.is_comment and len(texts) > 1 and row.filled[-1] + 1 >= usual
    if not rows:
        raise InputError("it is empty")
    raise InputError(f"it has no rows of numbers: line {rows[-1].line} holds {_start(rows[-1])}")


def _extent(body: list[Row]) -> tuple[int, int]:
    """The columns that hold anything, leaving a rare longer row to be refused later."""
    spans = [(row.filled, len(row.cells)) for row in body[:20] if not row.is_comment]
    length = _usual([length for _, length in spans])
    ends = [filled[-1] + 1 for filled, cells in spans if cells == length]
    return min(filled[0] for filled, _ in spans), max(ends)


def _usual(counts: list[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def _cut(rows: list[Row], left: int, right: int) -> list[Row]:
    kept = [row for row in rows if not row.is_comment]
    return [Row(row.line, row.cells[left:right] or [""]) for row in kept]


def _is_heading(
    row: Row, body: list[Row], left: int, right: int, header: bool | None, index: bool | None
) -> bool:
    """Whether the last row of text above the data names its columns, or is just a title."""
    if row.is_comment and (row.cells[0] != "#" or len(row.cells) > right + 1):
        return header is not False and len(_uncommented(row).filled) == right - left
    if header is False:
        return False
    if len(row.filled) > 1 or right - left == 1 or row.filled[0] > left:
        return not row.is_comment or len(row.cells) >= right
    # R leaves out the corner, so one name above labels and one column is a header.
    if len(row.cells) > 1 or right != 2:
        return False
    rows = _cut(body, 0, 2)
    numbered = all(row.cells[0] == str(number) for number, row in enumerate(rows, 1))
    return numbered or has_index(rows, None, 0) if index is None else index


def _uncommented(row: Row) -> Row:
    return Row(row.line, [row.cells[0].removeprefix("# "), *row.cells[1:]])


def _check_title(row: Row, heading: Row | None, left: int, right: int) -> None:
    """A title starts at the left and does not span the table; anything else may matter."""
    full, fault = 2, "is neither a title nor numbers"
    if heading:
        # In one column, text right above the name may be the name, over a stray cell.
        full = max(right - left, 1 if row.line + 1 == heading.line else 2)
        fault = f"looks like the header, but line {heading.line} ({_start(heading)}) is not data"
    if not row.is_comment and (row.filled[0] > left or len(row.filled) >= full):
        question = f"line {row.line} ({_start(row)}) {fault}"
        raise AmbiguousError(question, "skip", "the number of lines to leave out at the top")


def _names(heading: Row, left: int, right: int) -> tuple[int, int, list[str]]:
    """The table's columns, widened to take in every name, and those names."""
    cells = [cell.strip() for cell in _uncommented(heading).cells]
    if cells[0] == "#" and len(cells) > right:
        cells = cells[1:]
    elif len(cells) == right - 1 and cells[0]:
        cells = ["", *cells]
    filled = Row(heading.line, cells).filled
    left, right = min(left, filled[0]), max(right, filled[-1] + 1)
    for place in sorted(set(range(left + 1, right)) - set(filled)):
        raise InputError(f"line {heading.line} is the header, but column {place + 1} is empty")
    return left, right, cells[left:right]


def _start(row: Row) -> str:
    return ", ".join(repr(row.cells[place][:30]) for place in row.filled[:3])
