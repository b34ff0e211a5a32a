"""The commands and code in the docs run, and the reference covers every table."""

import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.problems.setting import BUILT_IN
from sparsesweep.pipeline.spec.family import NUMERIC
from sparsesweep.pipeline.spec.spec import SpecKeys
from sparsesweep.solvers.api import find_solver, solver_names

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = re.compile(r"^```(python|sh|yaml)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"# ([\w.]+\.(?:py|yaml))\n")


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


RELEASED = re.findall(
    r"^## (\w+)\n(.*?)(?=^## |\Z)",
    text("tests/data/released_examples.md"),
    re.DOTALL | re.MULTILINE,
)
EXAMPLES = {page.name: text(page) for page in PAGES if RUNNABLE.search(text(page))}
EXAMPLES |= {f"0.1.0 {name}": examples for name, examples in RELEASED}


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.slow] * page.startswith("0.1.0")) for page in EXAMPLES],
)
def test_examples_run(page, tmp_path):
    """Blocks run in order in one folder. One that starts with a file's name is saved instead."""
    script = ["import pathlib, subprocess"]
    for language, code in RUNNABLE.findall(EXAMPLES[page]):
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
    names = [
        *SpecKeys.model_fields,
        *NUMERIC,
        *(name for table in BUILT_IN.values() for name in table),
    ]
    assert [name for name in names if f"`{name}`" not in text("docs/spec.md")] == []


def test_the_metrics_are_documented_as_the_table_has_them():
    rows = [f"| `{m.name}` | {m.per} | {m.meaning} |" for m in METRICS.values()]
    assert [row for row in rows if row not in text("docs/metrics.md")] == []


@pytest.mark.parametrize("name", solver_names())
def test_every_solver_and_option_is_documented(name):
    words = set(re.findall(r"`(\w+)", text("docs/solvers.md")))
    assert {name, *find_solver(name).defaults} <= words


RELEASED_NAMES = {
    "pipeline": """run load_spec open_sweep select summarize quantiles difference threshold plot
        replay read_failures read_matrix diagnose coherence omp_guarantee restricted_spectrum gamma
        null_space_constant null_space_property""",
    "pipeline.analysis.theory": "rho_minus rho_plus kappa kappa_tilde gamma donoho_tanner",
    "pipeline.cluster.connect": "connect",
    "solvers": """Fit InputError omp ols fastcan iht accelerated_iht niht htp pht cosamp
        subspace_pursuit lasso dantzig scad mcp log_sum best_subset""",
    "solvers.estimators": "FastCanSelector SparseRegressor",
}


@pytest.mark.parametrize("module", RELEASED_NAMES)
def test_every_name_in_the_first_manual_is_kept(module):
    for name in RELEASED_NAMES[module].split():
        assert callable(pkgutil.resolve_name(f"sparsesweep.{module}:{name}"))
