"""How many jobs a profile asks for: a fixed number, or one that follows the work left."""

import math
from dataclasses import dataclass
from typing import Any

from dask.utils import parse_timedelta
from pydantic import BaseModel, NonNegativeInt, PositiveInt

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.documents import validate

#: The scheduler's metadata holds, under this key, the core-seconds that are yet to be submitted.
BACKLOG = "sparsesweep-backlog"
KEYS = ("scale", "adapt", "n_workers")
MAX_JOBS = 10_000


class _Scale(BaseModel):
    """The arguments of Dask's `Cluster.scale`."""

    n: PositiveInt | None = None
    jobs: PositiveInt | None = None
    cores: PositiveInt | None = None


class _Adapt(BaseModel):
    """The arguments of Dask's `Cluster.adapt`."""

    minimum: NonNegativeInt = 0
    maximum: PositiveInt | None = None
    minimum_jobs: NonNegativeInt = 0
    maximum_jobs: PositiveInt | None = None
    target_duration: str | float = "1 minute"


@dataclass(frozen=True)
class Scaling:
    minimum: int  #: jobs
    maximum: int
    seconds_per_job: float = math.inf  #: the core-seconds that justify one job

    def jobs_for(self, seconds: float) -> int:
        needed = max(math.ceil(seconds / self.seconds_per_job), int(seconds > 0))
        return min(self.maximum, max(self.minimum, needed))


def take_scaling(options: dict[str, Any], workers: int, cores: int, default: int = 1) -> Scaling:
    """Remove the keys for scaling from `options`. A job has `workers` on `cores` cores."""
    given = {key: options.pop(key) for key in KEYS if key in options}
    if len(given) > 1:
        raise InputError(f"give only one of {' and '.join(given)}")
    key, value = given.popitem() if given else ("scale", {"jobs": default})
    arguments = value if isinstance(value, dict) else {"n" if key != "adapt" else "maximum": value}
    if key == "adapt":
        scaling = _adaptive(validate(_Adapt, arguments, "adapt: "), workers, cores)
    else:
        scale = validate(_Scale, arguments, f"{key}: ")
        jobs = max(scale.jobs or 1, (scale.n or 0) / workers, (scale.cores or 0) / cores)
        scaling = Scaling(math.ceil(jobs), math.ceil(jobs))
    if scaling.maximum > MAX_JOBS:
        raise InputError(f"{key} asks for {scaling.maximum:,} jobs; the limit is {MAX_JOBS:,}")
    return scaling


def _adaptive(adapt: _Adapt, workers: int, cores: int) -> Scaling:
    minimum = max(adapt.minimum_jobs, math.ceil(adapt.minimum / workers))
    maximum = adapt.maximum_jobs or math.ceil((adapt.maximum or 0) / workers)
    if maximum < max(1, minimum):
        raise InputError("adapt needs maximum_jobs or maximum, no smaller than the minimum")
    try:
        seconds = float(parse_timedelta(adapt.target_duration))
    except KeyError, IndexError, ValueError:
        seconds = 0
    if not seconds > 0:
        raise InputError("adapt: target_duration must be a time, such as `5 minutes`")
    return Scaling(minimum, maximum, seconds * cores)
