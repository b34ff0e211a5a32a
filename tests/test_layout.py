"""The shape of the project: which way imports point, and what a wheel holds."""

import ast
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["common", "solvers", "pipeline", "workflows"]
SWEEP_LIBRARIES = ("dask", "distributed", "xarray", "zarr")


#: Each may import only those before it.
ORDER = ["common", "solvers"]
ORDER += [
    f"pipeline.{name}"
    for name in (
        *("model", "io", "plugins", "problems", "metrics", "trial", "spec", "store"),
        *("analysis", "diagnostics", "cluster", "execution", "api"),
    )
]
ORDER += ["workflows"]


def imports(layer):
    path = ROOT / layer.replace(".", "/")
    for file in path.rglob("*.py") if path.is_dir() else [path.with_suffix(".py")]:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((file.name, base + alias.name) for alias in node.names)


@pytest.mark.parametrize("layer", ORDER[:-1])
def test_imports_point_one_way(layer):
    allowed = tuple(f"sparsesweep.{name}." for name in ORDER[: ORDER.index(layer) + 1])
    ours = [(file, name) for file, name in imports(layer) if name.count(".") > 1]
    ours = [(file, name) for file, name in ours if name.startswith("sparsesweep.")]
    assert ours
    assert [(file, name) for file, name in ours if not f"{name}.".startswith(allowed)] == []


def test_every_part_of_the_pipeline_has_its_layer():
    found = {path.stem for path in (ROOT / "pipeline").iterdir() if path.stem[0] != "_"}
    assert {f"pipeline.{name}" for name in found - {"py"}} <= {*ORDER}


def test_the_solvers_know_nothing_of_sweeps():
    assert [each for each in imports("solvers") if each[1].startswith(SWEEP_LIBRARIES)] == []


def test_help_imports_nothing_heavy():
    script = "import sys, sparsesweep.workflows.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "numba", "pydantic", *SWEEP_LIBRARIES} & set(loaded)


@pytest.mark.service
def test_installed_from_a_wheel_or_a_git_url_it_runs_a_shipped_sweep(tmp_path):
    def call(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    source, programs = tmp_path / "source", tmp_path / "env/bin"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "results"))
    call("git", "-C", source, "init", "--quiet")
    call("git", "-C", source, "add", ".")
    call("git", "-C", source, "-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "Copy")
    call(sys.executable, "-m", "venv", "env")
    call(programs / "pip", "wheel", "--quiet", "--no-deps", source)
    (wheel,) = tmp_path.glob("*.whl")
    files = (file for layer in LAYERS for file in (ROOT / layer).rglob("*.*"))
    expected = {f"sparsesweep/{file.relative_to(ROOT)}" for file in files if file.suffix != ".pyc"}
    assert expected <= set(zipfile.ZipFile(wheel).namelist())
    for name, origin in {"wheel": wheel, "git": f"git+{source.as_uri()}"}.items():
        lock = "--constraint", ROOT / "requirements.lock"
        call(programs / "pip", "install", "--quiet", "--no-compile", *lock, origin)
        call(programs / "sparsesweep", "reproduce", "figure1b", "--quick", "--out", name)
        assert list((tmp_path / name).rglob("*.png"))
        (folder := tmp_path / f"{name}-example").mkdir()
        script = "sparsesweep new spreadsheet && sparsesweep run spreadsheet.yaml --dry-run"
        subprocess.run(
            script, shell=True, cwd=folder, env=os.environ | {"PATH": str(programs)}, check=True
        )
        call(programs / "pip", "uninstall", "--quiet", "--yes", "sparsesweep")
