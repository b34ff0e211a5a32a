"""Phase transitions to ±0.005 with `focus`, beside the release on a uniform grid of 60 values.

The uniform grid needs as many seeds everywhere as the focus has at the crossing, since those points
decide its interval. The release is timed on a few seeds and a third of the values, without its
start-up, and scaled. The job takes a few minutes.
"""

import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.harness import Row
from benchmarks.versions import Version, versions
from sparsesweep import pipeline
from sparsesweep.pipeline import open_sweep, threshold
from sparsesweep.pipeline.model.status import Status

WITHIN = 0.005
DELTAS = [k / 10 for k in range(1, 10)]
RHOS = [round(k / 60, 6) for k in range(1, 61)]
GRID = {"design": "gaussian", "signal": "gaussian", "d": 800, "metrics": ["success"]}
#: The release has one `s` for a sweep, and only the end of the lasso's path recovers a signal.
SOLVERS = {"s_star": ["omp", "htp", "subspace_pursuit"], "max": ["lasso"]}
FOCUSED = GRID | {
    "rho": RHOS,
    "s": "s_star",
    "solvers": [*SOLVERS["s_star"], {"name": "lasso", "s": "max"}],
    "seeds": 20_000,
    "focus": {"metric": "success", "along": "rho", "within": WITHIN},
}


def seconds_a_seed(release: Version, delta: float, s: str) -> float:
    """What one seed of the whole axis costs the release, for the `SOLVERS` at this `s`."""

    def sweep(spec: dict) -> None:
        with tempfile.TemporaryDirectory() as folder:
            pipeline.run(spec, f"{folder}/sweep.zarr", progress=False)

    seeds, rhos = max(2, round(0.6 / delta**2)), RHOS[1::3]
    spec = GRID | {"delta": delta, "rho": rhos, "s": s, "solvers": SOLVERS[s], "seeds": seeds}
    release.call(lambda: sweep(spec | {"d": 40, "rho": 0.3, "seeds": 1}))
    return release.call(lambda: sweep(spec))[0] / seeds * len(RHOS) / len(rhos)


def rows(deltas: Sequence[float] = DELTAS) -> Iterator[Row]:
    with versions() as (ours, release):
        ours.run("warm", FOCUSED | {"d": 40, "delta": 0.5, "seeds": 1})
        took, _ = ours.run("focused", FOCUSED | {"delta": list(deltas)})
        took += ours.command("query", "focused.zarr", "success", "--threshold", "rho")[0]
        ds = open_sweep(ours.folder / "focused.zarr")
        found = threshold(ds, "success", "rho")
        trials = (ds.status == Status.DONE).sum(["rho", "seed"]).compute()
        cost = np.array([[seconds_a_seed(release, delta, s) for delta in deltas] for s in SOLVERS])
    # Subspace pursuit fails abruptly at ρ = 1/2, which no seeds on this grid can place any closer.
    wide = found.ci_high - found.ci_low > 2 * WITHIN
    at_jump = (found.solver == "subspace_pursuit") & (abs(found.threshold - 0.5) < 1 / len(RHOS))
    assert (at_jump | ~wide).all(), found.to_dataframe()
    seeds, uniform = found["count"], len(RHOS) * found["count"]
    job, peer = f"trials for a crossing to ±{WITHIN}", "a uniform grid"
    yield Row(f"{job}, on average", float(trials.mean()), "trials", 10, peer, float(uniform.mean()))
    worst = (uniform / trials).argmin(...)
    yield Row(
        "the same, where it saves least",
        int(trials[worst]),
        "trials",
        10,
        peer,
        int(uniform[worst]),
    )
    needed = np.array([seeds.sel(solver=solvers).max("solver") for solvers in SOLVERS.values()])
    job = f"{seeds.size} crossings at d = 800, from the shell"
    yield Row(job, took, "s", 30, "the release", float(needed.max(axis=1) @ cost.sum(axis=1)))
    peer = "the release, told the seeds for each δ"
    yield Row("the same", took, "s", 30, peer, float((needed * cost).sum()))
