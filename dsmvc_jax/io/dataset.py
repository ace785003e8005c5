"""`read_views`, which reads files and joins them into a `Dataset`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from dsmvc_jax.data.join import RowIds, RowOfItem
from dsmvc_jax.data.limits import check_size
from dsmvc_jax.data.schema import Schema
from dsmvc_jax.data.streaming import is_sparse
from dsmvc_jax.data.views import View, format_names, take_items
from dsmvc_jax.errors import InputError
from dsmvc_jax.io import inputs, tenx
from dsmvc_jax.io.annotations import AnnotationRequest, collect_annotations, parse_request
from dsmvc_jax.io.arrays import reading as arrays
from dsmvc_jax.io.file_view import FileView, Omission
from dsmvc_jax.io.join import JoinedItems, join_views, merge_labels
from dsmvc_jax.io.options import Layout, Options, parse_options, restore_members, split_names
from dsmvc_jax.io.source import Source, parse_source
from dsmvc_jax.io.tables import metadata
from dsmvc_jax.io.tables.table import MIN_ROWS, Table

Files = str | Path | Sequence[str | Path]
PerView = str | int | Sequence[str | int] | Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class Dataset:
    """Views with the same item in each row.

    Attributes:
        views: By name, in order. A table with categories is a data frame; any other is a View.
        ids: The IDs as strings, or row numbers from 1 if the files have no IDs.
        labels: The true labels, with None for an item that has none; or None.
        notes: A summary of how the files were read: a line per view, then further lines.
        layout: How the files were read, as JSON-serializable data: `like` for reading new rows.
        annotations: A data frame with a row per item and NaN for unknown values, or None.
        batch: Each item's batch, as a string, or None.
        survival: A data frame of `time` and `event` (1, 0 if censored, NaN if unknown), or None.
        paths: Every file that was read.
        omissions: By view name, the `kind`, `name` and `reason` of each part that was left out.
        known_labels: The classes that guide a fit, with None for an item that has none; or None.
    """

    views: dict[str, Any]
    ids: np.ndarray
    labels: np.ndarray | None
    notes: tuple[str, ...]
    layout: dict[str, Layout]
    annotations: Any = None
    batch: np.ndarray | None = None
    survival: Any = None
    paths: tuple[Path, ...] = ()
    omissions: dict[str, list[Omission]] = field(default_factory=dict)
    known_labels: np.ndarray | None = None


def read_views(
    files: Files,
    *,
    id_column: PerView = None,
    label_column: PerView = None,
    header: PerView = None,
    header_row: PerView = None,
    items_in: PerView = None,
    decimal: PerView = None,
    ignore_rows: PerView = None,
    ignore: str | Sequence[str] | None = None,
    na_values: str | Sequence[str] | None = None,
    labels: str | Path | None = None,
    known_labels: str | Path | None = None,
    match_ids: str | None = None,
    annotate: Files | None = None,
    batch: str | None = None,
    survival: str | Sequence[str] | None = None,
    like: Mapping[str, Layout] | None = None,
) -> Dataset:
    """Read views from tables, MATLAB, NumPy, AnnData, MuData and 10x files, and join them.

    An argument that is None is inferred from the files. Those from `id_column` to `ignore_rows`
    may be passed per view, as `{"rna": "columns"}` or `"rna=columns"`.

    Args:
        files: Paths. `name=file` names a view, and `file:a,b*` selects columns, sheets or matrices.
        id_column: The column of IDs: a name, a position from 0, "first", "last" or "none".
        label_column: The column or variable of true labels, in the same forms.
        header: Whether a table's first row holds names.
        header_row: The row that holds the names: an entry in it, or its line index from 0.
        items_in: "rows" or "columns".
        decimal: The decimal mark: "point" or "comma".
        ignore_rows: Names, patterns or line indices of rows to leave out.
        ignore: Names or patterns of columns, sheets, variables or modalities to leave out.
        na_values: Texts or patterns that mean a missing value among numbers, such as "<LOD".
        labels: A file of true labels: one column, or IDs and labels.
        known_labels: Such a file with the classes of some items, for `fit(known_labels=)`.
        match_ids: "loose" joins IDs that differ in case, punctuation or an affix; "exact" does not.
        annotate: Tables that describe the items, or columns of the files or of `obs`.
        batch: The column of the files, of `obs` or of such a table that has each item's batch.
        survival: Two such columns, "time,event". "time,status=2" names the value of an event.
        like: The `layout` of the files that a model was fitted on, to read new files as those were.

    Raises:
        InputError: If a file is invalid or ambiguous. The message names the option to pass.
    """
    files, like = [files] if isinstance(files, str | Path) else files, like or {}
    if not files:
        raise InputError("No file was given.")
    check_size(n_views=len(files), location="The list of files")
    fitted = next(iter(like.values()), {})
    if (match_ids := match_ids or fitted.get("match_ids")) not in (None, "loose", "exact"):
        raise InputError(f"--match_ids is {match_ids!r}, but must be loose or exact.")
    request = parse_request(annotate, batch, survival)._replace(fitted_batch=fitted.get("batch"))
    options = parse_options(
        {"id_column": id_column, "label_column": label_column, "items_in": items_in}
        | {"header": header, "header_row": header_row, "ignore_rows": ignore_rows}
        | {"decimal": decimal},
        ignore=split_names(ignore),
        na_values=split_names(na_values),
        annotations=request.names,
        like=like,
    )
    sources = restore_members([parse_source(file) for file in files], like)
    views, label_files, annotation_files, known_file = _read_all(
        sources, labels, known_labels, request, options
    )
    items = join_views(views, match_ids)
    notes = [*map(_describe_view, views, items.rows), items.note]
    all_labels = _collect_labels(views, [*label_files, *annotation_files], items, options, notes)
    known_classes = _align_known_labels(known_file, items, notes) if known_file else None
    annotations: tuple[Any, Any, Any] = (None, None, None)
    if request.files or request.names:  # otherwise pandas may not need importing
        annotations = collect_annotations(request, views, annotation_files, items, notes)
    aligned = zip(views, items.rows, strict=True)
    return Dataset(
        {view.name: take_items(view.data, rows, items.ids) for view, rows in aligned},
        items.ids,
        all_labels,
        tuple(notes),
        {view.name: _get_layout(view) | {"match_ids": match_ids, "batch": batch} for view in views},
        *annotations,
        tuple(list_input_paths([*files, known_labels, labels], annotate)),
        {view.name: view.omissions for view in views},
        known_classes,
    )


def list_input_paths(files: Iterable[str | Path | None], annotate: Files | None) -> list[Path]:
    """List the files and Zarr stores that these file arguments and `annotate` refer to."""
    sources = [*map(parse_source, filter(None, files)), *parse_request(annotate).files]
    paths = (path for source in sources for path in (source.path, *tenx.list_index_files(source)))
    return list(dict.fromkeys(paths))


def infer_feature_layout(data: Dataset, schema: Schema) -> dict[str, Layout] | None:
    """Return a `like` for a model without a layout, if `data` has other feature types than it."""
    is_split = any("feature_type" in layout for layout in data.layout.values())
    if not is_split or [v.shape[1] for v in data.views.values()] == [v.width for v in schema.views]:
        return None
    return {
        v.view: {"items_in": "rows", "width": v.width, "feature_type": v.view} for v in schema.views
    }


def _read_all(
    sources: Sequence[Source],
    labels: str | Path | None,
    known_labels: str | Path | None,
    request: AnnotationRequest,
    options: Options,
) -> tuple[list[FileView], list[FileView], list[FileView], FileView | None]:
    """Return the views, and the files of labels, of annotations and of known labels."""
    annotation_tables = [metadata.open_table("annotate", f, options) for f in request.files]
    by_flag = {
        flag: _open_labels(flag, parse_source(argument), options)
        for flag, argument in (("labels", labels), ("known_labels", known_labels))
        if argument is not None
    }
    label_tables, n_labels = [file for file in by_flag.values() if isinstance(file, Table)], None
    if file := by_flag.get("labels"):
        n_labels = len(file.frame) if isinstance(file, Table) else file.data.shape[0]
    opened = inputs.read_files(sources, options, [*label_tables, *annotation_tables], n_labels)
    id_sets = inputs.list_id_sets(opened) if label_tables or annotation_tables else []
    by_flag = {
        flag: metadata.read_labels(file, id_sets) if isinstance(file, Table) else file
        for flag, file in by_flag.items()
    }
    label_files = [by_flag["labels"]] if "labels" in by_flag else []
    annotation_files: list[FileView] = [
        metadata.read_annotations(table, id_sets) for table in annotation_tables
    ]
    inputs.check_options_used([*opened, *by_flag.values(), *annotation_files], options)
    views = [view for view in opened if view.data.shape[1]]
    # A table with IDs and no features, such as a workbook's last sheet, only describes the items.
    for view in (view for view in opened if view not in views):
        label_files += [view] if view.labels is not None else []
        annotation_files += [view] if view.annotations is not None else []
        if not views or not (view in label_files + annotation_files or view.source.is_restored):
            details = "; ".join([*view.notes, *_describe_omissions(view)])
            raise InputError(f"{view.location} has no column of features ({details}).")
    if repeated := [name for name, n in Counter(view.name for view in views).items() if n > 1]:
        raise InputError(f"Two views are named {format_names(repeated)}. Name them as name=file.")
    return views, label_files, annotation_files, by_flag.get("known_labels")


def _open_labels(flag: str, source: Source, options: Options) -> FileView:
    if source.format in arrays.FORMATS:
        return arrays.read_label_array(source)
    return metadata.open_table(flag, source, options)


def _align_known_labels(file: FileView, items: JoinedItems, notes: list[str]) -> Any:
    """Return a class or None per item. Items without IDs are listed by their row numbers."""
    if items.joined.ids is None and file.ids is not None and len(file.ids) != items.joined.n_rows:
        numbered = RowIds("the views", len(items.ids), items.ids)
        items = replace(items, joined=numbered, is_kept=np.ones(len(items.ids), bool))
    rows = items.find_rows(file)
    labels = merge_labels([file], [rows], items.ids, notes)
    if labels is None or not (count := sum(label is not None for label in labels)):
        raise InputError(f"--known_labels: {file.location} has no label for any item.")
    notes.append(f"known labels from {file.location}, for {count:,} of the items")
    if file.ids is not None and len(unmatched := np.delete(file.ids, rows[rows >= 0])):
        notes[-1] += f"; IDs that are in no view: {format_names(unmatched)}"
    return labels


def _collect_labels(
    views: list[FileView],
    files: list[FileView],
    items: JoinedItems,
    options: Options,
    notes: list[str],
) -> np.ndarray | None:
    """Take the labels from the first of `files` that has any, else from the views."""
    for view in (*views, *files):
        known = [] if view.labels is None else [v for v in view.labels.tolist() if v is not None]
        # A few new items may all be of one class.
        may_be_constant = options.like and 0 < len(known) < MIN_ROWS
        if view.labels is not None and len(set(known)) < 2 and not may_be_constant:
            view.labels = None
            notes.append(f"labels of {view.location} left out: they are constant or empty")
    file = next((file for file in files if file.labels is not None), None)
    if file is None or file.labels is None:
        return merge_labels(views, items.rows, items.ids, notes)
    has_extra_row = file.ids is None and len(file.labels) == items.joined.n_rows + 1
    if options.header and file.layout.get("header") is False and has_extra_row:
        # The header is a number above numbers, so only the row count reveals it.
        file.data, file.labels, file.blank_rows = View(file.data.values[1:]), file.labels[1:], None
    notes.append(f"labels from {file.location}")
    return merge_labels([file], [items.find_rows(file)], items.ids, notes)


def _get_layout(view: FileView) -> Layout:
    source = {key: getattr(view.source, key) for key in ("stem", "format", "name")}
    source["members"] = list(view.source.members)
    return view.layout | {"width": view.data.shape[1], "source": source}


def _describe_view(view: FileView, rows: RowOfItem) -> str:
    n_items = (rows >= 0).sum()
    storage = "sparse, " if isinstance(view.data, View) and is_sparse(view.data.values) else ""
    facts = [f"{n_items:,} items x {view.data.shape[1]:,} columns, {storage}from {view.location}"]
    facts += [f"items in {view.layout['items_in']}", *view.notes]
    if n_items < len(rows):
        facts.append(f"lacks {len(rows) - n_items:,} of the items")
    if view.blank_rows is not None and (count := np.delete(view.blank_rows, rows[rows >= 0]).sum()):
        facts.append(f"empty rows skipped: {count:,}")
    return f"{view.name}: " + "; ".join([*facts, *_describe_omissions(view)])


def _describe_omissions(view: FileView) -> list[str]:
    by_kind = defaultdict(list)
    for kind, name, _ in view.omissions:
        by_kind[kind].append(name)
    return [f"{kind} left out: {format_names(names, 8)}" for kind, names in by_kind.items()]
