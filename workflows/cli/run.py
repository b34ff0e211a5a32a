"""``sparsesweep run``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sparsesweep.common.errors import InputError
from sparsesweep.workflows.cli.options import Cluster, ClusterFile, Workers, path_argument

if TYPE_CHECKING:
    from sparsesweep.pipeline.execution.forecast import Forecast
    from sparsesweep.pipeline.execution.local import Resources


def run(
    spec: Annotated[Path, path_argument("SPEC", "A YAML file.")],
    store: Annotated[
        str | None,
        typer.Option(metavar="PATH_OR_URL", help="[default: SPEC's path, ending in .zarr]"),
    ] = None,
    cluster: Cluster = None,
    cluster_file: ClusterFile = None,
    workers: Workers = None,
    redo: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="Compute this solver afresh. May be repeated."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LABEL", help="Accept an edit of this solver, if stored trials still agree."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Give the size and time of the run; write nothing.")
    ] = False,
) -> None:
    """Run a sweep, or the part of it that the store lacks."""
    from sparsesweep.pipeline.api import forecast, sweep
    from sparsesweep.pipeline.cluster.preload import keep_freed_memory

    keep_freed_memory()
    resources = where_to_run(cluster, cluster_file, workers)
    location = spec.absolute().with_suffix(".zarr") if store is None else store
    if dry_run:
        _print(forecast(spec, location, resources, redo or (), keep or ()))
    elif sweep(spec, location, resources, redo or (), keep or ())[1].failed:
        raise typer.Exit(1)


def where_to_run(cluster: str | None, file: Path | None, workers: int | None) -> Resources:
    """The options' meaning. A bad profile is refused here, before anything is written."""
    from sparsesweep.pipeline.execution.local import Resources

    if cluster is None and file is None:
        return Resources(workers=workers)
    if workers is not None:
        raise InputError("--workers is for this machine; a cluster's size is set in its profile")
    from sparsesweep.pipeline.cluster.connect import connect, find_profile

    if (profile := find_profile(cluster, file)).kind == "threads":
        return Resources(workers=profile.threads)
    return Resources(lambda: connect(cluster, file))


def _print(expected: Forecast) -> None:
    from sparsesweep.pipeline.io.messages import duration, size_text

    cores, seconds = expected.cores, expected.core_seconds
    shared = "at least " * expected.at_least + duration(seconds / cores)
    if most := expected.most_trials:
        print("focus:           these figures are for its next round; later ones follow from the")
        print(f"                 results, and `seeds` allows {most:,} trials in all")
    print(f"trials:          {expected.trials:,} ({expected.to_compute:,} to compute)")
    print(f"blocks:          about {expected.blocks:,}")
    print(f"disk size:       about {size_text(expected.disk_bytes)}")
    print(f"files:           about {expected.files:,}")
    print(f"memory:          up to {size_text(expected.memory_bytes)} for a trial")
    where = f"on {cores} local core{'s' * (cores > 1)}"
    print(f"estimated time:  {shared} {where} ({duration(seconds)} on one)")
