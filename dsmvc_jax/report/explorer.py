"""The part of the page that follows the selected level: the map, the sizes and the cluster table.

The result's level is plain HTML. The other levels are `<template>` elements and JSON, which
`page.js` swaps in.
"""

import json
import shlex
from collections.abc import Iterator
from html import escape
from pathlib import Path

import numpy as np

from dsmvc_jax.analysis.markers import MARKER_ITEMS, Markers
from dsmvc_jax.report import formatting, markup, panels
from dsmvc_jax.report.charts import overview
from dsmvc_jax.report.drawing import colours, svg
from dsmvc_jax.report.drawing.chart import Chart
from dsmvc_jax.report.panels import Panel
from dsmvc_jax.report.result import Result

_RESULT_MARKER_COUNT, _LEVEL_MARKER_COUNT = 4, 3


def render_explorer(result: Result) -> Iterator[str]:
    """Yield the HTML of the sections on the clusters of `result` and their top markers."""
    maps, (sizes,) = list(panels.build_maps(result)), panels.build_sizes(result)
    yield f"<section><h2>What are the {'groups' if result.has_clear_groups else 'clusters'}?</h2>"
    if len(result.shown_levels) > 1:
        yield _render_level_switch(result)
    drawing = f'<div id="sizes">{svg.render_html(sizes.chart, sizes.title)}</div>'
    yield markup.render_grid([_render_maps(maps), markup.render_figure(sizes, drawing)])
    yield markup.render_grid(map(markup.render_figure, panels.build_levels(result)))
    yield "<h2>What marks each cluster?</h2>"
    yield from _describe_markers(result)
    yield f'<div id="clusters">{_render_clusters(result, result.n_clusters)}</div>'
    yield f'<p class="note">{" ".join(_define_columns(result))}</p></section>'
    for k in result.shown_levels:
        if k != result.n_clusters:
            chart = svg.render_html(overview.build_sizes(result, k), f"Sizes at level {k}")
            yield f'<template id="sizes-{k}">{chart}</template>'
            yield f'<template id="clusters-{k}">{_render_clusters(result, k)}</template>'
    yield _render_script_data(result, maps[0].chart)


def format_level_command(run_directory: Path | None, k: int) -> str:
    """Return the command that selects level `k` of `run_directory`, or the Python call if None."""
    if run_directory is None:
        return f"model.select_level({k})"
    path = str(run_directory.resolve())
    return shlex.join(["dsmvc", "edit", path, f"--level={k}", f"--out={path}-k{k}"])


def _render_level_switch(result: Result) -> str:
    buttons = "".join(
        f'<button data-level="{k}" aria-pressed="{str(k == result.n_clusters).lower()}">'
        f"{k}{' (result)' * (k == result.n_clusters)}</button>"
        for k in result.shown_levels
    )
    command = escape(format_level_command(result.run_directory, result.n_clusters))
    return (
        f'<div class="switch"><div hidden data-scripted>Number of clusters {buttons}</div>'
        f'<div>To keep a level: <code id="command">{command}</code> '
        '<button id="copy" hidden data-scripted>Copy</button></div></div>'
    )


def _render_maps(maps: list[Panel]) -> str:
    """Show one map at a time, selected by radio buttons, which need no script."""
    names = markup.render_names(panel.subject or "cluster" for panel in maps)
    choices = "".join(
        f'<input type="radio" name="map" id="map{index}"{" checked" * (index == 0)}>'
        f'<label for="map{index}">{name}</label>'
        f"<div>{svg.render_html(panel.chart, panel.title)}</div>"
        for index, (name, panel) in enumerate(zip(names, maps, strict=True))
    )
    return markup.render_figure(
        maps[0], f'<div class="choices"><span>Colour by</span>{choices}</div>'
    )


def _describe_markers(result: Result) -> Iterator[str]:
    if not result.has_clear_groups:
        yield """<p class="verdict none">Any partition of the data has markers, even slices of a
continuum. They are no sign of real groups.</p>"""
    basis = " Counts are scaled to the same total per item." * any(
        view.markers.is_depth_removed for view in result.views.values()
    )
    if len(result.labels) > MARKER_ITEMS:
        basis += f" The figures come from a sample of about {MARKER_ITEMS:,} items."
    yield f"""<p>Each line gives a feature's mean in the cluster, against its mean in the other
items: ▲ is higher and ▼ lower.{basis} The clusters came from these same features, so this describes
them and does not test them: the p-values in <code>markers.csv</code> are optimistic.</p>"""


def _define_columns(result: Result) -> Iterator[str]:
    if result.stability is not None:
        yield """A cluster's stability is its mean Jaccard index with its best match when the items
are resampled and their representation varies."""
    if result.separation is not None:
        yield "It is separated if a dip in density parts it from its neighbours."
    if result.reliable_clusters is not None:
        yield "It is reliable if it is separated and has a stability of 0.75 or more."
    yield "Its confidence is the mean over its items."


def _render_clusters(result: Result, k: int) -> str:
    """Render the table of level `k`, with a row per cluster that has items."""
    labels, is_result = result.shown_levels[k], k == result.n_clusters
    sizes, palette = np.bincount(labels, minlength=k), colours.get_cluster_palette(k)
    columns = [
        ("Cluster", list(map(markup.render_cluster, range(k), result.get_names(k), palette))),
        ("Items", [f"{size:,}" for size in sizes]),
        *(_build_diagnostic_columns(result) if is_result else [_build_overlap_column(result, k)]),
    ]
    for name, view in result.views.items():
        markers = view.markers if is_result else view.markers.levels[k]
        columns.append((name, _render_markers(markers, is_result)))
    rows = ([entries[cluster] for _, entries in columns] for cluster in np.flatnonzero(sizes))
    return markup.render_table([name for name, _ in columns], rows)


def _build_diagnostic_columns(result: Result) -> Iterator[tuple[str, list[str]]]:
    clusters, answers = range(result.n_clusters), ("no", "<b>yes</b>")
    if result.stability is not None:
        gauge = '{0:.2f}<span class="gauge"><i style="width:{0:.0%}"></i></span>'
        yield "Stability", [gauge.format(s) if np.isfinite(s) else "" for s in result.stability]
    if result.separation is not None:
        yield "Separated", [answers[bool(value)] for value in result.separation]
    if (reliable_clusters := result.reliable_clusters) is not None:
        yield "Reliable", [answers[cluster in reliable_clusters] for cluster in clusters]
    yield "Confidence", [f"{value:.2f}" for value in result.cluster_confidence]
    if result.representatives:
        ids = (map(str, result.representatives.get(cluster, ())) for cluster in clusters)
        yield "Representatives", ["<br>".join(markup.render_names(names)) for names in ids]


def _build_overlap_column(result: Result, k: int) -> tuple[str, list[str]]:
    """List the result's clusters that each cluster of level `k` contains, or is a part of."""
    overlaps = np.zeros((k, result.n_clusters), bool)
    overlaps[result.shown_levels[k], result.labels] = True
    names = np.array(formatting.truncate_names(result.get_names()), object)
    return "In the result", [
        f"<p>{escape(formatting.join_names(names[row].tolist()))}</p>" for row in overlaps
    ]


def _render_markers(markers: Markers, is_result: bool) -> list[str]:
    """Render each cluster's top markers. The other levels list fewer than the result."""
    listed = [
        raised[:_RESULT_MARKER_COUNT] + lowered
        if is_result
        else (raised + lowered)[:_LEVEL_MARKER_COUNT]
        for raised, lowered in zip(markers.raised, markers.lowered, strict=True)
    ]
    indices = sorted({index for row in listed for index in row})
    names = dict(zip(indices, markup.render_names(markers.names[i] for i in indices), strict=True))

    def render_line(cluster: int, index: int) -> str:
        means = [markers.mean[cluster, index], markers.mean_elsewhere[cluster, index]]
        is_binary = markers.is_binary[index]
        texts = (
            map(formatting.format_percent, means) if is_binary else formatting.format_numbers(means)
        )
        arrow = "up>▲" if markers.effect[cluster, index] > 0 else "down>▼"
        return f"<div class={arrow} {names[index]} {escape(', against '.join(texts))}</div>"

    return [
        "".join(render_line(cluster, index) for index in row) or "none"
        for cluster, row in enumerate(listed)
    ]


def _render_script_data(result: Result, map_chart: Chart) -> str:
    """Serialize the map's items, and the cluster of each of its leaves at each level."""
    rows, positions = result.map
    levels = {k: labels[rows] for k, labels in result.shown_levels.items()}
    leaf_labels, leaves = np.unique(list(levels.values()), axis=1, return_inverse=True)
    x, y = svg.get_scales(map_chart)
    ids = (f"row {row}" if result.ids is None else str(result.ids[row]) for row in rows.tolist())
    data = {
        "result": result.n_clusters,
        "names": result.get_names(),
        "x": x(positions[:, 0]).tolist(),
        "y": y(positions[:, 1]).tolist(),
        "ids": list(ids),
        "leaves": leaves.tolist(),
        "outliers": np.flatnonzero(result.get_outlier_mask(rows)).tolist(),
        "levels": {
            k: {
                "clusters": clusters.tolist(),
                "colours": list(map(colours.as_hex, colours.get_cluster_palette(k))),
                "labels": [
                    [x(label.x)[0], y(label.y)[0], label.text]
                    for label in overview.build_map_labels(result, k)
                ],
                "command": format_level_command(result.run_directory, k),
            }
            for k, clusters in zip(levels, leaf_labels, strict=True)
        },
    }
    # Without "<", no ID can end the element or open a comment in it.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" id="data">{text}</script>'
