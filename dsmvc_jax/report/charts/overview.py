"""Charts of the clusters: their positions, their sizes and their hierarchy."""

import numpy as np
from jaxtyping import Float, Int

from dsmvc_jax.analysis.markers import has_names
from dsmvc_jax.data.views import format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.report.charts.legends import build_legend, get_item_colours
from dsmvc_jax.report.drawing import colours
from dsmvc_jax.report.drawing.chart import (
    FULL_WIDTH,
    HALF_WIDTH,
    Axis,
    Boxes,
    Chart,
    Dots,
    Element,
    Line,
    Text,
)
from dsmvc_jax.report.formatting import MAX_AXIS_LENGTH, truncate_names
from dsmvc_jax.report.result import Result

_MAX_HALF_WIDTH_CLUSTERS = 20
_MAP_MARGIN = 0.04
_NODE_DIAMETER, _NODE_WIDTH = 13, 0.021  # of a numbered node: in points, and of the tree's width
_LABEL_OFFSETS = (0.25, -0.25, 0.52, -0.52)  # in rows


def build_map(result: Result, color: str = "cluster") -> Chart:
    """Build the t-SNE map, coloured by cluster or by a variable, with outliers as rings."""
    if color != "cluster" and color not in result.variables:
        known = format_names(["cluster", *result.variables], 20)
        raise InputError(f"The map cannot be coloured by {color!r}; use one of {known}.")
    rows, positions = result.map
    shades, legends = colours.get_cluster_palette(result.n_clusters)[result.labels[rows]], []
    if color != "cluster":
        shades, legend = get_item_colours(color, result.variables[color], rows)
        legends.append(legend)
    diameter = np.clip(110 / len(rows) ** 0.5, 3, 7)
    elements: list[Element] = [Dots(positions[:, 0], positions[:, 1], shades, diameter)]
    if len(outliers := positions[result.get_outlier_mask(rows)]):
        for colour, size in ((colours.INK, diameter + 0.5), (colours.WHITE, diameter - 1)):
            elements.append(Dots(outliers[:, 0], outliers[:, 1], colour, size))
        legends.append(build_legend("\N{WHITE CIRCLE} outlier", [], shades[:0]))
    elements += build_map_labels(result, result.n_clusters)
    margin = _MAP_MARGIN * np.ptp(positions, axis=0) + 1e-6
    limits = zip(positions.min(axis=0) - margin, positions.max(axis=0) + margin, strict=True)
    x, y = map(Axis, limits)
    is_wide = result.n_clusters > _MAX_HALF_WIDTH_CLUSTERS
    return Chart((FULL_WIDTH, 7.5) if is_wide else (HALF_WIDTH, 4.2), x, y, elements, legends)


def build_map_labels(result: Result, k: int) -> list[Text]:
    """Build a label above the most central mapped item of each cluster of level `k`."""
    rows, positions = result.map
    offset = _MAP_MARGIN / 2 * np.ptp(positions[:, 1])
    labels, texts = result.shown_levels[k][rows], []
    names = truncate_names(result.get_names(k), MAX_AXIS_LENGTH)
    for cluster in np.unique(labels):
        points = positions[labels == cluster]
        x, y = points[np.abs(points - np.median(points, axis=0)).sum(axis=1).argmin()]
        texts.append(Text(x, y + offset, names[cluster], is_highlighted=True))
    return texts


def build_sizes(result: Result, k: int | None = None) -> Chart:
    """Build the bar chart of the clusters' sizes at level `k`, by default the result's."""
    k = k or result.n_clusters
    sizes, x = np.bincount(result.shown_levels[k], minlength=k), np.arange(k)
    elements: list[Element] = [Boxes(x - 0.4, x + 0.4, 0, sizes, colours.get_cluster_palette(k))]
    is_wide = result.n_clusters > _MAX_HALF_WIDTH_CLUSTERS
    if k * len(f"{sizes.max():,}") <= (100 if is_wide else 50):
        offset = 0.03 * sizes.max()
        elements += [Text(index, size + offset, f"{size:,}") for index, size in enumerate(sizes)]
    return Chart(
        (FULL_WIDTH, 2.4) if is_wide else (HALF_WIDTH, 4.2),
        Axis.from_clusters(result.get_names(k)),
        Axis.from_range(0, 1.08 * sizes.max(), "items", min_step=1),
        elements,
    )


def build_levels(result: Result) -> Chart:
    """Build the tree, with a row per shown level and each cluster under its parent."""
    if not result.levels:
        raise InputError("There are no levels to plot. Fit the model again to get them.")
    levels, result_row = result.shown_levels, list(result.shown_levels).index(result.n_clusters)
    _, leaf_rows, leaf_sizes = np.unique(levels[max(levels)], return_index=True, return_counts=True)
    paths = np.array([labels[leaf_rows] for labels in levels.values()])  # [levels, leaves]
    order = np.lexsort(paths[::-1])
    paths, leaf_sizes = paths[:, order], leaf_sizes[order]
    positions, clusters = _compute_node_positions(paths, paths[result_row]), paths[result_row]
    elements: list[Element] = [
        Boxes([-0.01], 1.01, result_row - 0.48, result_row + 0.48, (236, 239, 243)),
        *(Line(leaf, np.arange(len(levels)), colours.GREY, width=0.8) for leaf in positions.T),
    ]
    palette = colours.get_cluster_palette(result.n_clusters)
    for row, path in enumerate(paths):
        first_leaves = np.sort(np.unique(path, return_index=True)[1])  # from left to right
        nodes, x = path[first_leaves], positions[row, first_leaves]
        gaps = np.diff(x, prepend=-1, append=2)
        has_room = np.minimum(gaps[:-1], gaps[1:]) > _NODE_WIDTH
        fractions = np.bincount(path, leaf_sizes)[nodes] / len(result.labels)
        diameters = np.where(has_room, _NODE_DIAMETER, 4) + 12 * np.sqrt(fractions)
        shades = palette[clusters[first_leaves]] if row >= result_row else colours.UNKNOWN
        elements.append(Dots(x, np.full(len(x), row), shades, diameters))
        # The result's crowded nodes are numbered too, alternately below and above.
        y = row + np.where(has_room, 0, np.resize(_LABEL_OFFSETS, len(x)))
        elements += [
            Text(x[index], y[index], str(nodes[index]), is_highlighted=True)
            for index in np.flatnonzero(has_room | (row == result_row))
        ]
    row_names = [
        f"k{k}"
        + ", firm" * (k == result.firm_level)
        + (f", stability {result.level_stability[k]:.2f}" if k in result.level_stability else "")
        for k in levels
    ]
    names = [f"{cluster} {name}" for cluster, name in enumerate(result.get_names())]
    return Chart(
        (FULL_WIDTH, 0.3 + 0.45 * len(levels)),
        Axis((-0.01, 1.01)),
        Axis.from_row_names(row_names),
        elements,
        [build_legend("result", names, palette)] * has_names(result.get_names()),
    )


def _compute_node_positions(
    paths: Int[np.ndarray, "levels leaves"], clusters: Int[np.ndarray, " leaves"]
) -> Float[np.ndarray, "levels leaves"]:
    """Return the x from 0 to 1 of each leaf's ancestors: the centres of their leaves' intervals.

    Half of the width is divided equally among the result's `clusters`, and half among the leaves.
    """
    widths = 1 / np.bincount(clusters)[clusters] / len(np.unique(clusters)) + 1 / len(clusters)
    centres = (widths.cumsum() - widths / 2) / 2
    means = [np.bincount(p, widths * centres)[p] / np.bincount(p, widths)[p] for p in paths]
    return np.array(means)
