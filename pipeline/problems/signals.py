"""The table of signals x̄. A larger s* adds to the support and values of a smaller one."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsesweep.pipeline.problems.designs import Setting, signs
from sparsesweep.pipeline.problems.parameters import Point
from sparsesweep.pipeline.problems.streams import Stream, generator
from sparsesweep.solvers.arrays import Floats, Ints


@dataclass(frozen=True)
class Signal:
    #: (rng, (s*, trials), point) -> non-zeros at amplitude 1, which broadcast to that shape.
    values: Callable[[np.random.Generator, tuple[int, int], Point], Floats]
    parameters: tuple[str, ...] = ("amplitude",)


SIGNALS = {
    "rademacher": Signal(lambda rng, shape, _: signs(rng, shape)),
    "flat": Signal(lambda _rng, shape, _: np.ones(shape)),
    "gaussian": Signal(lambda rng, shape, _: rng.standard_normal(shape)),
    "decaying": Signal(
        lambda _rng, shape, point: np.float_power(point["decay"], np.arange(shape[0]))[:, None],
        ("amplitude", "decay"),
    ),
}


def draw_signals(at: Setting, seeds: range) -> tuple[Ints, Floats]:
    """The supports (m, s*) and signals (m, d) of one tile."""
    family, (_, d, s_star), m = at.family, at.sizes, len(seeds)
    if family.signal is None:  # M(ε) comes with its own
        order = np.tile(np.arange(s_star), (m, 1))
        values = np.full((s_star, 1), 1 / math.sqrt(s_star))
    else:
        if family.support:
            order = np.tile(family.support, (m, 1))
        else:
            rng = generator(family.root_seed, Stream.SUPPORT, seeds.start)
            order = rng.permuted(np.tile(np.arange(d), (m, 1)), axis=1)
        rng = generator(family.root_seed, Stream.SIGNAL, seeds.start)
        values = at.point["amplitude"] * SIGNALS[family.signal].values(rng, (s_star, m), at.point)
    support, x = np.ascontiguousarray(order[:, :s_star]), np.zeros((m, d))
    x[np.arange(m)[:, None], support] = values.T
    return support, x
