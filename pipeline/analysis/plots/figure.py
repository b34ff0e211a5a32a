"""A whole figure from a sweep."""

from collections.abc import Iterator
from itertools import product
from math import ceil, prod, sqrt
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize, SymLogNorm
from matplotlib.figure import Figure

from sparsesweep.pipeline.analysis.axes import as_axis, is_geometric
from sparsesweep.pipeline.analysis.moments import measurable, reducible, unreserved
from sparsesweep.pipeline.analysis.plots import marks, style
from sparsesweep.pipeline.analysis.plots.layout import Layout, choose_layout, thin
from sparsesweep.pipeline.analysis.quantiles import quantiles
from sparsesweep.pipeline.analysis.summary import summarize
from sparsesweep.pipeline.model.variable import Variable

#: A panel, and the part of the result that it shows.
Panels = list[tuple[Axes, xr.Dataset]]


@style.paper_style()
def plot(
    ds: xr.Dataset,
    metric: str,
    *,
    x: str | None = None,
    y: str | None = None,
    hue: str | None = None,
    quantile: float | None = None,
    log: bool | None = None,
    confidence: float = 0.95,
    max_panels: int = 24,
) -> Figure:
    """Draw the mean of `metric` over seeds, or a `quantile` of it, and return the figure.

    It is a curve with its band against `x` for each value of `hue`, or a heat map if `y` is given;
    other dimensions get a panel for each value. Roles that are not given are chosen from the
    sweep's shape, and `log` (the metric's scale) from the values.
    """
    found, ds = measurable(ds, metric), reducible(ds)
    x, y, hue = (name and unreserved(name) for name in (x, y, hue))
    for name in filter(None, (x, y, hue)):
        ds = as_axis(ds, found.name, name)
    layout = choose_layout(ds[found.name], found, x, y, hue)
    ds, notes = thin(ds, layout, max_panels)
    if quantile is None:
        result, label = summarize(ds, metric, confidence=confidence), found.label
        label = label if found.kind == "probability" else f"mean {label}"
    else:
        result = quantiles(ds, metric, quantile, confidence=confidence)
        label = f"{'median' if quantile == 0.5 else f'{quantile:g} quantile of'} {found.label}"
    roles = {layout.x, layout.y, layout.hue, *layout.facets}
    result = result.squeeze([dim for dim in result.dims if dim not in roles])
    result = result if layout.x in result.dims else result.expand_dims(layout.x)
    figure, panels = _arrange(result, layout)
    log = False if log is None and not found.log else log
    if layout.y is None:
        _curves(figure, panels, result, layout)
        _label_curves(panels, result, layout, found, label, log)
    else:
        _heat_maps(figure, panels, result, layout, found, label, log)
    marks.add_footnote(figure, [marks.count_note(result), *_key(result, layout, found), *notes])
    return figure


def _arrange(result: xr.Dataset, layout: Layout) -> tuple[Figure, Panels]:
    sizes = [result.sizes[dim] for dim in layout.facets]
    count = prod(sizes)
    in_rows = len(sizes) > 1 and 1 < sizes[-1] <= 4
    columns = sizes[-1] if in_rows else count if count <= 3 else min(4, ceil(sqrt(count)))
    figure, axes = style.panels(count, columns, sharex=True, sharey=True)
    panels = []
    for ax, place in zip(axes, product(*map(range, sizes)), strict=True):
        part = result.isel(dict(zip(layout.facets, place, strict=True)))
        ax.set_title(",  ".join(style.describe(dim, part[dim].item()) for dim in layout.facets))
        ax.tick_params(labelbottom=True)
        panels.append((ax, part))
    return figure, panels


def _curves(figure: Figure, panels: Panels, result: xr.Dataset, layout: Layout) -> None:
    hues = result[layout.hue].values if layout.hue else np.array([""])
    shades = _shades(hues)
    for ax, part in panels:
        lines = []
        for index, value in enumerate(hues):
            look = marks.series_style(index) if shades is None else {"color": shades.to_rgba(value)}
            grid = part[layout.x].values
            if grid.dtype.kind not in "iuf":
                grid = np.arange(len(grid)) + 0.4 * ((index + 0.5) / len(hues) - 0.5)
                look = {"marker": "o"} | look | {"linestyle": "none"}
            curve = part.isel({layout.hue: index}) if layout.hue else part
            lines.append(marks.draw_curve(ax, grid, curve, **look))
    if shades is not None:
        figure.colorbar(shades, ax=[ax for ax, _ in panels], label=style.axis_label(layout.hue))
    elif layout.hue:
        labels = [style.describe(layout.hue, value) for value in hues]
        longest = max(len(str(value)) for value in hues) + 4 * (layout.hue != "solver")
        columns = max(1, int(figure.get_figwidth() / (0.55 + 0.055 * longest)))
        figure.set_figheight(figure.get_figheight() + 0.2 * ceil(len(hues) / columns))
        figure.legend(lines, labels, loc="outside upper center", ncols=columns, columnspacing=1.2)


def _shades(hues: Any) -> Any:
    """A colour scale for more numbers than a legend can hold, or else None."""
    if hues.dtype.kind not in "iuf" or len(hues) <= len(style.COLOURS):
        return None
    norm = LogNorm if hues.min() > 0 and is_geometric(hues) else Normalize
    # The yellow end of viridis is too faint for a line on white.
    shades = ListedColormap(mpl.colormaps["viridis"](np.linspace(0, 0.9, 256)))
    return ScalarMappable(norm(hues.min(), hues.max()), shades)


def _label_curves(
    panels: Panels,
    result: xr.Dataset,
    layout: Layout,
    metric: Variable,
    label: str,
    log: bool | None,
) -> None:
    grid = result[layout.x].values
    for ax, _ in panels:
        if grid.dtype.kind in "iuf":
            ax.set_xlabel(style.axis_label(layout.x))
            style.grid_scale(ax, "x", grid)
        else:
            names = [style.plain(value) for value in grid]
            slant: Any = {"rotation": 40, "ha": "right"} if len("".join(names)) > 30 else {}
            ax.set_xticks(range(len(grid)), names, rotation_mode="anchor", **slant)
            ax.set_xlim(-0.5, len(grid) - 0.5)
        if (place := ax.get_subplotspec()) and place.is_first_col():
            ax.set_ylabel(label)
    style.value_scale(panels[0][0], marks.centre(result).values, log)
    if metric.kind == "probability" and not log:
        panels[0][0].set_ylim(-0.03, 1.03)


def _heat_maps(
    figure: Figure,
    panels: Panels,
    result: xr.Dataset,
    layout: Layout,
    metric: Variable,
    label: str,
    log: bool | None,
) -> None:
    assert layout.y is not None
    values = marks.centre(result).values
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.array([0.0, 1.0])
    low, high = (0, 1) if metric.kind == "probability" else (values.min(), values.max())
    norm = Normalize(low, high)
    if high > 0 and (log or (log is None and high > 30 * low)):
        floor = values[values > 1e-10 * high].min(initial=high / 10)
        norm = SymLogNorm(floor, vmin=0, vmax=high) if low < floor else LogNorm(low, high)
    for ax, part in panels:
        mesh = marks.draw_heat_map(ax, marks.centre(part), layout.x, layout.y, norm=norm)
        if metric.kind == "probability":
            marks.draw_half_contour(ax, marks.centre(part), layout.x, layout.y)
        if (place := ax.get_subplotspec()) and not place.is_first_col():
            ax.set_ylabel("")
    figure.colorbar(mesh, ax=[ax for ax, _ in panels], label=label, aspect=30)


def _key(result: xr.Dataset, layout: Layout, metric: Variable) -> Iterator[str]:
    """What the marks that are in this picture mean."""
    values = marks.centre(result)
    if layout.y:
        if metric.kind == "probability":
            yield "White line: 50%."
        if not np.isfinite(values).all():
            yield "Grey: no finite value."
        return
    yield f"Intervals: {100 * result.attrs['confidence']:g}%."
    if "median" in result and (values.isnull() & (result["count"] > 0)).any():
        yield "Hollow markers: the median, where some trials never recovered."
        values = values.fillna(result["median"])
    if np.isinf(values).any():
        yield "Crosses on the top edge: infinite (diverged or unrecovered)."
