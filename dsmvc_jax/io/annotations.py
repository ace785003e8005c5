"""Collects the columns that describe items but are not clustered: annotations, batch, survival."""

from pathlib import Path
from typing import Any, NamedTuple

from dsmvc_jax.data.categories import merge_spellings
from dsmvc_jax.data.survival import parse_survival
from dsmvc_jax.data.views import take_items
from dsmvc_jax.errors import InputError
from dsmvc_jax.io.file_view import FileView
from dsmvc_jax.io.inputs import format_columns
from dsmvc_jax.io.join import JoinedItems
from dsmvc_jax.io.options import split_names
from dsmvc_jax.io.source import Source, find_source
from dsmvc_jax.io.tables.values import as_strings


class AnnotationRequest(NamedTuple):
    """The parsed `annotate`, `batch` and `survival`. New files may lack the `fitted_batch`."""

    files: list[Source]
    columns: tuple[str, ...]
    batch: str | None
    survival: tuple[str, ...]
    event_value: str | None
    fitted_batch: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """All requested columns."""
        return (*self.columns, *filter(None, [self.batch or self.fitted_batch]), *self.survival)


def parse_request(
    annotate: Any, batch: str | None = None, survival: Any = None
) -> AnnotationRequest:
    """Parse these arguments of `read_views`. Raise InputError if `survival` is not two columns."""
    entries = [annotate] if isinstance(annotate, str | Path) else annotate or ()
    sources = {str(entry): find_source(entry) for entry in entries}
    columns = split_names(entry for entry, source in sources.items() if source is None)
    if len(pair := split_names(survival)) != 2 and survival is not None:
        raise InputError(f"--survival is {survival!r}, but must be two columns: time,event.")
    event, _, event_value = "".join(pair[1:]).partition("=")
    files = list(filter(None, sources.values()))
    return AnnotationRequest(files, columns, batch, pair and (pair[0], event), event_value or None)


def collect_annotations(
    request: AnnotationRequest,
    views: list[FileView],
    files: list[FileView],
    items: JoinedItems,
    notes: list[str],
) -> tuple[Any, Any, Any]:
    """Return the annotations, batches and survival in item order, each None if not requested.

    The metadata `files` take precedence over the `views`. `notes` gets a line for each of them.

    Raises:
        InputError: If a requested column is absent or invalid.
    """
    import pandas as pd

    rows = {file: items.find_rows(file) for file in files}
    for file in files:
        if file.annotations is None:
            raise InputError(f"{file.location} has no column besides its IDs.")
        count = (rows[file] >= 0).sum()
        join = "by position" if file.ids is None else f"for {count:,} of the items"
        notes.append("; ".join([f"annotations from {file.location}, {join}", *file.notes]))
    requested = [file for file in files if file.source in request.files]
    rows |= dict(zip(views, items.rows, strict=True))
    columns: dict[str, Any] = {}
    for view in (view for view in (*requested, *views, *files) if view.annotations is not None):
        for name, column in take_items(view.annotations, rows[view], items.ids).items():
            if (earlier := columns.setdefault(name, column)) is not column and earlier.hasnans:
                filled = earlier.astype(object).where(earlier.notna(), column.astype(object))
                columns[name] = filled.infer_objects()
    for name, column in columns.items():
        values = column.tolist() if column.dtype.kind == "O" else []
        if (merged := merge_spellings(values, notes)) != values:
            columns[name] = pd.Series(merged, column.index, object, name)
    flags = {"annotate": request.columns, "batch": [request.batch], "survival": request.survival}
    for flag, names in flags.items():
        if unknown := [name for name in names if name is not None and name not in columns]:
            kind = "no file, and no column" if flag == "annotate" else "no column"
            known = format_columns([*files, *views])
            raise InputError(f"--{flag}: {unknown[0]!r} is {kind} of the input. Found: {known}.")
    shown = [n for file in requested for n in file.annotations if n not in request.survival]
    annotations = {name: columns[name] for name in (*shown, *request.columns)}
    batch = columns.get(request.batch or request.fitted_batch or "")
    if batch is not None and (is_missing := batch.isna()).any():
        raise InputError(
            f"--batch: item {is_missing.idxmax()!r} has no value in column {batch.name!r}. "
            f"Give every item a batch: {is_missing.sum():,} have none."
        )
    survival = [columns[name] for name in request.survival]
    return (
        pd.DataFrame(annotations) if annotations else None,
        None if batch is None else as_strings(batch).to_numpy(object),
        parse_survival(survival[0], survival[1], request.event_value) if survival else None,
    )
