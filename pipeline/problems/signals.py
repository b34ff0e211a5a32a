"""The table of signals x̄. A larger s* adds to the support and values of a smaller one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.model.parameters import Parameter, Point, positive
from sparsesweep.pipeline.problems.streams import signs

AMPLITUDE = {"amplitude": positive("scale of x̄'s non-zeros", 1.0)}


@dataclass(frozen=True)
class Signal:
    #: (rng, (s*, trials), point) -> non-zeros at amplitude 1, which broadcast to that shape.
    values: Callable[[np.random.Generator, tuple[int, int], Point], Floats]
    parameters: Mapping[str, Parameter] = field(default_factory=lambda: AMPLITUDE)
    random: bool = True  #: if not, it stays real in a complex problem


_DECAY = Parameter(
    "ratio of each non-zero to the last", "in (0, 1]", lambda v: 0 < v <= 1, False, 0.8
)

SIGNALS = {
    "rademacher": Signal(lambda rng, shape, _: signs(rng, shape)),
    "flat": Signal(lambda _rng, shape, _: np.ones(shape), random=False),
    "gaussian": Signal(lambda rng, shape, _: rng.standard_normal(shape)),
    "decaying": Signal(
        lambda _rng, shape, point: np.float_power(point["decay"], np.arange(shape[0]))[:, None],
        AMPLITUDE | {"decay": _DECAY},
        random=False,
    ),
}
