"""Damage is never read as data. `run` notices what a glance can, and `verify --repair` the rest."""

import random
import shutil

import numpy as np
import pytest
import xarray as xr
from faults.bench import files
from faults.invented import fill, finished, invent, running
from sweeps import SMALL, changed, sweep

from sparsesweep.pipeline import open_sweep, repair, summarize, survey, verify
from sparsesweep.pipeline.store import folder
from sparsesweep.pipeline.store.journal import JOURNAL
from sparsesweep.pipeline.store.root import SPARE_ROOT
from sparsesweep.solvers import InputError

SPEC = changed(SMALL, seeds=8, seeds_per_chunk=4, metrics=["s_hat", "l2_error", "true_positives"])


def flip(file, bit=80):
    data = bytearray(file.read_bytes())
    data[bit // 8] ^= 1 << bit % 8
    file.write_bytes(data)


HARMS = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-5]),
    "its neighbour": lambda file: shutil.copy(max(file.parent.glob("c.*")), file),
    "another variable": lambda file: shutil.copy(min(file.parents[1].glob("s_hat/c.*")), file),
    "flipped": flip,
}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(folder, "PAUSES", (0, 0, 0))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    sweep(store := tmp_path_factory.mktemp("sound"), SPEC)
    return store


@pytest.fixture
def store(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "copy.zarr")


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["l2_error", "status"])
def test_a_damaged_chunk(store, sound, name, harm):
    file = min((store / name).glob("c.*"))
    HARMS[harm](file)
    read = open_sweep(store)
    if (name, harm) == ("status", "deleted"):  # the same as trials that are yet to run
        assert (summarize(read, "l2_error")["count"] == 4).all()
        assert verify(store).unwritten == 4
    else:
        with pytest.raises(InputError, match=f"damaged: {name}/{file.name} .*verify --repair"):
            read.l2_error.compute()
        assert [fault.split()[0] for fault in verify(store).faults] == [f"{name}/{file.name}"]
    if (name, harm) == ("l2_error", "flipped"):
        assert repair(store)[1].done == 4
    else:
        assert survey(store).counts["omp"]["pending"] == 4
        sweep(store, SPEC)
    assert files(store) == files(sound)


def test_a_flipped_bit_is_found_anywhere_in_a_chunk(store):
    for name in ("status", "s_hat"):
        file = min((store / name).glob("c.*"))
        size = 8 * file.stat().st_size
        for bit in [*random.Random(0).sample(range(size), 12), *range(size - 200, size, 32)]:
            flip(file, bit)
            assert verify(store).faults
            flip(file, bit)
    assert not verify(store)


@pytest.mark.parametrize("harm", ["deleted", "truncated", "flipped"])
@pytest.mark.parametrize("key", ["l2_error/zarr.json", "sigma2/c.0", "zarr.json", SPARE_ROOT])
def test_damaged_metadata_is_restored(store, sound, key, harm):
    HARMS[harm](store / key)
    assert any(key in fault for fault in verify(store).faults)
    if harm == "deleted":
        sweep(store, SPEC)
    else:
        assert repair(store)[1].done == 0
    assert files(store) == files(sound)


def test_a_purged_variable_is_recomputed(store, sound):
    shutil.rmtree(store / "l2_error")
    (store / JOURNAL).rmdir()
    sweep(store, SPEC)
    assert files(store) == files(sound)


def test_with_both_roots_lost_the_advice_works(store, sound):
    (store / "zarr.json").unlink()
    with pytest.raises(InputError, match="verify --repair"):
        open_sweep(store)
    (store / SPARE_ROOT).unlink()
    for command in (open_sweep, verify, repair, lambda store: sweep(store, SPEC)):
        with pytest.raises(InputError, match="restore either from a backup, or delete the folder"):
            command(store)
    shutil.copy(sound / SPARE_ROOT, store / SPARE_ROOT)
    sweep(store, SPEC)
    assert files(store) == files(sound)


@pytest.mark.parametrize("name", ["s_hat", "status"])
def test_a_chunk_of_another_point_is_refused_once_its_own_has_been_read(tmp_path, name):
    fill(tmp_path, n=[20, 30], sigma2=[0], seeds=20_000)
    first, *_, last = sorted((tmp_path / name).glob("c.*.0"))
    shutil.copy(first, last)
    with pytest.raises(InputError, match=f"{last.name} belongs to another"):
        open_sweep(tmp_path).s_hat.compute(scheduler="sync")


def test_a_store_copied_over_another_never_shows_the_other_one(tmp_path):
    for name, sizes in {"old": [10, 15, 20], "new": [60, 70]}.items():
        for count in range(1, len(sizes) + 1):
            fill(tmp_path / name, n=sizes[:count], seeds=20_000)
    shutil.copytree(tmp_path / "new", tmp_path / "old", dirs_exist_ok=True)
    store = tmp_path / "old"
    assert fill(store, n=[60, 70, 80], seeds=20_000) == 20_000
    np.testing.assert_array_equal(np.diff(open_sweep(store).s_hat.squeeze(), axis=0), 1000)
    assert not verify(store)


@pytest.mark.parametrize("synced", ["zarr.json", "s_hat", "status", "n"])
def test_two_copies_extended_differently_and_a_sync_that_stops(tmp_path, synced):
    fill(here := tmp_path / "here", n=[20, 30, 40])
    there = shutil.copytree(here, tmp_path / "there")
    fill(here, n=[10, 20, 30, 40])
    fill(there, n=[20, 30, 40, 90])
    if synced == "zarr.json":
        shutil.copy(there / synced, here / synced)
    else:
        shutil.copytree(there / synced, here / synced, dirs_exist_ok=True)
    assert verify(here).faults
    if synced != "n":
        assert survey(here).counts["omp"]["pending"] == 6
        with pytest.raises(InputError, match="belongs to another store, grid point or history"):
            finished(here)
    fill(here, n=[10, 20, 30, 40, 90])
    assert len(finished(here, plain=True)) == 2 * 5 * 6
    assert not verify(here)


def test_a_chunk_from_earlier_in_the_same_history_is_noticed(tmp_path):
    fill(tmp_path, failing=[2])
    (chunk,) = tmp_path.glob("s_hat/c.*")
    earlier = chunk.read_bytes()
    fill(tmp_path)
    chunk.write_bytes(earlier)
    with pytest.raises(InputError, match="older than its status"):
        finished(tmp_path)
    assert fill(tmp_path) == 1
    assert len(finished(tmp_path)) == 12


def test_a_damaged_entry_of_the_journal(tmp_path):
    with running(tmp_path / "a", n=[20, 30]) as (held, missing):
        for request in missing:
            held.writer().write([invent(held.grid, request)])
        store = shutil.copytree(tmp_path / "a", tmp_path / "b", ignore=lambda *_: ["claims"])
    flip(min((store / JOURNAL).iterdir()))
    with pytest.raises(InputError, match=r"journal/.* is truncated or corrupt"):
        finished(store)
    assert survey(store).counts["omp"]["done"] == 6
    assert fill(store, n=[20, 30]) == 6
    assert not verify(store)


def test_damage_that_only_a_fold_meets_is_made_pending_and_reported(tmp_path):
    fill(tmp_path, failing=[2])
    flip(min(tmp_path.glob("s_hat/c.*")))
    with running(tmp_path) as (held, missing):
        held.writer().write(invent(held.grid, request) for request in missing)
        assert held.fold()
        assert held.missing().trials == 5


def test_the_commands_and_their_exit_statuses(bench, unbroken):
    bench.run("--workers", 1).ends_with(0)
    assert bench.command("verify", bench.store).ends_with(0).startswith("ok: all 10 chunks")
    (file := min(bench.store.glob("l2_error/c.*"))).write_bytes(b"")
    assert "is truncated or corrupt" in bench.command("query", bench.store, "l2_error").ends_with(2)
    assert "incomplete: 90.0% finished" in bench.command("status", bench.store).ends_with(0)
    assert file.name in bench.command("verify", bench.store).ends_with(1)
    damaged = files(bench.store)
    assert "(--spec)" in bench.command("verify", bench.store, "--repair").ends_with(2)
    assert files(bench.store) == damaged
    options = "--repair", "--spec", bench.spec, "--workers", 1
    assert "2 trials to compute" in bench.command("verify", bench.store, *options).ends_with(0)
    assert unbroken.matches(bench.store)
    assert "no sparsesweep store" in bench.command("verify", "nothing", "--repair").ends_with(2)
    assert not (bench.folder / "nothing").exists()


def test_a_damaged_matrix_comes_back_from_the_spec(tmp_path):
    np.save(tmp_path / "A.npy", np.random.default_rng(0).standard_normal((30, 20)))
    spec = changed(SPEC, design="file", matrix=str(tmp_path / "A.npy"), n=None, d=None)
    expected = sweep(store := tmp_path / "store", spec)
    flip(store / "_sparsesweep/matrix.npy", 8000)
    with pytest.raises(InputError, match="spec"):
        repair(store)
    repair(store, spec)
    assert not verify(store)
    xr.testing.assert_equal(open_sweep(store), expected)
