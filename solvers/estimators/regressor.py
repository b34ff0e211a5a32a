"""Any solver in the table as a scikit-learn regressor."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from sparsesweep.common.arrays import Floats
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.api import find_solver
from sparsesweep.solvers.greedy.dictionary import moments


class SparseRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A linear model with at most `s` non-zero coefficients for each target.

    Args:
        solver: A name in the solver table.
        s: The sparsity level. By default a tenth of the features, and at least one block; or no
            limit, given a `penalty`. A solver that needs no level ignores it.
        fit_intercept: Centre X and y first. `fastcan` always does.
        options: The solver's options. A search can also set one alone, as ``options__NAME``.

    Attributes:
        coef_: (features,) or (targets, features).
        intercept_, support_, outcome_, n_iter_: As the fields of a `Fit`.
    """

    def __init__(
        self,
        solver: str = "omp",
        s: int | None = None,
        *,
        fit_intercept: bool = True,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.solver = solver
        self.s = s
        self.fit_intercept = fit_intercept
        self.options = options

    def set_params(self, **params: Any) -> Self:
        """As usual, with ``options__NAME`` for one of the solver's options."""
        nested = [key for key in params if key.startswith("options__")]
        single = {key.removeprefix("options__"): params.pop(key) for key in nested}
        super().set_params(**params)
        if single:
            self.options = (self.options or {}) | single
        return self

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the model. A solver that diverges raises, and one that runs out of steps warns."""
        A, targets = validate_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
        solver = find_solver(self.solver)
        options = solver.checked(self.options or {})
        if options.get("loss", "squared") != "squared":
            raise InputError(
                f"SparseRegressor fits only the squared loss; for another, call {solver.name}"
            )
        if self.fit_intercept:
            (A, x_mean), (targets, y_mean) = _centred(A), _centred(targets)
        elif solver.name == "fastcan":
            raise InputError("fastcan always fits an intercept; use ols for a model without one")
        d = A.shape[1]
        usual = max(options["block"], d // 10) if options.get("penalty") is None else d
        fit = solver(A, targets, usual if self.s is None else self.s, **(self.options or {}))
        outcomes = np.atleast_1d(fit.outcome)
        if "diverged" in outcomes:
            raise InputError(
                f"{solver.name} diverged: it fits worse than no features at all; "
                "try another solver, or other options"
            )
        if "max_iter" in outcomes:
            warnings.warn(f"{solver.name} reached max_iter", ConvergenceWarning, stacklevel=2)
        self.coef_ = fit.coef.T
        self.intercept_ = y_mean - x_mean @ fit.coef if self.fit_intercept else 0.0
        self.support_, self.outcome_, self.n_iter_ = fit.support, fit.outcome, fit.iterations
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The model's predictions for the rows of X."""
        check_is_fitted(self)
        predictions: Floats = validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_
        return predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # a small s, or shrinkage, limits the fit
        return tags


def _centred(values: Floats) -> tuple[Floats, Floats]:
    # A constant column must become exactly 0, or solvers would scale its rounding errors up.
    columns = values.astype(np.float64, copy=False).reshape(len(values), -1)
    mean = moments(columns).mean.reshape(values.shape[1:])
    return values - mean, mean
