"""Fixtures for the tests of stores and clusters."""

from types import SimpleNamespace

import pytest

from faults.bench import Bench, files
from faults.children import scheduler
from sparsesweep.pipeline import run


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The bench's sweep, run on one thread: its data, its files, and each seed's trial."""
    bench = Bench(tmp_path_factory.mktemp("unbroken"))
    data = run(bench.spec, bench.store, workers=1, progress=False).compute()
    assert len(set(bench.calls)) == len(bench.calls) == 20
    return SimpleNamespace(data=data, files=files(bench.store), trials=bench.calls)


@pytest.fixture
def cluster():
    """A running scheduler with no workers. It gives up on a task at the first worker's death."""
    with scheduler(allowed_failures=0) as running:
        yield running
