"""``solve`` and ``diagnose``, as a user calls them."""

import csv
import io
import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
from enumeration import restricted_eigenvalues
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_linnerud
from sklearn.linear_model import LinearRegression, orthogonal_mp

from sparsesweep.workflows.cli.main import main


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    A, y = load_diabetes(return_X_y=True, as_frame=True)
    A.to_csv("A.csv", sep=";", decimal=",")
    pd.Series(y.values - y.mean()).to_csv("y.csv", index=False)
    np.savez("both.npz", A=A.values, y=y.values - y.mean())

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["sparsesweep", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        return output

    return run


@pytest.mark.parametrize("files", ["A.csv y.csv", "both.npz both.npz"])
def test_solve_agrees_with_scikit_learn(call, files):
    fit = json.loads(call(f"solve {files} --solver OMP -s 4 --format json").out)
    A, y = load_diabetes(return_X_y=True)
    coef = orthogonal_mp(A, y - y.mean(), n_nonzero_coefs=4)
    assert fit["support"] == [2, 8, 3, 6]
    assert_allclose(fit["coef"], coef)
    assert fit["residual_norm"] == pytest.approx(np.linalg.norm(y - y.mean() - A @ coef))


def test_solve_names_the_columns_and_says_how_it_read_the_files(call):
    output = call("solve A.csv y.csv -s 2")
    rows = [line.split()[:2] for line in output.out.splitlines()]
    assert rows == [["column", "name"], ["2", "bmi"], ["8", "s5"]]
    assert "A.csv: 442×10; column names on line 1; row labels in column 1" in output.err


def test_several_targets_with_an_intercept(call):
    A, Y = load_linnerud(return_X_y=True, as_frame=True)
    A.to_csv("A.csv", index=False)
    Y.to_csv("Y.csv", index=False)
    line, model = "solve A.csv Y.csv --solver fastcan -s max --format", LinearRegression().fit(A, Y)
    fit = json.loads(call(f"{line} json").out)
    assert fit["support"] == [[1, 2, 0]] * 3
    assert_allclose(fit["coef"], model.coef_.T)
    table = pd.read_csv(io.StringIO(call(f"{line} csv").out)).query("column == 'intercept'")
    assert list(table["target"]) == list(Y)
    assert_allclose(table["coef"], model.intercept_)


def test_a_fit_that_diverges_is_a_failure(call):
    output = call("solve A.csv y.csv --solver iht -s 5 --option step=50 --format json", status=1)
    assert json.loads(output.out)["coef"] == [None] * 10
    assert "diverged" in output.err


def test_an_empty_support_is_a_table_without_rows(call):
    assert call("solve A.csv y.csv -s 0 --format csv").out == "column,name,coef\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve A.csv y.csv -s 2 --solver opm", "did you mean 'omp'"),
        ("solve A.csv y.csv -s 11", "10 columns"),
        ("solve A.csv y.csv -s two", "whole number"),
        ("solve A.csv y.csv -s 2 --option normalise=false", "did you mean 'normalize'"),
        ("solve A.csv y.csv -s 2 --option normalize", "KEY=VALUE"),
        ("solve A.csv y.csv -s 2 --option normalize=[", "cannot read"),
        ("solve A.csv y.csv -s 2 --y-header FALSE", "443 rows, but the matrix has 442"),
        ("solve A.csv y.csv -s 2 --y-variable y", "--y-variable does not apply"),
        ("solve A.csv none.csv -s 2", "none.csv: No such file"),
        ("diagnose y.csv", "set --header to true"),
        ("diagnose A.csv --index maybe", "--index is 'maybe'"),
        ("diagnose A.csv --support bim", "did you mean 'bmi'"),
        ("diagnose A.csv --support 10", "from 0 to 9"),
        ("diagnose A.csv -s 0", "from 1 to 10"),
    ],
)
def test_a_mistake_gets_its_cause(call, line, message):
    output = call(line, status=2)
    assert message in output.err.splitlines()[-1]
    assert not output.out


def test_diagnose_takes_and_gives_columns_by_name(call):
    line = "diagnose A.csv -s 2,4 --support bmi,8 --no-normalize --format json"
    rows = {(row["quantity"], row["s"]): row for row in json.loads(call(line).out)}
    low, _ = restricted_eigenvalues(load_diabetes().data, 4)
    assert rows["rho_minus", 4]["lower"] == rows["rho_minus", 4]["upper"] == pytest.approx(low)
    assert rows["coherence", None]["columns"] == ["s1", "s2"]
    assert rows["null_space_property", 2]["method"] == "holds"
    assert {row["scale"] for row in rows.values()} == {"as given"}


def test_a_name_that_is_another_columns_number_is_not_guessed(call):
    pd.DataFrame(np.eye(3), columns=[1, 2, 3]).to_csv("B.csv", index=False)
    line = "diagnose B.csv --header true --support"
    assert "may mean column 0 or 1" in call(f"{line} 1", status=2).err
    assert "holds" in call(f"{line} +0,3").out


def test_printed_brackets_are_rounded_outwards(call):
    line = "diagnose A.csv -s 4,5 --effort 0"
    rows = csv.DictReader(io.StringIO(call(f"{line} --format csv").out))
    brackets = [row for row in rows if row["kind"] == "bracket"]
    shown = re.findall(r"\[(\S+), (\S+)\] +bracket", call(line).out)
    assert shown
    for row, (lower, upper) in zip(brackets, shown, strict=True):
        assert float(lower) <= float(row["lower"]) < float(row["upper"]) <= float(upper)
