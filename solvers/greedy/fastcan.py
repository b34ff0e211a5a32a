"""FastCan: forward selection by canonical correlation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.api import Indices, solver
from sparsesweep.solvers.greedy.dense import greedy_path, select, stop_loss
from sparsesweep.solvers.greedy.dictionary import Dictionary, correlate_all, moments
from sparsesweep.solvers.greedy.kernel import Selection
from sparsesweep.solvers.greedy.omp import Norm, greedy_cost
from sparsesweep.solvers.linalg.jit import step
from sparsesweep.solvers.problem import NEVER, Batch, Recovery
from sparsesweep.solvers.results import Estimates, Path


@solver(cost=greedy_cost, supports={"joint"}, needs_rows=True, multi_output=True, may_diverge=False)
def fastcan(
    batch: Batch,
    levels: Ints,
    *,
    normalize: bool = True,
    residual_norm: Norm = 0.0,
    include: Indices = (),
    exclude: Indices = (),
    until: Recovery = NEVER,
) -> Path:
    """FastCan: `ols` on centred data, so with an intercept, and for several targets at once.

    A 2-D y is one problem, whose targets share their columns. The picks' `scores` add up to the sum
    of squared canonical correlations between the picks and y, which for one target is R².

    The options are `ols`'s. With several targets, `residual_norm` is a Frobenius norm.
    """
    picks = batch.problems // batch.snapshots * int(levels[-1])
    atoms = Dictionary.of(batch.matrix, picks, centred=True)
    selection, stop = select(atoms, include, exclude, weight=None), stop_loss(batch, residual_norm)
    y = batch.y.copy()  # by rows, so that no sum depends on how the batch lies in memory
    mean, energy, _, _, y_error = moments(y.T)
    y -= mean[:, None]
    if np.count_nonzero(energy) < len(energy):
        y[energy == 0] = 0.0  # only rounding is left of a constant target
    if batch.snapshots > 1 and energy.any():
        centred = replace(batch, y=y, energy=energy)
        path, scores = _jointly(centred, levels, atoms, selection, stop, y_error)
    else:
        centred = Batch(batch.matrix, y, correlate_all(atoms, y), energy)
        path, scores = greedy_path(centred, levels, atoms, selection, stop, until, y_error=y_error)
        scores /= (energy + (energy == 0))[:, None]
    if len(until.wanted):
        return path
    found, intercept = path.estimates, np.empty((len(mean), len(levels)))
    found.loss.fill(np.nan)  # it counts the intercept, which is no part of Ax
    _intercepts(found, mean, atoms.shift, atoms.scale, intercept)
    path.extras.update(scores=_Prefixes(scores, found.size), intercept=intercept)
    return path


def _jointly(
    centred: Batch,
    levels: Ints,
    atoms: Dictionary,
    selection: Selection,
    stop: Floats,
    y_error: Floats,
) -> tuple[Path, Floats]:
    """Fit an orthonormal basis V of the targets, and mix its fits into theirs."""
    norms = np.sqrt(np.where(centred.energy > 0, centred.energy, 1.0))
    error = float((y_error / norms)[centred.energy > 0].max())
    V, spread, mixing = np.linalg.svd(centred.y.T / norms, full_matrices=False)
    rank = max(1, int(np.sum(spread > atoms.rounding * spread[0] + error * len(V) ** 0.5)))
    mixing = norms[:, None] * mixing[:rank].T * spread[:rank]
    # Turn V so that the targets' total loss is a weighted sum of its columns' losses.
    unit = 1.0 if centred.unit is None else centred.unit[:, None] / centred.unit.max()
    _, size, turn = np.linalg.svd(mixing * unit, full_matrices=False)
    V, mixing = turn @ V[:, :rank].T, mixing @ turn.T
    basis = Batch(centred.matrix, V, correlate_all(atoms, V), np.ones(rank))
    stop, importance = np.sort(stop)[:1] / size[0] ** 2, (size / size[0]) ** 2
    path, gains = greedy_path(
        basis, levels, atoms, selection, stop, NEVER, importance=importance, y_error=error
    )
    shared = Estimates._make(np.repeat(part[:1], len(centred), axis=0) for part in path.estimates)
    found = shared._replace(coef=np.einsum("tv,vlk->tlk", mixing, path.estimates.coef, order="C"))
    return replace(path, estimates=found), np.repeat(gains, len(centred), axis=0)


@dataclass(frozen=True)
class _Prefixes:
    """Each level's first scores, cut only when asked for, since a sweep never asks."""

    scores: Floats
    sizes: Ints

    def __iter__(self) -> Iterator[list[Floats]]:
        for scores, sizes in zip(self.scores, self.sizes.tolist(), strict=True):
            yield [scores[:size] for size in sizes]


@step
def _intercepts(found: Estimates, mean: Floats, shift: Floats, scale: Floats, out: Floats) -> None:
    """Set `out` (m, L) to each target's mean, less the estimate's prediction at the mean row."""
    for t in range(out.shape[0]):
        for level in range(out.shape[1]):
            out[t, level] = mean[t]
            for k in range(found.size[t, level]):
                j = found.column[t, 0, k]
                out[t, level] -= found.coef[t, level, k] * (shift[j] * scale[j])
