"""The problem, a baseline and a metric for image.yaml. x holds the image's Haar coefficients."""

from typing import Any

import numpy as np
from scipy.fft import fft2, fftfreq, ifft2
from scipy.sparse.linalg import LinearOperator


def draw_image(rng: np.random.Generator, side: int) -> np.ndarray:
    """Six grey ellipses inside a white ring, on black. Return your own image here instead."""
    v, u = np.meshgrid(*[np.linspace(-1, 1, side)] * 2)
    radius = np.hypot(u / 0.9, v / 0.75)
    image = np.select([radius < 0.92, radius < 1], [0.2, 1.0])
    for _ in range(6):
        (a, b), (height, width) = rng.uniform(-0.35, 0.35, 2), rng.uniform(0.05, 0.25, 2)
        image[np.hypot((u - a) / height, (v - b) / width) < 1] = rng.uniform(0.3, 0.9)
    return image


def haar(pixels: np.ndarray, inverse: bool = False) -> np.ndarray:
    """The orthonormal Haar transform of a square image, or its inverse."""
    out, halves = pixels.copy(), 2 ** np.arange(int(np.log2(len(pixels))))
    for h in halves if inverse else halves[::-1]:
        corners = [out[i : 2 * h : 2, j : 2 * h : 2] for i in (0, 1) for j in (0, 1)]
        bands = [out[i : i + h, j : j + h] for i in (0, h) for j in (0, h)]
        (a, b, c, d), targets = (bands, corners) if inverse else (corners, bands)
        p, q, r, t = (a + b) / 2, (a - b) / 2, (c + d) / 2, (c - d) / 2
        for target, values in zip(targets, (p + r, q + t, p - r, q - t), strict=True):
            target[:] = values
    return out


def scan(
    rng: np.random.Generator, side: int, fraction: float, sigma2: float
) -> tuple[LinearOperator, np.ndarray, np.ndarray]:
    """Noisy Fourier samples of an image. As in MRI, low frequencies are the most often taken."""
    x = haar(draw_image(rng, side)).ravel()
    n, frequency = round(fraction * x.size), fftfreq(side, 1 / side)
    weight = 1 / (1 + np.add.outer(frequency**2, frequency**2).ravel())
    taken = rng.choice(x.size, n, replace=False, p=weight / weight.sum())

    def forward(coef: np.ndarray) -> Any:
        return fft2(haar(coef.reshape(side, side), inverse=True), norm="ortho").ravel()[taken]

    def adjoint(samples: np.ndarray) -> np.ndarray:
        spectrum = np.zeros(x.size, complex)
        spectrum[taken] = samples.ravel()
        return haar(ifft2(spectrum.reshape(side, side), norm="ortho")).ravel()

    A = LinearOperator((n, x.size), forward, adjoint, dtype=complex)
    noise = np.sqrt(sigma2 / 2) * (rng.standard_normal(n) + 1j * rng.standard_normal(n))
    return A, A @ x + noise, x


def zero_filled(A: LinearOperator, y: np.ndarray, s: int) -> Any:
    """The image that has 0 for every missing sample."""
    return A.rmatvec(y)


def psnr(trial: Any) -> float:
    """In decibels, for white at 1. The transform is orthonormal, so x has the pixels' error."""
    return float(-10 * np.log10(np.mean(np.abs(trial.estimate - trial.x) ** 2)))
