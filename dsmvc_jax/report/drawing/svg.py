"""Renders a chart as SVG. The browser lays out the text, so any writing system works."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dsmvc_jax.report.drawing.chart import (
    SLANT_DEGREES,
    TEXT_SIZE,
    Axis,
    Boxes,
    Chart,
    Dots,
    Element,
    Legend,
    Line,
    Raster,
    Text,
    estimate_text_width,
)
from dsmvc_jax.report.drawing.colours import as_hex

_POINTS_PER_INCH = 72
_MARGIN, _LINE_HEIGHT = 6, 14
# Dots of one colour share a path within each run, so that no colour ends up over all the others.
_DOTS_PER_GROUP = 100


class _Scale(NamedTuple):
    axis: Axis
    start: float
    end: float

    def __call__(self, values: ArrayLike) -> np.ndarray:
        low, high = self.axis.limits
        fraction = (np.atleast_1d(np.asarray(values, float)) - low) / (high - low)
        return (self.start + fraction * (self.end - self.start)).round(1)


def get_scales(chart: Chart) -> tuple[_Scale, _Scale]:
    """Return the functions that convert `chart`'s x and y to SVG coordinates."""
    width, height = (round(_POINTS_PER_INCH * inches) for inches in chart.size)
    left = _MARGIN + max(map(estimate_text_width, chart.y.ticks.values()), default=0)
    left += _LINE_HEIGHT * bool(chart.y.label) + _MARGIN
    below = _MARGIN + _LINE_HEIGHT * (bool(chart.x.ticks) + bool(chart.x.label))
    x = _Scale(chart.x, round(max(left, 0.7 * chart.x.slant_depth)), width - 2 * _MARGIN)
    return x, _Scale(chart.y, height - below, _MARGIN)


def render_html(chart: Chart, title: str) -> str:
    """Render `chart` as inline SVG and HTML legends, with `title` as its accessible name."""
    width, height = (round(_POINTS_PER_INCH * inches) for inches in chart.size)
    height += round(chart.x.slant_depth)
    x, y = get_scales(chart)
    parts = [part for element in chart.elements for part in _render_element(element, x, y)]
    return (
        f'<svg role="img" aria-label="{escape(title)}" viewBox="0 0 {width} {height}" '
        f'font-size="{TEXT_SIZE:g}">{"".join([*parts, *_render_axes(x, y)])}</svg>'
        + "".join(map(_render_legend, chart.legends))
    )


def _render_element(element: Element, x: _Scale, y: _Scale) -> Iterator[str]:
    match element:
        case Dots():
            yield from _render_dots(element, x, y)
        case Line():
            yield _render_line(element, x, y)
        case Boxes():
            edges = x(element.left), x(element.right), y(element.bottom), y(element.top)
            fills = _format_colours(element.colours, np.broadcast(*edges).size)
            for left, right, bottom, top, fill in np.broadcast(*edges, fills):
                yield f'<path fill="{fill}" d="M{left} {bottom}H{right}V{top}H{left}z"/>'
        case Raster():
            yield _render_raster(element, x, y)
        case Text():
            classes = element.align + " out" * element.is_highlighted
            style = f'fill="{as_hex(element.colour)}" class="{classes}"'
            yield _render_text(x(element.x)[0], y(element.y)[0], element.text, style)


def _render_dots(dots: Dots, x: _Scale, y: _Scale) -> Iterator[str]:
    """Render each dot as a zero-length line with round caps, which is shorter than a circle."""
    columns = np.broadcast_arrays(x(dots.x), y(dots.y), np.asarray(dots.diameters).round(1))
    paths, colours = defaultdict(list), _format_colours(dots.colours, len(columns[0]))
    rows = zip(*(column.tolist() for column in columns), colours, strict=True)
    for index, (left, top, diameter, colour) in enumerate(rows):
        paths[index // _DOTS_PER_GROUP, colour, diameter].append(f"M{left} {top}h0")
    yield '<g class="dots">'
    for (_, colour, diameter), steps in paths.items():
        yield f'<path stroke="{colour}" stroke-width="{diameter}" d="{"".join(steps)}"/>'
    yield "</g>"


def _render_line(line: Line, x: _Scale, y: _Scale) -> str:
    steps = "L".join(f"{left} {top}" for left, top in np.broadcast(x(line.x), y(line.y)))
    style = f'stroke="{as_hex(line.colour)}" stroke-width="{line.width}"'
    dashes = ' stroke-dasharray="4 3"' * line.is_dashed
    return f'<path fill="none" {style}{dashes} d="M{steps}"/>'


def _render_raster(raster: Raster, x: _Scale, y: _Scale) -> str:
    from PIL import Image

    png = io.BytesIO()
    Image.fromarray(raster.colours).save(png, "png", compress_level=3)
    n_rows, n_columns = raster.colours.shape[:2]
    (left, right), (top, bottom) = x([-0.5, n_columns - 0.5]), y([-0.5, n_rows - 0.5])
    return (
        f'<image x="{left}" y="{top}" width="{right - left:.1f}" height="{bottom - top:.1f}" '
        'preserveAspectRatio="none" '
        f'href="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"/>'
    )


def _render_axes(x: _Scale, y: _Scale) -> Iterator[str]:
    lines = f"M{x.start} {y.start}H{x.end}" * x.axis.has_line
    lines += f"M{x.start} {y.start}V{y.end}" * y.axis.has_line
    for left, name in zip(x(list(x.axis.ticks)), x.axis.ticks.values(), strict=True):
        lines += f"M{left} {y.start}v3" * x.axis.has_line
        slanted = f'class="right" transform="rotate(-{SLANT_DEGREES} {left} {y.start + 10})"'
        style = slanted if x.axis.is_slanted else 'class="center"'
        yield _render_text(left, y.start + 10, name, style)
    for top, name in zip(y(list(y.axis.ticks)), y.axis.ticks.values(), strict=True):
        lines += f"M{x.start} {top}h-3" * y.axis.has_line
        yield _render_text(x.start - 5, top, name, 'class="right"')
    yield f'<path class="axis" d="{lines}"/>'
    if x.axis.label:
        below = y.start + 10 + _LINE_HEIGHT * bool(x.axis.ticks) + round(x.axis.slant_depth)
        yield _render_text((x.start + x.end) / 2, below, x.axis.label, 'class="center"')
    if y.axis.label:
        rotated = 'class="center" transform="rotate(-90)"'
        yield _render_text(-(y.start + y.end) / 2, _MARGIN, y.axis.label, rotated)


def _render_legend(legend: Legend) -> str:
    swatches = "".join(
        f'<span><i style="background:{as_hex(colour)};width:{size:.1f}pt;height:{size:.1f}pt"></i>'
        f"<bdi>{escape(text)}</bdi></span>"
        for text, colour, size in legend.swatches
    )
    return f'<div class="key"><b>{escape(legend.title)}</b>{swatches}</div>'


def _render_text(left: float, top: float, text: str, style: str) -> str:
    return f'<text x="{left}" y="{top}" {style}>{escape(text)}</text>'


def _format_colours(colours: ArrayLike, count: int) -> list[str]:
    codes = np.broadcast_to(np.asarray(colours, np.uint8), (count, 3)).tobytes().hex()
    return [f"#{codes[index : index + 6]}" for index in range(0, len(codes), 6)]
