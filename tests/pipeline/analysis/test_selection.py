import numpy as np
import pytest
import xarray as xr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.selection import parse_where, select

LABELS = ["omp", "pht(swaps=1, tol=0.1)", "pht(swaps=2, tol=0.1)", "1e3", "a,b"]
DS = xr.Dataset(
    coords={
        "solver": LABELS,
        "swaps": ("solver", [np.nan, 1, 2, np.nan, np.nan]),
        "step": ("solver", ["", "spectral", "0.5", "", ""]),
        "delta": [0.1, 0.3, 0.5],
        "rho": [0.1, 0.2],
        "n": ("delta", [10, 30, 50]),
        "s_star": (("delta", "rho"), [[1, 2], [3, 6], [5, 10]]),
        "sigma2": [1 / 30, 0.16667, 0.16681, 0.6],
        "d": 100,
        "s": "max",
    }
)


def chosen(*conditions):
    return select(DS, **parse_where(conditions))


@pytest.mark.parametrize(
    ("conditions", "name", "expected"),
    [
        (["delta=0.3"], "delta", 0.3),
        (["delta = 3e-1"], "delta", 0.3),
        (["delta=0.5,0.1"], "delta", [0.1, 0.5]),
        (["delta=0.1", "delta=0.5"], "delta", [0.1, 0.5]),
        (["delta=0.3:0.5"], "delta", [0.3, 0.5]),
        (["delta=:0.2"], "delta", [0.1]),
        (["n=30"], "delta", 0.3),
        (["s_star=6", "delta=0.3"], "rho", 0.2),
        (["d=100", "s=max"], "d", 100),
        (["solver=OMP"], "solver", "omp"),
        (["solver=1e3"], "solver", "1e3"),
        (["solver=a,b"], "solver", "a,b"),
        (["solver=omp,pht(swaps=2, tol=0.1)"], "solver", [LABELS[0], LABELS[2]]),
        (["swaps=2"], "solver", LABELS[2]),
        (["swaps=1:"], "solver", LABELS[1:3]),
        (["step=spectral"], "solver", LABELS[1]),
        (["step=0.50"], "solver", LABELS[2]),
        (["delta!=0.3"], "delta", [0.1, 0.5]),
        (["delta != 0.3,0.5"], "delta", [0.1]),
        (["delta=0.3:", "delta!=0.5"], "delta", [0.3]),
        (["solver!=omp,1e3", "solver!=a,b"], "solver", LABELS[1:3]),
        (["sigma2=0.033"], "sigma2", 1 / 30),
        (["sigma2=0.1668"], "sigma2", 0.16681),
    ],
)
def test_values_lists_and_ranges(conditions, name, expected):
    assert chosen(*conditions)[name].values.tolist() == expected


def test_a_computed_value_finds_its_grid_point():
    assert select(DS, delta=0.1 + 0.2).delta == 0.3
    assert select(DS, delta=np.array([0.1, 0.1 + 0.2])).sizes["delta"] == 2


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("delta=0.35", "nearest values are 0.3 and 0.5"),
        ("delta=0.1,7", "nearest values are 0.3 and 0.5"),
        ("delta=0.15:0.2", "no value of delta lies from 0.15 to 0.2; the nearest values are 0.1"),
        ("sigma2=0.167", "nearest values"),
        ("sigma2=1", "nearest values"),
        ("sigma2=0", "nearest values"),
        ("rho!=0.1:", "no value of rho is left"),
        ("delta=big", "takes a number"),
        ("delta=a:b", "two numbers"),
        ("delta=,", "no value is given"),
        ("delta", "expected NAME=VALUE"),
        ("detla=0.1", "did you mean 'delta'"),
        ("d=99", "its only value is 100"),
        ("s=10", "choose from max"),
        ("solver=opm", "did you mean 'omp'"),
        ("s_star=6", "depends on delta and rho"),
    ],
)
def test_mistakes_name_their_cause(condition, message):
    with pytest.raises(InputError, match=message):
        chosen(condition)
