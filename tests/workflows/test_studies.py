import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr
from scipy.stats import chi2
from typer.testing import CliRunner

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import load_spec, open_sweep, tune
from sparsesweep.pipeline.store.claim import holders
from sparsesweep.pipeline.store.folder import open_folder
from sparsesweep.workflows.cli.main import app
from sparsesweep.workflows.report.findings import Verdict
from sparsesweep.workflows.studies import figure1, table, verdicts
from sparsesweep.workflows.studies.study import Sweep

FOLDER = Path(table.__file__).parent


def reproduce(*arguments):
    line = ["reproduce", *map(str, arguments)]
    return CliRunner().invoke(app, line, catch_exceptions=False).stdout


def claims(out):
    page = (out / "report.html").read_text(encoding="utf-8")
    return dict(re.findall(r'<tr><td>([^<]*)</td><td>[^<]*</td>\s*<td class="verdict (\w+)', page))


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    out = tmp_path_factory.mktemp("reproduced")
    return out, reproduce("--quick", "--out", out).split()


def test_a_quick_run_writes_every_spec_store_and_figure(quick):
    out, printed = quick
    studies = [table.STUDIES[name] for name in table.DEFAULT]
    figures = [out / f"{name}.png" for study in studies for name in study.figures]
    assert printed == [*map(str, figures), str(out / "report.html")]
    assert all(figure.with_suffix(".pdf").read_bytes()[:4] == b"%PDF" for figure in figures)
    for name, seeds in (spec for study in studies for spec in study.specs.items()):
        ds = open_sweep(out / f"{name}.zarr")
        assert ds.sizes["seed"] == load_spec(out / f"{name}.yaml").grid.box.seeds == seeds


@pytest.mark.parametrize(
    ("words", "verdict"),
    [
        ("sharp threshold", "HOLDS"),
        ("first falls and then rises", "HOLDS"),
        ("noise can only help", "IN_PART"),
        ("tends to s*·d/(s* + 1)", "FAILS"),
        ("4(1 + 2(1 − ε)s)", "FAILS"),
        ("γ ≤", "HOLDS"),
        ("generalization error", "FAILS"),
        ("no true column in its first", "HOLDS"),
        ("κ̃ log κ times", "CONSISTENT"),
        ("null-space property", "HOLDS"),
        ("canonical correlations", "HOLDS"),
        ("selection unchanged", "HOLDS"),
        ("error of lasso is at least of order 1/√n", "CONSISTENT"),
    ],
)
def test_verdicts_agree_with_what_the_maths_says(quick, words, verdict):
    assert [found for claim, found in claims(quick[0]).items() if words in claim] == [verdict]


def test_the_slow_design_gives_both_rates(quick):
    errors = tune(open_sweep(quick[0] / "slow_rate.zarr"), "prediction_error").prediction_error
    # x̂ = 0 has the error 1/√n, and the lasso does no better.
    scaled = errors.sel(solver="lasso").mean("seed") * np.sqrt(errors.n)
    np.testing.assert_allclose(scaled, 1, atol=0.01)
    # Once the best pair is the true one, its error is χ² with 2 degrees of freedom, over n.
    assert errors.sel(solver="best_subset", d=2048).load().median() < chi2(2).ppf(0.9) / 2048


def test_a_verdict_follows_the_trials(quick):
    ds = open_sweep(quick[0] / "figure1a.zarr").load()
    ds.s_hat.loc[{"epsilon": 0.5, "sigma2": 0, "seed": 3}] = 99
    ds.s_hat.loc[{"sigma2": 1}] = 95
    found = figure1.claims_a({"figure1a": Sweep(None, "", ds)})
    assert [finding.verdict for finding in found] == [Verdict.FAILS, Verdict.IN_PART]


def test_the_demo_draws_figure_1_and_recovery(tmp_path):
    printed = reproduce("demo", "--quick", "--out", tmp_path).split()
    assert [Path(path).name for path in printed] == ["figure1.png", "recovery.png", "report.html"]
    assert open_sweep(tmp_path / "demo.zarr").solver.values.tolist() == ["iht", "omp"]


def test_ctrl_c_ends_the_studies_that_run_side_by_side_with_one_message(tmp_path):
    program = Path(sys.executable).with_name("sparsesweep")
    line = [program, "reproduce", "phase", "slow_rate", "--quick", "--out", tmp_path]
    how = {"env": os.environ | {"DASK_NUM_WORKERS": "2"}, "start_new_session": True}
    with psutil.Popen(line, stderr=subprocess.PIPE, text=True, **how) as process:
        while process.poll() is None and len([*tmp_path.glob("*.zarr/zarr.json")]) < 2:
            time.sleep(0.05)
        children = process.children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        # The pipe ends only once every process that shares it has.
        said = [text for text in process.stderr if not text.endswith(".yaml\n")]
    assert len(children) >= 2
    assert (process.returncode, [text.split(";")[0] for text in said]) == (130, ["interrupted"])
    assert not any(holders(open_folder(store)) for store in tmp_path.glob("*.zarr"))


def test_an_edited_spec_is_not_overwritten(tmp_path):
    (tmp_path / "demo.yaml").write_text("design: mine\n")
    with pytest.raises(InputError, match="not the shipped spec"):
        reproduce("demo", "--out", tmp_path)
    assert (tmp_path / "demo.yaml").read_text() == "design: mine\n"


def test_an_unknown_study_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="did you mean 'phase'"):
        reproduce("demo", "phases", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_every_study_is_in_the_help_and_the_docs_and_every_spec_in_a_study():
    docs = (Path(__file__).parents[2] / "docs" / "results.md").read_text(encoding="utf-8")
    assert all(name in reproduce("--help") and f"`{name}`" in docs for name in table.STUDIES)
    used = {name for study in table.STUDIES.values() for name in study.specs}
    assert used == {path.stem for path in FOLDER.glob("*.yaml")}


def result(values, half_width=0.1):
    values = xr.DataArray(np.array(values, float))
    return xr.Dataset(
        {"mean": values, "ci_low": values - half_width, "ci_high": values + half_width}
    )


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([0, 0.5], Verdict.HOLDS),
        ([0, 0.95], Verdict.INCONCLUSIVE),
        ([0, 2], Verdict.IN_PART),
        ([-2, 0.95], Verdict.FAILS),
        ([np.nan], Verdict.INCONCLUSIVE),
    ],
)
def test_intervals_settle_a_claim_or_leave_it_open(values, verdict):
    assert verdicts.near(result(values), 0, 1) == verdict


@pytest.mark.parametrize(
    ("ratios", "upper", "lower"),
    [
        ([1, 1, 1, 1.5], Verdict.CONSISTENT, Verdict.CONSISTENT),
        ([1, 2, 4, 8], Verdict.UNSUPPORTED, Verdict.CONSISTENT),
        ([8, 4, 2, 1], Verdict.CONSISTENT, Verdict.UNSUPPORTED),
        ([1, 1, 0.5, 2], Verdict.INCONCLUSIVE, Verdict.INCONCLUSIVE),
    ],
)
def test_a_bound_is_consistent_unless_its_constant_drifts(ratios, upper, lower):
    assert verdicts.bound("", result(ratios), "").verdict == upper
    assert verdicts.bound("", result(ratios), "", upper=False).verdict == lower
