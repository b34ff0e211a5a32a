"""This version and the last release, each as a program and an interpreter in a folder of its own.

SPARSESWEEP_RELEASE names the release's program. Without it, the release is installed from git.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle

from benchmarks.harness import PROGRAM, command

RELEASE = "b0f975c"
_INTERPRETER = """
import pickle, sys, time
while sys.stdin.buffer.peek():
    call, budget = pickle.load(sys.stdin.buffer)
    deadline, rounds = time.perf_counter() + budget, []
    while not rounds or time.perf_counter() < deadline:
        start = time.perf_counter()
        result = call()
        rounds.append(time.perf_counter() - start)
    pickle.dump((min(rounds), result), sys.stdout.buffer)
    sys.stdout.flush()
"""


class Version:
    """One version of sparsesweep."""

    def __init__(self, program: Path, folder: Path, cleanup: ExitStack) -> None:
        self.program, self.folder, self._cleanup = program, folder, cleanup
        folder.mkdir()

    def command(self, *arguments: str | Path, env: dict | None = None) -> tuple[float, float]:
        """The seconds and peak megabytes of a command, from start to exit."""
        return command(*arguments, program=self.program, cwd=self.folder, env=env)

    def run(self, name: str, spec: dict, env: dict | None = None) -> tuple[float, float]:
        """The same for a sweep, which extends the store of this name if there is one."""
        (self.folder / f"{name}.yaml").write_text(json.dumps(spec))
        os.sync()
        return self.command("run", f"{name}.yaml", env=env)

    def remove(self, name: str) -> None:
        shutil.rmtree(self.folder / f"{name}.zarr", ignore_errors=True)

    def size(self, name: str) -> tuple[int, int]:
        """A store's files, and the bytes that it takes on the disk."""
        paths = [*(self.folder / f"{name}.zarr").rglob("*")]
        return sum(map(Path.is_file, paths)), sum(512 * path.stat().st_blocks for path in paths)

    def call(self, function: Callable[[], Any], budget: float = 0.0) -> tuple[float, Any]:
        """The best time of a lambda or a local function, over `budget` seconds, and its result."""
        cloudpickle.dump((function, budget), self._interpreter.stdin)
        self._interpreter.stdin.flush()
        return pickle.load(self._interpreter.stdout)

    @cached_property
    def _interpreter(self) -> subprocess.Popen:
        line = [self.program.with_name("python"), "-c", _INTERPRETER]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return self._cleanup.enter_context(subprocess.Popen(line, cwd=self.folder, **pipes))


@contextmanager
def versions() -> Iterator[tuple[Version, Version]]:
    """Ours, and the release."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        released = _released_program(folder / "installed")
        yield Version(PROGRAM, folder / "ours", cleanup), Version(released, folder / "old", cleanup)


def _released_program(environment: Path) -> Path:
    if given := os.environ.get("SPARSESWEEP_RELEASE"):
        return Path(given)
    project = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    install = "install", "--quiet", "--constraint", project / "requirements.lock"
    origin = f"git+{project.as_uri()}@{RELEASE}"
    subprocess.run([environment / "bin/pip", *install, origin], check=True)
    return environment / "bin/sparsesweep"
