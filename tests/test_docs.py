"""The commands and code in the docs run, and the reference covers every table."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.model.parameters import PARAMETERS
from sparsesweep.pipeline.problems.covariance import COVARIANCES
from sparsesweep.pipeline.problems.designs import DESIGNS
from sparsesweep.pipeline.problems.noise import NOISES
from sparsesweep.pipeline.problems.signals import SIGNALS
from sparsesweep.pipeline.spec.spec import SpecKeys
from sparsesweep.solvers.api import find_solver, solver_names

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = re.compile(r"^```(python|sh|yaml)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"# ([\w.]+\.(?:py|yaml))\n")


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if RUNNABLE.search(text(p))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path):
    """Blocks run in order in one folder. One that starts with a file's name is saved instead."""
    script = ["import pathlib, subprocess"]
    for language, code in RUNNABLE.findall(text(page)):
        if name := FILE_NAME.match(code):
            script.append(f"pathlib.Path({name[1]!r}).write_text({code!r}, encoding='utf-8')")
        elif language == "sh":
            script.append(
                f"subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
            )
        elif language == "python":
            script.append(code)
    (tmp_path / "page.py").write_text("\n".join(script), encoding="utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "Warning:" not in result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", text(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_spec_reference_has_every_key():
    names = [*SpecKeys.model_fields, *PARAMETERS, *DESIGNS, *COVARIANCES, *SIGNALS, *NOISES]
    assert [name for name in names if f"`{name}`" not in text("docs/spec.md")] == ["plugin"]


def test_the_metrics_are_documented_as_the_table_has_them():
    rows = [f"| `{m.name}` | {m.per} | {m.meaning} |" for m in METRICS.values()]
    assert [row for row in rows if row not in text("docs/spec.md")] == []


@pytest.mark.parametrize("name", solver_names())
def test_every_solver_and_option_is_documented(name):
    words = set(re.findall(r"`(\w+)", text("docs/solvers.md")))
    assert {name, *find_solver(name).defaults} <= words
