"""Turn cells into numbers, with a decimal point or a decimal comma but never a guess."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.named import AmbiguousError

_TRUTH = {"true": 1.0, "false": 0.0}
_PLAIN = re.compile(r"[+-]?(?:\d+(?P<mark>[.,])?\d*|(?P<leading>[.,])\d+)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<group>[.,'’ \u00a0\u202f])\d{3}(?:(?P=group)\d{3})*"
    r"(?:(?!(?P=group))(?P<mark>[.,])\d+)?"
)
_NO_VALUE = re.compile(r"[+-]?(nan|inf|infinity)|n/?a|<na>|null|none|#n/a|#[\w/]+[!?]|[-.?]", re.I)


def is_number(cell: str) -> bool:
    """Whether the cell is a number under some convention."""
    text = _tidy(cell)
    return bool(_PLAIN.fullmatch(text) or _GROUPED.fullmatch(text)) or text.lower() in _TRUTH


def is_text(cell: str) -> bool:
    """Whether the cell could be a name: it is no number, and no mark for a missing one."""
    return bool(cell.strip()) and not is_number(cell) and not _NO_VALUE.fullmatch(cell.strip())


@dataclass
class Numbers:
    """Converts one file's cells, and holds them all to one decimal mark."""

    decimal: str | None  #: as the user gave it
    trusts_point: bool  #: whether "1.234" has decimals without further proof
    _proven: str | None = None
    _doubts: dict[str, str] = field(default_factory=dict)  #: mark -> its first doubtful cell

    def convert(self, cells: list[str], place: Callable[[int], str]) -> Floats:
        """The cells as floats. `place` names the place of a cell from its position in the list."""
        values = self._convert_plain(cells)
        if values is None:
            values = np.array([self._convert(cell, place, k) for k, cell in enumerate(cells)])
        for k in np.flatnonzero(~np.isfinite(values)).tolist():
            raise InputError(f"{place(k)} holds {_quoted(cells[k])}; entries must be finite")
        return values

    def finish(self) -> None:
        """Refuse the file if some cell such as "1,234" was never shown to have decimals."""
        settled = self._proven or ("." if self.trusts_point else None)
        for mark, cell in self._doubts.items():
            if mark != settled:
                question = f"{cell}, where {mark!r} may mark decimals or thousands"
                raise AmbiguousError(question, "decimal", "the file's decimal mark, '.' or ','")

    def _convert_plain(self, cells: list[str]) -> Floats | None:
        """All the cells at once, if none has anything but the decimal mark known so far."""
        text, mark = "\n".join(cells), self.decimal or self._proven
        if any(other in text for other in "_.," if other != mark):
            return None
        try:
            values = np.array(text.replace(",", ".").split("\n") if mark == "," else cells, float)
        except ValueError:
            return None
        return values if len(values) == len(cells) else None

    def _convert(self, cell: str, place: Callable[[int], str], k: int) -> float:
        text = _tidy(cell)
        plain, grouped = _PLAIN.fullmatch(text), _GROUPED.fullmatch(text)
        if plain and grouped and not self.decimal:
            if grouped["group"] not in self._doubts:
                self._doubts[grouped["group"]] = f"{place(k)} holds {text!r}"
            return float(text.replace(",", "."))
        if grouped and grouped["group"] != self.decimal:
            mark = grouped["mark"] or {".": ",", ",": "."}.get(grouped["group"])
            text = text.replace(grouped["group"], "")
        elif plain:
            mark = plain["mark"] or plain["leading"]
        elif text.lower() in _TRUTH:
            return _TRUTH[text.lower()]
        else:
            fault = f"holds {_quoted(cell)}, which is not a finite number" if text else "is empty"
            raise InputError(f"{place(k)} {fault}")
        self._proven = self.decimal or self._proven or mark
        if mark not in (None, self._proven):
            raise InputError(f"{place(k)} holds {cell!r}, but the decimal mark is {self._proven!r}")
        return float(text.replace(",", "."))


def _tidy(cell: str) -> str:
    return cell.strip().replace("−", "-")


def _quoted(cell: str) -> str:
    return repr(cell.strip()[:40])
