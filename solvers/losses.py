"""How badly a prediction z = Ax fits y: the squared loss, the logistic, or the user's own."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import scipy
from pydantic import PlainValidator
from pydantic_core import PydanticCustomError

from sparsesweep.common.arrays import Floats, Numbers
from sparsesweep.common.errors import InputError

Elementwise = Callable[[Any, Any], Any]


class Loss:
    """A smooth convex loss Σᵢ f(zᵢ, yᵢ) of the prediction z = Ax.

    Each function takes arrays z and y of one shape, and returns an array of that shape.

    Args:
        value: f(z, y).
        derivative: Its derivative in z.
        curvature: Its second derivative. By default this is found from `derivative`.
    """

    def __init__(
        self, value: Elementwise, derivative: Elementwise, curvature: Elementwise | None = None
    ) -> None:
        self.value = value
        self.derivative = derivative
        self.curvature = curvature or self._curvature

    def _curvature(self, z: Floats, y: Floats) -> Floats:
        return _slope(self.derivative, z, y)

    def total(self, z: Numbers, y: Numbers) -> Floats:
        """The loss of each problem, whose snapshots and rows are the last two axes."""
        with np.errstate(over="ignore"):
            total: Floats = np.add.reduce(self.value(z, y), axis=(-2, -1))
        return total

    def targets(self, y: Numbers) -> Numbers:
        """y as this loss takes it. A derivative that is not that of the value is refused."""
        z = np.random.default_rng(0).uniform(-0.1, 0.1, y.shape) * _size(y).clip(max=1)
        for name in "value", "derivative", "curvature":
            found = np.asarray(getattr(self, name)(z, y))
            if found.shape != y.shape or not np.isfinite(found).all():
                raise InputError(
                    f"the loss's {name} must give a finite number for each entry of y, not a sum"
                )
        derivative, curvature = self.derivative(z, y), self.curvature(z, y)
        error = np.abs(_slope(self.value, z, y) - derivative)
        rounding = 1e-14 * np.abs(self.value(z, y)) / _nudge(z, y)
        if (error - rounding).sum() > 1e-3 * np.abs(derivative).sum():
            raise InputError("the loss's derivative is not that of its value, with respect to z")
        if curvature.min() < -1e-3 * np.abs(curvature).max():
            raise InputError("the loss is not convex: its curvature is negative")
        return y


def _size(y: Floats) -> Floats:
    size = np.abs(y).mean(axis=-1, keepdims=True)
    return np.where(size > 0, size, 1.0)


def _nudge(z: Floats, y: Floats) -> Floats:
    return np.asarray(1e-5 * (np.abs(z) + _size(y).clip(max=1)) + 1e-10 * np.abs(y))


def _slope(function: Elementwise, z: Floats, y: Floats) -> Floats:
    step = _nudge(z, y)
    return np.asarray((function(z + step, y) - function(z - step, y)) / (2 * step))


class _Squared(Loss):
    """½|z − y|², the only loss for complex numbers too."""

    def __init__(self) -> None:
        super().__init__(
            lambda z, y: np.abs(z - y) ** 2 / 2, np.subtract, lambda z, _: np.ones(z.shape)
        )

    def targets(self, y: Numbers) -> Numbers:
        return y


class _Logistic(Loss):
    """log(1 + exp(−yz)), for y = ±1."""

    def __init__(self) -> None:
        super().__init__(
            lambda z, y: -scipy.special.log_expit(y * z),
            lambda z, y: -y * scipy.special.expit(-y * z),
            lambda z, _: (less := scipy.special.expit(-np.abs(z))) * (1 - less),
        )

    def targets(self, y: Numbers) -> Numbers:
        labels = np.unique(y).tolist()
        if not (set(labels) <= {-1, 1} or set(labels) <= {0, 1}):
            shown = ", ".join(f"{label:g}" for label in labels[:4]) + ", ..." * (len(labels) > 4)
            raise InputError(
                f"the logistic loss needs a y of -1 and 1, or of 0 and 1, but y holds {shown}"
            )
        return np.where(y > 0, 1.0, -1.0)


SQUARED, LOGISTIC = _Squared(), _Logistic()
LOSSES: dict[str, Loss] = {"squared": SQUARED, "logistic": LOGISTIC}


def _named_or_own(given: Any) -> Any:
    if isinstance(given, Loss) or (isinstance(given, str) and given in LOSSES):
        return given
    raise PydanticCustomError(
        "loss", "it must be 'squared', 'logistic' or, from Python, a sparsesweep.solvers.Loss"
    )


#: The type of the option `loss`.
LossOption = Annotated[str | Loss, PlainValidator(_named_or_own)]
