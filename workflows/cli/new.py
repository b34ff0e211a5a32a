"""``sparsesweep new``: list the examples, or write one."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.io.messages import say
from sparsesweep.workflows.examples import NAMES, read_example


def new(
    name: Annotated[
        str | None, Argument(metavar="[EXAMPLE]", help="Leave it out to list the examples.")
    ] = None,
) -> None:
    """Write an example to start from, and print the commands that run it.

    Its spec and other files go into the current folder. Nothing is overwritten.
    """
    if name is None:
        for each in NAMES:
            print(f"{each:{max(map(len, NAMES))}}  {read_example(each).title}")
        say("To write one into this folder: sparsesweep new EXAMPLE")
        return
    if name.lower() not in NAMES:
        raise InputError(unknown("example", name, NAMES))
    example = read_example(name.lower())
    names = [file.name for file in example.files]
    if taken := [each for each in names if os.path.lexists(each)]:
        raise InputError(
            f"this folder already has {' and '.join(taken)}, so nothing was written; "
            "for a fresh copy, use another folder"
        )
    for file in example.files:
        with Path(file.name).open("xb") as copy:
            copy.write(file.read_bytes())
    say(f"Wrote {' and '.join(names)}. Now run:")
    print(*example.commands, sep="\n")
