"""From a profile's name to a Dask client."""

import contextlib
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.cluster.profiles import Profile, read_profile
from sparsesweep.pipeline.io.paths import user_path

if TYPE_CHECKING:
    from distributed import Client

#: The module for each kind of profile. Its `prepare` checks a profile, and starts nothing.
KINDS = {"threads": None, "processes": "processes", "ssh": "ssh", "scheduler": "existing"}
KINDS |= dict.fromkeys(["slurm", "pbs", "sge", "lsf", "oar", "moab", "htcondor"], "batch")


class Deployment(Protocol):
    def open(self) -> contextlib.AbstractContextManager[Client]: ...


def find_profile(name: str | None, file: Path | None) -> Profile:
    """The profile, checked as far as it can be without starting anything."""
    profile = read_profile(name, file)
    _prepare(profile)
    return profile


@contextlib.contextmanager
def connect(name: str | None, file: Path | None = None) -> Iterator[Client | None]:
    """Start a profile's cluster, replace the jobs that end, and release it on leaving the block.

    `name` is a profile in `file` (by default ./cluster.yaml, or else the built-in profiles), or a
    scheduler's address. This yields None for local threads.
    """
    deployment = _prepare(read_profile(name, file and user_path(file)))
    with deployment.open() if deployment else contextlib.nullcontext() as client:
        yield client


def _prepare(profile: Profile) -> Deployment | None:
    context = f"the cluster profile {profile.name!r}"
    if profile.kind not in KINDS:
        raise InputError(f"{context}: {unknown('kind', profile.kind, KINDS)}")
    try:
        if (module := KINDS[profile.kind]) is None:
            _ = profile.threads
            return None
        deployment: Deployment = importlib.import_module(f"{__package__}.{module}").prepare(profile)
    except ModuleNotFoundError as error:
        raise InputError(f"{context} needs {error.name}: install the extra `cluster`") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{context}: {' '.join(str(error).split())}") from None
    return deployment
