import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.collections import QuadMesh
from matplotlib.contour import ContourSet
from synthetic import sweep

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import plot, summarize
from sparsesweep.pipeline.analysis.plots.style import save


def drawn(figure, format="png"):
    file = io.BytesIO()
    save(figure, file, format=format, dpi=40)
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
