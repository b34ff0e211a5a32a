"""``sparsesweep reproduce``: the shipped studies."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparsesweep.workflows.cli.options import path_option


def reproduce(
    studies: Annotated[
        list[str] | None,
        Argument(
            metavar="[STUDY]...",
            help="Any of figure1a, figure1b, acceleration, error_bounds, support, conditions, "
            "invariance, phase, selection, slow_rate and demo.  [default: all but demo]",
        ),
    ] = None,
    out: Annotated[
        Path,
        path_option(metavar="DIR", help="The folder for specs, stores, figures and report."),
    ] = Path("results"),
    quick: Annotated[
        bool, Option("--quick", help="Use few seeds. A later full run adds the rest.")
    ] = False,
) -> None:
    """Run the published experiments, draw their figures, and check each claim."""
    from sparsesweep.workflows.studies.running import run_studies

    for path in run_studies(studies or [], out, quick=quick):
        print(path, flush=True)
