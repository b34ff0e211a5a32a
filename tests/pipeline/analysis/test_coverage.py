"""What is called 95% covers, where failures too rare to be seen carry the mean error."""

import numpy as np
import pytest
import xarray as xr
from sweeps import sweep

from sparsesweep.pipeline import difference, summarize

SPEC = {
    "design": "gaussian",
    "n": [20, 30, 40, 50],
    "d": 50,
    "s_star": 4,
    "sigma2": 0.01,
    "seeds": 3000,
    "s": "s_star",
    "solvers": ["omp", "ols"],
    "metrics": ["l2_error", "prediction_error"],
}


def coverage(ds, seeds):
    """For each question and n, the share of repeats whose interval holds the whole sweep's mean.

    A repeat draws its seeds from the sweep's with replacement, so that mean is exactly its truth.
    """
    drawn = np.random.default_rng(0).integers(ds.sizes["seed"], size=(500, seeds))
    repeats = ds.drop_vars("seed").isel(seed=xr.Variable(("repeat", "seed"), drawn))
    questions = {
        "l2_error": lambda ds: summarize(ds.sel(solver="omp"), "l2_error"),
        "prediction_error": lambda ds: summarize(ds.sel(solver="omp"), "prediction_error"),
        "omp - ols": lambda ds: difference(ds, "l2_error", "omp", "ols"),
    }
    shares = {}
    for name, ask in questions.items():
        truth, found = ask(ds)["mean"], ask(repeats)
        assert not found.approximate.any()
        assert name == "omp - ols" or (found.ci_low >= 0).all()
        shares[name] = ((found.ci_low <= truth) & (truth <= found.ci_high)).mean("repeat").values
    return shares


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["gaussian", "student_t"])
def test_every_cell_covers(tmp_path, noise):
    ds = sweep(tmp_path / "sweep", SPEC, noise=noise)
    for seeds in (20, 100):
        shares = coverage(ds, seeds)
        assert np.min(list(shares.values())) >= 0.9, shares
