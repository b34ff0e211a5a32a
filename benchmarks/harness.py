"""Timing two sides in turn, and the row of the table that a job reports."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROGRAM = Path(sys.executable).with_name("sparsesweep")
# A child's peak memory starts from its parent's size, so a small process stands between.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Row:
    """One result. With a `peer`, `target` bounds theirs/ours from below; else ours from above."""

    job: str
    ours: float
    unit: str  #: "s" (a time for one problem or one run), "MB" or "%"
    target: float
    peer: str = ""
    theirs: float = 0.0
    first_call: float | None = None  #: seconds, which include compiling or loading the kernels


def seconds(call: Callable[[], Any]) -> tuple[float, Any]:
    """The wall time of one call, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def command(*arguments: str | Path, program: Path = PROGRAM, **options: Any) -> tuple[float, float]:
    """The seconds and peak megabytes of ``sparsesweep``, from start to exit."""
    line = [sys.executable, "-Sc", _METER, program, *arguments]
    took, done = seconds(lambda: subprocess.run(line, capture_output=True, check=True, **options))
    return took, int(done.stdout) / 1e3


def race(
    job: str,
    ours: Callable[[], Any],
    peers: dict[str, Callable[[], Any]],
    *,
    target: float,
    agree: Callable[[Any, Any], None],
    problems: int = 1,
    peer_problems: int | None = None,
    budget: float = 2.0,
) -> Row:
    """Time `ours` against the fastest of `peers`, in turn, keeping each side's best round.

    `agree(our result, theirs)` raises if the answers differ. A slow peer may solve only the first
    `peer_problems` of the `problems`. Rounds go on for `budget` seconds, and there are at least 2.
    """
    first_call, answer = seconds(ours)
    for peer in peers.values():
        agree(answer, peer())
    sides = {"": ours} | peers
    best = dict.fromkeys(sides, float("inf"))
    deadline, rounds = time.perf_counter() + budget, 0
    while rounds < 2 or time.perf_counter() < deadline:
        for name, side in sides.items():
            best[name] = min(best[name], seconds(side)[0])
        rounds += 1
    fastest = min(peers, key=best.__getitem__)
    theirs = best[fastest] / (peer_problems or problems)
    return Row(job, best[""] / problems, "s", target, fastest, theirs, first_call)
