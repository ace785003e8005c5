"""Selects the charts of a result, and writes their captions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsmvc_jax.analysis.associations import SURVIVAL
from dsmvc_jax.analysis.markers import FDR_LEVEL
from dsmvc_jax.report.charts import diagnostics, features, overview, variables
from dsmvc_jax.report.drawing.chart import Chart
from dsmvc_jax.report.formatting import format_p_value
from dsmvc_jax.report.result import Result
from dsmvc_jax.report.views import HEATMAP_ITEMS

_MAX_MAPS, _PLOTTED_VARIABLES = 100, 6
_MAX_PLOTTED_AGREEMENT = 0.9  # the networks are plotted only if two agree less


class Panel(NamedTuple):
    """A captioned chart. `kind` and `subject`, a view or a variable, name the figure's file."""

    kind: str
    title: str
    caption: str
    chart: Chart
    subject: str = ""


def build_all_panels(result: Result) -> Iterator[Panel]:
    """Yield every panel of `result`."""
    sections = [build_maps, build_sizes, build_levels, build_markers]
    sections += [build_associations, build_evidence, build_training]
    for build in sections:
        yield from build(result)


def build_maps(result: Result) -> Iterator[Panel]:
    """Yield the map coloured by cluster, and then by each variable."""
    caption = (
        "Similar items lie close together. This t-SNE map was drawn without the clusters."
        if result.sample
        else "A t-SNE of the embedding. That was trained on the clusters, so gaps prove nothing."
    )
    caption += " The size of a group and its distance from the others mean little."
    if len(result.map.rows) < len(result.labels):
        caption += f" It shows a sample of {len(result.map.rows):,} items."
    yield Panel("map", "Map", caption, overview.build_map(result))
    for name in list(result.variables)[:_MAX_MAPS]:
        yield Panel("map", f"Map by {name}", caption, overview.build_map(result, name), name)


def build_sizes(result: Result) -> Iterator[Panel]:
    """Yield the panel of the clusters' sizes."""
    yield Panel("sizes", "Sizes", "Clusters are numbered from 0.", overview.build_sizes(result))


def build_levels(result: Result) -> Iterator[Panel]:
    """Yield the tree, if `result` has other levels."""
    if len(result.shown_levels) > 1:
        caption = (
            "Each row divides the items more finely than the one above, and is a column of "
            "levels.csv. The shaded row is the result. Each dot is a cluster, larger if it has "
            "more items, and numbered where there is room. A level's stability is the mean of its "
            "clusters' stabilities, weighted by size."
        )
        if len(result.shown_levels) < len(result.levels):
            caption += f" Of {len(result.levels)} levels, {len(result.shown_levels)} are shown."
        yield Panel("levels", "Coarser and finer levels", caption, overview.build_levels(result))


def build_markers(result: Result) -> Iterator[Panel]:
    """Yield the heatmap, and a panel of markers per view."""
    if not (views := features.select_plotted_views(result)):
        return
    caption = "A column for each item. Red is above the feature's mean, and blue below."
    if len(result.labels) > HEATMAP_ITEMS:
        caption += " It shows a sample that keeps the small clusters."
    yield Panel("heatmap", "Heatmap", caption, features.build_heatmap(result))
    for name in views:
        if result.views[name].markers.is_counts:
            caption = "Larger dots are detected in more items, and darker ones have higher counts."
            yield Panel("dots", name, caption, features.build_dots(result, name), name)
        else:
            caption = "At 1, every item of the cluster is above every other item; at -1, below."
            yield Panel("markers", name, caption, features.build_effects(result, name), name)


def build_associations(result: Result) -> Iterator[Panel]:
    """Yield the survival curves, and the variables with the smallest p-values."""
    tested = {test.variable: test for test in result.associations if not np.isnan(test.fdr)}
    if result.survival is not None and len(result.survival.times):
        caption = "Kaplan-Meier curves. A dot is an item last seen without the event."
        if test := tested.pop(SURVIVAL, None):
            caption += f" Log-rank p-value: {format_p_value(test.p_value)}."
        yield Panel("survival", "Survival", caption, variables.build_survival(result))
    for name, association in list(tested.items())[:_PLOTTED_VARIABLES]:
        variable = result.annotations[name]
        is_significant = association.fdr < FDR_LEVEL
        caption = "Differs by more than chance." if is_significant else "Chance could give this."
        if variable.categories is None:
            caption += " A box holds the middle half of a cluster, and its line nine tenths."
        chart = variables.build_comparison(result, name, variable)
        yield Panel("variable", name, caption, chart, name)


def build_evidence(result: Result) -> Iterator[Panel]:
    """Yield the panels on how far to trust `result`."""
    if np.isfinite(list(result.cluster_scores.values())).any():
        caption = "Higher is better, and numbers that score about the same are about as good."
        if result.null_scores:
            caption += " Real groups score well above data that has none."
        caption += " The dashed line is the number used."
        yield Panel(
            "candidates", "Number of clusters", caption, diagnostics.build_candidates(result)
        )
    caption = (
        "The fraction of the partitions behind stability that keep an item in its cluster, as the "
        "network learns it. It is not the chance that the cluster is a real kind."
        if result.verdict and result.parameters.get("recipe") != "paper"
        else "The model's probability for an item's own cluster. It ranks the items, and is no "
        "proof that the groups are real."
    )
    yield Panel("confidence", "Confidence", caption, diagnostics.build_confidence(result))
    if result.sample:
        caption = (
            "How often two items share a cluster in those partitions. Stable "
            "clusters are dark squares on white. Shade between two squares means that they overlap."
        )
        yield Panel("consensus", "Consensus", caption, diagnostics.build_consensus(result))
    caption = "Weight is a view's fraction of the result."
    if any(view.agreement is not None for view in result.views.values()):
        caption += (
            " Agreement is how well an item's cluster can be told from its neighbours in that view "
            "alone: 1 if always, and about 0 if no better than by guessing."
        )
    yield Panel("views", "Views", caption, diagnostics.build_views(result))
    if result.batch and result.batch_mixing is not None:
        caption = "Where each cluster's items come from. The map can be coloured by batch too."
        chart = variables.build_comparison(result, "batch", result.batch)
        yield Panel("batches", "Batches", caption, chart)
    if result.member_agreement.min() < _MAX_PLOTTED_AGREEMENT:
        caption = "The networks of the ensemble differ on some items. 1 is the same grouping."
        yield Panel(
            "members", "Agreement between networks", caption, diagnostics.build_members(result)
        )
    if result.truth:
        caption = f"{result.truth.sentence} They played no part in the fit."
        yield Panel("confusion", "True labels", caption, variables.build_confusion(result))


def build_training(result: Result) -> Iterator[Panel]:
    """Yield the panel of the losses."""
    caption = (
        "Each loss term by step, before weighting and on its own scale. Pretraining ends at the "
        "dashed line, where the clustering losses are added."
    )
    yield Panel("losses", "Training", caption, diagnostics.build_losses(result))
