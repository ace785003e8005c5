"""Validates and encodes each item's batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from dsmvc_jax.data.categories import format_category
from dsmvc_jax.data.schema import ValidatedViews
from dsmvc_jax.data.views import find_rows
from dsmvc_jax.errors import InputError

_MAX_BATCHES = 1000


def encode_batches(
    batch: Any, data: ValidatedViews, known: Sequence[str] = ()
) -> tuple[tuple[str, ...], Int[np.ndarray, " items"]]:
    """Return the batch names, with the fitted `known` ones first, and each item's index into them.

    `batch` has a value per item. A pandas series is aligned by its index if that has the IDs.

    Raises:
        InputError: If the length is wrong, a value is missing, or there are too many batches.
    """
    import pandas as pd

    has_ids = isinstance(batch, pd.Series) and data.index is not None and batch.index.is_unique
    if has_ids and pd.Index(data.index).isin(batch.index).all():
        batch = batch.loc[data.index]
    values = np.asarray(batch, object)
    if values.shape != (data.n_items,):
        raise InputError(
            f"batch has shape {values.shape}; give one value per item: {data.n_items:,}."
        )
    codes, unique_values = pd.factorize(values)
    if (codes < 0).any():
        raise InputError(
            f"batch is missing for {np.sum(codes < 0):,} items, the first in row {codes.argmin()} "
            "(counting from 0). Assign those a separate batch, such as 'unknown'."
        )
    value_names = [format_category(value) for value in unique_values]
    names = (*known, *sorted(set(value_names) - set(known)))
    if len(names) > _MAX_BATCHES:
        raise InputError(f"batch has {len(names):,} unique values; the limit is {_MAX_BATCHES:,}.")
    return names, find_rows(names, value_names)[codes]
