"""Finds the rows that are duplicates in every view."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from scipy import sparse

from dsmvc_jax.data.streaming import AnyMatrix

_BLOCKS = 8
# If chance alone makes more than this fraction of rows equal, equal rows are not deduplicated.
_MAX_CHANCE_FRACTION = 0.01
_MIN_DISTINCT = 10


def find_distinct_rows(
    views: Sequence[AnyMatrix], min_count: int
) -> tuple[Int[np.ndarray, " distinct"], Int[np.ndarray, " rows"]]:
    """Return the first row of each set of duplicates, and every row's index among those.

    All rows are kept if fewer than `min_count` would remain, or if equal rows are expected by
    chance, as in a short survey, where their frequencies carry the cluster structure.
    """
    rng = np.random.default_rng(0)
    hashes = np.hstack([_hash_blocks(view, rng) for view in views])
    _, firsts, indices = np.unique(hashes.sum(axis=1), return_index=True, return_inverse=True)
    by_chance = len(np.unique(rng.permuted(hashes, axis=0).sum(axis=1)))
    all_rows = np.arange(len(hashes))
    are_collisions_expected = by_chance < (1 - _MAX_CHANCE_FRACTION) * len(all_rows)
    if are_collisions_expected or len(firsts) < max(min_count, _MIN_DISTINCT):
        return all_rows, all_rows
    return np.sort(firsts), np.argsort(np.argsort(firsts))[indices]


def _hash_blocks(view: AnyMatrix, rng: np.random.Generator) -> np.ndarray:
    """Hash each row and block of columns. Integer sums are exact, in any order."""
    x, width = view[:], view.shape[1]
    factors = np.atleast_1d(2 * rng.integers(2**63, size=width, dtype=np.uint64) + 1)
    values = x if isinstance(x, np.ndarray) else x.data
    bits = values.view(f"u{values.itemsize}").astype(np.uint64)
    bits ^= bits >> np.uint64(8 * values.itemsize // 2)  # whole numbers differ only in high bits
    if isinstance(x, np.ndarray):
        return np.column_stack([bits[:, i::_BLOCKS] @ factors[i::_BLOCKS] for i in range(_BLOCKS)])
    columns = np.arange(width)
    block_factors = sparse.csr_array((factors, (columns, columns % _BLOCKS)), (width, _BLOCKS))
    return (sparse.csr_array((bits, x.indices, x.indptr), x.shape) @ block_factors).toarray()
