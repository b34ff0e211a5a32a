"""The built-in metrics, each with its definition.

One that is `_stored` is a function of a `Trial`, or of a `Tile` if it needs no solver. One that is
`_derived` is worked out on opening, from the variables and coordinates that its formula names.
"""

import inspect
import math
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.model.parameters import noise_variance
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.variable import Variable
from sparsesweep.solvers.results import Outcome

if TYPE_CHECKING:
    import xarray as xr


class Derivation(NamedTuple):
    inputs: tuple[str, ...]
    formula: Callable[..., Any]

    @property
    def sources(self) -> list[str]:
        """The stored metrics that it needs."""
        of_noise = ["signal_power", "signal_variance"] * ("sigma2" in self.inputs)
        each = (DERIVED[name].sources if name in DERIVED else [name] for name in self.inputs)
        return [name for names in each for name in names if name in METRICS] + of_noise


METRICS: dict[str, Variable] = {}
MEASURES: dict[str, Callable[[Any], Any]] = {}
DERIVED: dict[str, Derivation] = {}


def _stored(name: str, meaning: str, label: str, measure: Any = None, **schema: Any) -> None:
    usual: dict[str, Any] = {"per": "level", "low": 0}
    variable = Variable(name=name, meaning=meaning, label=label, **usual | schema)
    if measure and variable.solved != (variable.per == "level"):
        raise TypeError(f"{name} must be one for each level, or else take **_OF_PROBLEM")
    METRICS[name] = variable
    if measure:
        MEASURES[name] = measure


def _derived(name: str, meaning: str, label: str, formula: Any, **schema: Any) -> None:
    _stored(name, meaning, label, **schema)
    DERIVED[name] = Derivation(tuple(inspect.signature(formula).parameters), formula)


def _codes(codes: type[IntEnum]) -> dict[str, Any]:
    return {"kind": "code", "codes": [code.name.lower() for code in codes]}


def _mean_square(values: Any) -> Any:
    return np.vdot(values, values).real / values.size


def _energies(arrays: Any) -> Any:
    flat = arrays.reshape(len(arrays), -1)
    return np.vecdot(flat, flat).real


def _direction_error(trial: Any) -> Any:
    estimate, x = (v / (np.linalg.norm(v) or 1) for v in (trial.estimate, trial.x))
    return np.linalg.norm(estimate - x)


def _bic(train_loss: Any, support_size: Any, n: Any, d: Any, row_width: Any) -> Any:
    from scipy.special import gammaln

    k = support_size
    subsets = gammaln(d + 1) - gammaln(k + 1) - gammaln(d - k + 1)
    # Each real number in a row of y has its own residuals and coefficients, but one support.
    fit = row_width * (n * np.log(train_loss) + k * np.log(n))
    return np.where(k > n / 2, np.inf, fit + 2 * subsets)


_OF_PROBLEM: dict[str, Any] = {"per": "trial", "solved": False}
_NORM: dict[str, Any] = {"log": True, "power": 1}
_SQUARE: dict[str, Any] = {"log": True, "power": 2}
_PROBABILITY: dict[str, Any] = {"kind": "probability", "high": 1, "worst": 0}

_stored(
    "s_hat",
    "smallest swept s that is `recovered`; NaN if none is",
    r"$\hat{s}$",
    per="trial",
    kind="count",
)
_stored(
    "signal_norm",
    "‖x̄‖₂",
    r"$\|\bar{x}\|_2$",
    lambda tile: np.sqrt(_energies(tile.x)),
    power=1,
    **_OF_PROBLEM,
)
_stored(
    "signal_peak",
    "‖x̄‖∞",
    r"$\|\bar{x}\|_\infty$",
    lambda tile: np.maximum.reduce(np.abs(tile.x.reshape(len(tile.x), -1)), axis=1),
    power=1,
    **_OF_PROBLEM,
)
_stored(
    "signal_power",
    "‖Ax̄‖²/n",
    r"$\|A\bar{x}\|^2 / n$",
    lambda tile: tile.signal_power,
    power=2,
    **_OF_PROBLEM,
)
_stored(
    "signal_variance",
    "x̄ᵀΣx̄",
    r"$\bar{x}^\top \Sigma \bar{x}$",
    lambda tile: tile.signal_variance,
    power=2,
    **_OF_PROBLEM,
)
_stored(
    "response_power",
    "‖y‖²/n",
    r"$\|y\|^2 / n$",
    lambda tile: tile.energy / tile.observations,
    power=2,
    **_OF_PROBLEM,
)
_stored(
    "noise_norm",
    "‖η‖₂",
    r"$\|\eta\|_2$",
    lambda tile: np.sqrt(tile.noise_energy),
    power=1,
    **_OF_PROBLEM,
)
_stored(
    "true_positives",
    "true columns in the support",
    "true positives",
    lambda trial: trial.true_among(trial.support),
    kind="count",
    worst=0,
)
_stored(
    "top_positives",
    "true columns among the support's s largest entries",
    "true positives among the top $s$",
    lambda trial: trial.true_among(trial.largest(trial.s)),
    kind="count",
    worst=0,
)
_stored(
    "support_size",
    "columns in the support",
    "support size",
    lambda trial: len(trial.support),
    kind="count",
)
_stored(
    "train_loss",
    "‖Ax̂ − y‖²/n",
    r"$\|A\hat{x} - y\|^2 / n$",
    lambda trial: _mean_square(trial.times(trial.estimate) - trial.y),
    worst="response_power",
    **_SQUARE,
)
_stored(
    "prediction_error",
    "‖A(x̂ − x̄)‖²/n",
    r"$\|A(\hat{x} - \bar{x})\|^2 / n$",
    lambda trial: _mean_square(trial.times(trial.error)),
    worst="signal_power",
    **_SQUARE,
)
_stored(
    "l2_error",
    "‖x̂ − x̄‖₂",
    r"$\|\hat{x} - \bar{x}\|_2$",
    lambda trial: np.linalg.norm(trial.error),
    worst="signal_norm",
    **_NORM,
)
_stored(
    "linf_error",
    "‖x̂ − x̄‖∞",
    r"$\|\hat{x} - \bar{x}\|_\infty$",
    lambda trial: np.abs(trial.error).max(),
    worst="signal_peak",
    **_NORM,
)
_stored(
    "population_risk",
    "(x̂ − x̄)ᵀΣ(x̂ − x̄)",
    r"$(\hat{x} - \bar{x})^\top \Sigma (\hat{x} - \bar{x})$",
    lambda trial: trial.population_risk(),
    worst="signal_variance",
    **_SQUARE,
)
_stored(
    "validation_error",
    "the mean of (aᵀx̂ − y)² over the validation rows; for binary y, the share of wrong signs",
    "validation error",
    lambda trial: trial.validation_error(),
    **_SQUARE,
)
_stored(
    "logistic_loss",
    "the mean of log(1 + exp(−y·aᵀx̂)), for binary y",
    "logistic loss",
    lambda trial: trial.logistic_loss(),
    worst=math.log(2),
)
_stored(
    "direction_error",
    "‖x̂/‖x̂‖ − x̄/‖x̄‖‖₂, for binary y",
    "direction error",
    _direction_error,
    worst=1,
    **_NORM,
)
_stored("seconds", "the time of one call of the solver", "seconds", log=True, repeatable=False)
_stored(
    "iterations",
    "steps that the solver took",
    "iterations",
    lambda trial: trial.found.iterations,
    kind="count",
    repeatable=False,
)
_stored(
    "outcome",
    "how the solver ended",
    "outcome",
    lambda trial: trial.found.outcome,
    repeatable=False,
    **_codes(Outcome),
)
_stored("status", "the state of the trial", "status", per="trial", **_codes(Status))

_derived(
    "recovered",
    "the support's s largest entries contain the true support",
    "probability of recovery",
    lambda top_positives, s_star: top_positives == s_star,
    **_PROBABILITY,
)
_derived(
    "exact_support",
    "the support is the true one",
    r"$P(\hat{S} = S^*)$",
    lambda true_positives, support_size, s_star: (
        (true_positives == s_star) & (support_size == s_star)
    ),
    **_PROBABILITY,
)
_derived(
    "false_positives",
    "columns in the support that are not true",
    "false positives",
    lambda support_size, true_positives: support_size - true_positives,
    kind="count",
)
_derived(
    "fdr",
    "the share of the support that is not true; 0 if it is empty",
    "false discovery rate",
    lambda support_size, true_positives: (
        (support_size - true_positives) / np.maximum(support_size, 1)
    ),
    high=1,
)
_derived(
    "f1",
    "the harmonic mean of the support's precision and recall",
    "$F_1$",
    lambda support_size, true_positives, s_star: 2 * true_positives / (support_size + s_star),
    high=1,
    worst=0,
)
_derived(
    "relative_error",
    "‖x̂ − x̄‖₂/‖x̄‖₂",
    r"$\|\hat{x} - \bar{x}\|_2 / \|\bar{x}\|_2$",
    lambda l2_error, signal_norm: l2_error / signal_norm,
    worst=1,
    **_NORM,
)
_derived(
    "nmse",
    "‖x̂ − x̄‖²/‖x̄‖²",
    "NMSE",
    lambda l2_error, signal_norm: (l2_error / signal_norm) ** 2,
    worst=1,
    **_SQUARE,
)
_derived(
    "success",
    "the relative error is under the tolerance (default 0.01)",
    "probability of success",
    lambda l2_error, signal_norm, success_tol: l2_error < success_tol * signal_norm,
    **_PROBABILITY,
)
_derived(
    "bic",
    "n·log(RSS/n) + k·log n + 2·log C(d, k) for a support of k; infinite if k > n/2",
    "extended BIC",
    _bic,
    low=None,
)
_derived(
    "relative_risk",
    "R/x̄ᵀΣx̄, where R is the population risk",
    "relative risk",
    lambda population_risk, signal_variance: population_risk / signal_variance,
    worst=1,
    **_SQUARE,
)
_derived(
    "relative_test_error",
    "(R + σ²)/σ²",
    "relative test error",
    lambda population_risk, sigma2: (population_risk + sigma2) / sigma2,
    low=1,
    power=2,
)
_derived(
    "variance_explained",
    "1 − (R + σ²)/(x̄ᵀΣx̄ + σ²)",
    "variance explained",
    lambda population_risk, signal_variance, sigma2: (
        1 - (population_risk + sigma2) / (signal_variance + sigma2)
    ),
    low=None,
    high=1,
    worst=0,
)

#: A `problem` plug-in chooses its own sizes, so they are stored for each trial.
SIZES: dict[str, Variable] = {}
for _name, _meaning, _size in (
    ("n", "rows of A", lambda tile: tile.sizes.n),
    ("d", "columns of A", lambda tile: tile.sizes.d),
    ("s_star", "non-zeros of x̄", lambda tile: tile.sizes.s_star),
    ("row_width", "real numbers in a row of y", lambda tile: tile.y[0, 0].nbytes // 8),
):
    SIZES[_name] = Variable(name=_name, kind="count", meaning=_meaning, low=0, **_OF_PROBLEM)
    MEASURES[_name] = partial(lambda size, tile: np.full(len(tile.x), size(tile)), _size)


def find_metric(name: str) -> Variable:
    """The metric called `name`, in any letter case."""
    if name.lower() not in METRICS:
        raise InputError(unknown("metric", name, METRICS))
    return METRICS[name.lower()]


def stored_for(names: Iterable[str]) -> list[str]:
    """The stored metrics that give these ones, and `status`.

    `outcome` goes with any metric of a level, so that divergence can always be counted.
    """
    needed = {"status"}
    for metric in map(find_metric, names):
        needed.update(DERIVED[metric.name].sources if metric.name in DERIVED else [metric.name])
        needed.update(["outcome"] if metric.per == "level" else [])
    return [name for name in METRICS if name in needed]


def companions(variable: Variable) -> list[str]:
    """What is stored with a variable: for its intervals, or for `tune` to break ties by."""
    if variable.name == "top_positives":
        return ["support_size"]
    return [variable.worst] if isinstance(variable.worst, str) else []


def with_derived(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with every metric that can be derived from its variables."""
    import xarray as xr

    known: dict[Any, Any] = {**ds.variables, "success_tol": ds.attrs["success_tol"]}
    if {"signal_power", "signal_variance"} <= known.keys():
        known["sigma2"] = noise_variance(known, known["signal_power"], known["signal_variance"])
    parts = 2 if ds.attrs.get("field") == "complex" else 1
    known.setdefault("row_width", parts * known.get("snapshots", 1))
    derived = {}
    for name, (inputs, formula) in DERIVED.items():
        if name not in ds and known.keys() >= {*inputs}:
            given = [known[key] for key in inputs]
            values = xr.apply_ufunc(partial(_apply, formula), *given, dask="allowed")
            known[name] = derived[name] = values.transpose(*max(given, key=np.ndim).dims, ...)
            derived[name].attrs = METRICS[name].attributes()
    return ds.assign(derived)


def _apply(formula: Callable[..., Any], *inputs: Any) -> Any:
    """`formula` of arrays, lazily if they are lazy. It is NaN wherever any of them is."""
    if any(hasattr(each, "dask") for each in inputs):
        from dask.array.core import elemwise

        return elemwise(partial(_apply, formula), *inputs, dtype=float)
    with np.errstate(all="ignore"):
        values = np.asarray(formula(*inputs), float)
    for missing in (np.isnan(each) for each in inputs if np.asarray(each).dtype.kind == "f"):
        values = np.where(missing, np.nan, values) if missing.any() else values
    return values
