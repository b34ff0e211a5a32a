from itertools import combinations

import numpy as np
import pytest
from enumeration import awkward_matrix, lower_bound_matrix, unit_columns
from scipy.linalg import null_space
from scipy.optimize import linprog

from sparsesweep.pipeline import gamma, null_space_constant, null_space_property
from sparsesweep.pipeline.analysis import theory
from sparsesweep.pipeline.diagnostics import null_space as module


def sparsest_null_vectors(A):
    """The corners of the null space's ℓ₁ ball, where the ratio is largest."""
    d = A.shape[1]
    for size in range(1, d + 1):
        for columns in map(list, combinations(range(d), size)):
            basis = null_space(A[:, columns], 1e-12)
            if basis.shape[1] == 1:
                yield np.eye(d)[:, columns] @ basis[:, 0]


def enumerated_constant(A, support):
    shares = [np.abs(v[support]).sum() / np.abs(v).sum() for v in sparsest_null_vectors(A)]
    share = max(shares, default=0)
    return share / (1 - share) if share < 1 - 1e-12 else np.inf


@pytest.mark.parametrize("seed", range(24))
def test_the_null_space_constant_against_enumeration(seed, monkeypatch):
    A, normalize = awkward_matrix(seed), seed % 5 < 3
    support = np.random.default_rng(seed).choice(A.shape[1], 1 + seed % 4, replace=False)
    value = enumerated_constant(unit_columns(A) if normalize else A, support)
    exact = null_space_constant(A, support, normalize=normalize)
    assert exact.lower == pytest.approx(value, rel=1e-7, abs=1e-10) == exact.upper
    assert exact.exact
    brackets = [null_space_constant(A, support, normalize=normalize, effort=0)]
    monkeypatch.setattr(module, "_WORK", 4e7)
    brackets += [null_space_constant(A, support, normalize=normalize)]
    monkeypatch.setattr(module, "_SIGN_ENTRIES", 0)
    brackets += [null_space_constant(A, support, normalize=normalize)]
    for found in brackets:
        assert found.lower * (1 - 1e-7) - 1e-10 <= value <= found.upper * (1 + 1e-7) + 1e-10


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_the_property_holds_just_when_basis_pursuit_recovers_every_sign(size):
    A = unit_columns(np.random.default_rng(1).standard_normal((14, 30)))
    recovered = []
    for signs in np.ndindex(*[2] * size):
        x = np.pad(2.0 * np.array(signs) - 1, (0, 30 - size))
        parts = linprog(np.ones(60), A_eq=np.hstack([A, -A]), b_eq=A @ x).x
        recovered.append(np.allclose(parts[:30] - parts[30:], x, atol=1e-6))
    assert null_space_property(A, range(size)) is all(recovered)


def test_a_repeated_column_is_a_tie_and_fails():
    A = np.random.default_rng(0).standard_normal((6, 4))[:, [0, 1, 2, 3, 0]]
    assert null_space_constant(A, [0]).lower == pytest.approx(1)
    assert [null_space_property(A, S) for S in ([0], [1], [0, 4])] == [False, True, False]


def test_a_bracket_across_one_is_undecided():
    A = np.random.default_rng(0).standard_normal((60, 120))
    found = null_space_constant(A, range(12), effort=0)
    assert found.lower < 1 < found.upper
    assert null_space_property(A, range(12), effort=0) is None


@pytest.mark.parametrize(("true", "decoys"), [(0, 1), (0, 5), (2, 3), (4, 2)])
def test_gamma_matches_the_closed_form_of_the_lower_bound_design(true, decoys):
    found = gamma(lower_bound_matrix(0.6, 9, 4), [*range(true), *range(4, 4 + decoys)], range(4))
    assert found.exact
    assert found.lower == pytest.approx(theory.gamma(0.6, true, decoys, s_star=4))


@pytest.mark.parametrize("normalize", [True, False])
def test_gamma_counts_every_other_column_by_default(normalize):
    given = np.random.default_rng(0).standard_normal((9, 7)) * np.arange(1, 8)
    A = unit_columns(given) if normalize else given
    sums = np.abs(A[:, 3:].T @ A[:, :3] @ np.linalg.inv(A[:, :3].T @ A[:, :3])).sum(axis=1)
    found = gamma(given, [2, 0, 1], normalize=normalize)
    assert (found.upper, found.columns) == (pytest.approx(sums.max()), (3 + sums.argmax(),))


def test_gamma_of_dependent_columns_is_infinite():
    assert gamma([[1, 2, 0], [1, 2, 1]], [0, 1]).lower == np.inf
