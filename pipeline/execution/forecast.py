"""What a run would do, worked out without writing anything."""

import math
import time
from dataclasses import dataclass

import numpy as np

from sparsesweep.pipeline.execution.block import Task, compute
from sparsesweep.pipeline.execution.costs import sample_points
from sparsesweep.pipeline.execution.driver import disk_needed, manifest_for, plan_for
from sparsesweep.pipeline.execution.job import Job, one_blas_thread
from sparsesweep.pipeline.execution.plan import BLOCK_SECONDS, FILE_SECONDS
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.model.grid import Grid
from sparsesweep.pipeline.spec.spec import Spec
from sparsesweep.pipeline.store.folder import Folder

_SAMPLE_POINTS = 5
_SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Forecast:
    trials: int  #: in the spec
    to_compute: int
    blocks: int  #: about; their size adapts as the run goes
    seeds_per_chunk: int
    disk_bytes: int
    core_seconds: float  #: on this machine, without compiling


def forecast(spec: Spec, folder: Folder) -> Forecast:
    """Plan the run, and time a few trials of each solver."""
    old, manifest = manifest_for(spec, folder)
    plan, form = plan_for(folder, manifest, [spec.grid.extent]), manifest.form
    job = Job(folder, manifest, spec.plugins, matrix=spec.matrix)
    seconds, blocks = 0.0, 0
    for label, todo in zip(manifest.grid.extent.solvers, plan.todo, strict=True):
        if cells := int(np.count_nonzero(todo)):
            each = form.seeds * _mean_trial(job, spec.grid, label) + FILE_SECONDS * len(
                form.variables
            )
            seconds += cells * each
            blocks += math.ceil(cells / math.ceil(BLOCK_SECONDS / each))
    disk = disk_needed(plan, spec, new=old is None)
    return Forecast(spec.grid.extent.trials, plan.trials, blocks, form.seeds, disk, seconds)


def _mean_trial(job: Job, grid: Grid, label: str) -> float:
    # Sizes come from points that exist; the other parameters step through their axes alongside.
    sized, axes = sample_points(grid), grid.extent.axes
    times: list[float] = []
    for share in (np.arange(_SAMPLE_POINTS) + 0.5) / _SAMPLE_POINTS if sized else ():
        point = dict(sized[int(share * len(sized))])
        point |= {
            k: axes[k][int(share * len(axes[k]))]
            for k in axes.keys() & {"epsilon", "sigma2", "snr"}
        }
        with one_blas_thread():
            if not times:
                _time(job, label, point, 1)  # compiles
            seeds = 1
            while (seconds := _time(job, label, point, seeds)) < _SAMPLE_SECONDS and seeds < 512:
                seeds *= 8
        times.append(seconds / seeds)
    return float(np.mean(times)) if times else 0.0


def _time(job: Job, label: str, point: Point, seeds: int) -> float:
    job.form = job.form._replace(seeds=seeds)
    start = time.perf_counter()
    compute(job, [Task((0, 0), label, point, seeds, 0.0, [])])
    return time.perf_counter() - start
