"""The jobs that the last release was timed on, on this version and on that one, in turn.

Each version reads the stores that it wrote. Within a tenth, the two are level.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from benchmarks.harness import Row
from benchmarks.jobs import greedy, penalised, queries, thresholding
from benchmarks.jobs.conditioning import SUPPORT
from benchmarks.jobs.scale import MANY_POINTS, S_HAT
from benchmarks.jobs.sweeps import MILLION, PHASES
from benchmarks.versions import Version, versions
from sparsesweep import pipeline, solvers

LEVEL = 0.9
Pair = tuple[Version, Version]


def in_turn(job: str, pair: Pair, measure: Callable, rounds: int = 3) -> Row:
    """Each version's least ``measure(version)``."""
    ours, release = np.min([[measure(side) for side in pair] for _ in range(rounds)], axis=0)
    return Row(job, ours, "s", LEVEL, "the release", release)


def with_peak(job: str, pair: Pair, measure: Callable) -> Iterator[Row]:
    """The same for a `measure` that gives seconds and megabytes."""
    took, peak = np.min([[measure(side) for side in pair] for _ in range(2)], axis=0).T
    yield Row(job, took[0], "s", LEVEL, "the release", took[1])
    yield Row("the same: peak memory", peak[0], "MB", LEVEL, "the release", peak[1])


def called(job: str, pair: Pair, function: Callable[[], Any], count: int = 1, **options) -> Row:
    """The time of a function, for each of its `count` problems. Its two results must agree."""
    assert_allclose(*(side.call(function)[1] for side in pair), rtol=1e-5, atol=1e-6)
    return in_turn(job, pair, lambda side: side.call(function, 0.2)[0] / count, **options)


def direct_row(pair: Pair, name: str, A: np.ndarray, y: np.ndarray, s, on="", **options) -> Row:
    def solve() -> np.ndarray:
        solver = getattr(solvers, name)
        fits = solver.path(A, y, s) if np.iterable(s) else [solver(A, y, s, **options)]
        return fits[-1].coef

    m = 1 if name == "fastcan" else y.size // len(y)
    job = f"`{name}`, {on}{len(A)}×{A.shape[1]}, s = {np.max(s)}, {m} at once"
    job += ", every level" * np.iterable(s) + ", 200 iterations" * bool(options)
    return called(job, pair, solve, m, rounds=5)


def direct_rows(pair: Pair) -> Iterator[Row]:
    for n, d, s, m, _ in greedy.MANY + greedy.ODD:
        for name in "omp", "ols":
            yield direct_row(pair, name, *greedy.problem(n, d, s, m), s)
    for n, d, s in greedy.SINGLE:
        A, y = greedy.problem(n, d, s, 1)
        yield direct_row(pair, "omp", A, y[:, 0], s)
    for n, d, s, targets in greedy.CANONICAL:
        yield direct_row(pair, "fastcan", *greedy.problem(n, d, s, targets), s)

    for (A, Y), s, on in [
        (thresholding.decoys(0.6, 256), 20, "M(0.6), "),
        (thresholding.gaussian(1000, 100, 20, 256), 20, ""),
        (thresholding.gaussian(256, 1024, 40, 64), 40, ""),
    ]:
        fixed = {"step": min(0.1, np.linalg.norm(A, 2) ** -2), "tol": 0}
        yield direct_row(pair, "iht", A, Y, s, on, **fixed, max_iter=thresholding.ITERATIONS)
    for epsilon in 0.6, 0.9:
        A, Y = thresholding.decoys(epsilon, 8)
        yield direct_row(pair, "iht", A, Y, range(1, 101), f"M({epsilon}), ")
    for name in "accelerated_iht", "niht", "htp", "pht", "cosamp", "subspace_pursuit":
        yield direct_row(pair, name, *thresholding.gaussian(256, 1024, 40, 128), 40)

    paths = [("lasso", *shape) for shape in [(1000, 100, 100, 500), (256, 1024, 64, 500)]]
    paths += [("lasso", 200, 400, 150, 100), ("dantzig", 100, 250, 30, 100)]
    paths += [(name, 1000, 100, 50, 100) for name in ("dantzig", "scad", "mcp", "log_sum")]
    paths += [(name, 256, 1024, 20, 100) for name in ("scad", "mcp", "log_sum")]
    for name, n, d, s, m in paths:
        yield direct_row(pair, name, *penalised.problems(n, d, 10, m), s)
    for n, d, s, m in (100, 24, 6, 32), (30, 60, 3, 64):
        yield direct_row(pair, "best_subset", *penalised.problems(n, d, 3, m), s)


def fresh_run(side: Version, spec: dict, env: dict | None = None) -> tuple[float, float]:
    side.remove("sweep")
    return side.run("sweep", spec, env)


def waiting_rows(pair: Pair) -> Iterator[Row]:
    ten = MILLION | {"epsilon": 0.6, "sigma2": 1, "seeds": 10}

    def compiling(side: Version) -> float:
        with tempfile.TemporaryDirectory() as kernels:
            return fresh_run(side, ten, os.environ | {"NUMBA_CACHE_DIR": kernels})[0]

    yield in_turn("`--help`", pair, lambda side: side.command("--help")[0], 10)
    yield in_turn("a first ten-trial sweep, compiling", pair, compiling)
    yield in_turn("a ten-trial sweep", pair, lambda side: fresh_run(side, ten)[0], 5)


def million_rows(pair: Pair) -> Iterator[Row]:
    for job, spec in {
        "all metrics": MILLION,
        "`s_hat` only": S_HAT,
        "`s_hat` only, on 2,000 points": S_HAT | MANY_POINTS | {"seeds": 500},
    }.items():
        for side in pair:
            fresh_run(side, spec | {"seeds": 1})  # compiles
        yield from with_peak(f"a million paths, {job}", pair, partial(fresh_run, spec=spec))
        yield in_turn("the same: `run` again", pair, lambda v: v.command("run", "sweep.yaml")[0])


def run_row(job: str, pair: Pair, spec: dict, count: int, metric: str, **options: Any) -> Row:
    def sweep() -> float:
        shutil.rmtree("sweep.zarr", ignore_errors=True)
        ds = pipeline.run(spec, "sweep.zarr", progress=False, **options)
        return float(ds[metric].isel(seed=0).mean())

    return called(f"`run`, {job}", pair, sweep, count, rounds=2)


def run_rows(pair: Pair) -> Iterator[Row]:
    def nothing(A: np.ndarray, y: np.ndarray, s: int) -> np.ndarray:
        return np.zeros(A.shape[1])

    for d, seeds in (400, 50), (60, 100):
        job, spec = f"a trial of a 20×20 phase diagram, d = {d}", PHASES | {"d": d, "seeds": seeds}
        yield run_row(job, pair, spec, 400 * seeds, "success")
    axes = {"epsilon": {"start": 0.01, "stop": 1, "num": 50}, "sigma2": list(range(1, 101))}
    job, spec = "a grid point of 4 seeds, one core", MILLION | axes | {"seeds": 4}
    yield run_row(job, pair, spec, 5000, "s_hat", workers=1)
    idle = MILLION | {"epsilon": 0.6, "seeds": 25_000, "s": 10, "solvers": [nothing]}
    job = "a trial of a plug-in that does nothing, one core"
    yield run_row(job, pair, idle, 50_000, "l2_error", workers=1)


def query_rows(pair: Pair) -> Iterator[Row]:
    for side in pair:
        fresh_run(side, queries.SPEC)
    cell = "query", "sweep.zarr", *queries.ONE_CELL
    yield in_turn("`query`, one cell of 10⁷ paths", pair, lambda side: side.command(*cell)[0])
    for metric in "s_hat", "prediction_error":

        def means(metric: str = metric) -> np.ndarray:
            return pipeline.summarize(pipeline.open_sweep("sweep.zarr"), metric)["mean"].values

        yield called(f"`summarize` {metric}", pair, means)
    for name, arguments in queries.QUESTIONS.items():
        line = "query", "sweep.zarr", *arguments
        yield from with_peak(f"`query`, {name}", pair, lambda side, line=line: side.command(*line))


def file_rows(pair: Pair) -> Iterator[Row]:
    rng, folder = np.random.default_rng(0), pair[0].folder
    lines = {}
    for n, d in (100, 300), (1000, 5000):
        for name, values in {"A": rng.standard_normal((n, d)), "y": rng.random((n, 1))}.items():
            np.save(folder / f"{name}{n}.npy", values)
            pd.DataFrame(values).add_prefix("x").to_csv(folder / f"{name}{n}.csv", index=False)
        for suffix in "csv", "npy":
            files = [folder / f"{name}{n}.{suffix}" for name in "Ay"]
            lines[f"`solve`, {n}×{d} in .{suffix}"] = "solve", *files, "-s", "10"
    lines["`diagnose`, 1000×5000"] = diagnose = "diagnose", folder / "A1000.npy"
    lines["the same, with a support of 20"] = *diagnose, *SUPPORT
    for job, line in lines.items():
        yield in_turn(job, pair, lambda side, line=line: side.command(*line)[0])


def hold_to_one_core(side: Version) -> None:
    def hold() -> None:
        import scipy.linalg  # noqa: F401  (its BLAS is limited only once loaded)

        numba.config.NUMBA_NUM_THREADS = 1
        threadpool_limits(1)

    side.call(hold)


def rows() -> Iterator[Row]:
    with versions() as pair:
        for part in waiting_rows, million_rows, run_rows, query_rows, file_rows:
            yield from part(pair)
        for side in pair:
            hold_to_one_core(side)
        yield from direct_rows(pair)
