"""What all direct calls share: pieces, threads, checks, and the matrix's derived values."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from sparsesweep.solvers import InputError, fastcan, omp
from sparsesweep.solvers.api import find_solver, solver
from sparsesweep.solvers.problem import Matrix


def test_a_large_batch_is_solved_in_pieces_on_threads_with_the_same_result(monkeypatch):
    rng, seen = np.random.default_rng(0), []
    A, y = rng.standard_normal((30, 20)), rng.standard_normal((30, 700))

    @solver(cost=lambda *_: 1e-3)
    def watched(batch, levels):
        seen.append((len(batch), threading.current_thread() is threading.main_thread()))
        return omp.solve(batch, levels)

    fits = []
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        fits.append(watched(A, y, 5))
    assert max(size for size, _ in seen) < 700
    assert [on_main for _, on_main in seen] == [True] * 3 + [False] * 3
    assert_array_equal(fits[0].coef, fits[1].coef)
    for t in (0, 256, 699):
        alone = omp(A, y[:, t], 5)
        assert_allclose(fits[1].coef[:, t], alone.coef)
        assert_array_equal(fits[1].support[t], alone.support)


def test_each_right_hand_side_has_its_own_scale():
    A, scales = np.array([[1.0, 0], [0, 1], [1, 1]]), np.array([1e-250, 1, 1e250])
    y = np.outer(A @ [1, 2], scales)
    assert_allclose(omp(A, y, 2).coef, np.outer([1, 2], scales))
    fit = fastcan(A * 1e-40, y + 5 * scales, 2)
    assert_allclose(fit.coef, np.outer([1e40, 2e40], scales))
    assert_allclose(fit.intercept, 5 * scales)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fastcan(scipy.sparse.eye_array(2), [1, 1], 1), "support sparse.*use .*omp"),
        (lambda: omp(np.ma.masked_equal(np.eye(2), 0), [1, 1], 1), "masked"),
        (lambda: omp([["a"]], [1], 1), "not an array of numbers"),
        (lambda: omp([[1, 2], [3]], [1, 1], 1), "not an array of numbers"),
        (lambda: omp(np.empty((0, 2)), [], 1), r"shape \(0, 2\)"),
        (lambda: omp(np.eye(2), np.ones((2, 1, 1)), 1), r"shape \(2, 1, 1\)"),
        (lambda: omp(np.eye(2), [1, 1], True), "integer"),
        (lambda: omp.path(np.eye(2), [1, 1], []), "one value of s or more"),
        (lambda: omp.path(np.eye(2), [1, 1], 2), "one value of s or more"),
        (lambda: omp(np.eye(2), [1, 1], 1, normalise=False), "did you mean 'normalize'"),
        (lambda: omp([[1e-200]], [1], 1, normalize=False), "column norms"),
        (lambda: omp([[1e-200]], [1e200], 1), "cannot hold x"),
        (lambda: omp([[1e200]], [1e-200], 1), "cannot hold x"),
        (lambda: find_solver("opm"), "did you mean 'omp'"),
    ],
)
def test_bad_calls_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_matrix_derives_each_value_once_and_can_be_pickled():
    matrix = Matrix(np.random.default_rng(0).standard_normal((300, 203)), reused=True)
    assert matrix.columns(0).gram.size == 0
    with ThreadPoolExecutor(4) as pool:
        grams = list(pool.map(lambda _: matrix.gram, range(8)))
    assert all(gram is grams[0] for gram in grams)
    unit = matrix.A / np.linalg.norm(matrix.A, axis=0)
    assert_allclose(grams[0], np.pad(unit.T @ unit, [(0, 0), (0, 5)]), atol=1e-14)
    assert_array_equal(pickle.loads(pickle.dumps(matrix)).columns(1).gram, grams[0])
