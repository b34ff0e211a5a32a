"""The best fit on a support that grows, for a batch of general problems.

For least squares, A_S = QR is extended from inner products. If u is the new column of R⁻¹, then
q = A_S·u, and with z = qᴴr the fit gains z·u while Aᴴr loses z·Aᴴq. Any other problem, and one too
ill-conditioned for that, is fitted afresh after each pick.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import EPS, Bools, Floats, Ints, Numbers, padded
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.linalg.jit import inlined, step
from sparsesweep.solvers.linalg.vectors import add_rows, clear
from sparsesweep.solvers.losses import SQUARED
from sparsesweep.solvers.results import Outcome
from sparsesweep.solvers.structure import squares

#: The ‖u‖², on unit-norm columns, up to which inner products keep about 11 digits.
MAX_GROWTH = 1e4
#: Rows of AᴴA are kept up to this many entries.
GRAM_ENTRIES = 2**24
#: Past this many rows, combining them costs more than two fast transforms.
ROWS_A_TRANSFORM = 64
#: A squared norm that subtraction has brought down by this factor is measured afresh.
STALE = 1e-8
#: A gradient that an iterative fit leaves is under this share of the first.
NEWTON_RESIDUE, LSQR_RESIDUE = 1e-9, 1e-13
#: Scores within this factor tie.
TIE = 1 + 1e-12


class _State(NamedTuple):
    support: Ints  #: (m, width) in order of selection
    coef: Numbers  #: (m, snapshots, width)
    descent: Numbers  #: (m, snapshots, d)
    sizes: Floats  #: (m, d) the squared norm of each column's descent
    orthogonal: Floats  #: (m, d) that of its part orthogonal to the picks; empty if not wanted
    noise: Floats  #: (m,) the rounding error of a unit-norm column's descent
    updated: Bools  #: (m,) the fit comes from inner products
    z: Numbers  #: (m, snapshots) for the latest pick


class GrowingFit:
    """Starts at x = 0, with room for `width` columns in each problem."""

    def __init__(self, problem: Problem, width: int, *, orthogonal: bool = False) -> None:
        self.problem, A, y = problem, problem.A, problem.y
        m, snapshots, n = y.shape
        self.count = np.zeros(m, np.int64)
        self.outcome = np.full(m, Outcome.CONVERGED)
        self._rounding = EPS * (16 + math.sqrt(n)) if A.is_dense else LSQR_RESIDUE
        if problem.loss is not SQUARED:
            self._rounding = NEWTON_RESIDUE
        residual = -problem.loss.derivative(np.zeros_like(y), y)
        descent, self._first_noise = A.adjoint(residual), self._rounding * squares(residual) ** 0.5
        self._free = replace(problem.structure, block=1)
        updated = problem.loss is SQUARED and not problem.structure.nonnegative
        self._state = _State(
            np.zeros((m, width), np.int64),
            np.zeros((m, snapshots, width), y.dtype),
            descent,
            self._free.sizes(descent),
            np.tile(A.norms**2, (m * orthogonal, 1)),
            self._first_noise.copy(),
            np.full(m, updated),
            np.zeros((m, snapshots), y.dtype),
        )
        self._floor = problem.structure.grouped(A.norms**2)
        self._inverse = np.zeros((m, 0, 0), y.dtype)  # row k is column k of R⁻¹
        self._gram = _gram_rows(problem, self._state.support) if updated else None

    def best(self, weight: Floats) -> Ints:
        """Each problem's group of the largest `weight`·‖descent‖², or -1 if none is of use."""
        sizes = self.problem.structure.grouped(self._state.sizes)
        groups = np.empty(len(sizes), np.int64)
        _best(sizes, weight, self._floor, self._state.noise, groups)
        return groups

    def orthogonal(self) -> Floats:
        """(m, d) The squared norm of each column's part orthogonal to the picks, if of use."""
        state, A = self._state, self.problem.A
        useful = state.sizes > state.noise[:, None] ** 2 * self._floor
        stale = useful & ((state.orthogonal < STALE * self._floor) | ~state.updated[:, None])
        for t in np.flatnonzero(stale.any(axis=1)):
            Q = np.linalg.qr(A.columns(state.support[t, : self.count[t]]).T)[0]
            columns = A.columns(np.flatnonzero(stale[t]))
            state.orthogonal[t, stale[t]] = squares((columns - columns @ Q.conj() @ Q.T)[:, None])
        return np.where(useful & (state.orthogonal > 0), state.orthogonal, np.inf)

    def add(self, running: Ints, columns: Ints) -> None:
        """Give the problems `running`, whose supports are of one size, these further columns."""
        state, first = self._state, int(self.count[running[0]])
        last = first + columns.shape[1]
        state.support[running, first:last], self.count[running] = columns, last
        for k in range(first, last):
            if len(which := running[state.updated[running]]):
                self._update(which, k)
        for t in running[~state.updated[running]]:
            self._refit(t, last)

    def _update(self, which: Ints, k: int) -> None:
        state, A, gram = self._state, self.problem.A, self._gram
        if k == self._inverse.shape[1]:
            room = min(max(2 * k, 64), state.support.shape[1])
            self._inverse, old = (
                np.zeros((len(self.count), room, room), state.z.dtype),
                self._inverse,
            )
            self._inverse[:, :k, :k] = old
        support = state.support[which, : k + 1]
        if gram is None:
            products = A.inner_products(support, support[:, k])
        else:
            if gram.place is not state.support:
                gram.rows[gram.place[which, k], : A.shape[1]] = A.adjoint(A.columns(support[:, k]))
            products = gram.rows[gram.place[which, k, None], support]
        products = products.astype(state.z.dtype, copy=False)
        _extend(state, which, products, A.norms, self._rounding, self._inverse)
        if gram is None:
            x = np.zeros((len(which), A.shape[1]), state.z.dtype)
            x[np.arange(len(which))[:, None], support] = self._inverse[which, k, : k + 1]
            _descend(state, which, A.adjoint(A.forward(x)))
        else:
            _descend_by_rows(state, which, gram, self._inverse, k)

    def _refit(self, t: int, size: int) -> None:
        state, one = self._state, self.problem[t]
        support = state.support[t, :size]
        x = one.zeros()
        x[:, support] = state.coef[t, :, :size]
        x, self.outcome[t] = one.fit(support, start=x)
        state.coef[t, :, :size] = coef = x[:, support]
        z = coef @ one.A.columns(support) if one.A.is_dense else one.A.forward(x)
        state.sizes[t] = self._free.sizes(one.descent(z))
        if one.loss is SQUARED:
            terms = squares(coef * one.A.norms[support]) ** 0.5
            state.noise[t] = self._first_noise[t] + self._rounding * terms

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
        kept &= (
            state.coef.any(axis=1)
            if structure.nonnegative
            else self.problem.A.norms[state.support] > 0
        )
        supports = [support[mask] for support, mask in zip(state.support, kept, strict=True)]
        return Estimate(
            self.x(), self.count // structure.block, self.outcome.copy(), support=supports
        )


class _GramRows(NamedTuple):
    """The rows Aᴴaⱼ of the picks, padded to whole lanes."""

    rows: Numbers
    place: Ints  #: (m, width) each pick's row
    floats: Floats  #: `rows`, with real and imaginary parts side by side
    sums: Numbers  #: (2, a row) scratch
    float_sums: Floats
    weights: Floats  #: (2, width) scratch


def _gram_rows(problem: Problem, support: Ints) -> _GramRows | None:
    """All of AᴴA where that pays; or room for the picks' rows; or None, to use A's products."""
    A, (m, width), d = problem.A, support.shape, problem.A.shape[1]
    if not A.is_dense and width > ROWS_A_TRANSFORM:
        return None
    if A.is_dense and d * d <= GRAM_ENTRIES and 2 * m * width >= d:
        rows, place = A.gram, support
    elif m * width * d <= GRAM_ENTRIES:
        rows = np.zeros((m * width, padded(d)), complex if A.is_complex else float)
        place = np.arange(m * width).reshape(m, width)
    else:
        return None
    sums = np.empty((2, rows.shape[1]), rows.dtype)
    return _GramRows(rows, place, rows.view(float), sums, sums.view(float), np.empty((2, width)))


@step
def _best(sizes: Floats, weight: Floats, floor: Floats, noise: Floats, out: Ints) -> None:
    for t in range(len(out)):
        best, bar, size, factor = -1, 0.0, sizes[t], weight[t]
        for j in range(len(size)):
            if size[j] * factor[j] > bar and size[j] > noise[t] ** 2 * floor[j]:
                best, bar = j, size[j] * factor[j] * TIE
        out[t] = best


@step
def _extend(
    state: _State, which: Ints, products: Numbers, norms: Floats, rounding: float, inverse: Numbers
) -> None:
    """Find u and z, and update the fit, from the `products` of the picks with the latest."""
    k = products.shape[1] - 1
    for row in range(len(which)):
        t, product = which[row], products[row]
        u, support, pivot = inverse[t, k], state.support[t], product[k].real
        u[k] = 1.0
        for i in range(k):  # take each earlier q out of the column
            earlier, along = inverse[t, i], _inner(inverse[t, i], product, i + 1)
            pivot -= _square(along)
            for c in range(i + 1):
                u[c] -= along * earlier[c]
        growth = 0.0
        for c in range(k + 1):
            growth += _square(u[c]) * norms[support[c]] ** 2
        if not growth < MAX_GROWTH * pivot:
            state.updated[t] = False
            continue
        scale, gain = pivot**-0.5, 0.0
        for c in range(k + 1):
            u[c] *= scale
        for snapshot in range(state.z.shape[1]):
            state.z[t, snapshot] = z = state.descent[t, snapshot, support[k]] * scale
            gain += _square(z)
            for c in range(k + 1):
                state.coef[t, snapshot, c] += z * u[c]
        state.noise[t] += rounding * np.sqrt(gain * growth) * scale


@inlined
def _square(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@inlined
def _inner(a: Numbers, b: Numbers, size: int) -> Any:
    """aᴴb over the first `size` entries, as four sums that need not wait for one another."""
    p = q = r = s = a[0] * 0.0
    for i in range(size // 4):
        p += np.conj(a[4 * i]) * b[4 * i]
        q += np.conj(a[4 * i + 1]) * b[4 * i + 1]
        r += np.conj(a[4 * i + 2]) * b[4 * i + 2]
        s += np.conj(a[4 * i + 3]) * b[4 * i + 3]
    for i in range(size & -4, size):
        p += np.conj(a[i]) * b[i]
    return p + q + r + s


@step
def _descend(state: _State, which: Ints, images: Numbers) -> None:
    for row in range(len(which)):
        _subtract(state, which[row], images[row])


@step
def _descend_by_rows(state: _State, which: Ints, gram: _GramRows, inverse: Numbers, k: int) -> None:
    is_complex = gram.floats.shape[1] > gram.rows.shape[1]
    for t in which:
        for c in range(k + 1):
            gram.weights[0, c], gram.weights[1, c] = inverse[t, k, c].real, inverse[t, k, c].imag
        for part in range(1 + is_complex):
            clear(gram.float_sums[part])
            weights = gram.weights[part, : k + 1]
            add_rows(1.0, weights, gram.floats, gram.place[t], gram.float_sums[part])
        total, imaginary = gram.float_sums[0], gram.float_sums[1]
        for j in range(len(total) // 2 * is_complex):  # add i times the second sum
            total[2 * j] -= imaginary[2 * j + 1]
            total[2 * j + 1] += imaginary[2 * j]
        _subtract(state, t, gram.sums[0])


@inlined
def _subtract(state: _State, t: int, image: Numbers) -> None:
    """Take z·Aᴴq, where `image` is Aᴴq, from problem t's descent."""
    sizes = state.sizes[t]
    for snapshot in range(state.z.shape[1] * state.updated[t]):
        descent, z = state.descent[t, snapshot], state.z[t, snapshot]
        for j in range(len(sizes)):
            descent[j] = value = descent[j] - z * image[j]
            sizes[j] = _square(value) + (sizes[j] if snapshot else 0.0)
    if len(state.orthogonal):
        for j in range(len(sizes)):
            state.orthogonal[t, j] -= _square(image[j])
