"""A long block is computed and stored in batches."""

import tracemalloc

import pytest
import xarray as xr
from faults.invented import running
from sweeps import SMALL, sweep

from sparsesweep.pipeline import open_sweep
from sparsesweep.pipeline.execution import block
from sparsesweep.pipeline.execution.driver import describe_run
from sparsesweep.pipeline.execution.runner import Watch

SPEC = SMALL | {"sigma2": [0, 1], "solvers": ["omp", "ols"], "fixed_matrix": True}


class Recorder(Watch):
    def __init__(self, most):
        super().__init__(bytearray(Watch.SIZE))
        self.calls, self.most = [], most

    def __call__(self, request, seed, role):
        self.calls.append((request, seed))
        return request < self.most


def compute(store, seeds, each, most=10**9):
    """One block, with a request for `each` seeds at a time."""
    with running(store, SPEC, seeds=seeds, seeds_per_chunk=each) as (held, missing):
        requests = [
            request._replace(seeds=range(first, first + each))
            for request in missing
            for first in range(0, seeds, each)
        ]
        experiment, watch = describe_run(held, None, None).experiment, Recorder(most)
        whole = block.Block(requests, seconds=1e6, memory=0, matrix=())
        tracemalloc.start()
        report = block.run_block(whole, held.writer(), experiment, watch)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return requests, watch.calls, report, peak


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(block, "BATCH_BYTES", 1)


def test_batches_change_no_result_and_name_each_trial_by_its_place(tmp_path, small_batches):
    requests, calls, report, _ = compute(tmp_path / "batches", seeds=6, each=2)
    assert (report.done, report.left) == (24, [])
    assert {request for request, _ in calls} == {*range(len(requests))}
    assert all(seed in requests[request].seeds for request, seed in calls)
    expected = sweep(tmp_path / "plain", SPEC)
    xr.testing.assert_equal(open_sweep(tmp_path / "batches").compute(), expected)


def test_a_block_that_is_stopped_hands_back_its_later_batches(tmp_path, small_batches):
    requests, _, report, _ = compute(tmp_path, seeds=6, each=2, most=5)
    assert (report.done, report.left) == (10, requests[5:])


def test_ten_times_the_trials_take_no_more_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(block, "BATCH_BYTES", 200_000)
    sizes = enumerate([1000, 1000, 10_000])  # the first loads the kernels
    peaks = [compute(tmp_path / str(k), seeds, each=500)[-1] for k, seeds in sizes]
    assert peaks[2] < 1.5 * peaks[1]
