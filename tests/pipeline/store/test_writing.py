"""Any trials may be written, in any order, late or twice. Nothing done is lost, mixed or wrong."""

import errno
import os
import pickle
import random
import shutil
import threading

import numpy as np
import pytest
from faults.bench import files
from faults.invented import SPEC, fill, finished, invent, running

from sparsesweep.pipeline import load_spec, open_sweep, read_failures, survey, verify
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.store import holder, snapshot
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.journal import JOURNAL
from sparsesweep.pipeline.store.store import claimed


def journal(store):
    return list((store / JOURNAL).iterdir())


def cut(rng, missing):
    """Requests with scattered seeds, some of them twice and some left out, in any order."""
    requests = [
        request._replace(
            seeds=sorted(rng.sample(request.seeds, rng.randint(1, len(request.seeds))))
        )
        for request in missing
        for _ in range(2)
    ]
    requests += rng.sample([*missing], len(missing) // 2)
    return rng.sample(requests, len(requests))


@pytest.mark.parametrize("seed", range(6))
def test_a_random_history_equals_a_plain_record_of_it(tmp_path, monkeypatch, seed):
    rng, record = random.Random(seed), set()
    if seed % 2:  # so that a fold takes several batches, and a reader keeps no entry
        monkeypatch.setattr(holder, "MEMORY", 2000)
        monkeypatch.setattr(snapshot, "MEMORY", 2000)
    for _ in range(4):
        spec = SPEC | {
            "n": rng.sample(range(11, 16), rng.randint(1, 3)),
            "sigma2": rng.sample([0.1, 0.2, 0.3], rng.randint(1, 2)),
            "solvers": rng.sample(["omp", "ols", "iht"], rng.randint(1, 2)),
            "seeds": rng.randint(1, 12),
            "metrics": SPEC["metrics"] + ["train_loss"] * (rng.random() < 0.3),
            "seeds_per_chunk": rng.choice([None, None, 3]),
        }
        with running(tmp_path, spec) as (held, missing):
            requests, writer = cut(rng, missing), pickle.loads(pickle.dumps(held.writer()))
            while requests:
                block, requests = requests[:3], requests[3:]
                failing, pending = [rng.randrange(6)], [6 + rng.randrange(6)]
                writer.write(invent(held.grid, r, 0, failing, pending) for r in block)
                record |= {
                    (name, solver, point["n"], point["sigma2"], k)
                    for point, seeds, solver, names in block
                    for name in {*(names or held.grid.variables)}
                    & {"s_hat", "support_size", "train_loss"}
                    for k in {*seeds} - {*failing, *pending}
                }
                if rng.random() < 0.2:
                    held.fold()
            assert finished(tmp_path) == record
            left = {
                (request.solver, request.point["n"], request.point["sigma2"], k)
                for request in held.missing()
                for k in request.seeds
            }
        assert left == {
            (solver, n, sigma2, k)
            for solver in spec["solvers"]
            for n in spec["n"]
            for sigma2 in spec["sigma2"]
            for k in range(spec["seeds"])
            if any((name, solver, n, sigma2, k) not in record for name in spec["metrics"])
        }
        assert not journal(tmp_path)
    assert finished(tmp_path) == finished(tmp_path, plain=True) == record
    assert not verify(tmp_path).faults


def test_whole_tiles_go_straight_into_their_chunks(tmp_path):
    with running(tmp_path, seeds=11, seeds_per_chunk=4) as (held, (request,)):
        writer = held.writer()
        assert writer.stride == 4
        writer.write([invent(held.grid, request._replace(seeds=range(4, 11)), failing=[5])])
        assert not journal(tmp_path)
        assert len(finished(tmp_path, plain=True)) == 2 * 6
        writer.write([invent(held.grid, request._replace(seeds=range(1, 6)))])
        assert len(journal(tmp_path)) == 1
        assert len(finished(tmp_path)) == 2 * 10
        assert [r.seeds for r in held.missing()] == [range(1)]


def test_a_failure_is_kept_until_its_trial_is_done_and_never_replaces_it(tmp_path):
    assert fill(tmp_path, n=[20, 30], failing=[1, 4]) == 12
    failures = [(f.where, f.seeds, f.error) for f in read_failures(tmp_path)]
    assert failures == [({"n": n}, [k], f"seed {k} fails") for n in (20, 30) for k in (1, 4)]
    with running(tmp_path, n=[20, 30]) as (held, missing):
        assert (missing.trials, held.missing(failed=False).trials) == (4, 0)
        request = missing.request(0)._replace(seeds=range(6))
        held.writer().write([invent(held.grid, request, failing=[0, 2, 3, 4, 5])])
        (trials,) = held.read([request])
    assert trials.errors == {4: "seed 4 fails"}
    assert trials.arrays["status"].tolist() == [1, 1, 1, 1, 3, 1]
    assert survey(tmp_path).counts["omp"] == {"pending": 0, "done": 9, "skipped": 0, "failed": 3}


class Stepped:
    """Runs a function in a thread that touches one file at each `step`."""

    current = threading.local()

    def __init__(self, work):
        self.turn, self.paused = threading.Semaphore(0), threading.Semaphore(0)
        self.error, self.ended = None, False
        threading.Thread(target=self._run, args=[work], daemon=True).start()
        self.paused.acquire()

    def _run(self, work):
        Stepped.current.owner = self
        try:
            work()
        except Exception as error:
            self.error = error
        self.ended = True
        self.paused.release()

    @classmethod
    def pausing(cls, method):
        def paused(*arguments, **options):
            if owner := getattr(cls.current, "owner", None):
                owner.paused.release()
                owner.turn.acquire()
            return method(*arguments, **options)

        return paused

    def step(self):
        self.turn.release()
        self.paused.acquire()
        assert self.error is None


def test_racing_writers_of_a_solver_that_is_not_repeatable_never_mix_a_trial(tmp_path, monkeypatch):
    for name in ("_publish", "read", "remove"):
        monkeypatch.setattr(Folder, name, Stepped.pausing(getattr(Folder, name)))
    rng = random.Random(0)
    with running(tmp_path, seeds=4 * 25, seeds_per_chunk=4) as (held, (whole,)):
        writer = held.writer()
        for start in range(0, 4 * 25, 4):
            request, done = whole._replace(seeds=range(start, start + 4)), np.zeros(4, bool)
            base = invent(held.grid, request)[1].arrays
            writer.write([invent(held.grid, request._replace(seeds=[start]), era=9)])
            blocks = [[invent(held.grid, request, era, [start + era])] for era in (1, 2)]
            threads = [Stepped(lambda block=block: writer.write(block)) for block in blocks]
            threads.insert(rng.randrange(3), Stepped(held.fold))
            while threads := [thread for thread in threads if not thread.ended]:
                rng.choices(threads, [4, 2, 1][: len(threads)])[0].step()
                stored = held.read([request])[0].arrays
                before, done = done, stored["status"] == Status.DONE
                assert (before <= done).all()
                eras = [(stored[name] - base[name]).T[..., done] for name in SPEC["metrics"]]
                assert (eras[0] == eras[1]).all()
            assert done.all()
            held.fold()
    assert not verify(tmp_path)


def test_a_worker_that_outlives_its_run_cannot_write_even_to_a_new_store(tmp_path):
    with running(store := tmp_path / "store") as (held, (request,)):
        late = pickle.loads(pickle.dumps(held.writer()))
    block = [invent(held.grid, request, era=1)]
    with pytest.raises(OSError, match="taken over"):
        late.write(block)
    late.check = lambda: None  # as if it was paused just after its check
    shutil.rmtree(store)
    fill(store, seeds=3)
    before = files(store)
    with pytest.raises(OSError, match="deleted"):
        late.write(block)
    with pytest.raises(OSError, match="deleted"):
        held._folder.remove(["zarr.json"])
    assert files(store) == before


@pytest.mark.parametrize("seeds", [range(6), range(2)], ids=["chunks", "an entry"])
def test_on_an_object_store_a_late_write_from_before_a_redo_is_never_counted(tmp_path, seeds):
    with running(store := f"memory:/{tmp_path}") as (held, (request,)):
        late = held.writer()
    late.check = lambda: None
    with running(store, redo=["omp"]):
        late.write([invent(held.grid, request._replace(seeds=seeds), era=1)])
    assert survey(store).counts["omp"]["done"] == 0
    assert fill(store) == 6
    assert len(finished(store)) == 12
    assert not verify(store)


def test_a_file_system_without_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    fill(tmp_path, failing=[1])
    fill(tmp_path)
    assert len(finished(tmp_path, plain=True)) == 12


def test_points_may_have_different_numbers_of_seeds(tmp_path):
    with claimed(tmp_path, load_spec(SPEC | {"n": [20, 30], "seeds": 9})) as held:
        for counts, trials in [([2, 0], 2), ([3, 7], 8)]:
            held.ask(np.reshape(counts, held.grid.box.shape))
            missing = held.commit(held.missing())
            assert missing.trials == trials
            held.writer().write(invent(held.grid, request) for request in missing)
    status = open_sweep(tmp_path).status.squeeze().values
    assert status.tolist() == [[1] * 3 + [4] * 6, [1] * 7 + [4] * 2]
    assert survey(tmp_path).counts["omp"] == {"pending": 0, "done": 10, "skipped": 0, "failed": 0}
    assert not verify(tmp_path)
