"""One driver to a store.

A driver writes a claim under a name of its own, then looks for others. Of two that start together
at least one sees the other, so no lock is needed from the file system. Workers read the claim, so
it never changes: the driver's signs of life go into another file.
"""

import contextlib
import json
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.store.folder import SCRATCH, SIDE, Folder

CLAIMS = f"{SIDE}/claims"
HEARTBEATS = f"{SIDE}/heartbeats"
#: A driver renews its claim this often, in seconds. One on another host that does not for
#: `PATIENCE` is taken for dead; at once, if its last renewal is `LONG_AGO` even for a skewed clock.
RENEWAL = 2.0
PATIENCE = 30.0
LONG_AGO = 3600.0


class ClaimLostError(OSError):
    """The run's claim is not in the store: the run is over, or this is another store."""


def require_claim(folder: Folder, key: str) -> None:
    """Stop unless the run that holds the claim `key` still has this very store."""
    if folder.read(key, expected=True) is None:
        raise ClaimLostError(
            f"this run's claim is not in {folder} as the host {socket.gethostname()} sees it: "
            "the path is not shared with that host, or the store was deleted or taken over"
        )


def holders(folder: Folder) -> dict[str, dict[str, Any]]:
    """The claims, by key, that are not known to be dead."""
    claims = {}
    for run in folder.names(CLAIMS):
        text = folder.read(key := f"{CLAIMS}/{run}", expected=True)
        with contextlib.suppress(KeyError, TypeError, ValueError):  # gone, or cut by a power loss
            record = json.loads(text or b"")
            if record["machine"] != _machine():
                with contextlib.suppress(ValueError):
                    beat = folder.read(f"{HEARTBEATS}/{run}", expected=True)
                    record["renewed"] = float(beat or b"")
            if _may_live(record):
                claims[key] = record
    return claims


def describe_holder(record: dict[str, Any]) -> str:
    return "{user} on {host}, process {pid}, since {since}".format_map(record)


@contextlib.contextmanager
def claim(folder: Folder) -> Iterator[str]:
    """Hold the store, and yield the claim's key. Refuse if a live driver holds it."""
    run, record = uuid.uuid4().hex, _own_record()
    key, heartbeat = f"{CLAIMS}/{run}", f"{HEARTBEATS}/{run}"
    released = threading.Event()

    def renew() -> None:
        while not released.wait(RENEWAL):
            with contextlib.suppress(OSError):  # a full disk is the workers' to report
                if folder.read(key, expected=True) is None:
                    return
                folder.write(heartbeat, str(time.time()).encode())

    _outwait(folder)
    folder.make_folders([CLAIMS, HEARTBEATS])
    renewer = threading.Thread(target=renew, name="sparsesweep-claim", daemon=True)
    try:
        for _ in range(5):
            folder.fence_in(run)
            try:
                folder.write(heartbeat, str(time.time()).encode())
                folder.write(key, json.dumps(record | {"renewed": time.time()}).encode())
            except FileNotFoundError:  # a rival may have won already, and fenced this one out
                if not holders(folder):
                    raise
            if holders(folder).keys() == {key}:
                break
            folder.discard([key])
            time.sleep(random.uniform(0, 0.3))
            _outwait(folder)
        else:
            raise InputError(f"{folder} is being claimed by other runs at this moment")
        folder.fence_out({*folder.names(SCRATCH)} - {run})
        for prefix in (CLAIMS, HEARTBEATS):
            folder.discard(f"{prefix}/{name}" for name in folder.names(prefix) if name != run)
        renewer.start()
        yield key
    finally:
        released.set()
        if renewer.is_alive():
            renewer.join()
        # If the store is out of reach, the fault that ended the run is the one to report.
        with contextlib.suppress(OSError):
            folder.discard([key, heartbeat])
            folder.fence_out([run])


def _outwait(folder: Folder) -> None:
    """Return once every other claim has proved dead."""
    for key, record in holders(folder).items():
        if record["machine"] != _machine():
            say(f"waiting up to {PATIENCE:.0f} s for a sign of life from {describe_holder(record)}")
            deadline = time.monotonic() + PATIENCE
            while (now := holders(folder).get(key)) == record and time.monotonic() < deadline:
                time.sleep(RENEWAL / 4)
            if now in (record, None):
                folder.discard([key])
                continue
        raise InputError(f"{folder} is in use by another run: {describe_holder(record)}")


def _may_live(record: dict[str, Any]) -> bool:
    if record["machine"] != _machine():
        return bool(time.time() - record["renewed"] < LONG_AGO)
    try:
        process = psutil.Process(record["pid"])
        return bool(abs(_birth(process) - record["born"]) < 2 and process.status() != "zombie")
    except psutil.NoSuchProcess:
        return False


def _birth(process: psutil.Process) -> float:
    # Since boot, so that setting the clock does not make a live process look like a new one.
    return float(process.create_time() - psutil.boot_time())


def _machine() -> str:
    """Where a process id can be looked up.

    Containers may share a host name, but not a namespace, and /proc may hide other users.
    """
    boot, namespace = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/ns/pid")
    if boot.exists() and namespace.exists():
        return f"{boot.read_text().strip()} {namespace.readlink()} {os.getuid()}"
    return socket.gethostname()


def _own_record() -> dict[str, Any]:
    process = psutil.Process()
    return {
        "user": process.username(),
        "host": socket.gethostname(),
        "pid": process.pid,
        "since": time.strftime("%Y-%m-%d %H:%M:%S %Z"),
        "machine": _machine(),
        "born": _birth(process),
    }
