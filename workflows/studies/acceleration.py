"""Accelerated against plain IHT."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from sparsesweep import solvers
from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline import difference, summarize
from sparsesweep.pipeline.analysis.plots import marks, style
from sparsesweep.solvers.results import Outcome
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies.study import Drawing, Study, Sweep, Sweeps
from sparsesweep.workflows.studies.verdicts import always, interval, judge, share, side, tally

NAMES = {"iht": "plain", "accelerated_iht": "accelerated"}
#: The level, iterations and number of seeds at which the loss is followed step by step.
LEVEL, STEPS, REPLAYS = 30, 10_000, 8


def _runs(sweep: Sweep) -> list[xr.Dataset]:
    """The trials on a budget, then those run to convergence, with ‖Ax̂ − y‖ as `residual`."""
    ds = sweep.ds.assign(residual=np.sqrt(sweep.ds.n * sweep.ds.train_loss))
    return [
        ds.sel(solver=[f"{name}(max_iter={budget:.0f})" for name in NAMES]).assign_coords(
            solver=list(NAMES.values())
        )
        for budget in np.unique(ds.max_iter)
    ]


def _losses(sweep: Sweep, seed: int) -> list[Floats]:
    """‖Ax − y‖ after each iteration of each solver, on one replayed problem."""
    trial = sweep.replay(seed=seed, solver="iht(max_iter=100)", s=LEVEL)
    options = {"step": "spectral", "max_iter": STEPS, "history": True}
    fits = [getattr(solvers, name)(trial["A"], trial["y"], LEVEL, **options) for name in NAMES]
    return [np.sqrt(fit.losses) for fit in fits]


def _noise_norm(ds: xr.Dataset) -> float:
    return float(np.sqrt(ds.n * ds.sigma2))


def draw(sweeps: Sweeps) -> Figure:
    sweep = sweeps["acceleration"]
    figure, axes = style.panels(4, 2)
    results = [summarize(run, "residual") for run in _runs(sweep)]
    for index, (name, losses) in enumerate(zip(NAMES.values(), _losses(sweep, 0), strict=True)):
        for ax, result in zip(axes, results, strict=False):
            look = style.series_style(index)
            marks.draw_curve(ax, result.s, result.sel(solver=name), label=name, **look)
        steps = np.arange(1, len(losses) + 1)
        axes[2].plot(steps, losses, color=style.COLOURS[index])
        axes[3].plot(steps, np.abs(losses - losses[-1]), color=style.COLOURS[index], lw=0.9)
    for ax in axes[:3]:
        ax.axhline(_noise_norm(sweep.ds), color="0.4", ls="--", lw=0.8, label=r"$\sigma\sqrt{n}$")
        ax.set(xlabel=style.axis_label("s"), ylabel=r"$\|A\hat{x} - y\|$", ylim=(0, None))
    axes[0].legend()
    axes[1].sharey(axes[0])
    axes[2].set(xscale="log", xlabel="iteration")
    axes[3].set(xscale="log", yscale="log", xlabel="iteration", ylim=(1e-6, 2e2))
    axes[3].set_ylabel("distance from the last error")
    titles = ["after 100 iterations", "at convergence", f"one trial at $s$ = {LEVEL}", "the same"]
    for ax, letter, title in zip(axes, "abcd", titles, strict=True):
        ax.set_title(f"({letter}) {title}", loc="left")
    marks.add_footnote(figure, results)
    return figure


def claims(sweeps: Sweeps) -> Iterator[Finding]:
    sweep = sweeps["acceleration"]
    early, late = _runs(sweep)
    # A few runs that end far from the rest carry the mean gap, so seeds are counted instead.
    gap = difference(late, "train_loss", "accelerated", "plain")
    yield Finding(
        "At convergence, accelerated IHT has a lower error ‖Ax̂ − y‖ than plain IHT at every level.",
        f"{_shares(gap)}; {tally(late.outcome == Outcome.CONVERGED)} runs converged",
        judge((gap.first_wins_low > 0.5).all(), gap.first_wins_high < 0.5),
    )
    # A run that never gets there counts as one level later than the last.
    reached = late.s.where(late.residual < _noise_norm(late), late.s[-1] + 1).min("s")
    sooner = difference(late.assign(reached=reached), "reached", "accelerated", "plain")
    first, second = side(sooner, "first_lower"), side(sooner, "second_lower")
    yield Finding(
        "Its error dips under the norm of the noise at a smaller level.",
        f"It does so on {interval(first, digits=2)} of the seeds, and plain IHT on "
        f"{interval(second, digits=2)}",
        judge(first.ci_low > second.ci_high, second.ci_low > first.ci_high),
    )
    gap = difference(early, "train_loss", "accelerated", "plain")
    yield Finding(
        "It converges faster.",
        f"{_shares(gap)}, after 100 iterations",
        judge(gap.first_wins_low > 0.5, gap.first_wins_high < 0.5),
    )
    seeds = range(min(REPLAYS, sweep.ds.sizes["seed"]))
    rises = np.array(
        [[(np.diff(run) > 1e-9 * run[1:]).any() for run in _losses(sweep, seed)] for seed in seeds]
    )
    yield Finding(
        "Its error oscillates, as under Nesterov's method for convex problems.",
        f"At s = {LEVEL} the error rises at some step in {share(rises[:, 1])} replayed runs; "
        f"for plain IHT, in {tally(rises[:, 0])}",
        always(rises[:, 1]),
    )


def _shares(gap: xr.Dataset) -> str:
    wins = side(gap, "first_wins")
    levels = dict.fromkeys(x.item() for x in (wins["mean"].idxmin("s"), wins["mean"].idxmax("s")))
    least, *most = (f"{interval(wins.sel(s=s), digits=2)} at s = {s:g}" for s in levels)
    span = f"runs from {least} to {most[0]}" if most else f"is at least {least}"
    return f"The share of seeds on which its error is lower {span}"


ACCELERATION = Study(
    "Accelerated against plain IHT",
    {"acceleration": 4},
    {
        "acceleration": Drawing(
            draw,
            "n = 500, d = 1000, Σᵢⱼ = 0.9^|i−j|, 15 entries of ±1, σ² = 1, and a step of 1/λmax. "
            "The source does not give its setting.",
        )
    },
    claims,
)
