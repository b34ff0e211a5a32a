"""Greedy solvers on complex, joint, matrix-free and logistic problems, on one core."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pylops
from abess import LogisticRegression
from numpy.testing import assert_allclose
from scipy.linalg.blas import ztpsv
from scipy.special import expit

from benchmarks.harness import Row, race, seconds
from benchmarks.peers import one_core, spams
from sparsesweep.common.arrays import Numbers
from sparsesweep.solvers import Fit, PartialDCT, ols, omp


def rows() -> Iterator[Row]:
    with one_core():
        yield from _complex(128, 512, 20, 1000)
        yield from _snapshots(128, 512, 20, 8, 300)
        yield _logistic(500, 1000, 10, [10])
        yield _logistic(500, 1000, 10, list(range(1, 31)))
        yield _transform(16_384, 65_536, 1000)


def _unit_columns(A: Numbers) -> Numbers:
    return np.asfortranarray(A / np.linalg.norm(A, axis=0))


def _masks(rng: np.random.Generator, d: int, s: int, m: int) -> Numbers:
    return rng.permuted(np.tile(np.arange(d) < s, (m, 1)), axis=1).T


def _numpy_omp(A: Numbers, Y: Numbers, s: int) -> Numbers:
    """A loop over the problems that shares one Gram matrix, and updates each correlation."""
    d, m = A.shape[1], Y.shape[1]
    gram, X, rows = A.T @ A.conj(), np.zeros((m, d), complex), np.empty((s, d), complex)
    picks, z = np.empty(s, int), np.empty(s, complex)
    for x, corr in zip(X, Y.T @ A.conj(), strict=True):
        for k in range(s):
            picks[k] = j = np.abs(corr).argmax()
            row = gram[j] - rows[:k, j].conj() @ rows[:k]
            inverse = row[j].real ** -0.5
            np.multiply(row, inverse, out=rows[k])
            z[k] = corr[j] * inverse
            corr -= z[k] * rows[k]
        x[picks] = ztpsv(s, rows[:, picks].T.conj()[np.tril_indices(s)], z)
    return X.T


def _batched_omp(A: Numbers, Y: Numbers, s: int, size: int = 16) -> Numbers:
    """The same, with `size` problems to each NumPy call."""
    gram, X = A.T @ A.conj(), np.zeros((Y.shape[1], A.shape[1]), complex)
    all_corr, all_rows = Y.T @ A.conj(), np.empty((size, s, A.shape[1]), complex)
    for first in range(0, len(X), size):
        corr = all_corr[first : first + size]
        each, rows = np.arange(len(corr)), all_rows[: len(corr)]
        picks, z = np.empty((len(corr), s), int), np.empty((len(corr), s, 1), complex)
        for k in range(s):
            picks[:, k] = j = np.abs(corr).argmax(axis=1)
            row = gram[j] - (rows[each, :k, j].conj()[:, None] @ rows[:, :k])[:, 0]
            inverse = row[each, j, None].real ** -0.5
            np.multiply(row, inverse, out=rows[:, k])
            z[:, k] = corr[each, j, None] * inverse
            corr -= z[:, k] * rows[:, k]
        R = np.triu(np.take_along_axis(rows, picks[:, None], axis=2).conj())
        X[first + each[:, None], picks] = np.linalg.solve(R, z)[..., 0]
    return X.T


def _complex(n: int, d: int, s: int, m: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    A, x, noise = (rng.standard_normal((*size, 2)) @ [1, 1j] for size in [(n, d), (d, m), (n, m)])
    A = _unit_columns(A)
    y = A @ (x * _masks(rng, d, s, m)) + 0.05 * noise
    for name, peer in ("NumPy loop on AᴴA", _numpy_omp), ("NumPy, batched on AᴴA", _batched_omp):
        yield race(
            f"complex `omp`, {n}×{d}, s = {s}, {m} right-hand sides",
            lambda: omp(A, y, s),
            {name: partial(peer, A, y, s)},
            target=3,
            agree=lambda fit, theirs: assert_allclose(fit.coef, theirs, atol=1e-8),
            problems=m,
        )


def _snapshots(n: int, d: int, s: int, snapshots: int, m: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    A = _unit_columns(rng.standard_normal((n, d)))
    x = rng.standard_normal((d, snapshots, m)) * _masks(rng, d, s, m)[:, None]
    y = np.asfortranarray(np.tensordot(A, x, 1) + 0.01 * rng.standard_normal((n, snapshots, m)))
    flat, starts = y.reshape(n, -1, order="F"), np.arange(m, dtype=np.int32) * snapshots

    def agree(fit: Fit, theirs: Numbers, share: float) -> None:
        error = np.abs(fit.coef - theirs.toarray().reshape(x.shape, order="F")).max(axis=(0, 1))
        assert np.mean(error < 1e-8) >= share

    # SPAMS follows the rule of OLS. On these problems OMP nearly always ends with the same columns.
    for solver, share in (ols, 1.0), (omp, 0.95):
        yield race(
            f"`{solver.name}`, {n}×{d}, s = {s}, {m} problems of {snapshots} snapshots",
            partial(solver, A, y, s, joint=True),
            {"SPAMS": lambda: spams.somp(flat, A, starts, L=s, eps=0.0, numThreads=1)},
            target=2,
            agree=partial(agree, share=share),
            problems=m,
        )


def _logistic(n: int, d: int, s: int, levels: list[int], m: int = 10) -> Row:
    """Each problem has its own matrix. Recovery is the count of true columns at level s."""
    rng = np.random.default_rng(0)
    A, x = rng.standard_normal((m, n, d)), _masks(rng, d, s, m).T * rng.choice([-1.0, 1.0], (m, d))
    y = (rng.random((m, n)) < expit((A @ x[..., None])[..., 0])).astype(float)

    def ours() -> list[Numbers]:
        paths = (omp.path(*pair, levels, loss="logistic") for pair in zip(A, y, strict=True))
        return [fits[levels.index(s)].coef for fits in paths]

    def theirs(levels: list[int] = levels) -> list[Numbers]:
        model = LogisticRegression(support_size=levels, fit_intercept=False, thread=1)
        return [model.fit(*pair).coef_.copy() for pair in zip(A, y, strict=True)]

    def agree(found: list[Numbers], _: list[Numbers]) -> None:
        # Given several levels, abess shows only the one that it likes best.
        assert np.count_nonzero(found * x) >= np.count_nonzero(theirs([s]) * x)

    job = f"logistic `omp`, {n}×{d}, s = {levels[0]}" + f" to {levels[-1]}" * (len(levels) > 1)
    return race(job, ours, {"abess": theirs}, target=2, agree=agree, problems=m)


def _transform(n: int, d: int, s: int) -> Row:
    """PyLops takes many seconds, so its one run is both checked and timed."""
    rng = np.random.default_rng(0)
    A = PartialDCT(d, rng.permutation(d)[:n])
    x = _masks(rng, d, s, 1)[:, 0] * rng.choice([-1.0, 1.0], d) * rng.uniform(1, 2, d)
    y, same = A @ x, pylops.aslinearoperator(A)
    first_call, fit = seconds(lambda: omp(A, y, s))
    theirs, found = seconds(
        lambda: pylops.optimization.sparsity.omp(same, y, niter_outer=s, sigma=0.0)[0]
    )
    ours = min(seconds(lambda: omp(PartialDCT(d, A.rows), y, s))[0] for _ in range(2))
    assert_allclose(fit.coef, x, atol=1e-10)
    assert_allclose(found, x, atol=1e-4)
    return Row(f"`omp`, partial DCT, {n}×{d}, s = {s}", ours, "s", 10, "PyLops", theirs, first_call)
