"""The ``sparsesweep`` command."""

import sys

import typer

from sparsesweep.solvers.errors import InputError
from sparsesweep.workflows.commands.plot import plot
from sparsesweep.workflows.commands.query import query
from sparsesweep.workflows.commands.replay import replay
from sparsesweep.workflows.commands.report import report
from sparsesweep.workflows.commands.run import run
from sparsesweep.workflows.commands.status import status
from sparsesweep.workflows.commands.verify import verify

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def sparsesweep() -> None:
    """Find out when a sparse solver recovers the signal."""


app.command()(query)
app.command()(plot)
app.command()(report)
app.command()(run)
app.command()(status)
app.command()(verify)
app.command()(replay)


def main() -> None:
    """Run a command. A user's mistake gets a message, no traceback, and exit status 2."""
    try:
        app()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
