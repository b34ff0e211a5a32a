import numpy as np
import pytest
from numpy.testing import assert_allclose

from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.least_squares import Factor, least_squares
from sparsesweep.solvers.problem import Matrix


@jit.step
def from_python(columns, y, corr, index, factor, coef):
    return least_squares(columns, y, corr, index, factor, coef)


@pytest.fixture(params=["gram", "C", "F"])
def solve(request):
    factor = Factor.blank(40)  # shared by a test's calls, which must not feel each other

    def solve(A, y, index):
        matrix = Matrix(np.asarray(A, order="F" if request.param == "F" else "C"))
        columns = matrix.columns(1e9 if request.param == "gram" else 0)
        coef, index = np.empty(len(index)), np.array(index, np.int64)
        rank = from_python(columns, y, y @ A * matrix.scale, index, factor, coef)
        return coef * matrix.scale[index], rank

    return solve


def test_any_columns_in_any_order(solve):
    rng = np.random.default_rng(0)
    A, y = rng.standard_normal((131, 50)) * rng.uniform(0.1, 10, 50), rng.standard_normal(131)
    for count in 40, 0, 1, 7, 8, 23:
        index = rng.permutation(50)[:count]
        coef, rank = solve(A, y, index)
        assert_allclose(coef, np.linalg.lstsq(A[:, index], y)[0], atol=1e-12)
        assert rank == count


@pytest.mark.parametrize("condition", [1e1, 1e2, 1e3, 5e3, 1e4, 3e4, 1e5, 1e7])
def test_as_accurate_as_lstsq(solve, condition):
    rng, ours, theirs = np.random.default_rng(1), [], []
    for _ in range(10):
        U, V = (np.linalg.qr(rng.standard_normal((n, 20)))[0] for n in (300, 20))
        A, x = U * np.geomspace(1, 1 / condition, 20) @ V, rng.standard_normal(20)
        ours.append(solve(A, A @ x, range(20))[0] - x)
        theirs.append(np.linalg.lstsq(A, A @ x)[0] - x)
    assert np.abs(ours).max() < 3 * np.abs(theirs).max() + 1e-11


def test_ill_conditioning_that_no_pivot_shows(solve):
    # Kahan's matrix: its pivots are all over 0.02, and its condition number is 3e6.
    A = (np.eye(30) - 0.45 * np.triu(np.ones((30, 30)), 1)) * (1 - 0.45**2) ** (np.c_[:30] / 2)
    x = np.random.default_rng(2).standard_normal(30)
    assert_allclose(solve(A, A @ x, range(30))[0], x, atol=1e-8)


def test_zero_and_dependent_columns_get_nothing(solve):
    rng = np.random.default_rng(3)
    (a, b, c), y = rng.standard_normal((3, 9)), rng.standard_normal(9)
    A = np.column_stack([0 * a, a, a, b, a - 2 * b, c])
    coef, rank = solve(A, y, range(6))
    assert rank == 3
    assert not coef[[0, 2, 4]].any()
    assert_allclose(coef[[1, 3, 5]], np.linalg.lstsq(A[:, [1, 3, 5]], y)[0])


def test_more_columns_than_rows(solve):
    rng = np.random.default_rng(4)
    A, y = rng.standard_normal((5, 40)), rng.standard_normal(5)
    coef, rank = solve(A, y, range(40))
    assert rank == 5
    assert_allclose(coef, np.r_[np.linalg.solve(A[:, :5], y), np.zeros(35)])
