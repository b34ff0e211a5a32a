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
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$#@]|:(?=\S)|(?<![^\W_])_|_(?![^\W_])")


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
    widest = max(results, key=lambda result: analysed.centre(result).ndim)
    dims = sorted(map(str, analysed.centre(widest).dims), key=lambda dim: dim != "solver")
    keys = [dim for dim in dims if widest.sizes[dim] > 1 or dim == "quantile"]
    keys = keys or ["solver"] * ("solver" in widest.coords)
    grid = analysed.rows(widest)
    table = pd.DataFrame({key: _labels(grid[key]).map(markup.text) for key in keys}, grid.index)
    for result in results:
        own = [key for key in keys if key in result.coords]
        frame = grid[own].merge(analysed.rows(result), how="left") if own else analysed.rows(result)
        for title, cells in _columns(result, frame):
            table[title] = [markup.numbers(cell) if cell else "--" for cell in cells]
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


def _labels(values: pd.Series) -> pd.Series:
    """An axis's values. Long ones, as on a log scale, are rounded as far as keeps them apart."""
    if values.dtype.kind != "f" or all(float(f"{x:.8g}") == x for x in values):
        return values.map(lambda x: f"{x:.12g}" if isinstance(x, float) else str(x))
    for digits in range(3, 13):
        labels = values.map(f"{{:.{digits}g}}".format).map(lambda text: f"{float(text):.12g}")
        if labels.nunique() == values.nunique():
            break
    return labels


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
    name, centre = analysed.title(result), str(analysed.centre(result).name)
    beside = ["sem"] if analysed.has_standard_errors(result) else ["ci_low", "ci_high"]
    yield name, _cells(frame[[centre, *beside]])
    for share in ("first_wins", "second_wins", "first_lower", "second_lower"):
        if share in frame:
            numbers = frame[[share, f"{share}_low", f"{share}_high"]]
            yield f"{name}, {share.replace('_', ' ')}", _cells(numbers)


def _cells(numbers: pd.DataFrame) -> list[str]:
    """Each row is a value, and then its standard error or the ends of its interval."""
    value, *rest = (column for _, column in numbers.items())
    spread = rest[0] if len(rest) == 1 else (rest[1] - rest[0]) / 2
    spread = spread.where((spread > 1e-9 * value.abs()) & (spread < math.inf))
    # Cells of about the same precision get the same number of digits.
    if spread.notna().any():
        usual = spread.median()
        spread = spread.mask(spread.between(usual / 5, usual * 10), usual)
    spread = spread.fillna(value.abs() / 10)
    return list(map(_cell, numbers.to_numpy(float).tolist(), spread, strict=True))


def _cell(numbers: list[float], spread: float) -> str:
    """`numbers` to about the second digit of `spread`. Very large or small ones share a power."""
    if math.isnan(numbers[0]):
        return ""
    numbers = numbers[:1] if any(map(math.isnan, numbers)) else numbers
    largest = max((abs(number) for number in numbers if math.isfinite(number)), default=0) or 1
    power = 0 if 1e-3 <= largest < 1e5 else math.floor(math.log10(largest))
    spread = spread if 0 < spread < math.inf else largest
    # From a leading 3.5 up, the second digit would say little.
    decimals = min(9, max(0, power - math.floor(math.log10(spread / 3.5))))
    pattern = ("{}", "{} ± {}", "{} [{}, {}]")[len(numbers) - 1]
    text = pattern.format(*(f"{number / 10**power:z.{decimals}f}" for number in numbers))
    return text if not power else f"({text})e{power}" if numbers[1:] else f"{text}e{power}"


def _latex_numbers(cell: str) -> str:
    cell = re.sub(r"e(-?\d+)", r" \\times 10^{\1}", cell)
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
