"""Best subset, forward stepwise, the lasso and the relaxed lasso, tuned on validation rows."""

from collections.abc import Iterator

import xarray as xr
from matplotlib.figure import Figure

from sparsesweep.pipeline import difference, summarize, tune
from sparsesweep.pipeline.analysis.plots import marks, style
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies.study import Drawing, Study, Sweeps
from sparsesweep.workflows.studies.verdicts import below, interval, judge, near

NAMES = {
    "best_subset": "best subset",
    "ols": "forward stepwise",
    "lasso": "lasso",
    "relaxed_lasso": "relaxed lasso",
}
ERROR = "relative_test_error"
CLOSE = 0.01  #: a gap in that error which counts as none: 1% of the noise's variance


def _tuned(sweeps: Sweeps) -> xr.Dataset:
    return tune(sweeps["selection"].ds, "validation_error").load()


def draw(sweeps: Sweeps) -> Figure:
    ds, labels = _tuned(sweeps), ["mean relative test error", "mean number of non-zeros"]
    results = [summarize(ds, metric) for metric in (ERROR, "support_size")]
    figure, axes = style.panels(2)
    for ax, result, label in zip(axes, results, labels, strict=True):
        for index, (solver, name) in enumerate(NAMES.items()):
            look = style.series_style(index)
            marks.draw_curve(ax, ds.population_snr, result.sel(solver=solver), label=name, **look)
        style.log_axes(ax, "x")
        ax.set(xlabel="SNR", ylabel=label)
    axes[1].axhline(ds.s_star.item(), color="0.3", ls=":", lw=0.9)
    axes[1].legend()
    marks.add_footnote(figure, results)
    return figure


def _at(gap: xr.Dataset) -> str:
    return f"{interval(gap, digits=2)} at SNR {gap.population_snr.item():g}"


def claims(sweeps: Sweeps) -> Iterator[Finding]:
    ds = _tuned(sweeps)
    gap = difference(ds, ERROR, "best_subset", "lasso")
    low, high = (gap.isel(population_snr=end) for end in (0, -1))
    yield Finding(
        "Best subset predicts better than the lasso at high SNR, and worse at low.",
        f"Its relative test error, less the lasso's, is {_at(high)} and {_at(low)}",
        judge([high.ci_high < 0, low.ci_low > 0], [high.ci_low > 0, low.ci_high < 0]),
    )
    gap = difference(ds, ERROR, "ols", "best_subset")
    yield Finding(
        "Forward stepwise is close to best subset.",
        f"With ±{CLOSE} allowed, the widest gap is {_at(gap.isel(abs(gap['mean']).argmax(...)))}",
        near(gap, 0, CLOSE),
    )
    rivals = [name for name in NAMES if name != "relaxed_lasso"]
    gaps = xr.concat([difference(ds, ERROR, "relaxed_lasso", name) for name in rivals], "rival")
    worst = gaps["mean"].argmax(...)
    yield Finding(
        "The relaxed lasso is the best overall: at every SNR it is ahead, or close to the best.",
        f"With {CLOSE} allowed, its error less another's is at most {_at(gaps.isel(worst))}",
        below(gaps, CLOSE),
    )


SELECTION = Study(
    "Best subset, forward stepwise and the lasso",
    {"selection": 30},
    {
        "selection": Drawing(
            draw,
            "Hastie, Tibshirani and Tibshirani's low setting: n = 100, d = 10, the first 5 entries "
            "equal to 1, and Σᵢⱼ = 0.35^|i−j|. Each trial is tuned on 100 further rows.",
        )
    },
    claims,
)
