"""Every kind of A acts as its dense form does, and a faulty one is refused."""

import numpy as np
import pylops
import pytest
import scipy.fft
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from sparsesweep.solvers import InputError, PartialDCT, PartialFourier, omp
from sparsesweep.solvers.operators import Operator, checked_matrix, column_norms, dense

ROWS = [5, 0, 8, 3, 11]
RNG = np.random.default_rng(0)
REAL = RNG.standard_normal((5, 12)) * (RNG.random((5, 12)) < 0.4)
COMPLEX = REAL + 1j * REAL[::-1]


def dct(d):
    return scipy.fft.dct(np.eye(d), axis=0, norm="ortho") * d**0.5


KINDS = {
    "array": (COMPLEX, COMPLEX),
    "sparse": (scipy.sparse.csr_matrix(REAL), REAL),
    "complex sparse": (scipy.sparse.coo_array(COMPLEX), COMPLEX),
    "scipy": (aslinearoperator(COMPLEX), COMPLEX),
    "vectors only": (LinearOperator((5, 12), lambda x: x @ REAL.T, lambda r: r @ REAL), REAL),
    "pylops": (
        pylops.Restriction(12, ROWS) @ pylops.signalprocessing.DCT(12),
        dct(12)[ROWS] / 12**0.5,
    ),
    "dct": (PartialDCT(16, ROWS), dct(16)[ROWS]),
    "dct with a zero column": (PartialDCT(13, [1, 5]), dct(13)[[1, 5]]),
    "fourier": (PartialFourier(12, ROWS), scipy.fft.fft(np.eye(12))[ROWS]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_products_and_columns_are_those_of_the_dense_form(kind):
    given, matrix = KINDS[kind]
    A, rng = checked_matrix(given), np.random.default_rng(1)
    assert_allclose(dense(A), matrix, atol=1e-14)
    norms = np.linalg.norm(matrix, axis=0)
    norms[norms < 1e-14] = 0
    if kind not in ("scipy", "vectors only", "pylops"):
        assert_allclose(column_norms(A), norms, rtol=1e-13)
    working, unit = Operator(A, norms), matrix / np.where(norms, norms, 1)
    r, x = (rng.standard_normal((2, 3, size, 2)) @ [1, 1j] for size in A.shape)
    for part in np.real, np.asarray:
        assert_allclose(working.forward(part(x)), part(x) @ unit.T, atol=1e-13)
        assert_allclose(working.adjoint(part(r)), part(r) @ unit.conj(), atol=1e-13)
    index = np.array([[3, 1], [1, 7]])
    assert_allclose(working.columns(index), unit.T[index], atol=1e-14)


@pytest.mark.parametrize("kind", ["dct", "fourier"])
def test_a_transform_is_a_linear_operator_with_known_inner_products(kind):
    A, matrix = KINDS[kind]
    every = np.arange(A.shape[1])
    assert_allclose(A.inner_products(every[:, None], every), matrix.conj().T @ matrix, atol=1e-13)
    assert_allclose(A.H @ (A @ every), matrix.conj().T @ matrix @ every, atol=1e-11)
    assert_allclose(A.T @ np.eye(5), matrix.T, atol=1e-13)


def test_a_bare_operator_has_equal_column_norms():
    A = np.random.default_rng(0).choice([-3.0, 3.0], (100, 400))
    assert_allclose(column_norms(aslinearoperator(A)), 30, rtol=1e-14)
    A[:, ::2] = 0
    assert_allclose(column_norms(aslinearoperator(A)), 30 / 2**0.5, rtol=0.1)


REAL_PART = LinearOperator((12, 12), np.real, np.real, dtype=complex)


def bare(matrix, back, dtype=None):
    return LinearOperator(matrix.shape, lambda x: matrix @ x, back, dtype=dtype)


@pytest.mark.parametrize(
    ("A", "options", "cause"),
    [
        (bare(COMPLEX, lambda r: r @ COMPLEX), {}, "wrong adjoint"),
        (bare(REAL, lambda r: 1.0001 * r @ REAL), {}, "wrong adjoint"),
        (bare(COMPLEX, lambda r: r @ COMPLEX.conj()) @ REAL_PART, {}, "only over the real"),
        (bare(REAL, None), {}, "needs a matvec and an rmatvec"),
        (bare(REAL, lambda r: r), {}, "fit its shape"),
        (bare(COMPLEX, lambda r: r @ COMPLEX.conj(), float), {}, "dtype is real"),
        (bare(REAL, lambda r: r @ REAL * np.nan), {}, "NaN"),
        (scipy.sparse.diags_array([1, 1, np.inf, 1, 1]), {}, r"inf at index \(2, 2\)"),
        (aslinearoperator(REAL), {"column_norms": [1, 2]}, "each of 12 columns"),
        (aslinearoperator(REAL), {"column_norms": -1}, "negative"),
        (REAL, {"column_norms": 1}, "only for a LinearOperator"),
    ],
)
def test_a_faulty_operator_is_refused(A, options, cause):
    with pytest.raises(InputError, match=cause):
        omp(A, np.ones(5), 1, **options)


@pytest.mark.parametrize("rows", [[1, 1], [-1], [8], [], [0.5], [True, False]], ids=str)
def test_bad_rows_are_refused(rows):
    with pytest.raises(InputError, match="rows must"):
        PartialDCT(8, rows)
