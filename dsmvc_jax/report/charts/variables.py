"""Charts of the clusters against the annotations, survival and true labels."""

import numpy as np

from dsmvc_jax.analysis.variables import Variable
from dsmvc_jax.data.views import format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.report.charts.legends import MAX_CATEGORIES, build_legend, get_category_colours
from dsmvc_jax.report.drawing import colours
from dsmvc_jax.report.drawing.chart import (
    Axis,
    Boxes,
    Chart,
    Dots,
    Element,
    Line,
    Raster,
    Text,
    choose_width,
)
from dsmvc_jax.report.formatting import truncate_text
from dsmvc_jax.report.result import Result

_MAX_STEPS, _MAX_CLASSES, _MAX_ANNOTATED_SIZE = 400, 120, 25


def build_variable(result: Result, name: str) -> Chart:
    """Build the comparison for `result.variables[name]`."""
    if name not in result.variables:
        known = format_names(result.variables, 20)
        raise InputError(f"There is no variable {name!r}; there are {known}.")
    return build_comparison(result, name, result.variables[name])


def build_comparison(result: Result, name: str, variable: Variable) -> Chart:
    """Build box plots of a numeric `variable`, or stacked bars of its categories, by cluster."""
    build_chart = _build_box_plot if variable.categories is None else _build_stacked_bars
    return build_chart(result, name, variable)


def build_survival(result: Result) -> Chart:
    """Build the Kaplan-Meier curves, with a dot at each censoring time."""
    if (known := result.survival) is None or not len(known.times):
        raise InputError("There are no curves to plot: no survival times were given.")
    palette, clusters = colours.get_cluster_palette(result.n_clusters), np.unique(known.clusters)
    elements: list[Element] = []
    for cluster in clusters:
        times, remaining = known.curves[cluster]
        censored = np.unique(known.times[(known.clusters == cluster) & ~known.events])
        if len(censored) < _MAX_STEPS:
            percents = 100 * remaining[times.searchsorted(censored)]
            elements.append(Dots(censored, percents, palette[cluster], 3.5))
        step_indices = np.unique(np.linspace(0, len(times) - 1, _MAX_STEPS).round().astype(int))
        x = np.append(0, times[step_indices].repeat(2))
        y = np.append(1, remaining[step_indices]).repeat(2)[:-1]
        elements.append(Line(x, 100 * y, palette[cluster]))
    return Chart(
        (choose_width(result.n_clusters), 3.4),
        Axis.from_range(0, 1.02 * known.times.max(), truncate_text(known.time_name)),
        Axis.from_range(0, 102, "% without the event"),
        elements,
        [build_legend("cluster", [result.get_names()[c] for c in clusters], palette[clusters])],
    )


def build_confusion(result: Result) -> Chart:
    """Build the confusion matrix, shaded by each cluster's fraction of a true label."""
    if result.truth is None:
        raise InputError("There is no confusion matrix to plot: no true labels were given.")
    variable = result.truth.variable.merge_rare_categories(_MAX_CLASSES)
    counts = variable.count_by_cluster(result.truth.clusters).T
    order = np.argsort(counts.argmax(axis=1), kind="stable")
    counts, names = counts[order], [(variable.categories or ())[index] for index in order]
    shade = counts / counts.sum(axis=1, keepdims=True)
    is_small = max(counts.shape) <= _MAX_ANNOTATED_SIZE
    elements = [
        Raster(colours.map_to_colours(shade, colours.BLUES)),
        *build_value_labels(counts, shade, "{:,}") * is_small,
    ]
    size = (choose_width(result.n_clusters, 8), 0.8 + len(counts) * (0.26 if is_small else 0.13))
    x, y = Axis.from_clusters(result.get_names()), Axis.from_row_names(names, "true label")
    return Chart(size, x, y, elements)


def build_value_labels(values: np.ndarray, shade: np.ndarray, template: str) -> list[Text]:
    """Build a label for each nonzero entry of `values`, in white where `shade` is dark."""
    inks = np.array([colours.INK, colours.WHITE])[(shade > 0.6).astype(int)]
    return [Text(x, y, template.format(values[y, x]), inks[y, x]) for y, x in np.argwhere(values)]


def _build_box_plot(result: Result, name: str, variable: Variable) -> Chart:
    """Draw boxes between the quartiles, and whiskers to the 5th and 95th percentiles."""
    values, labels = variable.values[variable.known], result.labels[variable.known]
    clusters = np.flatnonzero(np.bincount(labels))
    quantiles = [np.quantile(values[labels == c], [0.05, 0.25, 0.5, 0.75, 0.95]) for c in clusters]
    low, lower, median, upper, high = np.transpose(quantiles)
    palette = colours.get_cluster_palette(result.n_clusters)[clusters]
    left, right = clusters - 0.3, clusters + 0.3
    elements: list[Element] = [
        *map(Line, clusters, np.column_stack([low, high]), palette),
        Boxes(left, right, lower, upper, palette),
        *(Line(ends, y, colours.INK) for *ends, y in zip(left, right, median, strict=True)),
    ]
    margin = 0.05 * (high.max() - low.min()) or 1
    x = Axis.from_clusters(result.get_names())
    y = Axis.from_range(low.min() - margin, high.max() + margin, truncate_text(name))
    return Chart((choose_width(result.n_clusters), 2.8), x, y, elements)


def _build_stacked_bars(result: Result, name: str, variable: Variable) -> Chart:
    variable = variable.merge_rare_categories(MAX_CATEGORIES)
    counts = variable.count_by_cluster(result.labels)
    palette, legend = get_category_colours(name, variable)
    percents = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    clusters, categories = np.nonzero(counts)
    tops = percents.cumsum(axis=1)[clusters, categories]
    bottoms = tops - percents[clusters, categories]
    bars = Boxes(clusters - 0.4, clusters + 0.4, bottoms, tops, palette[categories])
    x, y = Axis.from_clusters(result.get_names()), Axis.from_range(0, 100, "% of known items")
    return Chart((choose_width(result.n_clusters), 2.8), x, y, [bars], [legend])
