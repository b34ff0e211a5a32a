"""The best fit on a support that grows, for a batch of general problems.

For least squares, A_S = QR is extended from inner products. If u is the new column of R⁻¹, then
q = A_S·u, and with z = qᴴr the fit gains z·u while Aᴴr loses z·Aᴴq. Any other problem, and one too
ill-conditioned for that, is fitted afresh after each pick.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import EPS, Bools, Floats, Ints, Numbers, padded
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.linalg.columns import Columns, copy_column, correlate, laid_out
from sparsesweep.solvers.linalg.jit import inlined, part, step
from sparsesweep.solvers.linalg.lanes import WIDTH, bits_at_least, fma, load, prefetch, splat, store
from sparsesweep.solvers.linalg.vectors import STALE, dot, zero_rows
from sparsesweep.solvers.losses import SQUARED
from sparsesweep.solvers.results import Outcome
from sparsesweep.solvers.structure import Structure, squares

if TYPE_CHECKING:
    from sparsesweep.solvers.operators import Operator

#: The ‖u‖², on unit-norm columns, up to which inner products keep about 11 digits.
MAX_GROWTH = 1e4
#: Rows of AᴴA are kept up to this many entries.
GRAM_ENTRIES = 2**24
#: Past this many rows, combining them costs more than two fast transforms.
ROWS_A_TRANSFORM = 64
#: A gradient that an iterative fit leaves is under this share of the first.
NEWTON_RESIDUE, LSQR_RESIDUE = 1e-8, 1e-13
#: Scores within this factor tie.
TIE = 1 + 1e-12


class _State(NamedTuple):
    support: Ints  #: (m, width) in order of selection
    filled: Ints  #: (m,) how much of that is in use
    coef: Numbers  #: (m, snapshots, width)
    descent: Floats  #: (m, snapshots, parts, d), with real and imaginary parts apart
    sizes: Floats  #: (m, d) the squared norm of each column's descent
    orthogonal: Floats  #: (m, d) that of its part orthogonal to the picks; empty if not wanted
    allowed: Floats  #: (m, groups) 1, or 0 for a group that is picked or excluded
    noise: Floats  #: (m,) the rounding error of a unit-norm column's descent
    updated: Bools  #: (m,) the fit comes from inner products
    z: Numbers  #: (m, snapshots) for the latest pick
    norms: Floats  #: (d,) of the columns
    floor: Floats  #: (groups,) their squares, summed over each group
    rounding: float  #: the relative error of an inner product


class GrowingFit:
    """Starts at x = 0, with room for `width` columns in each problem.

    With `orthogonal`, a column's score is divided by the norm of its part orthogonal to the picks.
    """

    def __init__(
        self, problem: Problem, width: int, excluded: list[int], *, orthogonal: bool
    ) -> None:
        self.problem, A, y = problem, problem.A, problem.y
        (m, snapshots, n), floor = y.shape, problem.structure.grouped(A.norms**2)
        self.count = np.zeros(m, np.int64)
        self.outcome = np.zeros(m, np.int8)
        rounding = EPS * (16 + math.sqrt(n)) if A.is_dense else LSQR_RESIDUE
        if problem.loss is not SQUARED:
            rounding = NEWTON_RESIDUE
        residual = problem.residual(np.zeros(y.shape, y.dtype))
        descent, self._first_noise = A.adjoint(residual), rounding * squares(residual) ** 0.5
        self._free = Structure(1, problem.structure.nonnegative)
        updated = problem.loss is SQUARED and not problem.structure.nonnegative
        self._state = _State(
            support=np.zeros((m, width), np.int64),
            filled=self.count,
            coef=np.zeros((m, snapshots, width), y.dtype),
            descent=_apart(descent),
            sizes=self._free.sizes(descent),
            orthogonal=floor[None].repeat(m * orthogonal, axis=0),
            allowed=np.ones((m, len(floor))),
            noise=self._first_noise.copy(),
            updated=np.full(m, updated),
            z=np.zeros((m, snapshots), y.dtype),
            norms=np.array(A.norms),
            floor=floor,
            rounding=rounding,
        )
        if excluded:
            self._state.allowed[:, excluded] = 0.0
        self._inverse = np.zeros((m, 0, 0), y.dtype)  # row k is column k of R⁻¹
        self._gram = _gram_rows(problem, self._state.support) if updated else None

    def best(self, which: Ints) -> Ints:
        """For these problems, the group of the highest score, or -1 if none is of use."""
        if len(self._state.orthogonal):
            self._measure_orthogonal(which)
        groups = np.empty(len(which), np.int64)
        _best_all(self._state, which, groups)
        return groups

    def _measure_orthogonal(self, which: Ints) -> None:
        """Wherever subtraction has not kept it, for a column that is of use."""
        state, A = self._state, self.problem.A
        stale = state.sizes > state.noise[:, None] ** 2 * state.floor
        stale &= (state.orthogonal < STALE * state.floor) | ~state.updated[:, None]
        for t in which[stale[which].any(axis=1)]:
            Q = np.linalg.qr(A.columns(state.support[t, : self.count[t]]).T)[0]
            columns = A.columns(np.flatnonzero(stale[t]))
            state.orthogonal[t, stale[t]] = squares((columns - columns @ Q.conj() @ Q.T)[:, None])

    def add(self, which: Ints, groups: Ints) -> None:
        """Give these problems, whose supports are of one size, a further group each."""
        state, first = self._state, int(self.count[which[0]])
        last = first + self.problem.structure.block
        state.support[which, first:last] = self.problem.structure.entries(groups[:, None])
        self.count[which], state.allowed[which, groups] = last, 0.0
        for k in range(first, last):
            if len(updated := which[state.updated[which]]):
                self._update(updated, k)
        for t in which[~state.updated[which]]:
            self._refit(t, last)

    def add_best(self, which: Ints, size: int) -> None:
        """Repeat `best` and `add` up to `size` columns, as far as that needs no interpreter."""
        state, A = self._state, self.problem.A
        if self._gram is not None and A.is_dense and len(which := which[state.updated[which]]):
            self._make_room(min(size, A.shape[0]))
            _add_best(state, which, self._gram, A.derived(_columns), self._inverse, size)
            for t in which[~state.updated[which]]:
                self._refit(t, self.count[t])

    def _make_room(self, size: int) -> None:
        if size > (held := self._inverse.shape[1]):
            room, old = min(max(size, 2 * held, 64), self._state.support.shape[1]), self._inverse
            self._inverse = np.zeros((len(old), room, room), old.dtype)
            self._inverse[:, :held, :held] = old

    def _update(self, which: Ints, k: int) -> None:
        state, A, gram = self._state, self.problem.A, self._gram
        self._make_room(k + 1)
        support = state.support[which, : k + 1]
        if gram is None:
            products = A.inner_products(support, support[:, k]).astype(state.z.dtype)
            _extend_all(state, which, products, self._inverse)
            images = A.normal(support, self._inverse[which, k, : k + 1])
            _descend_all(state, which, _apart(images))
            return
        if not gram.is_whole:
            _write_rows(gram.rows, gram.place[which, k], A.adjoint(A.columns(support[:, k])))
        _update_all(state, which, gram, self._inverse, k)

    def _refit(self, t: int, size: int) -> None:
        from sparsesweep.solvers.fitting import Support  # SciPy's LAPACK is slow to import

        state, one = self._state, self.problem[t]
        support = state.support[t, :size]
        columns = Support(one, support)
        coef, outcome = columns.fit(state.coef[t, :, :size])
        if self.outcome[t] != Outcome.SEPARABLE:  # more columns cannot undo that
            self.outcome[t] = outcome
        state.coef[t, :, :size], z = coef, columns.prediction(coef)
        state.sizes[t] = self._free.sizes(one.descent(z))
        if one.loss is SQUARED:
            terms = squares(coef * one.A.norms[support]) ** 0.5
            state.noise[t] = self._first_noise[t] + state.rounding * terms

    def x(self) -> Numbers:
        """The fits."""
        x = self.problem.zeros()
        t, k = np.nonzero(np.arange(self.count.max()) < self.count[:, None])
        x[t, :, self._state.support[t, k]] = self._state.coef[t, :, k]
        return x

    def estimate(self) -> Estimate:
        """The fits. A support is the picks, less zero columns and those that a sign rules out."""
        state, structure = self._state, self.problem.structure
        kept = np.arange(state.support.shape[1]) < self.count[:, None]
        kept &= self.problem.A.norms[state.support] > 0
        if structure.nonnegative:
            kept &= state.coef.any(axis=1)
        supports = [support[mask] for support, mask in zip(state.support, kept, strict=True)]
        picks = self.count // structure.block
        return Estimate(self.x(), picks, self.outcome.copy(), support=supports)


def _apart(values: Numbers) -> Floats:
    """(..., parts, d), which suits lanes better than complex numbers do."""
    if values.dtype.kind != "c":
        return values[..., None, :]
    return values[..., None].view(np.float64).swapaxes(-1, -2).copy()


class _GramRows(NamedTuple):
    """The rows Aᴴaⱼ of the picks."""

    rows: Floats  #: each holds its real part, and then any imaginary one, padded to whole lanes
    is_complex: bool
    is_whole: bool  #: all d are there; or else each is formed when its column is picked
    place: Ints  #: (m, width) each pick's row
    image: Floats  #: (2, padded d) room for Aᴴq
    products: Numbers  #: (width,) room for a pick's inner products
    scratch: Numbers  #: (n + d,) room for a column and its row


def _gram_rows(problem: Problem, support: Ints) -> _GramRows | None:
    """All of AᴴA where that pays; or room for the picks' rows; or None, to use A's products."""
    A, (m, width), d = problem.A, support.shape, problem.A.shape[1]
    if not A.is_dense and width > ROWS_A_TRANSFORM:
        return None
    if A.is_dense and d * d <= GRAM_ENTRIES and 2 * m * width >= d:
        rows, place = A.derived(_all_rows), support
    elif m * width * d <= GRAM_ENTRIES:
        rows, place = _blank_rows(A, m * width), np.arange(m * width).reshape(m, width)
    else:
        return None
    image, products = np.zeros((2, padded(d))), np.empty(width, problem.y.dtype)
    scratch = np.empty(sum(A.shape), A.given.dtype)
    return _GramRows(rows, A.is_complex, place is support, place, image, products, scratch)


def _columns(A: Operator) -> Columns:
    return Columns(*laid_out(A.given), A.scale, A.norms**2)


def _blank_rows(A: Operator, count: int) -> Floats:
    return zero_rows(count, (1 + A.is_complex) * padded(A.shape[1]))


def _all_rows(A: Operator) -> Floats:
    rows, columns = _blank_rows(A, A.shape[1]), A.columns(np.arange(A.shape[1]))
    _write_rows(rows, slice(None), columns @ columns.conj().T)
    return rows


def _write_rows(rows: Floats, place: Ints | slice, values: Numbers) -> None:
    d = values.shape[1]
    rows[place, :d] = values.real
    if values.dtype.kind == "c":
        rows[place, padded(d) : padded(d) + d] = values.imag


@step
def _add_best(
    state: _State, which: Ints, gram: _GramRows, columns: Columns, inverse: Numbers, size: int
) -> None:
    block = len(state.norms) // len(state.floor)
    for t in which:
        while state.updated[t] and state.filled[t] + block <= min(size, inverse.shape[1]):
            group = -1 if _any_stale(state, t) else _best(state, t)
            if group < 0:
                break
            state.allowed[t, group] = 0.0
            for j in range(group * block, (group + 1) * block):
                k = state.filled[t]
                state.support[t, k], state.filled[t] = j, k + 1
                if not gram.is_whole:
                    _form_row(gram, columns, j, gram.rows[gram.place[t, k]])
                if state.updated[t]:
                    _update(state, t, gram, inverse[t], k)


@inlined
def _any_stale(state: _State, t: int) -> bool:
    count = 0
    for j in range(len(state.floor) if len(state.orthogonal) else 0):
        count += state.allowed[t, j] * (STALE * state.floor[j] - state.orthogonal[t, j]) > 0
    return count > 0


@inlined
def _form_row(gram: _GramRows, columns: Columns, j: int, out: Floats) -> None:
    d, half = len(columns.scale), gram.image.shape[1]
    row, column = gram.scratch[:d], gram.scratch[d:]
    copy_column(columns, j, int(np.intp(0)), column)
    for i in range(len(column)):
        column[i] = np.conj(column[i])
    correlate(columns, column, row)
    for i in range(d):
        out[i] = row[i].real
    for i in range(d * gram.is_complex):
        out[half + i] = -row[i].imag


@step
def _best_all(state: _State, which: Ints, out: Ints) -> None:
    for row in range(len(which)):
        out[row] = _best(state, which[row])


@part
def _best(state: _State, t: int) -> int:
    sizes, allowed, floor, noise = state.sizes[t], state.allowed[t], state.floor, state.noise[t]
    best, bar, block, divides = -1, 0.0, len(sizes) // len(floor), len(state.orthogonal) > 0
    for first in range(0, len(floor), WIDTH):
        end = min(first + WIDTH, len(floor))
        in_lanes = block == 1 and end == first + WIDTH and not divides
        if in_lanes and not bits_at_least(load(sizes, first), splat(bar)):
            continue
        for group in range(first, end):
            size = sizes[group * block]
            for j in range(1, block):
                size += sizes[group * block + j]
            share = state.orthogonal[t, group] if divides else 1.0
            if size > bar * share and share * allowed[group] > 0 and size > noise**2 * floor[group]:
                best, bar = group, size / share * TIE
    return best


@step
def _extend_all(state: _State, which: Ints, products: Numbers, inverse: Numbers) -> None:
    for row in range(len(which)):
        _extend(state, which[row], products[row], inverse[which[row]])


@step
def _descend_all(state: _State, which: Ints, images: Floats) -> None:
    for row in range(len(which)):
        _descend(state, which[row], images[row])


@step
def _update_all(state: _State, which: Ints, gram: _GramRows, inverse: Numbers, k: int) -> None:
    for t in which:
        _update(state, t, gram, inverse[t], k)


@part
def _update(state: _State, t: int, gram: _GramRows, inverse: Numbers, k: int) -> None:
    """Take problem t's pick k into its fit and its descent."""
    row, products, half = gram.rows[gram.place[t, k]], gram.products[: k + 1], gram.image.shape[1]
    for c in range(k + 1):
        j = state.support[t, c]
        products[c] = _number(products[c], row[j], row[half + j] if gram.is_complex else 0.0)
    _extend(state, t, products, inverse)
    _combine(gram, gram.place[t], inverse[k, : k + 1])
    _descend(state, t, gram.image)


@part
def _extend(state: _State, t: int, products: Numbers, inverse: Numbers) -> None:
    """Find u and z, and update the fit, from the `products` of the picks with the latest."""
    k = len(products) - 1
    u, support, pivot = inverse[k], state.support[t], products[k].real
    u[k] = 1.0
    for i in range(k):  # take each earlier q out of the column
        earlier = inverse[i, : i + 1]
        along = _inner(earlier, products)
        pivot -= _square(along)
        for c in range(len(earlier)):
            u[c] -= along * earlier[c]
    growth = 0.0
    for c in range(k + 1):
        growth += _square(u[c]) * state.norms[support[c]] ** 2
    if not growth < MAX_GROWTH * pivot:
        state.updated[t] = False
        return
    scale, gain = 1 / np.sqrt(pivot), 0.0
    for c in range(k + 1):
        u[c] *= scale
    for snapshot in range(state.z.shape[1]):
        parts = state.descent[t, snapshot, :, support[k]]
        state.z[t, snapshot] = z = _number(u[k], parts[0], parts[-1]) * scale
        gain += _square(z)
        for c in range(k + 1):
            state.coef[t, snapshot, c] += z * u[c]
    state.noise[t] += state.rounding * np.sqrt(gain * growth) * scale


@inlined
def _number(like: Any, real: float, imaginary: float) -> Any:
    """The number with these parts, or just the real one if `like` is real."""
    if isinstance(like, float):
        return real
    return complex(real, imaginary)


@inlined
def _square(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@inlined
def _inner(a: Numbers, b: Numbers) -> Any:
    """aᴴb over the length of a."""
    if isinstance(a[0], float):
        return dot(a, b)
    total = 0j
    for i in range(len(a)):
        total += np.conj(a[i]) * b[i]
    return total


@inlined
def _combine(gram: _GramRows, place: Ints, u: Numbers) -> None:
    """Set the image to Aᴴq = Σ u[c]·Aᴴa_c."""
    rows, half = gram.rows, gram.image.shape[1]
    for j in range(0, half, WIDTH):
        rr = ri = ir = ii = splat(0.0)  # by the parts of u, and then of the rows
        for c in range(len(u)):
            at, real, imaginary = place[c] * rows.shape[1] + j, splat(u[c].real), splat(u[c].imag)
            prefetch(rows, at + 2 * WIDTH)
            rr, ir = fma(real, load(rows, at), rr), fma(imaginary, load(rows, at), ir)
            if gram.is_complex:
                prefetch(rows, at + half + 2 * WIDTH)
                ri = fma(real, load(rows, at + half), ri)
                ii = fma(imaginary, load(rows, at + half), ii)
        store(gram.image, j, rr - ii)
        store(gram.image, half + j, ri + ir)


@part
def _descend(state: _State, t: int, image: Floats) -> None:
    """Take z·Aᴴq from problem t's descent, where `image` has the parts of Aᴴq."""
    sizes, real, imaginary = state.sizes[t], image[0], image[-1]
    for snapshot in range(state.z.shape[1] * state.updated[t]):
        z, kept = state.z[t, snapshot], 1.0 if snapshot else 0.0
        first, second = state.descent[t, snapshot, 0], state.descent[t, snapshot, -1]
        if isinstance(z, float):
            for j in range(len(sizes)):
                first[j] = a = first[j] - z * real[j]
                sizes[j] = kept * sizes[j] + a * a
        else:
            for j in range(len(sizes)):
                a = first[j] - z.real * real[j] + z.imag * imaginary[j]
                b = second[j] - z.real * imaginary[j] - z.imag * real[j]
                first[j], second[j], sizes[j] = a, b, kept * sizes[j] + a * a + b * b
    for piece in range(len(image) if len(state.orthogonal) else 0):
        for j in range(len(sizes)):
            state.orthogonal[t, j] -= image[piece, j] ** 2
