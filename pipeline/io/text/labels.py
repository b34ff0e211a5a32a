"""Tell a header or an index column from data, and ask where the file itself does not say."""

import re
from itertools import pairwise

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.named import AmbiguousError
from sparsesweep.pipeline.io.text.numbers import is_text
from sparsesweep.pipeline.io.text.rows import Row

_WHOLE = re.compile(r"\s*[+-]?\d{1,18}\s*")
_INDEX_NAME = re.compile(r"(?i:(.*[ _.])?(id|idx|index)|row|level_0|#|no\.?)|.*[a-z]I[dD]")


def has_header(rows: list[Row], left: int) -> bool:
    """Whether the first row, though it holds numbers, names the columns."""
    (line, first), below = rows[0], [row.cells for row in rows[1:20]]
    labelled = bool(below) and all(is_text(cells[0]) for cells in below)
    corner = not first[0].strip()
    names = first[1:] if labelled or corner else first
    second = below[0][-len(names) :] if below else []
    from_zero = _counts(names) and int(names[0]) == 0
    all_decimals = bool(below) and not any(
        _whole(cell) for cells in below for cell in cells[-len(names) :]
    )
    # pandas numbers its columns from 0, and writes every float with a point or an exponent.
    if (corner and (labelled or from_zero)) or (from_zero and all_decimals and len(names) > 2):
        return True
    for place, cell in enumerate(first):
        if (is_text(cell) and (place or not labelled)) or (corner and not place):
            fault = f"holds {cell[:40]!r}" if cell.strip() else "is empty"
            raise _header_doubt(f"line {line}, column {left + place + 1} {fault}, beside numbers")
    stands_out = all_decimals and len(below) > 2 and _distinct_whole(names)
    like_years = len(names) > 1 and (stands_out or (_counts(names) and (labelled or all_decimals)))
    if from_zero or like_years or (len(names) > 7 and _sorted(names) and not _sorted(second)):
        start = ", ".join(cell.strip() for cell in names[:3]) + (", …" if len(names) > 3 else "")
        raise _header_doubt(f"line {line} ({start}) may be column names or data")
    return False


def has_index(rows: list[Row], name: str | None, left: int) -> bool:
    """Whether the first column, headed `name`, labels the rows."""
    if max(len(row.cells) for row in rows) == 1:
        return False
    cells = [row.cells[0].strip() for row in rows]
    texts, distinct = [is_text(cell) for cell in cells], len(set(cells)) == len(cells)
    whole = all(map(_whole, cells))
    unnamed = name in ("", "Unnamed: 0")
    if (unnamed and (whole or any(texts))) or (all(texts) and distinct):
        return True
    counts = len(cells) > 2 and _counts(cells)
    named_so = bool(name and _INDEX_NAME.fullmatch(name))
    beside = [cell for row in rows[:20] for cell in row.cells[1:]]
    shuffled = len(cells) > 9 and whole and distinct and not any(map(_whole, beside))
    if unnamed or counts or shuffled or named_so or 2 * sum(texts) > len(texts):
        start = ", ".join(repr(cell[:20]) for cell in cells[:3])
        raise AmbiguousError(
            f"column {left + 1} ({start}, …) may be row labels or data",
            "index",
            "true to leave it out, or false to read it as numbers",
        )
    return False


def check_names(heading: Row, rows: list[Row], left: int) -> None:
    """Ask about names that look like mistyped numbers, and refuse labels in a later column."""
    line, names = heading
    if all(is_text(name) and re.match(r"[-+]?\d*[.,]\d|\d+[.,]", name) for name in names):
        raise _header_doubt(f"line {line} starts with {names[0][:40]!r}, which is not a number")
    for place, name in enumerate(names[1:], 1):
        if name == "Unnamed: 0" or (
            _INDEX_NAME.fullmatch(name)
            and _distinct_whole([cell for row in rows for cell in row.cells[place : place + 1]])
        ):
            raise InputError(
                f"column {left + place + 1} ({name!r}) looks like more row labels; "
                "delete it, or rename it if it is data"
            )


def _header_doubt(question: str) -> AmbiguousError:
    return AmbiguousError(question, "header", "true if that line holds names, or false if data")


def _whole(cell: str) -> bool:
    return bool(_WHOLE.fullmatch(cell))


def _distinct_whole(cells: list[str]) -> bool:
    return all(map(_whole, cells)) and len(set(cells)) == len(cells)


def _counts(cells: list[str]) -> bool:
    """Whether the cells are whole numbers that go up in ones."""
    if not cells or not all(map(_whole, cells)):
        return False
    return all(b == a + 1 for a, b in pairwise(map(int, cells)))


def _sorted(cells: list[str]) -> bool:
    """Whether the cells strictly rise or fall, as wavelengths or times in a header do."""
    try:
        steps = list(pairwise(float(cell.replace(",", ".")) for cell in cells))
    except ValueError:
        return False
    return all(a < b for a, b in steps) or all(a > b for a, b in steps)
