import json

import numpy as np
import pytest
import xarray as xr
from faults.children import wait_until
from faults.fixtures import bench, cluster  # noqa: F401

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import (
    difference,
    load_spec,
    open_sweep,
    plot,
    run,
    summarize,
    survey,
    threshold,
)
from sparsesweep.pipeline.api import forecast
from sparsesweep.pipeline.io.documents import parse_yaml
from sparsesweep.pipeline.model.status import Status

FOCUS = {"metric": "success", "along": "s_star", "within": 1.5}
UNIFORM = {"design": "gaussian", "signal": "gaussian", "n": 24, "d": 40, "s": "s_star"}
UNIFORM |= {"s_star": {"start": 1, "stop": 60}, "solvers": ["omp", "ols"], "metrics": ["success"]}
SPEC = UNIFORM | {"seeds": 5000, "focus": FOCUS}
#: Its metric is a known function of s*, so a test chooses the curve.
CURVES = """
def inside(trial, low=0, high=99, again=99):
    return low <= trial.point["s_star"] <= high or trial.point["s_star"] >= again
"""


def sweep(store, spec=SPEC, redo=(), **changes):
    return run(spec | changes, store, workers=1, progress=False, redo=redo)


def seeds(ds):
    return (ds.status != Status.UNASKED).sum("seed").compute()


def reach(result, name="threshold"):
    return np.maximum(result[name] - result.ci_low, result.ci_high - result[name])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    sweep(path := tmp_path_factory.mktemp("focus") / "sweep.zarr")
    return path


def test_the_crossing_is_located_with_few_trials_and_none_is_unfinished(store, tmp_path):
    ds = open_sweep(store)
    found = threshold(ds, "success", "s_star")
    assert (reach(found) <= 1.5).all()
    assert (found["count"] >= 16).all()
    assert seeds(ds).sum() < 0.15 * seeds(ds).size * seeds(ds).max()
    uniform = sweep(tmp_path, UNIFORM, seeds=400, s_star={"start": 6, "stop": 16})
    assert (abs(found.threshold - threshold(uniform, "success", "s_star").threshold) < 2).all()
    both = xr.align(ds.success, uniform.success)
    assert ((both[0] == both[1]) | both[0].isnull()).all()
    assert not summarize(ds, "success").unfinished.any()
    assert not survey(store).focusing
    assert not any(counts["pending"] for counts in survey(store).counts.values())


def test_differences_pair_the_seeds_that_both_have_and_plots_leave_gaps(store):
    ds = open_sweep(store)
    done = (ds.status == Status.DONE).compute()
    paired = difference(ds, "success", "omp", "ols")
    np.testing.assert_array_equal(paired["count"], done.all("solver").sum("seed"))
    assert not paired.unfinished.any()
    cells = plot(ds, "success", x="s_star", y="solver").axes[0].collections[0].get_array()
    assert cells.count() == done.any("seed").sum()


def test_tightening_gives_the_store_of_a_fresh_run_and_its_spec_reruns_it(store, tmp_path):
    fresh = open_sweep(store)
    loose = seeds(sweep(tmp_path / "a", focus=FOCUS | {"within": 4}))
    assert loose.sum() < seeds(fresh).sum()
    assert forecast(SPEC, tmp_path / "a").to_compute > 0
    xr.testing.assert_equal(sweep(tmp_path / "a"), fresh)
    assert forecast(SPEC, tmp_path / "a").most_trials is None
    sweep(tmp_path / "a", focus=FOCUS | {"within": 4})
    recorded = load_spec(parse_yaml(open_sweep(tmp_path / "a").attrs["spec"])).grid
    assert (recorded.focus, recorded.box) == (load_spec(SPEC).grid.focus, load_spec(SPEC).grid.box)


def test_stored_trials_are_used_and_a_redo_starts_afresh(store, tmp_path):
    sweep(tmp_path, UNIFORM, seeds=20)
    ds = sweep(tmp_path, redo="ols")
    assert (seeds(ds.sel(solver="omp")) >= 20).all()
    assert (reach(threshold(ds, "success", "s_star")) <= 1.5).all()
    xr.testing.assert_equal(ds.sel(solver="ols"), open_sweep(store).sel(solver="ols"))


def test_a_run_killed_here_and_ended_on_a_cluster_gives_the_same_store(store, bench, cluster):  # noqa: F811
    from distributed import Client

    driver = bench.command("run", bench.write("sweep.yaml", SPEC), "--workers", 1)
    wait_until(lambda: bench.trials_done > 120)
    driver.kill()
    assert survey(bench.store).focusing == ["ols", "omp"]
    bench.worker(cluster)
    with Client(cluster) as client:
        resumed = run(SPEC, bench.store, client=client, progress=False)
    xr.testing.assert_equal(resumed, open_sweep(store))
    assert not survey(bench.store).focusing


@pytest.mark.parametrize(
    ("options", "crossing", "said"),
    [
        ({"high": 10}, 10.5, ""),
        ({"high": 38}, 38.5, ""),  # s* = 41 is impossible
        ({}, np.nan, "no crossing on the grid: inside stays above 0.5"),
        ({"high": 10, "again": 30}, 10.5, "inside crosses 0.5 2 times; the first is located"),
    ],
)
def test_the_shape_of_a_curve_is_reported(tmp_path, capsys, options, crossing, said):
    (tmp_path / "curves.py").write_text(CURVES)
    metrics = [{"call": f"{tmp_path}/curves.py:inside", **options}]
    focus = FOCUS | {"metric": "inside"}
    ds = sweep(tmp_path / "s", solvers=["omp"], n=40, metrics=metrics, focus=focus)
    np.testing.assert_equal(threshold(ds, "inside", "s_star").threshold.item(), crossing)
    assert capsys.readouterr().err == f"focus: omp: {said}\n" * bool(said)


@pytest.mark.parametrize(
    ("changes", "said", "most"),
    [
        ({"seeds": 10}, "as `seeds` is too few", 10),
        ({"s_star": [1, 23]}, "from 1 to 23, as the grid is too coarse there", 128),
    ],
)
def test_the_run_says_what_kept_it_from_the_accuracy(tmp_path, capsys, changes, said, most):
    ds = sweep(tmp_path, solvers=["omp"], focus=FOCUS | {"within": 0.2}, **changes)
    assert said in capsys.readouterr().err
    assert seeds(ds).max() == most


def test_a_solver_that_raises_is_not_run_to_the_cap(tmp_path, capsys):
    def brittle(A, y, s):
        if s > 3:
            raise ValueError("too many")
        return np.linalg.lstsq(A, y)[0]

    ds = sweep(tmp_path, solvers=[brittle], n=40, s_star=[1, 2, 3, 4, 5])
    assert "as too many trials failed" in capsys.readouterr().err
    assert seeds(ds).max() == 16


@pytest.mark.parametrize(("metric", "within"), [("success", 0.15), ("true_positives", 0.8)])
def test_each_point_gets_the_seeds_that_all_its_levels_need(tmp_path, metric, within):
    focus = {"metric": metric, "within": within}
    ds = sweep(tmp_path, s_star=[1, 9, 50], s=[9, 12], metrics=[metric], focus=focus)
    found = summarize(ds, metric).sel(s_star=[1, 9])
    assert (reach(found, "mean") <= within).all()
    assert (found["count"].sel(s_star=1) < found["count"].sel(s_star=9)).all()
    assert json.loads(ds.attrs["focus"]) == focus


def test_every_level_has_its_crossing_located(tmp_path):
    ds = sweep(tmp_path, solvers=["omp"], s=[4, 12])
    found = threshold(ds, "success", "s_star").squeeze()
    assert (reach(found) <= 1.5).all()
    assert found.threshold.sel(s=4) < 5 < found.threshold.sel(s=12)


@pytest.mark.parametrize(
    ("focus", "message"),
    [
        (0.02, "write it like"),
        ({"metric": "success"}, "'within' is missing"),
        (FOCUS | {"whithin": 1}, "unknown key 'whithin'"),
        (FOCUS | {"within": 0}, "within is 0"),
        (FOCUS | {"within": True}, "within is True"),
        (FOCUS | {"probability": 95}, "probability is 95"),
        (FOCUS | {"metric": "sucess"}, "unknown metric 'sucess'"),
        (FOCUS | {"metric": "recovered"}, "does not store recovered"),
        (FOCUS | {"metric": "l2_error"}, "needs a probability"),
        (FOCUS | {"along": "n"}, "along is 'n'.*choose from s_star"),
        ({"metric": "success", "within": 0.1, "probability": 0.9}, "probability needs `along`"),
    ],
)
def test_a_bad_focus_is_refused_by_name(focus, message):
    with pytest.raises(InputError, match=f"focus: .*{message}"):
        load_spec(SPEC | {"focus": focus})


def up_to_seven(trial):
    return np.count_nonzero(trial.x) <= 7


@pytest.mark.parametrize("step", [0.05, 0.03, 0.01])
def test_a_crossing_along_rho_lies_between_the_ratios_that_were_run(step, tmp_path):
    spec = {"design": "gaussian", "n": [20, 24], "d": 30, "s": 1, "solvers": ["omp"], "seeds": 64}
    spec |= {"rho": {"start": 0.1, "stop": 0.7, "step": step}, "metrics": [up_to_seven]}
    ds = sweep(tmp_path, spec, focus={"metric": "up_to_seven", "along": "rho", "within": 0.01})
    found = threshold(ds, "up_to_seven", "rho").squeeze()
    np.testing.assert_allclose(found.threshold, 7.5 / found.n)
    for n in (20, 24):
        sampled = ds.s_star.sel(n=n)[seeds(ds).sel(n=n).squeeze() > 0]
        assert len(sampled) == len({*sampled.values})
