"""A design on which penalised solvers predict at the slow rate, and the best subset at the fast."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from sparsesweep.pipeline import summarize, tune
from sparsesweep.pipeline.analysis.plots import marks, style
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies.study import Drawing, Study, Sweeps
from sparsesweep.workflows.studies.verdicts import bound, constants


def _errors(sweeps: Sweeps) -> xr.Dataset:
    """At each trial's best level, with the two rates as `slow` and `fast`."""
    ds = sweeps["slow_rate"].ds
    errors = summarize(tune(ds, "prediction_error"), "prediction_error")
    return errors.assign(slow=ds.n**-0.5, fast=ds.sigma2 * ds.s_star * np.log(ds.d) / ds.n)


def draw(sweeps: Sweeps) -> Figure:
    errors = _errors(sweeps)
    figure, (ax,) = style.panels(1)
    for index, name in enumerate(["lasso", "mcp", "best_subset"]):
        look = style.series_style(index)
        marks.draw_curve(ax, errors.n, errors.sel(solver=name), label=name, **look)
    for rate, dashes, label in [
        (errors.slow, "--", r"$1 / \sqrt{n}$"),
        (errors.fast, ":", r"$\sigma^2 s^* \log(d) / n$"),
    ]:
        ax.plot(errors.n, rate, dashes, color="0.3", lw=0.9, label=label)
    style.log_axes(ax, "xy")
    ax.set(xlabel="$n = d$", ylabel=f"mean {METRICS['prediction_error'].label}")
    ax.legend(fontsize=8, labelspacing=0.2)
    marks.add_footnote(figure, [errors])
    return figure


def claims(sweeps: Sweeps) -> Iterator[Finding]:
    errors = _errors(sweeps)
    span = f"n from {errors.n[0].item()} to {errors.n[-1].item()}"
    for name in ("lasso", "mcp"):
        yield bound(
            f"On this design the prediction error of {name} is at least of order 1/√n, even at "
            "each trial's best level up to 32.",
            constants(errors.sel(solver=name), errors.slow),
            span,
            upper=False,
        )
    yield bound(
        "That of the best pair of columns is at most of order σ² s* log(d)/n.",
        constants(errors.sel(solver="best_subset"), errors.fast),
        span,
    )


SLOW_RATE = Study(
    "A design on which penalised solvers are slow",
    {"slow_rate": 20},
    {
        "slow_rate": Drawing(
            draw,
            "The columns come in pairs that nearly cancel, x̄ = (0.5, 0.5, 0, …) and σ = 1. The "
            "penalised solvers get each trial's best level of 0, 1, 2, 4, …, 32. No constant is "
            "fitted. The idea is Zhang, Wainwright and Jordan's; the matrix may not be theirs.",
        )
    },
    claims,
)
