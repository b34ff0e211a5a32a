"""The look of every figure: fonts, colours, symbols, scales, and how one is saved."""

import json
import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from itertools import chain, count
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation, MaxNLocator
from numpy.typing import ArrayLike

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.axes import is_geometric

#: Okabe and Ito's colours, which readers with any common colour blindness can tell apart, and then
#: some of Paul Tol's.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288", "#777777"),
)
MARKERS = "osD^vPX<>*"
DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1.2)))
#: The solvers that ask for each colour. The second colour is left for the user's own.
_USUAL = {
    name: place
    for place, names in enumerate(
        [
            *("omp", "", "iht niht", "lasso basis_pursuit", "htp relaxed_lasso", "ols amp"),
            *("oracle", "cosamp best_subset", "subspace_pursuit scad", "accelerated_iht mcp"),
            "pht fastcan dantzig",
        ]
    )
    for name in names.split()
}
FORMATS = (".png", ".pdf", ".svg")
COLUMN, PAGE = 3.4, 7.0  #: inches: one column of a two-column page, and both
DPI = 240
_SYMBOLS = {
    "n": "$n$",
    "d": "$d$",
    "s": "$s$",
    "s_star": "$s^*$",
    "epsilon": r"$\epsilon$",
    "sigma2": r"$\sigma^2$",
    "snr": "SNR",
    "snr_db": "SNR (dB)",
    "population_snr": "SNR",
    "delta": r"$\delta$",
    "rho": r"$\rho$",
    "condition": r"$\kappa(\Sigma)$",
}
_AXIS_LABELS = {"s": "sparsity level $s$", "delta": r"$\delta = n/d$", "rho": r"$\rho = s^*/n$"}
_SETTINGS: dict[Any, Any] = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "axes.prop_cycle": mpl.rcsetup.cycler(color=COLOURS),
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.minor.pad": 5,  # in line with the labels of the longer ticks
    "ytick.minor.pad": 5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.2,
    "figure.constrained_layout.use": True,
    "savefig.dpi": DPI,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.usetex": False,
}


@contextmanager
def paper_style() -> Iterator[None]:
    """Draw or save within this block, or decorated function. Global settings are left alone."""
    with mpl.rc_context(_SETTINGS):
        yield


class PaperFigure(Figure):
    """It embeds its fonts however it is saved, and a notebook shows it without pyplot."""

    def savefig(self, *args: Any, **options: Any) -> None:
        with paper_style():
            super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        return png(self, dpi=150)


@paper_style()
def panels(
    count: int, columns: int | None = None, width: float | None = None, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, in rows of `columns`: one column of a page wide, or else two."""
    columns = columns or count
    rows, width = -(-count // columns), width or (COLUMN if columns == 1 else PAGE)
    figure = PaperFigure(figsize=(width, rows * (0.5 * width / columns + 0.75) + 0.1))
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def check_format(path: str | PathLike[str]) -> None:
    """Refuse a file name that says no format of ours."""
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a figure's name must end in {', '.join(FORMATS)}")


def save(figure: Figure, path: Path) -> None:
    """Write `figure`, with its fonts embedded."""
    if path.suffix.lower() == ".png":
        path.write_bytes(png(figure))
    else:
        figure.savefig(path)


@paper_style()
def png(figure: Figure, dpi: float = DPI) -> bytes:
    """`figure` as a PNG file. It is drawn once, where `savefig` would draw it twice."""
    file, before = BytesIO(), (figure.dpi, figure.canvas)
    try:
        figure.set_dpi(dpi)
        canvas: Any = FigureCanvasAgg(figure)
        canvas.print_png(file, pil_kwargs={"compress_level": 3})
    finally:
        figure.set_dpi(before[0])
        figure.set_canvas(before[1])
    return file.getvalue()


def series_style(index: int) -> dict[str, Any]:
    """A colour, a marker and a dash, so that curves differ in print too."""
    looks: dict[str, Any] = {"color": COLOURS, "marker": MARKERS, "linestyle": DASHES}
    return {key: values[index % len(values)] for key, values in looks.items()}


def solver_places(labels: list[str], attrs: Mapping[Any, Any]) -> list[int]:
    """Each solver's index for `series_style`, whichever others are shown or are added later.

    A built-in has its usual one in every sweep, unless an earlier solver of the sweep has taken it.
    """
    entries = json.loads(attrs.get("solver_entries", "{}"))
    earlier = json.loads(attrs.get("solver_history", attrs.get("solver_order", "[]")))
    places: dict[str, int] = {}
    for label in dict.fromkeys([*earlier, *labels]):
        wishes = chain([_USUAL.get(entries.get(label, label), 1), 1, 7, 5, 4, 9, 3, 8], count())
        taken = set(places.values())
        places[label] = next(place for place in wishes if place not in taken)
    return [places[label] for label in labels]


def plain(text: object) -> str:
    """A user's text, which Matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def inches(text: str) -> float:
    """About how wide `text` is in a title. A command of mathtext makes one character."""
    return 0.058 * len(re.sub(r"\\[a-z]+", "x", text).replace("$", ""))


def symbol(name: Hashable) -> str:
    return _SYMBOLS.get(str(name), plain(name))


def axis_label(name: Hashable) -> str:
    return _AXIS_LABELS.get(str(name), symbol(name))


def describe(name: Hashable, value: Any) -> str:
    """A legend's or title's words for one value of a coordinate."""
    if name == "solver":
        return plain(value)
    if name == "snr_db":
        return f"SNR = {value:.6g} dB"
    return f"{symbol(name)} = {plain(value) if isinstance(value, str) else format(value, '.6g')}"


def grid_scale(ax: Axes, which: str, grid: ArrayLike) -> None:
    """Make the axis `which` ("x" or "y") one of names, logarithmic or whole, as `grid` is."""
    grid = np.asarray(grid)
    if grid.dtype.kind not in "iuf":
        names = [plain(value) for value in grid]
        long = which == "x" and len("".join(names)) > 24
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if long else {}
        getattr(ax, f"set_{which}ticks")(range(len(grid)), names, **slant)
        getattr(ax, f"set_{which}lim")(-0.5, len(grid) - 0.5)
    elif is_geometric(grid):
        _log_scale(ax, which, grid.astype(float), floor=0)
    elif grid.dtype.kind != "f":
        getattr(ax, f"{which}axis").set_major_locator(
            MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10])
        )


def value_scale(ax: Axes, values: ArrayLike, log: bool | None) -> None:
    """Make the y axis logarithmic if told to, or if left free and `values` span decades."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    if log is False or not (finite > 0).any():
        return
    # An exact fit leaves an error of rounding size, whose decades would crowd out all the others.
    if log or finite.max() > 30 * finite.min():
        _log_scale(ax, "y", finite, floor=1e-10 * finite.max())
        if ax.get_yscale() == "symlog":
            ax.set_ylim(bottom=-0.1 * ax.yaxis.get_transform().linthresh)  # type: ignore[attr-defined]
        elif ax.get_ylim()[0] < finite.min() / 10:  # a band that reaches down to about 0
            ax.set_ylim(finite.min() / 3, finite.max() * 3)


def _log_scale(ax: Axes, which: str, values: Any, floor: float) -> None:
    """A logarithmic axis, with a linear stretch down to 0 if some value is at `floor` or under."""
    if values.min() > floor:
        log_axes(ax, which)
    else:
        start = 10 ** np.floor(np.log10(values[values > floor].min()))
        stretch = max(0.6, np.log10(values.max() / start) / 7)
        getattr(ax, f"set_{which}scale")("symlog", linthresh=start, linscale=stretch)


def log_axes(ax: Axes, which: str) -> None:
    """Make "x", "y" or "xy" logarithmic."""
    for name in which:
        getattr(ax, f"set_{name}scale")("log")
        axis = getattr(ax, f"{name}axis")
        axis.set_major_formatter(_LogLabels())
        axis.set_minor_formatter(_LogLabels())


class _LogLabels(LogFormatterSciNotation):
    """Plain 1, 2, 5 on a short axis, where labels such as 3×10² would run into each other."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        low, high = sorted(self.axis.get_view_interval()) if self.axis else (x, x)
        lead = f"{x:e}"[:3]
        if not (3 < high / low < 150 and low > 1e-4 and high < 1e5):
            return super().__call__(x, pos) if lead == "1.0" or high / low < 150 else ""
        return f"{x:g}" if lead in ("1.0", "2.0", "5.0") else ""
