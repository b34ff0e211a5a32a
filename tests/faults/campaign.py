"""A seeded campaign of kills, pauses, failures and extensions at random moments.

After every run, each trial that the store calls done must equal an unbroken run's, and none may
have been lost. From tests/, `python -m faults.campaign ROUNDS [FIRST_SEED]` counts the faults.
"""

import contextlib
import random
import resource
import signal
import sys
import tempfile
import time
from collections import Counter

import psutil
import xarray as xr

from faults.bench import SCRIPTED, Bench
from faults.children import scheduler, wait_until
from sparsesweep.pipeline import open_sweep, run, survey, verify
from sparsesweep.pipeline.model.status import Status

START = {"n": [12], "sigma2": [0.1], "seeds": 9, "seeds_per_chunk": 4, "metrics": ["l2_error"]}
EXTENSIONS = {"seeds": 15, "n": [10, 12], "sigma2": [0.3, 0.1], "solvers": ["omp", SCRIPTED]}
OF_DRIVER = ["kill -9", "SIGTERM", "Ctrl-C", "pause, with a second driver"]
OF_WORKER = [
    "kill -9 of a worker",
    "worker paused and given up for dead",
    "driver killed, worker paused",
]
SIGNALS = {"kill -9": signal.SIGKILL, "SIGTERM": signal.SIGTERM, "Ctrl-C": signal.SIGINT}


def unbroken_run():
    """The widest sweep's data, and the plug-in's trials."""
    with tempfile.TemporaryDirectory() as folder, Bench(folder) as bench:
        data = run(bench.write_spec(**START | EXTENSIONS), bench.store, progress=False).compute()
        return data, sorted(bench.calls)


class Round:
    """One store, from nothing to the widest sweep. With a `cluster`, it runs on two workers."""

    def __init__(self, seed, bench, cluster, unbroken):
        self.rng, self.bench, self.cluster = random.Random(seed), bench, cluster
        self.expected, self.trials = unbroken
        self.done, self.dealt = xr.zeros_like(self.expected.status, bool), Counter()
        self.workers = [bench.worker(cluster) for _ in range(2)] if cluster else []
        self.paused = []

    def play(self):
        spec = dict(START)
        for key in [None, *self.rng.sample(sorted(EXTENSIONS), len(EXTENSIONS))]:
            spec |= {key: EXTENSIONS[key]} if key else {}
            self.bench.write_spec(**spec)
            self.bench.order("sleep", 0.004)
            failing = self.rng.sample(self.trials, self.rng.choice([0, 0, 15]))
            self.bench.order("raise", *failing)
            self.harm(self.start())
            self.check()
        for order in ("sleep", "raise"):
            self.bench.order(order)
        last = self.start()
        self.wake()
        last.ends_with(0)
        self.check()
        xr.testing.assert_equal(open_sweep(self.bench.store), self.expected)
        assert not verify(self.bench.store)
        return self.dealt

    def start(self):
        where = ("--cluster", self.cluster.scheduler_address) if self.cluster else ("--workers", 2)
        return self.bench.run(*where)

    def harm(self, driver):
        fault = self.rng.choice(OF_DRIVER + (OF_WORKER * 2 if self.cluster else ["writes refused"]))
        extending = self.await_moment(driver)
        self.wake()
        if driver.alive:
            self.deal(fault, driver)
            self.dealt.update([fault, *["(of all these, while extending)"] * extending])
        status = driver.wait()
        if fault == "writes refused":  # those to its log too
            return
        assert status in (0, 1, -9, -15, 130, 143), driver.output
        assert "Traceback" not in driver.output, driver.output
        self.dealt["trials that raise"] += "failed:" in driver.output

    def await_moment(self, driver):
        """Wait for the claim, the commit or a few chunks. Return whether a commit is under way."""
        store, before = self.bench.store, self.bench.chunks_done
        chunks = before + self.rng.randint(1, 4)

        def committing():
            roots = [store / "zarr.json", store / "_sparsesweep/root.json"]
            return len({root.exists() and root.read_bytes() for root in roots}) == 2

        def computing():
            return self.bench.chunks_done >= chunks

        def claimed():
            return store.exists() and any(store.glob("_sparsesweep/claims/*"))

        moment = self.rng.choice([claimed, committing, computing, computing, computing])
        wait_until(lambda: moment() or computing() or not driver.alive, every=0.001)
        time.sleep(self.rng.uniform(0, 0.001 if moment is committing else 0.02))
        return committing()

    def deal(self, fault, driver):
        worker = self.rng.choice(self.workers or [None])
        if fault in SIGNALS:
            driver.send(SIGNALS[fault])
        elif fault == "writes refused":
            with contextlib.suppress(psutil.NoSuchProcess):
                psutil.Process(driver.pid).rlimit(resource.RLIMIT_FSIZE, (8, 8))
        elif fault == "pause, with a second driver":
            driver.send(signal.SIGSTOP)
            if (self.bench.store / "zarr.json").exists() and survey(self.bench.store).holders:
                assert self.start().wait() == 2 or not survey(self.bench.store).holders
            driver.send(signal.SIGCONT)
        else:
            self.lose(worker, pause="paused" in fault)
            if fault.startswith("driver killed"):
                driver.send(signal.SIGKILL)

    def lose(self, worker, *, pause):
        """Take a worker away. A paused one wakes during a later run, and writes late."""
        worker.send(signal.SIGSTOP if pause else signal.SIGKILL)
        self.paused += [worker] * pause
        self.workers[self.workers.index(worker)] = self.bench.worker(self.cluster)
        for address, state in list(self.cluster.scheduler.workers.items()):
            if state.pid == worker.pid:
                forget = self.cluster.scheduler.remove_worker
                self.cluster.sync(forget, address, close=False, stimulus_id="campaign")

    def wake(self):
        while self.paused:
            self.paused.pop().send(signal.SIGCONT)

    def check(self):
        if not (self.bench.store / "zarr.json").exists():
            assert not self.done.any()
            return
        stored = open_sweep(self.bench.store)[["status", "l2_error"]].compute(scheduler="sync")
        stored = stored.reindex_like(self.expected)
        done = stored.status == Status.DONE
        assert (done >= self.done).all(), "a finished trial was lost"
        xr.testing.assert_equal(stored.l2_error, self.expected.l2_error.where(done))
        self.done = done


def play(seed, unbroken):
    """Even seeds run on threads, and odd ones on a cluster that outlives its drivers."""
    with (
        scheduler() if seed % 2 else contextlib.nullcontext() as cluster,
        tempfile.TemporaryDirectory() as folder,
        Bench(folder) as bench,
    ):
        return Round(seed, bench, cluster, unbroken).play()


def main(rounds, first=0):
    unbroken, dealt = unbroken_run(), Counter()
    for seed in range(first, first + rounds):
        print(f"round {seed}", file=sys.stderr, flush=True)
        dealt += play(seed, unbroken)
    print(f"{rounds} rounds ended equal to an unbroken run, after these faults:")
    print(*(f"{count:6} {fault}" for fault, count in sorted(dealt.items())), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
