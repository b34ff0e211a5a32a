"""The table of signals x̄. A larger s* adds to the support and values of a smaller one."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.pipeline.problems.designs import Setting, signs
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.problems.streams import Stream, generator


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
    x = np.zeros((m, d))
    if family.signal is None:  # M(ε) comes with its own
        x[:, :s_star] = 1 / math.sqrt(s_star)
        return np.arange(s_star)[None].repeat(m, axis=0), x
    order = np.asarray(family.support or np.arange(d))[None].repeat(m, axis=0)
    if not family.support:
        generator(family.root_seed, Stream.SUPPORT, seeds.start).permuted(order, axis=1, out=order)
    support = order[:, :s_star].copy()
    rng = generator(family.root_seed, Stream.SIGNAL, seeds.start)
    values = SIGNALS[family.signal].values(rng, (s_star, m), at.point)
    x[np.arange(m), support.T] = at.point["amplitude"] * values
    return support, x
