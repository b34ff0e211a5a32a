import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sparsesweep.pipeline.problems.streams import Stream, generator
from sparsesweep.pipeline.problems.ziggurat import normals


@pytest.mark.parametrize("seed", range(5))
def test_the_numbers_and_the_state_left_are_numpys(seed):
    ours, numpys = (generator(7, Stream.MATRIX, seed) for _ in range(2))
    for shape in (3, 5), (1024,), (33, 47), (1000, 1000):
        expected = numpys.standard_normal(shape)
        assert_array_equal(normals(ours, shape), expected)
        # This leaves half a word in the generator, which must outlive the next draw.
        assert ours.integers(9, dtype=np.uint32) == numpys.integers(9, dtype=np.uint32)
    assert np.count_nonzero(np.abs(expected) > 3.66) > 100, "the tail was hardly met"
