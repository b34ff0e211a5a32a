"""Cutting work into blocks. The timings are made up, so nothing here depends on the machine."""

from collections import Counter

import numpy as np
import pytest
from sweeps import SMALL

from sparsesweep.pipeline import load_spec
from sparsesweep.pipeline.execution.block import Report
from sparsesweep.pipeline.execution.driver import describe_run
from sparsesweep.pipeline.execution.plan import Plan
from sparsesweep.pipeline.store.store import Store

MINE = {"label": "mine", "call": lambda A, y, s: A[0]}


def planned(tmp_path, calls=(), stride=1, **changes):
    spec = load_spec(SMALL | changes)
    store = Store(tmp_path / "s", spec)
    experiment = describe_run(store, spec, None).experiment
    return Plan(experiment, store.missing(), stride, dict(calls)), store.grid.box


def trials(requests):
    return [(r.solver, *r.point.values(), seed) for r in requests for seed in r.seeds]


@pytest.mark.parametrize("seed", range(12))
def test_every_trial_is_handed_out_once_whatever_is_measured_or_handed_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    plan, box = planned(
        tmp_path,
        {"mine": 10 ** rng.uniform(-5, 0)},
        int(rng.choice([1, 7, 64])),
        solvers=["omp", "iht", MINE],
        s_star=[3, 5, 40],  # the last is skipped
        sigma2=[0, 1],
        seeds=int(rng.integers(1, 150)),
        fixed_matrix=bool(seed % 2),
    )
    ended = Counter()
    while block := plan.take(int(rng.integers(1, 9))):
        cut = rng.integers(len(block.requests) + 1) if rng.random() < 0.3 else None
        report = Report(left=[] if cut is None else block.requests[cut:])
        ended.update(trials(block.requests[:cut]))
        report.modelled[solver := block.requests[0].solver] = 1e-4
        report.computing[solver] = 10 ** rng.uniform(-4, 0)
        plan.learn(report)
    assert (len(ended), set(ended.values())) == (box.trials, {1})


def test_forty_slow_calls_are_shared_by_eight_workers_and_hold_up_no_fast_solver(tmp_path):
    plan, _ = planned(tmp_path, {"mine": 0.5}, 1000, solvers=[MINE, "omp"], seeds=40, s=3)
    blocks = list(iter(lambda: plan.take(8), None))
    solvers = [{request.solver for request in block.requests} for block in blocks]
    assert all(names == {"mine"} for names in solvers[3:])
    slow = [block.trials for block, names in zip(blocks, solvers, strict=True) if "mine" in names]
    assert (sum(slow), max(slow)) in [(40, 1), (40, 2)]


def test_all_that_shares_a_fresh_matrix_travels_together(tmp_path):
    axes = {"n": [100, 200], "d": 400, "s_star": [5, 10], "sigma2": [0, 1], "seeds": 10_000}
    plan, box = planned(tmp_path, solvers=["omp", "ols"], **axes)
    seeds = Counter(trial[-1] for trial in trials(plan.take(2).requests))
    assert set(seeds.values()) == {box.trials // box.seeds}


def test_a_fixed_matrix_is_cut_at_whole_chunks(tmp_path):
    plan, _ = planned(tmp_path, stride=500, fixed_matrix=True, seeds=10**7)
    requests = [request for _ in range(5) for request in plan.take(2).requests]
    assert {(r.seeds.start % 500, r.seeds.stop % 500) for r in requests} == {(0, 0)}
