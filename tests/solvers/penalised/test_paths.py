"""What holds for every penalised solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from penalised_problems import correlated, decoys

from sparsesweep.solvers import dantzig, lasso, log_sum, mcp, scad
from sparsesweep.solvers.problem import Batch, Matrix

pytestmark = pytest.mark.parametrize(
    "solver", [lasso, dantzig, scad, mcp, log_sum], ids=lambda solver: solver.name
)


def test_a_level_does_not_depend_on_the_others_asked(solver):
    for A, y, _ in correlated(0, 24, 40, 12, rho=3), decoys(0.25, d=30, s_star=4):
        levels = range(min(A.shape) + 1)
        for s, fit in zip(levels, solver.path(A, y, levels), strict=True):
            alone = solver(A, y, s)
            assert_allclose(alone.coef, fit.coef, atol=1e-9)
            assert (alone.outcome, alone.iterations) == (fit.outcome, fit.iterations)


def test_a_problem_does_not_depend_on_those_before_it(solver):
    A, y, _ = correlated(0, 40, 500)
    batch = Batch.of(Matrix(A, reused=True), y + np.random.default_rng(0).normal(0, 0.1, (4, 40)))
    whole, last = (solver.solve(part, np.array([5, 35])).estimates for part in (batch, batch[3:]))
    for level, size in enumerate(last.size[0]):
        assert_array_equal(whole.column[3, level, :size], last.column[0, level, :size])
        assert_array_equal(whole.coef[3, level, :size], last.coef[0, level, :size])


@pytest.mark.parametrize("order", "CF")
def test_the_same_without_a_gram_matrix(solver, order):
    A, y, _ = correlated(0, 30, 600)
    A = np.asarray(A, order=order)
    assert not Matrix(A).gram_pays(26)
    alone, together = solver(A, y, 25), solver(A, np.tile(y[:, None], 8), 25)
    assert_allclose(alone.coef, together.coef[:, 0], atol=1e-7)


@pytest.mark.parametrize("factor", [1e-200, 1e-9, 1e200])
def test_the_penalty_is_in_the_units_of_y(solver, factor):
    A, y, _ = correlated(0, 30, 20)
    fit = solver(A, factor * y, 6)
    assert fit.penalty / factor == pytest.approx(solver(A, y, 6).penalty, rel=1e-6)


def test_a_small_true_term_is_support_and_rounding_is_not(solver):
    for seed in range(10):
        A = correlated(seed, 60, 30)[0]
        y = A[:, [2, 11, 25]] @ [1e4, -1, 1e-3]
        for fit in solver.path(A, y, [3, 10, 30]):
            assert list(fit.support) == [2, 11, 25]
