"""Every change to a store is cut short between its writes. The next run finishes it."""

import itertools
import shutil

import pytest
from faults.invented import SPEC, fill, finished, killed_after

from sparsesweep.pipeline import drop, verify

START = SPEC | {"solvers": ["ols", "omp"], "seeds": 3, "metrics": ["s_hat"]}


def kills(tmp_path, change, every=1):
    """Yield copies of a store, in each of which `change` got further."""
    fill(tmp_path / "start", START)
    for steps in itertools.count(0, every):
        store = shutil.copytree(tmp_path / "start", tmp_path / str(steps))
        with killed_after(steps) as killed:
            change(store)
        yield store
        if not killed:
            assert steps > 5
            return


@pytest.mark.parametrize(
    "edit",
    [{"seeds": 5}, {"n": [20, 10, 15], "seeds": 4}, {"metrics": ["s_hat", "train_loss"]}],
    ids=["an extension", "a new layout", "a new metric"],
)
def test_nothing_stored_is_lost(tmp_path, edit):
    fill(tmp_path / "before", START)
    fill(tmp_path / "after", START | edit)
    before, after = finished(tmp_path / "before"), finished(tmp_path / "after")
    for k, store in enumerate(kills(tmp_path, lambda store: fill(store, START | edit), every=3)):
        assert before <= finished(store) <= after
        if k % 2 == 0:  # the user may go back to the old spec, or on to another
            assert fill(store, START) == 0
            assert before <= finished(store, plain=True)
        fill(store, START | edit)
        assert finished(store) == after
        assert not verify(store)


def test_a_redo_never_mixes_the_old_trials_with_the_new(tmp_path):
    def redo(store):
        fill(store, START, redo=["ols"], era=1)

    eras = []
    for store in kills(tmp_path, redo):
        try:
            found, era = finished(store), 0
        except AssertionError:
            found, era = finished(store, {"ols": 1}), 1
        assert sum(trial[1] == "omp" for trial in found) == 3
        eras.append(era)
        redo(store)
        assert len(finished(store, {"ols": 1})) == 6
        assert not verify(store)
    assert eras == sorted(eras)
    assert eras[-1] == 1


def test_a_drop_leaves_the_other_solvers_whole(tmp_path):
    others = {("s_hat", "omp", 20, 0.1, seed) for seed in range(3)}
    for store in kills(tmp_path, lambda store: drop(store, "ols")):
        assert others <= finished(store)
        if "ols" in verify(store).labels or finished(store) > others:
            drop(store, "ols")
        assert fill(store, START, solvers=["omp"]) == 0
        assert finished(store, plain=True) == others
        assert not verify(store)


def test_a_store_that_was_never_finished_being_made_takes_any_spec(tmp_path):
    for steps in range(0, 30, 7):
        with killed_after(steps) as killed:
            fill(store := tmp_path / str(steps), START)
        if not (store / "zarr.json").exists():
            assert killed
            assert fill(store, START, root_seed=1) == 6
            assert not verify(store)
