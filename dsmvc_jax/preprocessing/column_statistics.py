"""Per-column statistics of dense or sparse views, which skip missing values."""

import numpy as np
from jaxtyping import Float, Int

from dsmvc_jax.data.streaming import Matrix

ByColumn = Float[np.ndarray, " features"]


def get_stored_values(view: Matrix) -> np.ndarray:
    """Return a dense view itself, or the explicit entries of a sparse one."""
    return view if isinstance(view, np.ndarray) else view.data


def count_missing_values(view: Matrix) -> Int[np.ndarray, " features"]:
    """Count the NaN values of each column."""
    if isinstance(view, np.ndarray):
        return np.isnan(view).sum(axis=0)
    return np.bincount(view.indices[np.isnan(view.data)], minlength=view.shape[1])


def compute_column_range(view: Matrix) -> Float[np.ndarray, "2 features"]:
    """Return each column's minimum and maximum; NaN if all its values are missing."""
    if isinstance(view, np.ndarray):
        return np.stack([np.fmin.reduce(view), np.fmax.reduce(view)])
    has_zero = np.bincount(view.indices, minlength=view.shape[1]) < view.shape[0]
    bounds = np.where([has_zero, has_zero], 0, np.nan).astype(np.result_type(view.dtype, "f4"))
    np.fmin.at(bounds[0], view.indices, view.data)  # `nanmin` would transpose the matrix
    np.fmax.at(bounds[1], view.indices, view.data)
    return bounds


def compute_column_density(view: Matrix) -> ByColumn:
    """Return the fraction of each column's known values that are not zero."""
    missing_counts = count_missing_values(view)
    if isinstance(view, np.ndarray):
        nonzero_counts = np.count_nonzero(view, axis=0)
    else:
        nonzero_counts = np.bincount(view.indices[view.data != 0], minlength=view.shape[1])
    return (nonzero_counts - missing_counts) / np.maximum(view.shape[0] - missing_counts, 1)


def compute_column_moments(view: Matrix) -> tuple[ByColumn, ByColumn]:
    """Return each column's mean and standard deviation. A sparse view must have no NaN."""
    if not isinstance(view, np.ndarray):
        mean = view.mean(axis=0, dtype=np.float64)
        variance = view.power(2).mean(axis=0, dtype=np.float64) - mean**2
        return mean, np.sqrt(np.maximum(variance, 0))
    is_known = ~np.isnan(view)
    counts = np.maximum(is_known.sum(axis=0), 1)
    mean = np.sum(view, axis=0, where=is_known, dtype=np.float64) / counts
    return mean, np.sqrt(np.sum((view - mean) ** 2, axis=0, where=is_known) / counts)


def compute_column_quantiles(
    view: Float[np.ndarray, "rows features"], fractions: np.ndarray
) -> Float[np.ndarray, "quantiles features"]:
    """Return order statistics, rounded toward the nearer end. `np.nanquantile` loops in Python."""
    ordered = np.sort(np.ascontiguousarray(view.T), axis=1)
    last = np.sum(~np.isnan(ordered), axis=1) - 1
    positions = fractions[:, None] * last
    positions = np.where(fractions[:, None] < 0.5, np.floor(positions), np.ceil(positions))
    return ordered[np.arange(len(last)), positions.astype(int)]
