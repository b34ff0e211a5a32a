"""Intervals stay honest when the data choose the seeds, and when to stop.

Run this file to check the same on real trials, over 300 root seeds. That takes some minutes.
"""

import numpy as np
import pytest
from scipy import stats

from sparsesweep.pipeline import load_spec
from sparsesweep.pipeline.analysis.intervals import wilson
from sparsesweep.pipeline.analysis.thresholds import locate
from sparsesweep.pipeline.execution.focus import Estimates, crossing_step, point_steps, scan
from sparsesweep.pipeline.execution.runner import one_blas_thread
from sparsesweep.pipeline.model.focus import Focus
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.trial import Experiment, run_trials

CAP = 5000


def estimates(hits, seeds):
    mean = hits / np.where(seeds, seeds, np.nan)
    return Estimates(mean, *wilson(mean, seeds), seeds, 0 * seeds)


def follow(x, trials, **focus):
    """The crossing, seeds and finding at the end. `trials` counts hits in ranges of seeds."""
    focus, x = Focus(metric="success", along="x", **focus), np.asarray(x, float)
    asked, hits, wanted = np.zeros(len(x), int), np.zeros(len(x)), scan(len(x))
    while len(more := np.flatnonzero(wanted > asked)):
        hits[more] += trials({k: range(asked[k], wanted[k]) for k in more})
        asked, found = wanted, estimates(hits, wanted)
        step = crossing_step(focus, x, asked, found, CAP)
        wanted = asked if step.enough else step.seeds
    return locate(x, focus.probability, *found[:4]), asked, step.finding


def simulated(chances, rng, shared=0.5):
    """Each seed is easy or hard everywhere, up to its luck at each point."""
    ease, limits = np.sqrt(shared) * rng.normal(size=CAP), stats.norm.ppf(chances)
    return lambda ranges: [
        np.sum(ease[seeds] + np.sqrt(1 - shared) * rng.normal(size=len(seeds)) < limits[k])
        for k, seeds in ranges.items()
    ]


@pytest.mark.parametrize(
    ("curve", "within"),
    [(stats.norm(0, 0.01), 0.005), (stats.norm(0, 0.08), 0.03), (stats.gumbel_l(0, 0.02), 0.008)],
    ids=["steep", "shallow", "skewed"],
)
def test_the_interval_holds_the_true_crossing(curve, within):
    rng, x, covered, savings = np.random.default_rng(0), np.arange(1, 61) / 60, 0, []
    for shift in rng.uniform(0.3, 0.5, 100):
        found, seeds, finding = follow(x, simulated(curve.sf(x - shift), rng), within=within)
        covered += found.ci_low <= shift + curve.median() <= found.ci_high
        assert finding or found.ci_high - found.ci_low <= 2 * within
        savings.append(len(x) * seeds.max() / seeds.sum())
    assert covered >= 91
    assert np.mean(savings) > 10


def test_a_fine_grid_costs_little_more_than_a_coarse_one():
    rng, spent = np.random.default_rng(0), {}
    for points in (60, 6000):
        x = np.linspace(0, 1, points)
        curves = [simulated(stats.norm.sf(x, 0.4, 0.03), rng) for _ in range(8)]
        spent[points] = sum(follow(x, trials, within=0.008)[1].sum() for trials in curves)
    assert spent[6000] < 2 * spent[60]


def test_a_crossing_between_the_first_points_is_found():
    x = np.arange(65)
    bump = simulated(np.isin(x, [21, 22]) * 1.0, np.random.default_rng(0))
    found, _, finding = follow(x, bump, within=1)
    assert (found.threshold, found.crossing, found.crossings) == (20.5, "rising", 2)
    assert "2 times" in finding


def test_a_curve_that_stays_on_the_probability_is_not_said_to_be_located():
    found, seeds, finding = follow(
        np.arange(9), lambda ranges: [len(r[r.start % 2 :: 2]) for r in ranges.values()], within=1
    )
    assert "`seeds` is too few" in finding
    assert (seeds == CAP).all()
    assert not np.isfinite(found.ci_high)


def test_stopping_on_width_leaves_each_point_honest():
    rng, focus = np.random.default_rng(0), Focus(metric="success", within=0.03)
    chances = np.repeat([0.003, 0.02, 0.04, 0.07, 0.1, 0.2, 0.5, 0.97], 2000)
    asked, wanted, hits = np.zeros(len(chances), int), np.full(len(chances), 16), 0
    while (wanted > asked).any():
        hits, asked = hits + rng.binomial(wanted - asked, chances), wanted
        found = estimates(hits, asked)
        wanted = point_steps(focus, asked, found.at(None), CAP)[0]
    covered = (found.ci_low <= chances) & (chances <= found.ci_high)
    assert covered.reshape(-1, 2000).mean(axis=1).min() > 0.91
    assert (found.ci_high - found.ci_low).max() <= 0.06


def real(spec, root_seed):
    experiment = Experiment(load_spec(spec | {"root_seed": root_seed}).grid)
    axes, (solver,) = experiment.grid.box.axes, spec["solvers"]
    point = {name: values[0] for name, values in axes.items()}

    def trials(ranges):
        sparsities = axes["s_star"]
        requests = [Request(point | {"s_star": sparsities[k]}, ranges[k], solver) for k in ranges]
        results = (found.arrays for found in run_trials(experiment, requests))
        return [np.sum(r["l2_error"].ravel() < 0.01 * r["signal_norm"]) for r in results]

    return trials


def main():
    x = np.arange(1, 41)
    spec = {"design": "gaussian", "n": 50, "d": 100, "s_star": x.tolist(), "s": "s_star"}
    spec |= {"signal": "gaussian", "seeds": CAP, "metrics": ["success"]}
    for name, changes, within in [
        ("steep", {"solvers": ["subspace_pursuit"], "n": 30, "signal": "rademacher"}, 0.4),
        ("shallow", {"solvers": ["omp"]}, 1.2),
        ("skewed", {"solvers": ["cosamp"]}, 0.7),
    ]:
        runs = [follow(x, real(spec | changes, root), within=within) for root in range(1, 301)]
        middle = int(np.mean([found.threshold for found, *_ in runs]))
        near = np.arange(middle - 2, middle + 2)[::-1]
        hits = real(spec | changes, 0)(dict.fromkeys(near, range(10_000)))
        truth = np.interp(5000, hits, x[near])
        covered = np.mean([found.ci_low <= truth <= found.ci_high for found, *_ in runs])
        trials = np.mean([seeds.sum() for _, seeds, _ in runs])
        print(f"{name}: {covered:.1%} hold s* = {truth:.2f}, with {trials:.0f} trials each")


if __name__ == "__main__":
    with one_blas_thread:
        main()
