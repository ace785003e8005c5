"""The report's colours, as red, green and blue from 0 to 255."""

import colorsys

import numpy as np
from jaxtyping import UInt8
from numpy.typing import ArrayLike

Rgb = UInt8[np.ndarray, "*shape 3"]


def _parse_hex(codes: str) -> Rgb:
    return np.frombuffer(bytes.fromhex(codes), np.uint8).reshape(-1, 3)


INK, GREY, UNKNOWN, WHITE, BLUE, RED = _parse_hex("1f2630 8a919b d5d8dc ffffff 3b6ea5 b8403a")

# Scales, after ColorBrewer's RdBu, Blues and Reds, and viridis.
DIVERGING = _parse_hex("2166ac 67a9cf f7f7f7 ef8a62 b2182b")
BLUES = _parse_hex("f7fbff c6dbef 6baed6 2171b5 08306b")
REDS = _parse_hex("fee5d9 fcae91 fb6a4a cb181d 67000d")
VIRIDIS = _parse_hex("440154 3b528b 21918c 5ec962 fde725")

# Matplotlib's tab20; and other hues for categories, to distinguish them from clusters.
_CLUSTERS = _parse_hex(
    "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 7f7f7f bcbd22 17becf"
    "aec7e8 ffbb78 98df8a ff9896 c5b0d5 c49c94 f7b6d2 c7c7c7 dbdb8d 9edae5"
)
_CATEGORIES = _parse_hex(
    "332288 ddcc77 44aa99 cc6677 88ccee 882255 999933 117733 aa4499 ee8866 222222 bbcc33"
)


def get_cluster_palette(count: int) -> Rgb:
    """Return a colour for each of `count` clusters."""
    return _CLUSTERS[:count] if count <= len(_CLUSTERS) else _generate_hues(count)


def get_category_palette(count: int) -> Rgb:
    """Return a colour for each of `count` categories."""
    return _CATEGORIES[:count] if count <= len(_CATEGORIES) else _generate_hues(count)


def map_to_colours(values: ArrayLike, scale: Rgb, low: float = 0, high: float = 1) -> Rgb:
    """Map `values` from `low` to `high` onto `scale`, clipping at the ends. NaN is grey."""
    fraction = (np.asarray(values, float) - low) / (high - low or 1)
    stops, levels = np.linspace(0, 1, len(scale)), np.linspace(0, 1, 65)
    steps = np.column_stack([np.interp(levels, stops, channel) for channel in scale.T])
    index = np.nan_to_num(np.rint(fraction.clip(0, 1) * (len(levels) - 1)), nan=len(levels))
    return np.vstack([steps.round(), UNKNOWN]).astype(np.uint8)[index.astype(int)]


def as_hex(colour: ArrayLike) -> str:
    """Format `colour` as #rrggbb."""
    return "#" + np.asarray(colour, np.uint8).tobytes().hex()


def _generate_hues(count: int) -> Rgb:
    golden_angle = 0.381966
    hues = [(index * golden_angle % 1, 0.38 + 0.12 * (index % 3), 0.65) for index in range(count)]
    return (255 * np.array([colorsys.hls_to_rgb(*hue) for hue in hues])).astype(np.uint8)
