import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain_thresholding import decoy_design, random_design

from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.thresholding.gram import find_groups


@pytest.mark.parametrize("s_star", [1, 10, 42])
@pytest.mark.parametrize("epsilon", [0, 0.3, 0.9, 1])
def test_shuffled_decoys_are_found(epsilon, s_star):
    rng = np.random.default_rng(0)
    A = rng.permutation(decoy_design(rng, 200, 43, s_star, epsilon)[0], axis=1)
    groups = find_groups(Matrix(A))
    entries = np.array(
        [[groups.within_second, groups.between], [groups.between, groups.within_first]]
    )
    group = groups.in_first[:43].astype(int)
    gram = entries[np.ix_(group, group)]
    np.fill_diagonal(gram, groups.diagonal)
    assert_allclose(gram, A.T @ A, atol=1e-14)


def test_near_enough_is_not_a_group():
    rng = np.random.default_rng(1)
    A = decoy_design(rng, 200, 43, 10, 0.5)[0]
    assert find_groups(Matrix(A + 1e-11 * random_design(rng, 200, 43))).in_first.size == 0
