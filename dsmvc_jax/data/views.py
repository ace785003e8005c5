"""The View type and operations on it. A row of NaN marks an absent item."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from dsmvc_jax.data.streaming import AnyMatrix, LazyMatrix, Matrix, is_large, map_rows, stack_rows
from dsmvc_jax.errors import InputError

ViewMask = Bool[np.ndarray, "views rows"]


@dataclass(frozen=True, eq=False)
class View:
    """A matrix with a row per item.

    Attributes:
        values: The matrix. If it is sparse, an absent item is a row that stores only NaN.
        columns: The column names, if any.
    """

    values: AnyMatrix
    columns: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.values.ndim != 2:
            raise InputError(f"A view is a 2-D matrix, but this has shape {self.values.shape}.")
        if self.columns is not None and len(self.columns) != self.shape[1]:
            raise InputError(f"A view of {self.shape[1]} columns has {len(self.columns)} names.")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.values.shape[0], self.values.shape[1]


def count_nans(matrix: Matrix) -> Int[np.ndarray, " rows"]:
    """Count the NaN values in each row."""
    if isinstance(matrix, np.ndarray):
        return np.isnan(matrix).sum(axis=1)
    return np.diff(np.searchsorted(np.flatnonzero(np.isnan(matrix.data)), matrix.indptr))


def find_present_rows(matrix: Matrix) -> Bool[np.ndarray, " rows"]:
    """Return the mask of the rows that are not absent."""
    stored = matrix.shape[1] if isinstance(matrix, np.ndarray) else np.diff(matrix.indptr)
    return count_nans(matrix) < np.maximum(stored, 1)


def take_rows(matrix: AnyMatrix, rows: Int[np.ndarray, " rows"]) -> AnyMatrix:
    """Return `matrix[rows]`, where -1 gives an absent row. A large matrix is not copied."""
    if np.array_equal(rows, np.arange(matrix.shape[0])):
        return matrix
    if not is_large(matrix):
        return _copy_rows(matrix, rows)
    shape, size = (len(rows), matrix.shape[1]), matrix.size * len(rows) // matrix.shape[0]
    return LazyMatrix(shape, size, lambda selection: _copy_rows(matrix, rows[selection]))


def _copy_rows(matrix: AnyMatrix, rows: Int[np.ndarray, " rows"]) -> Matrix:
    selected = matrix[rows[rows >= 0]]
    if selected.shape[0] == len(rows):
        return selected
    dtype, width = np.result_type(selected.dtype, np.float32), selected.shape[1]
    if isinstance(selected, np.ndarray):
        absent = np.full((1, width), np.nan, dtype)
    else:
        absent = sparse.csr_array(([np.nan], [0], [0, 1]), shape=(1, width), dtype=dtype)
    return stack_rows([selected, absent])[np.where(rows < 0, -1, np.cumsum(rows >= 0) - 1)]


def take_items(view: Any, rows: Int[np.ndarray, " rows"], ids: Iterable[Any]) -> Any:
    """Apply `take_rows` to a View, or to a data frame, whose index becomes `ids`."""
    if isinstance(view, View):
        return View(take_rows(view.values, rows), view.columns)
    return view.reset_index(drop=True).reindex(rows).set_axis(ids)


def find_rows(known_ids: Iterable[Any], ids: Iterable[Any]) -> Int[np.ndarray, " rows"]:
    """Return the index of each of `ids` in `known_ids`, or -1."""
    row_of = {item: row for row, item in enumerate(known_ids)}
    return np.array([row_of.get(item, -1) for item in ids], int)


def take_columns(matrix: Matrix, columns: Int[np.ndarray, " columns"]) -> Matrix:
    """Return `matrix[:, columns]` of a float matrix, where -1 gives a column of NaN."""
    absent = np.flatnonzero(columns < 0)
    if not len(absent):
        return matrix[:, columns]
    if isinstance(matrix, np.ndarray):
        return np.where(columns < 0, np.nan, matrix[:, columns])
    n_rows, known = matrix.shape[0], np.flatnonzero(columns >= 0)
    selected, present = matrix[:, columns[known]].tocoo(), np.flatnonzero(find_present_rows(matrix))
    # A stored zero keeps a row of zeros from storing only NaN, which would make it absent.
    values = [selected.data, np.zeros(len(present)), np.full(n_rows * len(absent), np.nan)]
    rows = [selected.row, present, np.arange(n_rows).repeat(len(absent))]
    indices = [known[selected.col], np.full(len(present), known[0]), np.tile(absent, n_rows)]
    coordinates = np.concatenate(rows), np.concatenate(indices)
    data = np.concatenate(values, dtype=matrix.dtype)
    return sparse.csr_array((data, coordinates), shape=(n_rows, len(columns)))


def select_columns(view: View, columns: Int[np.ndarray, " columns"]) -> View:
    """Return the View of these column indices. A large matrix is not copied."""

    def select(block: Matrix) -> Any:
        if isinstance(block, np.ndarray) or not np.isnan(block.data).any():
            return block[:, columns]
        # An absent sparse row is stored as one NaN, which may not be in `columns`.
        rows = np.where(find_present_rows(block), np.arange(block.shape[0]), -1)
        return _copy_rows(block[:, columns], rows)

    names = view.columns and tuple(view.columns[index] for index in columns)
    return View(map_rows(view.values, select), names)


def find_linked_groups(present: ViewMask) -> list[list[int]]:
    """Group the view indices into components that share no item with each other."""
    packed = np.packbits(present, axis=1)
    overlaps = [(mask & packed).any(axis=1) for mask in packed]
    n_groups, group_of = sparse.csgraph.connected_components(np.array(overlaps))
    return [np.flatnonzero(group_of == group).tolist() for group in range(n_groups)]


def find_first_infinity(matrix: Matrix) -> tuple[int, int] | None:
    """Return the row and column of the first infinite value, or None."""
    infinite = np.isinf(matrix if isinstance(matrix, np.ndarray) else matrix.data)
    if not infinite.any():
        return None
    offset = int(infinite.argmax())
    if isinstance(matrix, np.ndarray):
        return divmod(offset, matrix.shape[1])
    row = np.searchsorted(matrix.indptr, offset, side="right") - 1
    return int(row), int(matrix.indices[offset])


def format_names(names: Iterable[Any], max_count: int = 6) -> str:
    """Quote and join the first `max_count` names, and count the rest."""
    names = list(names)
    more = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(repr(str(name)) for name in names[:max_count]) + more
