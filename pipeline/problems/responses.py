"""The table of responses: how y follows from Ax̄ + η."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.model.parameters import Parameter


@dataclass(frozen=True)
class Response:
    #: (what makes a generator, Ax̄ + η) -> y.
    observe: Callable[[Callable[[], np.random.Generator], Floats], Floats]
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    binary: bool = False  #: y is ±1


def _sign(values: Floats) -> Floats:
    return np.where(values < 0, -1.0, 1.0)


RESPONSES = {
    "linear": Response(lambda _, mean: mean),
    # With logistic noise added, the sign is +1 with probability 1/(1 + exp(−mean)).
    "logistic": Response(
        lambda rng, mean: _sign(mean + rng().logistic(size=mean.shape)), binary=True
    ),
    "sign": Response(lambda _, mean: _sign(mean), binary=True),
}
