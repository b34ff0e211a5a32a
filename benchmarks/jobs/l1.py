"""Basis pursuit, the non-negative lasso and one lasso path, on one core beside their fastest peers.

The last row runs only if GLMNET_PYTHON names an interpreter that has python-glmnet.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import spgl1
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from benchmarks.harness import Row, race, seconds
from benchmarks.jobs.penalised import problems, same
from benchmarks.peers import one_core, spams
from sparsesweep.solvers import PartialDCT, basis_pursuit, lasso

#: glmnet's own routine, past its wrapper's checks, on its usual 100 values of λ and its usual
#: tolerance. It prints its best time, and saves its last point.
GLMNET = """
import sys, timeit
import numpy as np
from glmnet import ElasticNet
A, y, grid = np.load(sys.argv[1]).values()
model = ElasticNet(lambda_path=grid, standardize=False, fit_intercept=False)
print(min(timeit.repeat(lambda: model._fit(A, y, np.ones(len(y)), None), number=1, repeat=50)))
np.savez(sys.argv[1], model.coef_path_[:, -1])
"""


def dense_row(n, d, s_star, m) -> Row:
    A, Y = problems(n, d, s_star, m, noise=0)
    with_spams = partial(spams.lasso, Y, D=A, lambda1=1e-7, numThreads=1)
    peers = {"SPAMS": with_spams, "SPAMS (Cholesky)": partial(with_spams, cholesky=True)}

    def with_highs():
        x = linprog(np.ones(2 * d), A_eq=np.hstack([A, -A]), b_eq=Y[:, 0]).x
        return (x[:d] - x[d:])[:, None]

    def with_spgl1():
        return spgl1.spg_bp(A, Y[:, 0], opt_tol=1e-7, bp_tol=1e-7, dec_tol=1e-7)[0][:, None]

    if m == 1:  # They gain nothing from a batch.
        peers |= {"HiGHS": with_highs, "spgl1": with_spgl1}
    job, ours = f"basis_pursuit, {n}×{d}, s* = {s_star}, {m} at once", partial(basis_pursuit, A, Y)
    return race(job, ours, peers, target=2, agree=same, problems=m, budget=1)


def nonnegative_row(n, d, s, m) -> Row:
    A, Y = problems(n, d, s, m, signs=[1])
    with_spams = partial(spams.lasso, Y, D=A, L=s, lambda1=0.0, pos=True, numThreads=1)
    peers = {"SPAMS": with_spams, "SPAMS (Cholesky)": partial(with_spams, cholesky=True)}
    job = f"non-negative lasso, {n}×{d}, s = {s}, {m} at once"
    ours = partial(lasso, A, Y, s, nonnegative=True)
    return race(job, ours, peers, target=2, agree=same, problems=m, budget=1)


def transform_row(n, d, s_star, error, our_tol, their_tol) -> Row:
    """Each side has the tolerance at which it errs by about `error`."""
    rng, x = np.random.default_rng(0), np.zeros(d)
    A = PartialDCT(d, rng.choice(d, n, replace=False))
    x[rng.choice(d, s_star, replace=False)] = rng.standard_normal(s_star)
    y, orthonormal = A @ x, A * d**-0.5  # spgl1 is fastest on orthonormal rows
    tolerances = {"opt_tol": their_tol, "bp_tol": their_tol}
    return race(
        f"basis_pursuit, partial DCT {n:,}×{d:,}, s* = {s_star:,}, to {error:g}",
        partial(basis_pursuit, A, y, tol=our_tol),
        {"spgl1": lambda: spgl1.spg_bp(orthonormal, y * d**-0.5, **tolerances)[0]},
        target=2,
        agree=lambda fit, coef: assert_allclose(fit.coef, coef, atol=10 * error),
    )


def glmnet_row(python, n, d, s) -> Row:
    A, Y = problems(n, d, 10, 1)
    y = Y[:, 0]
    ours = partial(lasso, A, y, s)
    fit = ours()
    grid = np.geomspace(np.abs(y @ A).max(), fit.penalty, 100) / n
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "arrays.npz")
        np.savez(file, A, y, grid)
        theirs = float(subprocess.check_output([python, "-c", GLMNET, file]))
        (coef,) = np.load(file).values()
    values = (np.sum((y - A @ x) ** 2) / 2 + fit.penalty * abs(x).sum() for x in (fit.coef, coef))
    assert_allclose(*values, rtol=1e-3)
    best = min(seconds(ours)[0] for _ in range(50))
    return Row(f"lasso path, {n}×{d}, s = {s}, 1 at once", best, "s", 2, "glmnet", theirs)


def rows() -> Iterator[Row]:
    with one_core():
        yield dense_row(200, 400, 60, 100)
        yield dense_row(200, 400, 60, 1)
        yield dense_row(256, 1024, 40, 1)
        yield nonnegative_row(128, 512, 20, 500)
        yield transform_row(16_384, 65_536, 1000, 1e-5, 1e-5, 1e-4)
        yield transform_row(16_384, 65_536, 1000, 1e-9, 1e-10, 1e-8)
        if python := os.environ.get("GLMNET_PYTHON"):
            yield glmnet_row(python, 100, 1000, 90)
