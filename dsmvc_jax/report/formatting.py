"""Formats names and numbers for the report."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence

MAX_AXIS_LENGTH, _MAX_NAME_LENGTH = 28, 48  # longer names are truncated
_MIN_DIGITS, _MAX_DIGITS = 3, 12


def replace_control_characters(text: str) -> str:
    """Return `text` on one line, with a space for each unprintable character."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def truncate_text(name: str, length: int = _MAX_NAME_LENGTH) -> str:
    """Return `name` on one line, without its middle if it is longer than `length`."""
    half = length // 2
    text = name if len(name) <= length else f"{name[:half]}…{name[1 - half :]}"
    return replace_control_characters(text)


def truncate_names(names: Sequence[str], length: int = _MAX_NAME_LENGTH) -> list[str]:
    """Truncate names as `truncate_text` does, but keep different names distinct.

    Names that would collide show the part where they first differ, else get a numeric suffix.
    """
    groups = defaultdict(list)
    for name in dict.fromkeys(names):
        groups[truncate_text(name, length)].append(name)
    short_names, counts, part = {}, Counter[str](), length // 3
    for short_name, group in groups.items():
        start = len(os.path.commonprefix(group)) - part // 2  # noqa: RUF071 (not paths)
        for name in group:
            text = short_name
            if len(group) > 1 and len(name) > length:
                segments = name[:part], name[start : start + part], name[2 - part :]
                text = replace_control_characters("…".join(segments))
            counts[text] += 1
            short_names[name] = text if counts[text] == 1 else f"{text} ({counts[text]})"
    return [short_names[name] for name in names]


def format_numbers(values: Sequence[float]) -> list[str]:
    """Format `values` with equal decimals, and enough digits to distinguish the extremes."""
    largest, spread = max(map(abs, values)), max(values) - min(values)
    if largest == 0:
        return ["0"] * len(values)
    power = math.floor(math.log10(largest))
    required_digits = power - math.floor(math.log10(spread)) + 1 if spread else 0
    digits = min(max(_MIN_DIGITS, required_digits), _MAX_DIGITS)
    if not -4 <= power < _MAX_DIGITS:
        return [f"{value:.{digits}g}" for value in values]
    return [f"{value:z,.{max(digits - 1 - power, 0)}f}" for value in values]


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, in which only 0 is 0% and only 1 is 100%."""
    if 0 < fraction < 0.01:
        return "<1%"
    return ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def format_p_value(p: float) -> str:
    """Format `p` with at most three decimals."""
    return "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def join_names(names: Sequence[object], max_count: int = 8) -> str:
    """Join up to `max_count` of `names`, as in "a, b and c"."""
    words = list(map(str, names[:max_count]))
    if len(names) > max_count:
        words.append(f"{len(names) - max_count:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_range(values: Sequence[int]) -> str:
    """Format the range of `values`, as "8 to 17", or as "8" if they are all equal."""
    return " to ".join(f"{value:,}" for value in sorted({min(values), max(values)}))
