"""What the shared loop promises: outcomes, ties, early stops, and one answer by every route."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain_thresholding import RULES, decoy_design, random_design, sparse_signals

from sparsesweep.solvers import InputError, iht, pht, problem
from sparsesweep.solvers.api import find_solver
from sparsesweep.solvers.problem import Batch, Matrix

LEVELS = np.array([0, 2, 5, 9, 12])


@pytest.fixture(params=RULES)
def solver(request):
    return find_solver(request.param)


def problems(n=70, d=41, noise=0.05):
    rng = np.random.default_rng(0)
    A, X = random_design(rng, n, d, 0.4), sparse_signals(rng, d, 5, 6)
    return A, X, A @ X + noise * rng.standard_normal((n, 6))


def dense(path, d):
    found = path.estimates
    x = np.zeros((*found.size.shape, d))
    for at, size in np.ndenumerate(found.size):
        x[at][found.column[at][:size]] = found.coef[at][:size]
    return x


def test_a_run_is_the_same_to_the_bit_whatever_runs_beside_it(solver):
    A, _, Y = problems()
    batch = Batch.of(Matrix(A, reused=True), Y.T)
    together = dense(solver.solve(batch, LEVELS), 41)
    for t, level in np.ndindex(6, 5):
        alone = solver.solve(batch[t : t + 1], LEVELS[level : level + 1])
        assert_array_equal(dense(alone, 41)[0, 0], together[t, level])


@pytest.mark.parametrize("order", "CF")
def test_without_a_gram_matrix(solver, order, monkeypatch):
    A, _, Y = problems(40, 90)
    expected = solver(A, Y, 9)
    monkeypatch.setattr(problem, "GRAM_ENTRIES", 0)
    assert Matrix(A).columns(1e9).gram.size == 0
    fit = solver(np.asarray(A, order=order), Y, 9)
    assert_allclose(fit.coef, expected.coef, atol=1e-9)
    assert_array_equal(fit.iterations, expected.iterations)


def test_a_problem_rotated_into_its_column_space(solver):
    A, _, Y = problems()
    Q, R = np.linalg.qr(A)
    batch, levels = Batch.of(Matrix(A), Y.T), np.array([5, 20])
    rotated = replace(Batch.of(Matrix(R), Y.T @ Q), energy=batch.energy)
    ours, theirs = (solver.solve(each, levels, history=True) for each in (rotated, batch))
    assert_allclose(dense(ours, 41), dense(theirs, 41), atol=1e-9)
    assert_allclose(ours.extras["losses"][3][1], theirs.extras["losses"][3][1])


def test_levels_after_recovery_are_left_empty(solver):
    A, X, Y = problems(noise=0.01)
    batch, true = Batch.of(Matrix(A), Y.T), X.T != 0
    full = dense(solver.solve(batch, LEVELS), 41)
    support = np.abs(full) > 1e-6 * np.abs(full).max(axis=2, keepdims=True)
    met = (support | ~true[:, None]).all(axis=2)
    later = np.cumsum(met, axis=1) > met
    assert later.any()
    full[later] = 0
    stopped = solver.solve_until_recovery(true.nonzero()[1].reshape(6, 5), batch, LEVELS)
    assert_array_equal(dense(stopped, 41), full)


def test_losses_stay_accurate_near_an_exact_fit():
    A, _, Y = problems(noise=0)
    fit = iht(A, Y[:, 0], 5, tol=1e-11, history=True)
    assert 0 < fit.losses[-1] < 1e-18
    assert_allclose(fit.losses[-1], np.sum((A @ fit.coef - Y[:, 0]) ** 2), rtol=1e-3)
    assert (np.diff(fit.losses) < 0).all()


@pytest.mark.parametrize("norm", [1e-7, 30.0])
def test_on_equal_norms_the_literal_rule_agrees(solver, norm):
    A, _, Y = problems()
    fit = solver(norm * A, Y, 7, normalize=False)
    assert_allclose(norm * fit.coef, solver(A, Y, 7).coef, atol=1e-9)


def test_ties_within_rounding_go_to_the_lowest_index(solver):
    Q = np.linalg.qr(np.random.default_rng(1).standard_normal((12, 12)))[0]
    assert solver(Q, Q[:, 2:].sum(axis=1) + Q[:, 9], 4).support.tolist() == [2, 3, 4, 9]


def test_tied_decoys_go_to_the_lowest_index():
    A, y = decoy_design(np.random.default_rng(2), 60, 40, 5, 0.5)
    assert iht(A, y, 7).support.tolist() == list(range(5, 12))


def test_copies_of_a_column_take_no_places(solver):
    A, _, Y = problems()
    fit, expected = solver(np.hstack([A[:, :30], -3 * A[:, :20]]), Y, 5), solver(A[:, :30], Y, 5)
    assert_allclose(fit.coef[:30], expected.coef, atol=1e-9)
    assert not fit.coef[30:].any()


@pytest.mark.parametrize("name", ["iht", "accelerated_iht"])
@pytest.mark.parametrize(("step", "max_iter"), [(3, 10_000), (3, 4), (2.0001, 500), (1e300, 9)])
def test_divergence_however_slow_leaves_no_estimate(name, step, max_iter):
    batch = Batch.of(Matrix(np.eye(3)), np.array([[3.0, 2, 0]]))
    found = find_solver(name).solve(batch, np.array([2]), step=step, max_iter=max_iter).estimates
    assert (found.outcome.item(), found.size.item()) == (2, 0)


def test_pht_adds_at_most_its_swaps():
    A, _, Y = problems()
    supports = [set(pht(A, Y[:, 0], 9, swaps=2, max_iter=k).support) for k in range(1, 9)]
    assert len(supports[0]) == 2
    assert max(len(supports[k + 1] - supports[k]) for k in range(7)) == 2


@pytest.mark.parametrize(
    "option", [{"step": 0}, {"step": "fast"}, {"tol": -1}, {"max_iter": 0}, {"swaps": 0}], ids=str
)
def test_bad_options_are_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        pht(np.eye(2), [1, 2], 1, **option)
