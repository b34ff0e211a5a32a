"""Rates of recovery on 200×1000 Gaussian problems, and the gain from momentum."""

import numpy as np
import pytest
from numpy.linalg import norm
from plain_thresholding import random_design, sparse_signals

from sparsesweep.solvers import accelerated_iht, iht, niht, subspace_pursuit


def success_rate(solver, s_star, **options):
    rng, successes = np.random.default_rng(0), []
    for _ in range(4):
        A, X = random_design(rng, 200, 1000), sparse_signals(rng, 1000, s_star, 50)
        error = norm(solver(A, A @ X, s_star, **options).coef - X, axis=0)
        successes.append(error < 10**-1.5 * norm(X, axis=0))
    return np.mean(successes)


@pytest.mark.parametrize(
    ("solver", "s_star", "recorded"),
    [
        (niht, 42, 0.986),
        (niht, 58, 0.294),
        (subspace_pursuit, 42, 1),
        (subspace_pursuit, 58, 0.736),
    ],
)
def test_rates_recorded_by_cr_sparse(solver, s_star, recorded):
    assert success_rate(solver, s_star) == pytest.approx(recorded, abs=0.1)


def test_the_default_step_recovers_more_than_a_fixed_one():
    rates = [success_rate(iht, 42, step=step, max_iter=500) for step in ("adaptive", "spectral", 1)]
    # The reference rates come from 30 trials, so allow two of their standard errors.
    assert rates[0] == pytest.approx(0.93, abs=0.1)
    assert rates[1] == pytest.approx(0.40, abs=0.18)
    assert rates[2] == 0


def test_momentum_helps_on_correlated_columns():
    rng = np.random.default_rng(0)
    A = random_design(rng, 500, 1000, 0.9) * np.sqrt(500)
    Y = A @ np.sign(sparse_signals(rng, 1000, 15, 24)) + rng.standard_normal((500, 24))
    for solver, expected in (iht, [61, 39, 25]), (accelerated_iht, [40, 21, 19]):
        fits = solver.path(A, Y, [15, 30, 60], step="spectral", max_iter=100)
        errors = [norm(A @ fit.coef - Y, axis=0).mean() for fit in fits]
        assert errors == pytest.approx(expected, rel=0.2)
