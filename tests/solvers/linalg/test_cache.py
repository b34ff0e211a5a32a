"""The kernel cache, with real processes and a tiny kernel."""

import os
import shutil
import subprocess
import sys

import pytest

from sparsesweep.solvers.linalg.jit import step

FILES = {
    "constants.py": "OFFSET = 1",
    "far/callee.py": """
from sparsesweep.solvers.linalg.jit import part
from tiny.constants import OFFSET

@part
def shifted(x):
    return x + OFFSET
""",
    "caller.py": """
from sparsesweep.solvers.linalg.jit import step
from tiny.far.callee import (
    shifted,
)

@step
def doubled(x):
    return 2 * shifted(x)
""",
}
#: Prints its results, and how often it compiled. It first waits for its input to end.
SCRIPT = """
import sys
from tiny.caller import doubled
print(flush=True)
sys.stdin.read()
{before}
print(*sorted(doubled(x) for x in {inputs}), sum(doubled.stats.cache_misses.values()))
"""
#: Root may write anywhere, unless it gives up that right.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []


@pytest.fixture
def project(tmp_path):
    for name, source in FILES.items():
        file = tmp_path / "project/tiny" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    return tmp_path / "project"


def start(project, inputs=(1,), before="", prefix=(), **settings):
    env = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "NUMBA_BOUNDSCHECK")}
    env |= {"XDG_CACHE_HOME": str(project.parent / "cache"), **settings}
    script = SCRIPT.format(inputs=inputs, before=before)
    command, pipe = [*prefix, sys.executable, "-B", "-Werror", "-c", script], subprocess.PIPE
    return subprocess.Popen(command, cwd=project, env=env, stdin=pipe, stdout=pipe, text=True)


def finish(process):
    with process:
        process.stdin.close()
        printed = process.stdout.read().split()
    assert process.returncode == 0
    return printed


def run(project, **how):
    return finish(start(project, **how))


def kept(project):
    files = (project.parent / "cache/sparsesweep/kernels").iterdir()
    return [file for file in files if file.suffix != ".lock"]


def test_processes_that_start_together_compile_each_signature_once(project):
    processes = [start(project, inputs) for inputs in [(1, 2.5), (2.5, 1), (1, 2.5)]]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    printed = [finish(process) for process in processes]
    assert [words[:2] for words in printed] == [["4", "7.0"]] * 3
    assert sum(int(words[2]) for words in printed) == len(kept(project)) == 2


def test_a_kernel_is_shared_just_where_its_code_would_be_the_same(project):
    assert run(project) == ["4", "1"]
    assert run(project, NUMBA_CPU_NAME="generic") == ["4", "1"]
    assert run(project, NUMBA_BOUNDSCHECK="1") == ["4", "1"]
    elsewhere = shutil.copytree(project, project.with_name("copy"))
    (elsewhere / "tiny/unrelated.py").write_text("OFFSET = 2")
    assert run(elsewhere) == ["4", "0"]
    (elsewhere / "tiny/constants.py").write_text("OFFSET = 2")
    assert run(elsewhere) == ["6", "1"]


def test_a_kept_kernel_runs_without_the_compilers_library_which_still_loads_for_another(project):
    run(project)
    loaded = "print('numba.np.arraymath' in sys.modules)"
    before = f"doubled(1); {loaded}; doubled(2.5); {loaded}"
    assert run(project, inputs=(1, 2.5), before=before) == ["False", "True", "4", "7.0", "1"]


def test_a_full_damaged_or_read_only_folder_only_costs_a_compilation(project):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run(project, before=full) == ["4", "1"]
    assert kept(project) == []
    run(project)
    (file,) = kept(project)
    file.write_bytes(file.read_bytes()[:-20])
    assert run(project) == ["4", "1"]
    file.parent.chmod(0o500)
    assert run(project, inputs=(1, 2.5), prefix=UNPRIVILEGED) == ["4", "7.0", "1"]
    assert kept(project) == [file]


def test_numbas_variable_chooses_the_folder_and_may_name_an_impossible_one(project, tmp_path):
    assert run(project, NUMBA_CACHE_DIR=str(project / "tiny/caller.py")) == ["4", "1"]
    assert run(project, NUMBA_CACHE_DIR=str(tmp_path / "chosen")) == ["4", "1"]
    assert list(tmp_path.glob("chosen/*/tiny.caller.doubled-*"))
    assert not (tmp_path / "cache").exists()


def test_a_closure_is_refused_since_its_source_does_not_fix_its_code():
    offset = 1
    with pytest.raises(TypeError, match="closure"):
        step(lambda x: x + offset)
