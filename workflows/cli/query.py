"""``sparsesweep query``: a table of averages, quantiles, differences or thresholds."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from sparsesweep.common.errors import InputError
from sparsesweep.workflows.cli.options import Cluster, ClusterFile, Store
from sparsesweep.workflows.cli.reading import (
    Confidence,
    MetricName,
    SuccessTol,
    Where,
    selected,
)
from sparsesweep.workflows.output import Format, print_table

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def query(
    store: Store,
    metric: MetricName,
    where: Where = None,
    format: Annotated[Format, Option(help="How to print the rows.")] = Format.table,
    quantile: Annotated[
        list[float] | None,
        Option(metavar="Q", help="Give this quantile, such as 0.5, for the mean. May be repeated."),
    ] = None,
    difference: Annotated[
        tuple[str, str] | None,
        Option(metavar="FIRST SECOND", help="Give one solver minus another, paired by seed."),
    ] = None,
    threshold: Annotated[
        str | None,
        Option(metavar="AXIS", help="Give where along AXIS the metric crosses --probability."),
    ] = None,
    probability: Annotated[
        float | None, Option(help="The probability that --threshold looks for.  [default: 0.5]")
    ] = None,
    confidence: Confidence = 0.95,
    success_tol: SuccessTol = 0.01,
    cluster: Cluster = None,
    cluster_file: ClusterFile = None,
) -> None:
    """Print a metric's mean over seeds, with its interval, at each grid point."""
    from sparsesweep import pipeline

    if sum(question is not None for question in (quantile, difference, threshold)) > 1:
        raise InputError("give only one of --quantile, --difference and --threshold")
    if probability is not None and threshold is None:
        raise InputError("--probability goes with --threshold AXIS")
    with selected(store, where, success_tol, cluster, cluster_file) as ds:
        if quantile is not None:
            result = pipeline.quantiles(ds, metric, quantile, confidence=confidence)
        elif difference is not None:
            result = pipeline.difference(ds, metric, *difference, confidence=confidence)
        elif threshold is not None:
            goal = 0.5 if probability is None else probability
            result = pipeline.threshold(ds, metric, threshold, goal, confidence=confidence)
        else:
            result = pipeline.summarize(ds, metric, confidence=confidence)
    if format is Format.table:
        result = _for_the_eye(result, [item.partition("=")[0].strip() for item in where or ()])
    print_table(_rows(result), format)


def _for_the_eye(result: "xr.Dataset", asked: list[str]) -> "xr.Dataset":
    """`result` without the fixed parameters that nobody asked about, or tallies of nothing."""
    from sparsesweep.pipeline.analysis.moments import TALLIES

    fixed = [name for name, coord in result.coords.items() if not coord.ndim and name not in asked]
    empty = [name for name in TALLIES if name in result and not result[name].any()]
    return result.drop_vars([*fixed, *empty, "std"], errors="ignore")


def _rows(result: "xr.Dataset") -> "pd.DataFrame":
    """A row for each grid point: its coordinates, then the results."""
    import pandas as pd

    first = next(iter(result.data_vars.values()))
    order = sorted([*first.dims, *result.coords], key=lambda name: name != "solver")
    columns = {name: result[name].broadcast_like(first) for name in [*order, *result.data_vars]}
    return pd.DataFrame({name: column.values.ravel() for name, column in columns.items()})
