"""Stores trust a solver's `revision`, so its estimates must not change while that stays.

After adding a solver or raising a revision, run this file as a script to record the estimates.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sparsesweep.solvers.api import find_solver, solver_names

RECORD = Path(__file__).with_name("revisions.json")


def problems():
    """Easy, hopeless, correlated, smooth and tied designs, from a stream that NumPy keeps fixed."""
    normal = np.random.RandomState(0).standard_normal
    tall, wide, common = normal((40, 12)), normal((14, 24)), normal((30, 16)) + 2 * normal((30, 1))
    smooth = normal((30, 20)).cumsum(axis=1)
    for A, noise in [(tall * np.arange(1, 13), 1), (wide, 0), (common, 0.5), (smooth, 0.1)]:
        yield A, A[:, [0, 3, 4, 7, 9, 11]] @ normal(6) + noise * normal(len(A))
    yield np.vstack([np.eye(7), -np.eye(7)]), np.kron([1, -1], [1.0, 2, -2, 1, 2, 3, 1])


def fingerprint(solver):
    """For each estimate, a projection that any change to it moves, as a share of ‖y‖."""
    values = []
    for A, y in problems():
        probe = np.cos(np.arange(A.shape[1])) * np.linalg.norm(A, axis=0) / np.linalg.norm(y)
        given = {"support": [0, 3, 4]} if solver.needs_support else {}
        for options in given, given | {"normalize": False}:
            values += [probe @ fit.coef for fit in solver.path(A, y, [2, 4, 6], **options)]
    return values


@pytest.mark.parametrize("name", solver_names())
def test_estimates_change_only_with_the_revision(name):
    solver, recorded = find_solver(name), json.loads(RECORD.read_text()).get(name)
    if recorded is None:
        pytest.skip(f"{name} is new; run {__file__} to record its estimates")
    assert solver.revision == recorded["revision"], f"run {__file__} to record the new revision"
    advice = f"{name}'s estimates have changed. If that is meant, raise its revision"
    expected = np.array(recorded["estimates"], float)
    assert_allclose(fingerprint(solver), expected, rtol=0, atol=1e-6, err_msg=advice)


if __name__ == "__main__":
    record = json.loads(RECORD.read_text())
    for solver in map(find_solver, solver_names()):
        if solver.revision > record.get(solver.name, {"revision": 0})["revision"]:
            estimates = [None if np.isnan(v) else round(v, 9) for v in fingerprint(solver)]
            record[solver.name] = {"revision": solver.revision, "estimates": estimates}
    lines = (f'"{name}": {json.dumps(entry)}' for name, entry in sorted(record.items()))
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
