"""Descent to a stationary point of a concave-penalised loss, on a few active columns."""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import EPS, Floats, Ints
from sparsesweep.solvers.linalg.jit import part
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, padded, splat, store
from sparsesweep.solvers.penalised.penalties import Penalty, derivatives, shrink, value
from sparsesweep.solvers.penalised.rows import (
    add_multiple,
    assign,
    copy_line,
    gram_row,
    row_stack,
    subtract_rows,
)
from sparsesweep.solvers.penalised.trail import Problems

#: Added to the Hessian's diagonal for each column, so that rounding leaves it positive definite.
#: On dependent columns a step then runs along the null direction until one of them drops out.
RIDGE = 2 * EPS


class Active(NamedTuple):
    """The active columns, each in a slot. A slot keeps its Gram row until another takes it."""

    column: Ints  #: -1 in a slot never used
    rows: Floats  #: their rows of the Gram matrix
    gram: Floats  #: those rows at the active columns
    x: Floats
    corr: Floats  #: with the residual
    lam: Floats  #: λ times the column's weight
    upper: Floats  #: scratch: a Cholesky factor
    delta: Floats  #: scratch: a Newton step
    effect: Floats  #: scratch: that step's effect on `corr`


def blank_active(room: int, d: int) -> Active:
    """Room for this many active columns out of d."""
    x, corr, lam, delta, effect = np.zeros((5, padded(room + 1)))
    gram, upper = row_stack(room, room), row_stack(room, room + 1)
    return Active(np.full(room, -1), row_stack(room, d), gram, x, corr, lam, upper, delta, effect)


@part
def hold(problems: Problems, active: Active, slot: int, j: int) -> None:
    """Put column j in a slot."""
    if active.column[slot] != j:
        gram_row(problems, j, active.rows[slot])
        _adopt(active, slot, j)


@part
def _adopt(active: Active, slot: int, j: int) -> None:
    active.column[slot] = j
    for i in range(len(active.column)):
        if active.column[i] >= 0:
            active.gram[slot, i] = active.rows[slot, active.column[i]]
            active.gram[i, slot] = active.rows[i, j]


@part
def prune(active: Active, k: int) -> int:
    """Drop the columns whose coefficients are zero, and return how many are left."""
    for slot in range(k - 1, -1, -1):
        if active.x[slot] == 0:
            k -= 1
            for values in (active.x, active.corr, active.lam):
                values[slot] = values[k]
            copy_line(active.rows[slot], active.rows[k])
            _adopt(active, slot, active.column[k])
    return k


@part
def descend(
    active: Active, k: int, penalty: Penalty, tol: float, norm: float, rank: int, budget: int
) -> tuple[int, int]:
    """Descend until stationary. Returns the columns and the sweeps left; -1 sweeps on failure.

    Coordinate descent crawls on correlated columns, so it shares the time with Newton steps.
    """
    sweeps = 0
    while k > rank or not _stationary(active, k, penalty, tol, rounding(active, k, norm)):
        if sweeps >= budget:
            return k, -1
        _sweep(active, k, penalty)
        sweeps += 1
        if sweeps % (3 + k // 16) == 0:
            # A sweep would bring back a column that a step has zeroed, and undo its progress.
            k, before = prune(active, k), k + 1
            while k < before:
                if not _newton(active, k, penalty, 1.0):
                    _newton(active, k, penalty, 0.0)
                k, before = prune(active, k), k
    return prune(active, k), budget - sweeps


@part
def rounding(active: Active, k: int, norm: float) -> float:
    """The rounding error of a correlation with the residual, where ‖y‖ is `norm`."""
    for i in range(k):
        norm += abs(active.x[i])
    return 4 * EPS * norm


@part
def _stationary(active: Active, k: int, penalty: Penalty, tol: float, noise: float) -> bool:
    for i in range(k):
        x, corr, lam = active.x[i], active.corr[i], active.lam[i]
        pull = np.copysign(derivatives(penalty, lam, abs(x))[0], x)
        if not (abs(corr - pull) if x else abs(corr) - lam) <= tol * lam + noise:
            return False
    return True


@part
def _sweep(active: Active, k: int, penalty: Penalty) -> None:
    corr = active.corr[: k + -k % WIDTH]
    for i in range(k):
        z = active.x[i] + corr[i]
        x = np.copysign(shrink(penalty, active.lam[i], abs(z)), z)
        add_multiple(corr, active.x[i] - x, active.gram[i])
        active.x[i] = x


@part
def _newton(active: Active, k: int, penalty: Penalty, curvature: float) -> bool:
    """Take a Newton step, as far as the first change of sign, if it lowers the objective.

    With a `curvature` of 0 the penalty is replaced by its tangent. That lies above it, so this
    step always succeeds.
    """
    x, delta, upper = active.x, active.delta, active.upper
    for i in range(k):
        slope, bend = derivatives(penalty, active.lam[i], abs(x[i]))
        assign(upper[i], active.gram[i, :k])
        upper[i, i] += curvature * bend + RIDGE * k
        upper[i, k] = active.corr[i] - np.copysign(slope, x[i])
    if not _solve(upper, k, delta):
        return False
    length, crossing = 1.0, -1
    for i in range(k):
        if (x[i] + length * delta[i]) * x[i] < 0:
            length, crossing = -x[i] / delta[i], i
    for i in range(k):
        delta[i] = -x[i] if i == crossing else length * delta[i]
    effect = active.effect[: k + -k % WIDTH]
    effect[:] = 0.0
    subtract_rows(effect, active.gram, delta, k)
    if curvature and _rise(active, k, penalty) > 0:
        return False
    for i in range(k):
        x[i] += delta[i]
        active.corr[i] += effect[i]
    return True


@part
def _rise(active: Active, k: int, penalty: Penalty) -> float:
    """By how much more than rounding the step in `delta` would raise the objective."""
    rise = 0.0
    for i in range(k):
        x, delta, lam = active.x[i], active.delta[i], active.lam[i]
        rise += value(penalty, lam, abs(x + delta)) - value(penalty, lam, abs(x)) * (1 + 4 * EPS)
        rise -= delta * (active.corr[i] + active.effect[i] / 2)
    return rise


@part
def _solve(upper: Floats, k: int, out: Floats) -> bool:
    """Solve the k equations in `upper`, whose right side is column k, if positive definite."""
    stride = upper.shape[1]
    for i in range(k):
        first = i - i % WIDTH
        for at in range(first, k + 1, WIDTH):
            row = load(upper, i * stride + at)
            for p in range(i):
                row = fma(splat(-upper[p, i]), load(upper, p * stride + at), row)
            store(upper, i * stride + at, row)
        if not upper[i, i] > 0:
            return False
        shrunk = splat(1 / np.sqrt(upper[i, i]))
        for at in range(first, k + 1, WIDTH):
            store(upper, i * stride + at, load(upper, i * stride + at) * shrunk)
    for i in range(k - 1, -1, -1):
        rest = upper[i, k]
        for j in range(k - 1, i, -1):
            rest -= upper[i, j] * out[j]
        out[i] = rest / upper[i, i]
    return True
