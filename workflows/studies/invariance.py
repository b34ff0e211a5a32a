"""OMP, OLS and FastCan on correlated features, as they are and distorted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.linalg import subspace_angles

from sparsesweep import solvers
from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline import difference, summarize
from sparsesweep.pipeline.analysis.plots import marks, style
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies import distort
from sparsesweep.workflows.studies.study import Drawing, Study, Sweeps
from sparsesweep.workflows.studies.verdicts import always, below, interval, share

METHODS = {"omp": "OMP", "ols": "OLS", "fastcan": "FastCan", "literal_omp": "OMP, not normalised"}
DISTORTIONS = {"none": "(a) as drawn", "scale": "(b) scaled", "affine": "(c) scaled and shifted"}
REPLAYS = 30


def _label(method: str, distortion: str) -> str:
    return f"select(distortion={distortion}, method={method})"


def draw(sweeps: Sweeps) -> Figure:
    result = summarize(sweeps["invariance"].ds, "exact_support")
    figure, axes = style.panels(3, sharey=True)
    for ax, (distortion, title) in zip(axes, DISTORTIONS.items(), strict=True):
        for index, (method, name) in enumerate(METHODS.items()):
            curve = result.sel(solver=_label(method, distortion))
            look = style.series_style(index)
            marks.draw_curve(ax, curve.correlation, curve, label=name, **look)
        ax.set(xlabel="correlation of neighbouring features", ylim=(-0.03, 1.03))
        ax.set_title(title, loc="left")
    axes[0].set_ylabel(METRICS["exact_support"].label)
    axes[0].legend()
    marks.add_footnote(figure, [result])
    return figure


def _picks(A: Floats, y: Floats, s: int, *, unit: bool) -> list[int]:
    """Pick by |rᵀw|, where w is a column's part orthogonal to those chosen, perhaps made `unit`."""
    chosen: list[int] = []
    for _ in range(s):
        basis = np.linalg.qr(A[:, chosen]).Q
        r, w = y - basis @ (basis.T @ y), A - basis @ (basis.T @ A)
        w[:, chosen] = 0
        norms = np.linalg.norm(w, axis=0) if unit else 1
        chosen.append(int(np.argmax(np.abs(r @ w) / np.maximum(norms, 1e-300))))
    return chosen


def _centred(values: Floats) -> Floats:
    return np.asarray(values - values.mean(axis=0))


def _scores_add_up(A: Floats, Y: Floats, s: int) -> bool:
    fit = solvers.fastcan(A, Y, s)
    angles = subspace_angles(_centred(A[:, fit.support]), _centred(Y).reshape(len(Y), -1))
    return bool(np.isclose(fit.scores.sum(), np.sum(np.cos(angles) ** 2), rtol=1e-9))


def _checks(A: Floats, y: Floats, x: Floats) -> dict[str, Any]:
    """Each claim about a rule, on one problem."""
    s = int(np.count_nonzero(x))
    ols = solvers.ols(A, y, s).support.tolist()
    centred = _picks(_centred(A), _centred(y), s, unit=True)
    targets = np.column_stack([y, A @ np.roll(x, 1), np.abs(y)])
    plain, moved = (distort.solve(A, y, s, "fastcan", how) != 0 for how in ("none", "affine"))
    return {
        "OLS picks the feature that maximises rᵀw, where w is its part orthogonal to those chosen, "
        "as it stands. (As r is orthogonal to them too, that is OMP's rule.)": (
            ols == _picks(A, y, s, unit=False)
        ),
        "The same, with w scaled to unit length.": ols == _picks(A, y, s, unit=True),
        "FastCan is OLS on centred data.": solvers.fastcan(A, y, s).support.tolist() == centred,
        "FastCan's scores add up to the sum of squared canonical correlations, for one target or "
        "several.": _scores_add_up(A, y, s) and _scores_add_up(A, targets, s),
        "Scaling and shifting the features leaves FastCan's selection unchanged.": (
            (plain == moved).all()
        ),
    }


def claims(sweeps: Sweeps) -> Iterator[Finding]:
    sweep = sweeps["invariance"]
    where = {"correlation": sweep.ds.correlation.values[-1], "solver": _label("omp", "none")}
    trials = (sweep.replay(seed=seed, **where) for seed in sweep.ds.seed.values[:REPLAYS])
    checks = [_checks(trial["A"], trial["y"], trial["x"]) for trial in trials]
    for claim in checks[0]:
        cases = [check[claim] for check in checks]
        yield Finding(claim, f"True in {share(cases)} replayed trials", always(cases))
    ds = sweep.ds.sel(correlation=0.5)
    changes = {
        METHODS[method]: difference(
            ds, "exact_support", _label(method, "affine"), _label(method, "none")
        )
        for method in ("omp", "ols")
    }
    yield Finding(
        "OMP and OLS lack that invariance.",
        "The change in the probability of exact recovery: "
        + "; ".join(f"{interval(change, digits=2)} for {name}" for name, change in changes.items()),
        below(xr.concat(changes.values(), "solver"), 0),
    )


INVARIANCE = Study(
    "OMP, OLS and FastCan",
    {"invariance": 30},
    {
        "invariance": Drawing(
            draw,
            "Exact recovery at s = s* = 5, with n = 150, d = 40 and σ² = 0.25. The response is "
            "the same in all three panels; only the features that the solver sees differ.",
        )
    },
    claims,
)
