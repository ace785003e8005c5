"""Colours for values, with their legends."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from dsmvc_jax.analysis.variables import OTHERS, Variable
from dsmvc_jax.report.drawing import colours
from dsmvc_jax.report.drawing.chart import Legend, Swatch
from dsmvc_jax.report.drawing.colours import Rgb
from dsmvc_jax.report.formatting import format_numbers, truncate_names, truncate_text

MAX_CATEGORIES = 24


def build_scale_legend(title: str, scale: Rgb, low: float, high: float) -> Legend:
    """Build a legend of five values of `scale`, from `low` to `high`."""
    values = np.linspace(low, high, 5 if high > low else 1)
    names = format_numbers(values.tolist())
    if all(len(f"{value:zg}") <= len(name) for value, name in zip(values, names, strict=True)):
        names = [f"{value:zg}" for value in values]
    return build_legend(title, names, colours.map_to_colours(values, scale, low, high))


def build_legend(title: str, names: Sequence[str], shades: Rgb) -> Legend:
    """Build a legend that pairs `names` with `shades`."""
    swatches = list(map(Swatch, truncate_names(names), shades))
    return Legend(truncate_text(title), swatches)


def get_category_colours(name: str, variable: Variable) -> tuple[Rgb, Legend]:
    """Return a colour for each category of `variable`, and the legend titled `name`."""
    names = variable.categories or ()
    is_merged = np.array([[category == OTHERS] for category in names])
    palette = np.where(is_merged, colours.GREY, colours.get_category_palette(len(names)))
    return palette, build_legend(name, names, palette)


def get_item_colours(
    name: str, variable: Variable, rows: Int[np.ndarray, " shown"]
) -> tuple[Rgb, Legend]:
    """Return the colour of `variable` in each of `rows`, and the legend titled `name`."""
    variable = variable.merge_rare_categories(MAX_CATEGORIES)
    values = variable.values[rows]
    is_unknown = np.isnan(values)
    if variable.categories is None:
        known = variable.values[variable.known]
        low, high = np.quantile(known, [0.01, 0.99], method="nearest").tolist()
        low, high = (0, 1) if name == "confidence" else (low, high)
        shades = colours.map_to_colours(values, colours.VIRIDIS, low, high)
        legend = build_scale_legend(name, colours.VIRIDIS, low, high)
    else:
        palette, legend = get_category_colours(name, variable)
        shades = np.vstack([palette, colours.UNKNOWN])[np.where(is_unknown, -1, values).astype(int)]
    unknown = [Swatch("(unknown)", colours.UNKNOWN)] * bool(is_unknown.any())
    return shades, Legend(legend.title, [*legend.swatches, *unknown])
