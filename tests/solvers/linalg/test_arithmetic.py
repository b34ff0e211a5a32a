"""The SIMD lanes, and the routines built on them, against NumPy. Nothing checks their bounds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sparsesweep.solvers.linalg import lanes
from sparsesweep.solvers.linalg.cholesky import solve_definite
from sparsesweep.solvers.linalg.jit import step
from sparsesweep.solvers.linalg.lanes import WIDTH, load, padded, store
from sparsesweep.solvers.linalg.vectors import add_rows, axpy, clear, copy, dot, scale, zero_rows


@step
def every_operation(values, out):
    a, b, c = load(values, 0), load(values, WIDTH), load(values, 2 * WIDTH)
    lanes.prefetch(values, 10**9)
    results = (
        a + b, a - b, a * b, a / b, lanes.fma(a, b, c), lanes.absolute(a),
        lanes.maximum(a, b), lanes.minimum(a, b), lanes.where_at_least(a, b, c, a),
        lanes.splat(lanes.total(c)), lanes.splat(lanes.largest(c)), lanes.splat(lanes.smallest(c)),
        lanes.sqrt(a), lanes.splat(lanes.bits_at_least(a, b)),
    )  # fmt: skip
    for row in range(len(results)):
        store(out, row * WIDTH, results[row])


@pytest.mark.parametrize("turn", range(WIDTH))
def test_every_operation_in_every_lane(turn):
    # Each result is exact, whether or not the processor fuses a·b + c.
    a, b, c = values = np.roll(
        [
            [1.5, -2, 3, np.nan, 4, -np.inf, 0, 7],
            [0.5, -2, 8, 1, np.nan, 2, 0, 0],
            [3, -9, 1, 20, 0.25, 6, -1, 2],
        ],
        turn,
        axis=1,
    )
    out = np.empty((14, WIDTH))
    every_operation(values, out)
    with np.errstate(all="ignore"):
        arithmetic = [a + b, a - b, a * b, a / b, a * b + c, abs(a)]
        assert_array_equal(out[12], np.sqrt(a))
    assert_array_equal(out[13], (a >= b) @ 2 ** np.arange(WIDTH))
    choices = [np.where(a > b, a, b), np.where(a < b, a, b), np.where(a >= b, c, a)]
    assert_array_equal(out[:9], arithmetic + choices)
    assert_array_equal(out[9:12].T, [[c.sum(), c.max(), c.min()]] * WIDTH)


@step
def move(source, start, target, at):
    store(target, at, load(source, start))


def test_loads_and_stores_touch_eight_entries_at_any_flat_offset():
    source = np.arange(1.0, 25).reshape(4, 6)
    for start, at in np.ndindex(17, 9):
        target = np.zeros(3 * WIDTH)
        move(source, start, target[3:], at)
        expected = np.pad(source.ravel()[start : start + WIDTH], (3 + at, 13 - at))
        assert_array_equal(target, expected)


@step
def every_routine(x, y, weights, rows, flat, index, out):
    n = len(x)
    axpy(3.0, x, y, out[0, :n])
    scale(3.0, x, out[1, :n])
    clear(out[2, :n])
    copy(x, out[3])
    add_rows(2.0, weights, rows, None, out[4, :n])
    add_rows(-1.0, weights, flat, index, out[5, : rows.shape[1]])
    return dot(x, y)


@pytest.mark.parametrize("n", [0, 1, 7, 8, 9, 16, 29])
def test_vector_routines_write_no_further_than_they_say(n):
    rng, width = np.random.default_rng(n), padded(n)
    x, y = rng.standard_normal((2, width))
    for count in range(10):
        rows, weights = rng.standard_normal((9, width)), rng.standard_normal(count)
        index, out = rng.integers(9, size=count), np.ones((6, width + WIDTH))
        inner = every_routine(x[:n], y[:n], weights, rows, rows.ravel(), index, out)
        assert inner == pytest.approx(x[:n] @ y[:n], abs=1e-14)
        copied, sums = np.r_[x[:n], np.ones(width - n)], 1 + 2 * weights @ rows[:count]
        expected = [3 * x + y, 3 * x, 0 * x, copied, sums, 1 - weights @ rows[index]]
        assert_allclose(out[:, :width], expected, atol=1e-14)
        assert (out[:, width:] == 1).all()


@step
def solve(upper, k, out):
    return solve_definite(upper, k, out)


@pytest.mark.parametrize("k", [1, 2, 7, 8, 9, 31])
def test_cholesky_solves_a_definite_system_and_refuses_another(k):
    rng = np.random.default_rng(k)
    B, b, x = rng.standard_normal((3 * k, k)), rng.standard_normal(k), np.empty(k)
    M, upper = B.T @ B, zero_rows(k, k + 1)
    upper[:, : k + 1] = np.c_[M, b]
    assert solve(upper, k, x)
    assert_allclose(x, np.linalg.solve(M, b), atol=1e-13)
    upper[:, :k] = M - 1.01 * np.linalg.eigvalsh(M)[0] * np.eye(k)
    assert not solve(upper, k, x)
