"""AMP follows its state evolution, stops at a lasso solution, and says when it diverges."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from plain_thresholding import random_design, sparse_signals
from sklearn.linear_model import Lasso

from sparsesweep.solvers import PartialDCT, PartialFourier, amp


def gaussian(rng, shape, field):
    if field is float:
        return rng.standard_normal(shape)
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def soft(v, threshold):
    return np.sign(v) * np.maximum(np.abs(v) - threshold, 0)


@pytest.mark.parametrize("field", [float, complex])
def test_the_error_follows_the_state_evolution(field):
    rng, n, d, sigma, multiplier = np.random.default_rng(0), 500, 1000, 0.05, 1.3
    A = gaussian(rng, (n, d), field)
    A /= norm(A, axis=0)
    X = np.sign(sparse_signals(rng, d, 100, 40))
    Y = A @ X + sigma * gaussian(rng, (n, 40), field)
    signal, Z, error = X.ravel().repeat(5), gaussian(rng, 5 * X.size, field), 0.1
    for t in range(1, 17):
        tau = np.sqrt(sigma**2 + error * d / n)
        error = np.mean(np.abs(soft(signal + tau * Z, multiplier * tau) - signal) ** 2)
        if t in (1, 2, 4, 8, 16):
            found = amp(A, Y, multiplier=multiplier, max_iter=t).coef
            assert np.mean(np.abs(found - X) ** 2) == pytest.approx(error, rel=0.1)


@pytest.mark.parametrize(
    ("field", "block", "n", "d", "curve"),
    [(float, 1, 300, 600, 0.3857), (complex, 1, 200, 400, 0.4579), (float, 4, 300, 600, 0.5102)],
)
def test_the_transition_is_near_that_of_basis_pursuit(field, block, n, d, curve):
    rng = np.random.default_rng(1)
    A = gaussian(rng, (n, d), field)
    for shift, least, most in (-0.06, 0.8, 1), (0.06, 0, 0.2):
        groups = sparse_signals(rng, d // block, round((curve + shift) * n / block), 15) != 0
        X = groups.repeat(block, axis=0) * gaussian(rng, (d, 15), field)
        found = amp(A, A @ X, block=block, max_iter=400).coef
        assert least <= np.mean(norm(found - X, axis=0) < 1e-3 * norm(X, axis=0)) <= most


def test_a_fixed_point_is_a_lasso_solution_and_the_history_ends_there():
    rng = np.random.default_rng(2)
    A = random_design(rng, 150, 300)
    Y = A @ sparse_signals(rng, 300, 10, 6) + 0.05 * rng.standard_normal((150, 6))
    fit = amp(A, Y, multiplier=2, history=True)
    assert fit.outcome.count("converged") >= 3
    for t in np.flatnonzero(np.array(fit.outcome) == "converged"):
        x, residual = fit.coef[:, t], Y[:, t] - A @ fit.coef[:, t]
        lasso = Lasso(2 * norm(residual) / 150**1.5, fit_intercept=False, tol=1e-12)
        assert_allclose(x, lasso.fit(A, Y[:, t]).coef_, atol=1e-6)
        assert len(fit.losses[t]) == fit.iterations[t]
        assert fit.losses[t][-1] == pytest.approx(residual @ residual)
        assert_allclose(amp(A, Y[:, t], multiplier=2).coef, x, atol=1e-12)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("transform", [PartialDCT, PartialFourier])
def test_a_transform_gives_what_its_matrix_does(transform, normalize):
    rng = np.random.default_rng(3)
    A, x = transform(512, rng.choice(512, 200, replace=False)), sparse_signals(rng, 512, 20, 1)
    fit, formed = (amp(form, A @ x[:, 0], normalize=normalize) for form in (A, A.toarray()))
    assert_allclose(fit.coef, formed.coef, atol=1e-10)
    assert_allclose(fit.coef, x[:, 0], atol=1e-6)
    assert_array_equal(fit.support, np.flatnonzero(x))


def test_on_correlated_columns_it_ends_as_diverged():
    rng = np.random.default_rng(4)
    A = random_design(rng, 100, 200, 0.9)
    fit = amp(A, A @ sparse_signals(rng, 200, 10, 1)[:, 0])
    assert (fit.outcome, fit.support.size) == ("diverged", 0)
    assert np.isnan(fit.coef).all()
    assert fit.iterations < 100


@pytest.mark.parametrize(("a", "y"), [(0, 1), (1, 0), (1j, 0)])
def test_nothing_to_fit(a, y):
    fit = amp(a * random_design(np.random.default_rng(5), 10, 20), np.full(10, y))
    assert (fit.outcome, fit.coef.any()) == ("converged", False)
