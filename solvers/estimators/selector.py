"""FastCan as a scikit-learn feature selector."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from sparsesweep.common.arrays import Bools
from sparsesweep.solvers.greedy.fastcan import fastcan


class FastCanSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keep the `s` features that, picked one by one, correlate best with the targets.

    Fewer are kept if no other adds anything. Targets are numbers: one-hot encode class labels.

    Args:
        s: How many features to keep.
        include: Indices of features to pick first. They count towards `s`.
        exclude: Indices of features never to pick.

    Attributes:
        indices_: The features kept, in order of selection.
        scores_: What each added to the sum of squared canonical correlations.
    """

    def __init__(
        self, s: int = 1, *, include: Sequence[int] = (), exclude: Sequence[int] = ()
    ) -> None:
        self.s = s
        self.include = include
        self.exclude = exclude

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Select the features."""
        X, y = validate_data(self, X, y, ensure_min_samples=2, multi_output=True, y_numeric=True)
        fit = fastcan(X, y, self.s, include=tuple(self.include), exclude=tuple(self.exclude))
        self.indices_, self.scores_ = fit.support, fit.scores
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.indices_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags
