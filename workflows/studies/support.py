"""Support recovery against the smallest entry and the number of rows, and what follows from it."""

from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from sparsesweep.pipeline import quantiles, summarize, threshold
from sparsesweep.pipeline.analysis.plots import marks, style
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies.study import Drawing, Study, Sweeps
from sparsesweep.workflows.studies.verdicts import bound, constants, interval, judge

LEVEL = 20  #: 2s*
PROBABILITY = 0.9


class Measured:
    """All against n. The rows are N(0, I), so ρ⁺₁ and ρ⁻ₛ are taken at their limit, n."""

    def __init__(self, sweeps: Sweeps) -> None:
        ds = sweeps["support"].ds.squeeze("solver")
        self.recovery = summarize(ds.sel(s=LEVEL), "recovered")
        self.needed = threshold(ds.sel(s=LEVEL), "recovered", "amplitude", PROBABILITY)
        self.needed_rate = np.sqrt(ds.sigma2 / ds.n)
        # The other two claims assume an |x̄min| that just suffices.
        enough = ds.sel(
            amplitude=ds.amplitude.where(ds.amplitude >= self.needed.threshold).min("amplitude")
        )
        self.linf = summarize(enough.sel(s=LEVEL), "linf_error")
        self.linf_rate = np.sqrt(ds.sigma2 * np.log(LEVEL) / ds.n)
        # The drop from s to s + 1, in units of σ² log d.
        drop = -enough.train_loss.diff("s", label="lower") * ds.n / (ds.sigma2 * np.log(ds.d))
        missing = ~(enough.s_hat <= drop.s)
        self.drops = {
            label: quantiles(enough.assign(signal_norm=values), "signal_norm", q)
            for label, values, q in [
                ("missing", drop.where(missing).min("s"), 0.05),
                ("last", drop.isel(s=-1), 0.5),
            ]
        }


def draw(sweeps: Sweeps) -> Figure:
    found = Measured(sweeps)
    figure, (curves, needed, linf, drops) = style.panels(4, 2)
    n = found.recovery.n.values
    for rows, colour in zip(n, mpl.colormaps["viridis"](np.linspace(0, 0.9, len(n))), strict=True):
        curve = found.recovery.sel(n=rows)
        marks.draw_curve(curves, curve.amplitude, curve, color=colour, label=f"$n$ = {rows}")
    curves.set(
        xlabel=r"$|\bar{x}_{\min}|$", ylabel=r"$P(\hat{S} \supseteq S^*)$", xlim=(0.013, 2.5)
    )
    against_n: list[Any] = [
        (needed, found.needed.rename(threshold="mean"), found.needed_rate, r"$\sigma / \sqrt{n}$"),
        (linf, found.linf, found.linf_rate, r"$\sigma \sqrt{\log s / n}$"),
    ]
    for ax, result, rate, label in against_n:
        marks.draw_curve(ax, n, result, label="measured", **marks.series_style(0))
        constant = float((result["mean"] / rate).max())
        ax.plot(n, constant * rate, "--", color="0.3", lw=0.9, label=f"{constant:.2g} × {label}")
        ax.set(xlabel="$n$", yscale="log")
    needed.set_ylabel(rf"$|\bar{{x}}_{{\min}}|$ for {100 * PROBABILITY:g}% recovery")
    linf.set_ylabel(r"mean $\|\hat{x} - \bar{x}\|_\infty$")
    words = ["smallest while a true column is missing (5% quantile)", "at the last step (median)"]
    for index, (result, label) in enumerate(zip(found.drops.values(), words, strict=True)):
        marks.draw_curve(drops, n, result, label=label, **marks.series_style(index))
    drops.set(
        xlabel="$n$", ylabel=r"drop in $\|A\hat{x} - y\|^2$, over $\sigma^2 \log d$", ylim=(0, 2)
    )
    for ax, letter in zip((curves, needed, linf, drops), "abcd", strict=True):
        ax.set_xscale("log")
        ax.set_title(f"({letter})", loc="left")
        ax.legend(fontsize=8, handlelength=1.5, labelspacing=0.3)
    marks.add_footnote(figure, [marks.count_note(found.recovery), "Bands: 95%."])
    return figure


def claims(sweeps: Sweeps) -> Iterator[Finding]:
    found = Measured(sweeps)
    n = found.recovery.n.values
    span = f"n from {n[0]} to {n[-1]}"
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
        constants(found.drops["missing"], 1, "value"),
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
            "(c) and (d) are at the first |x̄min| on the grid that reaches the curve in (b).",
        )
    },
    claims,
)
