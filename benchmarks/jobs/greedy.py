"""Direct calls of `omp`, `ols` and `fastcan`, on one core, checks and Gram matrix included."""

from collections.abc import Iterator

import numpy as np
from fastcan import FastCan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import orthogonal_mp

from benchmarks.harness import Row, race
from benchmarks.peers import one_core, spams
from sparsesweep.common.arrays import Floats
from sparsesweep.solvers import Fit, fastcan, ols, omp

#: (n, d, s, right-hand sides, target)
MANY = [
    (1000, 100, 100, 2000, 5),
    (256, 1024, 32, 2000, 2.5),
    (256, 1024, 64, 1000, 2.5),
    (1024, 4096, 200, 100, 2.5),
    (8000, 1200, 30, 200, 2.5),
]
#: An odd shape, and a tiny one.
ODD = [(301, 333, 41, 1000, 2.5), (50, 20, 5, 20_000, 2.5)]
#: (n, d, s)
SINGLE = [(50, 20, 5), (1000, 100, 100), (256, 1024, 32), (1024, 4096, 100), (2000, 20000, 50)]
#: (n, d, s, targets)
CANONICAL = [(442, 10, 5, 1), (3000, 400, 40, 1), (3000, 400, 40, 20), (500, 5000, 30, 3)]


def rows() -> Iterator[Row]:
    with one_core():
        for shape in MANY + ODD:
            yield from _many(*shape)
        for n, d, s in SINGLE:
            yield _single(n, d, s)
        for n, d, s in SINGLE[-2:]:
            yield _bandwidth(n, d, s)
        for n, d, s, targets in CANONICAL:
            yield _canonical(n, d, s, targets)


def problem(n: int, d: int, s: int, m: int) -> tuple[Floats, Floats]:
    """Unit Gaussian columns and noisy s-sparse signals, in the Fortran order that peers want."""
    rng = np.random.default_rng(0)
    A = rng.standard_normal((d, n)).T
    A /= np.linalg.norm(A, axis=0)
    x = rng.permuted(rng.standard_normal((d, m)) * (np.arange(d) < s)[:, None], axis=0)
    return A, np.asfortranarray(A @ x + 0.05 * rng.standard_normal((n, m)))


def _same_coef(fit: Fit, coef: Floats) -> None:
    assert_allclose(fit.coef, coef, atol=1e-8)


def _many(n: int, d: int, s: int, m: int, target: float) -> Iterator[Row]:
    A, y = problem(n, d, s, m)
    # SPAMS's omp follows the rule of OLS, so scikit-learn checks some of OMP's answers.
    expected = orthogonal_mp(A, y[:, :3], n_nonzero_coefs=s)
    checks = {
        omp: lambda fit, _: assert_allclose(fit.coef[:, :3], expected, atol=1e-8),
        ols: lambda fit, theirs: _same_coef(fit, theirs.toarray()),
    }
    for solver, agree in checks.items():
        yield race(
            f"`{solver.name}`, {n}×{d}, s = {s}, {m} right-hand sides",
            lambda solver=solver: solver(A, y, s),
            {"SPAMS": lambda: spams.omp(y, A, L=s, numThreads=1)},
            target=target,
            agree=agree,
            problems=m,
        )


def _single(n: int, d: int, s: int) -> Row:
    A, y = problem(n, d, s, 1)
    y = y[:, 0]
    peers = {"scikit-learn": lambda: orthogonal_mp(A, y, n_nonzero_coefs=s)}
    if d <= n:
        peers["scikit-learn (Gram)"] = lambda: orthogonal_mp(
            A, y, n_nonzero_coefs=s, precompute=True
        )
    job = f"`omp`, {n}×{d}, s = {s}, one right-hand side"
    target = 5 if n * d <= 1000 else 2
    return race(job, lambda: omp(A, y, s), peers, target=target, agree=_same_coef, budget=1)


def _bandwidth(n: int, d: int, s: int) -> Row:
    """Beyond the caches, the target is also met within 1.2× of reading A once for each pick."""
    A, y = problem(n, d, s, 1)
    return race(
        f"`omp`, {n}×{d}, s = {s}, against memory bandwidth",
        lambda: omp(A, y[:, 0], s),
        {"s passes over A": lambda: [y[:, 0] @ A for _ in range(s)]},
        target=round(1 / 1.2, 2),
        agree=lambda fit, passes: assert_array_equal(fit.support[0], abs(passes[0]).argmax()),
        budget=1,
    )


def _canonical(n: int, d: int, s: int, targets: int) -> Row:
    A, y = problem(n, d, s, targets)

    def agree(fit: Fit, theirs: FastCan) -> None:
        assert_array_equal(fit.support, theirs.indices_)
        assert_allclose(fit.scores, theirs.scores_, atol=1e-10)

    peers = {"fastcan": lambda: FastCan(s, verbose=0).fit(A, y)}
    if n >= d + targets:
        peers["fastcan (eta)"] = lambda: FastCan(s, eta=True, verbose=0).fit(A, y)
    job = f"`fastcan`, {n}×{d}, s = {s}, {targets} target{'s' * (targets > 1)}"
    return race(job, lambda: fastcan(A, y, s), peers, target=5, agree=agree, budget=1)
