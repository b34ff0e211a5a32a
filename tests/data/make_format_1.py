"""Writes format_1.tar.xz: small stores of format 1, with their specs, plug-ins and values.

Run it with the Python of an environment that has commit b0f975c installed.
"""

import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from sparsesweep.pipeline import open_sweep, run

PLUGINS = '''\
import os

import numpy as np


def signs(rng, n, d, density):
    return rng.choice([-1.0, 1.0], (n, d)) * (rng.random((n, d)) < density)


def wide(A, y, s):
    """One entry too many at s = 3, and the least entry is often a true one."""
    if float(os.environ.get("FAIL_ABOVE", "inf")) < y[0]:
        raise RuntimeError("too large")
    scores = A.T @ y / len(y)
    return scores * (np.abs(scores) >= np.sort(np.abs(scores))[-s - 2 * (s == 3)])
'''
SMALL = {"design": "gaussian", "n": [12, 16], "d": 10, "s_star": 2, "sigma2": 0.1, "seeds": 6}
SMALL |= {"s": [2, 3], "solvers": ["omp"], "seeds_per_chunk": 4}
WIDE = {"call": "mine.py:wide"}
SPECS = {
    "plain": SMALL | {"n": [1, 12, 16], "solvers": ["omp", {"name": "pht", "swaps": [1, 2]}]},
    "few_metrics": SMALL | {"metrics": ["l2_error"], "s": "s_star"},
    "failed": SMALL | {"solvers": [WIDE], "n": 12, "seeds": 12},
    "plugin": SMALL
    | {"solvers": ["omp", WIDE], "design": {"call": "mine.py:signs", "density": [0.8]}},
    "s_hat": SMALL | {"solvers": [WIDE], "metrics": ["s_hat"]},
    "dantzig": SMALL | {"solvers": ["omp", "dantzig"], "n": 12},
    "matrix": {k: v for k, v in SMALL.items() if k != "d"} | {"design": "file", "matrix": "A.npy"},
    "campaign": SMALL
    | {"n": [12], "d": 8, "sigma2": [0.1], "seeds": 9, "s": [2], "metrics": ["l2_error"]}
    | {"solvers": ["ols", {"label": "scripted", "call": "scripted.py:solve"}]},
}

if __name__ == "__main__":
    archive = Path(__file__).absolute().with_name("format_1.tar.xz")
    os.chdir(folder := tempfile.mkdtemp())
    Path("mine.py").write_text(PLUGINS)
    shutil.copy(archive.parents[1] / "faults/scripted.py", folder)
    np.save("A.npy", np.random.default_rng(0).standard_normal((16, 10)))
    for name, spec in SPECS.items():
        Path(f"{name}.yaml").write_text(json.dumps(spec))
        # A second attempt finishes some of the trials that the first failed.
        for limit in ("-0.5", "0.7") if name == "failed" else ("inf",):
            os.environ["FAIL_ABOVE"] = limit
            run(f"{name}.yaml", f"{name}.zarr", workers=1)
        values = open_sweep(f"{name}.zarr").compute()
        np.savez(f"{name}.npz", **{key: values[key].values for key in values.data_vars})
    shutil.rmtree("__pycache__", ignore_errors=True)
    for name in ("scripted.py", "calls"):
        Path(name).unlink()
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(".", filter=lambda member: member.replace(uname="", mtime=0, deep=False))
    shutil.rmtree(folder)
