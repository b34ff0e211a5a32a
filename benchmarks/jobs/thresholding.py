"""The thresholding solvers on one core, beside PyLops, batched NumPy and plain NumPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pylops
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.harness import Row, race
from benchmarks.peers import one_core
from sparsesweep.solvers import iht
from sparsesweep.solvers.api import find_solver
from tests.plain_thresholding import RULES, decoy_design, iterates, random_design, sparse_signals

ITERATIONS = 200


def gaussian(n, d, s_star, m):
    rng = np.random.default_rng(0)
    A = random_design(rng, n, d)
    return A, A @ sparse_signals(rng, d, s_star, m) + 0.01 * rng.standard_normal((n, m))


def decoys(epsilon, m):
    """M(ε) at 1000×100 with σ² = 0.5, scaled to unit-norm columns."""
    rng = np.random.default_rng(0)
    A, y = decoy_design(rng, 1000, 100, 10, epsilon)
    return A, y[:, None] + np.sqrt(0.5 / 1000) * rng.standard_normal((1000, m))


def same(fit, coef):
    assert_allclose(fit.coef[:, : coef.shape[1]], coef, atol=1e-7)


def batched_fixed_step(A, Y, s, step):
    """All problems at once, with the cheaper of the two forms of the gradient step."""
    n, d = A.shape
    X, start = np.zeros((Y.shape[1], d)), step * Y.T @ A
    left, right = (np.eye(d) - step * A.T @ A, None) if d <= 2 * n else (A.T, -step * A)
    for _ in range(ITERATIONS):
        X = start + X @ left if right is None else start + X + X @ left @ right
        size = np.abs(X)
        X *= size >= np.partition(size, d - s, axis=1)[:, d - s, None]
    return X.T


def with_pylops(A, Y, s, step):
    operator, d = pylops.MatrixMult(A), A.shape[1]
    # This percentile falls midway between the s-th largest entry and the next.
    options = {"threshkind": "hard-percentile", "perc": 100 * (s - 0.5) / (d - 1), "tol": 0}
    ista = partial(pylops.optimization.sparsity.ista, niter=ITERATIONS, alpha=step, **options)
    return np.transpose([ista(operator, y)[0] for y in Y.T])


def equal_iterations(name, A, Y, s, pylops_target) -> Iterator[Row]:
    # Short enough that no run reaches its limit, to the last bit, and stops early.
    step, m = min(0.1, np.linalg.norm(A, 2) ** -2), Y.shape[1]
    ours = partial(iht, A, Y, s, step=step, tol=0, max_iter=ITERATIONS)

    def agree(fit, coef):
        assert_array_equal(fit.iterations, ITERATIONS)
        same(fit, coef)

    job = f"`iht`, {ITERATIONS} iterations, {name}, s = {s}"
    run = partial(race, job, ours, agree=agree, problems=m, budget=1)
    yield run({"batched NumPy": partial(batched_fixed_step, A, Y, s, step)}, target=3)
    peer = partial(with_pylops, A, Y[:, :4], s, step)
    yield run({"PyLops": peer}, target=pylops_target, peer_problems=4)


def batched_to_convergence(A, Y, levels, max_iter=10_000):
    """Default IHT with a row for each level and problem. Rows drop out as they finish."""
    gram, d = A.T @ A, A.shape[1]
    gradient, s = np.tile(Y.T @ A, (len(levels), 1)), np.repeat(levels, Y.shape[1])
    x, row, step = np.zeros_like(gradient), np.arange(len(s)), np.ones(len(s))
    found, count = np.empty_like(x), np.zeros(len(s), int)
    while len(row):
        new = x + step[:, None] * gradient
        size = np.abs(new)
        new *= size >= np.sort(size)[np.arange(len(row)), d - s, None]
        move = new - x
        change, length = move @ gram, np.vecdot(move, move)
        redo = step * np.vecdot(move, change) > (1 + 1e-10) * length
        if redo.any():
            step[redo], new[redo], change[redo] = step[redo] / 2, x[redo], 0
        x = new
        gradient -= change
        count[row] += ~redo
        done = ~redo & ((length <= 1e-16 * np.vecdot(x, x)) | (count[row] == max_iter))
        if done.any():
            found[row[done]] = x[done]
            x, gradient, s, row, step = (each[~done] for each in (x, gradient, s, row, step))
    return found.reshape(len(levels), -1, d), count.reshape(len(levels), -1)


def every_level(epsilon, m=8) -> Row:
    (A, Y), levels = decoys(epsilon, m), range(1, 101)

    def agree(fits, theirs):
        assert_allclose([fit.coef.T for fit in fits], theirs[0], atol=1e-8)
        assert_array_equal([fit.iterations for fit in fits], theirs[1])

    job = f"`iht` to convergence at 100 levels of M({epsilon})"
    peers = {"batched NumPy": partial(batched_to_convergence, A, Y, levels)}
    return race(job, partial(iht.path, A, Y, levels), peers, target=10, agree=agree, problems=m)


def against_plain(name, n, d, s, m=128, few=4) -> Row:
    (A, Y), solver = gaussian(n, d, s, m), find_solver(name)

    def plain():
        max_iter = solver.defaults["max_iter"]
        return np.transpose([iterates(name, A, y, s, max_iter=max_iter)[-1] for y in Y.T[:few]])

    job, ours = f"`{name}`, {n}×{d}, s = {s}", partial(solver, A, Y, s)
    sizes = {"problems": m, "peer_problems": few, "budget": 1}
    return race(job, ours, {"plain NumPy": plain}, target=5, agree=same, **sizes)


def rows() -> Iterator[Row]:
    with one_core():
        yield from equal_iterations("M(0.6)", *decoys(0.6, 256), 20, 50)
        yield from equal_iterations("1000×100", *gaussian(1000, 100, 20, 256), 20, 50)
        yield from equal_iterations("256×1024", *gaussian(256, 1024, 40, 64), 40, 20)
        yield every_level(0.6)
        yield every_level(0.9)
        for name in sorted(RULES.keys() - {"iht"}):
            yield against_plain(name, 256, 1024, 40)
