"""The driver: claim the store, record the grid, and have the missing cells computed."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.execution.costs import check_sizes, choose_chunk_length
from sparsesweep.pipeline.execution.job import Job
from sparsesweep.pipeline.execution.local import default_workers, run_locally
from sparsesweep.pipeline.execution.plan import Plan
from sparsesweep.pipeline.execution.progress import Progress, Tally
from sparsesweep.pipeline.io.messages import say, size_text
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.plugins.loading import Plugin
from sparsesweep.pipeline.model.grid import Extent
from sparsesweep.pipeline.spec.spec import Spec
from sparsesweep.pipeline.store.barren import clear_redefined, redefined
from sparsesweep.pipeline.store.chunks import DamageError, decode, stored_bytes
from sparsesweep.pipeline.store.claim import claim, require_claim
from sparsesweep.pipeline.store.extension import (
    existing_manifest,
    extended,
    new_manifest,
    with_versions,
)
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.manifest import ROOT, SPARE_ROOT, Manifest
from sparsesweep.pipeline.store.matrix import load_matrix, save_matrix
from sparsesweep.pipeline.store.reader import with_remedy
from sparsesweep.pipeline.store.survey import asked, reader_for, written


@dataclass(frozen=True)
class Where:
    """Where to compute."""

    #: Gives a Client, or None for local threads. It is entered only if there is work to do.
    connect: Callable[[], AbstractContextManager[Any]] = contextlib.nullcontext
    workers: int | None = None  #: local threads; by default, one for each core
    progress: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers must be at least 1, not {self.workers}")


def manifest_for(spec: Spec, folder: Folder) -> tuple[Manifest | None, Manifest]:
    """The store's manifest now, and the one that it needs for `spec`. Nothing is written."""
    check_sizes(spec.grid)
    if (old := existing_manifest(folder)) is None:
        return None, new_manifest(spec.grid, spec.seeds_per_chunk or choose_chunk_length(spec.grid))
    if spec.seeds_per_chunk not in (None, old.seeds_per_chunk):
        raise InputError(f"seeds_per_chunk is {old.seeds_per_chunk} in {folder}, and cannot change")
    return old, extended(redefined(old, spec.grid, folder), spec.grid, folder)


def plan_for(folder: Folder, manifest: Manifest, extents: list[Extent]) -> Plan:
    """The cells of `extents` that are missing, or that hold failed trials."""
    wanted, reader, form = asked(manifest, extents), reader_for(folder, manifest), manifest.form
    present = written(folder, manifest)
    todo = np.where(present, np.int32(0), wanted)
    for cell in reader.attempts:
        if present[cell]:
            key = form.key("status", cell)
            try:
                status = decode(form, "status", folder.read(key), key)
            except DamageError as error:
                raise with_remedy(error, folder) from None
            if np.any(status[: wanted[cell]] == Status.FAILED):
                todo[cell] = wanted[cell]
    return Plan(manifest, todo, reader.attempts)


def disk_needed(plan: Plan, spec: Spec, *, new: bool) -> int:
    matrix = spec.matrix.nbytes if new and spec.matrix is not None else 0
    return plan.cells * stored_bytes(plan.manifest.form) + matrix


def require_space(folder: Folder, needed: int) -> None:
    if (free := folder.free_bytes()) is not None and needed > free:
        raise InputError(
            f"the sweep needs about {size_text(needed)} of disk, but {folder} has "
            f"{size_text(free)} free; store fewer metrics, levels or seeds"
        )


def drive(spec: Spec, folder: Folder, where: Where) -> tuple[Manifest, Tally]:
    """Compute what the store lacks of `spec`."""
    old, manifest = manifest_for(spec, folder)
    if old is None:  # refuse before even a folder is made
        require_space(
            folder, disk_needed(plan_for(folder, manifest, manifest.requests), spec, new=True)
        )
    with claim(folder) as key:
        old, manifest = manifest_for(spec, folder)  # another run may have come between
        if old:
            clear_redefined(folder, old, manifest)
        plan = plan_for(folder, manifest, [spec.grid.extent])
        require_space(folder, disk_needed(plan, spec, new=old is None))
        keep_matrix(spec, folder)
        if plan.cells:
            manifest = with_versions(manifest)
        if manifest != old or folder.read(SPARE_ROOT) != folder.read(ROOT):
            from sparsesweep.pipeline.store.metadata import commit

            require_claim(folder, key)
            commit(folder, manifest)
        if where.progress:
            stored = spec.grid.extent.trials - plan.trials
            say(f"{folder}: {plan.trials:,} trials to compute, {stored:,} already stored")
        return manifest, execute(folder, key, plan, spec.plugins, spec.matrix, where)


def keep_matrix(spec: Spec, folder: Folder) -> None:
    """See that the store has a sound copy of the spec's matrix."""
    if spec.matrix is not None and spec.grid.family.source:
        try:
            load_matrix(folder, spec.grid.family.source)
        except DamageError:
            save_matrix(folder, spec.matrix)


def execute(
    folder: Folder, key: str, plan: Plan, plugins: dict[str, Plugin], matrix: Any, where: Where
) -> Tally:
    """Run a plan, under the claim `key`."""
    if not plan.cells:
        return Tally()
    folder.make_folders(plan.manifest.grid.variables)
    job = Job(folder, plan.manifest, plugins, key, matrix)
    try:
        with (
            where.connect() as client,
            Progress(plan.manifest, plan.trials, shown=where.progress) as progress,
        ):
            if client is None:
                run_locally(job, plan, progress, where.workers or default_workers())
            else:
                from sparsesweep.pipeline.execution.remote import run_remotely

                run_remotely(job, plan, progress, client)
    except DamageError as error:
        raise with_remedy(error, folder) from None
    finally:
        for plugin in plugins.values():
            plugin.note_state()
    return progress.tally
