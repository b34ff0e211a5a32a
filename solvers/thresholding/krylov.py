"""The gradient as a sum of a few eigenvectors of the Gram matrix, by Lanczos's method."""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.lanes import WIDTH, load, splat, store
from sparsesweep.solvers.thresholding.descent import Descent, bend_within
from sparsesweep.solvers.thresholding.vectors import add_scaled, combine, dot, scale


class Krylov(NamedTuple):
    """Up to one mode for each lane. Vectors lie end to end."""

    modes: Floats  #: orthonormal eigenvectors
    values: Floats  #: their eigenvalues, then zeros
    weights: Floats  #: their inner products with the gradient, then zeros
    basis: Floats  #: Lanczos's vectors
    matrix: Floats  #: the Gram matrix in that basis
    rotation: Floats  #: its eigenvectors, as rows

    @classmethod
    def blank(cls, width: int) -> "Krylov":
        modes, basis = np.empty((2, WIDTH * width))
        values, weights = np.empty((2, WIDTH))
        matrix, rotation = np.empty((2, WIDTH, WIDTH))
        return cls(modes, values, weights, basis, matrix, rotation)


@inlined
def find_modes(descent: Descent, krylov: Krylov) -> int:
    """Fill in the modes, values and weights. Return their number.

    That is 0 if there are too many, or if the step makes one of them grow.
    """
    width, slope = len(descent.x), np.sqrt(dot(descent.gradient, descent.gradient))
    for i in range(WIDTH):
        krylov.values[i] = krylov.weights[i] = 0.0
        for j in range(WIDTH):
            krylov.matrix[i, j], krylov.rotation[i, j] = 0.0, i == j
    count = _lanczos(descent, slope, krylov.basis, krylov.matrix)
    _diagonalise(krylov.matrix, count, krylov.rotation)
    for i in range(count):
        krylov.values[i], krylov.weights[i] = krylov.matrix[i, i], slope * krylov.rotation[i, 0]
        if descent.step * krylov.values[i] > 2:
            return 0
        mode = krylov.modes[i * width : (i + 1) * width]
        combine(krylov.basis, descent.order[:count], krylov.rotation[i], mode)
    return count


@inlined
def _lanczos(descent: Descent, slope: float, basis: Floats, matrix: Floats) -> int:
    """The size of a basis within which descent stays, up to rounding; 0 if none was found.

    What the basis leaves out acts as an error in the gradient, which the residual of conjugate
    gradients bounds. It is small enough once a step along it would be lost in the rounding of x.
    """
    width, rest = len(descent.x), descent.spare
    enough = 1e-14 * np.sqrt(dot(descent.x, descent.x)) / descent.step
    residual, beta, pivot = slope, slope, np.inf
    for i in range(min(WIDTH, len(descent.order))):
        vector = basis[i * width : (i + 1) * width]
        scale(1 / beta, rest if i else descent.gradient, vector)
        bend_within(descent, vector, rest)
        matrix[i, i] = dot(vector, rest)
        # Twice, since much may cancel the first time.
        for p in range(2 * i + 2):
            start = (i - p % (i + 1)) * width
            earlier = basis[start : start + width]
            add_scaled(rest, -dot(earlier, rest), earlier, rest)
        pivot = matrix[i, i] - beta * beta / pivot
        beta = np.sqrt(dot(rest, rest))
        residual *= beta / pivot
        if not pivot > 0:
            break
        if residual <= enough:
            return i + 1
        if i + 1 < WIDTH:
            matrix[i, i + 1] = matrix[i + 1, i] = beta
    return 0


@inlined
def _diagonalise(matrix: Floats, count: int, rotation: Floats) -> None:
    """Jacobi's method. At this size, LAPACK would spend longer on being called."""
    rotated = True
    while rotated:
        rotated = False
        for p in range(count):
            for q in range(p + 1, count):
                a, b, off = matrix[p, p], matrix[q, q], matrix[p, q]
                if abs(off) <= 1e-17 * (abs(a) + abs(b)):
                    continue
                cotangent = (b - a) / (2 * off)
                tangent = 1 / (cotangent + np.copysign(np.sqrt(cotangent**2 + 1), cotangent))
                cosine = 1 / np.sqrt(tangent**2 + 1)
                _rotate(matrix, p, q, cosine, cosine * tangent)
                _rotate(rotation, p, q, cosine, cosine * tangent)
                for i in range(count):
                    matrix[i, p], matrix[i, q] = matrix[p, i], matrix[q, i]
                matrix[p, p], matrix[q, q] = a - tangent * off, b + tangent * off
                matrix[p, q] = matrix[q, p] = 0.0
                rotated = True


@inlined
def _rotate(rows: Floats, p: int, q: int, cosine: float, sine: float) -> None:
    first, second = load(rows, p * WIDTH), load(rows, q * WIDTH)
    store(rows, p * WIDTH, splat(cosine) * first - splat(sine) * second)
    store(rows, q * WIDTH, splat(sine) * first + splat(cosine) * second)
