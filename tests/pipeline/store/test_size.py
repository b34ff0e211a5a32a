"""Files, disk and memory follow the data, however wide the grid is or however it has grown."""

import os
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from faults.invented import SPEC, fill

from sparsesweep.pipeline import load_spec, open_sweep
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Trials
from sparsesweep.pipeline.store.store import Store, claimed
from sparsesweep.solvers import InputError

ALL = SPEC | {"metrics": None, "s": "s_star", "seeds": 5}


def usage(store):
    paths = [*store.rglob("*")]
    return sum(path.is_file() for path in paths), sum(
        -(-p.stat().st_size // 4096) * 4096 for p in paths
    )


def fill_with_noise(store, spec):
    """Return the forecast, and the bytes of data. Reals are random, so they do not compress."""
    rng, results, data = np.random.default_rng(0), [], 0
    with claimed(store, load_spec(spec)) as held:
        forecast = held.forecast(missing := held.missing())
        for request in held.commit(missing):
            trials = Trials.blank(held.grid.variables.values(), len(request.seeds), 1)
            exists = request.point["s_star"] <= request.point["d"]
            for array in trials.arrays.values() if exists else ():
                array[:] = 4 * rng.random(array.shape)
                data += array.nbytes
            trials.arrays["status"][:] = Status.DONE if exists else Status.SKIPPED
            results.append((request, trials))
        held.writer().write(results)
    return forecast, data


@pytest.mark.parametrize(
    ("grid", "ragged"),
    [({"d": 100, "seeds": 5}, False), ({"d": 3, "seeds": 400}, True)],
    ids=["whole", "97% skipped"],
)
def test_ten_thousand_points_take_few_files_as_was_forecast(tmp_path, grid, ragged):
    wide = {
        "n": {"start": 101, "stop": 130 if ragged else 200},
        "s_star": {"start": 1, "stop": 100},
    }
    forecast, data = fill_with_noise(tmp_path, ALL | wide | grid)
    files, disk = usage(tmp_path)
    assert files < 1000
    assert disk < 3 * data
    assert 1 / 2 < forecast.bytes / disk < 2
    assert 1 / 2 < forecast.files / files < 2
    assert len(open_sweep(tmp_path).l2_error.data.dask) < 20


def test_a_pilot_that_has_grown_is_like_a_fresh_store(tmp_path):
    for seeds in (5, 9, 20_000):
        fill_with_noise(tmp_path / "grown", ALL | {"seeds": seeds})
    fill_with_noise(tmp_path / "fresh", ALL | {"seeds": 20_000})
    assert usage(tmp_path / "grown") == usage(tmp_path / "fresh")


def test_planning_a_hundred_million_trials_takes_little_memory(tmp_path):
    fill(tmp_path)
    huge = {"n": {"start": 11, "stop": 1010}, "sigma2": [k / 10 for k in range(100)], "seeds": 1000}
    spec = load_spec(SPEC | huge)
    tracemalloc.start()
    missing = (store := Store(tmp_path, spec)).missing()
    store.forecast(missing)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (missing.trials, len(missing)) == (10**8 - 6, 10**5)
    assert peak < 50e6


def test_too_few_inodes_are_refused_first(tmp_path, monkeypatch):
    real = os.statvfs(tmp_path)
    fields = {name: getattr(real, name) for name in dir(real) if name.startswith("f_")}
    few = SimpleNamespace(**fields | {"f_files": 10**6, "f_favail": 300})
    monkeypatch.setattr(os, "statvfs", lambda _: few)
    with pytest.raises(InputError, match="only 300 inodes free"):
        fill(tmp_path / "store", seeds=100, seeds_per_chunk=1)
    assert not (tmp_path / "store").exists()
    assert fill(tmp_path / "store", seeds=100) == 100
