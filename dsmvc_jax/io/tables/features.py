"""Selects a table's feature columns, and converts them to numbers or categories."""

from collections import Counter
from typing import Any

import numpy as np

from dsmvc_jax.data.categories import merge_spellings
from dsmvc_jax.data.columns import as_numbers, is_free_text
from dsmvc_jax.data.ids import is_row_numbering
from dsmvc_jax.data.views import View, find_first_infinity, format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.io import names as name_rules
from dsmvc_jax.io.file_view import IGNORED, NOT_SELECTED
from dsmvc_jax.io.source import match_names
from dsmvc_jax.io.tables import values
from dsmvc_jax.io.tables.label_column import list_named_labels
from dsmvc_jax.io.tables.rows import drop_named_rows
from dsmvc_jax.io.tables.table import Table, format_flag

_MIN_DATE_SERIAL = 10_000  # the year 1927 in a spreadsheet's days
_MAX_ADVISED_NAMES = 8
_BLANK_ID = "(blank)"  # how `ignore_rows` names the rows without an ID


def strip_units(table: Table) -> None:
    """Remove the unit that all entries of a column share; for new rows, the fitted unit."""
    options, fitted_units = table.options, table.fitted.get("units", {})
    kept = {options.id_column, options.label_column, *options.annotations}
    for index in table.find_text_columns():
        name, column = table.get_name(index) or str(index), table.frame[index]
        is_id = name_rules.is_item_id_name(name) or (table.names and not table.names[index])
        if is_id or name in kept or name_rules.is_label_name(name):
            continue
        if unit := fitted_units.get(name) if table.fitted else values.find_shared_unit(column):
            table.frame = table.frame.copy(deep=False)
            table.frame[index] = table.parse_numbers(values.strip_unit(column, unit))
            table.layout["units"] = table.layout.get("units", {}) | {name: unit}
            table.notes.append(f"unit of {name!r}: {unit}")


def select_columns(table: Table) -> None:
    """Set `excluded` and `required`. Raise InputError for a member that matches no column."""
    names = table.names or [str(index) for index in table.frame]
    groupings = set(range(1, 1 + table.annotation_counts[1])) - table.fitted_columns["features"]
    selected: set[str] = set()
    for pattern in table.patterns:
        position = name_rules.find_column(pattern, None, len(names))
        matches = match_names(pattern, names) or ([] if position is None else [names[position]])
        if not matches and not table.source.is_restored:
            kind = "feature" if table.items_in == "columns" else "column"
            known = format_names(names, 20)
            raise InputError(f"{table.location} has no {kind} {pattern!r}; it has {known}.")
        selected.update(matches)
    table.excluded = dict.fromkeys(groupings, "describes the items")
    if table.patterns:
        table.excluded = {i: NOT_SELECTED for i, name in enumerate(names) if name not in selected}
    table.excluded |= dict.fromkeys(table.find_ignored_columns(), IGNORED)
    table.excluded |= dict.fromkeys(table.find_columns(table.options.annotations), IGNORED)
    table.required = set(table.find_columns(table.patterns)) - table.excluded.keys()


def build_view(table: Table) -> Table:
    """Set the data, IDs, labels, annotations and layout of a table whose columns are assigned."""
    import pandas as pd

    frame, table.column_names = _extract_ids(table), tuple(table.names or ())
    if table.label_index is not None:
        table.labels = values.as_labels(frame[table.label_index])
        table.notes.append(f"labels from {table.describe_column(table.label_index)}")
    if annotations := table.find_columns(table.options.annotations):
        columns = {table.get_name(i): _convert_annotation(table, frame[i]) for i in annotations}
        table.annotations = pd.DataFrame(columns)
    frame, categories = _convert_features(table, frame, annotations)
    numbers = frame.drop(columns=categories) if categories else frame
    matrix = numbers.to_numpy(float, na_value=np.nan)
    if entry := find_first_infinity(matrix):
        if not any(match_names(pattern, ["inf"]) for pattern in table.get_option("na_values")):
            row, column = frame.index.tolist()[entry[0]], numbers.columns[entry[1]]
            raise InputError(
                f"{table.location}, row {row!r}, {table.describe_column(column)} is infinite. "
                "Correct it, or pass --na_values=inf to read infinities as missing."
            )
        frame[numbers.columns] = matrix = np.where(np.isinf(matrix), np.nan, matrix)
    keys, used = table.list_column_keys(), {*frame, table.id_index, table.label_index}
    names = table.names and [table.names[index] for index in frame]
    table.layout |= {
        "items_in": table.items_in,
        "header": table.names is not None,
        "decimal": table.decimal,
        "na_values": list(table.get_option("na_values")),
        "columns": names,
        "keys": keys,
        "id_column": None if table.id_index is None else keys[table.id_index],
        "label_column": None if table.label_index is None else keys[table.label_index],
        "categories": [keys[index] for index in categories],
        "left_out": [key for index, key in enumerate(keys) if index not in used],
    }
    if categories:
        table.data = frame.set_axis(names or range(frame.shape[1]), axis=1)
        table.notes.append(f"categories in {format_names(keys[index] for index in categories)}")
    else:
        table.data = View(matrix, None if names is None else tuple(names))
    table.frame = None
    return table


def _extract_ids(table: Table) -> Any:
    """Return the frame, indexed by each row's name in messages: its ID, else its number from 1."""
    if table.id_index is not None and table.items_in == "rows":
        drop_named_rows(table, table.id_index, _BLANK_ID)
    if (is_blank := table.find_blank_rows()).all():
        raise InputError(f"{table.location} has no rows of data.")
    frame = table.frame.set_axis((~is_blank).cumsum())
    if table.id_index is None:
        table.blank_rows = is_blank
        table.is_numbered = table.is_numbered and table.options.id_column is None
        return frame
    frame = frame[~is_blank] if is_blank.any() else frame
    ids, column = values.as_strings(frame[table.id_index]), table.describe_column(table.id_index)
    if (ids == "").any():
        flag = format_flag("ignore_rows", [_BLANK_ID])
        raise InputError(
            f"{table.location}, row {(ids == '').idxmax()} has no ID in {column}. Correct it, or "
            f"pass {flag if table.items_in == 'rows' else '--id_column=none'}."
        )
    is_index = bool(name_rules.is_index_name(table.get_name(table.id_index)))
    table.is_numbered = is_index and "id_column" not in table.used_options and is_row_numbering(ids)
    table.ids = ids.to_numpy(object)
    table.notes.append(f"IDs from {column if table.items_in == 'rows' else 'the header'}")
    return frame.set_axis(ids)


def _convert_annotation(table: Table, column: Any) -> Any:
    """Return numbers if all entries are, else text. Dates and categories keep their dtype."""
    if column.dtype.kind in "biufmM" or column.dtype == "category":
        return column
    numbers, strings = table.parse_numbers(column), values.as_strings(column)
    return numbers if numbers.dtype.kind == "f" else strings.mask(strings.isin(values.MISSING))


def _convert_features(table: Table, frame: Any, annotations: list[int]) -> tuple[Any, list[int]]:
    """Return the feature columns as numbers or categories, and the indices of the categories."""
    assigned, fitted = {table.id_index, table.label_index, *annotations}, table.fitted_columns
    if table.fitted and 2 * len(fitted["features"]) > table.fitted["width"]:
        reasons = dict.fromkeys(set(frame) - fitted["features"], "not a feature of the model")
    else:
        reasons = {i: r for i in frame if table.names and (r := _classify_by_name(table, i))}
        reasons |= dict.fromkeys(table.other_ids, "identifier")
        labels = list_named_labels(table) if table.label_index is not None else []
        reasons |= dict.fromkeys(labels, "labels")
    reasons = {i: r for i, r in reasons.items() if i not in table.required} | table.excluded
    text_columns = {*table.find_text_columns(), *fitted["categories"]} - {*assigned, *reasons}
    try:
        converted = {i: _convert_column(table, frame[i], i) for i in sorted(text_columns)}
    except InputError as error:
        flag = _format_flag_for_text(table, frame[list(text_columns)])
        raise InputError(f"{str(error).removesuffix('.')}, or pass {flag}.") from None
    reasons |= {index: result for index, result in converted.items() if isinstance(result, str)}
    reasons = {index: reason for index, reason in reasons.items() if index not in assigned}
    for index in reasons.keys() & table.required:
        raise InputError(
            f"{table.location}, {table.describe_column(index)} holds {reasons[index]}, which "
            "cannot be a feature. Leave it out of the list."
        )
    table.omit_columns(reasons)
    frame = frame.drop(columns=[*assigned - {None}, *reasons])
    for index in converted.keys() - reasons.keys():
        frame[index] = converted[index].array
    return frame, [i for i in converted if i not in reasons and frame[i].dtype == "category"]


def _classify_by_name(table: Table, index: int) -> str | None:
    """Return why a column's name, with its values, shows that it is no feature; else None."""
    if name_rules.is_read_total_name(name := table.get_name(index)):
        return "unassigned reads"
    if name_rules.is_index_name(name):
        is_stray = (values.as_strings(table.frame[index]) == "").mean() > 0.9
        return "unnamed and nearly empty" if is_stray else None
    if name_rules.is_date_name(name):  # as a spreadsheet's days, YYYYMMDD or Unix time
        numbers = values.try_floats(table.frame[index].replace("", np.nan))
        return "dates" if numbers.dtype.kind == "f" and numbers.min() > _MIN_DATE_SERIAL else None
    return None


def _convert_column(table: Table, column: Any, index: int) -> Any:
    """Return a text column as numbers or categories, or the reason why it is no feature."""
    is_fitted, head = index in table.fitted_columns["features"], values.get_first_entries(column)
    are_dates = 2 * sum(bool(values.is_date(entry)) for entry in head) > len(head)
    if column.dtype.kind in "mM" or (are_dates and not is_fitted):
        return "dates"
    if column.dtype != "category" and index not in table.fitted_columns["categories"]:
        normalized = table.parse_numbers(column).rename(table.get_name(index) or index)
        if (numbers := as_numbers(normalized, table.location, required=is_fitted)) is not None:
            return numbers
    strings = values.as_strings(column)
    strings = strings.mask(strings.isin(values.MISSING))
    if is_fitted:  # the model matches the spellings to its categories
        return strings.astype("category")
    word_counts = [len(entry.split()) for entry in strings.dropna().unique()]
    is_prose = len(word_counts) > 1 and np.median(word_counts) >= 4 and strings.isna().mean() > 0.5
    is_remark = is_prose or name_rules.is_remark_name(table.get_name(index))
    if (is_remark and index not in table.required) or is_free_text(strings):
        return "free text"
    strings[:] = merge_spellings(strings.tolist(), table.notes)
    return strings.astype("category")


def _format_flag_for_text(table: Table, frame: Any) -> str:
    """Return the flag that removes all text from the numeric columns of `frame`."""
    fitted_numbers = table.fitted_columns["features"] - table.fitted_columns["categories"]
    rows, texts = Counter[Any](), set(table.get_option("na_values"))
    for index in frame:
        entries = table.parse_numbers(frame[index]).dropna()
        text = entries[~entries.astype(str).map(values.is_value).astype(bool)]
        if 2 * len(text) <= len(entries) or index in fitted_numbers:
            rows.update(text.index)
            texts.update(text)
    are_text_rows = 2 * min(rows.values(), default=0) > table.frame.shape[1]
    if are_text_rows and all(values.is_text(str(row)) for row in rows):
        return format_flag("ignore_rows" if table.items_in == "rows" else "ignore", rows)
    return format_flag("na_values", sorted(texts) if 0 < len(texts) <= _MAX_ADVISED_NAMES else "*")
