"""A few rounds of the fault campaign. Each asserts as it goes."""

import pytest
from faults.campaign import play, unbroken_run


@pytest.fixture(scope="module")
def widest():
    return unbroken_run()


@pytest.mark.parametrize("seed", range(4))
def test_random_faults_end_in_the_unbroken_store(widest, seed):
    assert play(seed, widest).total() > 0
