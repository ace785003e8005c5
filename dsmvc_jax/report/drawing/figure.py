"""Draws a chart with Matplotlib, without pyplot or changes to its settings."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from dsmvc_jax.report.drawing.chart import (
    SLANT_DEGREES,
    TEXT_SIZE,
    Boxes,
    Chart,
    Colours,
    Dots,
    Element,
    Legend,
    Line,
    Raster,
    Text,
)

# A dollar sign in a user's name must not start a formula.
_LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False, "size": TEXT_SIZE}
_LEGEND_ROWS_PER_INCH = 5


def draw_chart(chart: Chart, ax: Axes | None = None) -> Figure:
    """Draw `chart` on `ax`, or on a new figure if that is None, and return the figure."""
    if ax is None:
        size = np.add(chart.size, (_estimate_legend_width(chart), chart.x.slant_depth / 72))
        ax = Figure(tuple(size), layout="constrained").add_subplot()
    for element in chart.elements:
        _draw_element(element, ax)
    ax.set(xlim=chart.x.limits, ylim=chart.y.limits)
    ax.spines[["top", "right"]].set_visible(False)
    for axis, chart_axis, side in ((ax.xaxis, chart.x, "bottom"), (ax.yaxis, chart.y, "left")):
        axis.set_ticks(list(chart_axis.ticks), list(chart_axis.ticks.values()), **_LITERAL_TEXT)
        axis.set_label_text(chart_axis.label, **_LITERAL_TEXT)
        axis.set_tick_params(length=3 if chart_axis.has_line else 0)
        ax.spines[side].set_visible(chart_axis.has_line)
    if chart.x.is_slanted:
        for label in ax.get_xticklabels():
            label.set(rotation=SLANT_DEGREES, ha="right", rotation_mode="anchor")
    if chart.legends:
        _draw_legends(chart.legends, ax, _count_legend_columns(chart))
    figure = ax.figure.figure  # the whole figure, even if `ax` is in a subfigure
    assert isinstance(figure, Figure)
    return figure


def _draw_element(element: Element, ax: Axes) -> None:
    match element:
        case Dots():
            colours, areas = np.atleast_2d(_to_rgb(element.colours)), np.square(element.diameters)
            ax.scatter(element.x, element.y, areas, c=colours, linewidths=0, zorder=2)
        case Line():
            style = "--" if element.is_dashed else "-"
            x, y = np.broadcast_arrays(element.x, element.y)
            ax.plot(x, y, style, color=_to_rgb(element.colour), linewidth=element.width, zorder=1.5)
        case Boxes():
            left, right, bottom, top = np.broadcast_arrays(*element[:4])
            colours = _to_rgb(element.colours)
            ax.bar(left, top - bottom, right - left, bottom, align="edge", color=colours)
        case Raster():
            ax.imshow(element.colours, aspect="auto", interpolation="none")
        case Text():
            text = ax.text(*element[:3], ha=element.align, va="center", **_LITERAL_TEXT)
            text.set(color=_to_rgb(element.colour), in_layout=False)
            if element.is_highlighted:
                text.set(weight="bold", path_effects=[withStroke(linewidth=2.5, foreground="w")])


def _draw_legends(legends: Sequence[Legend], ax: Axes, n_columns: int) -> None:
    """Draw all `legends` as one, in which each title is an entry without a swatch."""
    names: list[str] = []
    handles, titles = [], []
    for section in legends:
        titles.append(len(names))
        for text, colour, size in [(section.title, (0, 0, 0), 0), *section.swatches]:
            handles.append(Line2D([], [], ls="", marker="o", mew=0, ms=size, color=_to_rgb(colour)))
            names.append(text)
    legend = ax.legend(
        handles,
        [""] * len(names),  # Matplotlib would drop a name that starts with an underscore
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=n_columns,
        frameon=False,
        fontsize=TEXT_SIZE,
        handletextpad=0.2,
        labelspacing=0.35,
    )
    for index, (entry, name) in enumerate(zip(legend.get_texts(), names, strict=True)):
        entry.set(text=name, weight="bold" if index in titles else "normal", **_LITERAL_TEXT)


def _count_legend_columns(chart: Chart) -> int:
    n_entries = sum(1 + len(section.swatches) for section in chart.legends)
    return math.ceil(n_entries / max(_LEGEND_ROWS_PER_INCH * (chart.size[1] - 0.5), 1))


def _estimate_legend_width(chart: Chart) -> float:
    names = [legend.title for legend in chart.legends]
    names += [swatch.text for legend in chart.legends for swatch in legend.swatches]
    return _count_legend_columns(chart) * (0.6 + 0.075 * max(map(len, names), default=0))


def _to_rgb(colours: Colours) -> Any:
    return np.asarray(colours) / 255
