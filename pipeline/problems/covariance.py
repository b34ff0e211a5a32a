"""Covariances Σ of Gaussian rows. Each has a unit diagonal, and Σᵢⱼ depends only on |i − j|."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.problems.parameters import Point
from sparsesweep.solvers.linalg.jit import kernel


@dataclass(frozen=True)
class Covariance:
    parameters: tuple[str, ...]
    #: (point, d) -> Σ's first row, which may stop where only zeros follow.
    band: Callable[[Point, int], Floats]
    #: (point, rows of N(0, I), which it may overwrite) -> rows of N(0, Σ).
    colour: Callable[[Point, Floats], Floats]
    definite: Callable[[Point, int], bool] = lambda _point, _d: True


@kernel
def _autoregress(rows: Floats, correlation: float) -> Floats:
    fresh = math.sqrt(1 - correlation**2)
    for row in rows:
        for j in range(1, len(row)):
            row[j] = correlation * row[j - 1] + fresh * row[j]
    return rows


def _equicorrelate(point: Point, rows: Floats) -> Floats:
    # Σ has the eigenvalue 1 + (d − 1)c on the vector of ones, and 1 − c across it.
    c, d = point["correlation"], rows.shape[1]
    across, along = math.sqrt(1 - c), math.sqrt(1 + (d - 1) * c)
    return np.asarray(across * rows + (along - across) * rows.mean(axis=1, keepdims=True))


def _spectrum(point: Point, d: int) -> Floats:
    """A circulant Σ's eigenvalues by frequency: geometric, and scaled to a unit diagonal."""
    values = np.geomspace(1, 1 / point["condition"], d // 2 + 1)
    return np.asarray(values / np.fft.irfft(values, d)[0])


def _filter(point: Point, rows: Floats) -> Floats:
    d = rows.shape[1]
    return np.fft.irfft(np.fft.rfft(rows) * np.sqrt(_spectrum(point, d)), d)


COVARIANCES = {
    "identity": Covariance((), lambda _point, _d: np.ones(1), lambda _point, rows: rows),
    "toeplitz": Covariance(
        ("correlation",),
        lambda point, d: np.float_power(point["correlation"], np.arange(d)),
        lambda point, rows: _autoregress(rows, point["correlation"]),
    ),
    "equicorrelated": Covariance(
        ("correlation",),
        lambda point, d: np.where(np.arange(d) == 0, 1.0, point["correlation"]),
        _equicorrelate,
        lambda point, d: 1 + (d - 1) * point["correlation"] > 0,
    ),
    "conditioned": Covariance(
        ("condition",),
        lambda point, d: np.fft.irfft(_spectrum(point, d), d),
        _filter,
        lambda point, d: d > 1 or point["condition"] == 1,
    ),
}
