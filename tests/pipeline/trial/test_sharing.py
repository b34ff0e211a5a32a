"""A seed's matrix and its Gram matrix are shared, and no trial can tell, to the bit."""

import numpy as np
import pytest
from sweeps import experiment, points

from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.problems.setting import Setting
from sparsesweep.pipeline.trial import draw_problem, run_trials
from sparsesweep.solvers import relaxed_lasso
from sparsesweep.solvers.api import find_solver, solver_names

#: So wide that these jobs, each by itself, would form no whole Gram matrix.
WIDE = {"d": 301, "n": [45, 20, 70], "s_star": [2, 3], "s": "s_star", "sigma2": 0.01}
#: This one does.
LONG = {"name": "omp", "label": "long", "s": 80}


def assert_each_as_if_alone(found, requests, together):
    for request, expected in zip(requests, together, strict=True):
        assert (expected.arrays["status"] == Status.DONE).all(), expected.errors
        (alone,) = run_trials(found, [request._replace(seeds=request.seeds[-1:])])
        for name, values in alone.arrays.items():
            np.testing.assert_array_equal(values[0], expected.arrays[name][-1], err_msg=name)


@pytest.mark.parametrize("name", solver_names())
def test_no_trial_depends_on_its_neighbours(name):
    defaults, rng = find_solver(name).defaults, np.random.default_rng(0)
    entry = {"name": name} | ({"max_iter": 15} if "max_iter" in defaults else {})
    literal = [entry | {"label": "literal", "normalize": False}] * ("normalize" in defaults)
    found = experiment(solvers=[LONG, entry, *literal], **WIDE)
    labels = list(found.grid.solvers)
    every = [Request(point, range(2), label) for point in points(found) for label in labels]
    own = [request for request in every if request.solver != "long"]
    for requests in every, own, [every[k] for k in rng.permutation(len(every))[:7]]:
        assert_each_as_if_alone(found, requests, run_trials(found, requests))


@pytest.mark.parametrize(
    ("keys", "draws"),
    [
        ({}, 1),
        ({"design": "rademacher"}, 1),
        ({"field": "complex"}, 1),
        ({"covariance": "toeplitz", "correlation": 0.999}, 1),
        ({"covariance": "equicorrelated", "correlation": [0.5, 1 - 1e-7]}, 2),
        ({"covariance": "conditioned", "condition": 1e9}, 3),
        ({"design": "dct"}, 3),
        ({"n": [1, 900, 1000], "d": 101, "covariance": "toeplitz", "correlation": 1 - 1e-9}, 1),
    ],
)
def test_a_seeds_matrix_is_drawn_once_for_all_sizes(keys, draws, monkeypatch):
    found, seen, drawn = experiment(solvers=[LONG, "omp"], **WIDE | keys), [], []
    requests = [Request(p, range(1), label) for p in points(found) for label in found.grid.solvers]
    with monkeypatch.context() as patch:
        draw = Setting.draw_matrix
        patch.setattr(Setting, "draw_matrix", lambda at, seed: drawn.append(at) or draw(at, seed))
        together = run_trials(found, requests, observe=lambda levels: seen.append(levels[0]))
    assert len(drawn) == draws
    assert_each_as_if_alone(found, requests, together)
    for trial in seen:
        point = {axis: trial.point[axis] for axis in found.grid.box.axes}
        for name, values in draw_problem(found, point, 0).items():
            np.testing.assert_array_equal(getattr(trial, name), values, err_msg=name)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"fixed_matrix": True, "d": 12, "s": [0, 2, 5, 13]},
        {"design": "rademacher", "n": 8, "d": 40},  # whose columns tie
    ],
)
def test_one_call_serves_every_blend(keys, monkeypatch):
    solvers = ["lasso", {"name": "relaxed_lasso", "blend": [0, 0.3, 1], "penalty": [0, 0.5]}]
    toeplitz = {} if "design" in keys else {"covariance": "toeplitz", "correlation": 0.5}
    spec = {"n": 30, "d": 60, "s_star": 3, "s": [1, 2, 7], "sigma2": 0.5, "validation": 11}
    found, blends = experiment(solvers=solvers, **spec | toeplitz | keys), []
    requests = [Request(p, range(3), label) for p in points(found) for label in found.grid.solvers]
    with monkeypatch.context() as patch:
        solve = relaxed_lasso.solve
        patch.setattr(
            relaxed_lasso, "solve", lambda *a, **k: blends.append(k["blend"]) or solve(*a, **k)
        )
        together = run_trials(found, requests)
    assert set(blends) == {(0, 0.3, 1)}
    assert_each_as_if_alone(found, requests, together)
