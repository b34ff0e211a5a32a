"""The lasso and basis pursuit on complex, grouped and matrix-free problems."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse
import spams
import spgl1
from numpy.testing import assert_allclose, assert_array_equal
from penalised_problems import conditioned, correlated, degenerate, planted, spectra
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn.linear_model import MultiTaskLasso

from sparsesweep.solvers import InputError, PartialDCT, PartialFourier, basis_pursuit, lasso
from sparsesweep.solvers.problem import Batch, Matrix

KINDS = [
    {"field": field, "block": block, "snapshots": snapshots}
    for field, block, snapshots in product(["real", "nonnegative", "complex"], [1, 3], [1, 2])
]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: str([*kind.values()]))


def assert_optimal(A, y, fit, block, nonnegative, tol=1e-6, **_):
    """The conditions for optimality at the fit's own λ, from their definition."""
    x, corr = (
        v.reshape(A.shape[1] // block, -1) for v in (fit.coef, A.conj().T @ (y - A @ fit.coef))
    )
    corr = np.maximum(corr, 0) if nonnegative else corr
    norms = np.linalg.norm(x, axis=1, keepdims=True)
    on = norms[:, 0] > 0
    assert fit.outcome == "converged"
    assert np.linalg.norm(corr, axis=1).max() <= fit.penalty * (1 + tol)
    assert_allclose(corr[on], fit.penalty * x[on] / norms[on], atol=tol * fit.penalty)
    assert not nonnegative or x.min() >= 0


@every_kind
def test_the_lasso_is_optimal_at_a_penalty_and_at_a_residual_norm(kind):
    A, y, _, options = planted(0, 24, 48, 9, noise=0.3, **kind)
    A *= np.geomspace(1, 30, 48)
    for given in A, scipy.sparse.csc_array(A):
        assert_optimal(
            A, y, lasso(given, y, 48, penalty=0.2, normalize=False, **options), **options
        )
        fit = lasso(given, y, 48, residual_norm=0.3, normalize=False, **options)
        assert_optimal(A, y, fit, **options)
        assert np.linalg.norm(y - A @ fit.coef) == pytest.approx(0.3)


@every_kind
def test_basis_pursuit_finds_the_support_and_no_residue(kind):
    A, y, x, options = planted(1, 80, 120, 21, **kind)
    for given in A, aslinearoperator(A):
        fit = basis_pursuit(given, y, **options)
        assert_allclose(fit.coef, x, atol=1e-8)
        assert_array_equal(fit.support, np.flatnonzero(x.reshape(120, -1)[:, 0]))
        assert fit.outcome == "converged"


@every_kind
def test_basis_pursuit_is_the_limit_of_the_lasso_where_it_fails_to_recover(kind):
    A, y, _, options = planted(2, 15, 45, 15, **kind)
    fit, near = basis_pursuit(A, y, **options), lasso(A, y, 45, penalty=1e-5, **options)
    assert_optimal(A, y, near, tol=1e-4, **options)
    assert_allclose(A @ fit.coef, y, atol=1e-8)
    # The lasso's residual over λ is feasible for the dual, so it bounds the least norm from below.
    norm = np.linalg.norm(fit.coef.reshape(45 // kind["block"], -1), axis=1).sum()
    assert norm == pytest.approx(np.vdot(y, y - A @ near.coef).real / 1e-5, rel=1e-4)


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("stop", [{"penalty": 0.03}, {"residual_norm": 0.4}, {"residual_norm": 0}])
def test_the_general_form_equals_the_homotopy(stop, nonnegative):
    problems = [correlated(0, 20, 50), correlated(1, 30, 12), correlated(2, 20, 50, 4, 0, rho=5)]
    problems += [spectra(0, 15, 40, 1e-3), (conditioned(0, 20, 12, 1e3), np.ones(20))]
    for (A, y, *_), normalize in product(problems, [True, False]):
        A = A * np.geomspace(1, 10, A.shape[1])
        options = stop | {"nonnegative": nonnegative, "normalize": normalize}
        fast, general = (lasso(M, y, A.shape[1], **options) for M in (A, scipy.sparse.csr_array(A)))
        assert_allclose(general.coef, fast.coef, atol=1e-6 * np.abs(fast.coef).max())
        assert_array_equal(general.support, fast.support)
        assert general.outcome == fast.outcome
        assert general.penalty == pytest.approx(fast.penalty, rel=1e-6)


def test_both_forms_reach_the_same_norm_where_the_solution_is_not_unique():
    for seed in range(40):
        A, y = degenerate(seed)
        options = {"normalize": False, "nonnegative": seed % 4 > 1}
        fast, general = (basis_pursuit(M, y, **options) for M in (A, scipy.sparse.csc_array(A)))
        assert_allclose(A @ general.coef, A @ fast.coef, atol=1e-8)
        assert np.abs(general.coef).sum() == pytest.approx(np.abs(fast.coef).sum(), abs=1e-8)
        assert general.outcome == fast.outcome


def test_a_level_caps_the_support_in_both_forms():
    A, y, _ = correlated(0, 30, 50, rho=0)
    fast, general = (lasso.path(M, y, [0, 3, 50], penalty=0.05) for M in (A, aslinearoperator(A)))
    for expected, fit in zip(fast, general, strict=True):
        assert_array_equal(fit.support, expected.support)
        assert fit.penalty == pytest.approx(expected.penalty, rel=1e-4)


def test_snapshots_match_scikit_learn():
    A, y, _, _ = planted(0, 30, 60, 8, snapshots=4, noise=0.3)
    peer = MultiTaskLasso(0.2 / 30, fit_intercept=False, tol=1e-14, max_iter=10**5).fit(A, y)
    fit = lasso(A, y, 60, penalty=0.2, joint=True)
    assert_allclose(fit.coef, peer.coef_.T, atol=1e-8)
    assert_array_equal(fit.support, np.flatnonzero(peer.coef_[0]))


def test_blocks_match_spams_in_a_call_and_in_a_batch():
    A, y, _, _ = planted(0, 30, 60, 8, block=4, noise=0.3)
    problem = np.asfortranarray(y[:, None]), np.asfortranarray(A), np.zeros((60, 1), order="F")
    model = {"loss": "square", "regul": "group-lasso-l2", "size_group": 4, "lambda1": 0.2}
    peer = spams.fistaFlat(*problem, False, ista=True, max_it=5000, tol=0, numThreads=1, **model)
    assert_allclose(lasso(A, y, 60, penalty=0.2, block=4).coef, peer[:, 0], atol=1e-7)
    path = lasso.solve(Batch.of(Matrix(A), y[None]), np.array([60]), penalty=0.2, block=4)
    column, coef, size = (array[0, 0] for array in path.estimates[:3])
    assert_allclose(np.bincount(column[:size], coef[:size], 60), peer[:, 0], atol=1e-7)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_denoising_matches_spgl1(field):
    A, y, _, _ = planted(0, 40, 80, 6, field=field, noise=0.2)
    tight = dict.fromkeys(["opt_tol", "bp_tol", "ls_tol", "dec_tol"], 1e-9)
    operator = aslinearoperator(A)
    operator.imag = A.imag  # spgl1 asks np.isreal of it
    peer = spgl1.spg_bpdn(operator, y, 0.3, iter_lim=5000, iscomplex=field == "complex", **tight)[0]
    assert_allclose(basis_pursuit(A, y, residual_norm=0.3).coef, peer, atol=1e-6)


@pytest.mark.parametrize("transform", [PartialDCT, PartialFourier])
def test_a_transform_agrees_with_its_dense_form(transform):
    rng = np.random.default_rng(0)
    A, y = transform(128, rng.choice(128, 48, replace=False)), rng.standard_normal(48)
    for options in {"penalty": 0.3}, {"residual_norm": 0}:
        fit, dense = (lasso(M, y, 128, **options) for M in (A, A.toarray()))
        assert_allclose(fit.coef, dense.coef, atol=1e-7)
        assert_array_equal(fit.support, dense.support)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-8), (np.float32, 1e-4)])
def test_a_large_operator_takes_few_products(dtype, atol):
    rng, calls = np.random.default_rng(0), []
    dct = PartialDCT(16384, rng.choice(16384, 4096, replace=False))
    x = np.zeros(16384)
    x[rng.choice(16384, 250, replace=False)] = rng.standard_normal(250)

    def forward(v):
        calls.append(1)
        return dct.matvec(v).astype(dtype)

    A = LinearOperator(dct.shape, forward, lambda r: dct.rmatvec(r).astype(dtype), dtype=dtype)
    fit = basis_pursuit(A, dct @ x)
    assert_allclose(fit.coef, x, atol=atol)
    assert fit.outcome == "converged"
    assert len(calls) < 200


def test_running_out_of_iterations_is_reported():
    A, y, _, _ = planted(0, 30, 60, 20, field="complex")
    assert basis_pursuit(A, y, max_iter=5).outcome == "max_iter"


@pytest.mark.parametrize("factor", [1e-200, 1e-9, 1e200])
def test_the_options_are_in_the_units_of_y(factor):
    A, y, _, _ = planted(0, 20, 40, 5, field="complex", noise=0.3)
    for name in "penalty", "residual_norm":
        fit, plain = (
            lasso(A, factor * y, 40, **{name: 0.3 * factor}),
            lasso(A, y, 40, **{name: 0.3}),
        )
        assert_allclose(fit.coef / factor, plain.coef, atol=1e-8)
        assert fit.penalty / factor == pytest.approx(plain.penalty)


def test_with_no_path_the_lasso_must_be_told_where_to_stop():
    with pytest.raises(InputError, match="complex numbers, so it needs `penalty`"):
        lasso(1j * np.eye(3), np.ones(3), 2)


@pytest.mark.parametrize(
    ("kind", "threshold"),
    [({"field": "nonnegative"}, 0.5582), ({"field": "complex"}, 0.4579), ({"block": 4}, 0.5102)],
)
def test_the_phase_transition_at_half_as_many_rows_as_columns(kind, threshold):
    def success(rho):
        problems = (planted(seed, 64, 128, 4 * round(16 * rho), **kind) for seed in range(11))
        fits = ((basis_pursuit(A, y, **options), x) for A, y, x, options in problems)
        return np.mean([np.allclose(fit.coef, x, atol=1e-6) for fit, x in fits])

    assert success(threshold - 0.07) > 0.5 > success(threshold + 0.07)
