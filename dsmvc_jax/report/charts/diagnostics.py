"""Charts of the diagnostics: scores, consensus, confidence, agreement and losses."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dsmvc_jax.analysis.sampling import sample_rows
from dsmvc_jax.errors import InputError
from dsmvc_jax.report.charts.legends import build_legend, build_scale_legend
from dsmvc_jax.report.charts.variables import build_value_labels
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
    Raster,
    Text,
)
from dsmvc_jax.report.result import Result

_CONSENSUS_ITEMS, _LOSS_POINTS = 240, 200
_MAX_LINEAR_RATIO = 10  # a range whose ends differ by a larger factor gets a logarithmic axis
_ROUND_NUMBERS = (2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100, 200, 500, 1000)


def build_candidates(result: Result) -> Chart:
    """Build the curve of the score of each number of clusters, and that of any null scores."""
    curves = {"this data": result.cluster_scores, "data with no groups": result.null_scores}
    curves = {
        name: {k: score for k, score in sorted(scores.items()) if np.isfinite(score)}
        for name, scores in curves.items()
        if scores
    }
    if not (scores := [score for curve in curves.values() for score in curve.values()]):
        raise InputError("There are no candidates to plot: this model has no cluster_scores_.")
    name = result.verdict.score_name if result.verdict else "score"
    label = "number of clusters"
    # From 0, so that differences among scores that are all poor look as small as they are.
    y = Axis.from_range(1.08 * min(*scores, 0), 1.08 * max(*scores, 0), name)
    counts = [result.n_clusters, *result.cluster_scores]
    low, high = min(counts), max(counts)
    if high > _MAX_LINEAR_RATIO * low:
        transform: Callable[[Any], Any] = np.log
        ticks = {math.log(k): str(k) for k in _ROUND_NUMBERS if low <= k <= high}
        x = Axis((math.log(0.9 * low), math.log(1.1 * high)), label, ticks, has_line=True)
    else:
        transform = np.asarray
        x = Axis.from_range(low - 0.5, high + 0.5, label, min_step=1, max_ticks=15)
    elements: list[Element] = [
        Line(transform(result.n_clusters), y.limits, colours.RED, is_dashed=True, width=1)
    ]
    palette = np.array([colours.BLUE, colours.GREY])[: len(curves)]
    for curve, colour in zip(curves.values(), palette, strict=True):
        points = transform(list(curve)), list(curve.values())
        elements += [Line(*points, colour), Dots(*points, colour, 4)]
    return Chart((HALF_WIDTH, 3.4), x, y, elements, [build_legend("", list(curves), palette)])


def build_consensus(result: Result) -> Chart:
    """Build the matrix of the weighted fraction of partitions that join each pair of items."""
    if (sample := result.sample) is None:
        raise InputError("There is no consensus to plot. Fit the model again to get it.")
    sample_indices = sample_rows(result.labels[sample.rows], _CONSENSUS_ITEMS)
    rows = sample.rows[sample_indices]
    order = result.argsort_by_hierarchy(rows)
    labels, partitions = result.labels[rows[order]], sample.partitions[:, sample_indices[order]]
    fractions = sample.weights / sample.weights.sum()
    co_membership = sum(w * (p[:, None] == p) for w, p in zip(fractions, partitions, strict=True))
    clusters, starts, counts = np.unique(labels, return_index=True, return_counts=True)
    left, right, band = starts - 0.5, starts + counts - 0.5, len(labels) / 40
    palette = colours.get_cluster_palette(result.n_clusters)[clusters]
    elements: list[Element] = [
        Raster(colours.map_to_colours(co_membership, colours.BLUES)),
        Boxes(left, right, -0.5 - band, -0.5 - band / 4, palette),
        Boxes(-0.5 - band, -0.5 - band / 4, left, right, palette),
    ]
    limits = (-0.5 - band, len(labels) - 0.5)
    x = dataclasses.replace(Axis.from_sorted_labels(labels, result.get_names(), 35), limits=limits)
    legend = build_scale_legend("fraction together", colours.BLUES, 0, 1)
    return Chart((HALF_WIDTH, 4.6), x, Axis(limits[::-1], "", x.ticks), elements, [legend])


def build_confidence(result: Result) -> Chart:
    """Build the histogram of the items' confidence."""
    counts, edges = np.histogram(result.confidence.clip(0, 1), bins=20, range=(0, 1))
    y = Axis.from_range(0, 1.05 * counts.max(), "items", min_step=1)
    bars = Boxes(edges[:-1] + 0.002, edges[1:] - 0.002, 0, counts, colours.BLUE)
    return Chart((HALF_WIDTH, 3.4), Axis.from_range(0, 1, "confidence"), y, [bars])


def build_members(result: Result) -> Chart:
    """Build the matrix of the adjusted Rand index of each pair of networks."""
    table = result.member_agreement
    elements = [Raster(colours.map_to_colours(table, colours.BLUES))]
    y = Axis.from_row_names([*map(str, range(len(table)))], "member")
    return Chart(
        (HALF_WIDTH, 3),
        Axis(y.limits[::-1], "member", y.ticks),
        y,
        [*elements, *build_value_labels(table, table, "{:z.2f}") * (len(table) <= 8)],
        [build_scale_legend("agreement", colours.BLUES, 0, 1)],
    )


def build_views(result: Result) -> Chart:
    """Build the bar chart of each view's weight and agreement."""
    measures = {"weight": [view.weight for view in result.views.values()]}
    agreements = [view.agreement for view in result.views.values()]
    if any(value is not None for value in agreements):
        measures["agreement"] = [math.nan if value is None else value for value in agreements]
    palette, height = np.array([colours.GREY, colours.BLUE])[: len(measures)], 0.8 / len(measures)
    elements: list[Element] = []
    for index, (values, colour) in enumerate(zip(measures.values(), palette, strict=True)):
        y, ends = np.arange(len(values)) - 0.4 + height * (index + 0.5), np.fmax(values, 0)
        elements.append(Boxes(0, ends, y - height / 2, y + height / 2, colour))
        elements += [
            Text(end + 0.01, middle, "not known" if np.isnan(v) else f"{v:z.2f}", align="left")
            for end, middle, v in zip(ends, y, values, strict=True)
        ]
    return Chart(
        (HALF_WIDTH, 0.6 + 0.2 * len(measures) * max(len(result.views), 3)),
        Axis.from_range(0, 1.12, ""),
        Axis.from_row_names(list(result.views)),
        elements,
        [build_legend("", list(measures), palette)],
    )


def build_losses(result: Result) -> Chart:
    """Build a strip per nonzero loss term, on its own scale, with its first and last value."""
    used = {name: values for name, values in result.loss_history.items() if np.any(values)}
    n_steps = max(map(len, used.values()), default=1)
    y = Axis.from_row_names([name.replace("_", " ") for name in used])
    elements: list[Element] = [Line(result.pretrain_steps, y.limits, colours.GREY, is_dashed=True)]
    for row, values in enumerate(used.values()):
        starts = np.arange(0, len(values), math.ceil(len(values) / _LOSS_POINTS))
        means = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))
        heights = (means - means.min()) / (np.ptp(means) or 1)
        elements.append(Line(starts, row + 0.4 - 0.8 * heights, colours.BLUE, width=1))
        ends = "{:.3g} to {:.3g}".format(*values[np.flatnonzero(values)[[0, -1]]])
        elements.append(Text(1.01 * n_steps, row, ends, align="left"))
    ticks = Axis.from_range(0, n_steps, "", min_step=1).ticks
    x = Axis((0, 1.17 * n_steps), "step", ticks, has_line=True)
    return Chart((FULL_WIDTH, 0.6 + 0.45 * max(len(used), 1)), x, y, elements)
