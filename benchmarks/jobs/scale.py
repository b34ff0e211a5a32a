"""What the driver costs: planning a huge sweep, recognising a finished one, and feeding workers."""

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Iterator
from unittest import mock

import numpy as np
import psutil
from distributed import Client
from ruamel.yaml import YAML

from benchmarks.harness import PROGRAM, Row, seconds
from benchmarks.jobs.sweeps import CORES, MILLION, Scratch
from sparsesweep.pipeline import load_spec
from sparsesweep.pipeline.api import sweep
from sparsesweep.pipeline.cluster.connect import connect
from sparsesweep.pipeline.execution import plan
from sparsesweep.pipeline.execution.driver import describe_run
from sparsesweep.pipeline.execution.local import Resources
from sparsesweep.pipeline.execution.progress import Tally
from sparsesweep.pipeline.store.store import Store

S_HAT = MILLION | {"metrics": ["s_hat"]}
MANY_POINTS = {"epsilon": {"start": 0.001, "stop": 1, "num": 1000}}
WORKERS = 1000
SLEEPER = """
import os, pathlib, time

def solve(A, y, s):
    start = time.time()
    time.sleep(0.5)
    with pathlib.Path(__file__).with_name("calls").open("a") as log:
        print(os.getpid(), start, time.time(), file=log)
    return A[0]
"""


def start_rows(scratch: Scratch, shape: str, spec: dict) -> Iterator[Row]:
    """The first chunk is stored a little after the first block starts, so this errs high."""
    status = scratch.clear() / "status"
    YAML(typ="safe").dump(spec, scratch.spec)
    start, first, peak = time.perf_counter(), None, 0
    with psutil.Popen([PROGRAM, "run", scratch.spec], stderr=subprocess.DEVNULL) as driver:
        while first is None or time.perf_counter() - start < first + 3:
            assert driver.poll() is None
            peak = max(peak, driver.memory_info().rss)
            if first is None and any(status.glob("c.*")):
                first = time.perf_counter() - start
            time.sleep(0.02)
        driver.terminate()
    yield Row(f"10⁸ paths, {shape}: from the shell to the first stored chunk", first, "s", 5)
    yield Row(f"10⁸ paths, {shape}: the driver's memory, with its threads", peak / 1e6, "MB", 500)


def finished_row(scratch: Scratch, shape: str, spec: dict) -> Row:
    scratch.command(spec)
    again = [PROGRAM, "run", scratch.spec]
    took, ended = seconds(lambda: subprocess.run(again, capture_output=True, check=True))
    assert b": 0 trials to compute, 1,000,000 already stored" in ended.stderr
    return Row(f"a finished million paths, {shape}: `run` again", took, "s", 3)


def on_cluster(scratch: Scratch, client: Client, spec: dict) -> tuple[float, float, Tally]:
    """The wall time, the CPU time of the driver and its scheduler, and the tally."""
    store, resolved = scratch.clear(), load_spec(spec)
    resources = Resources(lambda: contextlib.nullcontext(client), progress=False)
    start = time.process_time()
    took, (_, tally) = seconds(lambda: sweep(resolved, store, resources))
    return took, time.process_time() - start, tally


def feeding_rows(scratch: Scratch, client: Client) -> Iterator[Row]:
    """The driver's cost is one for each block, and one for each request in a block."""
    with mock.patch.multiple(plan, BLOCK_SECONDS=1e-9, SECONDS_A_WORKER=0):
        _, cpu, tally = on_cluster(scratch, client, S_HAT | {"seeds": 10})
    assert tally.blocks == 1000
    a_block = cpu / tally.blocks
    job = f"driver and scheduler, for a block (feeds {1 / a_block:,.0f} workers with 1 s blocks)"
    yield Row(job, a_block, "s", plan.SECONDS_A_WORKER)

    _, _, tally = on_cluster(scratch, client, S_HAT)
    spec = load_spec(S_HAT | {"seeds": 10**6})
    store = Store(scratch.clear(), spec)
    huge = plan.Plan(describe_run(store, spec, None).experiment, store.missing(), 1, {})
    cutting = seconds(lambda: list(iter(lambda: huge.take(WORKERS), None)))[0]
    working = spec.grid.box.trials * tally.working / tally.done
    load = a_block / plan.SECONDS_A_WORKER + cutting / (working / WORKERS)
    job = f"from that, the load on the driver's core with {WORKERS:,} workers and longer blocks"
    yield Row(job, 100 * load, "%", 100)


def sleepers_row(scratch: Scratch, workers: int, *options: str) -> Row:
    """From when the last process makes its first call, until the last call ends."""
    log = scratch.spec.with_name("calls")
    log.write_text("")
    scratch.spec.with_name("sleeper.py").write_text(SLEEPER)
    spec = {"design": "gaussian", "n": 20, "d": 10, "s_star": 2, "s": 2, "seeds": 100 * workers}
    scratch.command(spec | {"solvers": [{"call": "sleeper.py:solve"}]}, *options)
    pids, starts, ends = np.loadtxt(log, unpack=True)
    _, firsts = np.unique(pids, return_index=True)
    assert len(firsts) == workers
    since = starts[firsts].max()
    busy = np.sum(ends.clip(since) - starts.clip(since)) / (workers * (ends.max() - since))
    job = f"idle time of {workers} processes on a plug-in that sleeps 0.5 s, `{' '.join(options)}`"
    return Row(job, 100 * (1 - busy), "%", 10)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Scratch(folder)
        scratch.command(S_HAT | {"seeds": 1})  # compiles
        yield from start_rows(scratch, "100 points", S_HAT | {"seeds": 10**6})
        wide = S_HAT | MANY_POINTS | {"sigma2": list(range(100)), "seeds": 1000}
        yield from start_rows(scratch, "100,000 points", wide)
        yield finished_row(scratch, "100 points", S_HAT)
        yield finished_row(scratch, "2,000 points", S_HAT | MANY_POINTS | {"seeds": 500})
        yield sleepers_row(scratch, 32, "--workers", "32")
        with connect("processes") as client:
            client.wait_for_workers(CORES)
            spec = MILLION | {"seeds": 2000}
            on_cluster(scratch, client, spec)  # each worker loads its kernels
            yield from feeding_rows(scratch, client)
            scratch.tally(spec | {"seeds": 1}, CORES)
            rounds = [
                (on_cluster(scratch, client, spec)[0], scratch.tally(spec, CORES)[0])
                for _ in range(2)
            ]
        theirs, local = map(min, zip(*rounds, strict=True))
        yield Row("200,000 paths on a running cluster", theirs, "s", 0.9, "local threads", local)
