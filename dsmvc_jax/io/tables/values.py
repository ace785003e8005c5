"""Parses the numbers, dates, units and missing values in a table's entries."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dsmvc_jax.io.source import match_names

MISSING: tuple[str, ...] = ("", "NA", "N/A", "n/a", "na", "#N/A", "#NA", "<NA>", "?", "'--")
MISSING += ("NaN", "nan", "NAN", "-nan", "NULL", "Null", "null")
MISSING += ("[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]")
ERROR_CODES = ("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!")
# These can be categories, so they mean "missing" only among numbers.
_PLACEHOLDERS = {"None", "none", "-", "--", "\u2013", "\u2014", ".", *ERROR_CODES}
_UNKNOWN = {"Not Reported", "not reported", "Not Available", "Unknown", "unknown"}
_FULLWIDTH = {ord(character) + 0xFEE0: character for character in "+,-.0123456789"}
_BOOLEANS = {"true": "1", "false": "0"}

_SPACES, _CURRENCIES = " '\u2019\u00a0\u202f", "$€£¥"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(\d\d){1,2}|(19|20)\d\d-[01]\d"
    rf"|(\d\d?[-/. ]*)?{_MONTH}[-/, ]+(\d\d){{1,2}}|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}"
)
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?\d\d)?"
_QUANTITY = re.compile(
    r"([-+\u2212]?[\d.,]*\d(?:[eE][-+]?\d+)?)\s?((?![eE]\d)(?:°|[^\W\d_])[\w/^°%.*· -]{0,14})"
)
_CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_KNOWN_UNIT = re.compile(
    rf"([kcmµμunp]?(g|m|l|mol)|lb|oz|m?s|min|hr?|yr|year|day|°.|bpm|{_CURRENCY_CODES})s?(/.+)?"
)

is_date = re.compile(rf"(?i)(?:{_DAY})(?:[t, ]+{_TIME})?|{_TIME}").fullmatch
is_integer = re.compile(r"-?\d+").fullmatch


def _compile_number(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{3}})+|\d+"
    digits = rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+"
    size = rf"[{_CURRENCIES}]?(?:{digits})(?:[eE][-+]?\d+|\s?[%{_CURRENCIES}])?"
    return re.compile(rf"[-+\u2212]?{size}|\({size}\)|{size}-")


_NUMBER = {".": _compile_number(".", ","), ",": _compile_number(",", ".")}


def is_number(entry: str) -> bool:
    """Return whether `entry` is a number under either decimal mark."""
    return bool(_NUMBER["."].fullmatch(entry) or _NUMBER[","].fullmatch(entry))


def is_value(entry: str) -> bool:
    """Return whether `entry` is a number, a boolean or an infinity."""
    return is_number(entry) or entry.lower() in (*_BOOLEANS, "inf", "-inf")


def is_text(entry: str) -> bool:
    """Return whether `entry` is neither a value nor missing."""
    return not (is_value(entry) or entry in MISSING or entry in _PLACEHOLDERS)


def are_text(entries: Sequence[str]) -> bool:
    """Return whether most of the entries are text."""
    return 2 * sum(map(is_text, entries)) > len(entries)


def infer_decimal_mark(entries: Iterable[str], separator: str, default: str | None) -> str | None:
    """Return the mark under which the most entries are numbers; None if 1,234 is ambiguous."""
    distinct = {match[1] if (match := _QUANTITY.fullmatch(e)) else e for e in set(entries)}
    if default != "," and not any("," in entry for entry in distinct):
        # If the first rows have no mark at all, semicolons suggest that later ones use commas.
        is_unmarked = separator == ";" and not any("." in entry for entry in distinct)
        return default or ("," if is_unmarked else ".")
    points, commas = (set(filter(_NUMBER[mark].fullmatch, distinct)) for mark in ".,")
    if len(points) != len(commas):
        return "." if len(points) > len(commas) else ","
    if default or separator == "," or not any("," in entry for entry in commas):
        return default or "."
    return "," if separator == ";" else None


def find_shared_unit(column: Any) -> str | None:
    """Return the unit that follows the number in every entry of a column, as in `84.0 kg`."""
    if not all(_match_quantity(e) and not is_date(e) for e in get_first_entries(column, 3)):
        return None
    entries = [e for e in as_strings(column) if is_value(e) or (is_text(e) and e not in _UNKNOWN)]
    parts = [match.groups() for match in map(_match_quantity, entries) if match]
    units = {_normalize_unit(unit) for _, unit in parts}
    if len(parts) < len(entries) or len(units) != 1 or not all(is_number(n) for n, _ in parts):
        return None
    # Codes such as 101A and 3_at are also a number and a suffix, so an unknown unit needs more.
    is_spaced, is_repeated = entries[0] != "".join(parts[0]), len(set(entries)) < len(entries)
    is_measured = (is_spaced and is_repeated) or not all(is_integer(n) for n, _ in parts)
    return units.pop() if is_measured or _KNOWN_UNIT.fullmatch(parts[0][1]) else None


def strip_unit(column: Any, unit: str) -> Any:
    """Remove `unit` from the entries of a pandas column that end in it."""
    matches = {entry: _match_quantity(entry) for entry in as_strings(column).unique()}
    numbers = {e: m[1] if m and _normalize_unit(m[2]) == unit else e for e, m in matches.items()}
    return as_strings(column).map(numbers)


def _match_quantity(entry: str) -> re.Match[str] | None:
    return _QUANTITY.fullmatch(re.sub(rf"^({_CURRENCY_CODES}) ?(.+)", r"\2 \1", entry))


def _normalize_unit(unit: str) -> str:
    return re.sub(r"(?<=[a-z]{2})s$", "", unit.lower())  # 1 year, 2 years


def try_floats(values: Any) -> Any:
    """Convert an array of objects to floats if pandas can parse them all, else return it."""
    import pandas as pd

    try:
        return pd.to_numeric(values).astype(float)
    except (ValueError, TypeError):
        return values


def normalize_numbers(column: Any, mark: str, na_values: Sequence[str] = ()) -> Any:
    """Rewrite a column's numbers in Python's syntax, and its missing values as NaN."""
    if mark == "." and (column := try_floats(column.astype(object))).dtype.kind == "f":
        return column
    replacements = dict.fromkeys(_SPACES + _CURRENCIES + ".,()", "")
    to_python = str.maketrans(replacements | {mark: ".", "\u2212": "-", "%": "e-2"})
    entries = {v: str(v).strip().translate(_FULLWIDTH) for v in column.dropna().unique()}
    missing, texts = set(MISSING), [entry for entry in entries.values() if not is_number(entry)]
    if len(texts) < len(entries):
        missing.update(_PLACEHOLDERS, _UNKNOWN, *(match_names(p, texts) for p in na_values))
    normalized: dict[Any, str | None] = {}
    for value, entry in entries.items():
        if isinstance(value, str) and _NUMBER[mark].fullmatch(entry):
            is_negative = entry[-1] in ")-"  # accounting notation
            entry = "-" * is_negative + entry.rstrip("-").translate(to_python)
        normalized[value] = None if entry in missing else _BOOLEANS.get(entry.lower(), entry)
    return column.astype(object).map(normalized)


def as_strings(column: Any) -> Any:
    """Convert a column of IDs, labels or categories to strings, with "" where it is empty."""
    import pandas as pd

    values = column.tolist() if column.dtype.kind == "O" else column.astype(str).tolist()
    suffix = ".0" if column.dtype.kind == "f" else ""
    strings = np.array([str(value).strip().removesuffix(suffix) for value in values], object)
    strings[column.isna().to_numpy()] = ""
    return pd.Series(strings, column.index, object, column.name)


def get_first_entries(column: Any, count: int = 100) -> list[str]:
    """Return the first `count` non-missing entries of a column, as strings."""
    head = column.head(10_000).dropna().head(count)
    return [entry for entry in as_strings(head) if entry not in MISSING]


def as_labels(column: Any) -> np.ndarray:
    """Convert a column to integers if all its entries are, else strings; None if missing."""
    entries = as_strings(column).str.removesuffix(".0").tolist()
    distinct = set(entries) - set(MISSING)
    are_integers = all(is_integer(entry) and str(int(entry)) == entry for entry in distinct)
    labels = {entry: int(entry) if are_integers else entry for entry in distinct}
    return np.array([labels.get(entry) for entry in entries], object)
