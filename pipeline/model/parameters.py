"""The numeric parameters that every problem has. Its components add their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

#: The value on each axis at one grid point: a number, or the label of a component.
Point = Mapping[str, Any]


@dataclass(frozen=True)
class Parameter:
    meaning: str
    bounds: str = ""  #: `allows`, in words
    allows: Callable[[float], bool] = lambda _: True
    whole: bool = False
    default: float | None = None
    #: Whether it changes the matrix. Points that agree on all of these share their matrices.
    shapes_matrix: bool = False


def count(meaning: str, *, least: int = 1, shapes_matrix: bool = False) -> Parameter:
    """A parameter that counts something."""
    bounds = f"from {least} to 10^12"
    return Parameter(meaning, bounds, lambda v: least <= v <= 1e12, True, None, shapes_matrix)


def positive(meaning: str, default: float | None = None, shapes_matrix: bool = False) -> Parameter:
    bounds = "from 1e-50 to 1e50"
    return Parameter(meaning, bounds, lambda v: 1e-50 <= v <= 1e50, False, default, shapes_matrix)


PARAMETERS = {
    "n": count("rows of A", shapes_matrix=True),
    "delta": positive("n/d", shapes_matrix=True),
    "d": count("columns of A", shapes_matrix=True),
    "s_star": count("non-zeros of x̄"),
    "rho": positive("s*/n"),
    "block": count("length of the aligned runs in which non-zeros come"),
    "snapshots": count("columns of x̄, which share one support"),
    "sigma2": Parameter(
        "variance of each noise entry", "from 0 to 1e100", lambda v: 0 <= v <= 1e100, default=0.0
    ),
    "snr": positive("‖Ax̄‖²/(n·σ²)"),
    "snr_db": Parameter("snr in decibels", "from -500 to 500", lambda v: abs(v) <= 500),
    "population_snr": positive("x̄ᵀΣx̄/σ²"),
}
#: Each parameter that may be given in other terms, and those terms.
ALTERNATIVES = {"n": ("delta",), "s_star": ("rho",), "sigma2": ("snr", "snr_db", "population_snr")}


def noise_variance(point: Point, signal_power: Any, signal_variance: Any) -> Any:
    """σ², from whichever parameter sets it, and from ‖Ax̄‖²/n or x̄ᵀΣx̄ if that is a ratio."""
    if "sigma2" in point:
        return point["sigma2"]
    if "population_snr" in point:
        return signal_variance / point["population_snr"]
    return signal_power / (point["snr"] if "snr" in point else 10 ** (point["snr_db"] / 10))
