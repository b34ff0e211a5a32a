"""Each solver takes the very iterations of its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain_thresholding import (
    RULES,
    VARIANTS,
    decoy_design,
    iterates,
    noisy_problem,
    random_design,
)

from sparsesweep.solvers import iht
from sparsesweep.solvers.api import find_solver


@pytest.mark.parametrize("kind", ["wide", "correlated", "decoys"])
@pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)
def test_estimates_iterations_and_losses(name, options, kind):
    rng, solver = np.random.default_rng(0), find_solver(name)
    options = options | {"max_iter": 100 if name == "cosamp" else 300}
    for s in 1, 4, 6, 11, 14:
        A, y = noisy_problem(kind, rng)
        expected = iterates(name, A, y, s, **options)
        for history in False, True:
            fit = solver(A, y, s, history=history, **options)
            assert_allclose(fit.coef, expected[-1], atol=1e-9)
            assert fit.iterations == len(expected)
        assert_allclose(fit.losses, np.sum((expected @ A.T - y) ** 2, axis=1), rtol=1e-8)


@pytest.mark.parametrize("sigma", [0, 0.03, 0.3])
@pytest.mark.parametrize("epsilon", [0.05, 0.6, 0.95])
def test_iht_on_decoys_where_descent_has_a_closed_form(epsilon, sigma):
    rng = np.random.default_rng(1)
    A, y = decoy_design(rng, 50, 43, 5, epsilon)
    y += sigma * rng.standard_normal(50)
    levels = [3, 20, 38, 43]
    for s, fit in zip(levels, iht.path(A, y, levels, max_iter=1500), strict=True):
        expected = iterates("iht", A, y, s, max_iter=1500)
        assert_allclose(fit.coef, expected[-1], atol=1e-10)
        assert fit.iterations == len(expected)
        assert fit.outcome == ("max_iter" if len(expected) == 1500 else "converged")


@pytest.mark.parametrize("seed", range(6))
def test_the_fast_path_changes_nothing(seed):
    """With `history`, IHT takes every iteration. Fixed steps run past the limit of stability."""
    rng = np.random.default_rng(seed)
    for _ in range(60):
        n, d = rng.integers(20, 60, 2)
        if rng.random() < 0.5:
            A = decoy_design(rng, max(n, d), d, rng.integers(1, 9), rng.uniform(0.02, 1))[0]
        else:
            A = random_design(rng, n, d, rng.choice([0, 0.7, 0.97]))
        y, s = rng.standard_normal(len(A)), rng.integers(1, d + 1)
        step = ["adaptive", "spectral", rng.uniform(0.5, 4) / np.linalg.norm(A, 2) ** 2]
        options = {"step": step[rng.integers(3)], "max_iter": int(10 ** rng.uniform(0.5, 3.5))}
        options["tol"] = rng.choice([1e-3, 1e-8])
        quick, slow = (iht(A, y, s, history=history, **options) for history in (False, True))
        assert (quick.outcome, quick.iterations) == (slow.outcome, slow.iterations)
        assert_allclose(quick.coef, slow.coef, atol=1e-8)


@pytest.mark.parametrize("d", [30, 300])
def test_the_spectral_step(d):
    rng = np.random.default_rng(2)
    A, y = random_design(rng, 40, d, 0.5), rng.standard_normal(40)
    expected = iterates("iht", A, y, 5, max_iter=20, step=np.linalg.norm(A, 2) ** -2)
    assert_allclose(iht(A, y, 5, step="spectral", max_iter=20).coef, expected[-1], atol=1e-10)


def test_the_literal_rule_on_unequal_columns():
    rng = np.random.default_rng(3)
    A, y = random_design(rng, 40, 30) * rng.uniform(0.2, 3, 30), rng.standard_normal(40)
    fit, expected = iht(A, y, 5, step=0.02, normalize=False), iterates("iht", A, y, 5, step=0.02)
    assert_allclose(fit.coef, expected[-1], atol=1e-10)
    assert fit.iterations == len(expected)


@pytest.mark.parametrize("name", sorted(set(RULES) - {"cosamp"}))
def test_a_fixed_point_is_the_best_fit_on_its_support(name):
    A, y = noisy_problem("wide", np.random.default_rng(4))
    fit = find_solver(name)(A, y, 8)
    assert (fit.outcome, len(fit.support)) == ("converged", 8)
    assert_allclose(fit.coef[fit.support], np.linalg.lstsq(A[:, fit.support], y)[0], atol=1e-6)


@pytest.mark.parametrize(("name", "step"), [("iht", 0.2), ("htp", 1.0), ("pht", 1.0)])
def test_no_column_can_enter_at_a_fixed_point(name, step):
    A, y = noisy_problem("wide", np.random.default_rng(4))
    fit = find_solver(name)(A, y, 8, step=step)
    assert fit.outcome == "converged"
    assert step * np.abs(A.T @ (y - A @ fit.coef)).max() < np.abs(fit.coef[fit.support]).min()
