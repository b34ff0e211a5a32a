"""The array, the sources, a classical method and a metric for arrival.yaml."""

from typing import Any

import numpy as np


def directions(d: int) -> np.ndarray:
    """The grid, in degrees from broadside."""
    return np.linspace(-60, 60, d)


def steering(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    """The response to each direction of n sensors in a line, half a wavelength apart."""
    return np.exp(1j * np.pi * np.outer(np.arange(n), np.sin(np.radians(directions(d)))))


def sources(rng: np.random.Generator, d: int, s_star: int, snapshots: int, gap: int) -> np.ndarray:
    """Uncorrelated sources of equal power, on the grid and at least `gap` steps apart."""
    spacing = (gap - 1) * np.arange(s_star)
    places = np.sort(rng.choice(d - spacing[-1], s_star, replace=False)) + spacing
    x = np.zeros((d, snapshots), complex)
    x[places] = np.exp(2j * np.pi * rng.random((s_star, snapshots)))
    return x


def highest_peaks(spectrum: np.ndarray, count: int) -> np.ndarray:
    """Where the highest local maxima are."""
    padded = np.pad(spectrum, 1)
    is_peak = (spectrum >= padded[:-2]) & (spectrum > padded[2:])
    return np.lexsort((-spectrum, ~is_peak))[:count]


def music(A: np.ndarray, y: np.ndarray, s: int) -> np.ndarray:
    """Fit the s highest peaks of the MUSIC spectrum. It needs at least s snapshots to work well."""
    signal_space = np.linalg.svd(y, full_matrices=False)[0][:, :s]
    peaks = highest_peaks(np.linalg.norm(A.conj().T @ signal_space, axis=1), s)
    x = np.zeros((A.shape[1], y.shape[1]), complex)
    x[peaks] = np.linalg.lstsq(A[:, peaks], y)[0]
    return x


def angle_error(trial: Any) -> float:
    """The root mean square error in degrees, with the estimate's peaks matched in order."""
    angles, power = directions(len(trial.x)), np.linalg.norm(trial.estimate, axis=1)
    found = highest_peaks(power, len(trial.true_support))
    errors = np.sort(angles[found]) - np.sort(angles[trial.true_support])
    return float(np.sqrt(np.mean(errors**2)))
