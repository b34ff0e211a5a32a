"""OMP, OLS and FastCan against other libraries, closed forms and their definitions."""

import tracemalloc
from dataclasses import replace

import numpy as np
import penalised_problems as hard
import pytest
import spams
from fastcan import FastCan
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from sklearn.datasets import load_diabetes, load_digits, load_linnerud
from sklearn.linear_model import LinearRegression, orthogonal_mp

from sparsesweep.solvers import InputError, fastcan, ols, omp
from sparsesweep.solvers.greedy import dictionary
from sparsesweep.solvers.problem import Batch, Matrix

greedy = pytest.mark.parametrize("solver", [omp, ols, fastcan], ids=lambda solver: solver.name)
# (n, d, s, m): with and without a Gram matrix, looking ahead, and moving columns.
shapes = pytest.mark.parametrize(
    "shape",
    [(9, 5, 5, 2), (120, 45, 45, 3), (61, 333, 12, 1), (203, 701, 110, 1), (203, 701, 110, 3),
     (150, 1003, 60, 6)],
    ids=str,
)  # fmt: skip


def correlated(n, d, m, seed=0):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((n, d))
    A += 0.7 * np.roll(A, 1, axis=1) + 0.5 * rng.standard_normal((n, 1))
    A /= np.linalg.norm(A, axis=0)
    return A, A[:, :4] @ rng.standard_normal((4, m)) + 0.1 * rng.standard_normal((n, m))


def conditioned(n, d, cond, rng):
    U, V = (np.linalg.qr(rng.standard_normal((rows, d)))[0] for rows in (n, d))
    return U * np.geomspace(1, 1 / cond, d) @ V


def lower_bound(epsilon, n=1000, d=100, s_star=10):
    Q = np.linalg.qr(np.random.default_rng(0).standard_normal((n, d)))[0] * n**0.5
    u = Q[:, :s_star].sum(axis=1) / s_star**0.5
    Q[:, s_star:] = (1 - epsilon) ** 0.5 * u[:, None] + epsilon**0.5 * Q[:, s_star:]
    return Q, u


def plain_picks(A, y, s, score):
    picks = []
    for _ in range(s):
        Q = np.linalg.qr(A[:, picks])[0]
        left, residual = A - Q @ (Q.T @ A), y - Q @ (Q.T @ y)
        rest = [j for j in range(A.shape[1]) if j not in picks]
        picks.append(max(rest, key=lambda j: score(left[:, j], residual)))
    return picks


@shapes
@pytest.mark.parametrize("order", "CF")
def test_omp_agrees_with_scikit_learn_at_every_level(shape, order):
    n, d, s, m = shape
    A, y = correlated(n, d, m)
    expected = orthogonal_mp(A, y, n_nonzero_coefs=s, return_path=True).reshape(d, m, s)
    fits = omp.path(np.asarray(A, order=order), y, range(1, s + 1))
    assert_allclose(np.dstack([fit.coef for fit in fits]), expected, atol=1e-10)


@shapes
def test_ols_agrees_with_spams(shape):
    n, d, s, m = shape
    A, y = correlated(n, d, m)
    expected = spams.omp(np.asfortranarray(y), np.asfortranarray(A), L=s, numThreads=1).toarray()
    assert_allclose(ols(A, y, s).coef, expected, atol=1e-10)


@shapes
@pytest.mark.parametrize("order", "CF")
def test_fastcan_agrees_with_its_package_and_with_regression(shape, order):
    n, d, s, m = shape
    A, y = correlated(n, d, m)
    A, y = np.asarray(A + 3, order=order), y - 5
    fit, theirs = fastcan(A, y, s), FastCan(s, verbose=0).fit(A, y)
    assert_array_equal(fit.support, theirs.indices_)
    assert_allclose(fit.scores, theirs.scores_, atol=1e-10)
    regression = LinearRegression().fit(A[:, fit.support], y)
    assert_allclose(fit.coef[fit.support], regression.coef_.T, atol=1e-9)
    assert_allclose(fit.intercept, regression.intercept_, atol=1e-8)


def test_real_data_with_zero_and_dependent_columns():
    images = load_digits().data
    A, y = images[:300].T / np.linalg.norm(images[:300], axis=1), images[300:305].T
    assert_allclose(omp(A, y, 25).coef, orthogonal_mp(A, y, n_nonzero_coefs=25), atol=1e-8)
    theirs = spams.omp(np.asfortranarray(y), np.asfortranarray(A), L=25, numThreads=1)
    assert_allclose(ols(A, y, 25).coef, theirs.toarray(), atol=1e-8)
    fit = ols(images, np.arange(len(images)) % 10, 64)
    assert (len(fit.support), fit.outcome) == (np.linalg.matrix_rank(images), "exhausted")


def test_published_picks():
    X, y = load_diabetes(return_X_y=True)
    assert omp(X, y - y.mean(), 10).support.tolist() == [2, 8, 3, 6, 1, 5, 9, 4, 7, 0]
    fit = fastcan(X, y, 10)
    assert fit.support.tolist() == [2, 8, 3, 4, 1, 5, 7, 9, 6, 0]
    assert_allclose(fit.scores[:3], [0.343924, 0.115562, 0.020597], atol=5e-7)
    assert fit.scores.sum() == pytest.approx(LinearRegression().fit(X, y).score(X, y))
    fit = fastcan(*load_linnerud(return_X_y=True), 3)
    assert fit.support.tolist() == [1, 2, 0]
    assert_allclose(fit.scores, [0.436492, 0.194752, 0.047237], atol=5e-7)


def test_scores_sum_to_squared_canonical_correlations_with_redundant_targets():
    A, y = correlated(80, 20, 3)
    fit = fastcan(A, np.c_[y, 2 * y[:, 0] - y[:, 1] + 7, np.full(80, 0.1)], 6)
    X = A[:, fit.support]
    cosines = np.cos(subspace_angles(X - X.mean(axis=0), y - y.mean(axis=0)))
    assert fit.scores.sum() == pytest.approx((cosines**2).sum())
    assert_allclose(fit.coef[:, 3], 2 * fit.coef[:, 0] - fit.coef[:, 1], atol=1e-12)
    assert not fit.coef[:, 4].any()
    assert fit.intercept[4] == pytest.approx(0.1)


@pytest.mark.parametrize("cond", [1, 1e6])
def test_the_rules_match_their_definitions(cond):
    rng = np.random.default_rng(1)
    A, y = conditioned(40, 16, cond, rng) * rng.uniform(0.1, 10, 16), rng.standard_normal(40)
    literal = plain_picks(A, y, 16, lambda w, r: abs(w @ r))
    assert omp(A, y, 16, normalize=False).support.tolist() == literal
    best_drop = plain_picks(A, y, 16, lambda w, r: abs(w @ r) / np.linalg.norm(w))
    assert ols(A, y, 16).support.tolist() == best_drop


def hard_problem(kind, seed):
    if kind == "tied":
        return hard.degenerate(seed)
    if kind == "correlated":
        return hard.correlated(seed, 12 + seed % 20, 20, noise=0.1 * (seed % 2), rho=1 + seed)[:2]
    n = 100 if seed % 2 else 15
    A = hard.conditioned(seed, n, 10, 10 ** (2 + seed % 6))
    return A, np.random.default_rng(seed).standard_normal(n)


@greedy
@pytest.mark.parametrize("kind", ["tied", "correlated", "ill-conditioned"])
def test_each_pick_is_the_first_best_and_each_fit_is_least_squares(solver, kind):
    for seed in range(40):
        A, y = hard_problem(kind, seed)
        fits = solver.path(A, y, range(A.shape[1] + 1))
        if solver is fastcan:
            A, y = A - A.mean(axis=0), y - y.mean()
        unit, picks = A / np.maximum(np.linalg.norm(A, axis=0), 1e-300), fits[-1].support
        for k in range(len(picks) + 1):
            Q = np.linalg.qr(unit[:, picks[:k]])[0]
            parts, residual = unit - Q @ (Q.T @ unit), y - Q @ (Q.T @ y)
            rounding = 1e-13 * np.linalg.cond(unit[:, picks[:k]]) if k else 1e-13
            rounding *= np.linalg.norm(y)
            assert np.linalg.norm(y - A @ fits[k].coef - residual) <= rounding
            norms = np.linalg.norm(parts, axis=0)
            scores = abs(residual @ parts) * (norms > 1e-11)
            if solver is not omp:
                scores /= np.maximum(norms, 1e-11)
            if k == len(picks):
                assert scores.max() <= rounding
            else:
                assert scores.max() > 0
                assert picks[k] == np.argmax(scores >= scores.max() * (1 - 1e-9))


@greedy
def test_the_fast_path_agrees_with_the_plain_algorithm(solver, monkeypatch):
    A, y = correlated(90, 300, 3)
    fast = solver.path(A, y, [1, 20, 70], include=[5], exclude=[0])
    monkeypatch.setattr(dictionary, "MAX_CONDITION", 0.0)  # it then gives up at once
    plain = solver.path(A, y, [1, 20, 70], include=[5], exclude=[0])
    for ours, theirs in zip(fast, plain, strict=True):
        assert_array_equal(ours.support, theirs.support)
        assert_allclose(ours.coef, theirs.coef, atol=1e-11)
    assert (fast[1].coef != plain[1].coef).any()


@pytest.mark.parametrize("epsilon", [0.01, 0.25, 0.5, 0.89, 0.9, 0.91, 1])
@pytest.mark.parametrize("rotated", [False, True])
def test_the_noiseless_threshold(epsilon, rotated):
    A, y = lower_bound(epsilon)
    if rotated:
        Q, A = np.linalg.qr(A)
        y = Q.T @ y
    decoys_first = [*range(10, 100), *range(10)]
    assert omp(A, y, 100).support.tolist() == (decoys_first if epsilon < 0.9 else [*range(10)])


@greedy
@pytest.mark.parametrize("cond", [1e3, 1e5, 1e7])
@pytest.mark.parametrize("n", [100, 2500])
def test_coefficients_are_as_accurate_as_lstsq(solver, cond, n):
    rng, ours, theirs = np.random.default_rng(2), [], []
    for _ in range(10):
        A, x = conditioned(n, 25, cond, rng), rng.standard_normal(25)
        A -= A.mean(axis=0)
        ours.append(np.linalg.norm(solver(A, A @ x, 25).coef - x))
        theirs.append(np.linalg.norm(np.linalg.lstsq(A, A @ x)[0] - x))
    assert max(ours) <= 3 * max(theirs)


def test_a_problem_rotated_in_several_blocks_is_solved_stably():
    rng, n = np.random.default_rng(10), dictionary.QR_BLOCK // 10 + 5000
    A, x = conditioned(n, 10, 1e7, rng), rng.standard_normal(10)
    error = np.linalg.norm(omp(A, A @ x, 10).coef - x)
    assert error <= np.finfo(float).eps * 1e7 * np.linalg.norm(x)


def test_easy_and_hard_problems_in_one_batch():
    rng = np.random.default_rng(9)
    A = np.c_[rng.standard_normal((40, 6)), conditioned(40, 2, 1e6, rng)]
    x = np.array([[1, 2, 3, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1, 1, 2]] * 2).T
    assert_allclose(omp(A, A @ x, 3).coef[:, ::2], x[:, ::2], atol=1e-12)
    forced = omp(A, A @ x, 8, exclude=[3])
    assert_allclose(forced.coef, x, atol=1e-8)


def test_ill_conditioning_that_no_pivot_shows():
    A = np.eye(24) - np.triu(np.ones((24, 24)), 1)
    x = np.random.default_rng(3).standard_normal(24)
    assert np.linalg.cond(A) > 1e7
    assert_allclose(omp(A, A @ x, 24, include=range(24)).coef, x, atol=1e-8)


@greedy
@pytest.mark.parametrize("seed", range(10))
def test_it_stops_at_the_rank_and_at_a_zero_residual(solver, seed):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((50, 12)) @ rng.standard_normal((12, 30)) + 100 * (solver is fastcan)
    fit = solver(A, rng.standard_normal(50), 30)
    assert (len(fit.support), fit.outcome) == (12, "exhausted")
    A = rng.standard_normal((200, 40)) + 100 * (solver is fastcan)
    fit = solver(A, A[:, [3, 17, 30]] @ [2, -1, 1.5], 20)
    assert (sorted(fit.support), fit.outcome) == ([3, 17, 30], "exhausted")


@greedy
@pytest.mark.parametrize(("noise", "bound"), [(0.1, None), (1e-10, None), (0, 1e-9), (0.1, 1e3)])
@pytest.mark.parametrize("scale", [1, 1e-200])
@pytest.mark.parametrize("d", [60, 12])
def test_it_stops_at_the_first_level_within_a_residual_norm(solver, noise, bound, scale, d):
    rng = np.random.default_rng(4)
    A = rng.standard_normal((100, d))
    y = A[:, :5].sum(axis=1) + noise * rng.standard_normal(100)
    fits = solver.path(A, y, range(d + 1))
    norms = [np.linalg.norm(A @ fit.coef + fit.intercept - y) for fit in fits]
    bound = bound or (norms[8] + norms[9]) / 2
    first = next(fit for fit, norm in zip(fits, norms, strict=True) if norm <= bound)
    fit = solver(A, y * scale, d, residual_norm=bound * scale)
    assert (fit.support.tolist(), fit.outcome) == (first.support.tolist(), "converged")


def test_several_targets_stop_at_a_frobenius_norm():
    A, y = correlated(80, 30, 3)
    y = y * [1, 10, 100]
    norms = [np.linalg.norm(A @ f.coef + f.intercept - y) for f in fastcan.path(A, y, [7, 8])]
    assert len(fastcan(A, y, 30, residual_norm=np.mean(norms)).support) == 8


def test_columns_forced_in_and_kept_out():
    A, y = correlated(80, 30, 2)
    theirs = FastCan(8, indices_include=[20, 7], indices_exclude=[0, 2], verbose=0).fit(A, y)
    fit = fastcan(A, y, 8, include=np.array([20, 7]), exclude=[0, 2])
    assert_array_equal(fit.support, theirs.indices_)
    assert_allclose(fit.scores, theirs.scores_)
    A[:, 9] = A[:, 7]
    assert omp(A, y[:, 0], 3, include=[7, 9, 20]).support[:2].tolist() == [7, 20]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": [4]}, "has 4 columns"),
        ({"exclude": [-1]}, "greater than or equal to 0"),
        ({"exclude": np.arange(4) == 3}, "not a mask"),
        ({"include": [True, False, False, False]}, "not a mask"),
        ({"include": 3}, "must list columns"),
        ({"include": [1], "exclude": [1]}, "both"),
        ({"include": [0, 1, 2]}, "s is at most 2"),
        ({"residual_norm": -1}, "residual_norm"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        fastcan(np.eye(4), np.arange(4), 2, **options)


@pytest.mark.parametrize("value", [1.0, 0.1, -1e9 / 3])
def test_fastcan_never_picks_a_constant_column(value):
    A, y = correlated(37, 4, 1)
    A[:, 1] = value
    fit = fastcan(A, y[:, 0], 4)
    assert (sorted(fit.support), fit.outcome) == ([0, 2, 3], "exhausted")
    flat = fastcan(A, np.full((37, 2), value), 2)
    assert not flat.support.size
    assert_allclose(flat.intercept, value)


def test_only_fastcan_ignores_affine_maps_of_the_features():
    A, y = correlated(100, 30, 1)
    rng = np.random.default_rng(5)
    mapped = (A + rng.uniform(-1e5, 1e5, 30)) * rng.uniform(0.01, 100, 30)
    before, after = fastcan(A, y, 10), fastcan(mapped, y, 10)
    assert_array_equal(before.support, after.support)
    assert_allclose(before.scores, after.scores, atol=1e-9)
    for solver in (omp, ols):
        assert set(solver(A, y[:, 0], 10).support) != set(solver(mapped, y[:, 0], 10).support)


def batches():
    rng = np.random.default_rng(6)
    square = conditioned(60, 40, 1e6, rng), rng.standard_normal((60, 5))
    tall = conditioned(1500, 40, 1e6, rng), rng.standard_normal((1500, 5))
    for A, y in (correlated(120, 45, 5), correlated(150, 700, 5), square, tall):
        yield Batch.of(Matrix(A, reused=True), y.T), np.arange(min(A.shape[1], 110) + 1)


@greedy
def test_a_result_is_the_same_to_the_bit_in_any_batch_and_among_any_levels(solver):
    for batch, levels in batches():
        whole = solver.solve(batch, levels).estimates
        for s in levels[::5]:
            alone = solver.solve(batch[3:4], np.array([s])).estimates
            assert alone.size[0, 0] == whole.size[3, s] == s
            assert_array_equal(alone.column[0, 0, :s], whole.column[3, 0, :s])
            assert_array_equal(alone.coef[0, 0, :s], whole.coef[3, s, :s])
            assert_array_equal(alone.loss[0, 0], whole.loss[3, s])


@greedy
def test_stopping_at_recovery_makes_the_same_picks(solver):
    for batch, levels in batches():
        whole = solver.solve(batch, levels).estimates
        short = solver.solve_until_recovery(whole.column[:, 0, [2, 29]], batch, levels).estimates
        assert (short.size == np.minimum(levels, 30)).all()
        assert_array_equal(short.column[:, 0, :30], whole.column[:, 0, :30])


def test_a_rotated_problem_keeps_its_loss():
    rng = np.random.default_rng(7)
    A, y = conditioned(60, 20, 1e4, rng), rng.standard_normal(60)
    Q, R = np.linalg.qr(A)
    batch = replace(Batch.of(Matrix(R), (y @ Q)[None]), energy=np.array([y @ y]))
    losses = [np.sum((A @ fit.coef - y) ** 2) for fit in omp.path(A, y, range(21))]
    found = omp.solve(batch, np.arange(21)).estimates.loss[0]
    given = np.isfinite(found)
    assert given[:3].all()
    assert_allclose(found[given], np.array(losses)[given], rtol=1e-12)
    stopped = omp.solve(batch, np.array([20]), residual_norm=np.mean(losses[17:19]) ** 0.5)
    assert stopped.estimates.size[0, 0] == 18


@greedy
@pytest.mark.parametrize("shape", [(400, 10_000), (100_000, 40)], ids=str)
@pytest.mark.parametrize("order", "CF")
def test_a_large_matrix_is_never_copied(solver, shape, order):
    A = np.asarray(np.random.default_rng(8).random(shape) - 0.5, order=order)
    y = A[:, :8].sum(axis=1)
    solver(A, y, 8)  # compiling takes memory too
    tracemalloc.start()
    fit = solver(A, y, 8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sorted(fit.support) == list(range(8))
    assert peak < A.nbytes / 3
