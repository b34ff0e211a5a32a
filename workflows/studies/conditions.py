"""The classical conditions on A, and what each is said to imply."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sparsesweep import pipeline, solvers
from sparsesweep.common.arrays import Floats
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies.study import Study, Sweep, Sweeps
from sparsesweep.workflows.studies.verdicts import always, tally


def _recovers_all_signs(A: Floats, x: Floats) -> bool:
    """Whether basis pursuit finds `x` under every change of its signs."""
    s = int(np.count_nonzero(x))
    signals = np.tile(x[:, None], 2**s)
    signals[x != 0] *= np.array(list(product((1, -1), repeat=s))).T
    return np.allclose(solvers.lasso(A, A @ signals, len(x)).coef, signals, atol=1e-6)


def _facts(sweep: Sweep, n: int, seed: int) -> dict[str, Any]:
    s = sweep.ds.s_star.item()
    trial = sweep.replay(n=n, seed=seed, solver="omp", s=s)
    A, x = trial["A"], trial["x"]
    spectrum = pipeline.restricted_spectrum(A, 2 * s)
    return {
        "mu": pipeline.coherence(A).upper,
        "rip": spectrum.rip.upper,
        "ordered": spectrum.kappa.lower >= spectrum.kappa_tilde.upper,
        "convex": pipeline.restricted_spectrum(A, s).rho_minus.lower > 0,
        "null_space": bool(pipeline.null_space_property(A, np.flatnonzero(x).tolist())),
        "l1": _recovers_all_signs(A, x),
        "omp": sweep.ds.success.sel(n=n, seed=seed, solver="omp", s=s).item() == 1,
    }


def claims(sweeps: Sweeps) -> Iterator[Finding]:
    sweep = sweeps["conditions"]
    s = sweep.ds.s_star.item()
    places = product(sweep.ds.n.values.tolist(), sweep.ds.seed.values.tolist())
    facts = pd.DataFrame([_facts(sweep, n, seed) for n, seed in places])
    for claim, cases, among in [
        (
            "If the coherence μ is at most 1/(2s* − 1), OMP recovers x̄ in s* steps without noise.",
            facts.omp[facts.mu <= 1 / (2 * s - 1)],
            "that are so incoherent",
        ),
        (
            "Incoherence implies RIP: δₛ ≤ μ(s − 1).",
            facts.rip <= facts.mu * (2 * s - 1),
            f"at s = {2 * s}",
        ),
        (
            "The null-space property characterises when ℓ₁ minimisation recovers a support.",
            facts.null_space == facts.l1,
            f"({facts.null_space.sum()} have it), trying every sign pattern",
        ),
        (
            "It implies restricted strong convexity.",
            facts.convex[facts.null_space],
            "that have it",
        ),
        ("κₛ ≥ κ̃ₛ.", facts.ordered, f"at s = {2 * s}"),
    ]:
        yield Finding(claim, f"True for {tally(cases)} replayed matrices {among}", always(cases))


CONDITIONS = Study("Conditions on the matrix", {"conditions": 12}, {}, claims)
