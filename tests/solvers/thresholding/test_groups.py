import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain_thresholding import decoy_design, random_design

from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.thresholding.groups import find_groups


@pytest.mark.parametrize(("epsilon", "groups"), [(0, 2), (0.3, 2), (0.9, 2), (1, 1)])
def test_shuffled_decoys_are_found(epsilon, groups):
    rng = np.random.default_rng(0)
    A = rng.permutation(decoy_design(rng, 200, 43, 10, epsilon)[0], axis=1)
    rows = find_groups(Matrix(A))[:, :43]
    assert len(rows) == 1 + 2 * groups
    assert_allclose(np.diag(rows[0]) + rows[1::2].T @ rows[2::2], A.T @ A, atol=1e-14)


def test_near_enough_is_not_a_group():
    rng = np.random.default_rng(1)
    A = decoy_design(rng, 200, 43, 10, 0.5)[0]
    assert find_groups(Matrix(A + 1e-11 * random_design(rng, 200, 43))).size == 0
