"""The general forms equal the kernels, and go on to complex numbers, groups and other losses."""

from itertools import product

import numpy as np
import plain_thresholding as plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain_thresholding import RULES, VARIANTS, largest, noisy_problem, random_design
from scipy.sparse import csc_array
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from sparsesweep.solvers import Loss, PartialDCT, PartialFourier, iht, niht
from sparsesweep.solvers.api import find_solver

SMOOTH = "iht", "htp", "pht"


def assert_same(found, expected):
    assert_allclose(found.coef, expected.coef, atol=1e-9)
    assert_array_equal(found.support, expected.support)
    assert (found.outcome, found.iterations) == (expected.outcome, expected.iterations)


@pytest.mark.parametrize("kind", ["wide", "correlated", "decoys"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *VARIANTS,
        ("iht", {"step": "spectral"}),
        ("iht", {"step": 30}),
        ("htp", {"normalize": False}),
    ],
    ids=str,
)
def test_the_kernel_takes_the_same_iterations(name, options, kind):
    rng, solver = np.random.default_rng(0), find_solver(name)
    A, y = noisy_problem(kind, rng)
    A = A * rng.uniform(0.5, 2, A.shape[1])
    options = options | {"max_iter": 60, "history": True}
    paths = (solver.path(form, y, [0, 1, 6, 13], **options) for form in (csc_array(A), A))
    for general, fast in zip(*paths, strict=True):
        assert_same(general, fast)
        assert_allclose(general.losses, fast.losses, rtol=1e-8)


@pytest.mark.parametrize("name", RULES)
def test_ties_copies_and_zero_columns_go_as_in_the_kernel(name):
    rng, solver = np.random.default_rng(1), find_solver(name)
    A = random_design(rng, 30, 12)
    A[:, 7], A[:, 9], A[:, 4] = -3 * A[:, 2], A[:, 0], 0
    for s in 3, 11:
        y = A[:, :3].sum(axis=1) + 0.1 * rng.standard_normal(30)
        assert_same(solver(csc_array(A), y, s, max_iter=40), solver(A, y, s, max_iter=40))
    Q = np.linalg.qr(rng.standard_normal((12, 12)))[0]
    assert solver(csc_array(Q), Q.sum(axis=1), 5).support.tolist() == [0, 1, 2, 3, 4]
    assert not solver(csc_array(A), np.zeros(30), 3).coef.any()
    assert not solver(csc_array(0 * A), y, 3).coef.any()


def largest_pairs(v, count):
    return (2 * largest(np.hypot(v[::2], v[1::2]), count)[:, None] + [0, 1]).ravel()


@pytest.mark.parametrize("kind", ["complex", "block", "joint"])
@pytest.mark.parametrize("name", RULES)
def test_groups_take_the_iterations_of_the_definition(name, kind, monkeypatch):
    """A complex problem is a real one on pairs of entries, and snapshots are a block problem."""
    rng, solver = np.random.default_rng(2), find_solver(name)
    A = random_design(rng, 40, 60) + 1j * random_design(rng, 40, 60)
    A /= np.linalg.norm(A, axis=0)
    y = A[:, 6:12] @ np.exp(1j * np.arange(6)) + 0.05 * rng.standard_normal(40)
    pairs = np.kron(A.real, np.eye(2)) + np.kron(A.imag, [[0, -1], [1, 0]])
    if kind == "joint":
        A = A.real / np.linalg.norm(A.real, axis=0)
        pairs = np.kron(A, np.eye(2))
    options = {"max_iter": 30, "history": True}
    found = {
        "complex": lambda: solver(A, y, 6, **options),
        "block": lambda: solver(pairs, y.view(float), 12, block=2, **options),
        "joint": lambda: solver(A, y.view(float).reshape(-1, 2), 6, joint=True, **options),
    }[kind]()
    monkeypatch.setattr(plain, "largest", largest_pairs)
    expected = plain.iterates(name, pairs, y.view(float), 6, max_iter=30)
    assert_allclose(np.ravel(found.coef).view(float), expected[-1], atol=1e-9)
    losses = np.sum((expected @ pairs.T - y.view(float)) ** 2, axis=1)
    assert_allclose(found.losses, losses, rtol=1e-8)


@pytest.mark.parametrize("transform", [PartialDCT, PartialFourier])
@pytest.mark.parametrize("name", RULES)
def test_a_transform_too_large_to_form(name, transform):
    rng, d = np.random.default_rng(3), 2**13
    A, x = transform(d, rng.choice(d, d // 4, replace=False)), np.zeros(d)
    x[rng.choice(d, 12, replace=False)] = rng.uniform(1, 2, 12)
    assert_allclose(find_solver(name)(A, A @ x, 12).coef, x, atol=1e-6)


@pytest.mark.parametrize("transform", [PartialDCT, PartialFourier])
@pytest.mark.parametrize("name", RULES)
def test_a_transform_gives_what_its_matrix_does(name, transform):
    """A Fourier matrix's columns come in conjugate pairs, which are not copies."""
    rng, solver = np.random.default_rng(3), find_solver(name)
    A, y = transform(90, rng.choice(90, 40, replace=False)), rng.standard_normal(80).view(complex)
    assert_same(solver(A, y, 8, max_iter=20), solver(A.toarray(), y, 8, max_iter=20))


@pytest.mark.parametrize("transform", [PartialDCT, PartialFourier])
@pytest.mark.parametrize(
    "options",
    [{}, {"block": 2}, {"joint": True}, {"normalize": False}, {"nonnegative": True}],
    ids=str,
)
def test_niht_spares_the_transforms_while_its_support_holds(transform, options, monkeypatch):
    """With `history` it spares none. Noise and spare places bring supports that barely hold."""
    rng, calls, spared = np.random.default_rng(0), [], 0
    transform = PartialDCT if "nonnegative" in options else transform
    A = transform(200, rng.choice(200, 70, replace=False))
    adjoint = A.adjoint_times
    monkeypatch.setitem(niht.general.__globals__, "_LIKELY", 0.0)  # so that some fail on the way
    monkeypatch.setattr(A, "adjoint_times", lambda r: calls.append(1) or adjoint(r))
    for noise, s in product([0, 0.3, 1, 3], [0, 6, 8, 9, 10, 14]):
        x = np.zeros((200, 2))
        x[np.repeat(rng.permutation(100) < 4, 2)] = rng.uniform(0.1, 2, (8, 2))
        y = A @ x + noise * rng.standard_normal((70, 2))
        y = y if "joint" in options else y[:, 0]
        expected = niht(A, y, s, history=True, max_iter=25, **options)
        calls.clear()
        assert_same(niht(A, y, s, max_iter=25, **options), expected)
        spared += expected.iterations - len(calls)
    assert spared > 0


@pytest.mark.parametrize("name", ["iht", "accelerated_iht", "niht"])
def test_nonnegative_ends_at_the_best_fit_on_its_support(name):
    A, y = noisy_problem("wide", np.random.default_rng(4))
    both = np.hstack([A, -A])  # these are no copies, since x may not change sign
    fit, signed = find_solver(name)(both, y, 6, nonnegative=True), find_solver(name)(A, y, 6)
    assert (fit.outcome, fit.coef.min()) == ("converged", 0)
    assert_allclose(both @ fit.coef, A @ signed.coef, atol=1e-6)
    fit = find_solver(name)(A, y, 12, nonnegative=True, tol=1e-10)
    assert fit.coef.min() == 0
    assert_allclose(fit.coef, plain.fit(A, y, fit.support), atol=1e-6)


def classes(rng, n=300, d=60):
    A = rng.standard_normal((n, d))
    return A, np.where(rng.random(n) < expit(A[:, [3, 8, 20]] @ [2, -2, 1.5]), 1, -1)


@pytest.mark.parametrize("s", [3, 8])
@pytest.mark.parametrize("name", SMOOTH)
def test_the_logistic_fit_is_scikit_learns_on_its_support(name, s):
    A, y = classes(np.random.default_rng(5))
    fit = find_solver(name)(A, y, s, loss="logistic", history=True)
    assert (fit.outcome, len(fit.support)) == ("converged", s)
    assert {3, 8, 20} <= set(fit.support)
    model = LogisticRegression(alpha=0, fit_intercept=False, tol=1e-10).fit(A[:, fit.support], y)
    assert_allclose(fit.coef[fit.support], model.coef_[0], atol=1e-5)
    assert np.diff(fit.losses).max() < 1e-7
    assert fit.losses[-1] == pytest.approx(2 * np.logaddexp(0, -y * (A @ fit.coef)).sum())


@pytest.mark.parametrize("options", [{}, {"step": "spectral"}, {"max_iter": 3}, {"tol": 0.2}])
@pytest.mark.parametrize("name", ["iht", "htp"])
def test_separable_classes_give_a_finite_fit_that_says_so(name, options):
    A = np.random.default_rng(6).standard_normal((80, 30))
    y = np.sign(A[:, 2] - A[:, 5])
    fit = find_solver(name)(A, y, 2, loss="logistic", **options)
    assert (fit.outcome, fit.support.tolist()) == ("separable", [2, 5])
    assert fit.iterations < 50
    assert_array_equal(np.sign(A @ fit.coef), y)


@pytest.mark.parametrize("name", SMOOTH)
def test_the_users_own_loss(name):
    rng = np.random.default_rng(7)
    A = rng.uniform(-1, 1, (300, 40))
    y = rng.poisson(np.exp(A[:, [1, 9]] @ [2, -1.5])).astype(float)
    poisson = Loss(lambda z, y: np.exp(z) - y * z, lambda z, y: np.exp(z) - y)
    fit = find_solver(name)(A, y, 2, loss=poisson)
    assert (fit.outcome, fit.support.tolist()) == ("converged", [1, 9])
    model = PoissonRegressor(alpha=0, fit_intercept=False, tol=1e-10).fit(A[:, [1, 9]], y)
    assert_allclose(fit.coef[[1, 9]], model.coef_, atol=1e-5)


@pytest.mark.parametrize("size", [1, 1e4])
def test_a_loss_that_is_straight_far_out_resists_outliers(size):
    rng = np.random.default_rng(8)
    A = rng.standard_normal((100, 200))
    y = size * (A[:, :3].sum(axis=1) + 100 * (np.arange(100) < 5))
    huber = Loss(lambda z, y: np.hypot(1, z - y), lambda z, y: (z - y) / np.hypot(1, z - y))
    assert_allclose(iht(A, y, 3, loss=huber).coef / size, np.arange(200) < 3, atol=0.1)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_spectral_step_on_a_few_complex_columns(d):
    rng = np.random.default_rng(9)
    A = random_design(rng, 6, d) * np.exp(2j * np.pi * rng.random((6, d)))
    y = rng.standard_normal(6)
    first = iht(A, y, d, step="spectral", max_iter=1).coef
    assert_allclose(first, A.conj().T @ y / np.linalg.norm(A, 2) ** 2)


@pytest.mark.parametrize("d", [5, 8, 43])
def test_thresholding_magnitudes_that_tie_or_lie_far_apart(d):
    rng, levels = np.random.default_rng(10), range(d + 1)
    near_ties = rng.integers(-3, 4, d) * (1 + 1e-13 * rng.random(d))
    for y in near_ties, rng.standard_normal(d) * 10 ** rng.uniform(-100, 0, d):
        for A in np.eye(d), csc_array(np.eye(d)):
            found = [fit.coef for fit in iht.path(A, y, levels, max_iter=1)]
            assert_array_equal(found, [plain.keep(y, s) for s in levels])
