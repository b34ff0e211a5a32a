"""NumPy's standard normals, to the bit, at a fifth of the cost.

Drawing A is much of a trial on a fresh matrix. NumPy calls through a pointer for each number, and
branches on its sign. Here the generator's state stays in registers, and the sign is in the table.
The method is Marsaglia and Tsang's ziggurat (2000), on Doty-Humphrey's SFC64.
"""

import math
from typing import Any

import numpy as np
from numba.np.random import _constants as layers

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.linalg.jit import inlined, part, step

#: Fewer numbers than this do not repay handing over the state.
_FEW = 1024
_INSIDE, _HEIGHT = layers.ki_double, layers.fi_double
_WIDTH = np.concatenate([layers.wi_double, -layers.wi_double])
_BASE, _RATE = layers.ziggurat_nor_r, layers.ziggurat_nor_inv_r
_U = np.uint64

State = tuple[Any, Any, Any, Any]


def normals(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """``rng.standard_normal(shape)``, for a generator on SFC64."""
    if math.prod(shape) < _FEW:
        return rng.standard_normal(shape)
    out, state = np.empty(shape), rng.bit_generator.state
    _fill(state["state"]["state"], out.reshape(-1))
    rng.bit_generator.state = state
    return out


@inlined
def _next(state: State) -> tuple[Any, State]:
    a, b, c, count = state
    bits = a + b + count
    return bits, (b ^ b >> _U(11), c * _U(9), (c << _U(24) | c >> _U(40)) + bits, count + _U(1))


@inlined
def _uniform(state: State) -> tuple[float, State]:
    bits, state = _next(state)
    return float(np.int64(bits >> _U(11))) * 2.0**-53, state


@step
def _fill(words: Any, out: Floats) -> None:
    state = words[0], words[1], words[2], words[3]
    for i in range(len(out)):
        bits, state = _next(state)
        out[i], inside = _point(bits)
        if not inside:
            out[i], state = _beyond_core(bits, state)
    words[0], words[1], words[2], words[3] = state


@inlined
def _point(bits: Any) -> tuple[float, bool]:
    """A point of the layer that the lowest 8 bits name, and whether it lies in that one's core."""
    place = bits >> _U(9) & _U(2**52 - 1)
    return np.int64(place) * _WIDTH[bits & _U(511)], place < _INSIDE[bits & _U(255)]


@part
def _beyond_core(bits: Any, state: State) -> tuple[float, State]:
    """For one point in 70: keep it if it lies under the curve, and else draw again."""
    while True:
        (x, inside), layer = _point(bits), bits & _U(255)
        if inside:
            return x, state
        u, state = _uniform(state)
        if not layer:
            x, state = _tail(u, state)
            return -x if bits & _U(2**17) else x, state
        low, high = _HEIGHT[layer], _HEIGHT[layer - _U(1)]
        if (high - low) * u + low < math.exp(-0.5 * x * x):
            return x, state
        bits, state = _next(state)


@inlined
def _tail(u: float, state: State) -> tuple[float, State]:
    """A size beyond the lowest layer, by rejection from an exponential."""
    while True:
        excess = -_RATE * math.log1p(-u)
        u, state = _uniform(state)
        if -2 * math.log1p(-u) > excess * excess:
            return _BASE + excess, state
        u, state = _uniform(state)
