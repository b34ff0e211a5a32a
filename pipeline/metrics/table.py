"""The table of metrics. It drives the store, the analysis, the command line and the docs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.model.status import Status
from sparsesweep.solvers.results import Outcome


@dataclass(frozen=True)
class Metric:
    """A variable of a sweep. One with a `formula` is derived on opening; the rest are stored."""

    name: str
    per: Literal["trial", "level"]
    kind: Literal["real", "count", "probability", "code"]
    meaning: str
    label: str  #: for an axis, in Matplotlib's mathtext
    log: bool = False  #: its values span decades
    codes: type[IntEnum] | None = None
    sources: tuple[str, ...] = ()  #: the stored metrics that `formula` reads
    formula: Callable[[Any], Any] | None = None  #: Dataset -> DataArray

    def attributes(self) -> dict[str, Any]:
        """The variable's attributes, after the CF conventions."""
        attrs: dict[str, Any] = {"long_name": self.meaning}
        if self.codes:
            attrs["flag_values"] = [int(code) for code in self.codes]
            attrs["flag_meanings"] = " ".join(code.name.lower() for code in self.codes)
        return attrs


_METRICS = [
    Metric(
        "s_hat",
        "trial",
        "count",
        "smallest swept s whose support contains the true one; NaN if none does",
        r"$\hat{s}$",
    ),
    Metric("signal_norm", "trial", "real", "‖x̄‖₂", r"$\|\bar{x}\|_2$"),
    Metric("noise_norm", "trial", "real", "‖η‖₂", r"$\|\eta\|_2$"),
    Metric("true_positives", "level", "count", "true columns in the support", "true positives"),
    Metric("support_size", "level", "count", "columns in the support", "support size"),
    Metric("train_loss", "level", "real", "‖Ax̂ − y‖²/n", r"$\|A\hat{x} - y\|^2 / n$", log=True),
    Metric(
        "prediction_error",
        "level",
        "real",
        "‖A(x̂ − x̄)‖²/n",
        r"$\|A(\hat{x} - \bar{x})\|^2 / n$",
        log=True,
    ),
    Metric("l2_error", "level", "real", "‖x̂ − x̄‖₂", r"$\|\hat{x} - \bar{x}\|_2$", log=True),
    Metric("linf_error", "level", "real", "‖x̂ − x̄‖∞", r"$\|\hat{x} - \bar{x}\|_\infty$", log=True),
    Metric(
        "population_risk",
        "level",
        "real",
        "(x̂ − x̄)ᵀΣ(x̂ − x̄), for random designs whose rows have a known covariance Σ",
        r"$(\hat{x} - \bar{x})^\top \Sigma (\hat{x} - \bar{x})$",
        log=True,
    ),
    Metric("iterations", "level", "count", "steps that the solver took", "iterations"),
    Metric("outcome", "level", "code", "how the solver ended", "outcome", codes=Outcome),
    Metric("status", "trial", "code", "the state of the trial", "status", codes=Status),
    Metric(
        "recovered",
        "level",
        "probability",
        "the support contains the true one",
        r"$P(\hat{S} \supseteq S^*)$",
        sources=("true_positives",),
        formula=lambda ds: ds.true_positives == ds.s_star,
    ),
    Metric(
        "exact_support",
        "level",
        "probability",
        "the support is the true one",
        r"$P(\hat{S} = S^*)$",
        sources=("true_positives", "support_size"),
        formula=lambda ds: (ds.true_positives == ds.s_star) & (ds.support_size == ds.s_star),
    ),
    Metric(
        "false_positives",
        "level",
        "count",
        "columns in the support that are not true",
        "false positives",
        sources=("support_size", "true_positives"),
        formula=lambda ds: ds.support_size - ds.true_positives,
    ),
    Metric(
        "relative_error",
        "level",
        "real",
        "‖x̂ − x̄‖₂/‖x̄‖₂",
        r"$\|\hat{x} - \bar{x}\|_2 / \|\bar{x}\|_2$",
        log=True,
        sources=("l2_error", "signal_norm"),
        formula=lambda ds: ds.l2_error / ds.signal_norm,
    ),
    Metric(
        "success",
        "level",
        "probability",
        "the relative error is under the tolerance (default 0.01)",
        "probability of success",
        sources=("l2_error", "signal_norm"),
        formula=lambda ds: ds.l2_error < ds.attrs["success_tol"] * ds.signal_norm,
    ),
]
METRICS = {metric.name: metric for metric in _METRICS}


def find_metric(name: str) -> Metric:
    """The metric called `name`, in any letter case."""
    if name.lower() not in METRICS:
        raise InputError(unknown("metric", name, METRICS))
    return METRICS[name.lower()]


def stored_for(names: Iterable[str]) -> list[str]:
    """The variables that a store needs to give these metrics, with `status` last.

    `outcome` goes with any metric of a level, so that divergence can always be counted.
    """
    needed = {"status"}
    for metric in map(find_metric, names):
        needed.update(metric.sources or [metric.name], ["outcome"] * (metric.per == "level"))
    return [name for name in METRICS if name in needed]
