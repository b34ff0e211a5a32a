"""The path scorer: the common metrics of every level of many trials, compiled.

It is the fast path of the definitions in the table. Throughout, δ = x̂ − x̄.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Bools, Floats, Ints
from sparsesweep.pipeline.problems.tile import Tile
from sparsesweep.solvers.linalg.columns import Columns, mix
from sparsesweep.solvers.linalg.jit import kernel, step
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    fma,
    largest,
    load,
    maximum,
    splat,
    total,
    where_at_least,
)
from sparsesweep.solvers.linalg.vectors import dot
from sparsesweep.solvers.results import Estimates, Outcome, Path
from sparsesweep.solvers.support import find_support

Counts = NDArray[np.int32]
#: A difference that is under this share of its terms has lost too many digits to be used.
CANCELLED = 1e-5
_DIVERGED = int(Outcome.DIVERGED)
_LANE = np.arange(float(WIDTH))


class Truth(NamedTuple):
    """What is known of m trials, in the scale of the A given."""

    x: Floats  #: (m, d)
    nonzero: Ints  #: (m, k) columns outside which x̄ is 0
    noise: Floats  #: (m, rows of the matrix scored on)
    outside: Floats  #: (m,) ‖η‖² beyond those rows
    noise_energy: Floats  #: (m,) ‖η‖²
    noise_corr: Floats  #: (m, d) Aᵀη
    energy: Floats  #: (m,) ‖y‖²
    n: int
    band: Floats  #: Σ's first row; empty if the population risk is not wanted


class Hits(NamedTuple):
    """The arrays to fill with counts of columns."""

    true_positives: Counts  #: (m, levels)
    top_positives: Counts
    support_size: Counts
    s_hat: Counts  #: (m,)


class Errors(NamedTuple):
    """The (m, levels) arrays to fill with errors."""

    train_loss: Floats
    prediction_error: Floats
    l2_error: Floats
    linf_error: Floats
    population_risk: Floats


SCORED = frozenset([*Hits._fields, *Errors._fields, "validation_error", "iterations", "outcome"])


def score_path(
    tile: Tile, part: slice, levels: Ints, path: Path, out: dict[str, NDArray[Any]]
) -> None:
    """Fill those of `out` that are `SCORED`, at the first `levels`, for `part` of a tile.

    A path with one estimate for each trial stands at every level.
    """
    found, count = path.estimates, len(levels)
    if not out.keys().isdisjoint(Hits._fields):
        hits = Hits._make(_rows(out, name, found, count, np.int32) for name in Hits._fields)
        weight = path.scale / tile.batch.matrix.scale
        count_hits(found, path.nested, path.residue, weight, tile.support[part], levels, hits)
    for name in out.keys() & {"iterations", "outcome"}:
        out[name][:, :count] = getattr(found, name)
    if not out.keys().isdisjoint(Errors._fields):
        _score_errors(tile, part, count, path, out)
    if "validation_error" in out:
        (further, y), _ = tile.validation
        columns = further.for_kernels.columns(0)
        score_validation(found, path.scale, columns, y[part], out["validation_error"])
    if found.size.shape[1] < count:
        for name in out.keys() & {*Errors._fields, "validation_error"}:
            out[name][:, 1:count] = out[name][:, :1]


def _rows(out: dict[str, Any], name: str, found: Estimates, count: int, dtype: type) -> Any:
    """The array to fill with `name`, which is a spare one if that is not wanted."""
    if name in out:
        return out[name]
    return np.empty(len(found.size) if name == "s_hat" else (len(found.size), count), dtype)


def _score_errors(tile: Tile, part: slice, count: int, path: Path, out: dict[str, Any]) -> None:
    found = path.estimates
    truth = Truth(
        x=tile.x[part],
        nonzero=tile.nonzero[part],
        noise=tile.noise[part],
        outside=tile.outside[part],
        noise_energy=tile.noise_energy[part],
        noise_corr=tile.noise_corr[part],
        energy=tile.batch.energy[part],
        n=tile.sizes.n,
        band=tile.at.band if "population_risk" in out else np.empty(0),
    )
    errors = Errors._make(_rows(out, name, found, count, float) for name in Errors._fields)
    rest = np.ones(found.size.shape, np.bool_)
    if path.nested:
        score_greedy(found, path.scale, truth, errors, rest)
    if not path.nested or rest.any():
        with_rows = "train_loss" in out or "prediction_error" in out
        columns = tile.batch.matrix.columns(0)
        score_directly(found, path.scale, columns, truth, errors, rest, with_rows)


@kernel
def count_hits(
    found: Estimates,
    nested: bool,
    residue: float,
    weight: Floats,
    support: Ints,
    levels: Ints,
    out: Hits,
) -> None:
    """Count the columns of each support, and find the first level that is recovered."""
    is_true = np.zeros(len(weight), np.bool_)
    chosen, entries = np.empty(found.column.shape[2], np.int64), np.empty(found.column.shape[2])
    for t in range(len(support)):
        _mark(is_true, support[t], True)
        size = count = 0
        out.s_hat[t] = -1
        for level, s in enumerate(levels):
            k = min(level, found.size.shape[1] - 1)
            end = found.size[t, k]
            column, coef = found.column[t, 0 if nested else k, :end], found.coef[t, k, :end]
            if nested:
                for i in range(size, end):
                    count += is_true[column[i]]
                size = end
            elif k == level:
                size, count = find_support(column, coef, weight, residue, chosen), 0
                for i in range(size):
                    count += is_true[chosen[i]]
            top = count if size <= s else _count_top(column, coef, weight, is_true, s, entries)
            kept = found.outcome[t, k] != _DIVERGED
            out.true_positives[t, level], out.support_size[t, level] = count * kept, size * kept
            out.top_positives[t, level] = top * kept
            if out.s_hat[t] < 0 and kept and top == support.shape[1]:
                out.s_hat[t] = s
        _mark(is_true, support[t], False)


@step
def _count_top(
    column: Ints, coef: Floats, weight: Floats, is_true: Bools, s: int, entries: Floats
) -> int:
    """The true columns among the s largest entries. One that ties for the last place is out."""
    for k in range(len(column)):
        entries[k] = abs(coef[k]) * weight[column[k]]
    count = 0
    for k in range(len(column)):
        if is_true[column[k]]:
            rank = 0
            for i in range(len(column)):
                rank += entries[i] >= entries[k]
            count += rank <= s
    return count


@step
def _mark(flags: Bools, index: Ints, value: bool) -> None:
    for j in index:
        flags[j] = value


@kernel
def score_greedy(found: Estimates, scale: Floats, truth: Truth, out: Errors, rest: Bools) -> None:
    """Score a nested least-squares path in O(s) a level, from the solver's own loss.

    Clears `rest` at each level whose figures kept their digits.
    """
    m, levels, width = found.coef.shape
    # x̄, Aᵀη and the scales, in order of selection; and x̄ on the true columns not yet picked.
    x, corr, factor = np.zeros(width), np.zeros(width), np.zeros(width)
    unpicked = np.empty(len(scale))
    for t in range(m):
        for j in truth.nonzero[t]:
            unpicked[j] = truth.x[t, j]
        missed = _missed(unpicked, truth.nonzero[t], truth.noise_corr[t])
        size = 0
        for level in range(levels):
            for k in range(size, found.size[t, level]):
                j = found.column[t, 0, k]
                x[k], corr[k], factor[k] = truth.x[t, j], truth.noise_corr[t, j], scale[j]
                if x[k] != 0:
                    unpicked[j] = 0.0
                    missed = _missed(unpicked, truth.nonzero[t], truth.noise_corr[t])
            size = found.size[t, level]
            squares = peak = inner = splat(0.0)
            for k in range(0, size, WIDTH):
                delta = load(found.coef, (t * levels + level) * width + k) * load(factor, k)
                delta = where_at_least(
                    load(_LANE, 0), splat(size - k), splat(0.0), delta - load(x, k)
                )
                squares, peak = fma(delta, delta, squares), maximum(absolute(delta), peak)
                inner = fma(delta, load(corr, k), inner)
            along, noise = total(inner) - missed[2], truth.noise_energy[t]
            if missed[1] == 0:
                # With every true column in, Aδ is η's projection: ‖Aδ‖² = δᵀAᵀη.
                error, loss = along, noise - along
                sound = loss >= CANCELLED * noise and (
                    noise == 0 or error > 1e-16 * truth.energy[t]
                )
            else:
                # Ax̂ − y = Aδ − η, so ‖Aδ‖² = loss + 2δᵀAᵀη − ‖η‖².
                loss = found.loss[t, level]
                error = loss + 2 * along - noise
                sound = min(loss, error) > CANCELLED * truth.energy[t]
            squared = total(squares) + missed[0]
            out.l2_error[t, level] = math.sqrt(squared)
            out.linf_error[t, level] = max(largest(peak), missed[1])
            out.prediction_error[t, level], out.train_loss[t, level] = (
                error / truth.n,
                loss / truth.n,
            )
            if len(truth.band):
                out.population_risk[t, level] = squared
            known = not math.isnan(found.loss[t, level])
            rest[t, level] = not (known and sound and len(truth.band) <= 1)


@step
def _missed(unpicked: Floats, support: Ints, noise_corr: Floats) -> tuple[float, float, float]:
    """Over the true columns not picked: Σx̄², max|x̄| and x̄ᵀAᵀη."""
    squares = peak = inner = 0.0
    for j in support:
        squares += unpicked[j] ** 2
        peak = max(peak, abs(unpicked[j]))
        inner += unpicked[j] * noise_corr[j]
    return squares, peak, inner


@kernel
def score_directly(
    found: Estimates,
    scale: Floats,
    columns: Columns,
    truth: Truth,
    out: Errors,
    wanted: Bools,
    with_rows: bool,
) -> None:
    """Score the `wanted` levels of any path, from δ and Aδ themselves.

    Aδ is most of the work. Unless `with_rows`, the two errors that need it are left undefined.
    """
    d = len(scale)
    dense, fitted = np.zeros(d), np.empty(truth.noise.shape[1])
    index, delta, spare = np.empty(d, np.int64), np.empty(d), np.empty(d)
    for t in range(len(wanted)):
        for level in range(wanted.shape[1]):
            if not wanted[t, level]:
                continue
            row = min(level, found.column.shape[1] - 1)
            column = found.column[t, row, : found.size[t, level]]
            for k in range(len(column)):
                dense[column[k]] = found.coef[t, level, k] * scale[column[k]]
            for j in truth.nonzero[t]:
                dense[j] -= truth.x[t, j]
            size = _drain(dense, column, index, delta, 0)
            size = _drain(dense, truth.nonzero[t], index, delta, size)
            risk = _quadratic(truth.band, index[:size], delta[:size], spare)
            squares = peak = error = 0.0
            for k in range(size):
                squares, peak = squares + delta[k] ** 2, max(peak, abs(delta[k]))
                delta[k] /= columns.scale[index[k]]
            loss = truth.outside[t]
            if with_rows:
                mix(columns, index[:size], delta[:size], fitted)
                for i in range(len(fitted)):
                    error += fitted[i] ** 2
                    loss += (fitted[i] - truth.noise[t, i]) ** 2
            if found.outcome[t, level] == _DIVERGED or not math.isfinite(squares + loss):
                squares = peak = error = loss = risk = math.inf
            out.l2_error[t, level], out.linf_error[t, level] = math.sqrt(squares), peak
            out.prediction_error[t, level], out.train_loss[t, level] = (
                error / truth.n,
                loss / truth.n,
            )
            if len(truth.band):
                out.population_risk[t, level] = risk


@kernel
def score_validation(
    found: Estimates, scale: Floats, columns: Columns, y: Floats, out: Floats
) -> None:
    """The mean squared error of each estimate on the rows of `columns`, with responses `y`."""
    weights, misfit = np.empty(found.column.shape[2]), np.empty(y.shape[1])
    for t in range(len(y)):
        for level in range(found.size.shape[1]):
            column = found.column[t, min(level, found.column.shape[1] - 1), : found.size[t, level]]
            for k in range(len(column)):
                weights[k] = found.coef[t, level, k] * scale[column[k]] / columns.scale[column[k]]
            mix(columns, column, weights[: len(column)], misfit)
            for i in range(len(misfit)):
                misfit[i] -= y[t, i]
            error = dot(misfit, misfit) / len(misfit)
            is_lost = found.outcome[t, level] == _DIVERGED or math.isnan(error)
            out[t, level] = math.inf if is_lost else error


@step
def _drain(dense: Floats, places: Ints, index: Ints, values: Floats, size: int) -> int:
    """Move the non-zeros of `dense` at `places` to the end of a list that holds `size` so far."""
    for j in places:
        if dense[j] != 0:
            index[size], values[size], dense[j] = j, dense[j], 0.0
            size += 1
    return size


@step
def _quadratic(band: Floats, index: Ints, values: Floats, row: Floats) -> float:
    """δᵀΣδ, for Σᵢⱼ = band[|i − j|] with a unit diagonal."""
    result = 0.0
    for a in range(len(index)):
        before = a if len(band) > 1 else 0
        for b in range(before):
            row[b] = band[np.uintp(abs(index[a] - index[b]))]
        result += values[a] * (values[a] + 2 * dot(row[:before], values))
    return max(result, 0.0)
