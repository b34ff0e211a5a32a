import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import sweep

from sparsesweep.pipeline import difference, quantiles, summarize
from sparsesweep.workflows.output import Format, print_table
from sparsesweep.workflows.typeset import MARKUPS, typeset


@pytest.fixture
def printed(capsys):
    def run(columns, format):
        print_table(pd.DataFrame(columns), format)
        return capsys.readouterr().out

    return run


def test_json_is_strict_and_keeps_infinity_apart_from_missing(printed):
    text = printed({"x": [1 / 3, np.nan, np.inf, -np.inf], "count": [1, 2, 3, 4]}, Format.json)
    rows = json.loads(text, parse_constant=pytest.fail)
    assert [row["x"] for row in rows] == [1 / 3, None, "Infinity", "-Infinity"]
    assert '"count": 1}' in text


def test_csv_keeps_every_digit(printed):
    values = [0.1 + 0.2, -1e-300, np.nan, -np.inf]
    text = printed({"x": values, "n": range(4)}, Format.csv)
    back = [float(row["x"] or "nan") for row in csv.DictReader(io.StringIO(text))]
    np.testing.assert_array_equal(back, values)


def test_csv_text_is_never_a_formula(printed):
    names = ["=1+1", "+A1", "-2+3", "@x", " =1", "-5", 'a,"b"']
    rows = list(csv.reader(io.StringIO(printed({"=h": names}, Format.csv))))
    assert [row[0] for row in rows] == ["'=h", *(f"'{name}" for name in names[:5]), *names[5:]]


@pytest.mark.parametrize("format", Format)
def test_text_cannot_drive_the_terminal(printed, format):
    text = printed({"a\x1b": ["\x1b[2J[bold]x[/bold]\r\x9b\u202e"]}, format)
    assert "[bold]x[/bold]" in text
    assert not set(text) & set("\x1b\r\x9b\u202e")


def test_a_table_is_aligned_and_keeps_grid_values_apart(printed):
    columns = {"solver": ["omp", "日本"], "epsilon": [0.9999991, 0.9999992], "mean": [1 / 3, None]}
    assert printed(columns, Format.table).splitlines() == [
        "solver    epsilon      mean",
        "omp     0.9999991  0.333333",
        "日本    0.9999992       nan",
    ]


def test_a_table_is_never_cut(printed):
    text = printed({f"column_{j}": ["x" * 100] * 200 for j in range(30)}, Format.table)
    assert text.count("x" * 100) == 6000


def test_importing_loads_no_heavy_library():
    code = "import sys, sparsesweep.workflows.output; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_narrow_encoding_does_not_cut_the_table(tmp_path):
    (tmp_path / "A.csv").write_text("μ,b\n1.5,0.5\n0.5,1.5\n", encoding="utf-8")
    (tmp_path / "y.csv").write_text("y\n3.5\n1.5\n")
    program = Path(sys.executable).with_name("sparsesweep")
    said = subprocess.check_output(
        [program, "solve", "A.csv", "y.csv", "-s", "2", "--format", "csv"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert [line.split(b",")[1] for line in said.split()] == [b"name", rb"\u03bc", b"b"]


ODD = r"[a]_|&%\input{x}<b>"
PAPER = sweep(
    {"solver": [ODD, "omp"], "snr": [10, 2.5], "seed": [0, 1]},
    l2_error=[[[1.1, 1.4], [2e-7, 4e-7]], [[3.0, 3.4], [np.inf, 1]]],
    success=[0, 1],
).assign_attrs(solver_order=json.dumps(["omp", ODD]))


def cells(text, separator):
    lines = [line for line in text.splitlines() if separator in line and "---" not in line]
    return [
        [cell.strip() for cell in line.strip("| ").removesuffix("\\\\").split(separator)]
        for line in lines
    ]


def test_latex_has_solvers_across_in_the_specs_order_and_digits_to_match_the_error():
    text = typeset([summarize(PAPER, "l2_error")], MARKUPS["latex"])
    assert cells(text, " & ") == [
        [
            "snr",
            "omp",
            r"{[}a]\_\textbar{}\&\%\textbackslash{}input\{x\}\textless{}b\textgreater{}",
        ],
        ["10", r"$3.20 \pm 0.20$", r"$1.25 \pm 0.15$"],
        ["2.5", r"$\infty$", r"$(3.0 \pm 1.0) \times 10^{-7}$"],
    ]
    assert "standard error" in text


def test_markdown_has_a_column_for_each_metric():
    results = [summarize(PAPER.sel(snr=10), metric) for metric in ("success", "l2_error")]
    assert cells(typeset(results, MARKUPS["markdown"]), " | ") == [
        ["solver", "success", "l2_error"],
        ["omp", "0.5 [0.1, 0.9]", "3.20 ± 0.20"],
        [r"\[a\]\_\|\&%\\input{x}\<b\>", "0.5 [0.1, 0.9]", "1.25 ± 0.15"],
    ]


def test_quantiles_and_differences_are_typeset_with_their_intervals():
    ds, markdown = PAPER.sel(snr=10), MARKUPS["markdown"]
    ranked = cells(typeset([quantiles(ds, "l2_error", [0.5, 1])], markdown), " | ")
    assert [row[:2] for row in ranked[1:]] == [["0.5", "3.00 [0.00, ∞]"], ["1", "3.40 [3.40, ∞]"]]
    text = typeset([difference(ds, "l2_error", "omp", ODD)], markdown)
    assert cells(text, " | ")[1][2:] == ["0.00 [0.00, 0.66]", "1.00 [0.34, 1.00]"]
    assert "approximate" in text
