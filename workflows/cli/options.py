"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Store = Annotated[str, typer.Argument(metavar="STORE", help="The path or URL of a store.")]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A profile in cluster.yaml, or a scheduler's address."),
]
ClusterFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The profiles. [default: ./cluster.yaml, or the built-in]"),
]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Local threads, without a cluster. [default: all cores]")
]
SpecOfStore = Annotated[
    Path | None, typer.Option("--spec", metavar="FILE", help="The spec that defines any plug-ins.")
]
