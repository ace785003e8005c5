"""Validates and encodes the known classes of some rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Int

from dsmvc_jax.data.categories import format_category
from dsmvc_jax.data.schema import ValidatedViews
from dsmvc_jax.data.views import find_rows, format_names
from dsmvc_jax.errors import InputError


def encode_known_labels(
    known_labels: Any, data: ValidatedViews
) -> tuple[tuple[str, ...], Int[np.ndarray, " rows"] | None]:
    """Return the classes' names and each row's class, or -1; `(), None` if no label is known.

    `known_labels` has a value per row, where None, NaN or "" is unknown. A dict or pandas series
    may list only some rows, by ID or, where the rows have no IDs, by index.

    Raises:
        InputError: If the labels cannot be matched to the rows.
    """
    if known_labels is None:
        return (), None
    import pandas as pd

    ids = pd.RangeIndex(data.n_items) if data.index is None else pd.Index(data.index)
    if isinstance(known_labels, Mapping | pd.Series):
        series = pd.Series(known_labels, dtype=object)
        # A full series is taken by position if only one side has IDs.
        is_positional = len(series) == len(ids) and (
            data.index is None or series.index.equals(pd.RangeIndex(len(ids)))
        )
        known_labels = (
            series if is_positional and not series.index.isin(ids).all() else _align(series, ids)
        )
    values = np.asarray(known_labels, object)
    if values.shape != (data.n_items,):
        raise InputError(
            f"known_labels has shape {values.shape}; give one value for each of the "
            f"{data.n_items:,} rows, with None where it is unknown, or a dict by ID."
        )
    codes, distinct = pd.factorize(values)
    texts = [format_category(value).strip() for value in distinct]
    names = tuple(sorted(set(texts) - {""}))
    return names, np.append(find_rows(names, texts), -1)[codes] if names else None


def _align(series: Any, ids: Any) -> Any:
    if series.index.equals(ids):
        return series
    series = series.dropna()
    if not series.index.is_unique:
        raise InputError(
            f"known_labels repeats the ID {format_names(series.index[series.index.duplicated()])}."
        )
    if len(series) and not series.index.isin(ids).any():
        raise InputError(
            f"known_labels shares no ID with the views: it has {format_names(series.index, 3)}, "
            f"against {format_names(ids, 3)}."
        )
    return series.reindex(ids)
