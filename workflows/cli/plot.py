"""``sparsesweep plot``: curves or a heat map of one metric."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparsesweep.workflows.cli.options import Cluster, ClusterFile, Store, path_option
from sparsesweep.workflows.cli.reading import (
    METRIC_HELP,
    Confidence,
    Decibels,
    Probability,
    SuccessTol,
    Threshold,
    Tune,
    Where,
    goal,
    selected,
)


def plot(
    store: Store,
    metric: Annotated[str, Argument(metavar="METRIC", help=METRIC_HELP)],
    where: Where = None,
    out: Annotated[
        Path | None,
        path_option("--out", "-o", help="A .png, .pdf or .svg.  [default: METRIC.png]"),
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
    threshold: Threshold = None,
    fastest: Annotated[
        bool,
        Option("--fastest", help="Map the fastest solver of those that reach --probability."),
    ] = False,
    probability: Probability = None,
    tune: Tune = None,
    db: Decibels = False,
    log: Annotated[
        bool | None, Option("--log/--linear", help="The metric's scale.  [default: by its values]")
    ] = None,
    bands: Annotated[bool, Option(help="Draw intervals, or standard errors.")] = True,
    footnote: Annotated[bool, Option(help="Print the counts and the key under the figure.")] = True,
    width: Annotated[
        float | None, Option(metavar="INCHES", help="[default: 3.4 for one panel, else 7]")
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
    probability = goal(probability, fastest or threshold is not None)
    with selected(store, where, success_tol, cluster, cluster_file, tune) as ds:
        figure = pipeline.plot(
            ds,
            metric,
            x=x,
            y=y,
            hue=hue,
            quantile=quantile,
            threshold=threshold,
            fastest=fastest,
            probability=probability,
            db=db,
            log=log,
            confidence=confidence,
            bands=bands,
            footnote=footnote,
            width=width,
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    save(figure, out)
    print(out)
