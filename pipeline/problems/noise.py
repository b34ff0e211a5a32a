"""The table of noise kinds, each with unit variance."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.model.parameters import Point


@dataclass(frozen=True)
class Noise:
    draw: Callable[[np.random.Generator, tuple[int, int], Point], Floats]
    parameters: tuple[str, ...] = ()
    #: Whether a rotation leaves its law unchanged, so that Qᵀη can be drawn in place of η.
    spherical: bool = False


def _student_t(rng: np.random.Generator, shape: tuple[int, int], point: Point) -> Floats:
    return rng.standard_t(point["dof"], shape) * math.sqrt(1 - 2 / point["dof"])


NOISES = {
    "gaussian": Noise(lambda rng, shape, _: rng.standard_normal(shape), spherical=True),
    "student_t": Noise(_student_t, ("dof",)),
}
