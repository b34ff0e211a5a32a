"""A shared Gram matrix: right, and the same to the bit however it came to be formed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sparsesweep.solvers.greedy.dictionary import Dictionary, gram_rows
from sparsesweep.solvers.linalg.columns import form_rows
from sparsesweep.solvers.linalg.jit import step
from sparsesweep.solvers.linalg.products import RunningGram
from sparsesweep.solvers.problem import Matrix


@step
def form(columns, index):
    form_rows(columns, index)


@step
def greedy_rows(atoms, group, vectors, out):
    gram_rows(atoms, group, vectors, out)


@pytest.mark.parametrize("d", [1, 3, 8, 13, 36, 64, 103])
@pytest.mark.parametrize("normalize", [True, False])
def test_every_route_gives_the_same_bits(d, normalize):
    rng, sums = np.random.default_rng(d), RunningGram()
    A = rng.standard_normal((150, d)) * rng.uniform(0.1, 10, d)
    A[:, d // 2] *= d < 13
    for n in 1, 7, 40, 40, 105, 33, 150:
        grown, whole, lazy = (
            Matrix(A[:n], normalize=normalize, sums=each)
            for each in (sums, RunningGram(), RunningGram())
        )
        working = A[:n] * whole.scale
        expected = np.pad(working.T @ working, [(0, 0), (0, -d % 8)])
        assert_allclose(whole.gram, expected, rtol=0, atol=1e-14 * expected.max())
        assert_array_equal(grown.gram, whole.gram)

        columns, index = lazy.columns(0, lazily=True), rng.integers(d, size=n % 11)
        columns.gram[:] = np.nan
        form(columns, index)
        assert_array_equal(columns.gram[index], whole.gram[index])
        assert_array_equal(columns.gram[~columns.missing], whole.gram[~columns.missing])
        assert np.count_nonzero(~columns.missing) <= len(index) + 1

        if normalize:
            group, rows = rng.integers(d, size=4), np.empty((4, d))
            greedy_rows(Dictionary.of(lazy, 0), group, np.empty((4, n)), rows)
            rows[range(4), group] = whole.diag[group]
            assert_array_equal(rows, whole.gram[group, :d])


def test_a_small_job_forms_no_whole_gram_matrix_but_many_do():
    A, sums = np.random.default_rng(0).standard_normal((100, 300)), RunningGram()
    matrix = Matrix(A[:50], sums=sums)
    assert matrix.columns(10, lazily=True).missing.all()
    assert matrix.columns(10, lazily=True).missing.all()
    assert matrix.columns(10, lazily=True).missing.size == 0
    assert matrix.columns(10).gram.size == 0  # as if it were the only job
    assert Matrix(A, sums=sums).columns(10, lazily=True).missing.size == 0
