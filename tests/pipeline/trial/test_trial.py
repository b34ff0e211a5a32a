"""The pure function: what it gives depends on the trial alone, and is what the definitions say."""

import pickle
import time

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from sweeps import compute, experiment, points

from sparsesweep.pipeline.metrics.path import Errors, Hits
from sparsesweep.pipeline.metrics.table import MEASURES
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.trial import draw_problem, run_trials
from sparsesweep.solvers import omp
from sparsesweep.solvers.results import Outcome


def least_squares(A, y, s):
    return np.linalg.lstsq(A, y)[0]


def compressible(rng, d, s_star):
    return rng.permutation(np.arange(1.0, d + 1) ** -2) * 5


def laplace(rng, n):
    return rng.laplace(size=n)


def whole(rng, rows=25):
    A, x = rng.standard_normal((rows, 20)), np.zeros(20)
    x[: rng.integers(1, 5)] = 1
    return A, A @ x + 0.1 * rng.standard_normal(rows), x


NO_SIZES = dict.fromkeys(["design", "n", "d", "s_star", "sigma2"])
FAMILIES = {
    "fresh": {"n": 15, "validation": 7},
    "rotated": {
        "fixed_matrix": True,
        "covariance": "toeplitz",
        "correlation": 0.5,
        "validation": 9,
    },
    "factored": {"design": "lower_bound", "epsilon": 0.6},
    "fixed": {"fixed_matrix": True, "n": 15, "sigma2": None, "snr_db": 10},
    "plug-ins": {"signal": compressible, "noise": laplace, "fixed_matrix": True, "validation": 4},
    "whole": NO_SIZES | {"problem": whole},
}
SOLVERS = ["omp", "iht", least_squares, {"name": "omp", "label": "long", "s": 9}]


AMP = {"name": "amp", "max_iter": 30, "tol": 0.01}
#: These solvers multiply a batch by A at once, and BLAS rounds by the batch's shape.
IN_LOCKSTEP = {
    "wide": {"n": 15, "solvers": [AMP]},
    "tall": {"solvers": [AMP]},
    "blocks": {"block": 2, "s_star": 4, "s": [2, 4], "solvers": ["omp", AMP]},
    "complex": {"field": "complex", "solvers": ["omp", "ols", AMP]},
    "snapshots": {"snapshots": 3, "solvers": ["omp", {"name": "ols", "joint": False}]},
    "a plug-in signal": {"signal": compressible, "solvers": [AMP]},
}
CUT = {name: family | {"solvers": SOLVERS} for name, family in FAMILIES.items()}
CUT |= {name: family | {"fixed_matrix": True} for name, family in IN_LOCKSTEP.items()}


@pytest.mark.parametrize("family", CUT)
def test_results_do_not_depend_on_how_trials_are_cut(family):
    found = experiment(**CUT[family])
    (point,), rng = points(found), np.random.default_rng(0)
    together = run_trials(
        found, [Request(point, range(140), label) for label in found.grid.solvers]
    )
    sent = pickle.loads(pickle.dumps(found))
    for label, expected in zip(found.grid.solvers, together, strict=True):
        assert (expected.arrays["status"] == Status.DONE).all()
        seeds = np.flatnonzero(rng.random(140) < 0.3)
        (some,) = run_trials(sent, [Request(point, seeds, label)])
        for name, values in some.arrays.items():
            np.testing.assert_array_equal(values, expected.arrays[name][seeds], err_msg=name)


@pytest.mark.parametrize("family", ["blocks", "complex", "snapshots"])
def test_a_trial_solved_in_lockstep_has_its_own_problems_estimate(family):
    seen = []
    compute(**CUT[family] | {"solvers": ["omp"], "seeds": 40}, observe=seen.append)
    options = {"block": IN_LOCKSTEP[family].get("block", 1), "joint": True}
    assert len(seen) == 40
    for trial in (levels[-1] for levels in seen):
        alone = omp(trial.A, trial.y, trial.s, **options)
        np.testing.assert_allclose(trial.estimate, alone.coef, atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_path_scorer_equals_the_definitions(family):
    for solver in SOLVERS:
        seen = []
        (found,) = compute(solvers=[solver], observe=seen.append, **FAMILIES[family]).values()
        names = {*Hits._fields, *Errors._fields, "validation_error"} - {"s_hat"}
        for name in names & found.arrays.keys():
            expected = [[MEASURES[name](trial) for trial in levels] for levels in seen]
            np.testing.assert_allclose(found.arrays[name], expected, 1e-8, 1e-20, err_msg=name)


def test_a_watch_that_says_no_loses_only_the_call_under_way():
    calls, found = [], experiment(solvers=[least_squares], fixed_matrix=True, s=3, seeds=20)

    def watch(request, seed, role):
        calls.extend([seed] * (role == "solver"))
        return len(calls) <= 7

    (trials,) = run_trials(found, [Request(points(found)[0], range(20), "least_squares")], watch)
    assert trials.arrays["status"].tolist() == [Status.DONE] * 7 + [Status.PENDING] * 13
    assert np.isfinite(trials.arrays["l2_error"][:, 0]).tolist() == [True] * 7 + [False] * 13


def test_variables_of_the_problem_need_no_solver():
    found = experiment(solvers=[{"label": "broken", "call": lambda A, y, s: 1 / 0}])
    (trials,) = run_trials(found, [Request(points(found)[0], range(3), "broken", ("signal_norm",))])
    np.testing.assert_allclose(trials.arrays["signal_norm"], 3**0.5)


def test_a_dense_estimate_is_judged_on_its_largest_entries():
    flat = {"label": "flat", "call": lambda A, y, s: 1 / np.linalg.norm(A, axis=0).round()}
    tied = {"design": lambda rng, n, d: np.eye(n, d), "support": "first"}
    assert not compute(solvers=[flat], **tied)["flat"].arrays["top_positives"].any()
    seen = []
    found = compute(solvers=[least_squares], sigma2=9, s=[3], seeds=40, observe=seen.extend)
    entries = [np.abs(t.estimate) * np.linalg.norm(t.A, axis=0) for t in seen]
    hits = [np.count_nonzero(t.x[np.argsort(-e)[:3]]) for t, e in zip(seen, entries, strict=True)]
    arrays = found["least_squares"].arrays
    assert arrays["top_positives"].ravel().tolist() == hits
    assert arrays["s_hat"].tolist() == [3 if count == 3 else -1 for count in hits]
    assert (arrays["true_positives"] == 3).all()
    assert min(hits) < 3 == max(hits)


def test_an_entry_with_its_own_level_stands_at_every_level():
    found = compute(
        solvers=["omp", {"name": "omp", "label": "own", "s": "=2*s_star"}], s=[0, 3, 6, 21]
    )
    usual, own = found["omp"].arrays, found["own"].arrays
    np.testing.assert_array_equal(own["l2_error"][:, :3], usual["l2_error"][:, [2, 2, 2]])
    np.testing.assert_allclose(usual["l2_error"][:, 0], usual["signal_norm"])
    assert (own["outcome"][:, 3] == Outcome.IMPOSSIBLE).all()
    assert not own["top_positives"][:, 0].any()


@pytest.mark.parametrize("fixed", [False, True])
def test_formulas_tell_a_solver_the_noise_of_its_own_trial(fixed):
    told, seen = [], []

    def listener(A, y, s, variance, rows):
        told.append((variance, rows))
        return np.zeros(A.shape[1])

    solvers = [{"call": listener, "variance": "=sigma2", "rows": "=n**2//d"}]
    keys = {"sigma2": None, "snr": 4, "s": "max", "fixed_matrix": fixed}
    compute(solvers=solvers, observe=seen.extend, **keys)
    np.testing.assert_allclose(told, [(np.mean((t.A @ t.x) ** 2) / 4, 45) for t in seen])
    assert isinstance(told[0][1], int)
    seen.clear()
    compute(
        solvers=[{"name": "omp", "residual_norm": "=sqrt(n*sigma2)"}], observe=seen.extend, **keys
    )
    for trial in seen:
        direct = omp(trial.A, trial.y, 20, residual_norm=np.linalg.norm(trial.A @ trial.x) / 2)
        np.testing.assert_allclose(trial.estimate, direct.coef, atol=1e-9)


def problem(seed=0, **changes):
    found = experiment(**changes)
    return draw_problem(found, points(found)[0], seed)


def test_other_ways_to_set_the_noise():
    keys = {"covariance": "toeplitz", "correlation": 0.35, "signal": "flat", "support": "first"}
    unit = problem(sigma2=1, **keys)
    clean, x = unit["A"] @ unit["x"], unit["x"]
    population = x @ scipy.linalg.toeplitz(0.35 ** np.arange(20)) @ x
    for noise, variance in [
        ({"snr_db": 20}, np.mean(clean**2) / 100),
        ({"population_snr": 4}, population / 4),
    ]:
        y = problem(sigma2=None, **noise, **keys)["y"]
        np.testing.assert_allclose(y - clean, (unit["y"] - clean) * variance**0.5)


@pytest.mark.parametrize(("word", "columns"), [("first", [0, 1, 2]), ("Equispaced", [0, 10, 20])])
def test_supports_by_name(word, columns):
    assert np.flatnonzero(problem(support=word, d=21)["x"]).tolist() == columns


def test_validation_rows_are_new_draws_of_the_same_law():
    seen = []
    keys = {"covariance": "equicorrelated", "correlation": 0.5, "sigma2": 4, "seeds": 1, "s": [3]}
    arrays = compute(validation=40_000, observe=seen.extend, **keys)["omp"].arrays
    np.testing.assert_allclose(arrays["validation_error"], arrays["population_risk"] + 4, rtol=0.03)
    rows, y = seen[0].validation
    assert scipy.stats.kstest(y - rows @ seen[0].x, scipy.stats.norm(0, 2).cdf).pvalue > 1e-4
    assert not np.isin(rows, seen[0].A).any()
    np.testing.assert_array_equal(arrays["l2_error"], compute(**keys)["omp"].arrays["l2_error"])


@pytest.mark.parametrize(
    "keys", [{"design": "dct"}, {"design": "file", "matrix": np.eye(20) + 1, "d": None}]
)
def test_validation_takes_the_rows_that_are_left(keys):
    seen = []
    compute(n=12, validation=8, observe=seen.extend, **keys)
    assert np.linalg.matrix_rank(np.vstack([seen[0].A, seen[0].validation[0]])) == 20


def test_seconds_time_one_call_without_its_warm_up():
    clock = []

    def slow_at_first(A, y, s):
        start = time.perf_counter()
        time.sleep(0.002 * s if clock else 0.2)
        clock.append(time.perf_counter() - start)
        return np.zeros(A.shape[1])

    found = compute(solvers=["omp", slow_at_first], metrics=["seconds"], seeds=2)
    seconds = found["slow_at_first"].arrays["seconds"].ravel()
    assert len(clock) == 1 + len(seconds)
    assert (seconds >= clock[1:]).all()
    assert (found["omp"].arrays["seconds"] > 0).all()
