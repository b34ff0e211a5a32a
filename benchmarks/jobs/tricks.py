"""Each speed trick, beside a copy of the source in which it is switched off, on one core.

None was tuned on these shapes. One that gains under a fifth on all of them is not worth its lines.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import PROGRAM, Row
from benchmarks.jobs.greedy import problem
from benchmarks.jobs.release import direct_row, hold_to_one_core
from benchmarks.jobs.thresholding import decoys, gaussian
from benchmarks.versions import Version
from sparsesweep import solvers


class Trick(NamedTuple):
    name: str
    file: str
    on: str
    off: str  #: the text that takes the place of `on`
    jobs: list[tuple]  #: a solver, A, y and s


def tricks() -> Iterator[Trick]:
    many = [(190, 610, 55, 400), (450, 1500, 110, 100), (900, 2600, 240, 40)]
    lone = [(350, 1900, 45, 1), (1300, 7000, 90, 1)]
    yield Trick(
        "the greedy look-ahead",
        "greedy/kernel.py",
        "if high[p] > third:",
        "if False:",
        [("omp", *problem(*shape), shape[2]) for shape in lone],
    )
    yield Trick(
        "the greedy look-ahead, with a Gram matrix",
        "greedy/kernel.py",
        "AHEAD_ENTRIES = 2**14",
        "AHEAD_ENTRIES = 2**62",
        [("omp", *problem(*shape), shape[2]) for shape in many],
    )
    yield Trick(
        "the lasso's look-ahead",
        "penalised/homotopy.py",
        "LARGE = 12_000",
        "LARGE = 2**62",
        [("lasso", *problem(*shape), shape[2]) for shape in many + lone],
    )
    on_decoys = [
        ("iht", *decoys(0.8, 8, n=600, d=70, s_star=7, sigma2=1), range(1, 71)),
        ("iht", *decoys(0.55, 16, n=1500, d=230, s_star=15, sigma2=1), 45),
    ]
    yield Trick(
        "IHT on a fixed support",
        "thresholding/iht.py",
        "fast = 0 < run.s",
        "fast = False and 0 < run.s",
        [("iht", *gaussian(*shape), shape[2]) for shape in [(190, 610, 22, 64), (700, 150, 35, 64)]]
        + on_decoys,
    )
    yield Trick(
        "its closed form",
        "thresholding/fixed_support.py",
        "if len(gram.groups.in_first):",
        "if False:",
        on_decoys,
    )
    yield Trick(
        "the two groups of M(ε)",
        "thresholding/gram.py",
        "_FEWEST_COLUMNS = 16",
        "_FEWEST_COLUMNS = 2**62",
        on_decoys + [("niht", *job[1:]) for job in on_decoys],
    )


def without(trick: Trick, folder: Path, cleanup: ExitStack) -> Version:
    """An interpreter looks in its own folder first, and so imports this copy of the solvers."""
    version, copy = Version(PROGRAM, folder, cleanup), folder / "sparsesweep/solvers"
    shutil.copytree(Path(solvers.__file__).parent, copy)
    source = (copy / trick.file).read_text()
    assert source.count(trick.on) == 1
    (copy / trick.file).write_text(source.replace(trick.on, trick.off))
    assert Path(version.call(lambda: solvers.__file__)[1]).parent.samefile(copy)
    return version


def rows() -> Iterator[Row]:
    for trick in tricks():
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            pair = Version(PROGRAM, folder / "on", cleanup), without(trick, folder / "off", cleanup)
            for side in pair:
                hold_to_one_core(side)
            for job in trick.jobs:
                yield replace(direct_row(pair, *job), peer=f"without {trick.name}", target=1.2)
