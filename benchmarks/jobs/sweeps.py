"""Whole sweeps, stored, on all the cores; and the waits that a user meets."""

import os
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import xyzpy
from joblib.externals.loky import get_reusable_executor
from ruamel.yaml import YAML
from sklearn.linear_model import orthogonal_mp, orthogonal_mp_gram

from benchmarks.harness import PROGRAM, Row, command, race, seconds
from benchmarks.peers import spams
from sparsesweep.pipeline import load_spec, open_sweep, replay, run
from sparsesweep.pipeline.api import sweep
from sparsesweep.pipeline.execution.local import Resources, default_workers

CORES = default_workers()
MILLION = {
    "design": "lower_bound",
    "n": 1000,
    "d": 100,
    "s_star": 10,
    "epsilon": {"start": 0.5, "stop": 0.99, "step": 0.01},
    "sigma2": [0.5, 1],
    "seeds": 10_000,
    "s": {"start": 1, "stop": 100},
    "solvers": ["omp"],
}
STEPS = [k / 20 for k in range(1, 21)]
PHASES = {"design": "gaussian", "d": 400, "delta": STEPS, "rho": STEPS, "seeds": 50, "s": "s_star"}
PHASES |= {"signal": "gaussian", "solvers": ["omp"]}


class Scratch:
    """A folder in which each sweep replaces the last."""

    def __init__(self, folder: str) -> None:
        self.spec, self.store = Path(folder, "sweep.yaml"), Path(folder, "sweep.zarr")

    def clear(self) -> Path:
        shutil.rmtree(self.store, ignore_errors=True)
        return self.store

    def command(self, spec: dict, *options: str, env: dict | None = None) -> tuple[float, float]:
        """The seconds and peak megabytes of ``sparsesweep run``, from start to exit."""
        self.clear()
        YAML(typ="safe").dump(spec, self.spec)
        os.sync()
        return command("run", self.spec, *options, env=env)

    def tally(self, spec: dict, workers: int) -> tuple:
        store, resolved = self.clear(), load_spec(spec)
        resources = Resources(workers=workers, progress=False)
        took, (_, tally) = seconds(lambda: sweep(resolved, store, resources))
        return took, tally


def spams_seconds(A: np.ndarray, x: np.ndarray) -> float:
    """SPAMS's bare solve to s = 100, for one problem, on all the cores."""
    noise = np.random.default_rng(0).standard_normal((20_000, len(A)))
    D, Y = np.asfortranarray(A / np.sqrt(len(A))), (A @ x + noise).T
    rounds = [seconds(lambda: spams.omp(Y, D, L=100, numThreads=CORES))[0] for _ in range(3)]
    return min(rounds) / len(noise)


def sklearn_metrics(epsilon: float, sigma2: float, seed: int, problems: dict) -> tuple:
    A, gram, x = problems[epsilon]
    y = A @ x + np.sqrt(sigma2) * np.random.default_rng(seed).standard_normal(len(A))
    path = orthogonal_mp_gram(gram, A.T @ y / len(A), n_nonzero_coefs=100, return_path=True)
    error, hits = path - x[:, None], (path[:10] != 0).sum(axis=0)
    prediction = np.einsum("is,is->s", error, gram @ error)
    loss = prediction - 2 * (y - A @ x) @ A @ error / len(A) + np.mean((y - A @ x) ** 2)
    norms = np.linalg.norm(error, axis=0), np.abs(error).max(axis=0)
    return 1 + np.argmax(hits == 10), hits, (path != 0).sum(axis=0), loss, prediction, *norms


def xyzpy_seconds(scratch: Scratch, problems: dict, ours: np.ndarray) -> float:
    """xyzpy driving scikit-learn, for one path, stored."""
    names = ["s_hat", "hits", "size", "loss", "prediction", "l2", "linf"]
    dims = dict.fromkeys(names[1:], "s")
    runner = xyzpy.Runner(sklearn_metrics, names, var_dims=dims, resources={"problems": problems})
    combos = {"epsilon": list(problems), "sigma2": [1.0], "seed": range(2000)}

    def run_combos(combos: dict) -> np.ndarray:
        ds = runner.run_combos(combos, num_workers=CORES, verbosity=0)
        ds.to_netcdf(scratch.store.with_suffix(".nc"), engine="h5netcdf")
        return ds.s_hat.values

    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"):
        run_combos(combos | {"seed": range(20)})  # starts its workers, with a core each
    took, theirs = seconds(lambda: run_combos(combos))
    get_reusable_executor().shutdown()  # joblib would take these workers for its own, and fail
    assert abs(theirs.mean() - ours.mean()) < 5 * ours.std() * np.sqrt(2 / theirs.size)
    return took / theirs.size


def million_rows(scratch: Scratch) -> Iterator[Row]:
    scratch.command(MILLION | {"seeds": 1})  # compiles
    _, small_peak = scratch.command(MILLION | {"seeds": 1000})
    took, peak = scratch.command(MILLION)
    found = replay(scratch.store, epsilon=0.6, sigma2=1, seed=0)
    s_hat = open_sweep(scratch.store).s_hat.sel(epsilon=0.6, sigma2=1).values
    A, x = found["A"], found["x"]
    bare, job = spams_seconds(A, x), "`sparsesweep run`, a million OMP paths"
    yield Row(f"{job}, all metrics", took / 1e6, "s", 2, "SPAMS's bare solve", bare)
    theirs = xyzpy_seconds(scratch, {0.6: (A, A.T @ A / len(A), x)}, s_hat)
    yield Row(f"{job}, all metrics", took / 1e6, "s", 50, "xyzpy and scikit-learn", theirs)
    yield Row("peak memory, 100,000 paths", small_peak, "MB", 1000)
    yield Row("peak memory, a million paths", peak, "MB", 1000)
    took, _ = scratch.command(MILLION | {"metrics": ["s_hat"]})
    job += ", `s_hat` only, which stops at recovery"
    yield Row(job, took / 1e6, "s", 8, "SPAMS's bare solve to the end", bare)


def nothing(A: np.ndarray, y: np.ndarray, s: int) -> np.ndarray:
    return np.zeros(A.shape[1])


def overhead_rows(scratch: Scratch) -> Iterator[Row]:
    spec = MILLION | {"seeds": 2000}
    scratch.tally(spec | {"seeds": 1}, 1)
    rounds = [[scratch.tally(spec, workers) for workers in (1, 2)] for _ in range(2)]
    (one, _), (two, tally) = (
        min(side, key=lambda run: run[0]) for side in zip(*rounds, strict=True)
    )
    yield Row("`run`, 200,000 paths, two workers", two, "s", 1.8, "one worker", one)
    outside = 100 * (1 - tally.computing / (2 * two))
    yield Row("workers' time outside drawing, solving and scoring", outside, "%", 20)
    axes = {"epsilon": {"start": 0.01, "stop": 1, "num": 100}, "sigma2": list(range(1, 101))}
    took, _ = scratch.tally(MILLION | axes | {"seeds": 4}, 1)
    yield Row("a grid point of 4 seeds, in a grid of 10,000, one core", took / 1e4, "s", 10e-3)
    idle = spec | {"epsilon": 0.6, "seeds": 25_000, "s": 10, "solvers": [nothing]}
    took = min(scratch.tally(idle, 1)[0] for _ in range(3))
    yield Row("a trial of a plug-in that does nothing, one core", took / 5e4, "s", 100e-6)


def sklearn_success(n: int, d: int, s: int, seeds: int) -> float:
    successes = 0
    for seed in range(seeds):
        rng, x = np.random.default_rng([seed, n, s]), np.zeros(d)
        A = rng.standard_normal((d, n)).T
        A /= np.linalg.norm(A, axis=0)
        x[rng.permutation(d)[:s]] = rng.standard_normal(s)
        with warnings.catch_warnings(action="ignore"):
            estimate = orthogonal_mp(A, A @ x, n_nonzero_coefs=s, precompute="auto", copy_X=False)
        successes += np.linalg.norm(estimate - x) < 0.01 * np.linalg.norm(x)
    return successes / seeds


def phase_row(scratch: Scratch, d: int, seeds: int, their_seeds: int, target: float) -> Row:
    sizes = [(n := round(delta * d), round(rho * n)) for delta in STEPS for rho in STEPS]
    sizes = [(n, s) for n, s in sizes if s]

    def ours() -> float:
        scratch.store = scratch.store.with_stem(f"phases-{time.monotonic_ns()}")
        ds = run(PHASES | {"d": d, "seeds": seeds}, scratch.store, progress=False)
        return float(ds.success.mean())

    def theirs() -> float:
        jobs = (joblib.delayed(sklearn_success)(n, d, s, their_seeds) for n, s in sizes)
        return float(np.mean(joblib.Parallel(CORES)(jobs)))

    return race(
        f"`run`, a 20×20 phase diagram, d = {d}, {seeds} seeds",
        ours,
        {"joblib and scikit-learn": theirs},
        target=target,
        agree=lambda a, b: np.testing.assert_allclose(a, b, atol=0.03),
        problems=seeds * len(sizes),
        peer_problems=their_seeds * len(sizes),
    )


def waiting_rows(scratch: Scratch) -> Iterator[Row]:
    ask = [PROGRAM, "--help"]
    took = min(seconds(lambda: subprocess.check_output(ask))[0] for _ in range(5))
    yield Row("`sparsesweep --help`", took, "s", 0.3)
    ten = MILLION | {"epsilon": 0.6, "sigma2": 1, "seeds": 10}
    env = os.environ | {"NUMBA_CACHE_DIR": str(scratch.spec.with_name("kernels"))}
    yield Row("a first ten-trial sweep, compiling", scratch.command(ten, env=env)[0], "s", 20)
    yield Row("a ten-trial sweep, once compiled", scratch.command(ten, env=env)[0], "s", 3)
    env["NUMBA_CACHE_DIR"] += "-for-studies"
    quick = "reproduce", "--quick", "--out", scratch.spec.with_name("studies")
    yield Row("`reproduce --quick`, compiling", command(*quick, env=env)[0], "s", 60)
    large = {"design": "dct", "n": 4096, "d": 16384, "s_star": 100, "seeds": 10, "s": "s_star"}
    large |= {"solvers": ["omp"]}
    took = min(scratch.command(large, "--dry-run")[0] for _ in range(2))
    yield Row("`run --dry-run`, `dct`, 4096×16384", took, "s", 5)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Scratch(folder)
        yield from waiting_rows(scratch)
        yield from million_rows(scratch)
        yield from overhead_rows(scratch)
        yield phase_row(scratch, 400, 50, 10, target=5)
        yield phase_row(scratch, 60, 100, 50, target=2)
