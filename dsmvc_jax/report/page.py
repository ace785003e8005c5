"""The report as one HTML file, which fetches nothing and is readable with scripts disabled."""

import os
from collections.abc import Iterator
from html import escape
from importlib import resources

import numpy as np

from dsmvc_jax import __version__
from dsmvc_jax.analysis.associations import Association
from dsmvc_jax.analysis.markers import FDR_LEVEL
from dsmvc_jax.analysis.survival import Survival
from dsmvc_jax.report import markup, panels
from dsmvc_jax.report.drawing import colours
from dsmvc_jax.report.explorer import render_explorer
from dsmvc_jax.report.formatting import format_count, format_numbers, format_p_value
from dsmvc_jax.report.result import Result
from dsmvc_jax.runtime.files import expand_path, write_text


def write_report(result: Result, path: str | os.PathLike[str]) -> None:
    """Write the HTML report atomically.

    Args:
        result: The clustering to describe.
        path: The file to create or replace.
    """
    css, script = (
        resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
        for name in ("page.css", "page.js")
    )
    sections = _render_verdict, render_explorer, _render_plots, _render_associations, _render_record
    body = "\n".join(part for section in sections for part in section(result))
    page = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Clustering report</title><style>{css}</style></head>
<body><h1>Clustering report</h1>
{body}
<footer>dsmvc-jax {__version__}</footer>
<div id="tooltip" hidden></div><script>{script}</script></body></html>
"""
    # Names may contain lone surrogates, which UTF-8 cannot encode.
    write_text(expand_path(path), page.encode(errors="replace").decode())


def _render_verdict(result: Result) -> Iterator[str]:
    if sentences := result.verdict_sentences:
        strength = result.verdict.strength if result.verdict else "none"
        details = "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences[1:])
        yield f'<div class="verdict {strength}"><b>{escape(sentences[0])}</b>{details}</div>'
    yield markup.render_list(result.facts)
    if result.edits:
        yield f"<p>This result was edited after the fit:</p>{markup.render_list(result.edits)}"


def _render_plots(result: Result) -> Iterator[str]:
    if len(result.shown_levels) > 1:
        yield f"""<p hidden data-scripted>The rest of the page describes the result's
{format_count(result.n_clusters, "cluster")}, whichever level is shown above.</p>"""
    yield markup.render_grid(map(markup.render_figure, panels.build_markers(result)))
    yield "<h2>Can I trust them?</h2>"
    yield markup.render_grid(map(markup.render_figure, panels.build_evidence(result)))


def _render_associations(result: Result) -> Iterator[str]:
    if not result.associations:
        return
    yield f"""<h2>Do they differ in anything else?</h2><p>These variables played no part in the
clustering, unless they are in a view too. The effect runs from 0, for no link, to 1. The false
discovery rate (FDR) is the p-value corrected for testing several variables; under {FDR_LEVEL},
chance is an unlikely cause. A link does not show that the clusters are separate kinds, since slices
of one gradient differ too.</p>"""
    names = markup.render_names(association.variable for association in result.associations)
    header = ["Variable", "Differs?", "Effect", "p-value", "FDR", "Test"]
    yield markup.render_table(header, map(_render_association, names, result.associations))
    figures = [*map(markup.render_figure, panels.build_associations(result))]
    if result.survival is not None and result.survival.curves:
        figures.insert(1, _render_survival_table(result, result.survival))
    yield markup.render_grid(figures)


def _render_association(name: str, association: Association) -> list[str]:
    _, test, effect, p_value, fdr = association
    if np.isnan(fdr):
        return [name, "not tested", "", "", "", escape(test)]
    answer = "<b>yes</b>" if fdr < FDR_LEVEL else "no evidence"
    p_values = (escape(format_p_value(p)) for p in (p_value, fdr))
    return [name, answer, f"{effect:.2f}", *p_values, escape(test)]


def _render_survival_table(result: Result, survival: Survival) -> str:
    rows, names, palette = [], result.get_names(), colours.get_cluster_palette(result.n_clusters)
    for cluster, curve in survival.curves.items():
        events, median = survival.events[survival.clusters == cluster], curve.median
        name = markup.render_cluster(cluster, names[cluster], palette[cluster])
        median_text = "not reached" if median is None else format_numbers([median])[0]
        rows.append([name, f"{len(events):,}", f"{events.sum():,}", median_text])
    header = ["Cluster", "Followed", "Events", f"Median {survival.time_name}"]
    return markup.render_table(header, rows)


def _render_record(result: Result) -> Iterator[str]:
    yield "<h2>What was read, and what was done?</h2>"
    yield markup.render_list(result.notes)
    header = ["View", "Type", "Preparation", "Items that lack it", "Values imputed"]
    rows = (
        [
            name,
            view.view_type or "",
            f"<p>{escape(' '.join(filter(None, [view.preparation, view.sentinel_note])))}</p>",
            f"{view.absent_items:,}",
            f"{view.filled_cells:,}",
        ]
        for name, view in zip(markup.render_names(result.views), result.views.values(), strict=True)
    )
    yield markup.render_table(header, rows)
    yield markup.render_grid(map(markup.render_figure, panels.build_training(result)))
