"""The steps from table files to views. Most steps consider all the tables together."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from dsmvc_jax.data.matching import contains_majority
from dsmvc_jax.data.views import format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.io.files import convert_read_errors
from dsmvc_jax.io.options import Options, match_layouts
from dsmvc_jax.io.source import Source
from dsmvc_jax.io.tables import features, orientation, parquet, rows, sheets
from dsmvc_jax.io.tables.delimited import parse_text
from dsmvc_jax.io.tables.id_column import find_id_columns, list_id_candidates
from dsmvc_jax.io.tables.label_column import find_label_columns
from dsmvc_jax.io.tables.long import pivot_if_long
from dsmvc_jax.io.tables.table import Table
from dsmvc_jax.io.tables.text import read_text
from dsmvc_jax.io.tables.transpose import transpose_table

TEXT_FORMATS = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".gct", "")
FORMATS = (*TEXT_FORMATS, *sheets.FORMATS, *parquet.FORMATS)


def open_tables(source: Source, options: Options) -> list[Table]:
    """Open the tables of one file argument. Text is not parsed until `load_table`."""
    with convert_read_errors(source.path):
        if source.format in sheets.FORMATS:
            return sheets.open_sheets(source, options)
        name = source.name or source.stem
        table = Table(source, name, str(source.path), options, patterns=source.members)
        if source.format in parquet.FORMATS:
            parquet.read_parquet(table)
        else:
            table.text = read_text(source.path)
        return [table]


def load_table(table: Table) -> Table:
    """Parse the table if it is text, and remove the rows and columns around it."""
    if table.text is not None:
        with convert_read_errors(table.location):
            parse_text(table, table.text)
        table.text = None
    rows.drop_named_rows(table, 0)
    if table.frame.empty:
        raise InputError(f"{table.location} has no rows of data.")
    rows.drop_margins(table)
    features.strip_units(table)
    return table


def read_tables(
    opened: Sequence[Table], metadata_tables: Sequence[Table], known_ids: list[set[str]]
) -> list[Table]:
    """Convert tables to views. `metadata_tables` and `known_ids` have the IDs of other files."""
    known_ids = [ids for table in metadata_tables for ids in list_id_candidates(table)] + known_ids
    _attach_layouts(opened)
    loaded: list[Table] = []
    for table in opened:  # several selections from one file are parsed once
        twins = (t for t in loaded if (t.location, t.options) == (table.location, table.options))
        if not table.fitted and (twin := next(twins, None)):
            loaded.append(twin.copy(source=table.source, name=table.name, patterns=table.patterns))
        else:
            loaded.append(load_table(table))
    tables = [wide for table in loaded for wide in pivot_if_long(table)]
    _attach_layouts(tables)
    tables = orientation.orient_tables(tables, known_ids)
    for table in tables:
        prepare_columns(table)
    find_id_columns(tables, known_ids)
    find_label_columns(tables)
    raise_ambiguities(tables)
    return [features.build_view(table) for table in tables]


def prepare_columns(table: Table) -> None:
    """Put the items of an oriented table in rows, and apply the user's choice of columns."""
    if table.items_in == "columns":
        transpose_table(table)
        features.strip_units(table)
    else:
        rows.drop_descriptive_rows(table)
    table.locate_fitted_columns()
    features.select_columns(table)


def raise_ambiguities(tables: Sequence[Table]) -> None:
    """Raise one InputError that names every flag needed, so that the second attempt works."""
    affected = defaultdict(list)
    for table in tables:
        for ambiguity in table.ambiguities:
            affected[ambiguity].append(table)
    sentences = []
    for (flag, values, reason), group in affected.items():
        flags = [
            f"--{flag}={value}"
            if all(table in group or _is_unchanged_by(table, flag, value) for table in tables)
            else f"--{flag}=" + ",".join(f"{table.name}={value}" for table in group)
            for value in values
        ]
        files = format_names(dict.fromkeys(Path(table.location).name for table in group), 2)
        sentences.append(f"Pass {' or '.join(map(shlex.quote, flags))}: in {files}, {reason}.")
    if sentences:
        raise InputError(" ".join(sentences))


def _is_unchanged_by(table: Table, flag: str, value: str) -> bool:
    current = {
        "header": "false" if table.names is None else "true",
        "items_in": table.items_in,
        "id_column": {None: "none", 0: "first"}.get(table.id_index),
        "decimal": "point" if table.decimal == "." else "comma",
    }
    return current.get(flag, value) == value


def _attach_layouts(tables: Sequence[Table]) -> None:
    """Set each table's `fitted` layout, matched by the names on either axis known so far."""
    if not (tables and tables[0].options.like):
        return
    like = {name: layout for name, layout in tables[0].options.like.items() if "header" in layout}
    fitted_names = [set(layout["columns"] or ()) for layout in like.values()]
    descriptions = []
    for table in tables:
        names = table.names or []
        if table.text is not None:
            lines = (line for line in table.text.iter_lines() if not line.startswith(("#", "!")))
            names = rows.split_loosely(",".join(islice(lines, 5)))
        elif not any(contains_majority(set(names), fitted) for fitted in fitted_names):
            names = [*names, *orientation.get_row_names(table, None)]
        descriptions.append((table.name, names))
    for table, layout in zip(tables, match_layouts(descriptions, like), strict=True):
        table.fitted = layout
