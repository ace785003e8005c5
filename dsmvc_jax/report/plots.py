"""The report's plots as Matplotlib figures."""

import os
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from dsmvc_jax.report.charts import diagnostics, features, overview, variables
from dsmvc_jax.report.drawing.chart import Chart
from dsmvc_jax.report.panels import build_all_panels
from dsmvc_jax.report.result import Result
from dsmvc_jax.runtime.files import expand_path, write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_NAME_LENGTH = 40
_MISSING_GLYPH = "Glyph .* missing|Matplotlib currently does not support"


def plot_map(result: Result, color: str = "cluster", *, ax: "Axes | None" = None) -> "Figure":
    """Plot a t-SNE of the items.

    Args:
        result: The clustering to draw.
        color: "cluster", or a key of `result.variables`.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.

    Raises:
        InputError: If `color` is unknown.
    """
    return _draw(overview.build_map(result, color), ax)


def plot_sizes(result: Result, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the number of items in each cluster.

    Args:
        result: The clustering to draw.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.
    """
    return _draw(overview.build_sizes(result), ax)


def plot_levels(result: Result, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the tree of coarser and finer clusters, with each level's stability.

    Args:
        result: The clustering to draw.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.

    Raises:
        InputError: If `result` has no levels.
    """
    return _draw(overview.build_levels(result), ax)


def plot_heatmap(result: Result, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the items' values of the top markers, under tracks for a few variables.

    Args:
        result: The clustering to draw.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.
    """
    return _draw(features.build_heatmap(result), ax)


def plot_markers(result: Result, view: str, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the effects of a view's top markers in each cluster.

    Args:
        result: The clustering to draw.
        view: The name of a view.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.

    Raises:
        InputError: If `view` is unknown.
    """
    return _draw(features.build_effects(result, view), ax)


def plot_dots(result: Result, view: str, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the means and detection rates of a view's top markers in each cluster.

    Args:
        result: The clustering to draw.
        view: The name of a view.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.

    Raises:
        InputError: If `view` is unknown.
    """
    return _draw(features.build_dots(result, view), ax)


def plot_variable(result: Result, name: str, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the distribution of a variable in each cluster.

    Args:
        result: The clustering to draw.
        name: A key of `result.variables`, such as an annotation or "batch".
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.

    Raises:
        InputError: If `name` is unknown.
    """
    return _draw(variables.build_variable(result, name), ax)


def plot_survival(result: Result, *, ax: "Axes | None" = None) -> "Figure":
    """Plot each cluster's Kaplan-Meier curve.

    Args:
        result: The clustering to draw.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.

    Raises:
        InputError: If `result` has no survival times.
    """
    return _draw(variables.build_survival(result), ax)


def plot_confusion(result: Result, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the number of items of each true label in each cluster.

    Args:
        result: The clustering to draw.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.

    Raises:
        InputError: If `result` has no true labels.
    """
    return _draw(variables.build_confusion(result), ax)


def plot_candidates(result: Result, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the score of each number of clusters.

    Args:
        result: The clustering to draw.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.

    Raises:
        InputError: If `result` has no scores.
    """
    return _draw(diagnostics.build_candidates(result), ax)


def plot_confidence(result: Result, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the histogram of the items' confidence.

    Args:
        result: The clustering to draw.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.
    """
    return _draw(diagnostics.build_confidence(result), ax)


def plot_consensus(result: Result, *, ax: "Axes | None" = None) -> "Figure":
    """Plot how often each pair of items is in one cluster across the partitions.

    Args:
        result: The clustering to draw.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.

    Raises:
        InputError: If `result` has no partitions.
    """
    return _draw(diagnostics.build_consensus(result), ax)


def plot_views(result: Result, *, ax: "Axes | None" = None) -> "Figure":
    """Plot each view's weight, and its agreement with the result.

    Args:
        result: The clustering to draw.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.
    """
    return _draw(diagnostics.build_views(result), ax)


def plot_members(result: Result, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the adjusted Rand index of each pair of the ensemble's networks.

    Args:
        result: The clustering to draw.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.
    """
    return _draw(diagnostics.build_members(result), ax)


def plot_losses(result: Result, *, ax: "Axes | None" = None) -> "Figure":
    """Plot each nonzero loss term on its own scale. The dashed line ends pretraining.

    Args:
        result: The clustering to draw.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The figure.
    """
    return _draw(diagnostics.build_losses(result), ax)


def write_figures(result: Result, output_directory: str | os.PathLike[str]) -> list[Path]:
    """Write each plot of the report as a PDF, such as `map.pdf` and `dots-rna.pdf`.

    Args:
        result: The clustering to draw.
        output_directory: The directory for the files.

    Returns:
        The paths of the files.
    """
    import matplotlib

    paths: dict[str, Path] = {}
    editable_text = matplotlib.rc_context({"pdf.fonttype": 42})
    with editable_text, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for panel in build_all_panels(result):
            subject = re.sub(r"[^A-Za-z0-9_]+", "-", panel.subject)[:_NAME_LENGTH].strip("-")
            name = f"{panel.kind}-{subject}" if panel.subject else panel.kind
            while name.lower() in paths:  # some file systems ignore case
                name += f"-{len(paths)}"
            paths[name.lower()] = path = expand_path(output_directory) / f"{name}.pdf"
            with write_atomically(path) as new:
                _draw(panel.chart, None).savefig(new, metadata={"CreationDate": None})
    if any(re.match(_MISSING_GLYPH, str(warning.message)) for warning in caught):
        warnings.warn(
            "The figures' font lacks some letters of your names. Set font.family in Matplotlib's "
            "settings to one that has them.",
            stacklevel=2,
        )
    return list(paths.values())


def _draw(chart: Chart, ax: "Axes | None") -> "Figure":
    from dsmvc_jax.report.drawing.figure import draw_chart

    return draw_chart(chart, ax)
