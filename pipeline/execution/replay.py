"""Rebuilding one trial's problem and estimates, and checking them against the store."""

import itertools
import math
from typing import Any

import numpy as np

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.selection import select
from sparsesweep.pipeline.execution.checks import difference
from sparsesweep.pipeline.execution.runner import one_blas_thread
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.metrics.plain import Trial
from sparsesweep.pipeline.model.grid import Sizes
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.problems.setting import row_norms
from sparsesweep.pipeline.spec.spec import SpecLike, load_spec
from sparsesweep.pipeline.store.folder import Location
from sparsesweep.pipeline.store.store import Store
from sparsesweep.pipeline.trial import Experiment, draw_problem, run_trials
from sparsesweep.pipeline.trial.solving import levels_at, numbers_at
from sparsesweep.solvers.api import find_solver
from sparsesweep.solvers.operators import dense

#: A larger operator or sparse matrix is returned as it is.
_FORMED_ENTRIES = 2**28


def replay(
    store: Location, /, spec: SpecLike | None = None, history: bool = False, **where: Any
) -> dict[str, Any]:
    """The arrays ``A``, ``y``, ``x`` and ``estimates`` of the trial at `where`.

    `where` gives the seed and every swept parameter. ``estimates`` is (solver, s, d), less the axes
    that `where` fixes, and NaN where a solver diverged or failed; ``solver`` and ``s`` label it.
    With `history`, ``losses`` has the same axes, with ‖Ax − y‖² after each iteration in place of d.
    Plug-in solvers are included only if the `spec` that defines them is given. A result that
    differs from the stored one is refused.
    """
    stored, resolved = Store(store), None if spec is None else load_spec(spec)
    chosen = select(stored.dataset(), **where)
    for name in (*stored.grid.box.axes, "seed"):
        if chosen[name].size > 1:
            example = f"{name}={chosen[name].values[0]}"
            raise InputError(f"replay needs one value of {name}, such as --where {example}")
    axes, seed = stored.grid.box.axes, int(chosen.seed.item())
    point = {name: values[values.index(chosen[name].item())] for name, values in axes.items()}
    labels = np.atleast_1d(chosen.solver.values).tolist()
    if chosen.solver.ndim:
        given = resolved.grid.solvers if resolved else {}
        labels = [label for label in labels if stored.grid.solvers[label].name or label in given]
    stored.borrow(resolved, labels)
    experiment = Experiment(stored.grid, resolved.plugins if resolved else {}, stored.matrix())
    if resolved is None:  # the user's metrics are not needed
        kept = {k: v for k, v in stored.grid.variables.items() if k not in stored.grid.metrics}
        experiment = experiment.but(variables=kept, metrics={})
    if reason := experiment.why_skipped(point):
        raise InputError(f"there is no problem at this grid point: {reason}")
    with one_blas_thread:
        problem = draw_problem(experiment, point, seed)
        found = [_solve(stored, experiment, Request(point, [seed], k), history) for k in labels]
    if math.prod(problem["A"].shape) <= _FORMED_ENTRIES:
        problem["A"] = dense(problem["A"])
    problem = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in problem.items()}
    levels = np.array(chosen.s.values)
    if not isinstance(stored.grid.levels, list):
        n, d = problem["A"].shape
        sizes = Sizes(n, d, _sparsity(experiment, point, problem["x"]))
        levels = np.array(levels_at(stored.grid.levels, numbers_at(point, sizes))[0])
    solver = np.array(labels, str).reshape([-1] * chosen.solver.ndim)
    trials = [each.get(s) for each in found for s in levels.ravel().tolist()]
    blank, shape = np.full_like(problem["x"], np.nan), (*solver.shape, *levels.shape)
    estimates = np.array([trial.estimate if trial else blank for trial in trials])
    problem["estimates"] = estimates.reshape(*shape, *blank.shape)
    if history:
        histories = [() if not t or t.found.losses is None else t.found.losses for t in trials]
        losses = np.array(list(itertools.zip_longest(*histories, fillvalue=np.nan)))
        problem["losses"] = losses.T.reshape(*shape, len(losses))
    return problem | {"solver": solver, "s": levels}


def _sparsity(experiment: Experiment, point: Point, x: Any) -> int:
    at = experiment.setting(point)
    return int(np.count_nonzero(row_norms(x))) if at.is_whole else at.sizes.s_star


def _solve(
    store: Store, experiment: Experiment, request: Request, history: bool
) -> dict[int, Trial]:
    """A solver's trial at each level; none if it fails."""
    label, (stored,), trials = request.solver, store.read([request]), list[Trial]()
    part = experiment.grid.solvers[label]
    if history and part.name and "history" in find_solver(part.name).defaults:
        recording = part.model_copy(update={"options": part.options | {"history": True}})
        experiment = experiment.but(solvers={label: recording})
    if stored.arrays["status"][0] != Status.DONE:
        say(f"the store has no result of {label} for this trial, so the replay is not checked")
        for error in run_trials(experiment, [request], observe=trials.extend)[0].errors.values():
            say(f"{label} fails: {error}")
    elif how := difference(experiment, request, stored.arrays, strict=True, observe=trials.extend):
        why = (
            "it is not repeatable"
            if not part.repeatable
            else "its code, its data or the rounding on this machine differs"
        )
        why = "it has been revised; `run --redo` updates it" if label in store.outdated else why
        raise InputError(f"{label} does not give the stored result, since {why}: {how}")
    return {trial.s: trial for trial in trials}
