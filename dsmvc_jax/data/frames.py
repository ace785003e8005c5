"""Converts data frames whose columns are sparse or hold lists of numbers."""

from typing import Any

import numpy as np
from scipy import sparse

from dsmvc_jax.errors import InputError


def as_sparse(frame: Any, location: str) -> sparse.csr_array | None:
    """Convert a data frame to a CSR matrix, if all its columns are sparse with implicit zeros.

    pandas 3 gives the columns of a SciPy matrix the fill value NaN, so the stored values decide
    whether NaN means zero.

    Raises:
        InputError: If the implicit entries may be either zeros or missing values.
    """
    import pandas as pd

    dtypes = set(frame.dtypes)
    if not dtypes or not all(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        return None
    fills = pd.Series([dtype.fill_value for dtype in dtypes], dtype=object)
    if not (fills.isna() | (fills == 0)).all():
        return None
    columns = [column.array for _, column in frame.items()]
    values = np.concatenate([column.sp_values for column in columns])
    if fills.isna().any() and len(values) < frame.size:
        if (values == 0).any():
            return None  # zeros are stored, so what is not stored is missing
        if 2 * len(values) > frame.size and (values % 1 > 0).any():
            raise InputError(
                f"{location} is a sparse data frame whose unstored entries may be zeros or "
                "missing. Pass frame.fillna(0) for zeros, or frame.sparse.to_dense() for missing."
            )
    rows = np.concatenate([column.sp_index.to_int_index().indices for column in columns])
    starts = np.cumsum([0, *(column.npoints for column in columns)])
    return sparse.csc_array((values, rows, starts), frame.shape).tocsr()


def contains_lists(column: Any) -> bool:
    """Return whether the first non-missing value of a pandas column is a list or array."""
    first_known = column.iloc[column.notna().argmax()] if len(column) else None
    return isinstance(first_known, list | np.ndarray)


def expand_lists(frame: Any, location: str) -> Any:
    """Replace each column `z` of numeric lists by the columns `z[0]`, `z[1]`, ...

    Raises:
        InputError: If the lists are not numeric, or differ in length.
    """
    import pandas as pd

    objects = [position for position, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]
    blocks, start = [], 0
    for position in objects:
        if contains_lists(column := frame.iloc[:, position]):
            blocks += [frame.iloc[:, start:position], _expand_column(column, location)]
            start = position + 1
    return pd.concat([*blocks, frame.iloc[:, start:]], axis=1) if blocks else frame


def _expand_column(column: Any, location: str) -> Any:
    import pandas as pd

    is_known = column.notna().to_numpy()
    try:
        known = np.array(column[is_known].tolist(), float).reshape(is_known.sum(), -1)
    except (ValueError, TypeError):
        raise InputError(
            f"{location}, column {column.name!r} holds lists that are not numbers, or differ in "
            "length. Leave the column out."
        ) from None
    values = np.full((len(column), known.shape[1]), np.nan)
    values[is_known] = known
    names = [f"{column.name}[{position}]" for position in range(values.shape[1])]
    return pd.DataFrame(values, column.index, names)
