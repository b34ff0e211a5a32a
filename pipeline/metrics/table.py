"""The built-in metrics: those that are stored, and those that are derived from them on opening."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.variable import Variable
from sparsesweep.solvers.results import Outcome

if TYPE_CHECKING:
    import xarray as xr


class Derivation(NamedTuple):
    sources: tuple[str, ...]  #: the stored metrics that `formula` reads
    formula: Callable[[Any], Any]  #: Dataset -> DataArray


METRICS: dict[str, Variable] = {}
DERIVED: dict[str, Derivation] = {}


def _metric(
    name: str,
    meaning: str,
    label: str,
    sources: str = "",
    formula: Callable[[Any], Any] | None = None,
    **schema: Any,
) -> None:
    usual = {"per": "level", "low": 0}
    METRICS[name] = Variable(name=name, meaning=meaning, label=label, **usual | schema)
    if formula:
        DERIVED[name] = Derivation(tuple(sources.split()), formula)


def _codes(codes: type[IntEnum]) -> dict[str, Any]:
    return {"kind": "code", "codes": [code.name.lower() for code in codes]}


_OF_PROBLEM: dict[str, Any] = {"per": "trial", "solved": False}
_NORM: dict[str, Any] = {"log": True, "power": 1}
_SQUARE: dict[str, Any] = {"log": True, "power": 2}
_PROBABILITY: dict[str, Any] = {"kind": "probability", "high": 1, "worst": 0}

_metric(
    "s_hat",
    "smallest swept s that is `recovered`; NaN if none is",
    r"$\hat{s}$",
    per="trial",
    kind="count",
)
_metric("signal_norm", "‖x̄‖₂", r"$\|\bar{x}\|_2$", power=1, **_OF_PROBLEM)
_metric("signal_peak", "‖x̄‖∞", r"$\|\bar{x}\|_\infty$", power=1, **_OF_PROBLEM)
_metric("signal_power", "‖Ax̄‖²/n", r"$\|A\bar{x}\|^2 / n$", power=2, **_OF_PROBLEM)
_metric("signal_variance", "x̄ᵀΣx̄", r"$\bar{x}^\top \Sigma \bar{x}$", power=2, **_OF_PROBLEM)
_metric("response_power", "‖y‖²/n", r"$\|y\|^2 / n$", power=2, **_OF_PROBLEM)
_metric("noise_norm", "‖η‖₂", r"$\|\eta\|_2$", power=1, **_OF_PROBLEM)
_metric("true_positives", "true columns in the support", "true positives", kind="count", worst=0)
_metric(
    "top_positives",
    "true columns among the support's s largest entries",
    "true positives among the top $s$",
    kind="count",
    worst=0,
)
_metric("support_size", "columns in the support", "support size", kind="count")
_metric("train_loss", "‖Ax̂ − y‖²/n", r"$\|A\hat{x} - y\|^2 / n$", worst="response_power", **_SQUARE)
_metric(
    "prediction_error",
    "‖A(x̂ − x̄)‖²/n",
    r"$\|A(\hat{x} - \bar{x})\|^2 / n$",
    worst="signal_power",
    **_SQUARE,
)
_metric("l2_error", "‖x̂ − x̄‖₂", r"$\|\hat{x} - \bar{x}\|_2$", worst="signal_norm", **_NORM)
_metric("linf_error", "‖x̂ − x̄‖∞", r"$\|\hat{x} - \bar{x}\|_\infty$", worst="signal_peak", **_NORM)
_metric(
    "population_risk",
    "(x̂ − x̄)ᵀΣ(x̂ − x̄)",
    r"$(\hat{x} - \bar{x})^\top \Sigma (\hat{x} - \bar{x})$",
    worst="signal_variance",
    **_SQUARE,
)
_metric("iterations", "steps that the solver took", "iterations", kind="count", repeatable=False)
_metric("outcome", "how the solver ended", "outcome", repeatable=False, **_codes(Outcome))
_metric("status", "the state of the trial", "status", per="trial", **_codes(Status))

_metric(
    "recovered",
    "the support's s largest entries contain the true support",
    r"$P(\hat{S} \supseteq S^*)$",
    "top_positives",
    lambda ds: ds.top_positives == ds.s_star,
    **_PROBABILITY,
)
_metric(
    "exact_support",
    "the support is the true one",
    r"$P(\hat{S} = S^*)$",
    "true_positives support_size",
    lambda ds: (ds.true_positives == ds.s_star) & (ds.support_size == ds.s_star),
    **_PROBABILITY,
)
_metric(
    "false_positives",
    "columns in the support that are not true",
    "false positives",
    "support_size true_positives",
    lambda ds: ds.support_size - ds.true_positives,
    kind="count",
)
_metric(
    "relative_error",
    "‖x̂ − x̄‖₂/‖x̄‖₂",
    r"$\|\hat{x} - \bar{x}\|_2 / \|\bar{x}\|_2$",
    "l2_error signal_norm",
    lambda ds: ds.l2_error / ds.signal_norm,
    worst=1,
    **_NORM,
)
_metric(
    "success",
    "the relative error is under the tolerance (default 0.01)",
    "probability of success",
    "l2_error signal_norm",
    lambda ds: ds.l2_error < ds.attrs["success_tol"] * ds.signal_norm,
    **_PROBABILITY,
)


def find_metric(name: str) -> Variable:
    """The metric called `name`, in any letter case."""
    if name.lower() not in METRICS:
        raise InputError(unknown("metric", name, METRICS))
    return METRICS[name.lower()]


def stored_for(names: Iterable[str]) -> list[str]:
    """The variables that a store needs to give these metrics and their intervals; `status` last.

    `outcome` goes with any metric of a level, so that divergence can always be counted.
    """
    needed = {"status"}
    for name in names:
        name = find_metric(name).name
        needed.update(DERIVED[name].sources if name in DERIVED else [name])
    for variable in [METRICS[name] for name in needed]:
        needed.update([variable.worst] if isinstance(variable.worst, str) else [])
        needed.update(["outcome"] if variable.per == "level" else [])
    return [name for name in METRICS if name in needed]


def with_derived(ds: "xr.Dataset") -> "xr.Dataset":
    """`ds` with every metric that can be derived from its variables."""
    derived = {}
    for name, (sources, formula) in DERIVED.items():
        if name not in ds and all(source in ds for source in sources):
            values = formula(ds)
            if values.dtype == bool:
                values = values.where(ds[sources[0]].notnull())
            derived[name] = values.drop_attrs(deep=False).assign_attrs(METRICS[name].attributes())
    return ds.assign(derived)
