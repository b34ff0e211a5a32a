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
from sparsesweep.solvers.linalg.jit import inlined, kernel, part
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    fma,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
    where_at_least,
)
from sparsesweep.solvers.linalg.vectors import add_rows, clear, copy, dot, zero_rows
from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.results import DIVERGED, Estimates, Path
from sparsesweep.solvers.support import find_support

Counts = NDArray[np.int32]
#: A difference that is under this share of its terms has lost too many digits to be used.
CANCELLED = 1e-5
#: So many rows of Σ on an estimate's columns are kept for the next.
_KEPT_ROWS = 256
_LANE = np.arange(float(WIDTH))


class Truth(NamedTuple):
    """What is known of a tile's m trials, in the scale of the A given."""

    x: Floats  #: (m, d)
    nonzero: Ints  #: (m, k) columns outside which x̄ is 0
    noise: Floats  #: (m, rows of the matrix scored on)
    outside: Floats  #: (m,) ‖η‖² beyond those rows
    n: int
    band: Floats  #: Σ's first row; empty if the population risk is not wanted


class Place(NamedTuple):
    """Row t of a path is of the trial ``first + t // repeats`` in its tile."""

    first: int
    repeats: int
    row: int  #: of the arrays to fill, for the path's first


class Hits(NamedTuple):
    """The arrays to fill with counts of columns. One that is not wanted is empty."""

    true_positives: Counts  #: (rows, levels)
    top_positives: Counts
    support_size: Counts
    s_hat: Counts  #: (rows,)


class Errors(NamedTuple):
    """The (rows, levels) arrays to fill with errors. One that is not wanted is empty."""

    train_loss: Floats
    prediction_error: Floats
    l2_error: Floats
    linf_error: Floats
    population_risk: Floats


SCORED = frozenset([*Hits._fields, *Errors._fields, "validation_error", "iterations", "outcome"])
_NO_HITS = Hits._make([*np.empty((3, 0, 0), np.int32), np.empty(0, np.int32)])
_NO_ERRORS, _NO_BAND = Errors._make(np.empty((5, 0, 0))), np.empty(0)
_EVERY: Bools = np.empty((0, 0), np.bool_)


class PathScorer:
    """Fills those of the arrays `out` that are `SCORED`, a path at a time."""

    def __init__(self, out: dict[str, NDArray[Any]]) -> None:
        def wanted(none: Any) -> Any:
            given = {name: out[name] for name in none._fields if name in out}
            return none._replace(**given) if given else None

        self._hits, self._errors = wanted(_NO_HITS), wanted(_NO_ERRORS)
        self._validation = out.get("validation_error")
        self._copied = {name: out[name] for name in ("iterations", "outcome") if name in out}
        self._of_estimate = [out[k] for k in (*Errors._fields, "validation_error") if k in out]

    def __call__(self, tile: Tile, place: Place, levels: Ints, path: Path) -> None:
        """A path with one estimate for each trial stands at all the `levels`."""
        found, count = path.estimates, len(levels)
        rows = slice(place.row, place.row + len(found.size))
        if hits := self._hits:
            weight = path.scale / tile.batch.matrix.scale
            count_hits(found, path.nested, path.residue, weight, tile.support, levels, place, hits)
        for name, values in self._copied.items():
            values[rows, :count] = getattr(found, name)
        if self._errors:
            _score_errors(tile, place, path, self._errors)
        if self._validation is not None:
            (further, y), _ = tile.validation
            columns = further.for_kernels.derived(_padded_columns)
            score_validation(found, path.scale, columns, y, place, self._validation)
        for values in self._of_estimate if found.size.shape[1] < count else ():
            values[rows, 1:count] = values[rows, :1]


def _padded_columns(matrix: Matrix) -> Floats:
    n, d = matrix.A.shape
    columns = zero_rows(d, n)
    columns[:, :n] = matrix.A.T
    return columns


def _score_errors(tile: Tile, place: Place, path: Path, out: Errors) -> None:
    found, band = path.estimates, tile.at.band if len(out.population_risk) else _NO_BAND
    truth, rest = Truth(tile.x, tile.nonzero, tile.noise, tile.outside, tile.sizes.n, band), _EVERY
    if path.nested and len(band) <= 1:
        rest, sizes = np.empty(found.size.shape, np.bool_), (tile.noise_energy, tile.batch.energy)
        if not score_greedy(found, path.scale, truth, tile.noise_corr, *sizes, place, out, rest):
            return
    score_directly(found, path.scale, tile.batch.matrix.columns(0), truth, place, out, rest)


@inlined
def _put(out: NDArray[Any], row: int, level: int, value: float) -> None:
    if len(out):
        out[np.uintp(row), np.uintp(level)] = value


@inlined
def _put_errors(out: Errors, row: int, level: int, values: tuple[float, ...]) -> None:
    """`values` are in the order of the fields."""
    _put(out.train_loss, row, level, values[0])
    _put(out.prediction_error, row, level, values[1])
    _put(out.l2_error, row, level, values[2])
    _put(out.linf_error, row, level, values[3])
    _put(out.population_risk, row, level, values[4])


class _Judge(NamedTuple):
    """What it takes to count the true columns in one trial's estimates."""

    is_true: Bools  #: (d,)
    s_star: int
    weight: Floats  #: (d,) as in `find_support`
    residue: float
    chosen: Ints  #: room for an estimate's columns
    entries: Floats  #: and for their sizes


@kernel
def count_hits(
    found: Estimates,
    nested: bool,
    residue: float,
    weight: Floats,
    support: Ints,
    levels: Ints,
    place: Place,
    out: Hits,
) -> None:
    """Count the columns of each support, and find the first level that is recovered."""
    is_true = np.zeros(len(weight), np.bool_)
    chosen, entries = np.empty(found.column.shape[2], np.int64), np.empty(found.column.shape[2])
    for t in range(len(found.size)):
        true, row = support[place.first + t // place.repeats], place.row + t
        _mark(is_true, true, True)
        judge = _Judge(is_true, len(true), weight, residue, chosen, entries)
        s_hat = _count_levels(found, t, nested, judge, levels, out, row)
        if len(out.s_hat):
            out.s_hat[row] = s_hat
        _mark(is_true, true, False)


@part
def _count_levels(
    found: Estimates, t: int, nested: bool, judge: _Judge, levels: Ints, out: Hits, row: int
) -> int:
    """Fill a `row` of the counts from the path's problem t, and return its ŝ."""
    size, count, s_hat = 0, 0, -1
    counts_wanted = len(out.true_positives) + len(out.top_positives) + len(out.support_size)
    for level in range(len(levels)):
        k, s = np.uintp(min(level, found.size.shape[1] - 1)), levels[level]
        end = found.size[t, k]
        column, coef = found.column[t, 0 if nested else np.intp(k), :end], found.coef[t, k, :end]
        if nested:
            for i in range(size, end):
                count += judge.is_true[np.uintp(column[np.uintp(i)])]
            size = end
        elif k == level:
            size, count = find_support(column, coef, judge.weight, judge.residue, judge.chosen), 0
            for i in range(size):
                count += judge.is_true[judge.chosen[i]]
        top = count if size <= s else _count_top(column, coef, judge, s)
        kept = found.outcome[t, k] != DIVERGED
        _put(out.true_positives, row, level, count * kept)
        _put(out.top_positives, row, level, top * kept)
        _put(out.support_size, row, level, size * kept)
        if s_hat < 0 and kept and top == judge.s_star:
            s_hat = s
            if not counts_wanted:
                break
    return s_hat


@inlined
def _count_top(column: Ints, coef: Floats, judge: _Judge, s: int) -> int:
    """The true columns among the s largest entries. One that ties for the last place is out."""
    weight, is_true, entries = judge.weight, judge.is_true, judge.entries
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


@part
def _mark(flags: Bools, index: Ints, value: bool) -> None:
    for j in index:
        flags[j] = value


@kernel
def score_greedy(
    found: Estimates,
    scale: Floats,
    truth: Truth,
    noise_corr: Floats,
    noise_energy: Floats,
    energy: Floats,
    place: Place,
    out: Errors,
    rest: Bools,
) -> int:
    """Score a nested least-squares path in O(s) a level, from the solver's own loss.

    It needs each trial's Aᵀη, ‖η‖² and ‖y‖², and Σ = I. It sets `rest` at the levels whose figures
    have lost their digits, and returns their number.
    """
    (m, levels, width), n = found.coef.shape, truth.n
    # x̄, Aᵀη and the scales, in order of selection; and x̄ on the true columns not yet picked.
    x, corr, factor = np.zeros(width), np.zeros(width), np.zeros(width)
    unpicked, left = np.empty(len(scale)), 0
    for t in range(m):
        i = place.first + t // place.repeats
        for j in truth.nonzero[i]:
            unpicked[j] = truth.x[i, j]
        missed = _missed(unpicked, truth.nonzero[i], noise_corr[i])
        size = 0
        for level in range(levels):
            for k in range(size, found.size[t, level]):
                j = found.column[t, 0, k]
                x[k], corr[k], factor[k] = truth.x[i, j], noise_corr[i, j], scale[j]
                if x[k] != 0:
                    unpicked[j] = 0.0
                    missed = _missed(unpicked, truth.nonzero[i], noise_corr[i])
            size = found.size[t, level]
            squares = peak = inner = splat(0.0)
            for k in range(0, size, WIDTH):
                delta = load(found.coef, (t * levels + level) * width + k) * load(factor, k)
                delta = where_at_least(
                    load(_LANE, 0), splat(size - k), splat(0.0), delta - load(x, k)
                )
                squares, peak = fma(delta, delta, squares), maximum(absolute(delta), peak)
                inner = fma(delta, load(corr, k), inner)
            along, noise = total(inner) - missed[2], noise_energy[i]
            if missed[1] == 0:
                # With every true column in, Aδ is η's projection: ‖Aδ‖² = δᵀAᵀη.
                error, loss = along, noise - along
                sound = loss >= CANCELLED * noise and (noise == 0 or error > 1e-16 * energy[i])
            else:
                # Ax̂ − y = Aδ − η, so ‖Aδ‖² = loss + 2δᵀAᵀη − ‖η‖².
                loss = found.loss[t, level]
                error = loss + 2 * along - noise
                sound = min(loss, error) > CANCELLED * energy[i]
            squared = total(squares) + missed[0]
            l2, linf = math.sqrt(squared), max(largest(peak), missed[1])
            risk = squared if len(truth.band) else math.nan
            _put_errors(out, place.row + t, level, (loss / n, error / n, l2, linf, risk))
            rest[t, level] = math.isnan(found.loss[t, level]) or not sound
            left += rest[t, level]
    return left


@part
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
    place: Place,
    out: Errors,
    wanted: Bools,
) -> None:
    """Score the `wanted` levels of any path, or all if that is empty, from δ and Aδ themselves."""
    n, most = truth.n, min(len(scale), found.column.shape[2] + truth.nonzero.shape[1]) + WIDTH
    dense, fitted = np.zeros(len(scale)), np.empty(truth.noise.shape[1])
    index, delta = np.empty(most, np.int64), np.empty(most)
    rows = min(most, _KEPT_ROWS) if len(truth.band) > 1 else 0
    sigma, of = np.empty((rows + 1, most)), np.empty(rows, np.int64)
    for k in range(rows):
        of[k] = -1
    for t in range(len(found.size)):
        i = place.first + t // place.repeats
        x, nonzero, noise = truth.x[i], truth.nonzero[i], truth.noise[i]
        for level in range(found.size.shape[1]):
            if len(wanted) and not wanted[t, level]:
                continue
            column = found.column[t, min(level, found.column.shape[1] - 1), : found.size[t, level]]
            for k in range(len(column)):
                j = np.uintp(column[k])
                dense[j] = found.coef[t, level, k] * scale[j]
            for j in nonzero:
                dense[np.uintp(j)] -= x[np.uintp(j)]
            size = _drain(dense, nonzero, index, delta, int(np.intp(0)))
            size = _drain(dense, column, index, delta, size)
            store(delta, size, splat(0.0))
            squares = peak = splat(0.0)
            for k in range(0, size, WIDTH):
                entries = load(delta, k)
                squares, peak = fma(entries, entries, squares), maximum(absolute(entries), peak)
            risk = squared = total(squares)
            if rows:
                risk = max(risk + 2 * _across(truth.band, index[:size], delta, sigma, of), 0.0)
            loss, error = truth.outside[i], 0.0
            if len(out.train_loss) or len(out.prediction_error):  # Aδ is most of the work
                for k in range(size):
                    delta[k] /= columns.scale[index[k]]
                mix(columns, index[:size], delta[:size], fitted)
                for k in range(len(fitted)):
                    error += fitted[k] ** 2
                    loss += (fitted[k] - noise[k]) ** 2
            linf = largest(peak)
            if found.outcome[t, level] == DIVERGED or not math.isfinite(squared + loss):
                squared = linf = error = loss = risk = math.inf
            risk = risk if len(truth.band) else math.nan
            values = loss / n, error / n, math.sqrt(squared), linf, risk
            _put_errors(out, place.row + t, level, values)


@inlined
def _drain(dense: Floats, places: Ints, index: Ints, values: Floats, size: int) -> int:
    """Move the non-zeros of `dense` at `places` to the end of a list that holds `size` so far."""
    for j in places:
        value, dense[np.uintp(j)] = dense[np.uintp(j)], 0.0
        index[np.uintp(size)], values[np.uintp(size)] = j, value
        size += value != 0
    return size


@inlined
def _across(band: Floats, index: Ints, values: Floats, sigma: Floats, of: Ints) -> float:
    """The sum of δₐΣₐᵦδᵦ over b < a, where Σᵢⱼ = band[|i − j|].

    `sigma` keeps that triangle of Σ for the columns `of`, since the next level mostly starts with
    the same ones. Its last row serves all those that are not kept.
    """
    sums, same = splat(0.0), True
    for a in range(len(index)):
        row, same = sigma[min(a, len(of))], same and a < len(of) and of[a] == index[a]
        if not same:
            store(row, a & -WIDTH, splat(0.0))
            for b in range(a):
                row[b] = band[np.uintp(abs(index[a] - index[b]))]
            if a < len(of):
                of[a], of[min(a + 1, len(of) - 1)] = index[a], -1
        inner = splat(0.0)
        for b in range(0, a, WIDTH):
            inner = fma(load(row, b), load(values, b), inner)
        sums = fma(splat(values[a]), inner, sums)
    return float(total(sums))


@kernel
def score_validation(
    found: Estimates, scale: Floats, columns: Floats, y: Floats, place: Place, out: Floats
) -> None:
    """The mean squared error of each estimate, on padded `columns` with the responses `y`."""
    n = y.shape[1]
    weights, misfit = np.empty(found.column.shape[2]), np.zeros((n + WIDTH - 1) & -WIDTH)
    for t in range(len(found.size)):
        for level in range(found.size.shape[1]):
            column = found.column[t, min(level, found.column.shape[1] - 1), : found.size[t, level]]
            for k in range(len(column)):
                weights[k] = found.coef[t, level, k] * scale[np.uintp(column[k])]
            clear(misfit[n & -WIDTH :])
            copy(y[place.first + t // place.repeats], misfit)
            add_rows(-1.0, weights[: len(column)], columns, column, misfit)
            error = dot(misfit, misfit) / n
            is_lost = found.outcome[t, level] == DIVERGED or math.isnan(error)
            out[place.row + t, level] = math.inf if is_lost else error
