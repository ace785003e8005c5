"""A chart as data. Positions are in the units of its axes, and sizes in points."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dsmvc_jax.analysis.markers import has_names
from dsmvc_jax.report.drawing.colours import INK
from dsmvc_jax.report.formatting import MAX_AXIS_LENGTH, truncate_names

HALF_WIDTH, FULL_WIDTH = 5.2, 10.8  # widths, in inches
TEXT_SIZE = 9.0
SLANT_DEGREES = 50

# Red, green and blue from 0 to 255, along the last axis: one colour, or one for each element.
Colours = ArrayLike


class Dots(NamedTuple):
    """Circles, centred on `x` and `y`."""

    x: ArrayLike
    y: ArrayLike
    colours: Colours
    diameters: ArrayLike


class Line(NamedTuple):
    """A polyline."""

    x: ArrayLike
    y: ArrayLike
    colour: Colours
    is_dashed: bool = False
    width: float = 1.4


class Boxes(NamedTuple):
    """Filled rectangles."""

    left: ArrayLike
    right: ArrayLike
    bottom: ArrayLike
    top: ArrayLike
    colours: Colours


class Raster(NamedTuple):
    """A grid of colours, whose cell [row, column] is centred on y = row and x = column."""

    colours: np.ndarray


class Text(NamedTuple):
    """A label, vertically centred on `y`."""

    x: float
    y: float
    text: str
    colour: Colours = INK
    align: Literal["left", "center"] = "center"
    is_highlighted: bool = False  # bold, with a white edge


Element = Dots | Line | Boxes | Raster | Text


@dataclass(frozen=True)
class Axis:
    """An axis, whose `limits` run from left to right, or from bottom to top."""

    limits: tuple[float, float]
    label: str = ""
    ticks: Mapping[float, str] = field(default_factory=dict)
    has_line: bool = False
    is_slanted: bool = False

    @property
    def slant_depth(self) -> float:
        """The extra height, in points, that slanted tick labels take below the axis."""
        width = max(map(estimate_text_width, self.ticks.values()), default=0)
        return self.is_slanted * width * math.sin(math.radians(SLANT_DEGREES))

    @classmethod
    def from_range(
        cls, low: float, high: float, label: str, *, min_step: float = 0, max_ticks: int = 6
    ) -> "Axis":
        """Create an axis from `low` to `high`, with ticks at round numbers."""
        high = high if high > low else low + 1
        min_spacing = max((high - low) / max_ticks, min_step)
        unit = 10.0 ** math.floor(math.log10(min_spacing))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= min_spacing)
        steps = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        return cls((low, high), label, {n * step: f"{n * step:z,.12g}" for n in steps}, True)

    @classmethod
    def from_row_names(cls, names: Sequence[str], label: str = "") -> "Axis":
        """Create an axis with one of `names` at each of y = 0, 1, 2, ..., from the top down."""
        short_names = truncate_names(names, MAX_AXIS_LENGTH)
        ticks = {float(row): name for row, name in enumerate(short_names) if name}
        return cls((max(len(names), 1) - 0.5, -0.5), label, ticks)

    @classmethod
    def from_clusters(cls, names: Sequence[str]) -> "Axis":
        """Create an axis with one of the clusters' `names` at each of x = 0, 1, 2, ..."""
        is_slanted = has_names(names)
        step = 1 if len(names) <= (70 if is_slanted else 30) else 5 * math.ceil(len(names) / 75)
        short_names = truncate_names(names, MAX_AXIS_LENGTH)
        ticks = {float(index): short_names[index] for index in range(0, len(names), step)}
        return cls((-0.5, len(names) - 0.5), "cluster", ticks, is_slanted=is_slanted)

    @classmethod
    def from_sorted_labels(cls, labels: np.ndarray, names: Sequence[str], max_ticks: int) -> "Axis":
        """Create an axis of items sorted by `labels`, with a tick for each large enough cluster."""
        short_names = truncate_names(names, MAX_AXIS_LENGTH)
        blocks = zip(*np.unique(labels, return_index=True, return_counts=True), strict=True)
        ticks = {
            start + (count - 1) / 2: short_names[cluster]
            for cluster, start, count in blocks
            if count > len(labels) / max_ticks
        }
        limits = -0.5, len(labels) - 0.5
        return cls(limits, "items, by cluster", ticks, is_slanted=has_names(names))


class Swatch(NamedTuple):
    """One entry of a legend."""

    text: str
    colour: Colours
    diameter: float = 8


class Legend(NamedTuple):
    """A titled list of swatches."""

    title: str
    swatches: Sequence[Swatch]


@dataclass(frozen=True, eq=False)
class Chart:
    """Elements on a pair of axes, in drawing order."""

    size: tuple[float, float]  # inches, without the legends
    x: Axis
    y: Axis
    elements: Sequence[Element]
    legends: Sequence[Legend] = ()


def choose_width(n_columns: int, max_half_width_columns: int = 14) -> float:
    """Return the width, in inches, of a chart of `n_columns` columns."""
    return HALF_WIDTH if n_columns <= max_half_width_columns else FULL_WIDTH


def estimate_text_width(text: str) -> float:
    """Overestimate the width of `text` in points; only the browser knows the font."""

    def estimate_ems(letter: str) -> float:
        is_wide = letter in "MWmw…%@" or unicodedata.east_asian_width(letter) in "WF"
        return 1.0 if is_wide else 0.72 if letter.isupper() else 0.58

    return TEXT_SIZE * sum(map(estimate_ems, text))
