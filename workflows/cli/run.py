"""``sparsesweep run``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sparsesweep.common.errors import InputError
from sparsesweep.workflows.cli.options import Cluster, ClusterFile, Workers

if TYPE_CHECKING:
    from sparsesweep.pipeline.execution.driver import Where
    from sparsesweep.pipeline.execution.forecast import Forecast


def run(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML file.")],
    store: Annotated[
        str | None,
        typer.Option(metavar="PATH_OR_URL", help="[default: SPEC's path, ending in .zarr]"),
    ] = None,
    cluster: Cluster = None,
    cluster_file: ClusterFile = None,
    workers: Workers = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Give the size and time of the run; write nothing.")
    ] = False,
) -> None:
    """Run a sweep, or the part of it that the store lacks."""
    from sparsesweep.pipeline.cluster.preload import keep_freed_memory
    from sparsesweep.pipeline.execution.driver import drive, require_space
    from sparsesweep.pipeline.execution.forecast import forecast
    from sparsesweep.pipeline.spec.spec import load_spec
    from sparsesweep.pipeline.store.folder import open_folder

    keep_freed_memory()
    resolved, where = load_spec(spec), where_to_run(cluster, cluster_file, workers)
    folder = open_folder(spec.with_suffix(".zarr") if store is None else store)
    if dry_run:
        expected = forecast(resolved, folder)
        _print(expected, workers)
        require_space(folder, expected.disk_bytes)
    elif drive(resolved, folder, where)[1].failed:
        raise typer.Exit(1)


def where_to_run(cluster: str | None, file: Path | None, workers: int | None) -> "Where":
    """The options' meaning. A bad profile is refused here, before anything is written."""
    from sparsesweep.pipeline.execution.driver import Where

    if cluster is None and file is None:
        return Where(workers=workers)
    if workers is not None:
        raise InputError("--workers is for local threads; a cluster's size is set in its profile")
    from sparsesweep.pipeline.cluster.connect import connect, find_profile

    profile = find_profile(cluster, file)
    return Where(lambda: connect(cluster, file), profile.threads)


def _print(expected: "Forecast", workers: int | None) -> None:
    from sparsesweep.pipeline.execution.local import default_workers
    from sparsesweep.pipeline.io.messages import duration, size_text

    cores, seconds = workers or default_workers(), expected.core_seconds
    shared = duration(seconds / max(1, min(cores, expected.blocks)))
    print(f"trials:          {expected.trials:,} ({expected.to_compute:,} to compute)")
    chunks = f"in chunks of {expected.seeds_per_chunk:,} seeds"
    print(f"blocks:          about {expected.blocks:,}, {chunks}")
    print(f"disk size:       about {size_text(expected.disk_bytes)}")
    print(f"estimated time:  {shared} on {cores} local cores ({duration(seconds)} on one)")
