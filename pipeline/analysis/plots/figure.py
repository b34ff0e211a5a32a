"""A whole figure from a sweep."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import ceil, prod, sqrt
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis import thresholds
from sparsesweep.pipeline.analysis.axes import as_axis, check_axis, is_geometric
from sparsesweep.pipeline.analysis.observations import observe, trimmed
from sparsesweep.pipeline.analysis.plots import marks, style
from sparsesweep.pipeline.analysis.plots.layout import Layout, choose_layout, thin
from sparsesweep.pipeline.analysis.plots.transitions import transition_curves
from sparsesweep.pipeline.analysis.quantiles import quantiles
from sparsesweep.pipeline.analysis.results import asked, centre, decibels, in_spec_order, unreserved
from sparsesweep.pipeline.analysis.summary import summarize
from sparsesweep.pipeline.io.documents import parse_yaml

#: A panel, and the part of the result that it shows.
Panels = list[tuple[Axes, xr.Dataset]]
#: What goes in the legend, by its label.
Legend = dict[str, Artist]
_MOST_BANDS = 3
_MOST_NUMBERS_IN_A_LEGEND = 7


@style.paper_style()
def plot(
    ds: xr.Dataset,
    metric: str,
    *,
    x: str | None = None,
    y: str | None = None,
    hue: str | None = None,
    quantile: float | None = None,
    threshold: str | None = None,
    fastest: bool = False,
    probability: float = 0.5,
    db: bool = False,
    log: bool | None = None,
    confidence: float = 0.95,
    bands: bool = True,
    footnote: bool = True,
    width: float | None = None,
    max_panels: int = 24,
) -> Figure:
    """Draw the mean of any variable over seeds, or a `quantile` of it, and return the figure.

    It is a curve against `x` for each value of `hue`, or a heat map if `y` is given; other
    dimensions get a panel for each value. Roles that are not given are chosen from the sweep's
    shape, and `log` (the metric's scale) from the values. `width` is in inches.

    With `threshold`, it draws where along that axis `metric` crosses `probability`. With `fastest`,
    it maps the solver of least median ``seconds`` among those whose `metric` reaches `probability`.
    """
    observed = observe(ds := trimmed(ds), metric)
    variable = observed.variable
    x, y, hue, threshold = (name and unreserved(name) for name in (x, y, hue, threshold))
    for name in filter(None, (x, y, hue)):
        check_axis(observed.arrays["values"], name)
    if (quantile is not None) + (threshold is not None) + fastest > 1:
        raise InputError("give only one of a quantile, a threshold and the map of the fastest")
    if threshold and threshold in (x, y, hue):
        raise InputError(f"{threshold} is the threshold's own axis, so it can play no other part")
    if width is not None and not 1.5 <= width <= 50:
        raise InputError(f"a figure's width is from 1.5 to 50 inches, not {width}")
    label = variable.label or style.plain(variable.name)
    if threshold:
        result = thresholds.threshold(ds, metric, threshold, probability, confidence=confidence)
        label = f"{style.axis_label(threshold)} at {100 * probability:g}% {style.plain(metric)}"
        # An end beyond the grid is drawn at the grid's end.
        grid = observed.arrays["values"][threshold]
        result = result.assign(result[["ci_low", "ci_high"]].clip(grid.min(), grid.max()))
    elif quantile is not None:
        result = quantiles(ds, metric, quantile, confidence=confidence)
        label = f"{'median' if quantile == 0.5 else f'{quantile:g} quantile of'} {label}"
    else:
        result = summarize(ds, metric, confidence=confidence)
        label = label if result.attrs["kind"] == "probability" else f"mean {label}"
    if db:
        result, label = decibels(result), f"{label} (dB)"
    result = in_spec_order(result)
    for name in filter(None, (x, y, hue)):
        result = as_axis(result, name)
    is_share = result.attrs["kind"] == "probability"
    shown = centre(result)
    if fastest:
        result = _with_fastest(result, ds, probability, [x, y])
        shown = result["fastest"]
    layout = choose_layout(shown, x, y, hue, heat_map=fastest or (None if is_share else False))
    result, key = thin(result, layout, max_panels)
    roles = {layout.x, layout.y, layout.hue, *layout.facets, "solver" if fastest else None}
    result = result.squeeze([dim for dim in result.dims if dim not in roles])
    result = result if layout.x in result.dims else result.expand_dims(layout.x)
    figure, panels = _arrange(result, layout, width)
    log = False if db or (log is None and not (variable.log or threshold)) else log
    spread: marks.Spread = None
    if fastest:
        legend = _solver_maps(panels, result, layout)
        key.append(
            f"The solver of least median time, among those that reach {100 * probability:g}% "
            f"{metric}. Blank: none does."
        )
    elif layout.y:
        legend = _heat_maps(figure, panels, result, layout, label, log)
    else:
        few = not layout.hue or result.sizes[layout.hue] <= _MOST_BANDS
        smooth = few and result[layout.x].dtype.kind in "iuf"
        spread = ("band" if smooth else "bars") if bands else None
        legend = _curves(figure, panels, result, layout, spread)
        _label_curves(panels, result, layout, label, log)
    # Theory belongs on a map of a probability, and beside curves of thresholds.
    vertical = (layout.y if is_share else None) if layout.y else threshold
    if vertical and "spec" in ds.attrs:
        legend |= _theory(panels, parse_yaml(ds.attrs["spec"]), layout, vertical)
    for ax, _ in panels:
        if (place := ax.get_subplotspec()) and not place.is_first_col():
            ax.set_ylabel("")
    _add_legend(figure, legend)
    if footnote:
        key = key if fastest else [*_key(result, layout), *key]
        marks.add_footnote(figure, [result], key, spread)
    return figure


def _with_fastest(
    result: xr.Dataset, ds: xr.Dataset, probability: float, axes: list[str | None]
) -> xr.Dataset:
    """Add the index of the `fastest` solver that reaches `probability`, or NaN."""
    if result.attrs["kind"] != "probability" or not 0 < probability <= 1:
        raise InputError("the map of the fastest needs a metric such as success, and a probability")
    if "seconds" not in ds:
        raise InputError("this sweep holds no run times; add seconds to its metrics")
    times = in_spec_order(quantiles(ds, "seconds"))
    for name in filter(None, axes):
        times = as_axis(times, name)
    result = result if "solver" in result.dims else result.expand_dims("solver")
    cost = times["value"].drop_vars("quantile").broadcast_like(result["mean"])
    cost = cost.where(result["mean"] >= probability).fillna(np.inf)
    return result.assign(fastest=cost.argmin("solver").where(cost.min("solver") < np.inf))


def _arrange(result: xr.Dataset, layout: Layout, width: float | None) -> tuple[Figure, Panels]:
    sizes = [result.sizes[dim] for dim in layout.facets]
    count = prod(sizes)
    in_rows = len(sizes) > 1 and 1 < sizes[-1] <= 4
    columns = sizes[-1] if in_rows else count if count <= 3 else min(4, ceil(sqrt(count)))
    columns = min(columns, max(1, int((width or style.PAGE) / 1.6)))
    figure, axes = style.panels(count, columns, width, sharex=True, sharey=True)
    places = [dict(zip(layout.facets, place, strict=True)) for place in product(*map(range, sizes))]
    panels = [(ax, result.isel(place)) for ax, place in zip(axes, places, strict=True)]
    titles = [
        [style.describe(dim, part[dim].item()) for dim in layout.facets] for _, part in panels
    ]
    room = figure.get_figwidth() / columns - 0.3
    fits = all(style.inches(",  ".join(words)) < room for words in titles)
    if not fits:
        figure.set_figheight(
            figure.get_figheight() + 0.15 * (len(sizes) - 1) * ceil(count / columns)
        )
    # Ticks are slow to measure, and the panels share them, so one panel in each row and column
    # sets the margins. A title needs no measuring if the axis's power of ten is out of its way.
    rows = ceil(count / columns)
    diagonal = {(max(rows - 1 - k, 0), min(k, columns - 1)) for k in range(max(rows, columns))}
    for k, (ax, words) in enumerate(zip(axes, titles, strict=True)):
        ax.set_title((",  " if fits else "\n").join(words), y=1)
        ax.yaxis.get_offset_text().set_horizontalalignment("right")
        ax.tick_params(labelbottom=True)
        ax.tick_params("y", which="minor", left=not k % columns)
        for part in (ax.xaxis, ax.yaxis, *ax.spines.values()):
            part.set_in_layout(divmod(k, columns) in diagonal)
    return figure, panels


def _curves(
    figure: Figure, panels: Panels, result: xr.Dataset, layout: Layout, spread: marks.Spread
) -> Legend:
    hues = result[layout.hue].values if layout.hue else np.array([""])
    shades, places, legend = _shades(hues), list(range(len(hues))), Legend()
    for ax, part in panels:
        part = part.assign(asked=asked(part))
        if layout.hue in ("solver", None) and "solver" in part.coords and layout.x != "solver":
            places = style.solver_places(np.ravel(part["solver"]).tolist(), part.attrs)
        for index, value in enumerate(hues):
            look = {"color": shades.to_rgba(value)} if shades else style.series_style(places[index])
            curve = part.isel({layout.hue: index}) if layout.hue else part
            grid = curve[layout.x].values
            if grid.dtype.kind not in "iuf":
                grid = np.arange(len(grid)) + 0.4 * ((index + 0.5) / len(hues) - 0.5)
                look = {"marker": "o"} | look | {"linestyle": "none"}
            # A curve goes straight past the points that nobody asked for.
            if not (kept := curve["asked"].values).all():
                grid, curve = grid[kept], curve.isel({layout.x: kept})
            line = marks.draw_curve(ax, grid, curve, spread, **look)
            if layout.hue and not shades:
                legend[style.describe(layout.hue, value)] = line
    if shades:
        figure.colorbar(shades, ax=[ax for ax, _ in panels], label=style.axis_label(layout.hue))
    return legend


def _shades(hues: Any) -> Any:
    """A colour scale for more numbers than a legend can hold, or else None."""
    if hues.dtype.kind not in "iuf" or len(hues) <= _MOST_NUMBERS_IN_A_LEGEND:
        return None
    norm = LogNorm if hues.min() > 0 and is_geometric(hues) else Normalize
    # The yellow end of viridis is too faint for a line on white.
    shades = ListedColormap(mpl.colormaps["viridis"](np.linspace(0, 0.9, 256)))
    return ScalarMappable(norm(hues.min(), hues.max()), shades)


def _label_curves(
    panels: Panels, result: xr.Dataset, layout: Layout, label: str, log: bool | None
) -> None:
    for ax, _ in panels:
        style.grid_scale(ax, "x", result[layout.x].values)
        ax.set_xlabel("" if layout.x == "solver" else style.axis_label(layout.x))
        ax.set_ylabel(label)
    style.value_scale(panels[0][0], centre(result).values, log)
    if result.attrs["kind"] == "probability" and not log:
        panels[0][0].set_ylim(-0.03, 1.03)


def _heat_maps(
    figure: Figure, panels: Panels, result: xr.Dataset, layout: Layout, label: str, log: bool | None
) -> Legend:
    assert layout.y is not None
    values, is_share = centre(result).values, result.attrs["kind"] == "probability"
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.array([0.0, 1.0])
    low, high = (0, 1) if is_share else (values.min(), values.max())
    norm = Normalize(low, high)
    if high > 0 and (log or (log is None and high > 30 * low)):
        floor = values[values > 1e-10 * high].min(initial=high / 10)
        norm = SymLogNorm(floor, vmin=0, vmax=high) if low < floor else LogNorm(low, high)
    for ax, part in panels:
        if (odd := (part["count"] > 0) & ~np.isfinite(centre(part))).any():
            grey = ListedColormap(["0.8"])
            marks.draw_heat_map(ax, odd.where(odd), layout.x, layout.y, cmap=grey)
        mesh = marks.draw_heat_map(ax, centre(part), layout.x, layout.y, norm=norm, cmap="viridis")
        if is_share:
            marks.draw_half_contour(ax, centre(part), layout.x, layout.y)
    figure.colorbar(mesh, ax=[ax for ax, _ in panels], label=label, aspect=30)
    return {}


def _solver_maps(panels: Panels, result: xr.Dataset, layout: Layout) -> Legend:
    assert layout.y is not None
    labels = result["solver"].values.tolist()
    colours = [style.series_style(k)["color"] for k in style.solver_places(labels, result.attrs)]
    scale = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(labels) - 0.5}
    for ax, part in panels:
        marks.draw_heat_map(ax, part["fastest"], layout.x, layout.y, **scale)
    winners = [k for k in range(len(labels)) if (result["fastest"] == k).any()]
    return {style.plain(labels[k]): Patch(color=colours[k]) for k in winners}


def _theory(panels: Panels, spec: Mapping[str, Any], layout: Layout, vertical: str) -> Legend:
    look: dict[str, Any] = {"color": "0.45", "linewidth": 2.2, "alpha": 0.6, "zorder": 1.5}
    if layout.y:
        look = {"color": "#FF5FA2", "linewidth": 1.2, "path_effects": marks.RIMMED}
    legend = Legend()
    for ax, part in panels:
        limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
        for label, (x, y) in transition_curves(spec, part, layout.x, vertical).items():
            # On a map it is dashed, so that the measured line shows through.
            dashes = style.series_style([*legend, label].index(label) + bool(layout.y))["linestyle"]
            (legend[label],) = ax.plot(x, y, linestyle=dashes, **look)
            if not layout.y:  # make room for the stretch that lies beside the measured curves
                beside = np.append(y[x == x.clip(*limits["xlim"])], limits["ylim"])
                limits["ylim"] = beside.min(), beside.max()
        ax.set(**limits)
    return legend


def _add_legend(figure: Figure, legend: Legend) -> None:
    if not legend:
        return
    widest = 0.5 + 0.85 * max(map(style.inches, legend))
    rows = ceil(len(legend) / max(1, int(figure.get_figwidth() / widest)))
    columns = ceil(len(legend) / rows)
    # Matplotlib fills a legend column by column, and people read it row by row.
    labels = [label for column in range(columns) for label in list(legend)[column::columns]]
    figure.set_figheight(figure.get_figheight() + 0.17 * rows)
    spacing = {"columnspacing": 1.0, "handlelength": 2.6, "handletextpad": 0.5, "labelspacing": 0.3}
    handles = [legend[label] for label in labels]
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, **spacing)


def _key(result: xr.Dataset, layout: Layout) -> Iterator[str]:
    """What the marks that are in this picture mean."""
    values = centre(result).where(result["count"] > 0, 0)
    if layout.y:
        if result.attrs["kind"] == "probability":
            yield "White line: 50%."
        if not np.isfinite(values).all():
            yield "Grey: no finite value."
        if not result["count"].all():
            yield "Blank: no trials."
        return
    if values.isnull().any():
        if "median" in result:
            yield "Hollow markers: the median, where some trials never recovered."
            values = values.fillna(result["median"])
        else:
            yield f"Gaps: no {'crossing within the grid' if 'crossing' in result else 'value'}."
    if (values == np.inf).any():
        yield "Crosses on the top edge: infinite (diverged, failed or unrecovered)."
    if (values == -np.inf).any():
        yield "Crosses on the bottom edge: −∞."
