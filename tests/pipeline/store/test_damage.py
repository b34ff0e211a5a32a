"""Damage is never read as data, and `verify --repair` undoes it."""

import random
import shutil

import numpy as np
import pytest
from faults.bench import files
from sweeps import SMALL, changed, sweep

from sparsesweep.pipeline import open_sweep, repair, run, summarize, verify
from sparsesweep.pipeline.store.manifest import SPARE_ROOT
from sparsesweep.solvers import InputError

SPEC = changed(SMALL, seeds=8, seeds_per_chunk=4, metrics=["s_hat", "l2_error", "true_positives"])


def flip(file, bit=None):
    data = bytearray(file.read_bytes())
    bit = 4 * len(data) if bit is None else bit
    data[bit // 8] ^= 1 << bit % 8
    file.write_bytes(data)


HARMS = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-5]),
    "flipped": flip,
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    sweep(store := tmp_path_factory.mktemp("sound"), SPEC)
    return store


@pytest.fixture
def store(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "copy.zarr")


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["l2_error", "true_positives", "status"])
def test_a_damaged_chunk(store, sound, name, harm):
    file = min((store / name).glob("c.*"))
    HARMS[harm](file)
    read = open_sweep(store)
    if (name, harm) == ("status", "deleted"):  # the same as trials that are yet to run
        assert (summarize(read, "l2_error")["count"] == 4).all()
        assert verify(store).unwritten == 1
    else:
        with pytest.raises(InputError, match=f"damaged: {name}/{file.name} .*verify --repair"):
            summarize(read, name.replace("status", "s_hat")).compute()
        assert [fault.split()[0] for fault in verify(store).faults] == [f"{name}/{file.name}"]
    assert repair(store)[1].done == 4
    assert files(store) == files(sound)


def test_a_flipped_bit_is_found_anywhere_in_a_chunk(store):
    for name in ("status", "s_hat"):
        file = min((store / name).glob("c.*"))
        for bit in random.Random(0).sample(range(8 * file.stat().st_size), 4):
            flip(file, bit)
            assert verify(store).faults
            flip(file, bit)
    assert not verify(store)


@pytest.mark.parametrize("harm", ["deleted", "truncated", "flipped"])
@pytest.mark.parametrize("key", ["l2_error/zarr.json", "sigma2/c.0", "zarr.json", SPARE_ROOT])
def test_damaged_metadata_is_restored(store, sound, key, harm):
    HARMS[harm](store / key)
    assert any(key in fault for fault in verify(store).faults)
    assert repair(store)[1].done == 0
    assert files(store) == files(sound)


def test_a_lost_variable_is_recomputed(store, sound):
    shutil.rmtree(store / "l2_error")
    assert repair(store)[1].done == 8
    assert files(store) == files(sound)


def test_the_commands_and_their_exit_statuses(bench, unbroken):
    bench.run().ends_with(0)
    assert bench.command("verify", bench.store).ends_with(0).startswith("ok: all 10 chunks")
    flip(file := min(bench.store.glob("l2_error/c.*")))
    assert "is truncated or corrupt" in bench.command("query", bench.store, "l2_error").ends_with(2)
    assert file.name in bench.command("verify", bench.store).ends_with(1)
    damaged = files(bench.store)
    assert "(--spec)" in bench.command("verify", bench.store, "--repair").ends_with(2)
    assert files(bench.store) == damaged
    bench.forget_calls()
    bench.command("verify", bench.store, "--repair", "--spec", bench.spec).ends_with(0)
    assert bench.calls == unbroken.trials[:2]
    assert files(bench.store) == unbroken.files
    assert "no sparsesweep store" in bench.command("verify", "nothing", "--repair").ends_with(2)
    assert not (bench.folder / "nothing").exists()


@pytest.mark.parametrize("harm", ["deleted", "flipped"])
def test_a_damaged_record_of_failures(bench, unbroken, harm):
    bench.order("raise", unbroken.trials[5])
    run(bench.spec, bench.store, progress=False)
    (record,) = bench.store.glob("_sparsesweep/attempts/*")
    HARMS[harm](record)
    assert verify(bench.store).faults
    bench.order("raise")
    repair(bench.store, bench.spec)
    assert files(bench.store) == unbroken.files


def test_a_damaged_matrix_comes_back_from_the_spec(tmp_path):
    np.save(tmp_path / "A.npy", np.random.default_rng(0).standard_normal((30, 20)))
    spec = changed(SPEC, design="file", matrix=str(tmp_path / "A.npy"), n=None, d=None)
    sweep(store := tmp_path / "store", spec)
    before = files(store)
    flip(store / "_sparsesweep/matrix.npy")
    with pytest.raises(InputError, match="give the spec"):
        repair(store)
    repair(store, spec)
    assert files(store) == before
