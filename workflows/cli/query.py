"""``sparsesweep query``: a table of averages, quantiles, differences, thresholds or trials."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.messages import say
from sparsesweep.workflows.cli.options import Cluster, ClusterFile, Store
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
from sparsesweep.workflows.output import print_table

if TYPE_CHECKING:
    import xarray as xr


class QueryFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    latex = "latex"
    markdown = "markdown"


def query(
    store: Store,
    metrics: Annotated[list[str], Argument(metavar="METRIC...", help=METRIC_HELP)],
    where: Where = None,
    format: Annotated[QueryFormat, Option(help="How to print the rows.")] = QueryFormat.table,
    quantile: Annotated[
        list[float] | None,
        Option(metavar="Q", help="Give this quantile, such as 0.5, for the mean. May be repeated."),
    ] = None,
    difference: Annotated[
        tuple[str, str] | None,
        Option(metavar="FIRST SECOND", help="Give one solver minus another, paired by seed."),
    ] = None,
    threshold: Threshold = None,
    probability: Probability = None,
    trials: Annotated[
        bool,
        Option("--trials", help="List single trials; with --difference, those that differ."),
    ] = False,
    tune: Tune = None,
    db: Decibels = False,
    confidence: Confidence = 0.95,
    success_tol: SuccessTol = 0.01,
    cluster: Cluster = None,
    cluster_file: ClusterFile = None,
) -> None:
    """Print each metric's mean over seeds, with its interval, at each grid point."""
    from sparsesweep import pipeline
    from sparsesweep.pipeline.analysis.listing import list_trials
    from sparsesweep.pipeline.analysis.results import decibels

    if sum(question is not None for question in (quantile, difference, threshold)) > 1:
        raise InputError("give only one of --quantile, --difference and --threshold")
    if trials and (quantile or threshold or db or format in ("latex", "markdown")):
        raise InputError(
            "--trials lists the values as they are stored, so it goes with none of --quantile, "
            "--threshold, --db, LaTeX and Markdown"
        )
    probability, metrics = goal(probability, threshold is not None), list(dict.fromkeys(metrics))

    def answer(ds: xr.Dataset, metric: str) -> xr.Dataset:
        if quantile is not None:
            return pipeline.quantiles(ds, metric, quantile, confidence=confidence)
        if difference is not None:
            return pipeline.difference(ds, metric, *difference, confidence=confidence)
        if threshold is not None:
            return pipeline.threshold(ds, metric, threshold, probability, confidence=confidence)
        return pipeline.summarize(ds, metric, confidence=confidence)

    named = [item.partition("=")[0].strip("! ") for item in where or ()]
    with selected(store, where, success_tol, cluster, cluster_file, tune) as ds:
        if trials:
            fixed = [key for key in ds.coords if not ds[key].ndim and key not in named]
            frame = list_trials(ds, metrics, difference)
            print_table(frame.drop(columns=fixed * (format == "table"), errors="ignore"), format)
            return
        results = [answer(ds, metric) for metric in metrics]
    if db:
        # Beside an error, a metric that has no value in decibels stays as it is.
        errors = any("power" in result.attrs for result in results)
        results = [r if errors and "power" not in r.attrs else decibels(r) for r in results]
    _print(results, format, named)


def _print(results: list[xr.Dataset], format: QueryFormat, named: list[str]) -> None:
    import pandas as pd

    from sparsesweep.pipeline.analysis.results import for_the_eye, notes, rows, title
    from sparsesweep.workflows.typeset import MARKUPS, typeset

    if format in MARKUPS:
        print(typeset(results, MARKUPS[format]))
        return
    frames = [rows(for_the_eye(r, named) if format == "table" else r) for r in results]
    if len(frames) > 1:
        # As objects, whole numbers stay whole where another metric has none.
        named_frames = zip(map(title, results), frames, strict=True)
        joined = pd.concat(frame.astype(object).assign(metric=name) for name, frame in named_frames)
        places = [key for key in joined if any(key in result.coords for result in results)]
        frames = [joined[list(dict.fromkeys(["metric", *places, *joined]))]]
    print_table(frames[0], format)
    for note in notes(*results):
        say(note)
