"""Files, disk and queries of wide and of grown stores, beside the release of store format 1.

SPARSESWEEP_RELEASE names that release's program. Without it, the release is installed from git.
Its side takes several minutes.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import PROGRAM, Row, command, seconds
from benchmarks.jobs.sweeps import MILLION
from sparsesweep.pipeline import load_spec

RELEASE = "b0f975c"
SMALL = {"design": "gaussian", "signal": "gaussian", "s": "s_star", "solvers": ["omp"], "seeds": 5}
WIDE = SMALL | {
    "d": 200,
    "n": {"start": 20, "stop": 119},
    "s_star": {"start": 1, "stop": 10},
    "sigma2": {"start": 0.01, "stop": 0.1, "num": 10},
}
#: 10⁵ points, of which those with s* ≤ d exist: 2.5%.
RAGGED = SMALL | {"d": 25, "n": {"start": 26, "stop": 125}, "s_star": {"start": 1, "stop": 1000}}
PILOT = SMALL | {"d": 20, "n": 15, "s_star": 3, "sigma2": [0.1, 1], "fixed_matrix": True}


def released_program(folder: Path) -> Path:
    if given := os.environ.get("SPARSESWEEP_RELEASE"):
        return Path(given)
    project = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", "venv", folder / "release"], check=True)
    install = "install", "--quiet", "--constraint", project / "requirements.lock"
    origin = f"git+{project.as_uri()}@{RELEASE}"
    subprocess.run([folder / "release/bin/pip", *install, origin], check=True)
    return folder / "release/bin/sparsesweep"


class Side:
    """One version of the program, with a folder of its own."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program, folder
        folder.mkdir()

    def call(self, *arguments: str) -> float:
        line = [self.program, *arguments]
        options = {"cwd": self.folder, "check": True, "capture_output": True}
        return seconds(lambda: subprocess.run(line, **options))[0]

    def run(self, name: str, spec: dict) -> float:
        (self.folder / f"{name}.yaml").write_text(json.dumps(spec))
        os.sync()
        return self.call("run", f"{name}.yaml")

    def size(self, name: str) -> tuple[int, int]:
        """A store's files, and the bytes that it takes on the disk."""
        paths = [*(self.folder / f"{name}.zarr").rglob("*")]
        return sum(map(Path.is_file, paths)), sum(512 * path.stat().st_blocks for path in paths)


def wide_rows(ours: Side, release: Side) -> Iterator[Row]:
    for side in (ours, release):
        side.run("wide", WIDE)
    grid, (files, disk) = load_spec(WIDE).grid, ours.size("wide")
    sizes = {"<f8": 8, "<i4": 4, "i1": 1}
    data = grid.box.trials * sum(sizes[variable.dtype] for variable in grid.variables.values())
    job = f"10⁴ points of 5 seeds (the release: {release.size('wide')[0]:,} files)"
    yield Row(job, files, "files", 1000)
    yield Row("the same: disk over data", disk / data, "×", 3)
    for arguments in (["query", "success"], ["plot", "success"], ["report"]):
        line = arguments[0], "wide.zarr", *arguments[1:]
        took = min(ours.call(*line) for _ in range(2))
        yield Row(f"the same: `{line[0]}`", took, "s", 10, "the release", release.call(*line))


def ragged_rows(ours: Side) -> Iterator[Row]:
    ours.run("ragged", RAGGED)
    took, peak = command("query", ours.folder / "ragged.zarr", "success")
    yield Row("`query` on 10⁵ points", took, "s", 15)
    yield Row("the same: peak memory", peak, "MB", 500)


def pilot_rows(ours: Side) -> Iterator[Row]:
    ours.run("grown", PILOT)
    for name in ("grown", "fresh"):
        ours.run(name, PILOT | {"seeds": 20_000})
    for what, grown, fresh in zip(
        ("files", "disk"), *map(ours.size, ("grown", "fresh")), strict=True
    ):
        yield Row(f"5 seeds grown to 20,000, over a fresh store: {what}", grown / fresh, "×", 3)


def million_row(ours: Side, release: Side) -> Row:
    took = []
    for side in (ours, release):
        side.run("warm", MILLION | {"seeds": 1})
        took.append(side.run("million", MILLION))
        shutil.rmtree(side.folder / "million.zarr")
    return Row("a million stored paths", took[0], "s", 1, "the release", took[1])


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours, release = Side(PROGRAM, folder / "a"), Side(released_program(folder), folder / "b")
        yield from wide_rows(ours, release)
        yield from ragged_rows(ours)
        yield from pilot_rows(ours)
        yield million_row(ours, release)
