"""Claims from other hosts, whose processes cannot be looked up."""

import json
import time

import pytest
from faults.children import wait_until
from faults.invented import fill

from sparsesweep.pipeline.store import claim as claims
from sparsesweep.pipeline.store.claim import CLAIMS, claim, holders, require_claim
from sparsesweep.pipeline.store.folder import open_folder
from sparsesweep.solvers import InputError


@pytest.fixture(params=["disk", "fsspec"])
def store(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else f"memory:/{tmp_path}"


def move_to_another_host(monkeypatch):
    monkeypatch.setattr(claims, "_machine", lambda: "another host")


def test_a_live_driver_on_another_host_is_seen_to_renew(store, monkeypatch):
    monkeypatch.setattr(claims, "RENEWAL", 0.02)
    with claim(first := open_folder(store)) as key:
        move_to_another_host(monkeypatch)
        with pytest.raises(InputError, match="in use by another run"), claim(open_folder(store)):
            pass
        require_claim(first, key)
    assert holders(first) == {}


def test_a_silent_driver_on_another_host_is_replaced_and_then_stops(store, monkeypatch, capsys):
    monkeypatch.setattr(claims, "RENEWAL", 1000)
    monkeypatch.setattr(claims, "PATIENCE", 0)
    with claim(first := open_folder(store)) as old:
        move_to_another_host(monkeypatch)
        with claim(second := open_folder(store)) as new:
            assert "sign of life" in capsys.readouterr().err
            assert holders(second).keys() == {new}
            with pytest.raises(OSError, match="taken over"):
                require_claim(first, old)


@pytest.mark.parametrize("left", ["long ago", "a reused process id", "cut short"])
def test_a_dead_claim_costs_no_wait(store, capsys, left):
    with claim(folder := open_folder(store)) as key:
        record = json.loads(folder.read(key))
        text = {
            "long ago": json.dumps(record | {"machine": "other", "renewed": time.time() - 86400}),
            "a reused process id": json.dumps(record | {"born": record["born"] - 100}),
            "cut short": json.dumps(record)[:20],
        }
        folder.write(f"{CLAIMS}/dead", text[left].encode())
    with claim(folder) as key:
        assert [f"{CLAIMS}/{name}" for name in folder.names(CLAIMS)] == [key]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "url", ["s3://me:hunter2@bucket/a", "s3://me:hunter2/x@bucket/a", "s3://bucket/a?token=hunter2"]
)
def test_a_url_with_credentials_is_refused_without_repeating_them(url):
    with pytest.raises(InputError, match="credentials") as refusal:
        open_folder(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("url", ["nosuch://bucket/a", "simplecache::memory://a"])
def test_a_url_that_cannot_hold_a_store_is_refused(url):
    with pytest.raises(InputError, match=r"cannot open|chained"):
        open_folder(url).read("zarr.json")


def test_a_url_whose_writes_are_not_atomic_is_refused_before_any_connection(monkeypatch):
    monkeypatch.delattr("fsspec.core.url_to_fs")
    with pytest.raises(InputError, match="sftp://, where a file may be left half written"):
        fill("sftp://127.0.0.1/sweep.zarr")


def test_a_folder_named_like_the_home_folder_is_not_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert str(open_folder("./~/x")) == str(tmp_path / "~/x")
    assert str(open_folder("~/x")) == str(tmp_path / "home/x")


def test_what_workers_read_never_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "RENEWAL", 0.001)
    with claim(open_folder(tmp_path)) as key:
        (heartbeat,) = (tmp_path / claims.HEARTBEATS).iterdir()
        before, beat = (tmp_path / key).stat(), heartbeat.read_bytes()
        wait_until(lambda: heartbeat.read_bytes() != beat)
        after = (tmp_path / key).stat()
    assert (before.st_ino, before.st_mtime_ns) == (after.st_ino, after.st_mtime_ns)
