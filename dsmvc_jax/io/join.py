"""Joins the files' views, and looks up their items in tables of labels and annotations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Shaped

from dsmvc_jax.data.categories import merge_spellings
from dsmvc_jax.data.join import Advice, RowIds, RowOfItem, check_unique, join, look_up
from dsmvc_jax.data.views import View, find_present_rows, format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.io.file_view import FileView
from dsmvc_jax.io.tables.table import Table, format_flag

_ADVICE = Advice(
    unequal="Check --id_column and --header, or pass --items_in=columns if each column is an item.",
    unnamed="Give it an ID column, or name that column with --id_column.",
    numbered="Save both with a column of IDs, or pass --id_column=none if the order is the same.",
    repeated="Give each item one row, or name another column with --id_column.",
    near="Pass --match_ids=loose to join them, or --match_ids=exact if they are different items.",
    disjoint="Views must describe the same items. If these are not the items' IDs, name their "
    "column with --id_column, or their axis with --items_in.",
)


@dataclass(frozen=True, eq=False)
class JoinedItems:
    """The items of all views.

    Attributes:
        ids: The IDs as strings, or row numbers from 1 if the files have no IDs.
        rows: For each view, its row index for each item.
        joined: The result of the join, for looking the items up in other tables.
        is_kept: The mask of the joined rows that are items.
    """

    ids: Shaped[np.ndarray, " items"]
    rows: list[RowOfItem]
    joined: RowIds
    is_kept: Bool[np.ndarray, " joined"]
    match_ids: str | None
    note: str

    def find_rows(self, table: FileView) -> RowOfItem:
        """Return each item's row index in a table of labels or annotations, or -1."""
        rows, n_items = np.arange(table.data.shape[0]), self.joined.n_rows
        if table.ids is None and len(rows) != n_items and table.blank_rows is not None:
            rows = rows[~table.blank_rows]
        if table.ids is None and len(rows) != n_items:
            kind = "rows" if table.labels is None else "labels"
            raise InputError(
                f"{table.location} has no IDs, and {len(rows):,} {kind} for {n_items:,} items."
            )
        indices = look_up(_get_row_ids(table, len(rows)), self.joined, _ADVICE, self.match_ids)
        return np.append(rows, -1)[indices][self.is_kept]


def join_views(views: Sequence[FileView], match_ids: str | None) -> JoinedItems:
    """Align the views' rows. Raise InputError if an ID repeats or they cannot be aligned."""
    nonblank = _find_nonblank_rows(views)
    row_ids = [_get_row_ids(view, len(rows)) for view, rows in zip(views, nonblank, strict=True)]
    for view, view_ids in zip(views, row_ids, strict=True):
        if view.ids is not None and len(set(view.ids)) < len(view.ids):
            remedy = _format_duplicate_id_advice(view, len(views))
            check_unique(view_ids, _ADVICE._replace(repeated=remedy))
    ids, indices, description = join(row_ids, _ADVICE, match_ids)
    rows = [np.append(kept, -1)[index] for kept, index in zip(nonblank, indices, strict=True)]
    joined = RowIds("the views", len(rows[0]), ids)
    if ids is None:
        joined = next((view_ids for view_ids in row_ids if view_ids.numbering), joined)
        ids, description = next((v.ids for v in views if v.ids is not None), None), "with IDs"
    if ids is None:
        ids, description = np.arange(1, len(rows[0]) + 1).astype(str), "numbered from 1"
    ids, is_kept = np.array(ids, object), np.any([*map(_has_values, views, rows)], axis=0)
    if not is_kept.any():
        raise InputError(f"{views[0].location} has no value in the selected columns.")
    note = f"{is_kept.sum():,} items, {description}"
    if not is_kept.all():
        note += f"; left out, with no value in any view: {format_names(ids[~is_kept])}"
    return JoinedItems(ids[is_kept], [r[is_kept] for r in rows], joined, is_kept, match_ids, note)


def merge_labels(
    views: Sequence[FileView], rows: Sequence[RowOfItem], ids: np.ndarray, notes: list[str]
) -> Any:
    """Return one label or None per item, or None. Raise InputError if the views disagree."""
    labelled = {view: r for view, r in zip(views, rows, strict=True) if view.labels is not None}
    if not labelled:
        return None
    merged = np.full(len(ids), None, object)
    aligned = [np.append(np.asarray(v.labels, object), [None])[r] for v, r in labelled.items()]
    normalized = np.array(merge_spellings(np.ravel(aligned).tolist(), notes), object)
    for view, labels in zip(labelled, normalized.reshape(len(aligned), -1), strict=True):
        is_known = np.array([label is not None and label == label for label in labels])
        for row in (row for row in np.flatnonzero(is_known) if merged[row] is not None):
            if merged[row] != labels[row]:
                raise InputError(
                    f"{view.location} labels item {ids[row]!r} as {labels[row]!r}, but an earlier "
                    f"file as {merged[row]!r}. Check that the rows are in the same order, or "
                    f"pass {format_flag('label_column', ['none'], view.name)} if it has no labels."
                )
        merged[is_known] = labels[is_known]
    return np.array(merged.tolist())


def _get_row_ids(view: FileView, n_rows: int) -> RowIds:
    ids = view.ids
    if ids is None and view.is_numbered:
        ids = np.arange(n_rows).astype(str).astype(object)
    return RowIds(view.location, n_rows, ids, "saved" if view.is_numbered else None)


def _format_duplicate_id_advice(view: FileView, view_count: int) -> str:
    repeated = [item for item, count in Counter(np.asarray(view.ids)).items() if count > 1]
    advice = ["--id_column=none to number the items"] if view_count == 1 else []
    if isinstance(view, Table) and len(repeated) <= 20 and not any(map(str.isdecimal, repeated)):
        flag = "ignore_rows" if view.items_in == "rows" else "ignore"
        advice.insert(0, f"{format_flag(flag, repeated)} to leave those items out")
    return f"Pass {', or '.join(advice)}." if advice else _ADVICE.repeated


def _find_nonblank_rows(views: Sequence[FileView]) -> list[np.ndarray]:
    """An empty row is an absent item if the files align with it, and spacing otherwise."""
    masks = [
        np.zeros(view.data.shape[0], bool) if view.blank_rows is None else view.blank_rows
        for view in views
    ]
    if len({len(mask) for mask in masks}) == 1:
        return [np.flatnonzero(~np.all(masks, axis=0))] * len(views)
    return [np.flatnonzero(~mask) for mask in masks]


def _has_values(view: FileView, rows: RowOfItem) -> Bool[np.ndarray, " items"]:
    """A table's row may have values only outside the selected columns."""
    if not (isinstance(view, Table) and view.patterns):
        return rows >= 0
    is_matrix = isinstance(view.data, View)
    mask = find_present_rows(view.data.values[:]) if is_matrix else view.data.notna().any(axis=1)
    return np.append(mask, False)[rows]
