"""Whole experiments from a spec, stored and summarised, beside scripts that store nothing.

Each script draws its own problems. To check its answers, it is run as a metric on a sweep's.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import joblib
import numpy as np
import xarray as xr
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_allclose
from scipy.linalg.blas import ztpsv
from scipy.signal import lfilter

from benchmarks.harness import Row, race, seconds
from benchmarks.jobs.sweeps import CORES, Scratch
from benchmarks.peers import spams
from sparsesweep.common.arrays import Floats, Numbers
from sparsesweep.pipeline import open_sweep, run, summarize, tune

N, D, S_STAR, STEPS, CORRELATION = 100, 1000, 10, 50, 0.35
SNRS, BLENDS = np.geomspace(0.05, 6, 10).round(2), np.linspace(0, 1, 10)
TUNED = {
    "design": "gaussian",
    "covariance": "toeplitz",
    "correlation": CORRELATION,
    "n": N,
    "d": D,
    "s_star": S_STAR,
    "signal": "flat",
    "support": "first",
    "population_snr": SNRS.tolist(),
    "validation": N,
    "s": {"start": 0, "stop": STEPS},
    "solvers": ["lasso", "ols", {"name": "relaxed_lasso", "blend": BLENDS.tolist()}],
    "metrics": ["relative_test_error", "validation_error"],
}
COMPLEX = {"design": "gaussian", "field": "complex", "signal": "gaussian", "n": 128, "d": 512}
COMPLEX |= {"s_star": 20, "s": "s_star", "sigma2": 1, "solvers": ["omp"], "metrics": ["l2_error"]}
FIRST_TWO = np.r_[1.0, 1.0, np.zeros(18)]


def sweep(folder: Path, spec: dict, workers: int | None = None) -> xr.Dataset:
    return run(spec, folder / f"{time.monotonic_ns()}.zarr", workers=workers, progress=False)


def over_seeds(script: Callable[[range], list], seeds: int) -> Floats:
    """The script's results for each seed, from all the cores."""
    parts = (joblib.delayed(script)(range(first, seeds, CORES)) for first in range(CORES))
    return np.concatenate(joblib.Parallel(CORES)(parts))


def agree_on_average(ours: xr.Dataset, theirs: Floats) -> None:
    gap = np.abs(ours["mean"].values - theirs.mean(axis=0))
    spread = np.hypot(ours["sem"].values, theirs.std(axis=0) / len(theirs) ** 0.5)
    assert (gap < 5 * spread + 1e-9).all(), (gap, spread)  # both may always choose x̂ = 0


def risk(delta: Floats) -> float:
    """δᵀΣδ."""
    at = np.flatnonzero(delta)
    return delta[at] @ CORRELATION ** np.abs(at[:, None] - at) @ delta[at]


def spams_tuned(A: Floats, Y: Floats, V: Floats, Z: Floats, x: Floats) -> Floats:
    """The risks of the tuned lasso, stepwise and relaxed lasso, for each row of Y.

    V and Z are the validation rows and their responses.
    """
    norms = np.sqrt(np.einsum("ij,ij->j", A, A))
    A, V, risks = np.asfortranarray(A / norms), np.asfortranarray(V / norms), []
    gram, levels = (A.T @ A).T, np.arange(STEPS + 1)
    for y, corr, z in zip(Y, Y @ A, Z, strict=True):
        options = {"return_reg_path": True, "numThreads": 1}
        # SPAMS never frees a path, so a long one costs it fresh memory. These have about 60 points.
        limits = {"L": STEPS + 1, "lambda1": 0, "max_length_path": 2 * STEPS}
        path = spams.lasso(y[:, None], Q=gram, q=corr[:, None], **limits, **options)
        path = path[1][:, : 1 + np.flatnonzero(path[1][path[0].indices[0]])[-1]]
        used = np.flatnonzero(path.any(axis=1))
        path, rows = path[used], V[:, used]
        penalty = np.abs(corr[used, None] - gram[np.ix_(used, used)] @ path).max(axis=0)
        knots = np.maximum.accumulate(np.count_nonzero(path, axis=0)).searchsorted(levels, "right")
        knots, before = knots - 1, np.maximum(knots - 2, 0)
        # The least-squares refit is where the segment that ends at a knot would reach λ = 0.
        reach = penalty[knots] / np.maximum(penalty[before] - penalty[knots], 1e-300)
        lasso = path[:, knots]
        lift = (lasso - path[:, before]) * reach
        misfit, slope = rows @ lasso - z[:, None], rows @ lift
        errors = ((misfit + (1 - BLENDS)[:, None, None] * slope) ** 2).sum(axis=1)
        blend, level = np.unravel_index(errors.argmin(), errors.shape)
        chosen = np.zeros((3, D))
        chosen[0, used] = lasso[:, errors[-1].argmin()]
        chosen[2, used] = lasso[:, level] + (1 - BLENDS[blend]) * lift[:, level]
        # SPAMS's `omp` follows the rule of forward stepwise. The path's next column is 0.
        picks, steps = spams.omp(y[:, None], A, L=STEPS, **options)
        steps = steps[picks.indices, : STEPS + 1]
        errors = ((V[:, picks.indices] @ steps - z[:, None]) ** 2).sum(axis=0)
        chosen[1, picks.indices] = steps[:, errors.argmin()]
        risks.append([risk(estimate / norms - x) for estimate in chosen])
    return np.array(risks)


def tuned_script(seeds: range) -> list[Floats]:
    """One draw, and one Gram matrix, serve every SNR."""
    x, found = 1.0 * (np.arange(D) < S_STAR), []
    sigma2, fresh = risk(x) / SNRS[:, None], np.sqrt(1 - CORRELATION**2)
    for seed in seeds:
        rng = np.random.Generator(np.random.SFC64(seed))
        rows = rng.standard_normal((2 * N, D))
        rows[:, 0] /= fresh
        rows = lfilter([fresh], [1, -CORRELATION], rows)
        Y = rows @ x + np.sqrt(sigma2) * rng.standard_normal(2 * N)
        found.append(1 + spams_tuned(rows[:N], Y[:, :N], rows[N:], Y[:, N:], x) / sigma2)
    return found


def tuned_row(folder: Path, seeds: int) -> Row:
    def scripts_risk(trial, place: int) -> float:
        V, z = trial.validation
        return spams_tuned(trial.A, np.array([trial.y]), V, z[None], trial.x)[0, place]

    few = TUNED | {"seeds": 2}
    risks = tune(sweep(folder, few, 1), "validation_error").population_risk
    names = ["lasso", "ols", "relaxed_lasso"]
    metrics = [{"label": name, "call": scripts_risk, "place": k} for k, name in enumerate(names)]
    script = sweep(folder, few | {"s": 0, "solvers": ["omp"], "metrics": metrics}, 1).squeeze()
    for name in names:
        assert_allclose(risks.sel(solver=name), script[name], rtol=1e-6)

    def ours() -> xr.Dataset:
        ds = tune(sweep(folder, TUNED | {"seeds": seeds}), "validation_error")
        return summarize(ds, "relative_test_error").sel(solver=names).transpose(..., "solver")

    return race(
        f"`run`, `tune` and `summarize`: lasso, relaxed lasso and stepwise, {N}×{D}, {seeds} seeds",
        ours,
        {"joblib and SPAMS": lambda: over_seeds(tuned_script, seeds)},
        target=3,
        agree=agree_on_average,
        problems=seeds * len(SNRS),
    )


def numpy_omp(A: Numbers, y: Numbers, s: int) -> Numbers:
    """It forms only the s rows of AᴴA that it needs, and updates the correlations."""
    parts = np.ascontiguousarray(A).view(float)
    scale = np.einsum("ij,ij->j", parts, parts).reshape(-1, 2).sum(axis=1) ** -0.5
    corr, rows = y.conj() @ A, np.empty((s, A.shape[1]), complex)
    picks, z, x = np.empty(s, int), np.empty(s, complex), np.zeros(A.shape[1], complex)
    for k in range(s):
        picks[k] = j = (np.abs(corr) * scale).argmax()
        row = A[:, j].conj() @ A - rows[:k, j].conj() @ rows[:k]
        inverse = row[j].real ** -0.5
        np.multiply(row, inverse, out=rows[k])
        z[k] = corr[j] * inverse
        corr -= z[k] * rows[k]
    x[picks] = ztpsv(s, rows[:, picks].T[np.tril_indices(s)], z.conj())
    return x


def complex_script(seeds: range) -> list[float]:
    n, d, s, errors = COMPLEX["n"], COMPLEX["d"], COMPLEX["s_star"], []
    for seed in seeds:
        rng, x = np.random.Generator(np.random.SFC64(seed)), np.zeros(d, complex)
        # A and the noise both have variance 2, which leaves the errors as they are.
        A, noise = (rng.standard_normal(shape).view(complex) for shape in [(n, 2 * d), 2 * n])
        support = rng.permutation(d)[:s]
        x[support] = rng.standard_normal(2 * s).view(complex) / np.sqrt(2)
        errors.append(np.linalg.norm(numpy_omp(A, A[:, support] @ x[support] + noise, s) - x))
    return errors


def complex_row(folder: Path, seeds: int) -> Row:
    def script(trial) -> float:
        return np.linalg.norm(numpy_omp(trial.A, trial.y, trial.s) - trial.x)

    both = sweep(folder, COMPLEX | {"seeds": 5, "metrics": ["l2_error", script]}, 1)
    assert_allclose(both.l2_error, both.script, rtol=1e-8)
    return race(
        f"`run`, complex `omp` on fresh 128×512 matrices, s = 20, {seeds} seeds",
        lambda: summarize(sweep(folder, COMPLEX | {"seeds": seeds}), "l2_error"),
        {"joblib and a NumPy loop": lambda: over_seeds(complex_script, seeds)},
        target=2,
        agree=agree_on_average,
        problems=seeds,
    )


def first_two(rng: np.random.Generator, d: int, s_star: int) -> Floats:
    return FIRST_TWO


def nothing(trial) -> float:
    return 0.0


def plugin_rows(folder: Path, seeds: int) -> Iterator[Row]:
    spec = {"design": "gaussian", "fixed_matrix": True, "n": 20, "d": 20, "s_star": 2, "s": 2}
    spec |= {"seeds": seeds, "solvers": ["omp"], "metrics": ["l2_error"]}
    specs = {
        "built in": spec | {"signal": "flat", "support": "first"},
        "signal": spec | {"signal": {"call": first_two}},
        "metric": spec | {"signal": "flat", "support": "first", "metrics": ["l2_error", nothing]},
    }
    rounds = [
        [seconds(lambda each=each: sweep(folder, each, 1))[0] for each in specs.values()]
        for _ in range(3)
    ]
    plain, *others = np.min(rounds, axis=0)
    for role, took in zip(list(specs)[1:], others, strict=True):
        job = f"what a {role} plug-in that does nothing adds to a trial, one core"
        yield Row(job, (took - plain) / seeds, "s", 30e-6)


def memory_row(scratch: Scratch) -> Row:
    spec = {"design": "dct", "n": 2**18, "d": 2**20, "s_star": 2**13, "s": "s_star", "seeds": 2}
    _, peak = scratch.command(spec | {"solvers": ["amp"]}, "--workers", "1")
    assert open_sweep(scratch.store).success.all()
    return Row("peak memory, `amp` on `dct` at d = 2²⁰, one worker", peak, "MB", 1000)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        # A script's workers are running already. A sweep starts its own, which a long one repays.
        for times in (1, 4):
            yield tuned_row(Path(name), 100 * times)
            get_reusable_executor().shutdown()  # SPAMS leaks 8 MB for each seed
            yield complex_row(Path(name), 1500 * times)
        yield from plugin_rows(Path(name), 50_000)  # so that starting a worker counts for little
        yield memory_row(Scratch(name))
