"""What a new entry of the table of metrics can rely on."""

import re
from pathlib import Path

import numpy as np
import pytest
from sweeps import sweep

from sparsesweep.pipeline import open_sweep, summarize
from sparsesweep.pipeline.metrics import table


@pytest.fixture
def own_table():
    tables = table.METRICS, table.MEASURES, table.DERIVED
    before = [dict(each) for each in tables]
    yield table
    for each, entries in zip(tables, before, strict=True):
        each.clear()
        each.update(entries)


def test_every_input_of_a_formula_is_a_metric_or_a_key_of_the_spec():
    keys = re.findall(r"`(\w+)`", (Path(__file__).parents[2] / "docs/spec.md").read_text("utf-8"))
    known = {*table.METRICS, *table.SIZES, *keys, "success_tol"}
    assert {name for each in table.DERIVED.values() for name in each.inputs} - known == set()


def test_a_derived_metric_has_no_value_where_any_of_its_inputs_is_lacking(tmp_path):
    sweep(tmp_path, n=[30, 40], metrics=["true_positives"], s=3)
    sweep(tmp_path, n=[30], metrics=["exact_support"], s=3)
    means = summarize(open_sweep(tmp_path), "exact_support")["mean"]
    assert means.squeeze().isnull().values.tolist() == [False, True]


def test_a_formula_takes_derived_metrics_and_its_inputs_in_any_order(tmp_path, own_table):
    own_table._derived("scaled", "", "", lambda signal_peak, nmse: np.sqrt(nmse) / signal_peak)
    ds = sweep(tmp_path, metrics=["scaled"], signal="gaussian", n=[30, 40])
    assert ds.scaled.dims == ds.l2_error.dims
    assert ds.scaled.notnull().all()
    np.testing.assert_allclose(ds.scaled, ds.l2_error / ds.signal_norm / ds.signal_peak)


def test_only_an_error_is_infinite_where_the_solver_diverged(tmp_path, own_table):
    schemas = {"error": {}, "chance": table._PROBABILITY, "signed": {"low": None}}
    for name, schema in schemas.items():
        own_table._stored(name, "", "", lambda trial: 0.5, **schema)
    ds = sweep(tmp_path, metrics=[*schemas], solvers=[{"name": "iht", "step": 50}], workers=1)
    assert (ds.outcome == table.Outcome.DIVERGED).all()
    np.testing.assert_array_equal(
        [np.unique(ds[name]) for name in schemas], [[np.inf], [0], [np.nan]]
    )


def test_a_metric_of_an_estimate_cannot_be_one_for_each_trial(own_table):
    with pytest.raises(TypeError, match="_OF_PROBLEM"):
        own_table._stored("mine", "", "", lambda trial: 0.5, per="trial")
