"""Covariances Σ of Gaussian rows. Each has a unit diagonal, and Σᵢⱼ depends only on |i − j|."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Floats, Ints, Numbers
from sparsesweep.pipeline.model.parameters import Parameter, Point
from sparsesweep.solvers.linalg.jit import kernel


@dataclass(frozen=True)
class Covariance:
    #: (point, d) -> Σ's first row, which may stop where only zeros follow.
    band: Callable[[Point, int], Floats]
    #: (point, rows of N(0, I), which it may overwrite) -> rows of N(0, Σ).
    colour: Callable[[Point, Numbers], Numbers]
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    definite: Callable[[Point, int], bool] = lambda _point, _d: True
    #: Whether `colour` rounds a row alike whichever others it is given. An FFT need not.
    row_by_row: bool = True


@kernel
def _autoregress(rows: Numbers, correlation: float) -> Numbers:
    fresh = math.sqrt(1 - correlation**2)
    for row in rows:
        for j in range(1, len(row)):
            row[j] = correlation * row[j - 1] + fresh * row[j]
    return rows


def _equicorrelate(point: Point, rows: Numbers) -> Numbers:
    # Σ has the eigenvalue 1 + (d − 1)c on the vector of ones, and 1 − c across it.
    c, d = point["correlation"], rows.shape[1]
    across, along = math.sqrt(1 - c), math.sqrt(1 + (d - 1) * c)
    return np.asarray(across * rows + (along - across) * rows.mean(axis=1, keepdims=True))


def _spectrum(point: Point, d: int) -> Floats:
    """A circulant Σ's eigenvalues by frequency: geometric, and scaled to a unit diagonal."""
    values = np.geomspace(1, 1 / point["condition"], d // 2 + 1)
    return np.asarray(values / np.fft.irfft(values, d)[0])


def _filter(point: Point, rows: Numbers) -> Numbers:
    if np.iscomplexobj(rows):
        return _filter(point, rows.real) + 1j * _filter(point, rows.imag)
    d = rows.shape[1]
    return np.fft.irfft(np.fft.rfft(rows) * np.sqrt(_spectrum(point, d)), d)


_CORRELATION = {"correlation": Parameter("between columns", "in (-1, 1)", lambda v: -1 < v < 1)}
_CONDITION = {"condition": Parameter("of Σ", "from 1 to 1e12", lambda v: 1 <= v <= 1e12)}

COVARIANCES = {
    "identity": Covariance(lambda _point, _d: np.ones(1), lambda _point, rows: rows),
    "toeplitz": Covariance(
        lambda point, d: np.float_power(point["correlation"], np.arange(d)),
        lambda point, rows: _autoregress(rows, point["correlation"]),
        _CORRELATION,
    ),
    "equicorrelated": Covariance(
        lambda point, d: np.where(np.arange(d) == 0, 1.0, point["correlation"]),
        _equicorrelate,
        _CORRELATION,
        lambda point, d: 1 + (d - 1) * point["correlation"] > 0,
    ),
    "conditioned": Covariance(
        lambda point, d: np.fft.irfft(_spectrum(point, d), d),
        _filter,
        _CONDITION,
        lambda point, d: d > 1 or point["condition"] == 1,
        row_by_row=False,
    ),
}


def quadratic_form(band: Floats, signals: NDArray[Any], nonzero: Ints | None = None) -> Floats:
    """xᴴΣx for each x in a stack, or its mean over snapshots. Σ's first row is `band`, if known.

    Each x is 0 outside its row of `nonzero`.
    """
    if not len(band):
        return np.full(len(signals), np.nan)
    d, x = signals.shape[1], signals.reshape(*signals.shape[:2], -1)
    if len(band) == 1:
        flat = x.reshape(len(x), -1)
        return np.asarray(np.vecdot(flat, flat).real / x.shape[2])
    if nonzero is not None and nonzero.shape[1] ** 2 <= 16 * d:
        values = x[np.arange(len(x))[:, None], nonzero]
        image = band[np.abs(nonzero[:, :, None] - nonzero[:, None])] @ values
        return np.asarray(np.maximum((values.conj() * image).real.sum(axis=(1, 2)), 0) / x.shape[2])
    # Σ is a corner of a circulant matrix, which the Fourier transform makes diagonal.
    spectrum = np.fft.fft(np.concatenate([band, [0.0], band[:0:-1]])).real
    power = (np.abs(np.fft.fft(x, 2 * d, axis=1)) ** 2).mean(axis=2)
    return np.asarray(np.maximum(np.vecdot(power, spectrum) / (2 * d), 0.0))
