"""A network file system's passing errors, at every read and write of a run."""

import builtins
import errno
import os
from collections import Counter

import pytest
from faults.invented import SPEC, fill, finished

from sparsesweep.pipeline import drop, survey, verify
from sparsesweep.pipeline.store import folder

CALLS = [(builtins, "open"), *((os, name) for name in ("replace", "rename", "link", "listdir"))]


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(folder, "PAUSES", (0,) * len(folder.PAUSES))


def inject(monkeypatch, root, code, calls, times):
    """Make these calls on files under `root` fail `times` times before each success."""
    failures, met = Counter(), Counter()

    def flaky(name, call):
        def called(*arguments, **options):
            path = str(arguments[name in ("replace", "link")])
            if path.startswith(str(root)):
                # Every draft has a new name, and it is a file's whole write that is tried again.
                key = name, "draft" if "/scratch/" in path else path
                failures[key] += 1
                if failures[key] % (times + 1) and (name != "stat" or failures[key] == 1):
                    met[name] += 1
                    raise OSError(code, os.strerror(code))
            return call(*arguments, **options)

        return called

    for module, name in calls:
        monkeypatch.setattr(module, name, flaky(name, getattr(module, name)))
    return met


@pytest.mark.parametrize("code", [errno.ESTALE, errno.EIO, errno.ENOENT], ids=errno.errorcode.get)
def test_every_call_fails_once_before_it_works(tmp_path, monkeypatch, code):
    spec, store = SPEC | {"solvers": ["ols", "omp"]}, tmp_path / "store"
    calls = CALLS + [(os, name) for name in ("stat", "mkdir", "unlink") if code != errno.ENOENT]
    with monkeypatch.context() as patch:
        met = inject(patch, store, code, calls, times=1)
        assert fill(store, spec, failing=[1]) == 12
        assert fill(store, spec, n=[20, 30, 40]) == 26
        assert fill(store, spec, n=[20, 30, 40]) == 0
        drop(store, "ols")
        assert survey(store).counts["omp"]["done"] == 18
        assert len(finished(store)) == 2 * 18
    assert met.keys() == {name for _, name in calls}
    assert len(finished(store, plain=True)) == 2 * 18
    assert not verify(store)


def test_the_retries_are_bounded(tmp_path, monkeypatch):
    fill(tmp_path)
    met = inject(monkeypatch, tmp_path, errno.EIO, CALLS[:1], times=1000)
    with pytest.raises(OSError, match="Input/output error"):
        fill(tmp_path, seeds=9)
    assert met["open"] < 10
