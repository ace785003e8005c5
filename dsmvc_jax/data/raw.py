"""Converts the supported input types to one representation, and aligns their rows."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from dsmvc_jax.data.frames import as_sparse, expand_lists
from dsmvc_jax.data.ids import is_row_numbering
from dsmvc_jax.data.join import IN_PYTHON, RowIds, join
from dsmvc_jax.data.limits import check_size
from dsmvc_jax.data.modalities import select_views
from dsmvc_jax.data.streaming import Matrix, as_matrix, map_rows
from dsmvc_jax.data.views import View, take_items
from dsmvc_jax.errors import InputError


@dataclass(frozen=True, eq=False)
class RawView:
    """One view before encoding: a View of numbers, a data frame, or None if it is absent."""

    name: str | None
    data: Any
    columns: tuple[str, ...] | None = None
    index: Any = None


def as_raw_views(views: Any, fitted_widths: Mapping[str, int] | None = None) -> list[RawView]:
    """Convert one view, a list or dict of views, or an AnnData or MuData object to raw views.

    `fitted_widths` has the view widths, by name, of the model that the input is for.

    Raises:
        InputError: If a view is empty, too large, or not a 2-D matrix of real numbers.
    """
    if hasattr(views, "obs_names"):
        selected = select_views(views, fitted_widths=fitted_widths)
        raw_views = as_raw_views([selected["X"]] if list(selected) == ["X"] else selected)
        return [replace(view, index=views.obs_names) for view in raw_views]
    if isinstance(views, Mapping):
        pairs: list[tuple[str | None, Any]] = [(str(name), view) for name, view in views.items()]
    elif isinstance(views, list | tuple) and not (views and all(map(_is_row, views))):
        pairs = [(None, view) for view in views]
    else:
        pairs = [(None, views)]
    if all(view is None for _, view in pairs):
        raise InputError("No view was given. Pass a list or dict with a 2-D array for each.")
    check_size(n_views=len(pairs), location="The input")
    return [
        _as_raw_view(name, view, f"View {name or get_default_name(position)!r}")
        for position, (name, view) in enumerate(pairs)
    ]


def get_default_name(position: int) -> str:
    """Return the name of an unnamed view."""
    return f"view{position}"


def align_rows(views: Mapping[str, RawView]) -> tuple[dict[str, RawView], Any]:
    """Return the views with the same item in each row, and the items' index if there is one."""
    row_ids = [_get_row_ids(name, view) for name, view in views.items()]
    index, rows, _ = join(row_ids, IN_PYTHON)
    if index is None:  # AnnData's automatic names are kept as the index
        index = next((ids.ids for ids in row_ids if ids.numbering == "saved"), None)
    if not isinstance(index, list):
        return dict(views), index
    first, *others = (view_ids.ids for view_ids in row_ids)
    index = first.append(others).unique()
    aligned = {
        name: replace(view, data=take_items(view.data, view_rows, index))
        for (name, view), view_rows in zip(views.items(), rows, strict=True)
    }
    return aligned, index


def _get_row_ids(name: str, view: RawView) -> RowIds:
    row_ids = RowIds(f"view {name!r}", view.data.shape[0], view.index)
    if view.index is None or view.index.name is not None:
        return row_ids
    if _is_default(view.index):
        return replace(row_ids, numbering="default")
    return replace(row_ids, numbering="saved") if is_row_numbering(view.index, [0]) else row_ids


def _is_default(index: Any) -> bool:
    """Return whether `index` is the 0, 1, 2, ... that pandas assigns to an unnamed axis."""
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _is_row(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return not any(isinstance(v, Sequence | np.ndarray) and np.ndim(v) for v in value)
    return np.isscalar(value) or (getattr(value, "ndim", 2) < 2 and not hasattr(value, "to_frame"))


def _as_raw_view(name: str | None, view: Any, location: str) -> RawView:
    if view is None:
        return RawView(name, None)
    index = None
    if hasattr(view, "obs_names"):
        index = view.obs_names
        view = View(_validate_matrix(view.X, location), tuple(view.var_names))
    elif hasattr(view, "to_pandas"):
        view = view.to_pandas()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(view, pandas.DataFrame | pandas.Series):
        view = expand_lists(pandas.DataFrame(view), location)
        index = view.index
        columns = None if _is_default(view.columns) else tuple(map(str, view.columns))
        if (matrix := as_sparse(view, location)) is not None:
            view = View(matrix, columns)
    else:
        values, columns = (view.values, view.columns) if isinstance(view, View) else (view, None)
        matrix = _validate_matrix(values, location)
        if matrix[:1].dtype.kind in "OUS":
            import pandas as pd

            view = pd.DataFrame(matrix[:], columns=columns).infer_objects()
        else:
            view = View(matrix, columns)
    if 0 in view.shape:
        raise InputError(f"{location} is empty: its shape is {view.shape}.")
    check_size(n_columns=view.shape[1], n_rows=view.shape[0], location=location)
    return RawView(name, view, columns, index)


def _validate_matrix(values: Any, location: str) -> Any:
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    if sparse.issparse(values):  # its conversion takes memory for every row
        check_size(n_columns=values.shape[-1], n_rows=values.shape[0], location=location)
    try:
        matrix = as_matrix(values)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{location} is not a matrix: its rows differ in length.") from error
    if matrix.ndim != 2:
        actual = f"has shape {matrix.shape}" if matrix.ndim else f"is a {type(values).__name__}"
        raise InputError(
            f"{location} {actual}, but a view is a 2-D array with a row per item, and several "
            "views are a list or dict of those. dsmvc_jax.io.read_views reads them from files."
        )
    if (dtype := matrix[:1].dtype).kind in "cmM" or dtype.names:
        raise InputError(f"{location} holds {dtype}, but needs real numbers.")
    return map_rows(matrix, _as_canonical)


def _as_canonical(matrix: Matrix) -> Matrix:
    if isinstance(matrix, sparse.csr_array) and not matrix.has_canonical_format:
        matrix = matrix.copy()  # SciPy would later sort the caller's arrays in place
        matrix.sum_duplicates()
    return matrix
