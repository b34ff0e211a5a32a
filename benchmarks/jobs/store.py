"""Files, disk and queries of wide and of grown stores, beside the release of store format 1.

The release's side takes several minutes.
"""

from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.versions import Version, versions
from sparsesweep.pipeline import load_spec

SMALL = {"design": "gaussian", "signal": "gaussian", "s": "s_star", "solvers": ["omp"], "seeds": 5}
WIDE = SMALL | {
    "d": 200,
    "n": {"start": 20, "stop": 119},
    "s_star": {"start": 1, "stop": 10},
    "sigma2": {"start": 0.01, "stop": 0.1, "num": 10},
}
#: 10⁵ points, of which those with s* ≤ d exist: 2.5%.
RAGGED = SMALL | {"d": 25, "n": {"start": 26, "stop": 125}, "s_star": {"start": 1, "stop": 1000}}
PILOT = SMALL | {"d": 20, "n": 15, "s_star": 3, "sigma2": [0.1, 1], "fixed_matrix": True}


def wide_rows(ours: Version, release: Version) -> Iterator[Row]:
    for side in (ours, release):
        side.run("wide", WIDE)
    grid, (files, disk) = load_spec(WIDE).grid, ours.size("wide")
    sizes = {"<f8": 8, "<i4": 4, "i1": 1}
    data = grid.box.trials * sum(sizes[variable.dtype] for variable in grid.variables.values())
    job = f"10⁴ points of 5 seeds (the release: {release.size('wide')[0]:,} files)"
    yield Row(job, files, "files", 1000)
    yield Row("the same: disk over data", disk / data, "×", 3)
    for arguments in (["query", "success"], ["plot", "success"], ["report"]):
        line = arguments[0], "wide.zarr", *arguments[1:]
        took = min(ours.command(*line)[0] for _ in range(2))
        yield Row(f"the same: `{line[0]}`", took, "s", 10, "the release", release.command(*line)[0])


def ragged_rows(ours: Version) -> Iterator[Row]:
    ours.run("ragged", RAGGED)
    took, peak = ours.command("query", "ragged.zarr", "success")
    yield Row("`query` on 10⁵ points", took, "s", 15)
    yield Row("the same: peak memory", peak, "MB", 500)


def pilot_rows(ours: Version) -> Iterator[Row]:
    ours.run("grown", PILOT)
    for name in ("grown", "fresh"):
        ours.run(name, PILOT | {"seeds": 20_000})
    for what, grown, fresh in zip(
        ("files", "disk"), *map(ours.size, ("grown", "fresh")), strict=True
    ):
        yield Row(f"5 seeds grown to 20,000, over a fresh store: {what}", grown / fresh, "×", 3)


def rows() -> Iterator[Row]:
    with versions() as (ours, release):
        yield from wide_rows(ours, release)
        yield from ragged_rows(ours)
        yield from pilot_rows(ours)
