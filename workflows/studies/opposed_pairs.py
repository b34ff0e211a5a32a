"""A design plug-in whose columns come in pairs that nearly cancel."""

import numpy as np

from sparsesweep.common.arrays import Floats


def design(rng: np.random.Generator, n: int, d: int) -> Floats:
    """Diagonal blocks √n·[[cos α, −cos α], [sin α, sin α]] with sin α = n^(−1/4); n = d, even."""
    sin = n**-0.25
    cos = np.sqrt(1 - sin**2)
    return np.kron(np.eye(d // 2), np.sqrt(n) * np.array([[cos, -cos], [sin, sin]]))
