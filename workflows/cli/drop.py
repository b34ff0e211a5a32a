"""``sparsesweep drop``."""

import sys
from typing import Annotated

import typer

from sparsesweep.workflows.cli.options import Store


def drop(
    store: Store,
    solver: Annotated[
        list[str], typer.Option(metavar="LABEL", help="The solver to remove; may be repeated.")
    ],
) -> None:
    """Remove a solver, and all its trials, from a store. At a terminal it asks first."""
    from sparsesweep import pipeline
    from sparsesweep.pipeline.io.messages import printable
    from sparsesweep.pipeline.store.comparison import labels_named
    from sparsesweep.pipeline.store.store import Store as Opened

    if sys.stdin and sys.stdin.isatty():
        labels = ", ".join(sorted(labels_named(Opened(store).grid, solver)))
        if not typer.confirm(printable(f"Delete every trial of {labels} from {store}?"), err=True):
            raise typer.Exit(1)
    print(printable(f"dropped {', '.join(pipeline.drop(store, solver))}"))
