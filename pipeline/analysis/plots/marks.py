"""Drawing one result on one panel, and the small print that goes under a figure."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from sparsesweep.pipeline.analysis.axes import is_geometric
from sparsesweep.pipeline.analysis.fold import Block
from sparsesweep.pipeline.analysis.plots.style import axis_label, grid_scale
from sparsesweep.pipeline.analysis.results import centre, count_note, has_standard_errors, notes

#: How uncertainty is drawn. Bars stay clear where many bands would overlap.
Spread = Literal["band", "bars"] | None
_MARKERS_A_CURVE = 20
_WIDE_CELL = 0.13  #: if every cell of a heat map has this share of an axis, each gets a tick
#: A light line with a dark rim shows on any colour of a heat map.
RIMMED: list[Any] = [withStroke(linewidth=2.4, foreground="black")]


def draw_curve(
    ax: Axes, x: Any, result: xr.Dataset, spread: Spread = "band", **style: Any
) -> Line2D:
    """A one-dimensional `result` against `x`, with its interval or its standard error.

    A cross on the top edge marks an infinite value. Hollow markers give the median where the mean
    of ``s_hat`` does not exist.
    """
    x, values = np.asarray(x), centre(result).values
    # A point with no neighbour gets no line or band, so it needs a marker and a bar.
    finite = np.pad(np.isfinite(values), 1)
    alone = finite[1:-1] & (~(finite[:-2] | finite[2:]) | (style.get("linestyle") == "none"))
    marked = alone | (np.arange(len(x)) % max(1, -(-len(x) // _MARKERS_A_CURVE)) == 0)
    (line,) = ax.plot(x, _finite(values), markevery=marked.tolist(), **style)
    colour = line.get_color()
    if has_standard_errors(result):
        low, high = _finite(values - result["sem"].values), _finite(values + result["sem"].values)
    else:
        low, high = _finite(result["ci_low"].values), _finite(result["ci_high"].values)
    if spread == "band":
        ax.fill_between(x, low, high, ~alone, color=colour, alpha=0.18, linewidth=0)
    if spread and (barred := alone if spread == "band" else marked).any():
        ax.vlines(x[barred], low[barred], high[barred], color=colour, linewidth=0.7, alpha=0.8)
    if "median" in result and np.isnan(values).any():
        values = np.where(np.isnan(values), result["median"].values, np.nan)
        ax.plot(x, _finite(values), "o", color=colour, markerfacecolor="none", markersize=4)
    for edge, end in enumerate((-np.inf, np.inf)):
        if (beyond := x[values == end]).size:
            place: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
            ax.plot(beyond, np.full(len(beyond), edge), "x", color=colour, **place)
    return line


def draw_heat_map(ax: Axes, values: xr.DataArray, x: str, y: str, **colours: Any) -> QuadMesh:
    """`values` as cells, blank where there is no finite one."""
    edges = [_edges(values[name].values) for name in (x, y)]
    mesh = ax.pcolormesh(*edges, _finite(values.transpose(y, x).values), rasterized=True, **colours)
    for which, name, ends in zip("xy", (x, y), edges, strict=True):
        grid = values[name].values
        grid_scale(ax, which, grid)
        widths = np.diff(getattr(ax, f"{which}axis").get_transform().transform(ends))
        if grid.dtype.kind in "iuf" and widths.min() >= _WIDE_CELL * widths.sum():
            getattr(ax, f"set_{which}ticks")(grid, [f"{value:g}" for value in grid])
            getattr(ax, f"set_{which}ticks")([], minor=True)
        ax.set(**{f"{which}label": axis_label(name), f"{which}lim": (ends[0], ends[-1])})
    return mesh


def draw_half_contour(ax: Axes, shares: xr.DataArray, x: str, y: str) -> None:
    """The line along which a probability is 50%, if there is one."""
    numeric = all(shares[name].dtype.kind in "iuf" for name in (x, y))
    if numeric and min(shares.shape) > 1 and (shares < 0.5).any() and (shares > 0.5).any():
        grid = shares.transpose(y, x).values
        lines = ax.contour(shares[x], shares[y], grid, [0.5], colors="white", linewidths=1.2)
        lines.set_path_effects(RIMMED)


def _finite(values: Block) -> Block:
    return np.where(np.isfinite(values), values, np.nan)


def _edges(grid: Block) -> Block:
    """The borders of cells centred on `grid`, on the scale that its axis gets."""
    if grid.dtype.kind not in "iuf":
        return np.arange(len(grid) + 1) - 0.5
    if len(grid) == 1:
        return np.asarray(grid[0] + np.array([-0.5, 0.5]) * (abs(grid[0]) or 1))
    geometric = is_geometric(grid) and grid[0] >= 0
    if geometric and grid[0] == 0:
        return np.concatenate([[-grid[1] / 2, grid[1] / 2], _edges(grid[1:])[1:]])
    points = np.log(grid) if geometric else grid.astype(float)
    padded = np.pad(points, 1, mode="reflect", reflect_type="odd")
    middles = (padded[1:] + padded[:-1]) / 2
    return np.asarray(np.exp(middles) if geometric else middles)


def add_footnote(
    figure: Figure, results: Sequence[xr.Dataset], key: Iterable[str] = (), spread: Spread = "band"
) -> None:
    """Small print under the panels: the counts, what the `spread` is, the `key`, and any limits."""
    meanings = dict.fromkeys(
        "± one standard error of the mean"
        if has_standard_errors(result)
        else f"{100 * result.attrs['confidence']:g}% intervals"
        for result in results
    )
    drawn = [f"{'Bands' if spread == 'band' else 'Bars'}: {', or '.join(meanings)}."] * bool(spread)
    sentences = [count_note(*results), *drawn, *key, *notes(*results, intervals=False)]
    lines = textwrap.wrap(" ".join(sentences), int(22 * figure.get_figwidth()))
    figure.set_figheight(figure.get_figheight() + 0.12 * len(lines))
    figure.supxlabel("\n".join(lines), fontsize=7, color="0.35", parse_math=False)
