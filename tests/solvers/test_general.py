"""`omp`, `ols` and `oracle` on general problems, against their definitions and other libraries."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import spams
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor, orthogonal_mp

from sparsesweep.solvers import (
    InputError,
    Loss,
    PartialDCT,
    PartialFourier,
    fitting,
    ols,
    omp,
    oracle,
)
from sparsesweep.solvers.problem import Batch, Matrix

HUBER = Loss(
    lambda z, y: np.where(abs(z - y) < 1, (z - y) ** 2 / 2, abs(z - y) - 0.5),
    lambda z, y: np.clip(z - y, -1, 1),
)
POISSON = Loss(lambda z, y: np.exp(z) - y * z, lambda z, y: np.exp(z) - y, lambda z, y: np.exp(z))


def draw(rng, *shape, field=float):
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if field is complex else values


def problem(*y_shape, field=float, n=30, d=48, seed=0):
    rng = np.random.default_rng(seed)
    A = (draw(rng, n, d, field=field) + 0.5) * rng.uniform(0.1, 10, d)
    return A, draw(rng, n, *y_shape, field=field)


def plain(A, Y, s, *, by_loss=False, block=1, nonnegative=False, normalize=True):
    """The greedy rules from their definitions, for one problem Y (n, snapshots)."""
    unit, picks = A / np.linalg.norm(A, axis=0) ** normalize, []
    x = np.zeros((A.shape[1], Y.shape[1]), np.result_type(A, Y))
    for _ in range(s // block):
        corr = unit.conj().T @ (Y - A @ x)
        scores = np.linalg.norm(np.maximum(corr, 0) if nonnegative else corr, axis=1) ** 2
        if by_loss:
            more = (A[:, [*picks, j]] for j in range(len(x)))
            scores = np.array([np.linalg.norm(B @ np.linalg.lstsq(B, Y)[0]) for B in more])
        scores[picks] = 0
        picks += range(
            first := scores.reshape(-1, block).sum(axis=1).argmax() * block, first + block
        )
        if nonnegative:
            x[picks] = np.transpose([scipy.optimize.nnls(A[:, picks], y)[0] for y in Y.T])
        else:
            x[picks] = np.linalg.lstsq(A[:, picks], Y)[0]
    return x, [j for j in picks if x[j].any()]


@pytest.mark.parametrize("m", [1, 5])  # only the larger batch repays the Gram matrix
@pytest.mark.parametrize("snapshots", [1, 3])
@pytest.mark.parametrize(
    ("solver", "field", "options"),
    [
        (omp, complex, {}),
        (omp, complex, {"block": 2, "normalize": False}),
        (omp, float, {}),
        (omp, float, {"block": 4}),
        (omp, float, {"nonnegative": True}),
        (omp, float, {"nonnegative": True, "block": 2}),
        (ols, complex, {}),
        (ols, float, {}),
    ],
    ids=str,
)
def test_the_definitions(solver, field, options, snapshots, m):
    A, y = problem(snapshots, m, field=field)
    levels = [9, 0, 4]
    for s, fit in zip(levels, solver.path(A, y, levels, joint=True, **options), strict=True):
        x, picks = plain(A, y[..., -1], s, by_loss=solver is ols, **options)
        assert fit.support[-1].tolist() == picks
        assert_allclose(fit.coef[..., -1], x, atol=1e-11)
        for t in np.flatnonzero(np.array(fit.outcome) != "converged"):
            assert fit.outcome[t] == "exhausted"
            assert_allclose(fit.coef[:, 0, t], scipy.optimize.nnls(A, y[:, 0, t])[0], atol=1e-11)


@pytest.mark.parametrize("solver", [omp, ols])
@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"normalize": False}, {"residual_norm": 4}, {"include": [7, 0, 3], "exclude": [5, 9]}],
    ids=str,
)
def test_the_general_form_equals_the_fast_path(solver, joint, options):
    A, y = problem(4)
    A[:, 0], A[:, 1] = 2 * A[:, 7], 0
    levels = [3, 12, 40]
    fast, general = (solver.path(B, y, levels, joint=joint, **options) for B in (A, A + 0j))
    for ours, theirs in zip(fast[:2], general[:2], strict=True):
        assert_allclose(ours.coef, theirs.coef, atol=1e-11)
        assert_array_equal(np.hstack(ours.support), np.hstack(theirs.support))
    # At the rank every column ties, so only the fit is the same.
    assert_allclose(A @ fast[2].coef, A @ general[2].coef, atol=1e-9)
    assert fast[2].outcome == general[2].outcome
    assert_array_equal(fast[2].iterations, general[2].iterations)


@pytest.mark.parametrize("s", [10, 70])  # by rows of the Gram matrix, and by transforms alone
@pytest.mark.parametrize("kind", ["dct", "fourier", "sparse", "bare"])
def test_an_operator_gives_what_its_dense_form_does(kind, s):
    rng = np.random.default_rng(0)
    A = (PartialFourier if kind == "fourier" else PartialDCT)(256, rng.permutation(256)[:128])
    matrix, y, norms = A.toarray(), draw(rng, 128, 2, field=complex), {}
    if kind == "sparse":
        A = scipy.sparse.csr_array(matrix := matrix * (rng.random(A.shape) < 0.2))
    if kind == "bare":
        A, norms = aslinearoperator(matrix), {"column_norms": A.column_norms}
    for b, options in (y.real, {}), (y, {"joint": True, "block": 2}):
        assert_allclose(omp(A, b, s, **options, **norms).coef, omp(matrix, b, s, **options).coef)


@pytest.mark.parametrize(
    "options",
    [{}, {"nonnegative": True}, {"loss": "logistic"}, {"loss": HUBER, "nonnegative": True}],
    ids=["squared", "nonnegative", "logistic", "both"],
)
def test_a_fit_too_large_to_gather_is_the_same(monkeypatch, options):
    rng = np.random.default_rng(0)
    A, y = PartialDCT(128, rng.permutation(128)[:64]), np.sign(draw(rng, 64))
    expected = oracle(A.toarray(), y, support=range(8), **options)
    monkeypatch.setattr(fitting, "GATHERED_COLUMNS", 0)
    monkeypatch.setattr(A, "columns", None)
    fit = oracle(A, y, support=range(8), **options)
    assert_allclose(fit.coef, expected.coef, atol=1e-10)
    assert fit.outcome == "converged"


def test_agreement_with_spams_and_scikit_learn():
    A, y = problem(4)
    A = np.asfortranarray(A / np.linalg.norm(A, axis=0))
    theirs = spams.somp(np.asfortranarray(y), A, np.int32([0]), L=8, eps=0.0, numThreads=1)
    for B in A, A + 0j:
        assert_allclose(ols(B, y, 8, joint=True).coef, theirs.toarray(), atol=1e-11)
    theirs = orthogonal_mp(A, y, n_nonzero_coefs=8)
    assert_allclose(omp(scipy.sparse.csc_array(A), y, 8).coef, theirs, atol=1e-11)


@pytest.mark.parametrize("solver", [omp, ols])
@pytest.mark.parametrize("digits", [2, 4, 6])
def test_ill_conditioned_complex_columns_lose_no_more_than_qr_does(solver, digits):
    rng = np.random.default_rng(0)
    U, V = (np.linalg.qr(draw(rng, n, 8, field=complex))[0] for n in (30, 8))
    A, x = U * np.logspace(0, -digits, 8) @ V, draw(rng, 8, field=complex)
    assert_allclose(solver(A, A @ x, 8).coef, x, atol=max(1e-11, 1e-15 * 10**digits))


@pytest.mark.parametrize("field", [float, complex])
@pytest.mark.parametrize(("a", "b"), [(1e-200, 1), (1, 1e-200), (1e200, 1e250)])
def test_scales_change_nothing(a, b, field):
    A, y = problem(2, 3, field=field)
    y[:, 0, 0] *= 1e-3
    ours = omp(A * a, y * b, 20, joint=True, residual_norm=4 * b)
    assert_allclose(ours.coef, omp(A, y, 20, joint=True, residual_norm=4).coef * (b / a))


@pytest.mark.parametrize("loss", ["logistic", POISSON], ids=["logistic", "poisson"])
def test_each_pick_has_the_largest_gradient_and_each_fit_is_scikit_learns(loss):
    rng = np.random.default_rng(0)
    A = draw(rng, 200, 30) * rng.uniform(0.5, 1, 30)
    z, exact = A[:, :3] @ [1, -1, 0.5], {"fit_intercept": False, "tol": 1e-12}
    if loss is POISSON:
        y, mean, model = rng.poisson(np.exp(z)), np.exp, PoissonRegressor(alpha=0, **exact)
    else:
        y, mean, model = rng.random(200) < expit(z), expit, LogisticRegression(alpha=0, **exact)
    fits = omp.path(A, y, range(6), loss=loss)
    for before, fit in pairwise(fits):
        gradient = (y - mean(A @ before.coef)) @ A / np.linalg.norm(A, axis=0)
        assert (fit.support[-1], fit.outcome) == (abs(gradient).argmax(), "converged")
        theirs = model.set_params(solver="newton-cholesky").fit(A[:, fit.support], y).coef_
        assert_allclose(fit.coef[fit.support], theirs.ravel(), atol=1e-9)


def test_a_loss_with_straight_parts_ignores_outliers():
    A, _ = problem(n=100)
    y = A[:, [3, 9]] @ [5, -5]
    y[:4] += 1e4
    fit = omp(A, y, 2, loss=HUBER)
    assert (sorted(fit.support), fit.outcome) == ([3, 9], "converged")
    assert_allclose(HUBER.derivative(A @ fit.coef, y) @ A[:, [3, 9]], 0, atol=1e-7)


@pytest.mark.parametrize("size", [1e-8, 1, 1e8])
def test_a_loss_is_minimised_at_any_scale_of_y(size):
    log_cosh = Loss(lambda z, y: np.logaddexp(z - y, y - z), lambda z, y: np.tanh(z - y))
    A, _ = problem()
    fit = oracle(A, A[:, [3, 9]] @ [size, -size], support=[3, 9], loss=log_cosh)
    assert_allclose(fit.coef[[3, 9]], [size, -size])
    assert fit.outcome == "converged"


def test_the_outcome_is_separable_just_when_a_linear_programme_says_so():
    seen = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        A, y = draw(rng, 16, 8) * (rng.random((16, 8)) < 0.7), np.sign(draw(rng, 16))
        margins = A * y[:, None]
        best = scipy.optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(16), bounds=(-1, 1))
        seen.append("separable" if best.fun < -1e-6 else "converged")
        assert oracle(A, y, support=range(8), loss="logistic").outcome == seen[-1]
    assert 15 < seen.count("separable") < 45


def test_separable_data_gives_a_finite_fit_that_says_so():
    A = draw(np.random.default_rng(0), 100, 20)
    y = np.sign(A[:, 4] - A[:, 7])
    fits = omp.path(A, y, [1, 2, 10], loss="logistic")
    assert [fit.outcome for fit in fits] == ["converged", "separable", "separable"]
    assert sorted(fits[2].support) == [4, 7]
    assert_array_equal(np.sign(A @ fits[2].coef), y)
    A[:, 0] = (y > 0) & (np.arange(100) < 10)  # it settles a few rows, and leaves the others
    assert oracle(A, y, support=[0, 4], loss="logistic").outcome == "separable"
    noisy = np.where(np.arange(100) < 10, y, np.sign(draw(np.random.default_rng(1), 100)))
    fit = omp(A, noisy, 18, loss="logistic", include=[0])
    assert (fit.outcome, len(fit.support)) == ("separable", 18)
    assert_allclose((noisy * expit(-noisy * (A @ fit.coef))) @ A[:, fit.support], 0, atol=1e-8)
    balanced = oracle([[1.0], [1]], [1, -1], support=[0], loss="logistic")
    assert (balanced.outcome, balanced.coef.tolist()) == ("converged", [0])


@pytest.mark.parametrize("field", [float, complex])
def test_the_oracle_is_least_squares(field):
    A, y = problem(3, field=field)
    fit, x = oracle(A, y, support=[9, 2, 5]), np.zeros((48, 3), field)
    x[[2, 5, 9]] = np.linalg.lstsq(A[:, [2, 5, 9]], y)[0]
    assert_allclose(fit.coef, x, atol=1e-13)
    assert fit.support[0].tolist() == [2, 5, 9]
    assert not oracle(A, y, support=[]).coef.any()
    assert_allclose(A @ oracle(A, y, support=range(48)).coef, y, atol=1e-12)


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        (omp, {"block": 2, "residual_norm": 5.0}),
        (omp, {"nonnegative": True, "normalize": False}),
        (oracle, {"support": (1, 4)}),
    ],
    ids=str,
)
def test_a_sweeps_batch_gives_what_direct_calls_do_even_when_rotated(solver, options):
    (A, y), levels = problem(3, d=12), np.array([0, 2, 8])
    Q, R = np.linalg.qr(A)
    batch = Batch.of(Matrix(R), y.T @ Q)
    batch.energy[:] = np.sum(y**2, axis=0)
    path = solver.solve(batch, levels, **options)
    for level, fit in enumerate(solver.path(A, y, levels, **options)):
        for t, size in enumerate(path.estimates.size[:, level]):
            column = path.estimates.column[t, level, :size]
            x = path.estimates.coef[t, level, :size] * path.scale[column]
            assert_allclose(np.bincount(column, x, 12), fit.coef[:, t], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"block": 5}, "does not divide the 48 columns"),
        ({"block": 2, "include": [0], "exclude": [1]}, "both included and excluded"),
        ({"loss": "hinge"}, "'squared', 'logistic'"),
        ({"loss": "logistic"}, "y of -1 and 1"),
        ({"loss": HUBER, "residual_norm": 1}, "for the squared loss"),
        ({"loss": Loss(HUBER.value, lambda z, y: y - z)}, "not that of its value"),
        ({"loss": Loss(lambda z, y: np.sum(z), np.subtract)}, "each entry"),
        ({"loss": Loss(lambda z, y: -(z**2), lambda z, y: -2 * z)}, "not convex"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        omp(*problem(), 2, **options)


@pytest.mark.parametrize(("support", "cause"), [(None, "needs `support`"), ([48], "48 columns")])
def test_the_oracle_needs_columns_that_exist(support, cause):
    with pytest.raises(InputError, match=cause):
        oracle(*problem(), support=support)
