"""The principal component scores of all views, and joint embeddings computed from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

Points = Float[np.ndarray, "rows features"]

_MAX_EXACT_COLUMNS = 1024  # the exact solver's time grows with the cube of the views


class PCAScores(NamedTuple):
    """Each view's components, residual squared norm and coverage weight, for the same rows."""

    components: Sequence[Float[np.ndarray, "rows _bases _components"]]  # per view; 0 if absent
    residual: Float[np.ndarray, "views rows"]
    coverage_weights: Float[np.ndarray, "views rows"]

    @classmethod
    def concatenate(cls, parts: Sequence["PCAScores"]) -> "PCAScores":
        """Join the rows of `parts`."""
        components, residual, coverage_weights = zip(*parts, strict=True)
        by_view = [np.concatenate(view) for view in zip(*components, strict=True)]
        return cls(by_view, np.hstack(residual), np.hstack(coverage_weights))

    def take(self, rows: slice | Int[np.ndarray, " selected"]) -> "PCAScores":
        """Return the scores of the given `rows`."""
        components = [view[rows] for view in self.components]
        return PCAScores(components, self.residual[:, rows], self.coverage_weights[:, rows])


def concatenate_views(views: Sequence[Points], weights: Float[np.ndarray, "views rows"]) -> Points:
    """Join the views, so that squared distances add up by each row's fractions of `weights`."""
    factors = np.sqrt(weights / np.maximum(weights.sum(axis=0), 1e-9), dtype=np.float32)
    return np.hstack([view * factor[:, None] for view, factor in zip(views, factors, strict=True)])


def compute_principal_components(x: Points, count: int) -> Points:
    """Return the scores of the `count` leading components of `x`, in descending variance."""
    x = x - x.mean(axis=0)
    if len(x) < min(x.shape[1], _MAX_EXACT_COLUMNS):
        variance, axes = np.linalg.eigh(x @ x.T)
        return (axes * np.sqrt(variance.clip(0)))[:, : -count - 1 : -1].copy()
    return x @ find_principal_axes(x, count)


def find_principal_axes(centered: Points, count: int) -> Float[np.ndarray, "features count"]:
    """Return the `count` leading axes of `centered`, in descending variance."""
    if centered.shape[1] > _MAX_EXACT_COLUMNS:
        from sklearn.utils.extmath import randomized_svd  # prediction does not import scikit-learn

        return randomized_svd(centered, count, n_iter=4, random_state=0)[2].T
    return np.linalg.eigh(centered.T @ centered)[1][:, : -count - 1 : -1].copy()


def compute_gcca_embedding(
    views: Sequence[Points], weights: Float[np.ndarray, "views rows"], count: int
) -> Points:
    """Return the views' shared components, by ridge-regularized generalized CCA."""
    return compute_principal_components(
        concatenate_views([view @ fit_whitening(view) for view in views], weights), count
    )


def fit_whitening(view: Points) -> Float[np.ndarray, "features features"]:
    """Return a whitening matrix with a ridge of the mean variance, so weak directions stay weak."""
    variance, axes = np.linalg.eigh(view.T @ view / len(view))
    ridge = variance[variance >= 1e-6 * variance[-1]].mean() + 1e-12
    return (axes / np.sqrt(np.maximum(variance, 0) + ridge)).astype(np.float32)


def normalize_rows(x: Float[np.ndarray, "*rows features"]) -> Float[np.ndarray, "*rows features"]:
    """Scale each row to unit norm."""
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-9)


def compute_cluster_means(
    points: Float[np.ndarray, "*stack rows features"],
    labels: Int[np.ndarray, " rows"],
    n_clusters: int,
) -> Float[np.ndarray, "*stack clusters features"]:
    """Return each cluster's mean; 0 for an empty cluster."""
    members = (labels == np.arange(n_clusters)[:, None]).astype(np.float32)
    return members / np.maximum(members.sum(axis=1, keepdims=True), 1) @ points


def compute_squared_distances(points: Points, centers: Points) -> Float[np.ndarray, "rows centers"]:
    """Return the squared Euclidean distance from each point to each center."""
    norms = np.einsum("rf,rf->r", points, points)[:, None] + np.sum(centers**2, axis=1)
    return np.maximum(norms - 2 * points @ centers.T, 0)
