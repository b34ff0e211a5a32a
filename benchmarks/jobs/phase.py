"""Phase diagrams with a matrix for each seed, stored, on all the cores.

They are timed beside the release, and beside a script on SPAMS.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import joblib
import numpy as np
from numpy.testing import assert_allclose

from benchmarks.harness import Row, race
from benchmarks.jobs.sweeps import CORES, STEPS
from benchmarks.peers import spams
from benchmarks.versions import Version, versions
from sparsesweep.pipeline import open_sweep, run

DELTAS, RHOS = STEPS[1:18:2], STEPS[:10]
OMP = {"design": "gaussian", "signal": "gaussian", "s": "s_star", "solvers": ["omp"]}
OMP |= {"d": 800, "delta": DELTAS, "rho": RHOS}
FOUR = OMP | {"solvers": ["omp", "htp", "subspace_pursuit", "lasso"]}
#: Each job's spec, seeds and target.
BESIDE_RELEASE = {
    "a 9×10 phase diagram of four solvers, d = 800": (FOUR, 15, 4),
    "one point of it, 400×800 and s* = 20": (FOUR | {"delta": 0.5, "rho": 0.05}, 500, 1),
}


def release_rows(ours: Version, release: Version) -> Iterator[Row]:
    for side in (ours, release):
        side.run("compiling", FOUR | {"delta": 0.5, "rho": [0.05, 0.5], "seeds": 1})
    for k, (job, (spec, seeds, target)) in enumerate(BESIDE_RELEASE.items()):
        took = [side.run(f"job{k}", spec | {"seeds": seeds})[0] for side in (ours, release)]
        new, old = (open_sweep(side.folder / f"job{k}.zarr") for side in (ours, release))
        assert_allclose(new.l2_error, old.l2_error, rtol=1e-6, atol=1e-9)
        job = f"`sparsesweep run`, {job}, {seeds} seeds"
        yield Row(job, took[0], "s", target, "the release", took[1])


def spams_success(d: int, seed: int) -> float:
    """One draw serves every size, and one call, so one Gram matrix, every sparsity of a size."""
    rng, found, off = np.random.default_rng(seed), [], np.zeros(1)
    tall = rng.standard_normal((d, round(DELTAS[-1] * d))).T
    for delta in DELTAS:
        A = tall[: (n := round(delta * d))]
        A = np.asfortranarray(A / np.sqrt(np.einsum("ij,ij->j", A, A)))
        sizes = np.array([round(rho * n) for rho in RHOS], np.int32)
        X = np.zeros((d, len(sizes)))
        X[rng.permutation(d)] = rng.standard_normal(X.shape) * (np.arange(d)[:, None] < sizes)
        # `spams.omp` passes on only one level for all the problems.
        given = np.asfortranarray(A @ X), A, False, True, sizes, False, off, False, off, 1
        starts, places, values, _ = spams.spams_wrap.omp(*given)
        error = X.copy()
        error[places, np.repeat(np.arange(len(sizes)), np.diff(starts))] -= values
        found.append(np.linalg.norm(error, axis=0) < 0.01 * np.linalg.norm(X, axis=0))
    return float(np.mean(found))


def spams_row(folder: Path, seeds: int) -> Row:
    def ours(solver: str = "omp") -> float:
        store = folder / f"{time.monotonic_ns()}.zarr"
        spec = OMP | {"seeds": seeds, "solvers": [solver]}
        return float(run(spec, store, progress=False).success.mean())

    def theirs() -> float:
        jobs = (joblib.delayed(spams_success)(OMP["d"], seed) for seed in range(seeds))
        return float(np.mean(joblib.Parallel(CORES)(jobs)))

    return race(
        f"`run`, a 9×10 phase diagram of OMP, d = 800, {seeds} seeds",
        ours,
        {"joblib and SPAMS, sharing matrices and storing nothing": theirs},
        target=3,
        # SPAMS follows the rule of OLS, which recovers more.
        agree=lambda _, success: assert_allclose(success, ours("ols"), atol=0.04),
        problems=seeds * len(DELTAS) * len(RHOS),
    )


def rows() -> Iterator[Row]:
    with versions() as (ours, release):
        yield from release_rows(ours, release)
        yield spams_row(ours.folder, 40)
