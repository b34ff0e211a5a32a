"""Drawing one result on one panel, and the counts that go under every figure."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from sparsesweep.pipeline.analysis.axes import is_geometric
from sparsesweep.pipeline.analysis.fold import Block
from sparsesweep.pipeline.analysis.plots.style import COLOURS, MARKERS, axis_label, grid_scale

_WIDE_CELL = 0.13  #: if every cell of a heat map has this share of an axis, each gets a tick
#: A white line with a dark rim shows on any colour of a heat map.
RIMMED: list[Any] = [withStroke(linewidth=2.6, foreground="black")]


def centre(result: xr.Dataset) -> xr.DataArray:
    """The means of a summary, or the values of a quantile."""
    return result["mean" if "mean" in result else "value"]


def series_style(index: int) -> dict[str, Any]:
    """A colour and a marker, so that curves differ in grey too; dashes once the colours run out."""
    dashes = ("-", "--", ":", "-.")[index // len(COLOURS) % 4]
    colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
    return {"color": colour, "marker": marker, "linestyle": dashes}


def draw_curve(ax: Axes, x: Any, result: xr.Dataset, **style: Any) -> Line2D:
    """A one-dimensional `result` against `x`, with its interval as a band.

    A cross on the top edge marks an infinite value. Hollow markers give the median where the mean
    of ``s_hat`` does not exist.
    """
    x, values = np.asarray(x), centre(result).values
    # A point with no neighbour gets no line or band, so it needs a marker and a bar.
    finite = np.pad(np.isfinite(values), 1)
    alone = finite[1:-1] & (~(finite[:-2] | finite[2:]) | (style.get("linestyle") == "none"))
    marked = alone | (np.arange(len(x)) % -(-len(x) // 25) == 0)
    (line,) = ax.plot(x, _finite(values), markevery=marked.tolist(), **style)
    low, high = _finite(result["ci_low"].values), _finite(result["ci_high"].values)
    colour = line.get_color()
    ax.fill_between(x, low, high, ~alone, color=colour, alpha=0.2, linewidth=0)
    if alone.any():
        ax.vlines(x[alone], low[alone], high[alone], color=colour)
    if "median" in result and np.isnan(values).any():
        values = np.where(np.isnan(values), result["median"].values, np.nan)
        ax.plot(x, _finite(values), "o", color=colour, markerfacecolor="none", markersize=4)
    if (beyond := x[np.isinf(values)]).size:
        edge = ax.get_xaxis_transform()
        ax.plot(beyond, np.ones(len(beyond)), "x", color=colour, transform=edge, clip_on=False)
    return line


def draw_heat_map(ax: Axes, values: xr.DataArray, x: str, y: str, **colours: Any) -> QuadMesh:
    """`values` as cells, grey where there is no finite one."""
    grid = _finite(values.transpose(y, x).values)
    ax.set_facecolor("0.85")
    edges = [_edges(values[name].values) for name in (x, y)]
    mesh = ax.pcolormesh(*edges, grid, cmap="viridis", rasterized=True, **colours)
    for which, name, ends in zip("xy", (x, y), edges, strict=True):
        grid_scale(ax, which, values[name].values)
        widths = np.diff(getattr(ax, f"{which}axis").get_transform().transform(ends))
        if widths.min() >= _WIDE_CELL * widths.sum():
            getattr(ax, f"set_{which}ticks")(values[name], [f"{v:g}" for v in values[name].values])
            getattr(ax, f"set_{which}ticks")([], minor=True)
        ax.set(**{f"{which}label": axis_label(name), f"{which}lim": (ends[0], ends[-1])})
    return mesh


def draw_half_contour(ax: Axes, shares: xr.DataArray, x: str, y: str) -> None:
    """The line along which a probability is 50%, if there is one."""
    if min(shares.shape) > 1 and (shares < 0.5).any() and (shares > 0.5).any():
        grid = shares.transpose(y, x).values
        lines = ax.contour(shares[x], shares[y], grid, [0.5], colors="white", linewidths=1.3)
        lines.set_path_effects(RIMMED)


def _finite(values: Block) -> Block:
    return np.where(np.isfinite(values), values, np.nan)


def _edges(grid: Block) -> Block:
    """The borders of cells centred on `grid`, on the scale that its axis gets."""
    if len(grid) == 1:
        return np.asarray(grid[0] + np.array([-0.5, 0.5]) * (abs(grid[0]) or 1))
    geometric = is_geometric(grid)
    if geometric and grid[0] == 0:
        return np.concatenate([[-grid[1] / 2, grid[1] / 2], _edges(grid[1:])[1:]])
    points = np.log(grid) if geometric else grid.astype(float)
    padded = np.pad(points, 1, mode="reflect", reflect_type="odd")
    middles = (padded[1:] + padded[:-1]) / 2
    return np.asarray(np.exp(middles) if geometric else middles)


def count_note(*results: xr.Dataset) -> str:
    """How many trials stand behind `results`, and how many of them went wrong."""
    counts = np.concatenate([result["count"].values.ravel() for result in results])
    fewest, most = counts[counts > 0].min(initial=counts.max()), counts.max()
    totals = {
        # A trial is tallied at each level, so its levels must not be added up.
        name: sum(int(r[name].max([d for d in r[name].dims if d == "s"]).sum()) for r in results)
        for name in ("unrecovered", "diverged", "unconverged", "failed", "unfinished")
        if all(name in result for result in results)
    }
    if not totals.get("unconverged"):
        totals.pop("unconverged", None)
    size = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    tallies = ", ".join(f"{total:,}\N{NO-BREAK SPACE}{name}" for name, total in totals.items())
    return f"{size} trial{'s' * (int(most) != 1)} a point. In all: {tallies}."


def add_footnote(figure: Figure, sentences: Iterable[str]) -> None:
    """Small print under the panels."""
    lines = textwrap.wrap(" ".join(sentences), int(21 * figure.get_figwidth()))
    figure.set_figheight(figure.get_figheight() + 0.13 * (len(lines) - 1))
    figure.supxlabel("\n".join(lines), fontsize=7.5, color="0.35", parse_math=False)
