"""The arguments shared by the commands that read a store, and what they open."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    import xarray as xr

MetricName = Annotated[
    str, Argument(metavar="METRIC", help="Such as s_hat, recovered, success or prediction_error.")
]
Where = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=VALUE",
        help="Keep one value, a list A,B,C or a range LOW:HIGH (ends included). May be repeated.",
    ),
]
Confidence = Annotated[float, Option(help="The level of the intervals.")]
SuccessTol = Annotated[float, Option(help="The relative error under which a trial is a success.")]


@contextmanager
def selected(
    store: str,
    where: list[str] | None,
    success_tol: float,
    cluster: str | None,
    cluster_file: Path | None,
) -> Iterator["xr.Dataset"]:
    """The chosen part of a store. Within the block, Dask computes on the cluster, if any."""
    from sparsesweep.pipeline import open_sweep
    from sparsesweep.pipeline.analysis.selection import parse_where, select

    ds = select(open_sweep(store, success_tol=success_tol), **parse_where(where))
    if cluster is None and cluster_file is None:
        yield ds
        return
    from sparsesweep.pipeline.cluster.connect import connect

    with connect(cluster, cluster_file) as client, client.as_current() if client else nullcontext():
        yield ds
