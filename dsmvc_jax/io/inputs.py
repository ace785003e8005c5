"""Dispatches each file to its reader, and checks that every option had an effect."""

from collections.abc import Sequence

import numpy as np

from dsmvc_jax.data.limits import check_size
from dsmvc_jax.data.views import View, format_names, select_columns, take_items
from dsmvc_jax.errors import InputError
from dsmvc_jax.io import anndata_files, tenx
from dsmvc_jax.io.arrays import reading as arrays
from dsmvc_jax.io.arrays.orientation import orient_arrays
from dsmvc_jax.io.file_view import IGNORED, FileView
from dsmvc_jax.io.names import is_statistic_name
from dsmvc_jax.io.options import LIST_OPTIONS, NONE, Options
from dsmvc_jax.io.source import Source
from dsmvc_jax.io.tables import reading as tables
from dsmvc_jax.io.tables.table import Table

_FORMATS = (*tables.FORMATS, *arrays.FORMATS, *anndata_files.FORMATS, ".h5")
_UNUSED_OPTION_CAUSES = {
    "id_column": "has no such column",
    "label_column": "has no such column",
    "header": "is not text or a sheet, and so stores its column names",
    "header_row": "has no such row",
    "items_in": "is of a format with a fixed orientation",
    "ignore": "has no such column, sheet or matrix",
    "ignore_rows": "has no such row",
}


def read_files(
    sources: Sequence[Source],
    options: Options,
    metadata_tables: Sequence[Table],
    n_items: int | None,
) -> list[FileView]:
    """Read the files' views in order, with items in rows.

    The IDs in `metadata_tables`, and `n_items` from a file of labels, help to orient the views.
    """
    opened = [view for source in sources for view in _open_source(source, options)]
    check_size(n_views=len(opened), location="The input")
    views = [view for view in opened if not isinstance(view, Table)]
    matrices = [view for view in views if _is_array_file(view.source)]
    opened_tables = [view for view in opened if isinstance(view, Table)]
    for name, overrides in options.by_view.items():
        if not any(name in view.aliases for view in (*opened, *metadata_tables)):
            flag, known = next(iter(overrides)), format_names(view.name for view in opened)
            raise InputError(f"--{flag} names the view {name!r}, but the views are {known}.")
    views += tables.read_tables(opened_tables, metadata_tables, list_id_sets(views))
    if matrices:
        counts = [view.data.shape[0] for view in views if view not in matrices]
        orient_arrays(matrices, counts[0] if counts else n_items)
    for view in views:
        _check_shape(view)
        if view.ids is not None and len(view.ids) > 1 and is_statistic_name(view.ids[-1]):
            view.omit("rows", view.ids[-1:], "summary statistic")
            view.data = take_items(view.data, np.arange(len(view.ids) - 1), view.ids[:-1])
            view.ids, view.labels, view.annotations = (
                None if v is None else v[:-1] for v in (view.ids, view.labels, view.annotations)
            )
    return sorted(views, key=lambda view: sources.index(view.source))


def list_id_sets(views: Sequence[FileView]) -> list[set[str]]:
    """List the IDs of each view that has IDs other than row numbers."""
    return [set(view.ids) for view in views if view.ids is not None and not view.is_numbered]


def check_options_used(views: Sequence[FileView], options: Options) -> None:
    """Raise InputError for an option that matched nothing, as a typo would go unnoticed."""
    optional = ("label_column", "ignore", "ignore_rows") if options.like else ()
    for name, values in {"": vars(options), **options.by_view}.items():
        targets = [view for view in views if not name or name in view.aliases]
        used = set().union(*(view.used_options for view in targets))
        for flag in (flag for flag in _UNUSED_OPTION_CAUSES if flag not in (*optional, *used)):
            is_list = flag in LIST_OPTIONS
            for value in values.get(flag, ()) if is_list else [values.get(flag)]:
                if value not in (None, NONE) and (flag, value) not in used:
                    subject = targets[0].location if name or len(targets) == 1 else "each file"
                    columns = f" Columns: {format_columns(targets)}." * ("row" not in flag)
                    raise InputError(
                        f"--{flag} {'has' if is_list else 'is'} {value!r}, but {subject} "
                        f"{_UNUSED_OPTION_CAUSES[flag]}.{columns}"
                    )


def format_columns(views: Sequence[FileView]) -> str:
    """Format the views' column names for an error message."""
    names = dict.fromkeys(name for view in views for name in view.column_names if name)
    return format_names(names, 20) or "none"


def _open_source(source: Source, options: Options) -> Sequence[FileView]:
    if source.format not in _FORMATS:
        raise InputError(
            f"{source.path} is not of a known kind. These are: {', '.join(filter(None, _FORMATS))}"
            ". Unpack an archive, and add .txt to the name of a table in plain text."
        )
    is_compressed = source.path != source.uncompressed_path
    if is_compressed and source.format not in (*tables.TEXT_FORMATS, ".mtx"):
        raise InputError(f"{source.path} must be unpacked first.")
    if source.format in tables.FORMATS:
        return tables.open_tables(source, options)
    if _is_array_file(source):
        return arrays.read_arrays(source, options)
    read = anndata_files.read_anndata if source.format in anndata_files.FORMATS else tenx.read_tenx
    return _drop_ignored(read(source, options))


def _is_array_file(source: Source) -> bool:
    return source.format in arrays.FORMATS and not tenx.list_index_files(source)


def _drop_ignored(views: list[FileView]) -> list[FileView]:
    """Apply `ignore` to the modalities and features of a single-cell file."""
    first = views[0]
    ignored = first.match_ignored([v.name for v in views] + [o.name for o in first.omissions])
    if not (kept := [view for view in views if view.name not in ignored]):
        raise InputError(f"--ignore leaves nothing of {first.source.path}.")
    kept[0].omissions = first.omissions
    kept[0].used_options |= first.used_options
    kept[0].omit("views", [view.name for view in views if view not in kept], IGNORED)
    for view in (view for view in kept if view.options.ignore and view.data.columns is not None):
        names, data = list(map(str, view.data.columns)), view.data
        if ignored := view.match_ignored(names):
            columns = np.flatnonzero([name not in ignored for name in names])
            is_matrix = isinstance(data, View)
            view.data = select_columns(data, columns) if is_matrix else data.iloc[:, columns]
            view.omit("columns", sorted(ignored), IGNORED)
    return kept


def _check_shape(view: FileView) -> None:
    n_rows, n_columns = view.data.shape
    check_size(n_rows=n_rows, n_columns=n_columns, location=view.location)
    vectors = {"IDs": view.ids, "labels": view.labels, "annotations": view.annotations}
    for kind, vector in vectors.items():
        if vector is not None and len(vector) != n_rows:
            raise InputError(
                f"{view.location} has {n_rows:,} items but {len(vector):,} {kind}. If it is "
                "transposed, pass --items_in=rows or --items_in=columns."
            )
