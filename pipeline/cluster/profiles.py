"""Finding a profile in cluster.yaml."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PositiveInt

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.io.documents import read_yaml, validate

BUILT_IN = Path(__file__).with_name("cluster.yaml")


@dataclass(frozen=True)
class Profile:
    name: str
    kind: str
    options: dict[str, Any] = field(repr=False)  # they may hold a password

    @property
    def threads(self) -> int | None:
        """How many local threads it asks for, if it names a number of them."""
        if self.kind != "threads":
            return None
        return validate(_Threads, self.options).num_workers


class _Threads(BaseModel):
    num_workers: PositiveInt | None = None


def read_profile(name: str | None, file: Path | None) -> Profile:
    """The profile `name`, the file's only or `default` profile, or a scheduler's address."""
    if name and re.fullmatch(r"\w+://.+|.+:\d+", name):
        return Profile(name, "scheduler", {"address": name})
    if file is None:
        file = Path("cluster.yaml") if Path("cluster.yaml").exists() else BUILT_IN
    profiles = {str(key): value for key, value in read_yaml(file).items()}
    if name is None:
        if len(profiles) != 1 and "default" not in profiles:
            raise InputError(f"{file}: choose a profile with --cluster: {', '.join(profiles)}")
        name = "default" if "default" in profiles else next(iter(profiles))
    if name not in profiles:
        raise InputError(f"{file}: {unknown('cluster profile', name, profiles)}")
    if not isinstance(given := profiles[name], dict) or "kind" not in given:
        raise InputError(f"{file}: the profile {name!r} needs a `kind`, such as `kind: slurm`")
    options = {str(key).replace("-", "_"): value for key, value in given.items()}
    return Profile(name, str(options.pop("kind")).lower(), options)
