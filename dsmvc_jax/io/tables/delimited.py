"""Parses delimited text. The first rows determine the layout, and pandas reads the body."""

import io
import re
import warnings
from itertools import chain, islice
from typing import Any

from dsmvc_jax.data.limits import check_size
from dsmvc_jax.data.views import format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.io.file_view import FEATURE_ANNOTATION
from dsmvc_jax.io.names import find_column, is_feature_word, is_id_name, is_item_word
from dsmvc_jax.io.tables import header, values
from dsmvc_jax.io.tables.header import Rows, get_filled_length
from dsmvc_jax.io.tables.rows import select_lines
from dsmvc_jax.io.tables.table import Table, format_flag
from dsmvc_jax.io.tables.text import WHITESPACE, Text, infer_width, repair_text

# pandas parses blocks of about a million values, at a cost for each column of each block.
_MAX_BLOCKWISE_WIDTH = 50_000
_MAX_IRREGULAR_ROWS = 20


def parse_text(table: Table, text: Text) -> None:
    """Set the table's `frame`, `decimal` and, if it has a header, `names`."""
    text = repair_text(select_lines(table, text), table.location)
    start, left, width = _infer_layout(table, text)
    string_columns = {left + index for index in _find_string_columns(table, width - left)}
    frame = _read_body(table, text, start, width, string_columns)
    table.frame = frame.iloc[:, left:].set_axis(range(width - left), axis=1)


def _infer_layout(table: Table, text: Text) -> tuple[int, int, int]:
    """Set `names` and `decimal`. Return the body's first line, first column and field count."""
    if not any(map(any, rows := list(text.iter_rows(is_sample=True)))):
        raise InputError(f"{table.location} is empty.")
    check_size(n_columns=(width := infer_width(rows)), location=table.location)
    start = next(index for index, row in enumerate(rows) if any(row))
    start = start if "header_row" in table.used_options else header.find_first_row(rows, width)
    first, body = rows[start], list(filter(any, rows[start + 1 :]))
    if len(first) == width - 1 and any(get_filled_length(row) == width for row in body):
        first = ["", *first]  # R writes no header for the row names
    width = max(width, get_filled_length(first))
    padded = [(row + [""] * width)[:width] for row in (first, *body)]
    left = next(index for index in range(width) if any(row[index] for row in padded))
    sample = [row[left : left + header.SAMPLE_COLUMNS] for row in padded]
    titles = [list(filter(None, row)) for row in rows[:start] if any(row)]
    table.omit("comment lines", text.comments, "they start with # or !")
    table.omit("rows", (title[0] for title in titles), "above the header")
    if text.comments[:1] in (("#1.2",), ("#1.3",)):
        _apply_gct_sizes(table, list(chain(*titles)))
    if _has_header(table, first, sample):
        corner = re.sub(r"^#\s*(?=\w)", "", padded[0][left])  # a header written as a comment
        table.names, sample, start = [corner, *padded[0][left + 1 :]], sample[1:], start + 1
        has_second_row = len(sample) > 1 and any(rows[start])
        if has_second_row and header.is_units_row(table.names, sample[0], sample[1:]):
            row = sample[0]  # a second name for each column, such as a UniProt ID, or its unit
            is_alias = is_feature_word(row[0]) and 2 * len(set(row)) > len(row)
            reason = FEATURE_ANNOTATION if is_alias else "further header row"
            table.omit("rows", [next(filter(None, row))], reason)
            sample, start = sample[1:], start + 1
    else:
        table.notes.append("no header")
        start = start if titles else 0  # empty rows at the top may be absent items
        left = 0 if table.fitted.get("width") == width else left  # new rows may start with gaps
    mark, fitted_mark = table.options.decimal or text.decimal, table.fitted.get("decimal")
    mark = mark or values.infer_decimal_mark(chain(*sample), text.separator, fitted_mark)
    if mark is None:
        reason = "a comma as in 1,234 may mark decimals or thousands"
        table.ambiguities.append(("decimal", ("point", "comma"), reason))
    table.decimal = mark or "."
    return start, left, width


def _apply_gct_sizes(table: Table, sizes: list[str]) -> None:
    """The second line counts the features, the samples and, from 1.3, the annotations of each."""
    if len(sizes) in (2, 4) and all(map(str.isdecimal, sizes)):
        table.items_in = table.options.items_in or "columns"
        table.annotation_counts = (int(sizes[2]), int(sizes[3])) if sizes[2:] else (1, 0)


def _has_header(table: Table, first: list[str], sample: Rows) -> bool:
    if table.options.header is not None:
        table.used_options.add("header")
        return table.options.header
    if "header_row" in table.used_options or table.are_fitted_names(first):
        return True
    has_header = header.detect_header(sample[0], sample[1:])
    if table.fitted and not table.fitted["header"]:
        return bool(has_header) and len(sample) > 1 and not table.fitted["categories"]
    if has_header is None:
        reason = "the first row may be names or an item"
        table.ambiguities.append(("header", ("true", "false"), reason))
    return has_header is not False


def _find_string_columns(table: Table, width: int) -> set[int]:
    """Return the columns that may hold IDs, labels or categories, where 007 must not become 7."""
    columns = [0, table.options.id_column, table.options.label_column]
    columns += [table.fitted.get("id_column"), table.fitted.get("label_column")]
    columns += table.fitted.get("categories", ())
    indices = (find_column(column, table.names, width) for column in columns)
    names = table.names or ()
    named = {index for index, name in enumerate(names) if is_id_name(name) or is_item_word(name)}
    return named | {index for index in indices if index is not None}


def _read_body(table: Table, text: Text, start: int, width: int, string_columns: set[int]) -> Any:
    import pandas as pd

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # such columns are checked later
        warnings.simplefilter("error", pd.errors.ParserWarning)  # fields would be dropped
        try:
            frame = pd.read_csv(
                text.path or io.BytesIO(text.data),
                sep=r"\s+" if text.separator == WHITESPACE else text.separator,
                skiprows=start,
                names=range(width),
                index_col=False,
                decimal=table.decimal,
                skipinitialspace=f"{text.separator} ".encode() in text.data[: 2**18],  # is slow
                skip_blank_lines=width > 1,
                low_memory=width <= _MAX_BLOCKWISE_WIDTH,
                keep_default_na=False,
                na_values=values.MISSING,
                # The space keeps an ID such as NA from being parsed as a missing value.
                converters=dict.fromkeys(string_columns, "{} ".format),
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning):
            _check_row_lengths(table, text, start, width)
            raise
    for index in string_columns:
        frame[index] = frame[index].str.strip()
    # pandas pads a short row. Counting the separators shows quickly that none was short.
    last, line_count = frame[width - 1], len(frame) + (table.names is not None)
    has_gaps = (last.isna() | (last == "")).any()
    if has_gaps and text.data.count(text.separator.encode()) != (width - 1) * line_count:
        _check_row_lengths(table, text, start, width)
    return frame.copy() if width > len(frame) else frame  # the copy merges the column blocks


def _check_row_lengths(table: Table, text: Text, start: int, width: int) -> None:
    """Refuse rows with too few or too many fields, whose values may be in the wrong columns."""
    irregular = {
        index: row
        for index, row in enumerate(islice(text.iter_rows(), start, None), start)
        if get_filled_length(row) > 1 and not get_filled_length(row) <= width <= len(row)
    }
    for index, row in islice(irregular.items(), 1):
        advice = f"{format_flag('ignore_rows', irregular, table.name)} to leave such rows out"
        if len(irregular) > _MAX_IRREGULAR_ROWS:
            advice = f"{format_flag('header_row', [index], table.name)} if the table starts there"
        raise InputError(
            f"{table.location}, line {index + 1} has {len(row)} fields, but the table has {width} "
            f"columns. It starts with {format_names(row, 3)}. Correct it, or pass {advice}."
        )
