"""Decodes a text file, detects its separator, and removes comments and unbalanced quotes."""

import csv
import io
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from dsmvc_jax.data import limits
from dsmvc_jax.errors import InputError
from dsmvc_jax.io.files import COMPRESSIONS, read_bytes
from dsmvc_jax.io.tables import values
from dsmvc_jax.io.tables.header import SAMPLE_COLUMNS, Rows, detect_header

WHITESPACE = " "
REMOVED_LINE = "#\n"  # an empty comment, which keeps the numbers of later lines
_SAMPLE_LINES, _MIN_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 5, 2**22
_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)  # commas come late, as they also mark decimals
_COMMENT = re.compile(rf'"?(?!{"|".join(map(re.escape, values.ERROR_CODES))})[#!]')


@dataclass(frozen=True)
class Text:
    """UTF-8 text, its separator and decimal mark if known, and the comments removed from it.

    `path` is set while `data` equals that file's contents, as pandas reads a path faster.
    """

    data: bytes
    path: Path | None = None
    separator: str = ""
    decimal: str | None = None
    comments: tuple[str, ...] = ()

    def iter_lines(self) -> Iterator[str]:
        """Iterate over the lines, with universal newlines."""
        return io.TextIOWrapper(io.BytesIO(self.data), "utf-8")

    def iter_rows(self, *, is_sample: bool = False) -> Iterator[list[str]]:
        """Iterate over the fields of all rows, or of enough rows to infer the layout."""
        lines = self.iter_lines()
        return _split(_sample_lines(lines) if is_sample else lines, self.separator)


def read_text(path: Path) -> Text:
    """Read a file as UTF-8, UTF-16 or Windows-1252. Raise InputError if it is none of them."""
    data = stored = read_bytes(path)
    if not data.isascii():
        from bs4 import UnicodeDammit

        decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
        data = str(decoded).encode()
    if b"\0" in data:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.")
    is_unchanged = data is stored and path.suffix.lower() not in COMPRESSIONS
    return Text(data, path if is_unchanged else None)


def repair_text(text: Text, location: str) -> Text:
    """Return the text with its separator detected, in a form that pandas parses correctly."""
    if len(data := text.data) > limits.MAX_ROWS:
        limits.check_size(n_rows=data.count(b"\n") - 1, location=location)
    lines = _sample_lines(line for line in text.iter_lines() if not _COMMENT.match(line))
    counts = (line.count(separator) for line in lines for separator in _SEPARATORS[:-1])
    limits.check_size(n_columns=max(counts, default=0), location=location)
    lines = lines if any(map(str.strip, lines)) else _sample_lines(text.iter_lines())
    text = replace(text, separator=text.separator or _detect_separator(lines))
    # The substring tests are much faster than the patterns, and usually fail.
    has_comment = (b"#" in data or b"!" in data) and re.search(rb'\n"?[#!]', b"\n" + data)
    has_odd_quotes = b'"' in data and any(line.count(b'"') % 2 for line in io.BytesIO(data))
    if has_comment or has_odd_quotes or (b"\r" in data and re.search(rb"\r[^\n]", data)):
        return _repair_lines(text, infer_width(_split_each(lines, text.separator)), location)
    return text


def infer_width(rows: Rows) -> int:
    """Return the most common field count, weighted so that a few title lines cannot win."""
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width] * min(width, 8), width), default=1)


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == WHITESPACE:
        lines = (line.strip().replace("\t", " ") for line in lines)
    for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
        yield [entry.strip() for entry in row]


def _sample_lines(lines: Iterable[str]) -> list[str]:
    """Return the first lines. Blank ones are kept, but do not count toward the limit."""
    sample, count, size = [], 0, 0
    for line in islice(lines, 1000 * _SAMPLE_LINES):
        sample.append(line)
        count, size = count + bool(line.strip()), size + len(line)
        if count >= (_SAMPLE_LINES if size < _SAMPLE_CHARACTERS else _MIN_SAMPLE_LINES):
            break
    return sample


def _split_each(lines: Iterable[str], separator: str) -> Rows:
    """Split the lines independently, so that an unbalanced quote affects only its line."""
    try:
        return [row for line in lines for row in _split([line], separator) if any(row)]
    except csv.Error:  # with the wrong separator, a wide row is one overlong field
        return []


def _split_line(line: str, separator: str) -> list[str]:
    return next(iter(_split_each([line], separator)), [])


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that gives the most rows of equal width."""
    best, best_width, best_count = "\t", 1, 0
    for separator in _SEPARATORS:
        rows = _split_each(lines, separator)[: _SAMPLE_LINES // 2]
        width = infer_width(rows)
        regular = [row for row in rows if len(row) == width]
        if width <= best_width or len(regular) <= best_count or 3 * len(regular) < len(rows):
            continue
        if (len(regular) == 1 and regular != rows[-1:]) or _are_decimals(rows, separator):
            continue
        # Spaces also occur inside names, so they separate only rows of numbers.
        is_numeric = width > 3 or not values.is_text(regular[-1][-1])
        if separator != WHITESPACE or (is_numeric and not best_count):
            best, best_width, best_count = separator, width, len(regular)
    return best


def _are_decimals(rows: Rows, separator: str) -> bool:
    """Two columns of integers would have no line without a comma, and no -0,5 or 1,05."""
    lines = [",".join(row) for row in rows if separator == ","]
    is_numeric = all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:])
    return is_numeric and any("," not in line or re.match(r"-0,|-?\d+,0\d", line) for line in lines)


def _repair_lines(text: Text, width: int, location: str) -> Text:
    lines, separator = list(text.iter_lines()), text.separator
    comment_indices = _find_comments(lines, separator, width)
    # If every row spans several lines, only the header shows the width.
    full_width = max(width, 0 if 0 in comment_indices else len(_split_line(lines[0], separator)))
    comments, is_in_quotes = [], False
    for index, line in enumerate(lines):
        if index in comment_indices and not is_in_quotes:
            comments += [line.strip()] if line != REMOVED_LINE else []
            lines[index] = "\n" if width > 1 else ""  # messages keep their line numbers
        elif line.count('"') % 2:
            # A quote that spans lines is a field with a line break, unless both are full rows.
            later_lines = (lines[i] for i in range(index + 1, len(lines)))
            following = next(filter(str.strip, later_lines), "")
            widths = following.count(separator) + 1, len(_split_line(following, separator))
            fields = line.rstrip("\n").split(separator)
            if is_in_quotes or len(fields) < full_width or (following and full_width not in widths):
                is_in_quotes = not is_in_quotes
            elif len(fields) == full_width:
                escaped = (
                    '"' + f.replace('"', '""') + '"' if f.count('"') % 2 else f for f in fields
                )
                lines[index] = separator.join(escaped) + "\n"
            elif re.search(rf'(^|{re.escape(separator)})"[^"]*$', line):
                raise InputError(
                    f"{location}, line {index + 1} opens a quote and does not close it. Correct "
                    f"it, or pass {shlex.quote(f'--ignore_rows={Path(location).name}={index}')}."
                )
    return replace(text, data="".join(lines).encode(), path=None, comments=tuple(comments))


def _find_comments(lines: list[str], separator: str, width: int) -> set[int]:
    """Return the lines that start with # or !, except a header or an item whose name does."""
    marked = {index for index, line in enumerate(lines) if _COMMENT.match(line)}
    padding = separator + " \n"
    unmarked = (i for i, line in enumerate(lines) if i not in marked and line.strip(padding))
    top, *body = [*islice(unmarked, _SAMPLE_LINES)] or [0]
    rows = {i: _split_line(lines[i], separator) for i in marked if i >= top - 1 or not body}
    kept = {i for i, row in rows.items() if len(row) >= width > 1 and (i > top or not body)}
    if len(kept) <= len(body):  # among unmarked rows, only numbers show that a line is an item
        kept = {index for index in kept if any(map(values.is_number, rows[index][1:]))}
    # The last comment at the top is the header, if the line below it is not.
    if len(previous := rows.get(top - 1, [])) == width > 1 and any(previous[1:]):
        sample = _split_each(_sample_lines(lines[index] for index in (top, *body)), separator)
        first, *rest = ((row + [""] * width)[: min(width, SAMPLE_COLUMNS)] for row in sample)
        kept |= set() if detect_header(first, rest) else {top - 1}
    return marked - kept
