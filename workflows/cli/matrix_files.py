"""The options of the commands that read a matrix file, and the reading itself."""

import csv
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sparsesweep.common.errors import InputError
from sparsesweep.workflows.cli.options import path_argument

if TYPE_CHECKING:
    from sparsesweep.pipeline.io.matrix import NamedMatrix

MatrixFile = Annotated[
    Path, path_argument("A_FILE", "A table, a workbook, or a .npy, .npz, .mat or .mtx file.")
]
Drop = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A column to leave out, by name or number. May be repeated."),
]
Variable = Annotated[
    str | None, Option(metavar="NAME", help="The array or sheet to read, if there are several.")
]
Header = Annotated[
    str | None, Option(metavar="true|false", help="Whether a table's first row holds names.")
]
Index = Annotated[
    str | None, Option(metavar="true|false", help="Whether a table's first column holds labels.")
]
Skip = Annotated[int | None, Option(metavar="LINES", help="Lines to leave out above a table.")]
DecimalMark = Annotated[
    str | None, Option(metavar="MARK", help="A table's decimal mark: '.' or ','.")
]


def load(path: Path, A: NamedMatrix | None = None, /, **options: Any) -> NamedMatrix:
    """Read a matrix, or the y that goes with `A`, and say how the file was understood."""
    from sparsesweep.pipeline.io.matrix import read_matrix, read_targets
    from sparsesweep.pipeline.io.messages import say

    for name in ("header", "index"):
        word = options[name]
        options[name] = {"true": True, "false": False}.get(str(word).lower(), word)
    try:
        found = read_matrix(path, **options) if A is None else read_targets(path, A, **options)
    except InputError as error:
        flag = r"--\1" if A is None else r"--y-\1"
        raise InputError(re.sub(f"`({'|'.join(options)})`", flag, str(error))) from None
    say(f"{path}: {found.summary}")
    return found


def listed(texts: list[str] | None, names: tuple[str, ...] | None = None) -> list[str]:
    """The items between commas. A name that holds one may be given in double quotes, or alone."""
    groups = ([x] if x in (names or ()) else next(csv.reader([x]), []) for x in texts or ())
    return [item.strip() for group in groups for item in group]
