import inspect
import io

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from dsmvc_jax import report
from dsmvc_jax.analysis.truth import Truth
from dsmvc_jax.cli import run_directory
from dsmvc_jax.errors import InputError
from dsmvc_jax.report import panels
from dsmvc_jax.report.charts import diagnostics, features, overview
from dsmvc_jax.report.drawing import colours
from dsmvc_jax.report.drawing.chart import Text
from tests.report.results import BARE, make_result

pytestmark = pytest.mark.filterwarnings("error")

RESULT = make_result()
PLOTS = [getattr(report, name) for name in report.__all__ if name.startswith("plot_")]


@pytest.mark.parametrize("plot", PLOTS)
def test_every_plot_draws_on_the_users_own_axes(plot):
    figure, settings = Figure(), dict(matplotlib.rcParams)
    untouched, ax = figure.subplots(2)
    subject = ["rna"] * bool({"view", "name"} & set(inspect.signature(plot).parameters))
    assert plot(RESULT, *subject, ax=ax) is figure and figure.axes == [untouched, ax]
    assert ax.has_data() and not untouched.has_data() and dict(matplotlib.rcParams) == settings


def test_figures_are_safely_named_pdfs(tmp_path):
    result = make_result([15, 15], names=(r"../$\nope^$é", "_Nope", "_nope"))
    # Only one name lacks a glyph, since embedding the fallback font in a PDF is slow.
    result.annotations["基"] = result.annotations["_nope"]
    with pytest.warns(UserWarning, match="font lacks some letters"):
        paths = report.write_figures(result, tmp_path / "figures")
    assert len({path.name.lower() for path in paths}) == len(list(panels.build_all_panels(result)))
    assert sorted(run_directory.list_figures(tmp_path)) == sorted(
        f"figures/{p.name}" for p in paths
    )
    assert all(path.read_bytes().startswith(b"%PDF") for path in paths)


def test_figures_show_the_results_numbers():
    assert [bar.get_height() for bar in report.plot_sizes(RESULT).axes[0].patches] == [
        50,
        30,
        20,
        10,
    ]
    names = report.plot_losses(RESULT).axes[0].get_yticklabels()
    assert [name.get_text() for name in names] == ["fusion", "kl"]
    curves = [
        dict(line.get_xydata().tolist()) for line in report.plot_candidates(RESULT).axes[0].lines
    ]
    assert curves[1:] == [RESULT.cluster_scores, RESULT.null_scores]
    assert len(report.plot_map(RESULT, "batch").axes[0].collections[0].get_offsets()) == 110
    for cluster, line in enumerate(report.plot_survival(RESULT).axes[0].lines):
        times, fractions = RESULT.survival.curves[cluster]
        steps = dict(line.get_xydata().tolist())  # the lower end of each drop
        assert [steps[time] for time in times] == pytest.approx(100 * fractions)


def test_the_heatmap_keeps_each_item_under_its_cluster():
    cells = features.build_heatmap(RESULT).elements[0].colours.astype(int)
    is_first = (cells[0] == colours.get_cluster_palette(4)[0]).all(axis=1)
    names = [name.get_text() for name in report.plot_heatmap(RESULT).axes[0].get_yticklabels()]
    row = list(features.build_heatmap(RESULT).y.ticks)[
        names.index(RESULT.views["rna"].markers.by_cluster[0][0][0])
    ]
    redness = cells[int(row), :, 0] - cells[int(row), :, 2]
    assert is_first[:50].all() and np.mean((redness > 0) == is_first) > 0.8


def test_the_map_ignores_the_trained_embedding():
    flattered = make_result(embedding=np.eye(4)[RESULT.labels])
    np.testing.assert_array_equal(flattered.map.positions, RESULT.map.positions)


def test_consensus_is_the_weighted_share_of_partitions_that_join_two_items():
    cells = diagnostics.build_consensus(RESULT).elements[0].colours
    expected = colours.map_to_colours([1, 0.25, 0], colours.BLUES)
    np.testing.assert_array_equal(cells[0, [49, 50, 80]], expected)


def test_each_cluster_of_the_tree_is_numbered_and_lies_over_its_parts():
    elements = overview.build_levels(RESULT).elements
    x = {(text.y + 2, int(text.text)): text.x for text in elements if isinstance(text, Text)}
    assert set(x) == {(k, cluster) for k in RESULT.levels for cluster in range(k)}
    assert x[5, 0] < x[4, 0] == x[2, 0] < x[5, 4] < x[4, 1] < x[4, 2] < x[3, 2] < x[4, 3]


def test_plots_show_names_and_outliers():
    result = make_result(
        cluster_names=["B", "T", "NK", r"$\nope$"], outlier_mask=np.arange(110) < 7
    )
    for plot in (
        report.plot_sizes,
        report.plot_heatmap,
        report.plot_consensus,
        report.plot_confusion,
    ):
        ticks = plot(result).axes[0].get_xticklabels()
        assert [tick.get_text() for tick in ticks] == result.cluster_names
    axes = report.plot_map(result).axes[0]
    assert [text.get_text() for text in axes.texts] == result.cluster_names
    expected = result.map.positions[result.map.rows < 7]
    np.testing.assert_allclose(axes.collections[1].get_offsets(), expected)


def test_confusion_counts_only_labelled_items():
    truth = Truth.from_labels([r"$\b^$", None, 2.0, 2.0, np.nan, 2.0], np.array([1, 1, 0, 0, 0, 1]))
    assert truth.scores["acc"] == 75
    figure = report.plot_confusion(make_result([3, 3], truth=truth))
    figure.savefig(io.BytesIO())
    assert [name.get_text() for name in figure.axes[0].get_yticklabels()] == ["2", r"$\b^$"]
    assert [cell.get_text() for cell in figure.axes[0].texts] == ["2", "1", "1"]
    assert Truth.from_labels([None], np.array([0])) is None
    with pytest.raises(InputError, match="for 2 items"):
        Truth.from_labels([1], np.array([0, 1]))


def test_rare_labels_share_a_row():
    truth = Truth.from_labels(np.arange(1000), np.arange(1000) % 2)
    axes = report.plot_confusion(make_result([500, 500], truth=truth)).axes[0]
    assert axes.images[0].get_array().shape == (121, 2, 3)


@pytest.mark.parametrize(
    "plot",
    [
        report.plot_levels,
        report.plot_consensus,
        report.plot_candidates,
        report.plot_survival,
        report.plot_confusion,
        lambda result: report.plot_map(result, "age"),
        lambda result: report.plot_variable(result, "age"),
        lambda result: report.plot_dots(result, "atac"),
    ],
)
def test_a_plot_of_what_is_not_there_is_refused(plot):
    with pytest.raises(InputError):
        plot(make_result(**BARE))
