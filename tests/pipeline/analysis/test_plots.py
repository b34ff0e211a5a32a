import io
import json

import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from matplotlib.collections import PolyCollection, QuadMesh
from matplotlib.contour import ContourSet
from synthetic import sweep

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import plot, summarize
from sparsesweep.pipeline.analysis.plots.style import png


def drawn(figure, format="png"):
    file = io.BytesIO()
    figure.savefig(file, format=format, dpi=40)
    return file.getvalue()


def footnote(figure):
    return " ".join(figure.get_supxlabel().split())


def errors(**grid):
    shape = [len(values) for values in grid.values()]
    return sweep(grid, l2_error=1 + np.random.default_rng(0).random(shape))


def test_levels_go_across_solvers_in_the_legend_and_the_rest_in_panels():
    ds = errors(solver=["omp", "iht"], sigma2=[0.0, 1.0], seed=range(5), s=[1, 2, 3])
    settings = dict(mpl.rcParams)
    figure, expected = plot(ds, "l2_error"), summarize(ds, "l2_error").isel(solver=0, sigma2=1)
    assert [ax.get_title() for ax in figure.axes] == [r"$\sigma^2$ = 0", r"$\sigma^2$ = 1"]
    assert [text.get_text() for text in figure.legends[0].texts] == ["omp", "iht"]
    np.testing.assert_allclose(figure.axes[1].lines[0].get_ydata(), expected["mean"])
    band = figure.axes[1].collections[0].get_paths()[0].vertices[:, 1]
    low, high = expected["mean"] - expected.sem, expected["mean"] + expected.sem
    assert (band.min(), band.max()) == (low.min(), high.max())
    assert "standard error" in footnote(figure)
    assert dict(mpl.rcParams) == settings


@pytest.mark.parametrize("panels", [5, 7])
def test_measuring_some_panels_lays_all_out_as_measuring_each_would(panels):
    ds = errors(solver=["omp"], sigma2=np.arange(panels) / 8, seed=range(5), s=[1, 2, 30])
    ds = ds.assign(l2_error=1e-7 * ds.l2_error)  # the axis gets a power of ten
    quick, full = (plot(ds, "l2_error", hue="solver") for _ in range(2))
    for part in (p for ax in full.axes for p in (ax.xaxis, ax.yaxis, *ax.spines.values())):
        part.set_in_layout(True)
    assert png(quick, dpi=40) == png(full, dpi=40)


@pytest.mark.parametrize(
    ("grid", "scale"),
    [([1, 50, 100], "linear"), ([0.01, 1, 100], "log"), ([0, 0.01, 1, 100], "symlog")],
)
def test_axes_are_logarithmic_where_due_and_keep_zero(grid, scale):
    ds = sweep({"sigma2": grid, "seed": [0, 1]}, l2_error=np.array(grid)[:, None] ** 0.5)
    (ax,) = plot(ds, "l2_error").axes
    assert (ax.get_xscale(), ax.get_yscale()) == (scale, scale)
    assert plot(ds, "l2_error", log=False).axes[0].get_yscale() == "linear"


def test_a_phase_diagram_is_a_heat_map_with_its_half_contour():
    grid = {"delta": [0.2, 0.4, 0.6], "rho": [0.1, 0.2, 0.3, 0.4], "seed": range(4)}
    figure = plot(sweep(grid, success=np.array([1, 1, 0, 0])[:, None]), "success")
    mesh, contour = figure.axes[0].collections
    assert isinstance(mesh, QuadMesh)
    assert isinstance(contour, ContourSet)
    np.testing.assert_array_equal(mesh.get_array()[:, 0], [1, 1, 0, 0])
    np.testing.assert_allclose(contour.get_paths()[0].vertices[:, 1], 0.25)


def test_failures_are_marked_and_counted():
    s_hat = [[1, 2, 3, 0], [4, 5, np.nan, 0], [np.nan, np.nan, 6, 0]]
    ds = sweep({"n": [1, 2, 3], "seed": range(4)}, s_hat=s_hat, status=np.int8([1, 1, 1, 0]))
    figure = plot(ds, "s_hat")
    means, medians, crosses = figure.axes[0].lines
    np.testing.assert_array_equal(means.get_ydata(), [2, np.nan, np.nan])
    np.testing.assert_array_equal(medians.get_ydata(), [np.nan, 5, np.nan])
    assert list(crosses.get_xdata()) == [3]
    assert "3 unrecovered, 3 unfinished" in footnote(figure)


def test_too_many_panels_are_thinned_and_the_figure_says_so():
    ds = errors(n=range(30), d=range(10), epsilon=range(9), seed=[0, 1])
    figure = plot(ds, "l2_error", max_panels=2)
    assert [ax.get_title() for ax in figure.axes[:2]] == [r"$\epsilon$ = 0", r"$\epsilon$ = 8"]
    assert "Showing 2 of 9 values of epsilon" in footnote(figure)


@pytest.mark.parametrize("levels", [[1], [1, 2]])
def test_labels_stay_text(levels):
    labels = [r"$\nonsense{$", "_private"]
    figure = plot(errors(solver=labels, seed=[0, 1], s=levels), "l2_error")
    assert all(label.encode() in drawn(figure, "svg").replace(rb"\$", b"$") for label in labels)


@pytest.mark.parametrize("options", [{}, {"y": "d"}, {"quantile": 0.5}])
def test_a_sweep_that_has_not_started_can_be_drawn(options):
    ds = sweep({"n": [1, 2], "d": [1, 2], "seed": [0]}, l2_error=1, status=np.int8(0))
    figure = plot(ds, "l2_error", **options)
    assert drawn(figure).startswith(b"\x89PNG")
    assert "4 unfinished" in footnote(figure)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"x": "m"}, "unknown axis"), ({"x": "n", "y": "n"}, "must differ"), ({"y": "n"}, "too few")],
)
def test_impossible_pictures_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        plot(errors(n=[1, 2], seed=[0, 1]), "l2_error", **options)


def legend(figure):
    (box,) = figure.legends
    return {text.get_text(): mark for text, mark in zip(box.texts, box.legend_handles, strict=True)}


def look(line):
    return line.get_color(), line.get_marker(), line.get_linestyle()


def test_solvers_keep_the_specs_order_and_their_looks():
    ds = errors(solver=["htp", "iht", "mine", "niht", "omp"], seed=[0, 1], s=[1, 2])
    order = ["omp", "niht", "mine", "iht", "htp"]
    figure = plot(ds.assign_attrs(solver_order=json.dumps(order)), "l2_error")
    looks = dict(zip(order, map(look, figure.axes[0].lines), strict=True))
    assert {label: look(line) for label, line in legend(figure).items()} == looks
    assert (
        len({colour for colour, *_ in looks.values()}) == len({x[1:] for x in looks.values()}) == 5
    )
    assert not any(isinstance(mark, PolyCollection) for mark in figure.axes[0].collections)
    # Part of the sweep, and another sweep that lists two of them in another order.
    part = ds.sel(solver=["iht", "mine"]).assign_attrs(solver_order=json.dumps(order))
    for other in (part, ds.sel(solver=["mine", "omp"])):
        found = legend(plot(other, "l2_error"))
        assert all(look(line) == looks[label] for label, line in found.items())


def test_bands_and_the_footnote_can_be_left_out_of_a_column_wide_figure():
    figure = plot(errors(seed=[0, 1], s=[1, 2]), "l2_error", bands=False, footnote=False)
    assert (footnote(figure), list(figure.axes[0].collections)) == ("", [])
    assert figure.get_figwidth() == 3.4
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_users_variable_is_drawn_against_an_axis_of_names():
    ds = errors(signal=["flat", "gaussian"], seed=range(3))
    (ax,) = plot(ds.assign({"$x{": 2 * ds.l2_error}), "$x{").axes
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["flat", "gaussian"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), 2 * ds.l2_error.mean("seed"))
    assert drawn(ax.figure)


def test_a_swept_option_goes_across_in_decibels_and_a_solver_without_it_stays_level():
    labels = [f"a(k={k}, rule={rule})" for k in (1, 2) for rule in "xy"] + ["b"]
    ds = sweep({"solver": labels, "seed": [0, 1]}, l2_error=[[1], [10], [0.1], [100], [10]])
    ds = ds.assign_coords(k=("solver", [1, 1, 2, 2, np.nan]), rule=("solver", [*"xyxy", ""]))
    ds.attrs["solver_entries"] = json.dumps({label: label[0] for label in labels})
    figure = plot(ds, "l2_error", x="k", db=True)
    assert list(legend(figure)) == ["a(rule=x)", "a(rule=y)", "b"]
    found = [line.get_ydata() for line in figure.axes[0].lines]
    np.testing.assert_allclose(found, [[0, -20], [20, 40], [20, 20]])


def test_a_failed_trial_is_counted_once_along_an_option_that_its_solver_lacks():
    grid = {"solver": ["a(k=1)", "a(k=2)", "a(k=3)", "b"], "seed": [0, 1]}
    ds = sweep(grid, success=1, status=np.int8([[1, 1], [3, 1], [3, 1], [1, 3]]))
    ds = ds.assign_coords(k=("solver", [1, 2, 3, np.nan]))
    ds.attrs["solver_entries"] = json.dumps({label: label[0] for label in grid["solver"]})
    assert "In all: 3 failed." in footnote(plot(ds, "success", x="k"))


PLANE = {"solver": ["a", "b"], "delta": [0.2, 0.5, 0.8], "rho": [0.1, 0.3, 0.5], "seed": range(4)}
PHASE = sweep(PLANE, success=np.array([[1, 0, 0], [1, 1, 0]])[:, None, :, None])


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("design: gaussian", [0.3857]),
        ("field: complex", [0.4579]),
        ("{block: 4, solvers: [{label: a, block: 1}]}", [0.3857, 0.5102]),
        ("{signal: flat, solvers: [{name: b, nonnegative: true}]}", [0.3857, 0.5582]),
        ("{signal: gaussian, solvers: [{name: b, nonnegative: true}]}", [0.3857]),
        ("snapshots: 8", []),
        ("response: logistic", []),
    ],
)
def test_transitions_share_a_panel_with_the_theory_that_fits(spec, expected):
    (ax,) = plot(PHASE.assign_attrs(spec=spec), "success", threshold="rho").axes
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines[:2]], [[0.2] * 3, [0.4] * 3])
    found = [np.interp(0.5, *line.get_data()) for line in ax.lines[2:]]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_each_panel_of_a_swept_block_gets_its_own_theory():
    ds = PHASE.expand_dims(block=[1, 4]).assign_attrs(spec="block: [1, 4]")
    figure = plot(ds, "success", threshold="rho")
    found = [np.interp(0.5, *ax.lines[-1].get_data()) for ax in figure.axes]
    np.testing.assert_allclose(found, [0.3857, 0.5102], atol=1e-4)


def test_the_heat_map_shows_the_theory_and_leaves_blank_what_was_not_asked():
    ds = PHASE.assign(status=PHASE.status.where(PHASE.rho < 0.5, 4)).assign_attrs(spec="d: 10")
    figure = plot(ds, "success")
    (curve,), mesh = figure.axes[0].lines, figure.axes[0].collections[0]
    assert np.interp(0.5, *curve.get_data()) == pytest.approx(0.3857, abs=1e-4)
    assert mesh.get_array().mask[:, 0].tolist() == [False, False, True]
    assert "unfinished" not in footnote(figure)


def test_the_fastest_solver_is_chosen_among_those_that_succeed():
    ds = PHASE.assign(seconds=0 * PHASE.success + xr.DataArray([1, 2], dims="solver"))
    figure = plot(ds.assign_attrs(solver_order='["b", "a"]'), "success", fastest=True)
    mesh, names = figure.axes[0].collections[0], legend(figure)
    assert mesh.get_array()[:, 0].tolist() == [1, 0, None]
    assert mesh.to_rgba(1) == names["a"].get_facecolor() != names["b"].get_facecolor()
    with pytest.raises(InputError, match="add seconds"):
        plot(PHASE, "success", fastest=True)
