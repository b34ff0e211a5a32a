from itertools import combinations

import numpy as np
import pytest
from enumeration import awkward_matrix, lower_bound_matrix, restricted_eigenvalues, unit_columns
from scipy.linalg import hadamard

from sparsesweep.pipeline import coherence, diagnose, omp_guarantee, restricted_spectrum
from sparsesweep.pipeline.analysis import theory
from sparsesweep.pipeline.diagnostics import geometry, restricted
from sparsesweep.solvers import InputError, omp


def definitions(A, s):
    low, high = restricted_eigenvalues(A, s)
    low = 0.0 if low < 1e-26 * high else low
    top = (A**2).sum(axis=0).max()
    with np.errstate(divide="ignore"):
        kappa, tilde = np.divide([high, top], low)
    rip = max(1 - low, high - 1)
    return {"rho_minus": low, "rho_plus": high, "rip": rip, "kappa": kappa, "kappa_tilde": tilde}


def check(A, normalize, effort):
    """Hold every row to the enumerated value, and return the table."""
    levels = range(1, A.shape[1] + 1)
    truth = {s: definitions(unit_columns(A) if normalize else A, s) for s in levels}
    table = diagnose(A, levels, normalize=normalize, effort=effort)[2:]
    for row in table.itertuples():
        value, room = truth[row.s][row.quantity], 1e-14 * (row.quantity == "rip")
        assert row.lower * (1 - 1e-8) - room <= value <= row.upper * (1 + 1e-8) + room, row
        assert (row.kind == "exact") == (row.lower == row.upper)
    return table


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("effort", [0, 1e-6], ids=["bounds alone", "low levels enumerated"])
def test_every_bracket_holds_the_enumerated_value(seed, normalize, effort):
    check(awkward_matrix(seed), normalize, effort)


@pytest.mark.parametrize("seed", range(6))
def test_brackets_hold_without_a_gram_matrix_or_every_neighbour(seed, monkeypatch):
    monkeypatch.setattr(geometry, "_GRAM_COLUMNS", 0)
    monkeypatch.setattr(geometry, "_NEIGHBOURS", 2)
    monkeypatch.setattr(geometry, "_BLOCK_ENTRIES", 30)
    monkeypatch.setattr("sparsesweep.pipeline.diagnostics.bounds._CLIPPED_COLUMNS", 0)
    check(awkward_matrix(seed), normalize=seed % 2 == 0, effort=0)


@pytest.mark.parametrize("seed", range(12))
def test_enumeration_finds_the_extreme_with_no_help_from_the_search(seed, monkeypatch):
    def padded(geometry, s, sign, columns):
        return np.array([*columns, *np.setdiff1d(np.arange(geometry.d), columns)][:s])

    monkeypatch.setattr(restricted, "search", lambda geometry, s, *_: np.arange(s))
    monkeypatch.setattr(restricted, "improve", padded)
    check(awkward_matrix(seed), normalize=seed % 2 == 0, effort=1)


@pytest.mark.parametrize("normalize", [True, False])
def test_a_small_matrix_is_exact_throughout(normalize):
    A = np.random.default_rng(0).standard_normal((20, 11))
    assert set(check(A, normalize, effort=1)["kind"]) == {"exact"}


def test_a_large_matrix_gets_a_bracket_whose_near_end_is_reached():
    A = unit_columns(np.random.default_rng(0).standard_normal((100, 300)))
    found = restricted_spectrum(A, 8, effort=0.1)
    assert not found.rho_minus.exact
    assert not found.kappa.exact
    squares = [
        np.linalg.svd(A[:, end.columns])[1] ** 2 for end in (found.rho_minus, found.rho_plus)
    ]
    assert found.rho_minus.upper == pytest.approx(squares[0][7])
    assert found.rho_plus.lower == pytest.approx(squares[1][0])
    assert found.rip.upper < 7 * coherence(A).upper


@pytest.mark.parametrize("epsilon", [0.25, 0.9])
def test_the_closed_forms_of_the_lower_bound_design(epsilon):
    table = diagnose(lower_bound_matrix(epsilon, 100, 10), [3, 10, 20, 100], effort=0.01)
    for row in table[table["quantity"].isin(["kappa", "kappa_tilde"])].itertuples():
        value = getattr(theory, row.quantity)(epsilon, row.s, d=100, s_star=10)
        assert row.lower * (1 - 1e-9) <= value <= row.upper * (1 + 1e-9)
        assert row.kind == "exact" or row.s in (10, 20)


def test_a_planted_dependence_is_found_among_many_columns():
    A = np.random.default_rng(0).standard_normal((60, 400))
    A[:, 399] = A[:, 7] - A[:, 100] + A[:, 250]
    found = restricted_spectrum(A, 4)
    assert (found.rho_minus.upper, found.rho_minus.columns) == (0, (7, 100, 250, 399))
    assert found.kappa.lower == np.inf


def test_columns_at_a_tiny_angle_are_not_called_dependent():
    found = restricted_spectrum([[1, 1, 0], [0, 1e-9, 0], [0, 0, 1]], 2).rho_minus
    assert found.lower <= found.upper == pytest.approx(5e-19, rel=1e-6, abs=0)


@pytest.mark.parametrize("seed", range(6))
def test_coherence_is_the_largest_cosine_at_any_scale(seed):
    A = awkward_matrix(seed)
    U = unit_columns(A)
    cosines = {(i, j): abs(U[:, i] @ U[:, j]) for i, j in combinations(range(A.shape[1]), 2)}
    found = coherence(A * np.logspace(-200, 200, A.shape[1]))
    assert found.exact
    assert found.lower == pytest.approx(max(cosines.values())) == cosines[found.columns]


def test_omp_recovers_what_is_guaranteed():
    A = np.hstack([np.eye(64), hadamard(64)])
    assert omp_guarantee(A) == 4
    rng = np.random.default_rng(0)
    for _ in range(20):
        support = rng.choice(128, 4, replace=False)
        assert set(omp(A, A[:, support] @ rng.standard_normal(4), 4).support) == set(support)


@pytest.mark.parametrize(
    ("A", "expected"),
    [(np.eye(5), 5), ([[1, 1]], 0), ([[1, 0], [0, 0]], 0), ([[3, 1], [0, 8**0.5]], 1), ([[2]], 1)],
    ids=["orthogonal", "repeated", "zero column", "a tie at 1/3", "one column"],
)
def test_the_guarantee_at_its_edges(A, expected):
    assert omp_guarantee(A) == expected


@pytest.mark.parametrize(
    ("A", "options", "message"),
    [
        (np.ones(3), {}, "must be a matrix"),
        (np.zeros((2, 2)), {}, "zero"),
        ([[1, np.nan]], {}, "NaN"),
        (np.ones((1, 100_001)), {}, "up to 100,000 columns"),
        (np.ones((1, 2002)), {"levels": [2001]}, "at most 2,000"),
        (np.eye(3) * 1e80, {"normalize": False}, "norms"),
        (np.eye(3), {"levels": [4]}, "s holds 4"),
        (np.eye(3), {"levels": [1.5]}, "whole numbers"),
        (np.eye(3), {"effort": np.nan}, "effort"),
        (np.eye(3), {"support": [-1]}, "from 0 to 2"),
        (np.eye(3), {"support": [True, False]}, "whole numbers"),
        (np.eye(3), {"support": [1, 1]}, "repeats"),
        (np.eye(3), {"true_support": [1]}, "give that too"),
    ],
)
def test_bad_input_is_refused(A, options, message):
    with pytest.raises(InputError, match=message):
        diagnose(A, **options)
