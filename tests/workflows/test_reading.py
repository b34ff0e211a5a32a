"""The commands that read a store: query, plot and report."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sweeps import SMALL, sweep
from typer.testing import CliRunner

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import load_spec, open_sweep, summarize
from sparsesweep.workflows.cli.main import app
from sparsesweep.workflows.cli.reading import selected

HOSTILE = "=<script>document.title='run'</script>$\\x{$"
SPEC = SMALL | {
    "n": [8, 16, 60],
    "seeds": 20,
    "seeds_per_chunk": 8,
    "solvers": ["omp", {"name": "omp", "label": "literal", "normalize": False}],
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "sweep.zarr"
    sweep(path, SPEC)
    return path


def fragile(A, y, s):
    if y[0] > 1:
        raise ValueError("<img src=x onerror=alert(1)> is too big")
    return np.zeros(A.shape[1])


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "troubled.zarr"
    sweep(path, SPEC, solvers=["omp", {"label": HOSTILE, "call": fragile}])
    return path


def call(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def rows(store, *arguments):
    return json.loads(call("query", store, *arguments, "--format", "json"))


def test_a_row_has_its_coordinates_and_the_numbers_of_plain_xarray(store):
    found = rows(store, "l2_error", "--where", "solver=omp", "--where", "n=16:", "--where", "s=3,6")
    assert [(row["solver"], row["n"], row["s"]) for row in found] == [
        ("omp", n, s) for n in (16, 60) for s in (3, 6)
    ]
    raw = xr.open_zarr(store).l2_error.sel(solver="omp", seed=slice(0, 19))
    for row in found:
        sample = raw.sel(n=row["n"], s=row["s"]).values.ravel()
        expected = [sample.mean(), stats.sem(sample), 20]
        assert [row[k] for k in ("mean", "sem", "count")] == pytest.approx(expected)


def test_the_three_formats_agree(store):
    arguments = ["query", store, "recovered", "--where", "n=16", "--where", "s=3"]
    heading, *lines = (line.split() for line in call(*arguments).splitlines())
    assert heading[:7] == ["solver", "n", "s", "mean", "ci_low", "ci_high", "count"]
    in_csv = csv.DictReader(io.StringIO(call(*arguments, "--format", "csv")))
    for line, csv_row, json_row in zip(lines, in_csv, rows(*arguments[1:]), strict=True):
        assert float(csv_row["ci_low"]) == json_row["ci_low"] == pytest.approx(float(line[4]), 1e-5)


def test_quantiles_differences_and_thresholds_are_reachable(store):
    errors, cell = open_sweep(store).l2_error.sel(n=16, s=3), ["--where=n=16", "--where=s=3"]
    found = rows(store, "l2_error", *cell, "--where=solver=omp", "--quantile=0", "--quantile=1")
    omp = errors.sel(solver="omp").values
    assert [row["value"] for row in found] == [omp.min(), omp.max()]
    (gap,) = rows(store, "l2_error", *cell, "--difference", "omp", "literal")
    assert gap["mean"] == pytest.approx(np.mean(omp - errors.sel(solver="literal").values))
    where = ["--where=solver=omp", "--where=s=2,6"]
    never, found = rows(store, "recovered", *where, "--threshold=n", "--probability=0.6")
    shares = open_sweep(store).recovered.sel(solver="omp", s=6).mean("seed")
    assert found["threshold"] == pytest.approx(np.interp(0.6, shares, shares.n))
    assert (never["threshold"], never["crossing"][:12]) == (None, "outside grid")


def test_several_metrics_share_one_table(store):
    found = rows(store, "s_hat", "l2_error", "--where=n!=8:16", "--where=s=3", "--db")
    assert [(row["metric"], row["s"]) for row in found] == [("s_hat", None)] * 2 + [
        ("l2_error (dB)", 3)
    ] * 2
    errors = open_sweep(store).l2_error.sel(n=60, s=3, solver=found[2]["solver"])
    assert found[2]["mean"] == pytest.approx(20 * np.log10(errors.values.mean()))


def test_tuning_by_the_true_error_gives_each_trials_least(store):
    (found,) = rows(store, "l2_error", "--tune=l2_error", "--where=n=16", "--where=solver=omp")
    errors = open_sweep(store).l2_error.sel(n=16, solver="omp").values
    assert found["mean"] == pytest.approx(errors.min(axis=1).mean())


def test_single_trials_show_where_one_solver_failed_and_another_did_not(troubled):
    where, ds = ["--where=n=60", "--where=s=3"], open_sweep(troubled).sel(n=60, s=3)
    listed = rows(troubled, "recovered", "--trials", *where, "--where=solver!=omp")
    raised = np.flatnonzero(ds.status.sel(solver=HOSTILE) == 3).tolist()
    assert [row["seed"] for row in listed if row["status"] == "failed"] == raised != []
    apart = rows(troubled, "recovered", "--trials", *where, "--difference", HOSTILE, "omp")
    hits = ds.recovered.values
    assert [row["seed"] for row in apart] == np.flatnonzero(hits[0] != hits[1]).tolist()
    assert {row["recovered[omp]"] for row in apart} == {1}


def test_the_tolerance_for_success_is_chosen_when_asking(store):
    assert {row["mean"] for row in rows(store, "success", "--success-tol", "1e9")} == {1}


def test_a_cluster_gives_the_same_rows(store, tmp_path):
    (tmp_path / "c.yaml").write_text("one: {kind: processes, n_workers: 1}")
    line = [sys.executable, "-c", "from sparsesweep.workflows.cli.main import main; main()"]
    line += ["query", store, "s_hat", "--cluster", "one", "--cluster-file", tmp_path / "c.yaml"]
    assert subprocess.check_output(line, text=True) == call("query", store, "s_hat")


def test_the_named_cluster_does_the_reading(store, tmp_path):
    (tmp_path / "c.yaml").write_text("one: {kind: processes, n_workers: 1}")
    with selected(str(store), ["n=8"], 0.01, "one", tmp_path / "c.yaml") as ds:
        readers = ds.status.data.map_blocks(lambda block: 0 * block.astype(int) + os.getpid())
        assert os.getpid() not in readers.compute()


def test_a_query_loads_neither_numba_nor_matplotlib(store):
    code = "import sys; from sparsesweep.workflows.cli.main import app\n"
    code += "app(sys.argv[1:], standalone_mode=False)\n"
    code += "assert not {'numba', 'matplotlib'} & set(sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, "query", store, "s_hat"])
    assert b"median" in output


def test_failed_trials_are_shown_and_labels_stay_text(troubled):
    failed = int((open_sweep(troubled).status == 3).sum())
    table = list(csv.DictReader(io.StringIO(call("query", troubled, "s_hat", "--format=csv"))))
    assert sum(int(row["failed"]) for row in table) == failed > 0
    assert {row["solver"] for row in table} == {"omp", "'" + HOSTILE}
    assert "failed" in call("query", troubled, "s_hat").splitlines()[0]


def test_damage_is_never_averaged_in_but_spoils_only_its_own_cells(store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "copy.zarr")
    first = min(path for path in (copy / "l2_error").rglob("*") if path.is_file())
    first.unlink()
    with pytest.raises(InputError, match="damaged"):
        rows(copy, "l2_error")
    other = "l2_error", f"--where=solver!={xr.open_zarr(store).solver.values[0]}"
    assert rows(copy, *other) == rows(store, *other)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["query", "s_hat", "--where=n=20"], "nearest values are 16 and 60"),
        (["query", "s_hat", "--quantile=0.5", "--threshold=n"], "only one of"),
        (["query", "recovered", "--probability=0.9"], "goes with --threshold"),
        (["plot", "s_hat", "--out=figure.doc"], "must end in .png, .pdf, .svg"),
        (["report", "--out=sweep.yaml"], "must end in .html"),
    ],
)
def test_mistakes_are_refused(store, arguments, message):
    with pytest.raises(InputError, match=message):
        call(arguments[0], store, *arguments[1:])


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.SVG", b"<?xml")]
)
def test_plot_writes_each_format(store, tmp_path, name, start):
    out = tmp_path / "figures" / name
    assert call("plot", store, "recovered", "--where=s=6", "--out", out).strip() == str(out)
    assert out.read_bytes().startswith(start)
    assert b"/Type3" not in out.read_bytes()


def test_a_summary_of_a_sweep_that_is_partly_done_counts_the_rest(store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "copy.zarr")
    min(path for path in (copy / "status").rglob("*") if path.is_file()).unlink()
    result = summarize(open_sweep(copy), "s_hat")
    assert (result.unfinished.max(), result["count"].min()) == (8, 12)
    assert (result.unfinished + result["count"] == 20).all()


@pytest.fixture(scope="module")
def page(troubled):
    out = troubled.with_suffix(".html")
    call("report", troubled, "--out", out)
    return out


def test_the_report_escapes_users_text_and_names_nothing_outside(page):
    html = page.read_text(encoding="utf-8")
    assert "<script" not in html
    assert "<img src=x" not in html
    assert "is too big" in html
    assert "def fragile" in html
    assert html.index("<img") < html.index('id="summary"') < html.index("<table")
    assert {url[:5] for url in re.findall(r'(?:src|href)="([^"]*)', html)} == {"data:"}


@pytest.mark.service
def test_the_report_works_offline_in_a_browser(page, store, tmp_path):
    from playwright.sync_api import sync_playwright

    call("report", store, "--out", tmp_path / "clean.html")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    chromium = shutil.which("chromium")
    assert chromium, "this test needs chromium on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        tab, requests, messages = browser.new_context(offline=True).new_page(), [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: messages.append(message.text))
        tab.goto(page.as_uri())
        assert (requests, messages, tab.title()) == ([page.as_uri()], [], "troubled.zarr")
        assert tab.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 4
        assert "incomplete" in tab.inner_text(".progress")
        assert HOSTILE in tab.inner_text(".counts")
        tab.set_viewport_size({"width": 380, "height": 700})
        assert tab.evaluate("document.documentElement.scrollWidth") <= 380
        tab.goto((tmp_path / "clean.html").as_uri())
        with tab.expect_download() as download:
            tab.click("text=save this spec")
        download.value.save_as(tmp_path / "saved.yaml")
        browser.close()
    assert load_spec(tmp_path / "saved.yaml").grid == load_spec(SPEC).grid
