"""Specs read as meant, and bad ones are refused by name before anything is written."""

import re

import numpy as np
import pytest
from ruamel.yaml import YAML
from sweeps import SMALL, changed

from sparsesweep.pipeline import load_spec
from sparsesweep.pipeline.spec.export import spec_text
from sparsesweep.solvers import InputError
from sparsesweep.solvers.api import solver_names

LOWER_BOUND = changed(SMALL, design="lower_bound", epsilon=0.5)
TEXT = """design: lower_bound
n: 30
d: 20
s_star: 3
epsilon: 0.5
sigma2: 0.001
seeds: 1000
s: [1, 2]
solvers: [omp]
"""


def grid(**changes):
    return load_spec(changed(LOWER_BOUND, **changes)).grid


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epsilon": [0.5, 1.2]}, r"epsilon must be in \[0, 1\], not 1.2"),
        ({"d": 31}, "d = 31 exceeds n = 30"),
        ({"s_star": 21}, "s_star = 21 exceeds d = 20"),
        ({"sigma2": -1}, "sigma2 must be from 0"),
        ({"sigma2": float("nan")}, "sigma2 must be a finite number"),
        ({"sigma2": "0,5"}, "sigma2 must be a finite number"),
        ({"sigma2": True}, "sigma2 must be a finite number"),
        ({"sigma2": []}, "sigma2 has 0 values"),
        ({"sigma2": {"start": 2, "stop": 1, "step": 1}}, "sigma2 is empty"),
        ({"sigma2": {"start": 0, "stop": 1}}, "sigma2: this range needs step or num"),
        ({"sigma2": {"start": 0, "stop": 1, "num": 3, "scale": "log"}}, "sigma2: a log range"),
        ({"sigma2": {"start": 0, "stop": 1, "step": 1e-9}}, "sigma2 has more than 100,000"),
        ({"sigma2": {"start": 0, "stop": 1, "steps": 3}}, "sigma2: unknown key 'steps'.*'step'"),
        ({"snr": 3}, "sigma2 or snr, not both"),
        ({"sigma": 1}, "unknown key 'sigma'; did you mean 'sigma2'"),
        ({"n": 30.5}, "n must be a whole number"),
        ({"n": None}, "'n' .* is missing"),
        ({"seeds": 0}, "seeds must be a count"),
        ({"seeds": [0, 1]}, "seeds must be a count"),
        ({"seeds": None}, "'seeds' is missing"),
        ({"s": -1}, "s must be from 0"),
        ({"s": 21}, "s = 21 exceeds d = 20"),
        ({"s": "all"}, "s_star or max"),
        ({"root_seed": -1}, "root_seed is -1"),
        ({"design": "gausian"}, "unknown design 'gausian'; did you mean 'gaussian'"),
        ({"design": "gaussian"}, "'epsilon' does not apply"),
        ({"design": "file", "epsilon": None}, "'matrix' is missing"),
        ({"design": "file", "epsilon": None, "matrix": "none.npy"}, "matrix: .*none.npy"),
        ({"design": "gaussian", "epsilon": None, "n": 10**6, "d": 10**6}, "past the limit"),
        ({"design": "gaussian", "epsilon": None, "support": [0, 1, 20]}, "support names column 20"),
        ({"signal": "flat"}, "'signal' does not apply"),
        ({"dof": 5}, "'dof' does not apply"),
        ({"solvers": []}, "solvers has 0 entries"),
        ({"solvers": ["ompp"]}, "unknown solver 'ompp'; did you mean 'omp'"),
        ({"solvers": ["omp", "OMP"]}, "'omp' is listed twice"),
        ({"solvers": [{"name": "iht", "stepp": 1}]}, "unknown option 'stepp'"),
        ({"solvers": [{"name": "iht", "step": -1}]}, "step is -1"),
        ({"solvers": [{"name": "iht", "step": []}]}, "step must give 1 to"),
        ({"solvers": [{"label": "x"}]}, "either a name or a call"),
        ({"solvers": [{"name": "omp", "label": "a\x1b[2J"}]}, "printable"),
        ({"solvers": ["best_subset"], "n": 1000, "d": 1000, "s": 50}, "best_subset"),
        ({"metrics": ["shat"]}, "unknown metric 'shat'; did you mean 's_hat'"),
        ({"metrics": ["relative_risk"]}, "relative_risk needs a known Σ"),
        ({"metrics": ["validation_error"]}, "needs the key 'validation'"),
        ({"metrics": [{"label": "../x", "call": abs}]}, "cannot name a variable"),
        ({"metrics": [{"label": "NMSE", "call": abs}]}, "cannot name a variable"),
        ({"validation": 10}, "'validation' does not apply"),
        ({"design": "dct", "epsilon": None, "n": 15, "validation": 6}, "validation = 21 exceeds"),
        ({"sigma2": None, "population_snr": 1}, "needs a design with a known Σ"),
        ({"problem": abs}, "design or problem, not both"),
        ({"problem": abs, "design": None}, "does not apply to problem abs"),
        ({"design": ["lower_bound", "lower_bound"]}, "listed twice"),
        ({"design": {"name": "lower_bound", "epsilon": 0.1}}, "different values in two places"),
        ({"noise": {"call": lambda rng, n: 0, "rate": 1}}, "unexpected keyword argument 'rate'"),
        ({"timeout": 0}, "timeout is 0"),
        ({"s": "=2*sstar"}, "s: '=2.sstar': unknown name 'sstar'; did you mean 's_star'"),
        ({"s": "=n^2"}, "write a power as"),
        ({"s": "=2 n"}, "its syntax is wrong"),
        ({"s": "=n.real"}, "only arithmetic"),
        ({"s": "='a'*9"}, "only arithmetic"),
        ({"s": "=open(n)"}, "unknown function 'open'"),
        ({"s": "=9**9**9"}, "has no value"),
        ({"s": "=d-n"}, "cannot be negative"),
        ({"solvers": [{"name": "iht", "step": "=-1/n"}]}, "solvers: iht: .*step is -0.03"),
        (
            {"solvers": [{"name": "iht", "tol": "=1/sigma2"}], "sigma2": [0, 1]},
            "solvers: iht: tol: '=1/sigma2' has no value at sigma2 = 0",
        ),
        ({"metrics": []}, "metrics is empty"),
        ({"metrics": ["population_risk"]}, "needs a known Σ"),
        ({"n": list(range(30, 5030)), "sigma2": list(range(5000))}, "the limit is 10,000,000"),
    ],
)
def test_bad_spec(changes, message):
    with pytest.raises(InputError, match=message):
        load_spec(changed(LOWER_BOUND, **changes))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "n: 40\n", 'line 10: found duplicate key "n"'),
        (TEXT + "N: 40\n", "'n' is given twice"),
        (TEXT.replace("[omp]", "[omp"), "line 10"),
        (TEXT.replace("0.001", ""), "sigma2 must be .* not nothing"),
        (TEXT.replace("[omp]", "!!python/object/apply:os.getcwd []"), "constructor"),
        (TEXT.replace("[omp]", "[" * 2000 + "]" * 2000), "nested deeper"),
        (TEXT.replace("[omp]", "&a [*a, *a, *a]"), "expands to more"),
        ("", "must hold `key: value` lines"),
    ],
    ids=range(8),
)
def test_bad_file(tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_spec(tmp_path / "spec.yaml")


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("0.001", "1e-3").replace("1000", "1e3").encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.upper().encode(),
        re.sub(r"(?<=[ [])([\d.]+)", r"'\1'", TEXT).encode(),
        TEXT.replace("[omp]", "omp").replace("[1, 2]", "[2, 1, 2.0]").encode(),
    ],
    ids=range(5),
)
def test_files_as_people_save_them(tmp_path, data):
    (tmp_path / "clean.yaml").write_text(TEXT)
    (tmp_path / "typed.yaml").write_bytes(data)
    assert load_spec(tmp_path / "typed.yaml") == load_spec(tmp_path / "clean.yaml")


@pytest.mark.parametrize(
    ("key", "given", "values"),
    [
        ("epsilon", {"start": 0.5, "stop": 0.99, "step": 0.01}, [k / 100 for k in range(50, 100)]),
        ("epsilon", {"start": 0, "stop": 1, "step": 0.3}, [0, 0.3, 0.6, 0.9]),
        ("epsilon", np.linspace(0, 1, 11), [k / 10 for k in range(11)]),
        ("sigma2", {"start": 1e-2, "stop": 1, "num": 3, "scale": "log"}, [0.01, 0.1, 1]),
        ("n", {"start": 100, "stop": 1000, "num": 3, "scale": "log"}, [100, 316, 1000]),
        ("n", {"start": 30, "stop": 32}, [30, 31, 32]),
    ],
)
def test_axes(key, given, values):
    assert grid(**{key: given}).box.axes[key] == values


def test_labels():
    solvers = [
        {"name": "pht", "swaps": [10, 2]},
        {"name": "iht", "step": 0.5},
        "iht",
        {"name": "niht", "max_iter": 5},
        {"name": "omp", "label": "mine"},
    ]
    labels = ["iht", "iht(step=0.5)", "mine", "niht", "pht(swaps=2)", "pht(swaps=10)"]
    assert grid(solvers=solvers).box.solvers == labels


def test_derived_metrics_store_their_sources():
    assert list(grid(metrics=["success"]).variables) == [
        "signal_norm",
        "l2_error",
        "outcome",
        "status",
    ]


def test_a_list_of_kinds_is_an_axis_and_keys_apply_to_the_entries_that_take_them():
    found = grid(design=["lower_bound", "gaussian"], signal=["flat", "decaying"], decay=[0.5, 0.9])
    order = "n d design epsilon s_star signal amplitude decay sigma2"
    assert " ".join(found.box.axes) == order
    assert found.box.axes["signal"] == ["decaying", "flat"]
    assert found.listed == ["design", "signal", "decay"]


def test_paths_are_relative_to_the_spec(tmp_path):
    np.save(tmp_path / "A.npy", np.eye(4))
    text = "design: file\nmatrix: A.npy\ns_star: 1\nseeds: 1\ns: max\nsolvers: omp"
    (tmp_path / "spec.yaml").write_text(text)
    assert load_spec(tmp_path / "spec.yaml").grid.box.axes["n"] == [4]


def test_the_exported_spec_means_the_same():
    swept = [{"name": "iht", "label": "a: b", "step": [0.5, "spectral"], "tol": [1e-3]}]
    for original in (
        grid(solvers=[*solver_names(), *swept], sigma2=[1e-7], s={"start": 1, "stop": 5}),
        grid(design="gaussian", epsilon=None, support=[4, 2, 1], noise="student_t", s="max"),
        grid(
            design=[
                "lower_bound",
                "gaussian",
                {"call": "numpy:clip", "label": "no", "out": [1, 2]},
            ],
            noise=["gaussian", {"name": "student_t", "dof": 5}],
            solvers=[{"name": "iht", "step": ["=1/n"], "s": "max"}, {"call": "numpy:where"}],
            metrics=["nmse", "seconds", {"call": "numpy:mean", "axis": [0, 1]}],
            s="=2*s_star",
        ),
    ):
        assert load_spec(YAML(typ="safe", pure=True).load(spec_text(original))).grid == original
