"""Changes to a problem that must change every solver's result only as they should."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sparsesweep.solvers.api import find_solver, solver_names

S = 4
LEVELLED = [name for name in solver_names() if find_solver(name).needs_level]


@pytest.fixture(params=LEVELLED)
def solver(request):
    return find_solver(request.param)


@pytest.fixture(params=[(0, 40, 15), (1, 25, 30), (2, 33, 17)], ids=str)
def problem(request):
    seed, n, d = request.param
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((n, d))
    A += 0.4 * np.roll(A, 1, axis=1)
    y = A[:, rng.choice(d, 3, replace=False)] @ [2, -1.5, 1] + 0.3 * rng.standard_normal(n)
    return A, y, rng


def assert_same(coef, expected):
    assert np.flatnonzero(coef).tolist() == np.flatnonzero(expected).tolist()
    assert_allclose(coef, expected, atol=1e-6)


def test_scaling_columns_rescales_coefficients(solver, problem):
    A, y, rng = problem
    factors = 10 ** rng.uniform(-12, 12, A.shape[1]) * rng.choice([-1, 1], A.shape[1])
    assert_same(solver(A * factors, y, S).coef * factors, solver(A, y, S).coef)


@pytest.mark.parametrize("factor", [-1, 1e-30, 1e30, 1e-200])
def test_scaling_y_scales_coefficients(solver, problem, factor):
    A, y, _ = problem
    assert_same(solver(A, y * factor, S).coef / factor, solver(A, y, S).coef)


def test_permuting_columns_permutes_coefficients(solver, problem):
    A, y, rng = problem
    order = rng.permutation(A.shape[1])
    assert_same(solver(A[:, order], y, S).coef, solver(A, y, S).coef[order])


def test_row_order_and_memory_layout_do_not_matter(solver, problem):
    A, y, rng = problem
    order = rng.permutation(len(A))
    assert_same(solver(np.asfortranarray(A[order]), y[order], S).coef, solver(A, y, S).coef)


def test_on_unit_columns_the_literal_rule_is_the_same(solver, problem):
    A, y, _ = problem
    A = A / np.linalg.norm(A, axis=0)
    assert_same(solver(A, y, S, normalize=False).coef, solver(A, y, S).coef)


def test_the_support_is_the_non_zeros_and_within_the_level(solver, problem):
    A, y, _ = problem
    for s, fit in enumerate(solver.path(A, y, range(6))):
        assert sorted(fit.support) == np.flatnonzero(fit.coef).tolist()
        assert len(fit.support) <= s


@pytest.mark.parametrize("name", [n for n in LEVELLED if not find_solver(n).multi_output])
def test_right_hand_sides_are_separate_problems(name, problem):
    A, y, rng = problem
    solver, ys = find_solver(name), np.c_[y, np.zeros_like(y), rng.standard_normal(len(y))]
    together = solver(A, ys, S)
    for t in range(3):
        alone = solver(A, ys[:, t], S)
        assert_same(together.coef[:, t], alone.coef)
        assert together.support[t].tolist() == alone.support.tolist()
        assert together.outcome[t] == alone.outcome
