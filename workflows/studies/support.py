"""Support recovery against the smallest entry and the number of rows, and what follows from it."""

from collections.abc import Iterator

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsesweep.pipeline import quantiles, summarize, threshold
from sparsesweep.pipeline.analysis.plots import marks, style
from sparsesweep.pipeline.analysis.results import centre
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.solvers.results import Outcome
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies.study import Drawing, Study, Sweeps
from sparsesweep.workflows.studies.verdicts import bound, constants, interval, judge

LEVEL = 20  #: 2s*
PROBABILITY = 0.9
ROWS = 800  #: where each step's drop is drawn


class Measured:
    """All against n. The rows are N(0, I), so ρ⁺₁ and ρ⁻ₛ are taken at their limit, n."""

    def __init__(self, sweeps: Sweeps) -> None:
        ds = sweeps["support"].ds.squeeze("solver")
        self.recovery = summarize(ds.sel(s=LEVEL), "recovered")
        self.needed = threshold(ds.sel(s=LEVEL), "recovered", "amplitude", PROBABILITY)
        self.needed_rate = np.sqrt(ds.sigma2 / ds.n)
        # The other two claims assume an |x̄min| that just suffices.
        reached = ds.amplitude >= self.needed.threshold.drop_vars("s")
        enough = ds.isel(amplitude=reached.argmax("amplitude"))
        self.linf = summarize(enough.sel(s=LEVEL), "linf_error")
        self.linf_rate = np.sqrt(ds.sigma2 * np.log(LEVEL) / ds.n)
        # The drop from s to s + 1, in units of σ² log d.
        drop = -enough.train_loss.diff("s", label="lower") * ds.n / (ds.sigma2 * np.log(ds.d))
        missing = ~(enough.s_hat <= drop.s)
        smallest = enough.assign(drop=drop.where(missing).min("s"))
        self.smallest_drop = quantiles(smallest, "drop", 0.05)
        steps = enough.assign(drop=drop).sel(n=ROWS, s=drop.s)
        self.drops = [
            quantiles(steps.assign(outcome=steps.outcome.where(kept, Outcome.IMPOSSIBLE)), "drop")
            for kept in (missing.sel(n=ROWS), ~missing.sel(n=ROWS))
        ]


def draw(sweeps: Sweeps) -> Figure:
    found = Measured(sweeps)
    figure, axes = style.panels(4, 2)
    _recovery(axes[0], found.recovery)
    _against_n(axes[1], found.needed, found.needed_rate, r"$\sigma / \sqrt{n}$")
    axes[1].set_ylabel(rf"$|\bar{{x}}_{{\min}}|$ for {PROBABILITY:.0%} recovery")
    _against_n(axes[2], found.linf, found.linf_rate, r"$\sigma \sqrt{\log(s) / n}$")
    axes[2].set_ylabel(f"mean {METRICS['linf_error'].label}")
    _drops(axes[3], found.drops)
    for ax, letter in zip(axes, "abcd", strict=True):
        ax.set_title(f"({letter})", loc="left")
        ax.legend(fontsize=8, handlelength=1.5, labelspacing=0.3)
    key = "Bands: 95% intervals; in (c), ± one standard error of the mean."
    marks.add_footnote(figure, [found.recovery], [key], spread=None)
    return figure


def _recovery(ax: Axes, result: xr.Dataset) -> None:
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.9, result.sizes["n"]))
    for n, colour in zip(result.n.values, colours, strict=True):
        marks.draw_curve(ax, result.amplitude, result.sel(n=n), color=colour, label=f"$n$ = {n}")
    style.log_axes(ax, "x")
    ax.set(xlabel=r"$|\bar{x}_{\min}|$", ylabel=METRICS["recovered"].label, xlim=(0.014, 1.6))


def _against_n(ax: Axes, result: xr.Dataset, rate: xr.DataArray, label: str) -> None:
    marks.draw_curve(ax, result.n, result, label="measured", **style.series_style(0))
    constant = float((centre(result) / rate).max())
    ax.plot(rate.n, constant * rate, "--", color="0.3", lw=0.9, label=f"{constant:.2g} × {label}")
    style.log_axes(ax, "xy")
    ax.set_xlabel("$n$")


def _drops(ax: Axes, drops: list[xr.Dataset]) -> None:
    for index, label in enumerate(["a true column is missing", "all are in"]):
        marks.draw_curve(ax, drops[index].s, drops[index], label=label, **style.series_style(index))
    ax.axhline(1, color="0.3", linestyle="--", linewidth=0.9)
    style.grid_scale(ax, "x", drops[0].s)
    ax.set(xlabel="columns picked before the step", ylim=(0, None))
    ax.set_ylabel(r"median drop in loss / $\sigma^2 \log d$")


def claims(sweeps: Sweeps) -> Iterator[Finding]:
    found = Measured(sweeps)
    n = found.recovery.n.values
    span = f"n from {n[0]} to {n[-1]} (one matrix for each)"
    largest = found.recovery.isel(amplitude=-1)
    worst = largest.sel(n=largest["mean"].idxmin())
    yield Finding(
        "If |x̄min| is large enough beside the noise, OMP's support holds the true one with high "
        "probability, after a modest multiple of s* steps.",
        f"At |x̄min| = σ and s = 2s*, the least probability for {span} is {interval(worst)}",
        judge(largest.ci_low > PROBABILITY, largest.ci_high < PROBABILITY),
    )
    yield bound(
        "The |x̄min| that this needs shrinks as σ/√n.",
        constants(found.needed, found.needed_rate, "threshold"),
        f"For {PROBABILITY:.0%} recovery, and {span}",
    )
    yield bound(
        "While a true column is missing, each step lowers ‖Ax̂ − y‖² by at least a multiple of "
        "σ² log d.",
        constants(found.smallest_drop, 1, "value"),
        f"The 5% quantile of a trial's smallest such drop, at that |x̄min|, for {span}",
        upper=False,
    )
    yield bound(
        "The error ‖x̂ − x̄‖∞ is then at most of order σ√(log s / ρ⁻ₛ).",
        constants(found.linf, found.linf_rate),
        f"With ρ⁻ₛ taken as n, for {span}",
    )


SUPPORT = Study(
    "Support recovery, and the error in each entry",
    {"support": 100},
    {
        "support": Drawing(
            draw,
            "OMP at s = 2s* on one Gaussian matrix for each n, with d = 200, s* = 10 and σ = 1. "
            "(c) and (d) are at the first |x̄min| on the grid that reaches the curve in (b); "
            f"(d) has n = {ROWS}, and the loss is ‖Ax̂ − y‖².",
        )
    },
    claims,
)
