"""On ill-conditioned, correlated and tied designs, an outcome means what it says."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose
from plain_thresholding import (
    RULES,
    decoy_design,
    fit,
    iterates,
    keep,
    largest,
    random_design,
    widened_fit,
)

from sparsesweep.solvers import cosamp
from sparsesweep.solvers.api import find_solver

N, D = 40, 24


def ill_conditioned(rng):
    U, V = (np.linalg.qr(rng.standard_normal((n, D)))[0] for n in (N, D))
    return U * np.geomspace(1, 10 ** -rng.uniform(2, 7), D) @ V


def spectra(rng):
    peaks = np.exp(-(((np.linspace(0, 1, D) - np.linspace(0, 1, 6)[:, None]) / 0.2) ** 2))
    A = rng.random((N, 6)) @ peaks + 1e-3 * rng.standard_normal((N, D))
    return A - A.mean(axis=0)


def correlated(rng):
    return random_design(rng, N, 2 * N, rng.choice([0.9, 0.999]))


def decoys(rng):
    return decoy_design(rng, N, D, 4, rng.choice([1e-4, 0.1, 0.75]))[0]


def signs(rng):
    """Few rows of ±1, so that inner products tie and columns repeat or depend on others."""
    return rng.choice([-1.0, 1.0], (8, D))


DESIGNS = ill_conditioned, spectra, correlated, decoys, signs


def problems(design):
    rng = np.random.default_rng(0)
    for noise in 8 * [0, 0.3]:
        A = design(rng)
        A /= norm(A, axis=0)
        yield A, A[:, :4].sum(axis=1) + noise * rng.standard_normal(len(A)), rng.integers(1, 7)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", sorted(RULES.keys() - {"cosamp"}))
def test_a_run_that_ends_is_stationary(name, design):
    ended = 0
    for A, y, s in problems(design):
        found = find_solver(name)(A, y, s, max_iter=100_000)
        x, residual = found.coef, y - A @ found.coef
        assert norm(residual) <= norm(y)
        assert np.count_nonzero(x) <= s
        if found.outcome == "max_iter":
            continue
        ended += 1
        # Halving never takes a step below this one.
        step, gradient, slack = 0.5 / norm(A, 2) ** 2, A.T @ residual, 2e-8 * norm(x)
        assert step * norm(gradient[x != 0]) <= slack
        if name == "subspace_pursuit":
            if design not in (decoys, signs):  # where rounding decides no tie
                another = fit(A, y, largest(widened_fit(A, y, x, s), s))
                assert norm(y - A @ another) >= norm(residual) - 1e-8 * norm(y)
        else:
            assert step * np.abs(gradient).max() <= np.sort(np.abs(x))[-s] + slack
        if "iht" not in name:
            assert_allclose(x, fit(A, y, np.flatnonzero(x)), atol=1e-8 * norm(x))
    assert ended >= 8


@pytest.mark.parametrize("design", DESIGNS)
def test_cosamp_is_no_worse_than_zero_and_converges_only_at_a_fixed_point(design):
    for A, y, s in problems(design):
        found = cosamp(A, y, s)
        if found.outcome == "diverged":
            assert np.isnan(found.coef).all()
            assert norm(y - A @ iterates("cosamp", A, y, s, max_iter=100)[-1]) > norm(y)
            continue
        assert norm(y - A @ found.coef) <= norm(y)
        if found.outcome == "converged" and design is not signs:  # a dependent fit is not unique
            another = keep(widened_fit(A, y, found.coef, 2 * s), s)
            assert_allclose(another, found.coef, atol=1e-6 * norm(found.coef))


def test_cosamp_stuck_above_the_loss_of_zero_has_diverged():
    # Its fit on both columns is about (1000, −1000), and it keeps one of them.
    A, y = np.array([[1, 1], [0, 1e-3]]), np.array([1, 1])
    assert len(iterates("cosamp", A, y, 1)) == 2
    found = cosamp(A, y, 1)
    assert (found.outcome, found.support.size) == ("diverged", 0)


@pytest.mark.parametrize("name", ["htp", "pht", "cosamp", "subspace_pursuit"])
@pytest.mark.parametrize("s", [3, 6])
def test_an_exact_solve_keeps_a_small_term_and_no_rounding_error(name, s):
    A = random_design(np.random.default_rng(0), 200, 30)
    found = find_solver(name)(A, A[:, [2, 11, 17]] @ [1, -1e-4, 1e-7], s)
    assert found.support.tolist() == [2, 11, 17]
