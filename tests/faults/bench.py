"""A folder with a spec, the scripted plug-in and a store, and the processes that work in it."""

import json
import shutil
import sys
from pathlib import Path

import psutil

from faults.children import Child, command_line, worker
from sparsesweep.pipeline import survey

SCRIPTED = {"label": "scripted", "call": "scripted.py:solve"}
#: Twenty trials, with one call of the plug-in for each.
SPEC = {
    "design": "gaussian",
    "n": 12,
    "d": 8,
    "s_star": 2,
    "sigma2": 0.1,
    "seeds": 20,
    "seeds_per_chunk": 2,
    "s": [2],
    "solvers": [SCRIPTED],
}


def files(store):
    """The contents of every file of a store."""
    found = (file for file in Path(store).rglob("*") if file.is_file())
    return {str(file.relative_to(store)): file.read_bytes() for file in found}


class Bench:
    def __init__(self, folder):
        self.folder, self.children = Path(folder), []
        self.env = {}  # for its processes
        self.store = self.folder / "sweep.zarr"
        shutil.copy(Path(__file__).with_name("scripted.py"), folder)
        self.spec = self.write_spec()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.order("hold")
        for child in self.children:
            child.kill()

    def write(self, name, document):
        self._replace(name, json.dumps(document))
        return self.folder / name

    def write_spec(self, **changes):
        return self.write("sweep.yaml", SPEC | changes)

    def write_profile(self, **profile):
        """Make `profile` the one that ``--cluster test`` finds."""
        self.write("cluster.yaml", {"test": profile})

    def order(self, name, *words):
        """Tell the plug-in to `hold`, `raise` or `crash` on some trials, or how long to `sleep`."""
        self._replace(name, " ".join(map(str, words)))

    def _replace(self, name, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").replace(self.folder / name)

    def _log(self):
        file = self.folder / "calls"
        return [line.split(":") for line in file.read_text().split()] if file.exists() else []

    @property
    def calls(self):
        """The trials that the plug-in has been called on."""
        return [trial for trial, _ in self._log()]

    def callers(self, trial):
        """The ids of the processes that have called the plug-in on `trial`."""
        return [int(pid) for called, pid in self._log() if called == trial]

    def worker_of(self, trial, call=0):
        """The Dask worker whose child made that call of the plug-in on `trial`."""
        return psutil.Process(self.callers(trial)[call]).parent()

    def forget_calls(self):
        (self.folder / "calls").unlink(missing_ok=True)

    @property
    def trials_done(self):
        if not (self.store / "zarr.json").exists():
            return 0
        return sum(counts["done"] for counts in survey(self.store).counts.values())

    def command(self, *arguments, config=()):
        """Start the command line in a forked process, with these settings for Dask."""
        return self.fork(command_line, list(map(str, arguments)), dict(config))

    def run(self, *arguments, config=()):
        return self.command("run", self.spec, *arguments, config=config)

    def program(self, *arguments):
        """Start the installed program, as a user would."""
        return self.start([Path(sys.executable).with_name("sparsesweep"), *arguments])

    def start(self, command):
        return self._add(Child.start, command)

    def fork(self, function, *arguments):
        return self._add(Child.fork, function, *arguments)

    def worker(self, cluster, fault=None):
        return self.fork(worker, cluster.scheduler_address, fault)

    def _add(self, start, *arguments):
        self.children.append(start(self.folder / f"{len(self.children)}.log", self.env, *arguments))
        return self.children[-1]
