"""The table of noise kinds, each with unit variance."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.model.parameters import Parameter, Point
from sparsesweep.pipeline.problems.ziggurat import normals


@dataclass(frozen=True)
class Noise:
    draw: Callable[[np.random.Generator, tuple[int, int], Point], Floats]
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    #: Whether a rotation leaves its law unchanged, so that Qᵀη can be drawn in place of η.
    spherical: bool = False


def _student_t(rng: np.random.Generator, shape: tuple[int, int], point: Point) -> Floats:
    return rng.standard_t(point["dof"], shape) * math.sqrt(1 - 2 / point["dof"])


_DOF = Parameter("degrees of freedom", "above 2", lambda v: v > 2, default=3.0)

NOISES = {
    "gaussian": Noise(lambda rng, shape, _: normals(rng, shape), spherical=True),
    "student_t": Noise(_student_t, {"dof": _DOF}),
}
