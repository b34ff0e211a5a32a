"""``sparsesweep diagnose`` on 1,000×5,000, from the shell."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import PROGRAM, Row, seconds

SUPPORT = ["--support", ",".join(map(str, range(20)))]


def rows() -> Iterator[Row]:
    A = np.random.default_rng(0).standard_normal((1000, 5000))
    unit = A / np.linalg.norm(A, axis=0)
    coherence = np.abs(np.triu(unit.T @ unit, 1)).max()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "A.npy")
        np.save(path, A)
        for job, options in {"": [], ", with a support of 20": SUPPORT}.items():
            yield Row(f"diagnose 1000×5000{job}", _time(path, options, coherence), "s", 20)


def _time(path: Path, options: list[str], coherence: float) -> float:
    command = [PROGRAM, "diagnose", path, "--format", "json", *options]
    time, done = seconds(lambda: subprocess.run(command, capture_output=True, check=True))
    np.testing.assert_allclose(json.loads(done.stdout)[0]["upper"], coherence)
    return time
