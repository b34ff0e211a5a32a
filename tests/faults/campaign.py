"""A seeded campaign of kills, pauses and damage, while a store is migrated, extended and edited.

After every run, each trial that the store calls done must equal an unbroken run's, and none may
have been lost. From tests/, `python -m faults.campaign ROUNDS [FIRST_SEED]` counts the faults.
"""

import contextlib
import io
import itertools
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
from collections import Counter

import psutil
import xarray as xr

from faults.bench import SCRIPTED, Bench
from faults.children import command_line, scheduler, wait_until
from faults.invented import unpack_format_1
from sparsesweep.pipeline import drop, open_sweep, run, survey, verify
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.store import folder, store
from sparsesweep.solvers import InputError

OLD = SCRIPTED | {"normalize": False}
NEW = OLD | {"scale": 0.5}
START = {"n": [12], "sigma2": [0.1], "seeds": 9, "seeds_per_chunk": 4, "metrics": ["l2_error"]}
START |= {"solvers": ["ols", OLD]}
EDITS = {
    "more seeds": {"seeds": 15},
    "another n": {"n": [10, 12]},
    "more noise levels": {"sigma2": [0.3, 0.2, 0.1]},
    "a new metric": {"metrics": ["l2_error", "linf_error"]},
}
WIDEST = START | {k: v for edit in EDITS.values() for k, v in edit.items()} | {"n": [10, 12, 14]}
STEPS = [*EDITS, "--redo", "drop", "a purge", "a partial copy"]
OF_DRIVER = ["kill -9", "SIGTERM", "Ctrl-C", "pause, with a second driver"]
OF_WORKER = [
    "kill -9 of a worker",
    "worker paused and given up for dead",
    "driver killed, worker paused",
]
SIGNALS = {"kill -9": signal.SIGKILL, "SIGTERM": signal.SIGTERM, "Ctrl-C": signal.SIGINT}


def unbroken_run():
    """The widest sweep's data before and after the plug-in's edit, and the plug-in's trials."""
    with tempfile.TemporaryDirectory() as name, Bench(name) as bench:
        data = []
        for entry in (OLD, NEW):
            spec = bench.write_spec(**WIDEST | {"solvers": ["ols", entry]})
            ds = run(spec, bench.store, workers=1, progress=False, redo="scripted")
            data.append(ds[["status", *WIDEST["metrics"]]].compute())
        return data, sorted({*bench.calls})


def pausing(arguments, changes):
    """The command line, in a process that folds eagerly and pauses before one change of a file."""
    store.FOLD_SECONDS, folder.PAUSES = 0, (0, 0, 0)
    count, publish, remove = itertools.count(), folder.Folder._publish, folder.Folder.remove

    def step(key):
        if "/heartbeats/" not in key and next(count) == changes:
            os.kill(os.getpid(), signal.SIGSTOP)
        return key

    folder.Folder._publish = lambda self, key, *rest: publish(self, step(key), *rest)
    folder.Folder.remove = lambda self, keys: remove(self, map(step, keys))
    command_line(list(map(str, arguments)), {})


def is_paused(child):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(child.pid).status() == psutil.STATUS_STOPPED


class Round:
    """One store, up to the widest sweep. With a `cluster`, it runs on two workers."""

    def __init__(self, seed, bench, cluster, unbroken):
        self.rng, self.bench, self.cluster = random.Random(seed), bench, cluster
        self.expected, self.trials = unbroken
        self.done, self.dealt = xr.zeros_like(self.expected[0].status, bool), Counter()
        self.workers = [bench.worker(cluster) for _ in range(2)] if cluster else []
        self.paused, self.spec, self.damaged = [], dict(START), False

    def play(self):
        steps = self.rng.sample(STEPS, len(STEPS))
        if self.rng.random() < 0.5:
            released = unpack_format_1(self.bench.folder / "released")
            shutil.move(released / "campaign.zarr", self.bench.store)
            # This only puts its trials in the log of calls.
            whole_chunks = self.bench.write_spec(**START | {"seeds": 12})
            run(whole_chunks, released / "again", workers=1, progress=False)
            self.check()
        for step in ["migration" if self.bench.store.exists() else "creation", *steps]:
            exists = (self.bench.store / "zarr.json").exists()
            if exists and not self.damaged and not (self.bench.folder / "copy").exists():
                shutil.copytree(self.bench.store, self.bench.folder / "copy")
            self.bench.order("sleep", 0.003)
            # A stored trial that raised now would have the solver refused, as one that has changed.
            failing = {*self.rng.sample(self.trials, self.rng.choice([0, 0, 20]))}
            self.bench.order("raise", *failing - {*self.bench.calls})
            self.harm(step, self.prepare(step) if exists else self.run_command())
            self.check()
        self.finish()
        return self.dealt

    def prepare(self, step):
        """Edit the spec or damage the store, and return the command that comes next."""
        self.spec |= EDITS.get(step, {})
        if step == "--redo":
            self.spec["solvers"] = [*self.spec["solvers"][:-1], NEW]
        elif step == "drop":
            self.spec["solvers"] = self.spec["solvers"][-1:]
            self.done.loc["ols"] = False
            if "ols" in survey(self.bench.store).counts:
                return "drop", self.bench.store, "--solver", "ols"
        elif step in ("a purge", "a partial copy"):
            self.purge() if step == "a purge" else self.copy_in_part()
            self.damaged, self.done = True, xr.zeros_like(self.done)
        return self.run_command()

    def purge(self):
        chunks = sorted(self.bench.store.glob("*/c.*"))
        for chunk in self.rng.sample(chunks, len(chunks) // 8):
            chunk.unlink() if self.rng.random() < 0.5 else chunk.write_bytes(b"")

    def copy_in_part(self):
        """An earlier copy is extended in another way, and some of its files are copied back."""
        if (copy := self.bench.folder / "copy").exists():
            self.bench.order("raise")
            run(
                self.bench.write_spec(**START | {"n": [14]}),
                copy,
                workers=1,
                progress=False,
                redo=["scripted"] * self.is_redone(copy),
            )
            for file in sorted(copy.rglob("*")):
                if file.is_file() and self.rng.random() < 0.4:
                    (target := self.bench.store / file.relative_to(copy)).parent.mkdir(
                        exist_ok=True
                    )
                    shutil.copy(file, target)

    def is_redone(self, store):
        return (store / "zarr.json").exists() and "scale" in open_sweep(store).attrs["spec"]

    def run_command(self):
        self.bench.write_spec(**self.spec)
        where = ("--cluster", self.cluster.scheduler_address) if self.cluster else ("--workers", 1)
        redo = (NEW in self.spec["solvers"]) != self.is_redone(self.bench.store)
        if redo:
            self.done.loc["scripted"] = False
        return "run", self.bench.spec, *where, *["--redo", "scripted"] * redo

    def harm(self, step, command):
        """Start a command, and deal a fault at one of its writes or while it computes."""
        fault = self.rng.choice(OF_DRIVER + (OF_WORKER * 2 if self.cluster else ["writes refused"]))
        computing = command[0] == "run" and self.rng.random() < (0.8 if fault in OF_WORKER else 0.3)
        calls = len(self.bench.calls) + self.rng.randint(9, 16) if computing else float("inf")
        changes = self.rng.randrange(self.rng.choice([8, 20, 50]))
        driver = self.bench.fork(pausing, command, None if computing else changes)
        wait_until(
            lambda: is_paused(driver) or len(self.bench.calls) >= calls or not driver.alive,
            every=0.003,
        )
        self.wake()
        if driver.alive:
            self.deal(fault, driver)
            self.dealt.update([fault, f"(of all these, during {step})"])
        status = driver.wait()
        if fault != "writes refused":  # those to its log are too
            assert status in (0, 1, -9, -15, 130, 143), driver.output
            assert "Traceback" not in driver.output, driver.output
            self.dealt["(runs with trials that raise)"] += "failed:" in driver.output

    def deal(self, fault, driver):
        if fault in SIGNALS:
            driver.send(SIGNALS[fault])
        elif fault == "writes refused":
            with contextlib.suppress(psutil.NoSuchProcess):
                psutil.Process(driver.pid).rlimit(resource.RLIMIT_FSIZE, (8, 8))
        elif fault == "pause, with a second driver":
            driver.send(signal.SIGSTOP)
            wait_until(lambda: is_paused(driver) or not driver.alive)
            if (self.bench.store / "zarr.json").exists() and survey(self.bench.store).holders:
                assert "in use" in self.bench.run("--workers", 1).ends_with(2)
        else:
            self.lose(self.rng.choice(self.workers), pause="paused" in fault)
            if fault.startswith("driver killed"):
                driver.send(signal.SIGKILL)
        driver.send(signal.SIGCONT)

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
        expected, ds = self.expected[self.is_redone(self.bench.store)], open_sweep(self.bench.store)
        try:
            stored = ds[[*expected.keys() & ds.keys()]].compute(scheduler="sync")
        except InputError:
            if self.damaged:
                return
            raise
        stored = stored.reindex_like(expected)
        done = stored.status == Status.DONE
        assert (done >= self.done).all(), "a finished trial was lost"
        xr.testing.assert_allclose(stored.l2_error, expected.l2_error.where(done), rtol=1e-9)
        if "linf_error" in stored:
            right = expected.linf_error.where(done & stored.linf_error.notnull())
            xr.testing.assert_allclose(stored.linf_error, right, rtol=1e-9)
        # A trial that lacks one of its chunks is not finished, whatever the others show.
        if not (self.damaged and verify(self.bench.store).faults):
            self.done = done

    def finish(self):
        for order in ("sleep", "raise"):
            self.bench.order(order)
        if (self.bench.store / "zarr.json").exists() and "ols" in survey(self.bench.store).counts:
            self.done.loc["ols"] = False
            drop(self.bench.store, "ols")
        self.spec = WIDEST | {"solvers": [NEW]}
        last = self.bench.fork(pausing, self.run_command(), None)
        self.wake()
        last.ends_with(0)
        self.damaged = False
        self.check()
        assert self.done.sel(solver="scripted").all()
        assert not verify(self.bench.store), verify(self.bench.store)
        plain = xr.open_zarr(self.bench.store).linf_error.sortby(["n", "sigma2"]).squeeze()
        right = self.expected[1].linf_error.sel(solver="scripted").squeeze()
        xr.testing.assert_allclose(plain.variable, right.variable, rtol=1e-9)


def play(seed, unbroken):
    """Every fourth round runs on a cluster that outlives its drivers."""
    with (
        scheduler() if seed % 4 == 3 else contextlib.nullcontext() as cluster,
        tempfile.TemporaryDirectory() as name,
        Bench(name) as bench,
    ):
        return Round(seed, bench, cluster, unbroken).play()


def main(rounds, first=0):
    folder.PAUSES = (0, 0, 0)  # a purged file is not coming back
    unbroken, dealt = unbroken_run(), Counter()
    for seed in range(first, first + rounds):
        print(f"round {seed}", file=sys.stderr, flush=True)
        with contextlib.redirect_stderr(io.StringIO()):
            dealt += play(seed, unbroken)
    print(f"{rounds} rounds ended equal to an unbroken run, after these faults:")
    print(*(f"{count:6} {fault}" for fault, count in sorted(dealt.items())), sep="\n")


if __name__ == "__main__":
    from faults import campaign  # children find `pausing` under that name

    campaign.main(*map(int, sys.argv[1:]))
