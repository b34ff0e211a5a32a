"""FastCan: forward selection by canonical correlation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.api import Indices, solver
from sparsesweep.solvers.greedy.design import Design, centred_design, grain_of
from sparsesweep.solvers.greedy.loop import Rule
from sparsesweep.solvers.greedy.moments import moments
from sparsesweep.solvers.greedy.products import correlate_all
from sparsesweep.solvers.greedy.pursuit import (
    Norm,
    enough_loss,
    greedy_cost,
    greedy_path,
    picking_rule,
)
from sparsesweep.solvers.linalg.jit import step
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Estimates, Path


@solver(cost=greedy_cost, needs_rows=True, multi_output=True, never_worse=True)
def fastcan(
    batch: Batch,
    levels: Ints,
    *,
    normalize: bool = True,
    residual_norm: Norm = 0.0,
    include: Indices = (),
    exclude: Indices = (),
) -> Path:
    """FastCan: `ols` on centred data, so with an intercept, and for several targets at once.

    A 2-D y is one problem, whose targets share their columns. The picks' `scores` add up to the sum
    of squared canonical correlations between the picks and y, which for one target is R².

    The options are `ols`'s. With several targets, `residual_norm` is a Frobenius norm.
    """
    rows = (1 if batch.joint else batch.problems) * int(levels[-1])
    design = centred_design(batch.matrix, rows)
    rule = picking_rule(design, None, include, exclude)
    mean, energy = moments(batch.y.T)
    y = (batch.y - mean[:, None]) * (energy > 0)[:, None]
    enough, grain = enough_loss(batch, residual_norm), grain_of(mean)
    if batch.joint and len(batch) > 1 and energy.any():
        path, scores = _jointly(
            replace(batch, y=y, energy=energy), levels, design, rule, enough, grain
        )
    else:
        centred = replace(batch, y=y, corr=correlate_all(design, y), energy=energy)
        path, gains = greedy_path(centred, levels, design, rule, enough, grain=grain)
        scores = gains / np.where(energy > 0, energy, 1.0)[:, None]
    found, intercept = path.estimates, np.repeat(mean[:, None], len(levels), axis=1)
    found.loss.fill(np.nan)  # it counts the intercept, which is no part of Ax
    _subtract_fit(found, design.shift * design.scale, intercept)
    return replace(path, extras={"scores": _Prefixes(scores, found.size), "intercept": intercept})


def _jointly(
    centred: Batch, levels: Ints, design: Design, rule: Rule, enough: Floats, grain: Floats
) -> tuple[Path, Floats]:
    """Fit an orthonormal basis V of the targets, and mix its fits into theirs."""
    norms = np.sqrt(np.where(centred.energy > 0, centred.energy, 1.0))
    blur = float((grain / norms)[centred.energy > 0].max())
    V, spread, mixing = np.linalg.svd(centred.y.T / norms, full_matrices=False)
    rank = max(1, int(np.sum(spread > design.rounding * spread[0] + blur * len(V) ** 0.5)))
    mixing = norms[:, None] * mixing[:rank].T * spread[:rank]
    # Turn V so that the targets' total loss is a weighted sum of its columns' losses.
    unit = 1.0 if centred.unit is None else centred.unit[:, None] / centred.unit.max()
    _, size, turn = np.linalg.svd(mixing * unit, full_matrices=False)
    V, mixing = turn @ V[:, :rank].T, mixing @ turn.T
    basis = Batch(centred.matrix, V, correlate_all(design, V), np.ones(rank))
    enough, importance = np.sort(enough)[:1] / size[0] ** 2, (size / size[0]) ** 2
    path, gains = greedy_path(
        basis, levels, design, rule, enough, importance=importance, grain=blur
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
def _subtract_fit(found: Estimates, row: Floats, out: Floats) -> None:
    """Subtract from `out` (m, L) each estimate's prediction at one `row` of the working columns."""
    for t in range(out.shape[0]):
        for level in range(out.shape[1]):
            for k in range(found.size[t, level]):
                out[t, level] -= found.coef[t, level, k] * row[found.column[t, 0, k]]
