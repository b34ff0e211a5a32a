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

from sparsesweep.workflows.output import Format, print_table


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
