"""The experiments that ``sparsesweep new`` writes.

An example is a spec, and the other files here that have its stem. The spec's first line says what
it is, and its opening comment holds the commands that run it.
"""

import re
from pathlib import Path
from typing import NamedTuple

#: In the order in which a newcomer should meet them.
NAMES = ("compare", "phase", "tuned", "arrival", "image", "spreadsheet")


class Example(NamedTuple):
    title: str
    files: list[Path]
    commands: list[str]


def read_example(name: str) -> Example:
    spec = Path(__file__).with_name(f"{name}.yaml")
    text = spec.read_text(encoding="utf-8")
    return Example(
        title=text.partition("\n")[0].removeprefix("# "),
        files=[spec, *sorted(set(spec.parent.glob(f"{name}.*")) - {spec})],
        commands=re.findall(r"^#   (sparsesweep .*)", text, re.MULTILINE),
    )
