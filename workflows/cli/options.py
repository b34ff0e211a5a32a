"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sparsesweep.pipeline.io.paths import user_path


def path_argument(metavar: str, help: str) -> Any:
    """A local path. Typer's own would leave `~` in `--out=~/a`, and turn `./~/a` into `~/a`."""
    return typer.Argument(metavar=metavar, help=help, parser=user_path)


def path_option(*flags: str, help: str, metavar: str = "FILE") -> Any:
    """As `path_argument`, for an option."""
    return typer.Option(*flags, metavar=metavar, help=help, parser=user_path)


Store = Annotated[str, typer.Argument(metavar="STORE", help="The path or URL of a store.")]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A profile in cluster.yaml, or a scheduler's address."),
]
ClusterFile = Annotated[
    Path | None,
    path_option(help="The profiles. [default: ./cluster.yaml, or the built-in]"),
]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Local threads, without a cluster. [default: all cores]")
]
SpecOfStore = Annotated[
    Path | None, path_option("--spec", help="The spec that defines any plug-ins.")
]
