"""The moments and extremes of a variable over seeds, and a tally of what went wrong."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sparsesweep.pipeline.analysis.fold import Block, fold, total
from sparsesweep.pipeline.analysis.observations import Observations, answered
from sparsesweep.pipeline.model.status import Status
from sparsesweep.solvers.results import Outcome

_PIECE = 64_000  #: values that stay in the cache, and need no fresh pages of memory
_ROW = 1000


class Moments(NamedTuple):
    """Each is an array over grid points. The first seven are of the trials that have a value."""

    size: Any
    mean: Any
    squares: Any  #: Σ(x − mean)²
    cubes: Any  #: Σ(x − mean)³
    least: Any
    most: Any
    worst: Any  #: the sum of their worst values
    unrecovered: Any
    diverged: Any
    unconverged: Any
    failed: Any
    unfinished: Any
    skipped: Any

    @classmethod
    def of(cls, computed: xr.DataArray) -> Moments:
        found = cls(*(computed.sel(statistic=name, drop=True) for name in cls._fields))
        # At a level that is impossible, a trial that raised would have had no value either.
        moot = found.failed * ((found.size == 0) & (found.skipped > 0))
        return found._replace(failed=found.failed - moot, skipped=found.skipped + moot)


def moments(observed: Observations) -> xr.DataArray:
    """The `Moments` along a dimension ``statistic``, lazily."""
    reduce = partial(_of_chunk, observed.variable.name == "s_hat")
    result = fold(observed.arrays, reduce, _merge, Moments._fields)
    return result.drop_vars(["s"] * (observed.variable.per == "trial"), errors="ignore")


def tallies(observed: Observations, found: Moments) -> dict[str, xr.DataArray]:
    """The `count` of trials, and those tallies that bear on this variable."""
    is_s_hat, has_outcome = observed.variable.name == "s_hat", "outcome" in observed.arrays
    names = ["unrecovered"] * is_s_hat + ["diverged"] * has_outcome
    names += ["unconverged"] * (has_outcome and not is_s_hat) + ["failed", "unfinished", "skipped"]
    columns = {"count": found.size + found.failed} | {name: getattr(found, name) for name in names}
    return {name: column.astype(np.int64) for name, column in columns.items()}


def _of_chunk(
    is_s_hat: bool,
    values: Block,
    status: Block,
    outcome: Block | None = None,
    worst: Block | None = None,
) -> Moments:
    # Most chunks hold no odd outcome, and one cheap pass over them shows it.
    if outcome is not None and np.fmax.reduce(outcome, axis=None) == Outcome.CONVERGED.value:
        outcome = None
    valid = answered(status, outcome)
    size = total(valid)

    def ended(code: Outcome) -> Any:
        return 0 if outcome is None else total(answered(status) & (outcome == code.value))

    return Moments(
        size,
        *_shape(values.astype(float, copy=False), valid, size),
        worst=np.nan if worst is None else np.where(valid, worst, 0).sum(axis=0),
        unrecovered=total(valid & np.isnan(values)) if is_s_hat else 0,
        diverged=ended(Outcome.DIVERGED),
        unconverged=ended(Outcome.MAX_ITER),
        failed=total(status == Status.FAILED.value),
        # Plain xarray reads a pending trial as NaN.
        unfinished=total(~(status > Status.PENDING.value)),
        skipped=total(status == Status.SKIPPED.value) + ended(Outcome.IMPOSSIBLE),
    )


def _shape(values: Block, valid: Block, size: Block) -> tuple[Block, Block, Block, Block, Block]:
    """The mean, squares, cubes, least and most. NaN and infinity are meant to reach the mean."""
    whole = valid.all()
    mean = np.einsum("i...->...", values if whole else np.where(valid, values, 0))
    mean = mean / np.maximum(size, 1)
    # NumPy is quickest on long rows, so where there are few points, several seeds share a row.
    abreast = min(len(values), -(-_ROW // mean.size))
    step, centre = abreast * max(1, _PIECE // (abreast * mean.size)), np.tile(mean.ravel(), abreast)
    squares, cubes, least, most = np.zeros_like(centre), np.zeros_like(centre), centre, centre
    for start in range(0, len(values), step):
        # The mean stands in for a trial with no value, since it changes none of the four.
        piece = values[start : start + step]
        piece = piece if whole else np.where(valid[start : start + step], piece, mean)
        if spare := -piece.size % centre.size:
            piece = np.append(piece, centre[:spare])
        piece = piece.reshape(-1, centre.size)
        least, most = np.fmin(least, piece.min(axis=0)), np.fmax(most, piece.max(axis=0))
        deviation = piece - centre
        square = deviation * deviation
        squares += square.sum(axis=0)
        cubes += np.einsum("ij,ij->j", square, deviation)
    squares, cubes, least, most = (
        array.reshape(abreast, *mean.shape) for array in (squares, cubes, least, most)
    )
    least, most = (np.where(size, end, np.nan) for end in (least.min(axis=0), most.max(axis=0)))
    return mean, squares.sum(axis=0), cubes.sum(axis=0), least, most


def _merge(chunks: Block) -> Block:
    """Pool chunks by moving each one's moments to the joint mean, which cancels no large terms."""
    parts, sums = Moments(*chunks.swapaxes(0, 1)), Moments(*chunks.sum(axis=0))
    mean = (parts.size * parts.mean).sum(axis=0) / np.maximum(sums.size, 1)
    shift = parts.mean - mean
    pooled = sums._replace(
        mean=mean,
        squares=sums.squares + (parts.size * shift**2).sum(axis=0),
        cubes=sums.cubes + (shift * (3 * parts.squares + parts.size * shift**2)).sum(axis=0),
        least=np.fmin.reduce(parts.least),
        most=np.fmax.reduce(parts.most),
    )
    return np.array(pooled)
