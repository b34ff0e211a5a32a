"""Small specs, and the metrics of a trial worked out plainly from their definitions."""

import numpy as np

from sparsesweep.pipeline import run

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


def sweep(store, spec=SMALL, **changes):
    return run(changed(spec, **changes), store, progress=False).compute()


def plain_metrics(A, y, x, estimate, picked=None):
    error, unit = estimate - x, np.abs(estimate) * np.linalg.norm(A, axis=0)
    support = (unit > 0) & (unit >= 1e-6 * unit.max())
    if picked is not None:
        support = np.isin(np.arange(len(x)), picked)
    return {
        "true_positives": np.sum(support & (x != 0)),
        "support_size": np.sum(support),
        "train_loss": np.mean((A @ estimate - y) ** 2),
        "prediction_error": np.mean((A @ error) ** 2),
        "l2_error": np.linalg.norm(error),
        "linf_error": np.abs(error).max(),
        "signal_norm": np.linalg.norm(x),
        "noise_norm": np.linalg.norm(y - A @ x),
        "relative_error": np.linalg.norm(error) / np.linalg.norm(x),
        "recovered": np.all(support[x != 0]),
        "exact_support": np.array_equal(support, x != 0),
        "false_positives": np.sum(support & (x == 0)),
        "success": np.linalg.norm(error) < 0.01 * np.linalg.norm(x),
    }


def assert_stored(trial, A, y, x, estimates, picks=None):
    """`trial` (over s) has the metrics of `estimates` (s, d), with supports `picks`."""
    picks = picks or [None] * len(estimates)
    plain = [plain_metrics(A, y, x, *level) for level in zip(estimates, picks, strict=True)]
    for name in plain[0]:
        expected = np.array([level[name] for level in plain], float)
        stored = np.broadcast_to(trial[name].values, expected.shape)
        np.testing.assert_allclose(stored, expected, rtol=1e-7, atol=1e-12, err_msg=name)
    hits = [s for s, level in zip(trial.s.values, plain, strict=True) if level["recovered"]]
    np.testing.assert_equal(trial.s_hat.item(), hits[0] if hits else np.nan)
