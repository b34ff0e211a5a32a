"""Every solver with every capability, alone and in pairs: it recovers x, or refuses by name."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator
from scipy.special import expit

from sparsesweep.solvers import InputError
from sparsesweep.solvers.api import CAPABILITIES, find_solver, solver_names

CELLS = [set(cell) for size in (1, 2) for cell in combinations(CAPABILITIES, size)]
REAL_ONLY = {"nonnegative", "logistic"}
SUPPORT = [4, 5, 20, 21]


def easy_problem(asked):
    """A, y, x and the options, for a problem that any sound method solves."""
    rng = np.random.default_rng(0)
    n, d = (600, 24) if "logistic" in asked else (80, 120)
    A, x = rng.choice([-1.0, 1.0], (n, d)), np.zeros((d, 2))
    x[SUPPORT] = rng.uniform(0.8, 1.2, (4, 2))
    if "nonnegative" not in asked:
        x[5] *= -1
    if "complex" in asked:
        A, x = (part * np.exp(2j * np.pi * rng.random(part.shape)) for part in (A, x))
    y = A @ x
    if "logistic" in asked:
        y = np.where(rng.random(y.shape) < expit(y.real), 1, -1)
    switches = {
        "joint": {"joint": True},
        "block": {"block": 2},
        "nonnegative": {"nonnegative": True},
        "logistic": {"loss": "logistic"},
    }
    options = {key: value for word in asked for key, value in switches.get(word, {}).items()}
    return (A, y, x, options) if "joint" in asked else (A, y[:, 0], x[:, 0], options)


def forms(A):
    """A as a sparse matrix, and as an operator that can only multiply vectors."""
    bare = LinearOperator(A.shape, lambda x: x @ A.T, lambda r: r @ A.conj(), dtype=A.dtype)
    return scipy.sparse.csr_array(A), bare


def cells(supported):
    return [
        pytest.param(name, asked, id=f"{name}: {' '.join(sorted(asked))}")
        for name in solver_names()
        for asked in CELLS
        if supported
        == (asked <= find_solver(name).supports and not ("complex" in asked and asked & REAL_ONLY))
    ]


@pytest.mark.parametrize(("name", "asked"), cells(supported=True))
def test_what_is_supported_is_solved(name, asked):
    solver, (A, y, x, options) = find_solver(name), easy_problem(asked)
    s, error = 4, 0.4 if "logistic" in asked else 1e-5
    if solver.needs_support:
        options["support"] = SUPPORT
    if "penalty" in solver.defaults:
        s, error, options["penalty"] = A.shape[1], 0.01, 0.01
    fit = solver(A, y, s, **options)
    assert fit.outcome in ("converged", "exhausted")
    assert_allclose(fit.coef, x, atol=error)
    if error != 0.01:  # a penalty may leave small entries
        assert sorted(fit.support) == SUPPORT
    if "operator" in asked:
        for form in forms(A):
            assert_allclose(solver(form, y, s, **options).coef, fit.coef, atol=1e-6)


@pytest.mark.parametrize("name", solver_names())
def test_anything_else_is_refused_by_name(name):
    for cell in cells(supported=False):
        if cell.values[0] == name:
            asked = cell.values[1]
            A, y, _, options = easy_problem(asked)
            words = "|".join(re.escape(CAPABILITIES[word]) for word in asked)
            with pytest.raises(InputError, match=f"{name}.*({words})"):
                find_solver(name)(forms(A)[0] if "operator" in asked else A, y, 4, **options)


def test_the_table_in_the_docs_is_what_the_solvers_declare():
    rows = {}
    for name in solver_names():
        marks = ["yes" if word in find_solver(name).supports else "no" for word in CAPABILITIES]
        rows.setdefault(" | ".join(marks), []).append(f"`{name}`")
    table = [f"| {', '.join(names)} | {marks} |" for marks, names in sorted(rows.items())[::-1]]
    page = (Path(__file__).parents[2] / "docs/solvers.md").read_text("utf-8")
    assert "\n".join(["--- |", *table, ""]) + "\n" in page, "\n".join(table)
