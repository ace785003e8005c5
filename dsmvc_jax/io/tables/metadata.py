"""Reads the tables of `--labels` and `--annotate`, which describe the items but are not views."""

from collections.abc import Sequence
from dataclasses import replace

from dsmvc_jax.data.views import format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.io.file_view import NOT_SELECTED
from dsmvc_jax.io.names import is_id_name, is_label_name
from dsmvc_jax.io.options import Options
from dsmvc_jax.io.source import Source
from dsmvc_jax.io.tables import reading
from dsmvc_jax.io.tables.features import build_view
from dsmvc_jax.io.tables.id_column import find_id_columns
from dsmvc_jax.io.tables.label_column import find_label_columns
from dsmvc_jax.io.tables.table import Table, format_flag
from dsmvc_jax.io.tables.values import as_strings


def open_table(flag: str, source: Source, options: Options) -> Table:
    """Load the table passed to `flag`. Layout options apply to it only if they name it."""
    if source.format not in reading.FORMATS:
        raise InputError(f"--{flag} cannot take {source.path}, which is not a table.")
    base = replace(options, header_row=None, ignore_rows=(), items_in=None, annotations=(), like={})
    for header in (None, options.header):  # the views' value is used only where one is needed
        table, *others = reading.open_tables(source, replace(base, header=header))
        if not reading.load_table(table).ambiguities:
            break
    reading.raise_ambiguities([table])
    table.notes += [f"sheets left out: {format_names(t.name for t in others)}"] if others else []
    table.items_in = table.options.items_in or "rows"
    table.used_options.add("items_in")
    reading.prepare_columns(table)
    return table


def read_labels(table: Table, known_ids: Sequence[set[str]]) -> Table:
    """Find the table's labels and IDs. Raise InputError if several columns may be the labels."""
    if (width := table.frame.shape[1]) > 2:
        find_id_columns([table], known_ids)
        find_label_columns([table])
        if len(selected := table.required - {table.id_index}) == 1:
            (table.label_index,) = selected
        if table.label_index is None:
            names = table.names or list(map(str, range(width)))
            raise InputError(
                f"{table.location} has {width} columns ({format_names(names)}). Name the one with "
                f"the labels, as in {format_flag('label_column', names[-1:], table.name)}."
            )
    elif width == 2:
        id_index, label_index = map(table.find_option_column, ("id_column", "label_column"))
        if id_index is None or label_index is not None:
            is_swapped = is_id_name(table.get_name(1)) or is_label_name(table.get_name(0))
            id_index = int(is_swapped or label_index == 0)
        table.id_index, table.label_index = id_index, 1 - id_index
    else:
        table.label_index = table.find_option_column("label_column") or 0
    return _build_without_features(table)


def read_annotations(table: Table, known_ids: Sequence[set[str]]) -> Table:
    """Read all columns as annotations, joined by the column that has the most of `known_ids`."""
    find_id_columns([table], known_ids)
    if table.id_index is not None and "id_column" not in table.used_options:
        items = set().union(*known_ids)  # a patient's row may describe several samples
        counts = {i: len(items.intersection(as_strings(table.frame[i]))) for i in table.other_ids}
        table.id_index = max([table.id_index, *counts], key=lambda i: counts.get(i, len(items)))
    if table.options.label_column in (table.names or ()):  # a position refers to the views
        table.label_index = table.find_option_column("label_column")
    table.names = table.names or [f"column {index}" for index in table.frame]
    skipped = {table.id_index, *table.excluded}
    names = [name for index, name in enumerate(table.names) if name and index not in skipped]
    table.options = replace(table.options, annotations=tuple(names))
    return _build_without_features(table)


def _build_without_features(table: Table) -> Table:
    table.excluded, table.required = dict.fromkeys(table.frame, NOT_SELECTED), set()
    if table.id_index is not None:  # a row without an ID describes no item
        table.frame = table.frame[as_strings(table.frame[table.id_index]) != ""]
    return build_view(table)
