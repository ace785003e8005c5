"""The schema of the fitted views, and validation of new views against it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from dsmvc_jax.data.columns import Columns
from dsmvc_jax.data.matching import match_views
from dsmvc_jax.data.raw import RawView, align_rows, as_raw_views, get_default_name
from dsmvc_jax.data.streaming import AnyMatrix, Matrix, get_row_chunks, is_sparse, map_rows
from dsmvc_jax.data.views import (
    View,
    ViewMask,
    count_nans,
    find_first_infinity,
    find_linked_groups,
    find_present_rows,
    format_names,
    take_rows,
)
from dsmvc_jax.errors import InputError

RowSelector = Callable[[int], Int[np.ndarray, " rows"]]  # from the item count to the rows to read


@dataclass(frozen=True, eq=False)
class ValidatedViews:
    """Validated float matrices in fitted order, which may share memory with the caller's data.

    Attributes:
        schema: The schema that encoded them.
        matrices: NaN marks a missing value. An absent row is all NaN if dense, and empty if sparse.
        present: The mask of the views that each item has.
        missing_cells: Per view, the number of missing values in the rows that are present.
        absent_columns: Per view, the number of fitted columns that it lacked.
        matches: A description of how each input view was matched to a fitted one.
        n_items: The number of items, including those that were not selected.
        index: The items' pandas index, if the views had one.
        all_items: The matrices with all rows, of which only the selected were validated.
    """

    schema: "Schema"
    matrices: tuple[AnyMatrix, ...]
    present: ViewMask
    missing_cells: tuple[int, ...]
    absent_columns: tuple[int, ...]
    matches: tuple[str, ...]
    n_items: int
    index: Any
    all_items: tuple[AnyMatrix, ...]


@dataclass(frozen=True)
class Schema:
    """The names, columns and categories of the views passed to `fit`."""

    views: tuple[Columns, ...]

    @classmethod
    def learn(cls, views: Any, select: RowSelector = np.arange) -> ValidatedViews:
        """Infer a schema from `views`, which `as_raw_views` takes, and `encode` them with it.

        Raises:
            InputError: If a view is invalid or empty, or the views have no items in common.
        """
        if isinstance(views, ValidatedViews):
            return views
        learned, raw_views = [], as_raw_views(views)
        for position, raw in enumerate(raw_views):
            name = raw.name or get_default_name(position)
            if _is_empty(raw.data):
                raise InputError(f"View {name!r} has no values. Leave it out of fitting.")
            learned.append(Columns.infer(name, raw))
        data = cls(tuple(learned))._encode_all(raw_views, select)
        if data.present.shape[1] == data.n_items:  # a selection may lack the items that link them
            check_linked(data.present, data.schema.names)
        return data

    def to_json(self) -> dict[str, Any]:
        """Return the schema as JSON-serializable data."""
        return {"views": [view.to_json() for view in self.views]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Schema":
        """Restore a schema from the output of `to_json`."""
        return cls(tuple(map(Columns.from_json, saved["views"])))

    @property
    def names(self) -> tuple[str, ...]:
        """The view names, in fitted order."""
        return tuple(view.view for view in self.views)

    @cached_property
    def feature_names(self) -> tuple[tuple[str, ...], ...]:
        """Per view, the names of the encoded columns; a category is `column=value`."""
        return tuple(view.feature_names for view in self.views)

    def encode(self, views: Any, select: RowSelector = np.arange) -> ValidatedViews:
        """Match `views` to the fitted views, validate them and convert them to floats.

        Views that this schema has already encoded are returned unchanged.

        Raises:
            InputError: If a view does not match the schema, or a row is infinite or empty.
        """
        if isinstance(views, ValidatedViews) and views.schema == self:
            return views
        widths = {view.view: view.width for view in self.views}
        return self._encode_all(as_raw_views(views, widths), select)

    def _encode_all(self, raw_views: list[RawView], select: RowSelector) -> ValidatedViews:
        by_name, matches = self._match(raw_views)
        by_name, index = align_rows(by_name)
        n_items = next(iter(by_name.values())).data.shape[0]
        rows = select(n_items)
        all_items, encoded, absent_columns = [], [], []
        for view in self.views:
            if raw := by_name.get(view.view):
                all_items.append(view.encode(raw))
                encoded.append(_validate_rows(view, all_items[-1], rows, index))
            else:
                all_items.append(_make_absent_view(view, n_items))
                encoded.append((_make_absent_view(view, len(rows)), np.zeros(len(rows), bool), 0))
            absent_columns.append(len(view.find_absent_columns(raw)) if raw else 0)
        matrices, masks, missing_cells = zip(*encoded, strict=True)
        present = np.stack(masks)
        if len(empty := rows[~present.any(axis=0)]):
            raise InputError(
                f"Row {_format_row(empty[0], index)} has no value in any view "
                f"({format_names(self.names)}), so it cannot be clustered. Remove such rows: "
                f"{len(empty):,} in all."
            )
        counts = missing_cells, tuple(absent_columns)
        return ValidatedViews(
            self, matrices, present, *counts, matches, n_items, index, tuple(all_items)
        )

    def decode(self, matrices: Sequence[np.ndarray], index: Any = None) -> list[Any]:
        """Apply `Columns.decode` to the dense encoded matrix of each view."""
        pairs = zip(self.views, matrices, strict=True)
        return [view.decode(np.asarray(matrix), index) for view, matrix in pairs]

    def _match(self, raw_views: list[RawView]) -> tuple[dict[str, RawView], tuple[str, ...]]:
        matched = match_views(
            [(view.name, view.columns) for view in raw_views],
            [(view.view, view.names) for view in self.views],
        )
        by_name, lines = {}, {name: f"{name}: absent" for name in self.names}
        for position, view in enumerate(raw_views):
            description = repr(view.name) if view.name else f"the input at position {position}"
            if view.data is None:
                continue
            if position not in matched:
                raise InputError(
                    f"Cannot tell which view {description} is: the model has {len(self.names)} "
                    f"({format_names(self.names, 12)}) and got {len(raw_views)}. Name the views, "
                    "in a dict or as name=file; in a list, put None for an absent one."
                )
            fitted, reason = self.views[matched[position][0]], matched[position][1]
            by_name[fitted.view] = view
            lines[fitted.view] = f"{fitted.view}: {description}, matched by {reason}"
            known = set(fitted.names or view.columns or ())
            if unused := [name for name in view.columns or () if name not in known]:
                lines[fitted.view] += f"; columns not used: {format_names(unused)}"
            if absent := fitted.find_absent_columns(view):
                lines[fitted.view] += (
                    f"; {len(absent):,} of {fitted.width:,} columns are absent and filled in: "
                    f"{format_names(absent, 3)}"
                )
        in_fitted_order = {name: by_name[name] for name in self.names if name in by_name}
        return in_fitted_order, tuple(lines.values())


def check_linked(present: ViewMask, names: Sequence[str]) -> None:
    """Raise InputError if the views split into groups with no item in common."""
    if len(groups := find_linked_groups(present)) > 1:
        first, second = (format_names(names[index] for index in group) for group in groups[:2])
        raise InputError(
            f"No item has both one of the views {first} and one of {second}, so their clusters "
            "cannot be related. Align the rows by item, or fit each group of views separately."
        )


def _is_empty(data: Any) -> bool:
    if isinstance(data, View):
        blocks = (data.values[chunk] for chunk in get_row_chunks([data.values]))
        return not any(find_present_rows(block).any() for block in blocks)
    return data is None or bool(data.isna().all(axis=None))


def _validate_rows(
    view: Columns, all_items: AnyMatrix, rows: Int[np.ndarray, " rows"], index: Any
) -> tuple[AnyMatrix, Bool[np.ndarray, " rows"], int]:
    matrix = take_rows(all_items, rows)
    present, n_missing = np.ones(len(rows), bool), 0
    for chunk in get_row_chunks([matrix]):
        block = matrix[chunk]
        if np.isfinite(block if isinstance(block, np.ndarray) else block.data).all():
            continue
        if entry := find_first_infinity(block):
            raise InputError(
                f"View {view.view!r}, row {_format_row(rows[chunk][entry[0]], index)}, column "
                f"{view.feature_names[entry[1]]!r} is infinite. Correct it, or mark it missing "
                "with NaN."
            )
        present[chunk] = find_present_rows(block)
        # A missing category is NaN in all its one-hot columns, but counts once.
        missing = count_nans(block[:, view.starts[:-1]] if view.categories else block)
        n_missing += int(missing[present[chunk]].sum())
    if is_sparse(matrix) and not present.all():
        matrix = map_rows(matrix, _clear_absent_rows)
    return matrix, present, n_missing


def _clear_absent_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    matrix = matrix.copy()
    matrix.data[np.repeat(~find_present_rows(matrix), np.diff(matrix.indptr))] = 0
    matrix.eliminate_zeros()
    return matrix


def _make_absent_view(view: Columns, n_rows: int) -> Matrix:
    shape = (n_rows, int(view.starts[-1]))
    if view.is_sparse:
        return sparse.csr_array(shape, dtype=np.float32)
    return np.broadcast_to(np.float32(np.nan), shape)


def _format_row(row: int, index: Any) -> str:
    return f"{row} (counting from 0)" if index is None else repr(index[row : row + 1].tolist()[0])
