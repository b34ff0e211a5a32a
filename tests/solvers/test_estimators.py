"""The scikit-learn estimators, by scikit-learn's own checks and in its tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_linnerud
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, OrthogonalMatchingPursuit
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from sparsesweep.solvers import InputError
from sparsesweep.solvers.api import find_solver, solver_names
from sparsesweep.solvers.estimators import FastCanSelector, SparseRegressor


def regressor(name):
    return SparseRegressor(
        name, options={"support": [0]} if find_solver(name).needs_support else None
    )


# Some of the checks' data sets have correlated columns, on which AMP diverges.
NAMES = [name for name in solver_names() if name != "amp"]


@pytest.mark.parametrize("estimator", [FastCanSelector(), *map(regressor, NAMES)], ids=repr)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_the_regressor_agrees_with_scikit_learns_omp():
    X, y = load_linnerud(return_X_y=True)
    X = X / X.std(axis=0)
    ours, theirs = SparseRegressor(s=2), OrthogonalMatchingPursuit(n_nonzero_coefs=2)
    assert_allclose(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X))
    assert_allclose(ours.coef_, theirs.coef_)


def test_a_constant_feature_is_left_to_the_intercept():
    X, y = load_diabetes(return_X_y=True)
    model = SparseRegressor(s=11).fit(np.c_[np.full(len(X), 0.1), X], y)
    assert 0 not in model.support_
    assert_allclose(model.intercept_, LinearRegression().fit(X, y).intercept_)


def test_a_grid_search_finds_the_level_and_an_option():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 20))
    y = X[:, :3].sum(axis=1) + 4 + 0.1 * rng.standard_normal(120)
    grid = {"solver": ["omp", "ols"], "s": [1, 2, 3], "options__exclude": [[0], [9]]}
    grid = {f"sparseregressor__{key}": values for key, values in grid.items()}
    search = GridSearchCV(make_pipeline(StandardScaler(), SparseRegressor()), grid).fit(X, y)
    best = search.best_estimator_[-1]
    assert (sorted(best.support_), best.options) == ([0, 1, 2], {"exclude": [9]})


def test_the_selector_names_its_features_in_a_search():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(FastCanSelector(), LinearRegression())
    best = GridSearchCV(pipeline, {"fastcanselector__s": [1, 3]}).fit(X, y).best_estimator_
    assert best[0].get_feature_names_out().tolist() == ["bmi", "bp", "s5"]
    assert best[0].scores_.sum() == pytest.approx(best.score(X, y))


def test_a_fit_that_failed_says_so():
    X, y = load_diabetes(return_X_y=True)
    with pytest.raises(InputError, match="diverged"):
        SparseRegressor("iht", 5, options={"step": 30}).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        SparseRegressor("iht", 5, options={"max_iter": 2}).fit(X, y)
    with pytest.raises(InputError, match="intercept"):
        SparseRegressor("fastcan", fit_intercept=False).fit(X, y)
    with pytest.raises(InputError, match="needs `support`"):
        SparseRegressor("oracle").fit(X, y)
    with pytest.raises(InputError, match="only the squared loss"):
        SparseRegressor(options={"loss": "logistic"}).fit(X, y > 150)


def test_options_that_describe_the_problem_reach_the_solver():
    X, y = load_diabetes(return_X_y=True)
    model = SparseRegressor(s=10, options={"nonnegative": True}).fit(X, y)
    assert_allclose(model.coef_, LinearRegression(positive=True).fit(X, y).coef_)
    assert SparseRegressor(options={"block": 2}).fit(X, y).support_.tolist() == [2, 3]
