"""``solve`` and ``diagnose``, as a user calls them."""

import csv
import io
import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from enumeration import restricted_eigenvalues
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file, load_diabetes, load_linnerud
from sklearn.linear_model import Lars, LinearRegression, orthogonal_mp

from sparsesweep.solvers import api
from sparsesweep.solvers.results import Fit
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
        ("solve A.csv -s 2", "y is missing"),
        ("solve A.csv y.csv -s 2 --target bmi", "not both"),
        ("solve A.csv -s 2 --target bim", "did you mean 'bmi'"),
        ("solve A.csv -s 2 --target 1 --drop 1", "column 1 is dropped"),
        ("solve A.csv -s 2 --target bmi --y-skip 1", "there is none"),
        ("solve A.csv y.csv -s 2 --option include=[bim]", "did you mean 'bmi'"),
        ("solve A.csv y.csv -s 2 --intercept --sparse", "needs a dense A"),
        ("diagnose A.csv --drop bmi --support bmi", "unknown column 'bmi'"),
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


@pytest.fixture
def raw():
    """The diabetes data as measured, with the target and a constant among the columns."""
    A, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    return A, y, A.assign(site="north", progression=y, constant=0.1)


@pytest.mark.parametrize("solver", ["omp", "lasso", "fastcan"])
def test_one_table_with_a_target_and_an_intercept(call, raw, solver):
    A, y, table = raw
    table.to_csv("table.csv", index=False)
    line = "solve table.csv --target progression --drop site --intercept -s 4 --format json"
    fit = json.loads(call(f"{line} --solver {solver}").out)
    assert_allclose(fit["intercept"], y.mean() - A.mean() @ fit["coef"][:10])
    if solver == "lasso":
        assert sorted(fit["support"]) == [2, 3, 6, 8]
        assert_allclose(
            fit["coef"][:10], Lars(n_nonzero_coefs=4).fit(A / A.std(), y).coef_ / A.std()
        )
    else:
        model = LinearRegression().fit(A[fit["names"]], y)
        assert_allclose(np.take(fit["coef"], fit["support"]), model.coef_)


def test_a_constant_column_adds_nothing_to_an_intercept(call, raw):
    raw[2].to_csv("table.csv", index=False)
    fit = json.loads(
        call("solve table.csv --target 11 --drop 10 --intercept -s max --format json").out
    )
    assert sorted(fit["names"]) == sorted(raw[0])
    assert_allclose(fit["intercept"], LinearRegression().fit(*raw[:2]).intercept_)


def test_columns_are_included_and_excluded_by_name(call):
    line = "solve A.csv y.csv -s 3 --drop sex --option include=[age,3] --option exclude=bmi"
    assert json.loads(call(f"{line} --format json").out)["names"] == ["age", "s1", "s5"]


def test_the_labels_of_a_libsvm_file_are_y(call):
    A, y = load_diabetes(return_X_y=True)
    dump_svmlight_file(A, y, "train.txt")
    fit = json.loads(call("solve train.txt -s 3 --format json").out)
    assert_allclose(fit["coef"], orthogonal_mp(A, y, n_nonzero_coefs=3))


def test_complex_and_sparse_data_reach_the_solver_and_the_fit_is_printed_in_parts(
    call, monkeypatch
):
    def least_squares(self, A, y, s):
        return Fit(np.linalg.lstsq(A.toarray(), y)[0], [[0, 1]], ["converged"], [1])

    monkeypatch.setattr(api.Solver, "__call__", least_squares)
    scipy.sparse.save_npz("Z.npz", scipy.sparse.csr_array([[1j, 0, 2], [0, 1, 3 - 4j], [0, 0, 5j]]))
    line = "solve Z.npz --target 2 --sparse -s 2 --format"
    fit = json.loads(call(f"{line} json").out)
    assert (fit["coef"], fit["residual_norm"]) == ({"real": [0, 3], "imag": [-2, -4]}, 5)
    table = pd.read_csv(io.StringIO(call(f"{line} csv").out))
    assert table.to_dict("list") == {"column": [0, 1], "coef_real": [0, 3], "coef_imag": [-2, -4]}
    assert "complex" in call("diagnose Z.npz", status=2).err
