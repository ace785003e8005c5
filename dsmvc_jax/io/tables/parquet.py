"""Reads a Parquet or Arrow file as a table, with the index and types that it stores."""

from typing import Any

import numpy as np

from dsmvc_jax.data.frames import contains_lists, expand_lists
from dsmvc_jax.data.limits import check_size, check_unpacked_size
from dsmvc_jax.errors import InputError
from dsmvc_jax.io.files import import_extra
from dsmvc_jax.io.tables.table import Table

_ARROW_FORMATS = (".feather", ".arrow")
FORMATS = (".parquet", ".pq", *_ARROW_FORMATS)
_BYTES_PER_VALUE = 8


def read_parquet(table: Table) -> None:
    """Set the table's `frame` and `names`. Binary columns and irregular lists are left out."""
    import pandas as pd

    schema, columns = _read_columns(table)
    while any(str(arrow_type).startswith("struct") for arrow_type in columns.schema.types):
        columns = columns.flatten()
    for name in [field.name for field in columns.schema if "binary" in str(field.type)]:
        index = columns.schema.get_field_index(name)
        try:
            columns = columns.set_column(index, name, columns[index].cast("string"))
        except (ValueError, NotImplementedError):
            columns = columns.remove_column(index)
            table.omit("columns", [name], "binary data")
    frame = columns.to_pandas()
    if frame.columns.nlevels > 1:
        frame.columns = [".".join(map(str, levels)) for levels in frame.columns]
    for name in frame.columns.intersection(_list_text_fields(schema)):
        frame[name] = frame[name].astype(object)
    levels = [str(name or "") for name in frame.index.names]
    if any(levels) or not frame.index.equals(pd.RangeIndex(len(frame))):
        table.first_is_id = len(levels) == 1 and any(levels)
        for index, name in enumerate(levels):
            frame.insert(index, name, np.asarray(frame.index.get_level_values(index)), True)
    else:
        table.is_numbered = bool((schema.pandas_metadata or {}).get("index_columns"))
    for name in [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]:
        try:
            if frame[name].ndim == 1 and contains_lists(frame[name]):
                expand_lists(frame[[name]], table.location)
        except InputError:
            frame = frame.drop(columns=name)
            table.omit("columns", [name], "uneven or non-numeric lists")
    table.match_ignored([omission.name for omission in table.omissions])
    frame = expand_lists(frame, table.location)
    table.names, table.frame = [str(name) for name in frame.columns], frame
    frame.index, frame.columns = range(len(frame)), range(frame.shape[1])  # without a copy
    table.used_options |= {"header"} if table.options.header else set()


def _read_columns(table: Table) -> tuple[Any, Any]:
    """Return the stored schema and the Arrow table, after checking the size limits."""
    path, location = table.source.path, table.location
    if table.source.format in _ARROW_FORMATS:
        stored = import_extra("pyarrow.dataset", "parquet", path).dataset(path, format="arrow")
        n_rows, n_columns = stored.count_rows(), len(stored.schema)
        check_size(n_rows=n_rows, n_columns=n_columns, location=location)
        check_unpacked_size(_BYTES_PER_VALUE * n_rows * n_columns, location)
        return stored.schema, stored.to_table()
    parquet = import_extra("pyarrow.parquet", "parquet", path)
    metadata, schema = parquet.read_metadata(path), parquet.read_schema(path)
    check_size(n_rows=metadata.num_rows, n_columns=metadata.num_columns, location=location)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    # A constant column takes a few bytes even before compression, so the values are counted too.
    sizes = (max(c.total_uncompressed_size, _BYTES_PER_VALUE * c.num_values) for c in chunks)
    check_unpacked_size(sum(sizes), location)
    return schema, parquet.read_table(path, read_dictionary=_list_text_fields(schema))


def _list_text_fields(schema: Any) -> list[str]:
    return [field.name for field in schema if str(field.type) in ("string", "large_string")]
