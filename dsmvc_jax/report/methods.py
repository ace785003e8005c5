"""`methods.md`: a draft of a paper's methods section."""

import os
import platform
import re
import sys
from collections.abc import Iterator
from html import escape

import numpy as np

from dsmvc_jax import __version__
from dsmvc_jax.analysis import associations
from dsmvc_jax.analysis.markers import MARKER_ITEMS
from dsmvc_jax.report.formatting import format_count, join_names, replace_control_characters
from dsmvc_jax.report.result import Result
from dsmvc_jax.report.tsne import get_neighbour_count, get_perplexity
from dsmvc_jax.runtime.files import expand_path, write_text

_LIBRARIES = {"JAX": "jax", "NumPy": "numpy", "SciPy": "scipy", "scikit-learn": "sklearn"}
_TESTS = {
    associations.KRUSKAL: "the Kruskal-Wallis test for numbers (effect: epsilon squared)",
    associations.CHI_SQUARED: "Pearson's chi-squared test without continuity correction for "
    "categories (effect: Cramér's V)",
    associations.PERMUTED: "the chi-squared test with a Monte Carlo p-value for categories with "
    "small expected counts (effect: Cramér's V)",
    associations.TRIMMED: "the chi-squared test without the rarest categories and clusters, where "
    "that p-value is below the resolution of a Monte Carlo test (effect: Cramér's V)",
    associations.LOG_RANK: "the log-rank test (Mantel, 1966) for survival, drawn as Kaplan-Meier "
    "curves (Kaplan and Meier, 1958)",
}
# Each is listed if the text has its key.
_REFERENCES = {
    "Chen and Chen, 2022": "Chen H, Chen P (2022). Deep self supervision multi view clustering "
    "based on cross distribution alignment. Automation & Information Engineering 43(4):12-17. "
    "doi:10.3969/j.issn.1674-2605.2022.04.003",
    "Benjamini and Hochberg, 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false "
    "discovery rate: a practical and powerful approach to multiple testing. Journal of the Royal "
    "Statistical Society B 57(1):289-300.",
    "Burman and Polonik, 2009": "Burman P, Polonik W (2009). Multivariate mode hunting: data "
    "analytic tools with measures of significance. Journal of Multivariate Analysis.",
    "Hennig, 2007": "Hennig C (2007). Cluster-wise assessment of cluster stability. Computational "
    "Statistics & Data Analysis 52(1):258-271.",
    "Kaplan and Meier, 1958": "Kaplan EL, Meier P (1958). Nonparametric estimation from incomplete "
    "observations. Journal of the American Statistical Association 53(282):457-481.",
    "as in Harmony": "Korsunsky I, Millard N, Fan J, et al. (2019). Fast, sensitive and accurate "
    "integration of single-cell data with Harmony. Nature Methods 16(12):1289-1296.",
    "Liu et al., 2008": "Liu Y, Hayes DN, Nobel A, Marron JS (2008). Statistical significance of "
    "clustering for high-dimension, low-sample size data. Journal of the American Statistical "
    "Association 103(483):1281-1293.",
    "Mantel, 1966": "Mantel N (1966). Evaluation of survival data and two new rank order "
    "statistics arising in its consideration. Cancer Chemotherapy Reports 50(3):163-170.",
    "van der Maaten and Hinton, 2008": "van der Maaten L, Hinton G (2008). Visualizing "
    "high-dimensional data using t-SNE. Journal of Machine Learning Research 9:2579-2605.",
}
# An underscore within a word starts no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


def write_methods(result: Result, path: str | os.PathLike[str]) -> None:
    """Write the methods as Markdown, with their references.

    Args:
        result: The clustering to describe.
        path: The file to create or replace.
    """
    sections = [_describe_data, _describe_clustering, _describe_markers]
    sections += [_describe_associations, _describe_map]
    paragraphs = [_escape_markdown(" ".join(describe(result))) for describe in sections]
    text = "\n\n".join(["# Methods", *filter(None, paragraphs)])
    cited = [f"- {reference}" for citation, reference in _REFERENCES.items() if citation in text]
    write_text(expand_path(path), "\n".join([text, "", "## What to cite", "", *cited, ""]))


def _describe_data(result: Result) -> Iterator[str]:
    libraries = [
        f"{name} {sys.modules[module].__version__}"
        for name, module in _LIBRARIES.items()
        if module in sys.modules
    ]
    seed = result.parameters.get("random_state")
    yield (
        f"We clustered {len(result.labels):,} items, described by "
        f"{format_count(len(result.views), 'view')}, with dsmvc-jax {__version__} (Python "
        f"{platform.python_version()}, {', '.join(libraries)}"
        f"{f'; random seed {seed}' * isinstance(seed, int)}), which builds on DSMVCCDA "
        "(Chen and Chen, 2022)."
    )
    for name, view in result.views.items():
        view_type = f", read as {view.view_type}" if view.view_type else ""
        features = format_count(len(view.markers.names), "feature")
        yield f'The view "{name}" ({features}{view_type}) had weight {view.weight:.2f}.'
        yield from filter(None, [view.preparation, view.sentinel_note])
        if view.absent_items:
            yield f"It was absent for {format_count(view.absent_items, 'item')}."
        if view.filled_cells:
            yield f"Missing values imputed: {view.filled_cells:,}."
    if result.batch and result.is_batch_corrected:
        yield f"Known batches that were corrected for: {len(result.batch.categories or ()):,}."


def _describe_clustering(result: Result) -> Iterator[str]:
    if result.sample and len(result.sample.rows) < len(result.labels):
        yield f"The model was fitted on {len(result.sample.rows):,} items, and labelled them all."
    if result.verdict:
        yield result.verdict.method
    if not result.is_number_chosen:
        yield f"The fit was asked for {result.parameters['n_clusters']} clusters."
    elif scores := result.cluster_scores:
        yield f"The numbers of clusters from {min(scores)} to {max(scores)} were considered."
    if result.edits:
        yield "The fitted result was then edited, last with the software versions above. Each edit"
        yield "numbers the clusters as they were just before it."
        yield from result.edits
    yield f"The result has {format_count(result.n_clusters, 'cluster')}."
    yield from result.verdict_sentences


def _describe_markers(result: Result) -> Iterator[str]:
    view_markers = [view.markers for view in result.views.values()]
    yield "Each feature was compared between each cluster and all other items by the two-sided"
    yield "Wilcoxon rank-sum test, in its normal approximation with tie and continuity corrections."
    if any(markers.is_binary.any() for markers in view_markers):
        yield "Features of two values, 0 and 1, were compared by Fisher's exact test, doubling the"
        yield "smaller tail."
    if scaled := [name for name, view in result.views.items() if view.markers.is_depth_removed]:
        names = join_names([f'"{name}"' for name in scaled])
        yield f"Counts in {names} were first scaled to the median total per item."
    if result.batch:
        yield "These values were not corrected for batches."
    if result.outlier_count:
        yield f"This left out {format_count(result.outlier_count, 'outlier')}."
    if len(result.labels) - (result.outlier_count or 0) > MARKER_ITEMS:
        yield f"This used a sample of about {MARKER_ITEMS:,} items, stratified by cluster, with"
        yield "small clusters oversampled and the means weighted back to the clusters' sizes."
    yield (
        "Missing values were skipped. "
        "The effect is the rank-biserial correlation, and false discovery rates (Benjamini and "
        "Hochberg, 1995) are per cluster and view. The same features formed the clusters, so these "
        "p-values are optimistic and serve only to describe."
    )


def _describe_associations(result: Result) -> Iterator[str]:
    if not (tests := [test for _, test, *_, fdr in result.associations if not np.isnan(fdr)]):
        return
    descriptions = [description for test, description in _TESTS.items() if test in tests]
    yield (
        f"After clustering, the clusters were compared in "
        f"{format_count(len(tests), 'variable')}, by {join_names(descriptions)}. "
        "Each test left out the items whose value was unknown, and false discovery rates are over "
        "all these variables."
    )
    if associations.LOG_RANK in tests:
        yield (
            "Median survival is the time at which a curve reaches 0.5, or the midpoint of a "
            "segment at exactly 0.5, as in R's survival package."
        )


def _describe_map(result: Result) -> Iterator[str]:
    space = "a space that was not trained on the clusters" if result.sample else "the embedding"
    n_rows = len(result.map.rows)
    yield (
        f"The map is a t-SNE (van der Maaten and Hinton, 2008) of {n_rows:,} items in {space}, "
        f"started from two principal components, with perplexity {get_perplexity(n_rows):.3g} and "
        f"input affinities restricted to each item's {get_neighbour_count(n_rows)} nearest "
        "neighbours."
    )


def _escape_markdown(paragraph: str) -> str:
    """Escape `paragraph`, so that no name in it is parsed as Markdown or HTML."""
    return _MARKUP.sub(r"\\\g<0>", escape(replace_control_characters(paragraph), quote=False))
