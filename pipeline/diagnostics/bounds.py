"""Bounds that the eigenvalues of no s columns can pass."""

from functools import cached_property

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.diagnostics.geometry import Geometry

_CLIPPED_COLUMNS = 1_000
_CLIPS = 12


class Bounds:
    """Several theorems, of which each level takes the best."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self._known: list[tuple[int, float, float]] = []

    def learn(self, k: int, floor: float, ceiling: float) -> None:
        """Take in bounds for level k, found by other means, which help at the levels above."""
        if k > 1:
            self._known.append((k, floor, ceiling))

    def at(self, s: int) -> tuple[float, float]:
        """A floor under ρ⁻ₛ and a ceiling over ρ⁺ₛ."""
        diagonal = np.sort(self.geometry.diagonal)
        radius = self._radius(s)
        pairs = [
            (diagonal[0] * (1 - radius), diagonal[-1] * (1 + radius)),
            (0.0, diagonal[-s:].sum()),
            # ‖Ax‖² changes by at most t(s − 1)‖x‖² when each inner product changes by t.
            *((low - t * (s - 1), high + t * (s - 1)) for t, low, high in self._clipped_spectra),
            *(self._lifted(s, *known) for known in self._known if known[0] < s),
        ]
        floors, ceilings = np.transpose(pairs)
        room = self.geometry.rounding(s) * diagonal[-1]
        return max(floors.max() - room, 0.0), ceilings.min() + room

    def _radius(self, s: int) -> float:
        """A bound on ‖E‖₂, where E holds the cosines between any s columns and a zero diagonal."""
        largest = self.geometry.neighbours[0][:, : s - 1]
        if s == 1:
            return 0.0
        # Past the neighbours that were kept, no cosine exceeds the last of them.
        unseen = s - 1 - largest.shape[1]
        sums, squares = (
            np.sort((largest**power).sum(axis=1) + unseen * largest[:, -1] ** power)
            for power in (1, 2)
        )
        # Brauer's ovals take the two largest row sums, where Gershgorin's discs take one.
        ovals = np.sqrt(sums[-1] * sums[-2])
        # The eigenvalues add up to 0, so none can hold all of the Frobenius norm.
        frobenius = np.sqrt(squares[-s:].sum() * (s - 1) / s)
        return float(min(ovals, frobenius))

    def _lifted(self, s: int, k: int, floor: float, ceiling: float) -> tuple[float, float]:
        """Off its diagonal, a block of size s is (s − 1)/(k − 1) times the mean of those of k."""
        factor, diagonal = (s - 1) / (k - 1), self.geometry.diagonal
        return (
            factor * floor - (factor - 1) * diagonal.max(),
            factor * ceiling - (factor - 1) * diagonal.min(),
        )

    @cached_property
    def _clipped_spectra(self) -> list[tuple[float, float, float]]:
        """(t, lowest, highest eigenvalue) after moving each inner product up to t towards 0."""
        geometry, A = self.geometry, self.geometry.A
        if geometry.d > _CLIPPED_COLUMNS:
            low, high = self._spectrum(A @ A.T)
            return [(0.0, low if geometry.n >= geometry.d else 0.0, high)]
        products = geometry.gram - np.diag(geometry.gram.diagonal())
        clips = np.linspace(0, np.abs(products).max(), _CLIPS, endpoint=False)
        return [(t, *self._spectrum(geometry.gram - products.clip(-t, t))) for t in clips]

    def _spectrum(self, symmetric: Floats) -> tuple[float, float]:
        values = np.linalg.eigvalsh(symmetric)
        room = self.geometry.rounding(1) * np.abs(values).max() * np.sqrt(self.geometry.d)
        return values[0] - room, values[-1] + room
