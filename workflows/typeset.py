"""Results as a table for a paper, in LaTeX or Markdown."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis import results as analysed
from sparsesweep.pipeline.io.messages import printable

MOST_CELLS = 20_000
_MOST_SOLVERS_ACROSS = 8
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as part of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
#: An underscore within a word is plain text in Markdown.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$#!:@]|(?<![^\W_])_|_(?![^\W_])")


class Markup(NamedTuple):
    text: Callable[[str], str]  #: makes a user's text safe
    numbers: Callable[[str], str]  #: typesets a cell such as ``(1.2 ± 0.3)e-05``
    #: (rows, the first being the heading; how many columns are labels; notes) -> the table
    table: Callable[[list[list[str]], int, list[str]], str]


def typeset(results: list[xr.Dataset], markup: Markup) -> str:
    """A row for each grid point, and a column for each metric, or for each solver if there is one.

    Each number is rounded to match its uncertainty.
    """
    if sum(result["count"].size for result in results) > MOST_CELLS:
        raise InputError(f"a typeset table has at most {MOST_CELLS:,} cells; use --where")
    # A metric of the whole trial has no levels, and is repeated in the row of each.
    widest = max(results, key=lambda result: result["count"].ndim)
    dims = sorted(map(str, widest["count"].dims), key=lambda dim: dim != "solver")
    keys = [dim for dim in dims if widest.sizes[dim] > 1 or dim == "quantile"]
    keys = keys or ["solver"] * ("solver" in widest.coords)
    grid = analysed.rows(widest)
    table = grid[keys].map(lambda x: markup.text(f"{x:.12g}" if isinstance(x, float) else str(x)))
    for result in results:
        own = [key for key in keys if key in result.coords]
        frame = grid[own].merge(analysed.rows(result), how="left") if own else analysed.rows(result)
        for heading, cells in _columns(result, frame):
            table[heading] = [markup.numbers(cell) if cell else "--" for cell in cells]
    across = table["solver"].unique().tolist() if "solver" in keys else []
    heading = [markup.text(str(name)) for name in table]
    if table.shape[1] == len(keys) + 1 > 2 and 1 < len(across) <= _MOST_SOLVERS_ACROSS:
        keys = keys[1:]
        wide = table.pivot(index=keys, columns="solver", values=table.columns[-1])
        wide = wide.reindex(table.set_index(keys).index.unique(), columns=across)
        table = wide.fillna("--").reset_index(allow_duplicates=True)
        heading = [*map(markup.text, keys), *across]
    said = [*map(_meaning, results), *map(analysed.count_note, results)]
    shown = [result for result in results if not analysed.has_standard_errors(result)]
    said += analysed.notes(*results, intervals=False) + analysed.notes(*shown)
    notes = [printable(note) for note in dict.fromkeys(said)]
    return markup.table([heading, *table.to_numpy().tolist()], len(keys), notes)


def _meaning(result: xr.Dataset) -> str:
    level = f"[{100 * result.attrs['confidence']:g}% interval]"
    what = {"mean": "mean", "value": "quantile"}.get(str(analysed.centre(result).name))
    if result.attrs["kind"] == "difference":
        what = f"mean of {result['solver'].item()}"
    elif what is None:
        what = f"the {result.attrs['along']} at which it crosses {result.attrs['probability']:g}"
    spread = "+/- standard error" if analysed.has_standard_errors(result) else level
    return f"{analysed.title(result)}: {what} {spread}."


def _columns(result: xr.Dataset, frame: pd.DataFrame) -> Iterator[tuple[str, list[str]]]:
    name, values = analysed.title(result), frame[analysed.centre(result).name]
    if analysed.has_standard_errors(result):
        yield name, list(map(_with_error, values, frame["sem"]))
    else:
        yield name, list(map(_with_interval, values, frame["ci_low"], frame["ci_high"]))
    for share in ("first_wins", "second_wins", "first_lower", "second_lower"):
        if share in frame:
            columns = (frame[share + end] for end in ("", "_low", "_high"))
            yield f"{name}, {share.replace('_', ' ')}", list(map(_with_interval, *columns))


def _with_error(value: float, error: float) -> str:
    if not (math.isfinite(value) and error > 1e-9 * abs(value)):
        return "" if math.isnan(value) else f"{value:.4g}"
    numbers, power = _rounded([value, error], error)
    return f"({' ± '.join(numbers)}){power}" if power else " ± ".join(numbers)


def _with_interval(value: float, low: float, high: float) -> str:
    if math.isnan(value):
        return ""
    if math.isnan(high - low):
        return f"{value:.4g}"
    gaps = [gap for gap in (value - low, high - value) if 0 < gap < math.inf]
    numbers, power = _rounded([value, low, high], 2 * max(gaps, default=abs(value) / 100))
    text = "{} [{}, {}]".format(*numbers)
    return f"({text}){power}" if power else text


def _rounded(numbers: list[float], spread: float) -> tuple[list[str], str]:
    """`numbers` to the second digit of `spread`, and the power of ten that they share, if any."""
    largest = max((abs(number) for number in numbers if math.isfinite(number)), default=0) or 1
    power = 0 if 1e-3 <= largest < 1e5 else math.floor(math.log10(largest))
    spread = spread if 0 < spread < math.inf else largest
    # The second digit is dropped where it would say little, from 0.035 up to 0.1 for example.
    decimals = min(9, max(0, power - math.floor(math.log10(spread / 3.5))))
    return [f"{number / 10**power:z.{decimals}f}" for number in numbers], f"e{power}" * bool(power)


def _latex_numbers(cell: str) -> str:
    cell = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", cell)
    return "$" + cell.replace("±", r"\pm").replace("inf", r"\infty").replace(" [", r"\ [") + "$"


def _padded(rows: list[list[str]], labels: int) -> list[list[str]]:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    sides: list[Any] = [str.ljust] * labels + [str.rjust] * (len(widths) - labels)
    return [[side(*cell) for side, *cell in zip(sides, row, widths, strict=True)] for row in rows]


def _latex_table(rows: list[list[str]], labels: int, notes: list[str]) -> str:
    heading, *body = (" & ".join(row) + r" \\" for row in _padded(rows, labels))
    start = rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(rows[0]) - labels)}}}"
    lines = [start, r"\hline", heading, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join([*(f"% {note}" for note in notes), *lines])


def _markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def _markdown_table(rows: list[list[str]], labels: int, notes: list[str]) -> str:
    heading, *body = _padded(rows, labels)
    rule = ["-" * (len(cell) - 1) + "-:"[k >= labels] for k, cell in enumerate(heading)]
    lines = [f"| {' | '.join(row)} |" for row in (heading, rule, *body)]
    return "\n".join([*lines, "", _markdown_text(" ".join(notes))])


MARKUPS = {
    "latex": Markup(
        lambda text: printable(text).translate(str.maketrans(_LATEX)), _latex_numbers, _latex_table
    ),
    "markdown": Markup(_markdown_text, lambda cell: cell.replace("inf", "∞"), _markdown_table),
}
