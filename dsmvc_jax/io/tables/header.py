"""Finds, from a table's first rows, where it starts and which row names its columns."""

import re
from itertools import pairwise

from dsmvc_jax.io.names import is_feature_word, is_id_name, is_item_word, is_label_name
from dsmvc_jax.io.tables.values import is_integer, is_number, is_text, is_value

Rows = list[list[str]]

SAMPLE_COLUMNS, MAX_HEADER_ROWS = 200, 12
_UNITS = re.compile(r"(?i)units?:?|[(\[].*[)\]]")


def get_filled_length(row: list[str]) -> int:
    """Return the length of `row` without its trailing empty fields."""
    return next((length for length in range(len(row), 0, -1) if row[length - 1]), 0)


def find_first_row(rows: Rows, width: int) -> int:
    """Return the index of the table's first row, or of the best of several header rows."""
    top = _count_title_rows(rows, width)
    block = [row[-SAMPLE_COLUMNS:] for row in rows[top:]]
    counts = {index: len(set(block[index])) for index in (0, *find_text_rows(block))}
    is_data = any(map(is_number, block[0])) and rows[top][0]
    # Rows of panels or groups repeat their entries, and the row of names does not.
    return top + next(i for i in counts if is_data or counts[i] > 0.9 * max(counts.values()))


def find_text_rows(rows: Rows) -> list[int]:
    """Return the indices of the leading rows that have only text in the numeric columns."""
    masks = [[is_value(entry) for entry in row[1:]] for row in rows[: 2 * MAX_HEADER_ROWS]]
    numeric = [index + 1 for index, is_numeric in enumerate(max(masks, key=sum)) if is_numeric]
    candidates = {i: row for i, row in enumerate(rows[:MAX_HEADER_ROWS]) if not any(masks[i])}
    counts = {i: sum(is_text(r[c]) for c in numeric if c < len(r)) for i, r in candidates.items()}
    return [index for index, count in counts.items() if 2 * count > len(numeric) > 1]


def detect_header(first: list[str], body: Rows) -> bool | None:
    """Return whether the first row holds names, or None if that is ambiguous."""
    if not body:
        return all(is_text(entry) for entry in first if entry)
    columns = [[row[index] for row in body if row[index]] for index in range(len(first))]
    if any(_is_known_name(first[i]) and not any(map(_is_known_name, columns[i])) for i in (0, -1)):
        return True
    numeric = [index for index, column in enumerate(columns) if _are_numbers(column[:20])]
    if not (entries := [first[index] for index in numeric if first[index]]):
        return not any(name in column for name, column in zip(first, columns, strict=True))
    has_row_names = len(set(columns[0])) == len(columns[0]) > 0 and not first[0]
    has_row_names = has_row_names and all(is_text(name) or name.isdigit() for name in columns[0])
    if 2 * (word_count := sum(map(is_text, entries))) >= len(entries) or has_row_names:
        return True
    numeric_body = [[row[index] for index in numeric] for row in body]
    return None if word_count else _detect_numeric_header(entries, numeric_body)


def is_units_row(header: list[str], row: list[str], body: Rows) -> bool:
    """Return whether the row below the header has words above numbers, and no row name."""
    row = ["" if entry == name else entry for entry, name in zip(row, header, strict=False)]
    numeric = [i for i in range(len(row)) if _are_numbers([r[i] for r in body[:20] if r[i]])]
    is_unnamed = not is_text(row[0]) or is_feature_word(row[0]) or _UNITS.fullmatch(row[0])
    # Dashes may be an item's missing values, unless the row has no name and the others do.
    lacks_name = 0 not in numeric and not is_text(row[0])
    word_count = sum(is_text(row[i]) or (lacks_name and bool(row[i])) for i in numeric)
    return bool(is_unnamed) and 2 * word_count > len(numeric) > 1 and not any(map(is_value, row))


def _count_title_rows(rows: Rows, width: int) -> int:
    """A title is text that ends before the table's last column."""
    full_length = max(get_filled_length(row[:width]) for row in rows)
    for index, (row, following) in enumerate(pairwise([*rows, []])):
        filled = list(filter(None, row))
        if not filled or (row[0].startswith("sep=") and len(row) != width):
            continue
        length = get_filled_length(row) if all(map(is_integer, filled)) else len(row)
        precedes_text = all(map(is_text, following[1:]))
        if length < width - 1 and len(following) == width and precedes_text:
            continue  # a short line of numbers above the header, such as the table's size
        # A row that lacks only its last fields is no title, unless a header follows it.
        is_nearly_full = 2 * len(filled) >= full_length and len(row) >= width - 1
        is_full = get_filled_length(row) >= full_length or (is_nearly_full and not precedes_text)
        if is_full or not any(map(is_text, filled)):
            return index
    return next(index for index, row in enumerate(rows) if any(row))


def _detect_numeric_header(first: list[str], body: Rows) -> bool | None:
    """Numbers above numbers are data, unless they count up or are the only integers."""
    has_fractions = all(any(is_number(e) and not is_integer(e) for e in row) for row in body)
    is_range = first == [str(index) for index in range(len(first))]
    if is_range and (len(first) >= 5 or (has_fractions and len(first) > 1)):
        return True  # the default column names of pandas
    are_codes = len(set(first)) >= max(3, len(first) - 1) and all(map(is_integer, first))
    if (is_range and first not in body) or (has_fractions and are_codes):
        return None
    return None if _is_monotonic(first) and not _is_monotonic(body[0]) else False


def _are_numbers(entries: list[str]) -> bool:
    return 2 * sum(map(is_text, entries)) < len(entries)


def _is_known_name(name: str) -> bool:
    return is_id_name(name) or is_label_name(name) or is_item_word(name) or is_feature_word(name)


def _is_monotonic(row: list[str]) -> bool:
    """Detect years, wavelengths and column numbers. The last entry may name a label column."""
    try:
        steps = [float(b) - float(a) for a, b in pairwise(row[:-1])]
    except ValueError:
        return False
    is_evenly_spaced = len(steps) >= 3 and len(set(steps)) == 1
    return (is_evenly_spaced or len(steps) >= 7) and (min(steps) > 0 or max(steps) < 0)
