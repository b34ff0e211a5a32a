"""What is claimed of the design M(ε), and of OMP's failure on it."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline import summarize
from sparsesweep.pipeline.analysis.theory import kappa_tilde
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies import rates
from sparsesweep.workflows.studies.study import Sweep, Sweeps
from sparsesweep.workflows.studies.verdicts import always, bound, constants, interval, judge, tally

#: What "with high probability" is taken to mean.
LIKELY = 0.8


def claims(sweeps: Sweeps) -> Iterator[Finding]:
    yield from _conditioning(sweeps["hard_design"])
    yield _gamma(sweeps["hard_design"])
    yield _noiseless(sweeps["hard_design"].ds)
    yield from _noisy(sweeps)


def _conditioning(sweep: Sweep) -> Iterator[Finding]:
    ds = sweep.ds
    sizes = {"d": ds.d.item(), "s_star": ds.s_star.item()}
    tilde = xr.apply_ufunc(kappa_tilde, ds.epsilon, ds.s, kwargs=sizes)
    falls = tilde.diff("epsilon") <= 0
    yield Finding(
        "A higher ε gives M(ε) a lower κ̃.",
        f"True of the exact κ̃ₛ for {tally(falls)} levels and steps in ε",
        always(falls),
    )
    within = (tilde <= 4 * (1 + 2 * (1 - ds.epsilon) * ds.s)).all("s")
    broken = ", ".join(f"{epsilon:g}" for epsilon in ds.epsilon.values[~within.values])
    yield Finding(
        "κ̃ₛ ≤ 4(1 + 2(1 − ε)s) on M(ε).",
        f"True of the exact κ̃ₛ at every level for {tally(within)} values of ε"
        + (f"; false for ε = {broken}" if broken else ""),
        always(within),
    )
    ratio = (
        tilde.sel(epsilon=[0.6, 0.85], s=slice(ds.s_star.item(), None)) * ds.s_star / ds.s
    ).max("epsilon")
    yield bound(
        "At the ε of the two lower bounds, 1 − 4/s* and 1 − 3/(2s*), κ̃ₛ is of order s/s* at most.",
        xr.Dataset(dict.fromkeys(("mean", "ci_low", "ci_high"), ratio)),
        "Exactly, for s from s* to d",
    )


def _gamma_of(A: Floats, s_star: int, decoys: int) -> float:
    """γ from its definition, for a support of decoys."""
    weights = np.linalg.lstsq(A[:, s_star : s_star + decoys], A[:, :s_star])[0]
    return float(np.abs(weights).sum(axis=0).max())


def _gamma(sweep: Sweep) -> Finding:
    s_star, d = sweep.ds.s_star.item(), sweep.ds.d.item()
    ratios = []
    for epsilon in sweep.ds.epsilon.values[::3]:
        A = sweep.replay(epsilon=epsilon, sigma2=0, seed=0, s=1)["A"]
        limit = 1 / np.sqrt(s_star * (1 - epsilon))
        ratios += [_gamma_of(A, s_star, decoys) / limit for decoys in (1, s_star, d - s_star)]
    return Finding(
        "γ ≤ 1/√(s*(1 − ε)) on M(ε), while the support holds only decoys.",
        f"On {len(ratios)} supports of replayed matrices, γ is at most {max(ratios):.4f} of that",
        always(np.array(ratios) <= 1),
    )


def _noiseless(ds: xr.Dataset) -> Finding:
    fooled = ds.sel(sigma2=0, epsilon=ds.epsilon < 1 - 1 / ds.s_star)
    none = (fooled.true_positives.sel(s=(ds.d - ds.s_star).item()) == 0).all("seed")
    return Finding(
        "Without noise, and for ε < 1 − 1/s*, OMP picks no true column in its first d − s* steps.",
        f"True at {tally(none)} values of ε, in every trial",
        always(none),
    )


def _noisy(sweeps: Sweeps) -> Iterator[Finding]:
    path = rates.along_path(sweeps)
    yield bound(
        "With noise, at ε = 1 − 4/s* and s up to d/log d, OMP's prediction error is at least of "
        "order κ̃ times the fast rate.",
        constants(path, path.lower),
        f"d = {path.d.item()}, σ² = 1, s from {path.s[0].item()} to {path.s[-1].item()}",
        upper=False,
    )
    last = sweeps["lower_bound"].ds.squeeze("solver").isel(s=-1)
    none = summarize(last.assign(misled=last.true_positives == 0), "misled")
    yield Finding(
        "In that setting it picks no true column, with high probability.",
        f"The probability at s = {last.s.item()} (over {LIKELY} counts as high): "
        + "; ".join(
            f"{interval(none.sel(sigma2=v), digits=2)} at σ² = {v:g}" for v in none.sigma2.values
        ),
        judge(none.ci_low > LIKELY, none.ci_high < LIKELY),
    )
