"""The ``sparsesweep`` command."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Annotated

import typer

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.messages import say
from sparsesweep.workflows.cli.diagnose import diagnose
from sparsesweep.workflows.cli.drop import drop
from sparsesweep.workflows.cli.new import new
from sparsesweep.workflows.cli.plot import plot
from sparsesweep.workflows.cli.query import query
from sparsesweep.workflows.cli.replay import replay
from sparsesweep.workflows.cli.report import report
from sparsesweep.workflows.cli.reproduce import reproduce
from sparsesweep.workflows.cli.run import run
from sparsesweep.workflows.cli.solve import solve
from sparsesweep.workflows.cli.status import status
from sparsesweep.workflows.cli.verify import verify

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"sparsesweep {version('sparsesweep')}")
        raise typer.Exit


@app.callback()
def sparsesweep(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find out when a sparse solver recovers the signal.

    To start from an example, run `sparsesweep new`.
    """


_SWEEPING = (new, run, status, verify, drop, query, plot, report, replay, reproduce)
for command in (*_SWEEPING, solve, diagnose):
    app.command()(command)


class _Stopped(BaseException):
    """A signal asked the program to stop. Unwinding releases the store and any cluster jobs."""


def _stop(number: int, _: FrameType | None) -> None:
    raise _Stopped(number)


def _stop_again(lost: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that is raised inside a finaliser, so the signal is sent again."""
    if isinstance(lost.exc_value, _Stopped):
        threading.Timer(0.01, os.kill, (os.getpid(), lost.exc_value.args[0])).start()
    else:
        sys.__unraisablehook__(lost)


def _on_signals(handler: Callable[[int, FrameType | None], None]) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):  # nohup
            signal.signal(number, handler)


def _run_command() -> None:
    try:
        _on_signals(_stop)
        app()
    finally:
        # From here on there is nothing to unwind, and nothing that would catch `_Stopped`.
        _on_signals(lambda number, _: os._exit(128 + number))


def main() -> None:
    """Run a command. A user's mistake gets a message, no traceback, and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A symbol that the terminal's encoding lacks must not end the output halfway.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.unraisablehook = _stop_again
    # Full collections, as the libraries load and at exit, would double a short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    try:
        _run_command()
    except (InputError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2)
    except _Stopped as stop:
        say("interrupted; what was finished is stored, and the same command goes on from there")
        # A normal exit would wait for any thread that is still inside a solver.
        os._exit(128 + stop.args[0])
