"""The arguments shared by the commands that read a store, and what they open."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sparsesweep.common.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

METRIC_HELP = "Such as success, recovered, nmse or prediction_error."
Where = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=VALUE",
        help="Keep one value, a list A,B,C or a range LOW:HIGH (ends included); with != leave it "
        "out. May be repeated.",
    ),
]
Tune = Annotated[
    str | None,
    Option(metavar="METRIC", help="Keep each trial's level and options of least METRIC."),
]
Decibels = Annotated[bool, Option("--db", help="Give an error in decibels.")]
Threshold = Annotated[
    str | None, Option(metavar="AXIS", help="Where along AXIS the metric crosses --probability.")
]
Probability = Annotated[
    float | None, Option(help="The probability that must be reached.  [default: 0.5]")
]
Confidence = Annotated[float, Option(help="The level of the intervals.")]
SuccessTol = Annotated[float, Option(help="The relative error under which a trial is a success.")]


def goal(probability: float | None, used: bool) -> float:
    """The value of --probability, which must not be given in vain."""
    if probability is not None and not used:
        raise InputError("--probability goes with --threshold AXIS")
    return 0.5 if probability is None else probability


@contextmanager
def selected(
    store: str,
    where: list[str] | None,
    success_tol: float,
    cluster: str | None,
    cluster_file: Path | None,
    by: str | None = None,
) -> Iterator[xr.Dataset]:
    """The chosen part of a store, tuned `by` a metric. In the block, Dask uses any cluster."""
    from sparsesweep.pipeline import open_sweep
    from sparsesweep.pipeline.analysis.selection import parse_where, select
    from sparsesweep.pipeline.analysis.tuning import tune

    ds = select(open_sweep(store, success_tol=success_tol), **parse_where(where))
    ds = tune(ds, by) if by else ds
    if cluster is None and cluster_file is None:
        import dask.threaded

        # Left to choose, Dask would import all of `distributed` to look for a client.
        with dask.config.set(scheduler=dask.config.get("scheduler", None) or dask.threaded.get):
            yield ds
        return
    from sparsesweep.pipeline.cluster.connect import connect

    with connect(cluster, cluster_file) as client, client.as_current() if client else nullcontext():
        yield ds
