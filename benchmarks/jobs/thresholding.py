"""The thresholding solvers on one core, beside batched NumPy and PyLops."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import numpy as np
import pylops
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.harness import Row, race, seconds
from benchmarks.peers import one_core
from sparsesweep.solvers import PartialDCT, amp, iht, niht, operators
from sparsesweep.solvers.api import find_solver
from tests.plain_thresholding import decoy_design, random_design, sparse_signals

ITERATIONS = 200


def gaussian(n, d, s_star, m):
    rng = np.random.default_rng(0)
    A = random_design(rng, n, d)
    return A, A @ sparse_signals(rng, d, s_star, m) + 0.01 * rng.standard_normal((n, m))


def decoys(epsilon, m, n=1000, d=100, s_star=10, sigma2=0.5):
    """M(ε) and m right-hand sides, scaled to unit-norm columns."""
    rng = np.random.default_rng(0)
    A, y = decoy_design(rng, n, d, s_star, epsilon)
    return A, y[:, None] + np.sqrt(sigma2 / n) * rng.standard_normal((n, m))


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


class Batched:
    """The solvers' default rules in NumPy, with a row for each run. Rows drop out as they finish.

    Each rule moves every row once, and returns the squared lengths of the moves. A row that is to
    try again with a shorter step stays where it is, and returns NaN.
    """

    def __init__(self, A, Y, levels):
        self.A, self.gram = A, A.T @ A
        self.corr, self.s = np.tile(Y.T @ A, (len(levels), 1)), np.repeat(levels, Y.shape[1])
        self.x, self.gradient = np.zeros_like(self.corr), self.corr.copy()
        self.step, self.row = np.ones(len(self.s)), np.arange(len(self.s))
        self.by_row = ["corr", "s", "x", "gradient", "step", "row"]

    @classmethod
    def solve(cls, name, A, Y, levels):
        """The estimates (levels, problems, d), and the counts of iterations."""
        self, max_iter = cls(A, Y, levels), find_solver(name).defaults["max_iter"]
        found, count = np.empty_like(self.x), np.zeros(len(self.s), int)
        while len(self.row):
            length = getattr(self, name)()
            count[self.row] += ~np.isnan(length)
            done = (length <= 1e-16 * np.vecdot(self.x, self.x)) | (count[self.row] == max_iter)
            if done.any():
                found[self.row[done]] = self.x[done]
                vars(self).update({key: getattr(self, key)[~done] for key in self.by_row})
        return found.reshape(len(levels), Y.shape[1], -1), count.reshape(len(levels), -1)

    def times(self, V):
        return V @ self.gram if len(self.gram) <= 2 * len(self.A) else V @ self.A.T @ self.A

    def keep(self, V, s):
        size = np.abs(V)
        return V * (size >= np.sort(size)[np.arange(len(V)), V.shape[1] - s, None])

    def fit(self, chosen):
        """Least squares on each row's `chosen` columns. Short rows are filled with the identity."""
        width = chosen.sum(axis=1).max()
        index = np.argsort(~chosen, kind="stable")[:, :width]
        gram = self.gram[index[:, :, None], index[:, None]]
        live = np.take_along_axis(chosen, index, 1)
        if not live.all():
            gram = np.where(live[:, :, None] & live[:, None], gram, np.eye(width))
        corr, X = live * np.take_along_axis(self.corr, index, 1), np.zeros_like(self.x)
        np.put_along_axis(X, index, np.linalg.solve(gram, corr[..., None])[..., 0], 1)
        return X

    def propose(self, new):
        self.move = new - self.x
        self.change = self.times(self.move)
        return np.vecdot(self.move, self.move), np.vecdot(self.move, self.change)

    def accept(self, new, length, refused, shrink=2.0):
        if refused.any():
            self.step[refused] /= shrink
            new[refused], self.change[refused], length[refused] = self.x[refused], 0, np.nan
        self.x = new
        self.gradient -= self.change
        return length

    def iht(self):
        new = self.keep(self.x + self.step[:, None] * self.gradient, self.s)
        length, curvature = self.propose(new)
        return self.accept(new, length, self.step * curvature > (1 + 1e-10) * length)

    def accelerated_iht(self):
        if "t" not in self.by_row:
            self.by_row += ["t", "push", "pull"]  # z − x, and AᵀA times it
            self.t, (self.push, self.pull) = self.step.copy(), np.zeros((2, *self.x.shape))
        target = self.x + self.push + self.step[:, None] * (self.gradient - self.pull)
        new = self.keep(target, self.s)
        moved, from_z = self.propose(new)[0], self.move - self.push
        length, curvature = np.vecdot(from_z, from_z), np.vecdot(from_z, self.change - self.pull)
        fine = self.step * curvature <= length + 1e-10 * (length + moved)
        t = (1 + np.sqrt(1 + 4 * self.t**2)) / 2
        beta, rows = ((self.t - 1) / t)[:, None], True if fine.all() else fine[:, None]
        np.multiply(beta, self.move, out=self.push, where=rows)
        np.multiply(beta, self.change, out=self.pull, where=rows)
        self.t[fine] = t[fine]
        return self.accept(new, np.maximum(moved, length), ~fine)

    def niht(self):
        if "again" not in self.by_row:
            self.by_row += ["again", "support"]
            self.again, self.support = self.step < 0, self.keep(self.gradient, self.s) != 0
        inside = self.gradient * self.support
        image = inside @ self.A.T
        best = np.vecdot(inside, inside) / np.vecdot(image, image)
        self.step = np.where(self.again, self.step, best)
        new = self.keep(self.x + self.step[:, None] * self.gradient, self.s)
        length, curvature = self.propose(new)
        changed = self.again | ((new != 0) != self.support).any(axis=1)
        self.again = changed & (self.step * curvature > 0.99 * length)
        length = self.accept(new, length, self.again, shrink=1.98)
        self.support = np.where(self.again[:, None], self.support, self.x != 0)
        return length

    def htp(self, swaps=None):
        gradient = self.keep(self.gradient * (self.x == 0), swaps) if swaps else self.gradient
        new = self.fit(self.keep(self.x + self.step[:, None] * gradient, self.s) != 0)
        length, curvature = self.propose(new)
        worse = 2 * np.vecdot(self.move, self.gradient) <= curvature
        return self.accept(new, length, worse & (length > 1e-16 * np.vecdot(new, new)))

    def pht(self):
        return self.htp(swaps=1)

    def widened_and_pruned(self, count):
        return self.keep(self.fit((self.x != 0) | (self.keep(self.gradient, count) != 0)), self.s)

    def cosamp(self):
        new = self.widened_and_pruned(2 * self.s)
        return self.accept(new, self.propose(new)[0], np.False_)

    def subspace_pursuit(self):
        new = self.fit(self.widened_and_pruned(self.s) != 0)
        length, curvature = self.propose(new)
        worse = 2 * np.vecdot(self.move, self.gradient) <= curvature
        return np.nan_to_num(self.accept(new, length, worse))


def to_convergence(name, job, A, Y, levels, target) -> Row:
    def agree(fits, theirs):
        assert_allclose([fit.coef.T for fit in fits], theirs[0], atol=1e-8)
        assert_array_equal([fit.iterations for fit in fits], theirs[1])

    ours = partial(find_solver(name).path, A, Y, levels)
    peers = {"batched NumPy": partial(Batched.solve, name, A, Y, levels)}
    job = f"`{name}` to convergence, {job}"
    return race(job, ours, peers, target=target, agree=agree, problems=Y.shape[1], budget=1)


def batched_amp(A, Y, multiplier):
    """All problems at once. Rows drop out as they finish."""
    y, X, row = Y.T, np.zeros((Y.shape[1], A.shape[1])), np.arange(Y.shape[1])
    found, r = X.copy(), y
    while len(row):
        bound = multiplier * np.sqrt(np.vecdot(r, r) / len(A))[:, None]
        new = X + r @ A
        new -= new.clip(-bound, bound)
        r = y - new @ A.T + r * (np.count_nonzero(new, axis=1)[:, None] / len(A))
        X -= new
        done, X = np.vecdot(X, X) <= 1e-16 * np.vecdot(new, new), new
        if done.any():
            found[row[done]] = X[done]
            X, r, y, row = X[~done], r[~done], y[~done], row[~done]
    return found.T


def overhead(job, solve, owner, names) -> Row:
    """The share of the time, in the quickest of some runs, that is outside these functions."""
    spent, runs = [], []

    def timed(function, *args, **options):
        took, result = seconds(partial(function, *args, **options))
        spent.append(took)
        return result

    with patch.multiple(owner, **{name: partial(timed, getattr(owner, name)) for name in names}):
        for _ in range(6):
            spent.clear()
            runs.append((seconds(solve)[0], sum(spent)))
    whole, inside = min(runs)
    return Row(job, 100 * (1 - inside / whole), "%", 25)


def dense_amp(n, d, s_star, m) -> Iterator[Row]:
    """It need only be as fast as the peer if it is bound by BLAS, which the second row shows."""
    rng = np.random.default_rng(0)
    A = random_design(rng, n, d)
    Y = A @ sparse_signals(rng, d, s_star, m)
    job, ours = f"`amp` to convergence, {n}×{d}, s* = {s_star}", partial(amp, A, Y, multiplier=1.5)
    peers = {"batched NumPy": partial(batched_amp, A, Y, 1.5)}
    yield race(job, ours, peers, target=1, agree=same, problems=m, budget=1)
    yield overhead(f"{job}: time outside BLAS", ours, operators, ["_times"])


def partial_dct(n, d, s):
    rng = np.random.default_rng(0)
    A, x = PartialDCT(d, rng.permutation(d)[:n]), np.zeros(d)
    x[rng.permutation(d)[:s]] = rng.choice([-1.0, 1.0], s) * rng.uniform(1, 2, s)
    return A, A @ x, x


def on_a_transform(n, d, s) -> Iterator[Row]:
    """PyLops gets the same transform. Like `amp`, its SPGL1 is not told the sparsity."""
    A, y, x = partial_dct(n, d, s)
    theirs, sparsity, size = pylops.aslinearoperator(A), pylops.optimization.sparsity, norm(x)

    def hard(step):
        rule = {"threshkind": "hard-percentile", "perc": 100 * (s - 0.5) / (d - 1)}
        return sparsity.ista(theirs, y, niter=500, alpha=step, tol=1e-8 * size, **rule)[0]

    def spgl1():
        return sparsity.spgl1(theirs, y, bp_tol=1e-8, opt_tol=1e-8)[0]

    def agree(fit, coef):
        assert max(norm(fit.coef - x), norm(coef - x)) < 1e-6 * size

    # 1/n is the best of the steps from 1/λmax = 1/d up, and takes a fifth of that one's iterations.
    for name, ours, peers in [
        ("niht", partial(niht, A, y, s), {"PyLops IHT, best step": partial(hard, 1 / n)}),
        ("amp", partial(amp, A, y), {"PyLops SPGL1": spgl1}),
    ]:
        job = f"`{name}`, partial DCT, {n}×{d}, s = {s}"
        yield race(job, ours, peers, target=3, agree=agree, budget=1)
        yield overhead(f"{job}: time outside the transforms", ours, A, ["times", "adjoint_times"])


def memory(n, d, s) -> Iterator[Row]:
    for name in "niht", "amp":
        tracemalloc.start()
        A, y, x = partial_dct(n, d, s)
        assert_allclose(find_solver(name)(A, y, s).coef, x, atol=1e-5)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        yield Row(f"`{name}`, partial DCT, {n}×{d}: its arrays at their peak", peak, "MB", 250)


def rows() -> Iterator[Row]:
    with one_core():
        yield from equal_iterations("1000×100", *gaussian(1000, 100, 20, 256), 20, 50)
        yield from equal_iterations("256×1024", *gaussian(256, 1024, 40, 64), 40, 20)
        yield from equal_iterations("M(0.6)", *decoys(0.6, 256), 20, 50)
        levels, tall = range(1, 101), gaussian(1000, 100, 10, 8)
        yield to_convergence("iht", "100 levels of 1000×100", *tall, levels, 2)
        yield to_convergence("iht", "100 levels of M(0.6)", *decoys(0.6, 8), levels, 10)
        wide = gaussian(256, 1024, 40, 64)
        for name in "iht", "accelerated_iht", "niht", "htp", "pht", "cosamp", "subspace_pursuit":
            yield to_convergence(name, "256×1024, s = 40", *wide, [40], 2)
        yield from dense_amp(256, 1024, 40, 128)
        yield from on_a_transform(16_384, 65_536, 1000)
        yield from memory(2**18, 2**20, 16_000)
