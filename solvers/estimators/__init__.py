"""scikit-learn estimators. They need the ``sklearn`` extra."""

from sparsesweep.solvers.estimators.regressor import SparseRegressor
from sparsesweep.solvers.estimators.selector import FastCanSelector

__all__ = ["FastCanSelector", "SparseRegressor"]
