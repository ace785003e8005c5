"""Normalizes category names, so that `Basal`, `BASAL` and `basal.` are one category."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

_ALLELES = re.compile(r"(?i)[a-z]|(([a-z])/?\2)+")  # case distinguishes A from a, and AA from Aa
_WORD_SEPARATOR = re.compile(r"(?<=[^\W\d_])[ _-](?=\w)")  # not the sign in ER- or CD4-CD8+


def merge_spellings(values: Sequence[Any], notes: list[str]) -> list[Any]:
    """Replace each string by its category's most common spelling, and report that in `notes`."""
    by_key: dict[str, str] = {}
    replacements = {
        value: by_key.setdefault(normalize_category(value), normalize("NFC", value))
        for value, _ in Counter(values).most_common()
        if isinstance(value, str)
    }
    changes = [f"{old!r} as {new!r}" for old, new in replacements.items() if old != new]
    if changes and (note := f"spellings merged: {', '.join(changes[:6])}") not in notes:
        notes.append(note)
    return [replacements.get(value, value) for value in values]


def normalize_category(value: Any) -> str:
    """Return a key that ignores case, Unicode form, word separators and a final period."""
    text = normalize("NFKC", format_category(value)).strip().removesuffix(".")
    return text if _ALLELES.fullmatch(text) else _WORD_SEPARATOR.sub(" ", text.casefold())


def format_category(value: Any) -> str:
    """Format a category so that 2, 2.0 and "2" give the same string."""
    is_integer = isinstance(value, float | np.floating) and value.is_integer()
    return str(int(value) if is_integer else value)
