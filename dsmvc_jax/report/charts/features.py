"""Charts of the features that mark the clusters."""

import numpy as np

from dsmvc_jax.analysis.markers import Markers
from dsmvc_jax.data.views import format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.report.charts.legends import build_scale_legend, get_item_colours
from dsmvc_jax.report.drawing import colours
from dsmvc_jax.report.drawing.chart import (
    FULL_WIDTH,
    HALF_WIDTH,
    Axis,
    Chart,
    Dots,
    Element,
    Legend,
    Line,
    Raster,
    Swatch,
    Text,
    choose_width,
)
from dsmvc_jax.report.formatting import truncate_names
from dsmvc_jax.report.result import Result
from dsmvc_jax.report.views import PLOTTED_FEATURES, sample_heatmap_rows

_PLOTTED_VIEWS, _HEATMAP_FEATURES, _MAX_TRACKS = 8, 48, 6
_ROW_INCHES, _MAX_DOT_DIAMETER = 0.17, 11
_Z_SCALE = (colours.DIVERGING, -2.0, 2.0)
_NO_MARKERS_CHART = Chart(
    (HALF_WIDTH, 1), Axis((-1, 1)), Axis((-1, 1)), [Text(0, 0, "No feature marks a cluster.")]
)


def select_plotted_views(result: Result) -> list[str]:
    """Return the views with the largest weights among those that have markers, in fitted order."""
    names = [name for name, view in result.views.items() if view.profiles]
    top_names = sorted(names, key=lambda name: -result.views[name].weight)[:_PLOTTED_VIEWS]
    return [name for name in names if name in top_names]


def build_effects(result: Result, view: str) -> Chart:
    """Build the grid of the effects of the top markers of `view` in each cluster."""
    markers = _get_markers(result, view)
    if not (top_features := markers.select_top(PLOTTED_FEATURES)):
        return _NO_MARKERS_CHART
    shades = colours.map_to_colours(markers.effect[:, top_features].T, colours.DIVERGING, -1, 1)
    legend = build_scale_legend("effect", colours.DIVERGING, -1, 1)
    return _build_feature_chart(result, markers, top_features, Raster(shades), [legend])


def build_dots(result: Result, view: str) -> Chart:
    """Build the dot plot of the means and detection rates of the top markers of `view`."""
    markers = _get_markers(result, view)
    if not (top_features := markers.select_top(PLOTTED_FEATURES)):
        return _NO_MARKERS_CHART
    means = markers.mean[:, top_features]
    detected = np.nan_to_num(markers.detected[:, top_features])
    lowest = np.minimum(np.nanmin(means, axis=0), 0)
    relative = (means - lowest) / (np.nanmax(means, axis=0) - lowest + 1e-300)
    x, y = np.indices(means.shape).reshape(2, -1)
    shades = colours.map_to_colours(relative.ravel(), colours.REDS)
    sizes = [Swatch(f"{s:.0%}", colours.GREY, _MAX_DOT_DIAMETER * s**0.5) for s in (0.1, 0.5, 1)]
    legends = [
        build_scale_legend("mean, over the highest", colours.REDS, 0, 1),
        Legend("detected in", sizes),
    ]
    dots = Dots(x, y, shades, _MAX_DOT_DIAMETER * detected.ravel() ** 0.5)
    return _build_feature_chart(result, markers, top_features, dots, legends)


def build_heatmap(result: Result) -> Chart:
    """Build the heatmap: a column per item, under tracks for the cluster and a few variables."""
    rows = sample_heatmap_rows(result.labels, result.outlier_mask)
    order = result.argsort_by_hierarchy(rows)
    rows = rows[order]
    labels = result.labels[rows]
    names, bands = ["cluster"], [colours.get_cluster_palette(result.n_clusters)[labels]]
    legends: list[Legend] = []
    for name, variable in list(result.variables.items())[:_MAX_TRACKS]:
        shades, legend = get_item_colours(name, variable, rows)
        names.append(name)
        bands.append(shades)
        legends.append(legend)
    elements: list[Element] = []
    views = select_plotted_views(result)
    for view, title in zip(views, truncate_names(views), strict=True):
        view_result = result.views[view]
        feature_count = min(_HEATMAP_FEATURES // len(views), PLOTTED_FEATURES)
        elements.append(Text(-0.5, len(names) + 0.1, title, align="left", is_highlighted=True))
        names.append("")
        bands.append(np.tile(colours.WHITE, (len(rows), 1)))
        for index in view_result.markers.select_top(feature_count):
            names.append(view_result.markers.names[index])
            bands.append(colours.map_to_colours(view_result.profiles[index][order], *_Z_SCALE))
    legends.append(build_scale_legend("z-score", *_Z_SCALE))
    edges = np.unique(labels, return_index=True)[1][1:] - 0.5
    borders = [Line(x, [-0.5, len(names) - 0.5], colours.WHITE, width=1) for x in edges]
    return Chart(
        (FULL_WIDTH, 0.6 + _ROW_INCHES * len(names)),
        Axis.from_sorted_labels(labels, result.get_names(), 70),
        Axis.from_row_names(names),
        [Raster(np.stack(bands)), *borders, *elements],
        legends,
    )


def _get_markers(result: Result, view: str) -> Markers:
    if view not in result.views:
        raise InputError(f"There is no view {view!r}; there are {format_names(result.views)}.")
    return result.views[view].markers


def _build_feature_chart(
    result: Result, markers: Markers, features: list[int], element: Element, legends: list[Legend]
) -> Chart:
    size = (choose_width(result.n_clusters), 0.6 + _ROW_INCHES * max(len(features), 8))
    y = Axis.from_row_names([markers.names[index] for index in features])
    return Chart(size, Axis.from_clusters(result.get_names()), y, [element], legends)
