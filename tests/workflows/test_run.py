"""``run`` and ``replay``, as a user calls them."""

import os
import pty
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from sparsesweep.pipeline import open_sweep

PROGRAM = Path(sys.executable).with_name("sparsesweep")
SPEC = """design: lower_bound
n: 200
d: 40
s_star: 4
epsilon: [0.5, 0.9]
sigma2: 0.5
seeds: 500
s: {start: 1, stop: 40}
solvers: [omp]
"""
#: Most of its points do not exist, and most levels of the rest exceed d.
RAGGED = """design: gaussian
fixed_matrix: true
n: 60
d: [4, 6, 8, 40]
s_star: [2, 10, 50, 60, 70]
sigma2: 0.5
seeds: 2000
s: {start: 1, stop: 40}
solvers: [omp]
"""


@pytest.fixture
def call(tmp_path):
    (tmp_path / "sweep.yaml").write_text(SPEC)
    return lambda line: subprocess.run(
        [PROGRAM, *line.split()], cwd=tmp_path, capture_output=True, text=True
    )


def test_run_again_and_replay(call, tmp_path):
    first = call("run sweep.yaml")
    assert (first.returncode, first.stdout) == (0, "")
    assert "1,000 trials done" in first.stderr
    assert "\x1b" not in first.stderr
    assert "0 trials to compute, 1,000 already stored" in call("run sweep.yaml").stderr
    assert call("replay sweep.zarr --where epsilon=0.9 --where seed=7 --out t.npz").returncode == 0
    with np.load(tmp_path / "t.npz") as found:
        errors = np.linalg.norm(found["estimates"] - found["x"], axis=-1)
        assert found["A"].shape == (200, 40)
    stored = open_sweep(tmp_path / "sweep.zarr").l2_error.sel(epsilon=0.9, seed=7)
    np.testing.assert_allclose(stored, errors, rtol=1e-10)


@pytest.mark.parametrize("spec", [SPEC, RAGGED], ids=["paths", "ragged"])
def test_dry_run_writes_nothing_and_foresees_the_size(call, tmp_path, spec):
    (tmp_path / "sweep.yaml").write_text(spec)
    said = call("run sweep.yaml --dry-run").stdout
    assert re.search(r"trials: +[\d,]+ .*blocks: .*disk size: .*estimated time: ", said, re.DOTALL)
    assert [file.name for file in tmp_path.iterdir()] == ["sweep.yaml"]
    call("run sweep.yaml")
    files = list((tmp_path / "sweep.zarr").rglob("*"))
    size = sum(512 * file.stat().st_blocks for file in files)
    number, unit = re.search(r"size: +about ([\d.]+) (.)B", said).groups()
    assert 0.5 < float(number) * {"k": 1e3, "M": 1e6}[unit] / size < 2
    assert int(re.search(r"files: +about (\d+)", said)[1]) == pytest.approx(len(files), rel=0.2)


def test_version(call):
    assert call("--version").stdout == f"sparsesweep {version('sparsesweep')}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run bad.yaml", "bad.yaml: epsilon must be in [0, 1], not 1.5"),
        ("run none.yaml", "none.yaml: no such file"),
        ("run sweep.yaml --store .", "holds something else"),
        ("run sweep.yaml --store bad.yaml", "is a file"),
        ("replay none.zarr --out t.npz", "there is no sparsesweep store"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(call, tmp_path, line, message):
    (tmp_path / "bad.yaml").write_text(SPEC.replace("0.9]", "1.5]"))
    result = call(line)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert sorted(file.name for file in tmp_path.iterdir()) == ["bad.yaml", "sweep.yaml"]


def test_a_terminal_gets_a_bar_with_rate_and_time_left(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\ndef f(A, y, s):\n time.sleep(0.01)\n return A[0]"
    )
    spec = SPEC.replace("[omp]", "[{call: 'slow.py:f'}]").replace("stop: 40", "stop: 1")
    (tmp_path / "sweep.yaml").write_text(spec.replace("500", "160"))
    screen, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    command = [PROGRAM, "run", "sweep.yaml", "--workers", "1"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=terminal, env=env) as process:
        os.close(terminal)
        shown = b""
        while b"trials done" not in shown:
            shown += os.read(screen, 65536)
    os.close(screen)
    assert process.returncode == 0
    assert re.search(r"━.* \d+/320 trials, [\d,]+/s, [\d.]+ s left", shown.decode(errors="ignore"))


def test_a_signal_after_the_command_has_ended_gives_no_traceback():
    script = "import signal; from sparsesweep.workflows.cli.main import main\n"
    script += "try: main()\nfinally: signal.raise_signal(signal.SIGINT)"
    ended = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True)
    assert (ended.returncode, ended.stderr) == (130, b"")
