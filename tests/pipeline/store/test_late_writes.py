"""Writers of one cell that overlap, die, or outlive their run."""

import errno
import os
import pickle
import random
import shutil
import threading

import numpy as np
import pytest
from faults.bench import files
from sweeps import sweep

from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.store.cells import ATTEMPTS, Results, read_attempts, write_cell
from sparsesweep.pipeline.store.claim import claim
from sparsesweep.pipeline.store.folder import SCRATCH, Folder
from sparsesweep.pipeline.store.manifest import Form
from sparsesweep.pipeline.store.reader import Reader

FORM, CELL = Form(("signal_norm", "noise_norm", "status"), 4, 1, False), (0, 0)
TRUTH = np.arange(1.0, 5.0)


def results(failing=()):
    made = Results({name: TRUTH.copy() for name in FORM.variables[:2]})
    made.arrays["status"] = np.full(4, Status.DONE, np.int8)
    for position in failing:
        made.fail(position, "failed")
    return made


def done_trials(folder):
    """Which trials read as done. Their values must be right."""
    reader = Reader(folder, FORM, len(CELL))
    done = reader.status([CELL]) == Status.DONE
    for name in FORM.variables[:2]:
        expected = np.where(done, TRUTH, np.nan)
        np.testing.assert_array_equal(reader.values(name, [CELL], done), expected)
    return {*np.flatnonzero(done)}


class Writer(Folder):
    """Writes a cell in a thread that changes one file at each `step`."""

    def __init__(self, root, failing):
        super().__init__(root)
        self.turn, self.paused, self.error = threading.Semaphore(0), threading.Semaphore(0), None
        self.failing, self.ended = failing, False
        threading.Thread(target=self._work, daemon=True).start()
        self.paused.acquire()

    def _work(self):
        try:
            self._pause()
            earlier = Reader(self, FORM, len(CELL)).attempts.get(CELL, [])
            status = read_attempts(self, FORM, earlier).arrays["status"]
            failing = [k for k in self.failing if status[k] != Status.DONE]
            write_cell(self, FORM, CELL, results(failing), earlier)
        except Exception as error:
            self.error = error
        self.ended = True
        self.paused.release()

    def _pause(self):
        self.paused.release()
        self.turn.acquire()

    def write(self, *arguments, **options):
        self._pause()
        super().write(*arguments, **options)

    def remove(self, keys):
        for key in keys:
            self._pause()
            super().remove([key])

    def step(self):
        self.turn.release()
        self.paused.acquire()
        assert self.error is None


def test_in_any_order_of_writes_nothing_done_is_lost_or_wrong(tmp_path):
    for seed in range(60):
        rng, folder = random.Random(seed), Folder(f"{tmp_path}/{seed}")
        folder.make_folders([SCRATCH, ATTEMPTS, *FORM.variables])
        failures = [rng.sample(range(4), rng.choice([0, 1, 2, 4])) for _ in range(4)]
        writers, done = [Writer(folder.root, failing) for failing in failures], set()
        while writers := [writer for writer in writers if not writer.ended]:
            rng.choices(writers, [16, 4, 2, 1][: len(writers)])[0].step()
            before, done = done, done_trials(folder)
            assert before <= done, seed
        assert done == {k for failing in failures for k in range(4) if k not in failing}, seed


def test_a_worker_that_outlives_its_run_cannot_write(tmp_path):
    with claim(folder := Folder(str(tmp_path))):
        folder.make_folders(FORM.variables)
        late = pickle.loads(pickle.dumps(folder))
        write_cell(late, FORM, (0, 1), results(), [])
    with pytest.raises(OSError, match="taken over"):
        write_cell(late, FORM, CELL, results(), [])
    assert done_trials(folder) == set()


def test_nor_can_it_write_to_a_new_store_at_the_same_path(tmp_path):
    sweep(store := tmp_path / "store")
    key = str(min(store.glob("l2_error/c.*")).relative_to(store))
    with claim(late := Folder(str(store))):
        stale = late.read(key)
        shutil.rmtree(store)
        sweep(store, root_seed=1)
        before = files(store)
        with pytest.raises(OSError, match="deleted"):
            late.write(key, stale)
    assert files(store) == before


def test_failures_are_kept_on_a_file_system_without_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    folder = Folder(str(tmp_path))
    folder.make_folders([SCRATCH, ATTEMPTS, *FORM.variables])
    write_cell(folder, FORM, CELL, results([0, 1]), [])
    write_cell(folder, FORM, CELL, results([1, 2, 3]), [])
    assert done_trials(folder) == {0, 2, 3}
