"""Measures of how well batches mix in the space of the map."""

import numpy as np
from jaxtyping import Float, Int

from dsmvc_jax.clustering.nearest import find_nearest_neighbors

_NEIGHBOURS = 15
_DOMINANT_FRACTION = 0.95


def compute_batch_mixing(
    points: Float[np.ndarray, "rows dimensions"], batches: Int[np.ndarray, " rows"]
) -> float | None:
    """Compute the fraction of neighbours from another batch, relative to random neighbours.

    It is about 1 if batches mix freely, 0 if they are separate, and None for a single batch.
    """
    sizes, n_rows = np.bincount(batches), len(batches)
    if sizes.max() == n_rows:
        return None
    _, neighbours = find_nearest_neighbors(points, min(_NEIGHBOURS, max(n_rows // 10, 1)))
    expected = np.mean((n_rows - sizes[batches]) / (n_rows - 1))
    return float(np.mean(batches[neighbours] != batches[:, None]) / expected)


def find_single_batch_clusters(counts: Int[np.ndarray, "clusters batches"]) -> list[int]:
    """Return the clusters of `counts` that one batch dominates, unless it dominates the data."""
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    is_minor_batch = counts.sum(axis=0) / counts.sum() < 0.8
    return np.flatnonzero(((fractions >= _DOMINANT_FRACTION) & is_minor_batch).any(axis=1)).tolist()
