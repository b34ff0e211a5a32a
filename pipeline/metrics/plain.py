"""The plain scorer: any function of one trial at one level, built in or the user's."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Floats, Ints, read_only
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.problems.covariance import quadratic_form
from sparsesweep.pipeline.problems.setting import row_norms
from sparsesweep.pipeline.problems.tile import Tile
from sparsesweep.solvers.results import DIVERGED, RESIDUE, Outcome, Path


class Estimate(NamedTuple):
    """What a solver gave for one problem at one level."""

    x: NDArray[Any]
    outcome: int = Outcome.CONVERGED.value
    iterations: int = -1
    losses: Any = None  #: after each iteration, if they were kept
    support: Ints | None = None  #: by default, the entries that reach `residue` times the largest
    residue: float = RESIDUE


def estimates_on(path: Path, t: int) -> list[Estimate]:
    """The estimates of the problem `t` on a path."""
    found, losses, estimates = path.estimates, path.extras.get("losses"), []
    for k in range(found.size.shape[1]):
        size = found.size.item(t, k)
        outcome, iterations = found.outcome.item(t, k), found.iterations.item(t, k)
        x, columns = np.zeros(len(path.scale)), found.column[t, 0 if path.nested else k, :size]
        x[columns] = found.coef[t, k, :size] * path.scale[columns]
        kept, picked = None if losses is None else losses[t][k], columns if path.nested else None
        estimates.append(Estimate(x, outcome, iterations, kept, picked, path.residue))
    return estimates


class Trial:
    """One estimate and its problem, as a metric sees them. The arrays cannot be written."""

    def __init__(self, tile: Tile, position: int, found: Estimate, s: int) -> None:
        self._tile, self._position, self.found = tile, position, found
        self.s, self.point, self.seed = s, tile.at.point, tile.seeds.tile[position]
        self.diverged = found.outcome == DIVERGED
        #: x̂, or NaN if the solver diverged.
        self.estimate = read_only(np.full_like(found.x, np.nan) if self.diverged else found.x)

    @property
    def A(self) -> Any:
        return self._tile.rows(slice(self._position, self._position + 1)).matrix.A

    @property
    def y(self) -> NDArray[Any]:
        return read_only(self._tile.rows(slice(self._position, self._position + 1)).y[0])

    @property
    def x(self) -> NDArray[Any]:
        return read_only(self._tile.x[self._position])

    @property
    def true_support(self) -> Ints:
        return np.sort(self._tile.support[self._position, :])

    @cached_property
    def support(self) -> Ints:
        if self.diverged:
            return np.empty(0, np.int64)
        if self.found.support is not None:
            return self.found.support
        entries = self._entries
        return np.flatnonzero((entries > 0) & (entries >= self.found.residue * entries.max()))

    @cached_property
    def _entries(self) -> Floats:
        """The estimate's magnitudes on unit-norm columns."""
        norms = self._tile.matrix.norms
        return row_norms(self.estimate) * np.where(norms > 0, norms, 1.0)

    def largest(self, count: int) -> Ints:
        """The support's `count` largest entries, less any that tie with one left out."""
        if len(self.support) <= count:
            return self.support
        entries = self._entries[self.support]
        return np.extract(entries > np.sort(entries)[-count - 1], self.support)

    def true_among(self, columns: Ints) -> int:
        is_true = np.zeros(len(self.estimate), np.bool_)
        is_true[self._tile.support[self._position]] = True
        return int(np.count_nonzero(is_true[columns]))

    @cached_property
    def error(self) -> NDArray[Any]:
        return np.asarray(self.estimate - self.x)

    def times(self, x: NDArray[Any]) -> NDArray[Any]:
        """Ax, whatever the form of A."""
        matrix = self._tile.rows(slice(self._position, self._position + 1)).matrix
        return np.asarray(matrix.times(x[None])[0])

    @property
    def validation(self) -> tuple[Any, NDArray[Any]]:
        """The validation rows, and their responses."""
        (matrix, y), _ = self._tile.validation
        return matrix.A, read_only(y[self._position])

    def population_risk(self) -> float:
        return float(quadratic_form(self._tile.at.band, self.error[None])[0])

    def logistic_loss(self) -> float:
        if not self._tile.at.response.binary:
            return np.nan
        return float(np.logaddexp(0, -self.y * self.times(self.estimate)).mean())

    def validation_error(self) -> float:
        (matrix, y), _ = self._tile.validation
        fitted, y = matrix.times(self.estimate[None])[0], y[self._position]
        if self._tile.at.response.binary:  # a prediction of 0 is a guess
            return float(np.mean(1 - np.sign(fitted * y)) / 2)
        return float(np.mean(np.abs(fitted - y) ** 2))


def score_plainly(
    levels: list[Trial],
    built_in: Mapping[str, Callable[[Trial], Any]],
    users: Mapping[str, Callable[[Trial], float]],
    out: Mapping[str, NDArray[Any]],
) -> None:
    """Fill `out`, which holds one problem's row of each variable.

    Where the solver diverged, errors are infinite, and the user's metrics have no value.
    """
    for k, trial in enumerate(levels):
        for name, users_measure in () if trial.diverged else users.items():
            out[name][k] = users_measure(trial)
        for name, measure in built_in.items():
            is_lost = trial.diverged and out[name].dtype.kind == "f"
            with np.errstate(over="ignore", invalid="ignore"):
                out[name][k] = METRICS[name].if_diverged if is_lost else measure(trial)


def first_recovered(levels: list[Trial]) -> int:
    """ŝ, or −1 if no level is recovered."""
    count = len(levels[0].true_support)
    found = (t.s for t in levels if not t.diverged and t.true_among(t.largest(t.s)) == count)
    return next(found, -1)
