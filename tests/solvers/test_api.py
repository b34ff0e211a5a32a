"""What a solver gains by being declared: a name, the check for divergence, a stopping rule."""

import shutil
import subprocess
import sys
from pathlib import Path as File

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sparsesweep import solvers
from sparsesweep.solvers import Fit, InputError, omp
from sparsesweep.solvers.api import plain_solver, solver
from sparsesweep.solvers.problem import NEVER, Batch, Matrix
from sparsesweep.solvers.results import Outcome, Path

NEW_SOLVER = """
import numpy as np
from sparsesweep.solvers.api import plain_solver

@plain_solver()
def marginal(A, y, s):
    corr = A.T @ y
    return corr * (abs(corr) >= np.sort(abs(corr))[-s])
"""
USE_IT = """
import sys
from sparsesweep.solvers.api import find_solver, solver_names
from sparsesweep.solvers import marginal
assert find_solver("Marginal") is marginal and {"marginal", "omp"} < set(solver_names())
assert not [name for name in sys.modules if "penalised" in name or name.endswith(".omp")]
print(marginal([[2, 0], [0, 1]], [6, 1], 1).coef)
"""


def test_a_new_solver_takes_one_file_and_loads_no_other(tmp_path):
    for layer in "common", "solvers":
        shutil.copytree(File(solvers.__file__).parents[1] / layer, tmp_path / "sparsesweep" / layer)
    (tmp_path / "sparsesweep/solvers/greedy/marginal.py").write_text(NEW_SOLVER)
    printed = subprocess.check_output([sys.executable, "-c", USE_IT], cwd=tmp_path, text=True)
    assert printed == "[3. 0.]\n"


@plain_solver()
def plain_omp(A, y, s, *, gain: float = 1.0):
    picks, x = [], np.zeros(A.shape[1])
    for _ in range(s):
        picks.append(np.argmax(abs(A.T @ (y - A @ x))))
        x[picks] = np.linalg.lstsq(A[:, picks], y)[0]
    return Fit(gain * x, picks, "max_iter", s)


def problem():
    rng = np.random.default_rng(0)
    return rng.standard_normal((30, 12)) * rng.uniform(0.1, 10, 12), rng.standard_normal((30, 3))


@pytest.mark.parametrize("normalize", [True, False])
def test_a_plain_function_behaves_as_a_built_in(normalize):
    A, y = problem()
    ours, theirs = (f.path(A, y, [5, 0, 2], normalize=normalize) for f in (plain_omp, omp))
    assert_allclose([fit.coef for fit in ours], [fit.coef for fit in theirs], atol=1e-12)
    assert (ours[0].outcome, ours[0].iterations.tolist()) == (["max_iter"] * 3, [5] * 3)
    with pytest.raises(InputError, match="gain is 'much'"):
        plain_omp(A, y, 1, gain="much")


@pytest.mark.parametrize("gram", [False, True])
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("gain", [1, 2, 2 + 1e-6, -1e-6, np.nan, np.inf, 1e200])
def test_a_fit_worse_than_zero_has_diverged(gain, normalize, gram):
    A, y = problem()
    batch = Batch.of(Matrix(A, reused=True), y.T)
    batch.matrix.columns(passes=gram)
    with np.errstate(invalid="ignore"):
        found = plain_omp.solve(batch, np.array([1, 6]), gain=gain, normalize=normalize).estimates
    # Twice a least-squares fit is just as bad as 0.
    assert ((found.outcome == Outcome.DIVERGED) == (gain not in (1, 2))).all()
    assert (found.size == ([1, 6] if gain in (1, 2) else 0)).all()


def test_a_good_fit_whose_terms_cancel_in_the_gram_matrix_has_not_diverged():
    @solver(cost=lambda *_: 1.0)
    def difference(batch, levels):
        return Path.from_dense(
            batch, levels, np.array([[[-1e10, 1e10]]]) / batch.matrix.scale, 0, 0
        )

    for seed in range(20):
        a, y = np.random.default_rng(seed).standard_normal((2, 9))
        batch = Batch.of(Matrix(np.c_[a, a + 1e-10 * y], reused=True), y[None])
        batch.matrix.columns(passes=1)
        assert difference.solve(batch, np.array([2])).estimates.outcome.item() == Outcome.CONVERGED


def test_only_a_solver_that_asks_gets_the_stopping_rule_and_never_stops_on_a_diverged_fit():
    rules, levels = [], np.array([1, 2])

    @solver(cost=lambda *_: 1.0)
    def overshooting(batch, levels, *, until=NEVER):
        rules.append(until.wanted.tolist())
        later = [0, 0] if len(until.wanted) else [1, 2]
        return Path.from_dense(batch, levels, np.array([[[0.0, 9], later]]), 0, 0)

    batch, support = Batch.of(Matrix(np.eye(2)), np.array([[1.0, 2]])), np.array([[1]])
    found = overshooting.solve_until_recovery(support, batch, levels).estimates
    assert (rules, found.size.tolist()) == ([[[False, True]], []], [[0, 2]])
    assert_array_equal(
        plain_omp.solve_until_recovery(support, batch, levels).estimates.size[0], levels
    )
    with pytest.raises(InputError, match="unknown option 'until'"):
        omp(np.eye(2), [1, 2], 1, until=NEVER)
