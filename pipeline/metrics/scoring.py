"""From a solver's path to the stored metrics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.pipeline.metrics.kernel import (
    Scores,
    Truth,
    count_hits,
    score_directly,
    score_greedy,
)
from sparsesweep.pipeline.problems.tile import Tile, squared_norms
from sparsesweep.solvers.results import Outcome, Path

_IMPOSSIBLE = int(Outcome.IMPOSSIBLE)
_ERRORS = frozenset(Scores._fields[2:])


def score(
    tile: Tile, part: slice, levels: Ints, path: Path, band: Floats, out: dict[str, NDArray[Any]]
) -> None:
    """Fill `out`, which holds the wanted variables' rows for the trials in `part` of `tile`.

    `levels` are the first of the store's; the rest are impossible here.
    """
    found, matrix, support = path.estimates, tile.batch.matrix, tile.support[part]
    m, count = found.size.shape

    def rows(name: str, dtype: type) -> NDArray[Any]:
        return out[name] if name in out else np.empty((m, count), dtype)

    hits, sizes = rows("true_positives", np.int32), rows("support_size", np.int32)
    s_hat = out["s_hat"] if "s_hat" in out else np.empty(m, np.int32)
    weight = path.scale / matrix.scale
    count_hits(found, path.nested, path.residue, weight, support, levels, hits, sizes, s_hat)
    if "signal_norm" in out:
        out["signal_norm"][:] = np.sqrt(squared_norms(tile.x[part]))
    if "top_positives" in out:
        out["top_positives"][:, :count] = hits[:, :count]
    x = tile.x[part]
    if "signal_peak" in out:
        out["signal_peak"][:] = np.abs(x).max(axis=1)
    if "signal_power" in out:
        out["signal_power"][:] = squared_norms(x @ matrix.A.T) / tile.at.sizes.n
    if "response_power" in out:
        out["response_power"][:] = tile.batch.energy[part] / tile.at.sizes.n
    if "signal_variance" in out:
        lags = np.minimum(np.abs(support[:, :, None] - support[:, None]), len(band))
        values = np.take_along_axis(x, support, axis=1)
        out["signal_variance"][:] = np.einsum("ti,tij,tj->t", values, np.r_[band, 0][lags], values)
    if "noise_norm" in out:
        out["noise_norm"][:] = np.sqrt(tile.noise_energy[part])
    if "iterations" in out:
        out["iterations"][:, :count] = found.iterations
    if "outcome" in out:
        out["outcome"][:, :count] = found.outcome
        out["outcome"][:, count:] = _IMPOSSIBLE
    if not _ERRORS.isdisjoint(out):
        scores = Scores(hits, sizes, *(rows(name, np.float64) for name in Scores._fields[2:]))
        known = tile.x, tile.support, tile.noise, tile.outside, tile.noise_energy, tile.noise_corr()
        truth = Truth._make(
            [*(a[part] for a in (*known, tile.batch.energy)), tile.at.sizes.n, band]
        )
        rest = np.ones((m, count), np.bool_)
        if path.nested:
            score_greedy(found, path.scale, truth, scores, rest)
        if rest.any():
            score_directly(found, path.scale, matrix.columns(0), truth, scores, rest)
