"""A scheduler that is already running. Its workers are its owner's to look after."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Client
from distributed.utils import silence_logging_cmgr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster import options, tls
from sparsesweep.pipeline.cluster.profiles import Profile


def prepare(profile: Profile) -> Existing:
    given = options.check_keys(profile.options, Client)
    # Given neither, a Client would start a cluster of its own.
    if bool(given.get("address")) == bool(given.get("scheduler_file")):
        raise InputError("give either `address` or `scheduler_file`")
    if "scheduler_file" in given and not Path(given["scheduler_file"]).is_file():
        raise InputError(f"there is no scheduler_file {given['scheduler_file']}")
    return Existing(given | {"security": tls.read_security(given.get("security", False))})


@dataclass(frozen=True)
class Existing:
    given: dict[str, Any]

    @contextlib.contextmanager
    def open(self) -> Iterator[Client]:
        with silence_logging_cmgr(options.QUIET):
            try:
                client = Client(**{"timeout": 10, "set_as_default": False} | self.given)
            except (OSError, RuntimeError, TypeError, ValueError) as error:
                raise InputError(f"cannot connect to the scheduler: {error}") from None
            with client:
                yield client
