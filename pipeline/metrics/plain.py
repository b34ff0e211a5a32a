"""The plain scorer: any function of one trial at one level, built in or the user's."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Floats, Ints, read_only
from sparsesweep.pipeline.problems.covariance import quadratic_form
from sparsesweep.pipeline.problems.tile import Tile
from sparsesweep.solvers.results import Outcome, Path

_DIVERGED = int(Outcome.DIVERGED)


class Trial:
    """One estimate and its problem, as a metric sees them. The arrays cannot be written."""

    def __init__(self, tile: Tile, position: int, path: Path, at: tuple[int, int], s: int) -> None:
        self._tile, self._position, self._path, self._at = tile, position, path, at
        self.s, self.point, self.seed = s, tile.at.point, tile.seeds.tile[position]
        self.diverged = bool(path.estimates.outcome[at] == _DIVERGED)

    @property
    def A(self) -> Floats:
        return self._tile.rows(slice(self._position, self._position + 1)).matrix.A

    @property
    def y(self) -> Floats:
        return read_only(self._tile.rows(slice(self._position, self._position + 1)).y[0])

    @property
    def x(self) -> Floats:
        return read_only(self._tile.x[self._position])

    @property
    def true_support(self) -> Ints:
        return np.sort(self._tile.support[self._position])

    @property
    def validation(self) -> tuple[Floats, Floats]:
        """The validation rows, and their responses."""
        matrix, noise = self._tile.validation
        return matrix.A, matrix.A @ self.x + noise[self._position]

    @property
    def losses(self) -> Any:
        """The loss after each iteration, if the solver kept it."""
        kept = self._path.extras.get("losses")
        return None if kept is None else kept[self._at[0]][self._at[1]]

    @cached_property
    def _columns(self) -> Ints:
        found, (t, level) = self._path.estimates, self._at
        size = 0 if self.diverged else found.size[t, level]
        return found.column[t, 0 if self._path.nested else level, :size]

    @cached_property
    def estimate(self) -> Floats:
        """x̂, or NaN if the solver diverged."""
        x, columns = np.full_like(self.x, np.nan if self.diverged else 0.0), self._columns
        x[columns] = self._path.estimates.coef[self._at][: len(columns)] * self._path.scale[columns]
        return read_only(x)

    @cached_property
    def _entries(self) -> Floats:
        """The estimate's magnitudes on unit-norm columns."""
        return np.abs(self.estimate) / self._tile.batch.matrix.scale

    @cached_property
    def support(self) -> Ints:
        entries = self._entries[self._columns]
        counts = (entries > 0) & (entries >= self._path.residue * entries.max(initial=0))
        return np.extract(counts | self._path.nested, self._columns)

    def largest(self, count: int) -> Ints:
        """The support's `count` largest entries, less any that tie with one left out."""
        entries = self._entries[self.support]
        if len(entries) <= count:
            return self.support
        return np.extract(entries > np.sort(entries)[-count - 1], self.support)

    def risk(self, error: Floats) -> float:
        """errorᵀΣerror, or NaN if Σ is not known."""
        band = self._tile.at.band
        return float(quadratic_form(band, error)) if len(band) else np.nan


def trials_of(tile: Tile, part: slice, levels: Ints, path: Path) -> Iterator[list[Trial]]:
    """For each problem in `part` of a tile, its trial at each level."""
    last, each = path.estimates.size.shape[1] - 1, levels.tolist()
    for t, position in enumerate(range(part.start, part.stop)):
        yield [Trial(tile, position, path, (t, min(k, last)), s) for k, s in enumerate(each)]


def score_plainly(
    levels: list[Trial],
    measures: Mapping[str, Callable[[Trial], Any]],
    out: Mapping[str, NDArray[Any]],
) -> None:
    """Fill `out`, which holds one problem's row of each variable. A diverged level has no value."""
    for name, measure in measures.items():
        for k, trial in enumerate(levels):
            if not trial.diverged:
                out[name][k] = measure(trial)
