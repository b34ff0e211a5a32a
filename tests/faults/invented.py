"""Stores filled with made-up results, which are quick to give and check, and kills at any step."""

import contextlib
import itertools
import os
import sys
import tarfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import xarray as xr

from faults.children import command_line
from sparsesweep.pipeline import load_spec, open_sweep
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Trials
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.store import claimed

SPEC = {"design": "gaussian", "n": [20], "d": 10, "s_star": 2, "sigma2": [0.1], "seeds": 6}
SPEC |= {"s": [1, 2], "solvers": ["omp"], "metrics": ["s_hat", "support_size"]}


def value(name, solver, n, sigma2, seed, era=0):
    """A number that tells one variable of one trial from any other. `era` tells two histories."""
    return (
        zlib.crc32(f"{name} {solver}".encode()) % 97 + n * 100 + 1e5 * sigma2 + seed * 10**5 + era
    )


def invent(grid, request, era=0, failing=(), pending=()):
    names = [*(request.variables or grid.variables), "status"]
    trials = Trials.blank(map(grid.variables.get, names), len(request.seeds), grid.level_count)
    seeds, point = np.array(request.seeds), request.point
    done = ~np.isin(seeds, [*failing, *pending])
    for name, array in trials.arrays.items():
        number = value(name, request.solver, point["n"], point["sigma2"], seeds[done], era)
        array.T[..., done] = 1 if grid.variables[name].kind == "code" else np.round(number)
    trials.arrays["status"][np.isin(seeds, failing)] = Status.FAILED
    trials.errors = {seed: f"seed {seed} fails" for seed in request.seeds if seed in failing}
    return request, trials


@contextlib.contextmanager
def running(store, spec=SPEC, redo=(), **changes):
    """A store that is ready for a run, and what it lacks."""
    with claimed(store, load_spec(spec | changes), redo) as held:
        yield held, held.commit(held.missing())


def fill(store, spec=SPEC, redo=(), era=0, failing=(), **changes):
    """Store what is missing, and return how many trials that was."""
    with running(store, spec, redo, **changes) as (held, missing):
        held.writer().write(invent(held.grid, request, era, failing) for request in missing)
        return missing.trials


def finished(store, era=0, plain=False):
    """Each variable of each trial that the store holds. Their values must be right."""
    if plain:
        ds = xr.open_zarr(store, chunks=None).squeeze(["d", "s_star", "amplitude"])
    else:
        ds = open_sweep(store)
        ds = ds[[*ds.keys() & {"status", "s_hat", "support_size", "train_loss"}]]
    ds, found = ds.compute(scheduler="sync"), set()
    dims = ["solver", "n", "sigma2", "seed"]
    done = (ds.status == Status.DONE).transpose(*dims).values
    trials = [*itertools.product(*(ds[dim].values.tolist() for dim in dims))]
    for name in ds.keys() & {"s_hat", "support_size", "train_loss"}:
        stored = ds[name].transpose(*dims, ...).values.reshape(len(trials), -1)
        for trial, is_done, numbers in zip(trials, done.flat, stored, strict=True):
            if is_done and not np.isnan(numbers).all():
                own_era = era.get(trial[0], 0) if isinstance(era, dict) else era
                assert (numbers == round(value(name, *trial, own_era))).all(), (name, trial)
                found.add((name, *trial))
    return found


def unpack_format_1(folder):
    """The stores that the release wrote, with their specs, plug-ins and values."""
    with tarfile.open(Path(__file__).parent.parent / "data/format_1.tar.xz") as tar:
        tar.extractall(folder, filter="data")
    return Path(folder)


def at_a_terminal(arguments, answer):
    """The command line, with somebody there to type `answer`."""
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    sys.stdin = os.fdopen(terminal)
    command_line(arguments, {})


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_after(steps):
    """Let a run change only this many files. Each change is atomic, so a kill leaves just that.

    It yields a list, to which it adds an item if the run was cut short.
    """
    count, killed = itertools.count(), []
    publish, remove = Folder._publish, Folder.remove

    def step(key):
        if "/claims/" not in key and "/heartbeats/" not in key and next(count) >= steps:
            killed.append(key)
            raise Killed

    def publishing(folder, key, parts, durable, move):
        step(key)
        return publish(folder, key, parts, False, move)

    def removing(folder, keys):
        for key in keys:
            step(key)
            remove(folder, [key])

    with mock.patch.multiple(Folder, _publish=publishing, remove=removing):
        try:
            yield killed
        except Killed:
            assert killed
