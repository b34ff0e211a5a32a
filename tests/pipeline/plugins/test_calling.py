"""How the user's code is called, in every role, and on what terms it competes."""

import random

import numpy as np
import pytest
from sweeps import compute, experiment, points

from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.trial import draw_problem, run_trials
from sparsesweep.solvers import InputError, omp
from sparsesweep.solvers.api import find_solver, solver_names
from sparsesweep.solvers.results import Outcome

UNEVEN = np.random.default_rng(0).standard_normal((24, 16)) * np.geomspace(0.1, 10, 16)
FILE = {"design": "file", "matrix": UNEVEN, "n": None, "d": None}
NO_SIZES = dict.fromkeys(["design", "n", "d", "s_star", "sigma2"])


def assert_equal_results(one, other, but=(), rows=...):
    for name in one.arrays.keys() - but:
        first, second = one.arrays[name][rows], other.arrays[name][rows]
        np.testing.assert_allclose(first, second, 1e-5, 1e-7, err_msg=name)


@pytest.mark.parametrize("name", solver_names())
def test_every_built_in_wrapped_as_a_plugin_gives_the_same(name):
    solver = find_solver(name)
    told = {"support": [0, 1, 2]} if solver.needs_support else {}
    plugin = {"label": "plugin", "call": lambda A, y, s: solver(A, y, s, **told).coef}
    for keys in (FILE, {"n": 14}):
        found = experiment(solvers=[name, plugin], support="first", **keys)
        requests = [Request(points(found)[0], range(12), label) for label in (name, "plugin")]
        (built_in, wrapped), (shaken,) = (
            run_trials(found, requests),
            run_trials(found, requests[:1], jitter=1),
        )
        # Where an iteration never settles, as amp's may not, the last digits of y decide its end.
        steady = np.isclose(*(t.arrays["l2_error"] for t in (built_in, shaken)), 1e-9).all(axis=1)
        assert steady.sum() >= (9 if name == "amp" else 12)
        assert (wrapped.arrays["iterations"] == -1).all()
        assert_equal_results(built_in, wrapped, but={"iterations", "outcome"}, rows=steady)


def textbook_omp(A, y, s):
    picks, x = [], np.zeros(A.shape[1])
    for _ in range(s):
        picks.append(np.abs(A.T @ (y - A @ x)).argmax())
        x[picks] = np.linalg.lstsq(A[:, picks], y)[0]
    return x


def test_textbook_omp_equals_omp_unless_it_asks_for_the_columns_as_they_are():
    raw = {"normalize": False, "label": "raw"}
    solvers = [
        "omp",
        textbook_omp,
        raw | {"call": textbook_omp},
        raw | {"name": "omp", "label": "r"},
    ]
    found = compute(solvers=solvers, seeds=30, **FILE)
    assert_equal_results(found["omp"], found["textbook_omp"], but={"iterations"})
    assert_equal_results(found["r"], found["raw"], but={"iterations"})
    assert not np.allclose(found["omp"].arrays["l2_error"], found["raw"].arrays["l2_error"])


def test_columns_have_one_norm_their_root_mean_square():
    seen = []
    compute(solvers=[lambda A, y, s: seen.append(A) or np.zeros(16)], **FILE)
    np.testing.assert_allclose(np.linalg.norm(seen[0], axis=0), np.linalg.norm(UNEVEN) / 4)


def test_a_result_that_is_not_finite_has_diverged_as_a_built_in_does():
    def unit_step(A, y, s):
        x, step = np.zeros(A.shape[1]), 1 / (A[:, 0] @ A[:, 0])
        with np.errstate(all="ignore"):
            for _ in range(4000):
                x += step * (A.T @ (y - A @ x))
                x[np.argsort(-np.abs(x))[s:]] = 0
        return x

    keys = {"n": 20, "d": 40, "s_star": 12, "s": [14], "sigma2": 0, "seeds": 4}
    found = compute(solvers=[unit_step, {"name": "iht", "step": 1}], **keys)
    assert_equal_results(found["unit_step"], found["iht"], but={"iterations"})
    assert (found["unit_step"].arrays["outcome"] == Outcome.DIVERGED).all()


def test_a_plugin_cannot_alter_the_problem_and_may_return_a_fit():
    def vandal(A, y, s):
        A[:], y[:] = 0, 0
        return np.zeros(A.shape[1])

    for keys in ({"design": "lower_bound", "epsilon": 0.5}, {}):
        found = compute(solvers=[vandal, "omp", lambda A, y, s: omp(A, y, s)], **keys)
        assert_equal_results(found["omp"], compute(**keys)["omp"])
        assert_equal_results(found["omp"], found["<lambda>"])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.zeros(19), "has shape (19,), not (d,) = (20,)"),
        (np.ones(20) * 1j, "is complex"),
        (None, "is None"),
        ((np.zeros(20), [1]), "not an array of numbers"),
    ],
)
def test_a_solvers_bad_result_fails_only_its_own_trial(result, message):
    solver = {"label": "bad", "call": lambda A, y, s: result if y[0] > 0 else np.zeros(20)}
    found = compute(solvers=["omp", solver], fixed_matrix=True, seeds=20)
    failed = found["bad"].arrays["status"] == Status.FAILED
    assert 0 < failed.sum() < 20
    assert np.isnan(found["bad"].arrays["l2_error"][:, 0]).tolist() == failed.tolist()
    assert all(message in found["bad"].errors[seed] for seed in np.flatnonzero(failed))
    assert not found["omp"].errors


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"design": lambda rng, n, d: np.ones((d, n))}, r"design .*\(20, 30\), not \(n, d\)"),
        ({"design": lambda rng, n, d: np.full((n, d), np.inf)}, "design .* holds inf"),
        ({"signal": lambda rng, d, s_star: np.ones(s_star)}, r"signal .*\(3,\), not \(d,\)"),
        ({"signal": lambda rng, d, s_star: np.eye(d)[0]}, "1 non-zeros, fewer than s_star = 3"),
        ({"noise": lambda rng, n: None}, "noise .* is None"),
        ({"noise": lambda rng, n: "loud"}, "noise .* not an array of numbers"),
        (NO_SIZES | {"problem": lambda rng: np.eye(3)}, r"problem .* not the three \(A, y, x\)"),
        (NO_SIZES | {"problem": lambda rng: (np.eye(3), [1, 2], [1, 0, 0])}, "its y has shape"),
        (NO_SIZES | {"problem": lambda rng: (np.eye(1), [np.nan], [1])}, "its y holds NaN"),
        ({"metrics": {"label": "m", "call": lambda trial: trial.x}}, "metric .* not one real"),
        ({"metrics": {"label": "m", "call": lambda trial: None}}, "returned None"),
    ],
)
def test_any_other_bad_result_is_named_at_once(keys, message):
    with pytest.raises(InputError, match=message):
        compute(**keys)


def unlucky(rng, *sizes):
    values = rng.standard_normal(sizes[0])
    return values if values[0] > 0 else 1 / 0


@pytest.mark.parametrize(
    "keys",
    [
        {"design": lambda rng, n, d: unlucky(rng, n * d).reshape(n, d)},
        {"signal": unlucky, "fixed_matrix": True},
        {"noise": unlucky, "fixed_matrix": True},
        {"metrics": {"label": "m", "call": lambda trial: 1 / int(trial.y[0] > 0)}},
    ],
)
def test_an_exception_in_any_role_fails_only_its_trial(keys):
    found = compute(seeds=30, **keys)["omp"]
    failed = np.flatnonzero(found.arrays["status"] != Status.DONE).tolist()
    assert 0 < len(failed) < 30
    assert sorted(found.errors) == failed
    assert "ZeroDivisionError: division by zero (test_calling.py" in found.errors[failed[0]]


def test_global_generators_are_seeded_from_the_trial_and_then_restored():
    def design(rng, n, d):
        return np.random.randn(n, d) + random.random()  # noqa: NPY002

    def guess(A, y, s):
        return np.random.randn(A.shape[1]) * random.random()  # noqa: NPY002

    before = np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002
    solvers = ["omp", {"name": "omp", "label": "twin"}, guess]
    first, again = (compute(design=design, solvers=solvers) for _ in range(2))
    assert before == (np.random.get_state()[1].tolist(), random.getstate())  # noqa: NPY002
    assert_equal_results(first["omp"], again["twin"])
    assert_equal_results(first["guess"], again["guess"])
    assert len(set(first["omp"].arrays["signal_power"])) == 6


def test_signal_and_noise_plugins_get_their_options_and_noise_is_scaled():
    found = experiment(
        signal={"call": lambda rng, d, s_star, top: top / np.arange(1, d + 1), "top": [2, 5]},
        noise={"call": lambda rng, n, sign: np.full(n, sign), "sign": -1},
        sigma2=9,
    )
    A, y, x = draw_problem(found, points(found)[1], 0).values()
    np.testing.assert_allclose(x, 5 / np.arange(1, 21))
    np.testing.assert_allclose(y - A @ x, -3)


def test_a_metric_sees_the_trial_and_sweeps_its_options():
    def gap(trial, power):
        assert not any(a.flags.writeable for a in (trial.A, trial.y, trial.x, trial.estimate))
        assert trial.point["n"] == len(trial.A)
        assert np.count_nonzero(trial.estimate) == trial.s
        return np.mean((trial.A @ trial.estimate - trial.y) ** power)

    metrics = ["default", {"call": gap, "power": [2, 4]}]
    arrays = compute(metrics=metrics, design="lower_bound", epsilon=0.5)["omp"].arrays
    np.testing.assert_allclose(arrays["gap(power=2)"], arrays["train_loss"])
    assert (arrays["gap(power=4)"] > arrays["train_loss"] ** 2).all()


def test_a_problem_has_its_own_sizes_in_each_trial():
    def trajectory(rng, steps):
        states = np.cumsum(rng.standard_normal(steps + rng.integers(3))) / 5
        A, x = np.vander(states, 5), np.array([0, rng.integers(2), 0, -2, 0])
        return A, A @ x, x

    keys = NO_SIZES | {"problem": {"call": trajectory, "steps": 30}, "s": "s_star", "seeds": 20}
    arrays = compute(solvers=["best_subset"], **keys)["best_subset"].arrays
    assert ({*arrays["n"]}, {*arrays["d"]}, {*arrays["s_star"]}) == ({30, 31, 32}, {5}, {1, 2})
    np.testing.assert_array_equal(arrays["s_hat"], arrays["s_star"])
    assert arrays["l2_error"].max() < 1e-9
