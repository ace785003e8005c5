"""Removes the rows that are not items: those the user names, extra headers, and footers."""

import re
from dataclasses import replace
from itertools import count, takewhile

import numpy as np

from dsmvc_jax.io import names as name_rules
from dsmvc_jax.io.file_view import IGNORED
from dsmvc_jax.io.options import NONE
from dsmvc_jax.io.source import match_names
from dsmvc_jax.io.tables import header, values
from dsmvc_jax.io.tables.table import MIN_ROWS, Table, format_patterns
from dsmvc_jax.io.tables.text import REMOVED_LINE, Text, infer_width, repair_text

_MAX_FOOTER_ROWS = 10


def select_lines(table: Table, text: Text) -> Text:
    """Apply `header_row` and `ignore_rows` to the lines of `text`, and record them by name."""
    header_row, patterns = table.get_option("header_row"), table.get_option("ignore_rows")
    if header_row is None and not patterns:
        return text
    lines: list[str] = []
    for line in text.iter_lines():  # in a sheet, an open quote always continues on the next line
        is_continued = text.separator and lines and lines[-1].count('"') % 2
        lines.append(lines.pop() + line if is_continued else line)
    names, removed = [next(iter(split_loosely(line[:200])), "") for line in lines], set[int]()
    if (top := _find_header_line(lines, header_row)) is not None:
        has_corner = values.is_text(names[top]) and lines[top][0] not in ",;\t"
        is_findable = has_corner and _find_header_line(lines, names[top]) == top
        table.layout["header_row"] = names[top] if is_findable else header_row
        table.used_options.add("header_row")
        table.omit("rows", filter(None, names[:top]), "above the header")
    line_count = max((index + 1 for index, name in enumerate(names) if name), default=0)
    header_line, table.layout["ignore_rows"] = top or _detect_header_line(table, text, lines), []
    for pattern in patterns:
        if (index := name_rules.find_column(pattern, None, line_count)) is None:
            matched = set(match_names(pattern, filter(values.is_text, names)))
            indices = {index for index, name in enumerate(names) if name in matched}
            table.used_options.update([("ignore_rows", pattern)] if indices else [])
            removed |= indices - {header_line}
        else:
            table.used_options.add(("ignore_rows", pattern))
            removed.add(index)
            # In a new file, that line may hold another row. A footer's text may change instead.
            is_unique = values.is_text(names[index]) and names.count(names[index]) == 1
            if is_unique and index != header_line and not pattern.startswith("-"):
                pattern = names[index]
        table.layout["ignore_rows"].append(pattern)
    table.omit("rows", (names[index] or f"line {index + 1}" for index in sorted(removed)), IGNORED)
    removed.update(range(top or 0))
    kept = (REMOVED_LINE if index in removed else line for index, line in enumerate(lines))
    return replace(text, data="".join(kept).encode(), path=None)


def drop_named_rows(table: Table, column: int, blank_name: str = "") -> None:
    """Apply `ignore_rows` to a parsed table, whose rows are named in `column`."""
    if not (patterns := table.get_option("ignore_rows")):
        return
    names = values.as_strings(table.frame[column]).replace("", blank_name).to_numpy()
    names, is_dropped = np.where(table.find_blank_rows(), "", names), np.zeros(len(names), bool)
    for pattern in patterns:
        is_applied = ("ignore_rows", pattern) in table.used_options
        mask = np.isin(names, match_names(pattern, names))
        if mask.any() and not (is_applied and values.is_integer(pattern)):
            table.used_options.add(("ignore_rows", pattern))
            is_dropped |= mask
    table.layout.setdefault("ignore_rows", list(patterns))
    table.omit("rows", names[is_dropped], IGNORED)
    table.frame = table.frame[~is_dropped]


def drop_margins(table: Table) -> None:
    """Remove remarks and statistics below the table, and empty columns to its right."""
    frame, width = table.frame, table.frame.shape[1]
    for row in range(len(frame) - 1, 0, -1):
        name, is_alone = _get_row_name(table, row)
        is_remark = is_alone and width > 1 and values.is_text(name) and re.search(r"\s|^\W+$", name)
        if (is_remark or name_rules.is_statistic_name(name)) and (frame[0] == name).sum() == 1:
            if table.get_name(0) not in table.fitted.get("categories", ()):
                table.omit("rows", [name], "footer")
                table.frame = frame.iloc[:row]
        elif name or not is_alone:
            break
    if table.names and not table.names[0] and min(table.frame.shape) > 1:
        # Below a header of several rows, pandas writes the index name in a separate row.
        name, is_alone = _get_row_name(table, 0)
        if is_alone and (name_rules.is_item_id_name(name) or name_rules.is_feature_word(name)):
            table.names, table.frame = [name, *table.names[1:]], table.frame.iloc[1:]
    min_width = max(1, table.fitted.get("width", 0))
    while width > min_width and not table.get_name(width - 1) and frame[width - 1].isna().all():
        width -= 1
    table.frame, table.names = table.frame.iloc[:, :width], table.names and table.names[:width]


def drop_descriptive_rows(table: Table) -> None:
    """With items in rows, remove further header rows, and ask about a separate closing block."""
    if not table.names:
        return
    head = table.frame.iloc[: 2 * header.MAX_HEADER_ROWS, : header.SAMPLE_COLUMNS]
    rows = head.astype(object).where(head.notna(), "").astype(str).to_numpy().tolist()
    text_rows = header.find_text_rows(rows)
    leading = list(takewhile(text_rows.__contains__, count()))
    table.omit("rows", (rows[i][0] or rows[i][1] for i in leading), "further header row")
    table.frame = table.frame.iloc[len(leading) :]
    filled = np.flatnonzero(~table.find_blank_rows())
    gaps = np.flatnonzero(np.diff(filled) > 1) + 1
    if len(gaps) != 1 or table.fitted or NONE in table.options.ignore_rows:
        return
    names = values.as_strings(table.frame[0].iloc[filled])
    body, tail = names.iloc[: gaps[0]], names.iloc[gaps[0] :]
    is_small = len(tail) <= _MAX_FOOTER_ROWS and len(body) >= MIN_ROWS // 2
    if is_small and body.str.contains(r"\d").all() and tail.str.fullmatch(r"\D+").all():
        reason = "the rows after the empty one may not be items"
        table.ambiguities.append(("ignore_rows", (format_patterns(tail), NONE), reason))


def split_loosely(line: str) -> list[str]:
    """Return the non-empty fields of a line whose separator is not yet known."""
    fields = re.split(r"[\t,;|]", line)
    if len(fields) == 1 and any(map(values.is_number, line.split()[-1:])):
        fields = line.split()
    return [field for field in (field.strip(' "\n') for field in fields) if field]


def _find_header_line(lines: list[str], header_row: str | int | None) -> int | None:
    if header_row is None or values.is_integer(str(header_row)):
        return name_rules.find_column(header_row, None, len(lines))
    for split in (split_loosely, str.split):  # the second is for space-separated files
        for index, line in enumerate(lines[:1000]):
            if match_names(str(header_row), split(line)):
                return index
    return None


def _detect_header_line(table: Table, text: Text, lines: list[str]) -> int:
    head = "".join(REMOVED_LINE if line.count('"') % 2 else line for line in lines[:100])
    rows = list(repair_text(replace(text, data=head.encode()), table.location).iter_rows())
    return header.find_first_row(rows, infer_width(rows)) if any(map(any, rows)) else 0


def _get_row_name(table: Table, row: int) -> tuple[str, bool]:
    """Return a row's first entry, and whether the rest of the row is empty."""
    name, rest = values.as_strings(table.frame[0].iloc[[row]]).item(), table.frame.iloc[row, 1:]
    return name, not rest.dropna().ne("").any()
