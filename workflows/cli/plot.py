"""``sparsesweep plot``: curves or a heat map of one metric."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sparsesweep.workflows.cli.options import Cluster, ClusterFile, Store
from sparsesweep.workflows.cli.reading import (
    Confidence,
    MetricName,
    SuccessTol,
    Where,
    selected,
)


def plot(
    store: Store,
    metric: MetricName,
    where: Where = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="A .png, .pdf or .svg.  [default: METRIC.png]"),
    ] = None,
    x: Annotated[str | None, Option("--x", metavar="NAME", help="The horizontal axis.")] = None,
    y: Annotated[
        str | None, Option("--y", metavar="NAME", help="Draw a heat map with this vertical axis.")
    ] = None,
    hue: Annotated[
        str | None, Option(metavar="NAME", help="Draw a curve for each value of this.")
    ] = None,
    quantile: Annotated[
        float | None, Option(metavar="Q", help="Draw this quantile, such as 0.5, for the mean.")
    ] = None,
    log: Annotated[
        bool | None, Option("--log/--linear", help="The metric's scale.  [default: by its values]")
    ] = None,
    confidence: Confidence = 0.95,
    success_tol: SuccessTol = 0.01,
    cluster: Cluster = None,
    cluster_file: ClusterFile = None,
) -> None:
    """Draw a metric as curves with bands, or as a heat map, and print the file's name."""
    from sparsesweep import pipeline
    from sparsesweep.pipeline.analysis.plots.style import check_format, save

    out = out or Path(f"{metric}.png")
    check_format(out)
    with selected(store, where, success_tol, cluster, cluster_file) as ds:
        figure = pipeline.plot(
            ds, metric, x=x, y=y, hue=hue, quantile=quantile, log=log, confidence=confidence
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    save(figure, out)
    print(out)
