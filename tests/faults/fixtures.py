"""Fixtures for the tests of stores and clusters."""

from types import SimpleNamespace

import pytest
import xarray as xr

from faults.bench import Bench
from faults.children import scheduler
from sparsesweep.pipeline import open_sweep, run, verify


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The bench's sweep, run on one thread: its data, and each seed's trial.

    `matches(store)` asserts that a store has the same results, all sound and in their chunks.
    """
    bench = Bench(tmp_path_factory.mktemp("unbroken"))
    data = run(bench.spec, bench.store, workers=1, progress=False).compute()
    trials = list(dict.fromkeys(bench.calls))  # the run's checks repeat the first
    assert len(trials) == 20
    whole, shown = xr.open_zarr(bench.store, chunks=None), ["status", "l2_error"]
    stored, plain = [*whole.data_vars], whole[shown].load()

    def matches(store):
        xr.testing.assert_equal(open_sweep(store)[stored].compute(scheduler="sync"), data[stored])
        xr.testing.assert_equal(xr.open_zarr(store, chunks=None)[shown], plain)
        assert not verify(store)
        return True

    return SimpleNamespace(data=data, trials=trials, matches=matches)


@pytest.fixture
def cluster():
    """A running scheduler with no workers. It gives up on a task at the first worker's death."""
    with scheduler(allowed_failures=0) as running:
        yield running
