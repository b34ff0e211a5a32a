"""Questions put to a store of ten million paths, and to ones of many grid points."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from benchmarks.harness import Row, command, race
from sparsesweep.pipeline import open_sweep, run, summarize

#: Small problems, since only reading is timed. Each real metric takes 1.6 GB.
SPEC = {
    "design": "lower_bound",
    "n": 200,
    "d": 20,
    "s_star": 4,
    "epsilon": {"start": 0.5, "stop": 0.99, "step": 0.01},
    "sigma2": [0.5, 1],
    "seeds": 100_000,
    "s": {"start": 1, "stop": 20},
    "solvers": ["omp"],
    "metrics": ["s_hat", "recovered", "prediction_error"],
}
#: 10⁴ points of a phase diagram.
WIDE = {
    "design": "gaussian",
    "d": 20,
    "delta": {"start": 0.5, "stop": 0.995, "step": 0.005},
    "rho": {"start": 0.1, "stop": 0.595, "step": 0.005},
    "seeds": 5,
    "s": "s_star",
    "solvers": ["omp"],
}
#: 10⁵ points. Most have s* > d and are skipped, so that the sweep itself is short.
WIDER = {key: WIDE[key] for key in ("design", "seeds", "s", "solvers")} | {
    "d": 8,
    "n": {"start": 8, "stop": 257},
    "s_star": {"start": 1, "stop": 400},
}
ONE_CELL = ["prediction_error", "--where=epsilon=0.6", "--where=sigma2=1", "--where=s=10"]
QUESTIONS = {
    "every mean": ["prediction_error"],
    "every median": ["prediction_error", "--quantile", "0.5"],
    "every threshold": ["recovered", "--threshold", "epsilon"],
}


def summary_row(store: Path, metric: str) -> Row:
    def ours() -> list[np.ndarray]:
        result = summarize(open_sweep(store), metric)
        return [result[name].values.ravel() for name in ("mean", "std")]

    def theirs() -> list[np.ndarray]:
        # The seed axis is rounded up to whole chunks, and the spare seeds are not asked for.
        values = xr.open_zarr(store)[metric].isel(seed=slice(SPEC["seeds"]))
        both = xr.Dataset({"mean": values.mean("seed"), "std": values.std("seed")}).compute()
        return [both[name].sortby("epsilon").values.ravel() for name in both]

    return race(
        f"`summarize` {metric}, 10⁷ paths of 20 levels",
        ours,
        {"`open_zarr`, mean and std": theirs},
        target=2,
        agree=lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4),
    )


def rows_for(store: Path) -> Iterator[Row]:
    took = min(command("query", store, *ONE_CELL)[0] for _ in range(3))
    yield Row("`query`, one cell", took, "s", 2)
    yield summary_row(store, "s_hat")
    yield summary_row(store, "prediction_error")
    for name, arguments in QUESTIONS.items():
        _, peak = command("query", store, *arguments)
        yield Row(f"peak memory of `query`, {name}", peak, "MB", 1000)


def wide_rows(folder: Path) -> Iterator[Row]:
    store = folder / "wide.zarr"
    run(WIDE, store, progress=False)
    for target, *arguments in [
        (2.8, "query", store, "success"),
        (2.8, "plot", store, "success", "--out", folder / "wide.png"),
        (8.4, "report", store, "--out", folder / "wide.html"),
    ]:
        took = min(command(*arguments)[0] for _ in range(2))
        yield Row(f"`{arguments[0]}`, 10⁴ points", took, "s", target)
    store = folder / "wider.zarr"
    run(WIDER, store, progress=False)
    took, peak = command("query", store, "l2_error")
    yield Row("`query`, 10⁵ points", took, "s", 15)
    yield Row("peak memory of `query`, 10⁵ points", peak, "MB", 500)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        run(SPEC, Path(folder, "sweep.zarr"), progress=False)
        yield from rows_for(Path(folder, "sweep.zarr"))
        yield from wide_rows(Path(folder))
