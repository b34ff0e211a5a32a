"""The numeric parameters of a problem. Each is an axis of the store."""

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
    shapes_matrix: bool = True


def count(meaning: str, *, shapes_matrix: bool = True) -> Parameter:
    """A parameter that counts something."""
    return Parameter(
        meaning, "from 1 to 10^12", lambda v: 1 <= v <= 1e12, True, None, shapes_matrix
    )


def _positive(meaning: str, default: float | None = None, *, matrix: bool = False) -> Parameter:
    bounds = "from 1e-50 to 1e50"
    return Parameter(meaning, bounds, lambda v: 1e-50 <= v <= 1e50, False, default, matrix)


PARAMETERS = {
    "n": count("rows of A"),
    "delta": _positive("n/d", matrix=True),
    "d": count("columns of A"),
    "epsilon": Parameter(
        "the decoys' share of their own direction", "in [0, 1]", lambda v: 0 <= v <= 1
    ),
    "correlation": Parameter("correlation between columns", "in (-1, 1)", lambda v: -1 < v < 1),
    "condition": Parameter("condition number of Σ", "from 1 to 1e12", lambda v: 1 <= v <= 1e12),
    "s_star": count("non-zeros of x̄", shapes_matrix=False),
    "rho": _positive("s*/n"),
    "amplitude": _positive("scale of x̄'s non-zeros", 1.0),
    "decay": Parameter(
        "ratio of each non-zero to the last", "in (0, 1]", lambda v: 0 < v <= 1, False, 0.8, False
    ),
    "sigma2": Parameter(
        "variance of each noise entry",
        "from 0 to 1e100",
        lambda v: 0 <= v <= 1e100,
        False,
        0.0,
        False,
    ),
    "snr": _positive("‖Ax̄‖²/(n·σ²)"),
    "dof": Parameter(
        "Student t's degrees of freedom", "above 2", lambda v: v > 2, False, 3.0, False
    ),
}
