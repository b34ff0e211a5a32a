"""``sparsesweep solve`` on a user's files, beside a short script, each from the shell."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import PROGRAM, Row, race

SCRIPT = """
import json, sys
import numpy as np
from sklearn.linear_model import orthogonal_mp

def read(path):
    if path.endswith(".npy"):
        return np.load(path)
    import pandas as pd
    return pd.read_csv(path).to_numpy()

A, y = map(read, sys.argv[1:])
norms = np.linalg.norm(A, axis=0)
print(json.dumps({"coef": (orthogonal_mp(A / norms, y, n_nonzero_coefs=10) / norms).tolist()}))
"""


def solve_row(folder: str, n: int, d: int, suffix: str) -> Row:
    rng = np.random.default_rng(0)
    files = [Path(folder, name + suffix) for name in "Ay"]
    for file, values in zip(files, (rng.standard_normal((n, m)) for m in (d, 1)), strict=True):
        if suffix == ".npy":
            np.save(file, values)
        else:
            pd.DataFrame(values).add_prefix("x").to_csv(file, index=False)

    def coef(*line: str | Path) -> list[float]:
        return json.loads(subprocess.run(line, capture_output=True, check=True).stdout)["coef"]

    return race(
        f"`sparsesweep solve`, {n}×{d} in {suffix}, s = 10",
        lambda: coef(PROGRAM, "solve", *files, "-s", "10", "--format", "json"),
        {"a scikit-learn script": lambda: coef(sys.executable, "-c", SCRIPT, *files)},
        target=2,
        agree=lambda a, b: np.testing.assert_allclose(a, b, atol=1e-10),
    )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield solve_row(folder, 100, 300, ".csv")
        yield solve_row(folder, 1000, 5000, ".csv")
        yield solve_row(folder, 1000, 5000, ".npy")
