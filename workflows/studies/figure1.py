"""Figure 1 of Somani, Gupta, Jain and Netrapalli (NeurIPS 2018), and what is said about it."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsesweep.pipeline import summarize
from sparsesweep.pipeline.analysis.plots import marks, style
from sparsesweep.pipeline.analysis.theory import kappa_tilde
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies.study import Drawing, Study, Sweeps
from sparsesweep.workflows.studies.verdicts import always, below, interval, judge, near, tally

# Model-read from the paper's images, and good to about READING_ERROR.
PUBLISHED_A = xr.DataArray(
    [[30, 39, 41, 40, 41, 43], [28, 35, 43, 49, 52, 55]],
    coords={"sigma2": [0.5, 1], "kappa": [5, 10, 20, 30, 40, 50]},
)
PUBLISHED_B = xr.DataArray(
    [78, 48, 38.5, 42, 70, 77, 85, 85.5], coords={"sigma2": [0.012, 0.1, 0.27, 1, 4, 10, 100, 240]}
)
READING_ERROR = 6
EPSILON_B = 0.6


def curves_a(ds: xr.Dataset) -> xr.Dataset:
    """The summary of ŝ, with the mean over trials of κ̃ at level ŝ as `kappa`."""
    ds = ds.squeeze("solver")
    sizes = {"d": ds.d.item(), "s_star": ds.s_star.item()}
    levels = xr.DataArray(np.arange(1, ds.d.item() + 1), dims="level")
    table = xr.apply_ufunc(kappa_tilde, ds.epsilon, levels, kwargs=sizes)
    return summarize(ds, "s_hat").assign(
        kappa=table.isel(level=ds.s_hat.astype(int) - 1).mean("seed")
    )


def stated_limit(ds: xr.Dataset) -> float:
    return float(ds.s_star * ds.d / (ds.s_star + 1))


def panel_a(ax: Axes, sweeps: Sweeps) -> xr.Dataset:
    curves = curves_a(sweeps["figure1a"].ds)
    for index, sigma2 in enumerate(curves.sigma2.values):
        curve, colour = curves.sel(sigma2=sigma2), style.COLOURS[index]
        marks.draw_curve(
            ax, curve.kappa, curve, color=colour, label=style.describe("sigma2", sigma2)
        )
        if sigma2 == 0:
            # The curve jumps: no trial lies between its two branches.
            ax.lines[-1].set(linestyle=":", marker="o", markersize=2, markevery=1, linewidth=0.9)
        else:
            _published(ax, PUBLISHED_A.kappa, PUBLISHED_A.sel(sigma2=sigma2), colour)
    _published(ax, [], [], "0.3", label="published")
    ax.set(xlim=(0, 55), xlabel=r"$\tilde{\kappa}$ at full recovery")
    _finish(ax, sweeps["figure1a"].ds, "(a)")
    return curves


def panel_b(ax: Axes, sweeps: Sweeps) -> xr.Dataset:
    ds = sweeps["figure1b"].ds.squeeze("solver").sel(epsilon=EPSILON_B, sigma2=slice(1e-3, 1e3))
    curve = summarize(ds, "s_hat")
    marks.draw_curve(ax, curve.sigma2, curve, label=style.describe("epsilon", EPSILON_B))
    _published(ax, PUBLISHED_B.sigma2, PUBLISHED_B, style.COLOURS[0], label="published")
    ax.set(xscale="log", xlabel=r"noise variance $\sigma^2$")
    _finish(ax, ds, "(b)", r"$s^{\ast} d / (s^{\ast} + 1)$")
    return curve


def _published(ax: Axes, x: object, y: object, colour: str, label: str = "") -> None:
    ax.plot(np.asarray(x), np.asarray(y), "D", color=colour, mfc="white", ms=4, label=label)


def _finish(ax: Axes, ds: xr.Dataset, title: str, limit_label: str = "") -> None:
    ax.axhline(stated_limit(ds), color="0.4", linestyle="--", linewidth=0.8, label=limit_label)
    ax.set(ylim=(0, 104), ylabel=r"mean $\hat{s}$")
    ax.set_title(title, loc="left")
    ax.legend(loc="lower right", ncols=1 if limit_label else 2, columnspacing=1, labelspacing=0.3)


def draw(panels: list[Callable[[Axes, Sweeps], xr.Dataset]], sweeps: Sweeps) -> Figure:
    figure, axes = style.panels(len(panels))
    results = [panel(ax, sweeps) for panel, ax in zip(panels, axes, strict=True)]
    marks.add_footnote(figure, results)
    return figure


def claims_a(sweeps: Sweeps) -> Iterator[Finding]:
    ds = sweeps["figure1a"].ds.squeeze("solver")
    quiet, boundary = ds.s_hat.sel(sigma2=0), 1 - 1 / ds.s_star.item()
    expected = xr.where(ds.epsilon < boundary, ds.d, ds.s_star)  # type: ignore[no-untyped-call]
    sharp = (quiet == expected).all("seed")
    yield Finding(
        "Without noise there is a sharp threshold: OMP needs all d steps for ε < 1 − 1/s*, and "
        "just s* from there up.",
        f"True at {tally(sharp)} values of ε, in every trial",
        always(sharp),
    )
    curves = curves_a(sweeps["figure1a"].ds)
    ours = curves.sel(sigma2=PUBLISHED_A.sigma2).groupby("sigma2").map(_at_published)
    yield _agreement("Figure 1(a) shows mean ŝ against κ̃.", ours, PUBLISHED_A)


def _at_published(curve: xr.Dataset) -> xr.Dataset:
    curve = (
        curve[["mean", "ci_low", "ci_high", "kappa"]].squeeze("sigma2").swap_dims(epsilon="kappa")
    )
    return curve.drop_vars("epsilon").interp(kappa=PUBLISHED_A.kappa).expand_dims("sigma2")


def _agreement(claim: str, ours: xr.Dataset, published: xr.DataArray) -> Finding:
    gap = ours[["mean", "ci_low", "ci_high"]] - published
    worst = gap.isel(abs(gap["mean"]).argmax(...))
    measured = (
        f"The largest gap from the {published.size} model-read values, which are good to "
        f"±{READING_ERROR}, is {interval(worst, digits=2)}"
    )
    return Finding(claim, measured, near(ours, published, READING_ERROR))


def claims_b(sweeps: Sweeps) -> Iterator[Finding]:
    ds = sweeps["figure1b"].ds.squeeze("solver")
    curves = summarize(ds, "s_hat")
    curve, loud = curves.sel(epsilon=EPSILON_B), curves.isel(sigma2=-1)
    ours = curve.sel(sigma2=PUBLISHED_B.sigma2)
    yield _agreement("Figure 1(b) shows mean ŝ against σ².", ours, PUBLISHED_B)

    best, ends = curve.sel(sigma2=curve["mean"].idxmin()), curve.sel(sigma2=[0.012, 240])
    yield Finding(
        "As noise grows from little to much, ŝ first falls and then rises.",
        f"At ε = {EPSILON_B}: {interval(ends.isel(sigma2=0))} at σ² = 0.012, {interval(best)} at "
        f"{best.sigma2.item():g}, and {interval(ends.isel(sigma2=1))} at 240",
        judge(ends.ci_low > best.ci_high, ends.ci_high < best.ci_low),
    )
    noisy, quiet = curves.sel(sigma2=10, epsilon=[EPSILON_B, 0.95]), curves["mean"].sel(sigma2=0)
    yield Finding(
        "On M(ε), noise can only help OMP.",
        ". ".join(
            f"At ε = {e:g}, σ² = 10 takes ŝ from {quiet.sel(epsilon=e).item():g} to "
            + interval(noisy.sel(epsilon=e))
            for e in noisy.epsilon.values
        ),
        below(noisy, quiet),
    )
    yield Finding(
        f"As σ² → ∞, mean ŝ tends to s*·d/(s* + 1) = {stated_limit(ds):.1f}.",
        f"{interval(loud.sel(epsilon=EPSILON_B))} at ε = {EPSILON_B} and σ² = 10⁸ (±1 allowed)",
        near(loud.sel(epsilon=EPSILON_B), stated_limit(ds), 1),
    )
    uniform = float(ds.s_star * (ds.d + 1) / (ds.s_star + 1))
    yield Finding(
        "Under very high noise OMP picks columns uniformly at random.",
        f"Uniform picks give s*(d + 1)/(s* + 1) = {uniform:.1f} (±1 allowed); OMP gives "
        f"{interval(loud.sel(epsilon=1))} at ε = 1, and {interval(loud.sel(epsilon=EPSILON_B))} at "
        f"ε = {EPSILON_B}",
        near(loud.sel(epsilon=[EPSILON_B, 1]), uniform, 1),
    )


CAPTION_A = "The steps that OMP needs on M(ε), against the mean of κ̃ at that level, as ε varies."
CAPTION_B = "The steps that OMP needs on M(0.6), against the noise."
SETTING = " n = 1000, d = 100, s* = 10. Diamonds are model-read from the published figure."
FIGURE_1A = Study(
    "Figure 1(a): recovery against conditioning",
    {"figure1a": 100},
    {"figure1a": Drawing(partial(draw, [panel_a]), CAPTION_A + SETTING)},
    claims_a,
)
FIGURE_1B = Study(
    "Figure 1(b): recovery against noise",
    {"figure1b": 500},
    {"figure1b": Drawing(partial(draw, [panel_b]), CAPTION_B + SETTING)},
    claims_b,
)
