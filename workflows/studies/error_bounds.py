"""OMP's prediction error beside its upper and lower bounds."""

from collections.abc import Iterator

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsesweep.pipeline import quantiles
from sparsesweep.pipeline.analysis.plots import marks, style
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies import hard_design, rates
from sparsesweep.workflows.studies.study import Drawing, Study, Sweeps
from sparsesweep.workflows.studies.verdicts import always, bound, constants, interval, judge, tally

_RATES = {
    "square": (r"$\tilde{\kappa}^2 \,\log\kappa$ (T. Zhang)", ":"),
    "linear": (r"$\tilde{\kappa} \,\log\kappa$ (Somani et al.)", "--"),
    "lower": (r"$\tilde{\kappa}$ (lower bound)", (0, (6, 1.5, 1, 1.5))),
    "fast": ("fast rate", "-"),
}


def _panel(ax: Axes, errors: xr.Dataset, names: list[str], title: str, x_label: str) -> None:
    """The measured errors, and each rate with the constant that makes it touch the first solver."""
    curves = [errors.sel(solver=v) for v in errors.solver] if errors.solver.ndim else [errors]
    first, kappa = curves[0], errors.kappa
    for curve in curves:
        label = curve.solver.item()
        marks.draw_curve(ax, kappa, curve, label=label, **style.series_style(int(label != "omp")))
    for name in names:
        ratio = first["mean"] / first[name]
        # The fast rate bounds only the exact fit; beside OMP it starts at the easiest point.
        start = name == "fast" and first.solver == "omp"
        constant = float(ratio[0] if start else ratio.min() if name == "lower" else ratio.max())
        label, dashes = _RATES[name]
        label = label.replace(r"\tilde{\kappa}", r"\kappa") if "condition" in first.dims else label
        rate = constant * first[name].broadcast_like(kappa)
        ax.plot(kappa, rate, color="0.3", lw=0.9, ls=dashes, label=f"{constant:.2g} × {label}")
    style.log_axes(ax, "xy")
    ax.set(xlabel=x_label, ylabel=f"mean {METRICS['prediction_error'].label}")
    if "square" in names:  # these rates soon leave the picture, and the legend needs room
        ax.set_ylim(float(errors["mean"].min()) / 25, float(errors["mean"].max()) * 20)
    ax.set_title(title, loc="left")
    ax.legend(loc="lower right" if "square" in names else "best", fontsize=8, labelspacing=0.2)


def draw(sweeps: Sweeps) -> Figure:
    figure, axes = style.panels(4, 2)
    upper, tilde = ["square", "linear", "fast"], r"$\tilde{\kappa}_{s + s^*}$"
    panels = [
        (rates.across_designs(sweeps), upper, r"(a) $M(\epsilon)$, at the best level", tilde),
        (
            rates.across_ensembles(sweeps),
            upper,
            "(b) Gaussian rows, at the best level",
            r"$\kappa(\Sigma)$",
        ),
        (rates.along_path(sweeps), ["lower"], r"(c) $M(0.6)$, as $s$ grows to $d / \log d$", tilde),
        (rates.at_true_size(sweeps), ["fast"], r"(d) a small $M(\epsilon)$, at $s = s^*$", tilde),
    ]
    for ax, panel in zip(axes, panels, strict=True):
        _panel(ax, *panel)
    marks.add_footnote(figure, [panel[0] for panel in panels])
    return figure


def _upper_bounds(sweeps: Sweeps) -> Iterator[Finding]:
    exact = rates.at_true_size(sweeps).sel(solver="best_subset")
    designs, ensembles = rates.across_designs(sweeps), rates.across_ensembles(sweeps)
    for claim, errors, rate in [
        (
            "The best s*-sparse fit has a prediction error of the order of the fast rate, "
            "σ² s* log(d)/n, however badly A is conditioned.",
            exact,
            "fast",
        ),
        ("OMP's is at most of order κ̃² log κ times the fast rate (T. Zhang).", designs, "square"),
        ("It is at most of order κ̃ log κ times the fast rate.", designs, "linear"),
        ("On Gaussian rows it is at most κ(Σ) log κ(Σ) times the fast rate.", ensembles, "linear"),
    ]:
        span = f"{errors.kappa[0].item():.3g} to {errors.kappa[-1].item():.4g}"
        what = f"{'κ(Σ)' if errors is ensembles else 'κ̃'} from {span}"
        yield bound(claim, constants(errors, errors[rate]), what)


def _after_recovery(sweeps: Sweeps) -> Iterator[Finding]:
    ds = sweeps["hard_design"].ds.squeeze("solver").sel(sigma2=1)
    after = ds.s[1:] > ds.s_hat
    for metric, words in [
        ("prediction_error", "prediction error ‖A(x̂ − x̄)‖²/n"),
        ("train_loss", "“generalization error”, read as defined: ‖Ax̂ − y‖²/n on the data given"),
    ]:
        step = ds[metric].diff("s")
        # A step that explains next to nothing is lost in rounding.
        grows = (step > -1e-9 * ds[metric]).values[after.transpose(*step.dims).values]
        yield Finding(
            f"Once the true support is in, a smaller support has a lower {words}.",
            f"True, to rounding, at {tally(grows)} steps of OMP",
            always(grows),
        )


def claims(sweeps: Sweeps) -> Iterator[Finding]:
    yield from _upper_bounds(sweeps)
    yield from _after_recovery(sweeps)
    yield from hard_design.claims(sweeps)
    ds = sweeps["ensemble"].ds.squeeze("solver").sel(condition=slice(100, None))
    median = quantiles(ds, "s_hat")
    ends = [median.isel(condition=end) for end in (0, -1)]
    yield Finding(
        "A large condition number alone does not make recovery hard for OMP.",
        f"On Gaussian rows with s* = {ds.s_star.item()}, the median ŝ is "
        + " and ".join(f"{interval(e, 'value')} at κ(Σ) = {e.condition.item():g}" for e in ends)
        + ". One case under 2s* with κ(Σ) over 100 shows the claim; none could refute it",
        judge((median.ci_high < 2 * ds.s_star).any(), False),
    )


ERROR_BOUNDS = Study(
    "OMP's prediction error and its bounds",
    {"hard_design": 50, "lower_bound": 30, "ensemble": 20, "best_subset": 40},
    {
        "error_bounds": Drawing(
            draw,
            "Mean prediction error at σ² = 1. Each grey line is a rate, as a multiple of the fast "
            "rate σ² s* log(d)/n, with its constant fitted to touch the data.",
        )
    },
    claims,
)
