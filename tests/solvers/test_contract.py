"""Small inputs on which sparse solvers are known to fail, for every solver in the table."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sparsesweep.solvers import InputError, iht, lasso
from sparsesweep.solvers.api import find_solver, solver_names
from sparsesweep.solvers.problem import Batch, Matrix

GREEDY = ["omp", "ols", "fastcan"]
#: These only ever take gradient steps, so conditioning limits how near they get.
FIRST_ORDER = ["iht", "accelerated_iht", "niht"]
#: These end in an exact solve, and the first of them in least squares on their support.
REFITTING = ["omp", "ols", "htp", "pht", "subspace_pursuit", "best_subset"]
EXACT = [*REFITTING, "fastcan", "cosamp", "lasso", "dantzig"]
#: With room for every column, these reach least squares. A new solver need not.
FITTING = [*EXACT, *FIRST_ORDER, "relaxed_lasso", "scad", "mcp", "log_sum"]

#: These are told the sparsity. test_capabilities.py covers the others too.
LEVELLED = [name for name in solver_names() if find_solver(name).needs_level]

every = pytest.mark.parametrize("name", LEVELLED)


def among(names):
    return pytest.mark.parametrize("name", sorted(names))


def solve(name, A, y, s):
    if name == "fastcan":  # mirrored rows have mean zero, and the same solution
        A, y = np.concatenate([A, np.negative(A)]), np.concatenate([y, np.negative(y)])
    return find_solver(name)(A, y, s)


def random_problem(seed=0, m=3):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((40, 12)) * rng.uniform(0.5, 2, 12)
    return A, A[:, [1, 5, 8]] @ rng.uniform(1, 2, (3, m)) + 0.1 * rng.standard_normal((40, m))


@every
@pytest.mark.parametrize(
    ("A", "y", "x"),
    [
        pytest.param(np.eye(3), [3e-9, 2e-9, 0], [3e-9, 2e-9, 0], id="tiny"),
        pytest.param(np.eye(3, dtype="f4"), np.float32([3e-4, 2e-4, 0]), [3e-4, 2e-4, 0], id="f4"),
        pytest.param([[2, 0], [0, 3]], [2, 6], [1, 2], id="integers"),
        pytest.param(
            np.eye(6)[::2, ::2], np.array([3.0, 9, 2, 9, 0])[::2], [3, 2, 0], id="strided"
        ),
        pytest.param(np.eye(4), [1, 0, 0, 5], [1, 0, 0, 5], id="last column first"),
        pytest.param([[0, 1, 0], [0, 0, 1]], [1, 2], [0, 1, 2], id="zero column"),
        pytest.param(np.eye(3) * 1e-200, [3, 2, 0], [3e200, 2e200, 0], id="A underflows"),
        pytest.param(np.eye(3), [3e-200, 2e-200, 0], [3e-200, 2e-200, 0], id="y underflows"),
        pytest.param(np.eye(3) * 1e200, [3e200, 2e200, 0], [3, 2, 0], id="both overflow"),
        pytest.param(np.diag([1e-200, 1e200]), [1, 2], [1e200, 2e-200], id="mixed scales"),
    ],
)
def test_exact_answers(name, A, y, x):
    fit = solve(name, A, y, 2)
    assert_allclose(fit.coef, x, rtol=1e-6)
    assert sorted(fit.support) == np.flatnonzero(x).tolist()
    assert fit.outcome == "converged"


@among(FITTING)
def test_a_column_orthogonal_to_y_is_used(name):
    test_exact_answers(name, [[1, 0.6], [0, 0.8]], [0, 1], [-0.75, 1.25])


@among(GREEDY)
def test_support_is_in_order_of_selection(name):
    assert solve(name, np.eye(4), [1, 0, 0, 5], 2).support.tolist() == [3, 0]


@among(FITTING)
@pytest.mark.parametrize("b", [[0.0, 1, 0], [0.6, 0.8, 0], [0, 0.5, 0]], ids=str)
def test_the_first_of_two_equal_columns_is_used(name, b):
    a = np.array([1.0, 0, 0])
    fit = solve(name, np.column_stack([a, a, b]), a + b, 2)
    assert_allclose(fit.coef, [1, 0, 1], atol=1e-6)


@every
def test_a_zero_column_is_never_picked(name):
    A, y = random_problem()
    A[:, 0] = 0
    fit = solve(name, A, y[:, 0], 12)
    assert 0 not in fit.support
    assert fit.coef[0] == 0
    assert np.isfinite(fit.coef).all()
    assert not solve(name, np.zeros((3, 2)), [1, 2, 3], 2).coef.any()


@among(FITTING)
@pytest.mark.parametrize("n", [3, 8])
def test_s_above_the_rank(name, n):
    rng = np.random.default_rng(1)
    A, y = rng.standard_normal((n, 3)) @ rng.standard_normal((3, 6)), rng.standard_normal(n)
    fit = solve(name, A, y, 5)
    assert_allclose(A @ fit.coef, A @ np.linalg.lstsq(A, y)[0], atol=1e-4)
    if name not in FIRST_ORDER:
        assert (len(fit.support), fit.outcome) == (3, "exhausted")


@among(solver_names())
@pytest.mark.parametrize(
    ("A", "y", "s", "cause"),
    [
        (np.eye(3), np.ones(3), 4, "s is 4.*3 columns"),
        (np.eye(3), np.ones(3), -1, "negative"),
        (np.eye(3), np.ones(3), 1.5, "integer"),
        (np.eye(3), np.ones(4), 1, "rows must match"),
        (np.ones(3), np.ones(3), 1, "2-D"),
        (np.diag([1, np.nan]), np.ones(2), 1, r"A holds NaN at index \(1, 1\)"),
        (np.diag([1, -np.inf]), np.ones(2), 1, "A holds inf"),
        (np.eye(2), [1, np.nan], 1, "y holds NaN"),
        (np.eye(2), [np.inf, 1], 1, "y holds inf"),
    ],
)
def test_bad_input_is_named(name, A, y, s, cause):
    with pytest.raises(InputError, match=cause):
        find_solver(name)(A, y, s)


@every
def test_nothing_to_fit(name):
    A, y = random_problem()
    for fit in solve(name, A, np.zeros(40), 2), solve(name, A, y[:, 0], 0):
        assert not fit.coef.any()
        assert len(fit.support) == 0


@every
def test_a_level_does_not_depend_on_the_others(name):
    A, y = random_problem()
    solver = find_solver(name)
    for levels in [1, 2], [7, 2, 0, 2]:
        alone, among_others = solver(A, y[:, 0], 2), solver.path(A, y[:, 0], levels)[1]
        assert_array_equal(alone.support, among_others.support)
        assert_allclose(alone.coef, among_others.coef, rtol=1e-12)
        assert alone.outcome == among_others.outcome


def test_a_diverged_fit_is_no_answer():
    fit = iht(np.eye(3), [3, 2, 0], 2, step=3)
    assert fit.outcome == "diverged"
    assert np.isnan(fit.coef).all()
    assert len(fit.support) == 0


# The Dantzig selector bounds Aᵀr and not r, so its exact optimum can fit worse than 0.
@among(set(LEVELLED) - {"dantzig"})
def test_no_fit_is_worse_than_zero_on_smooth_spectra(name):
    centres = np.linspace(0, 1, 6)[:, None]
    peaks = np.exp(-25 * (np.linspace(0, 1, 60) - centres) ** 2)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        amounts = rng.random((30, 6))
        A = 0.1 * amounts @ peaks + 1e-4 * rng.standard_normal((30, 60))
        y = amounts[:, 0] + 0.3 * rng.standard_normal(30)
        A, y = A - A.mean(axis=0), y - y.mean()
        fit = find_solver(name)(A, y, 3)
        if fit.outcome == "diverged":
            assert find_solver(name).may_diverge
        else:
            assert np.linalg.norm(y - A @ fit.coef) <= np.linalg.norm(y)


@among(EXACT)
def test_an_exact_solve_keeps_a_small_term_but_not_rounding(name):
    for seed in range(5):
        A = np.random.default_rng(seed).standard_normal((200, 10))
        for s in 3, 6:
            fit = solve(name, A, A[:, [1, 4, 7]] @ [1e5, 1, 1e-2], s)
            assert sorted(fit.support) == [1, 4, 7]


@among(set(FITTING) - set(FIRST_ORDER))
@pytest.mark.parametrize("x", [[1, 1], [2, -1]], ids=str)
def test_two_columns_at_a_tiny_angle(name, x):
    plane = np.linalg.qr(np.random.default_rng(2).standard_normal((10, 2)))[0]
    A = plane @ [[1, np.cos(1e-6)], [0, np.sin(1e-6)]]
    # A stable method errs by about eps·cond = 4e-10, and the normal equations by 1e-3.
    assert_allclose(np.linalg.lstsq(A, A @ x)[0], x, atol=1e-9)
    assert_allclose(solve(name, A, A @ x, 2).coef, x, atol=1e-9)


def test_columns_tied_in_the_lasso_both_enter():
    A, y = np.eye(4), np.array([2.0, -2, 1, 0])
    fit = lasso(A, y, 2)
    assert fit.support.tolist() == [0, 1]
    corr = A.T @ (y - A @ fit.coef)
    assert_allclose(corr[:2], np.abs(corr).max() * np.sign(fit.coef[:2]))


@every
@pytest.mark.parametrize("order", "CF")
def test_inputs_are_left_unchanged(name, order):
    A, y = (np.asarray(array, order=order) for array in random_problem())
    before = A.copy(), y.copy()
    find_solver(name)(A, y, 3)
    assert_array_equal(A, before[0])
    assert_array_equal(y, before[1])


@every
def test_what_a_sweep_relies_on(name):
    solver, levels = find_solver(name), np.array([0, 1, 3, 12])
    A, y = random_problem()
    batch = Batch.of(Matrix(A, reused=True), y.T)
    corr = batch.corr.copy()
    path = solver.solve(batch, levels, **solver.defaults)
    found = path.estimates
    for t, level in np.ndindex(found.size.shape):
        size = found.size[t, level]
        column = found.column[t, 0 if path.nested else level, :size]
        x = np.bincount(column, found.coef[t, level, :size] * path.scale[column], minlength=12)
        assert_allclose(x, solver(A, y[:, t], levels[level]).coef, atol=1e-6)
        loss = np.sum((A @ x - y[:, t]) ** 2)
        least = np.sum((A[:, column] @ np.linalg.lstsq(A[:, column], y[:, t])[0] - y[:, t]) ** 2)
        rounding = 1e-12 * batch.energy[t]
        assert loss <= (least if name in REFITTING else batch.energy[t]) + rounding
        if name in ("omp", "ols") or not np.isnan(found.loss[t, level]):  # others may withhold it
            assert abs(found.loss[t, level] - loss) <= rounding
        if "history" in solver.defaults and size:
            losses = solver(A, y[:, t], levels[level], history=True).losses
            assert abs(losses[-1] - loss) <= rounding
    assert_array_equal(batch.corr, corr)
    assert solver.cost(40, 12, levels, solver.defaults) > 0
    assert pickle.loads(pickle.dumps(solver)) is solver
    assert solver.__doc__
