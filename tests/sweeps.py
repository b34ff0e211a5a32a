"""Small specs, and the metrics of a trial worked out plainly from their definitions."""

import itertools

import numpy as np

from sparsesweep import pipeline
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.trial import Experiment, run_trials

PAPER = {"design": "lower_bound", "n": 1000, "d": 100, "s_star": 10}
SMALL = {
    "design": "gaussian",
    "n": 30,
    "d": 20,
    "s_star": 3,
    "sigma2": 0.1,
    "seeds": 6,
    "s": [2, 3, 6],
    "solvers": ["omp"],
}


def changed(spec, **changes):
    """`spec` with `changes`, where None removes a key."""
    return {key: value for key, value in (spec | changes).items() if value is not None}


def sweep(store, spec=SMALL, workers=None, **changes):
    return pipeline.run(changed(spec, **changes), store, workers=workers, progress=False).compute()


def experiment(spec=SMALL, **changes):
    found = pipeline.load_spec(changed(spec, **changes))
    return Experiment(found.grid, found.plugins, found.matrix)


def points(experiment):
    axes = experiment.grid.box.axes
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def compute(spec=SMALL, observe=None, **changes):
    """The results of each solver at the first point, with no store."""
    found = experiment(spec, **changes)
    point, seeds = points(found)[0], range(found.grid.box.seeds)
    requests = [Request(point, seeds, label) for label in found.grid.solvers]
    return dict(zip(found.grid.solvers, run_trials(found, requests, observe=observe), strict=True))


def plain_metrics(A, y, x, estimate, s, picked=None):
    error, unit = estimate - x, np.abs(estimate) * np.linalg.norm(A, axis=0)
    support = (unit > 0) & (unit >= 1e-6 * unit.max())
    if picked is not None:
        support = np.isin(np.arange(len(x)), picked)
    top = support if support.sum() <= s else np.isin(np.arange(len(x)), np.argsort(-unit)[:s])
    hits, size = np.sum(support & (x != 0)), np.sum(support)
    return {
        "true_positives": hits,
        "support_size": size,
        "train_loss": np.mean((A @ estimate - y) ** 2),
        "prediction_error": np.mean((A @ error) ** 2),
        "l2_error": np.linalg.norm(error),
        "linf_error": np.abs(error).max(),
        "signal_norm": np.linalg.norm(x),
        "signal_peak": np.abs(x).max(),
        "signal_power": np.mean((A @ x) ** 2),
        "response_power": np.mean(y**2),
        "noise_norm": np.linalg.norm(y - A @ x),
        "relative_error": np.linalg.norm(error) / np.linalg.norm(x),
        "nmse": error @ error / (x @ x),
        "recovered": np.all(top[x != 0]),
        "exact_support": np.array_equal(support, x != 0),
        "false_positives": size - hits,
        "fdr": 1 - hits / size if size else 0,
        "f1": 2 / (size / hits + np.count_nonzero(x) / hits) if hits else 0,
        "success": np.linalg.norm(error) < 0.01 * np.linalg.norm(x),
    }


def assert_stored(trial, A, y, x, estimates, picks=None):
    """`trial` (over s) has the metrics of `estimates` (s, d), with supports `picks`."""
    picks = picks or [None] * len(estimates)
    levels = zip(estimates, trial.s.values, picks, strict=True)
    plain = [plain_metrics(A, y, x, *level) for level in levels]
    for name in plain[0]:
        expected = np.array([level[name] for level in plain], float)
        stored = np.broadcast_to(trial[name].values, expected.shape)
        np.testing.assert_allclose(stored, expected, rtol=1e-7, atol=1e-12, err_msg=name)
    hits = [s for s, level in zip(trial.s.values, plain, strict=True) if level["recovered"]]
    np.testing.assert_equal(trial.s_hat.item(), hits[0] if hits else np.nan)
