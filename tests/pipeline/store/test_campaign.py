"""Two rounds of the fault campaign. Each asserts as it goes."""

import pytest
from faults.campaign import play, unbroken_run

from sparsesweep.pipeline.store import folder


@pytest.fixture(scope="module")
def widest():
    return unbroken_run()


@pytest.mark.parametrize("seed", range(2))
def test_random_faults_end_in_the_unbroken_store(widest, seed, monkeypatch):
    monkeypatch.setattr(folder, "PAUSES", (0, 0, 0))
    assert play(seed, widest).total() > 0
