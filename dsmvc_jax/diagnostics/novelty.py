"""How far a row lies from its cluster, and how much of it was measured.

The network answers for any row, however unusual or empty. These measures flag outliers, and lower
the confidence of such rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse
from scipy.special import ndtri

from dsmvc_jax.data.streaming import Matrix, as_dense
from dsmvc_jax.preprocessing.k_means import Labels
from dsmvc_jax.preprocessing.preprocessor import MultiViewData, Preprocessor
from dsmvc_jax.preprocessing.scaling import Scaling
from dsmvc_jax.preprocessing.scores import PCAScores, compute_cluster_means

ByRow = Float[np.ndarray, " rows"]

# A score is 0 at a cluster's median distance, and 1 at its 99th percentile. Beyond the threshold,
# the confidence factor falls as a Gaussian, to 1/e at one more.
OUTLIER_THRESHOLD = 1.2
_MIN_SPREAD = 0.15  # of the median distance, since a few rows understate their spread
_MIN_FACTOR = 1e-3  # so that the most probable cluster stays the label
_MIN_NOISE_FRACTION = 0.05  # of a column's variance


class ViewProfile(NamedTuple):
    """The fitted clusters in one view. Distances are squared, over all its columns."""

    centers: Float[np.ndarray, "clusters components"]
    median: Float[np.ndarray, " clusters"]
    spread: Float[np.ndarray, " clusters"]
    separation: Float[np.ndarray, " features"]  # variance between clusters, over that within
    explained: Float[np.ndarray, ""]  # the fraction of variance that is between clusters

    def compute_distances(self, components: np.ndarray, residual: ByRow, labels: Labels) -> ByRow:
        """Return each row's squared distance from the center of its cluster."""
        offsets = components[:, 0] - self.centers[labels]
        return np.einsum("rc,rc->r", offsets, offsets) + residual

    def compute_outlier_scores(
        self, components: np.ndarray, residual: ByRow, labels: Labels
    ) -> ByRow:
        """Return those distances, relative to the cluster's median and spread."""
        distances = self.compute_distances(components, residual, labels)
        return (distances - self.median[labels]) / self.spread[labels]


class Novelty(NamedTuple):
    """Each row's outlier score, and its factor from 1, if usual and well measured, to near 0."""

    outlier_scores: ByRow
    confidence_factors: ByRow


def fit_profiles(
    preprocessor: Preprocessor,
    data: MultiViewData,
    scores: PCAScores,
    labels: Labels,
    n_clusters: int,
    is_inlier: Bool[np.ndarray, " rows"],
) -> tuple[ViewProfile, ...]:
    """Describe the clusters `labels` in each view, from the rows `is_inlier`."""
    profiles = []
    for index, transform in enumerate(preprocessor.transforms):
        mask = is_inlier & (scores.coverage_weights[index] > 0)
        rows = np.flatnonzero(mask if mask.any() else data.view_mask[index])
        components, residual, clusters = (
            scores.components[index][rows, 0],
            scores.residual[index, rows],
            labels[rows],
        )
        sizes = np.bincount(clusters, minlength=n_clusters)
        centers = compute_cluster_means(components, clusters, n_clusters)
        # As if each row had been left out of its cluster's mean, which a new row is.
        distances = np.sum((components - centers[clusters]) ** 2, axis=1) + residual
        distances = distances * (sizes / np.maximum(sizes - 1, 1))[clusters] ** 2
        pooled = _estimate_quantiles(distances)
        by_cluster = [
            _estimate_quantiles(distances[clusters == c]) if sizes[c] else pooled
            for c in range(n_clusters)
        ]
        median, tail = np.maximum(by_cluster, pooled).T
        total = np.mean(np.sum(components**2, axis=1) + residual) + 1e-12
        spread = np.maximum(tail - median, _MIN_SPREAD * median + 1e-3 * total)
        separation = _compute_separation(transform.scaling.apply(data.views[index][rows]), clusters)
        profiles.append(
            ViewProfile(
                centers, median, spread, separation, np.asarray(1 - distances.mean() / total)
            )
        )
    return tuple(profiles)


def compute_novelty(
    profiles: Sequence[ViewProfile],
    preprocessor: Preprocessor,
    data: MultiViewData,
    scores: PCAScores,
    labels: Labels,
) -> Novelty:
    """Compare each row with the profile of its cluster in `labels`."""
    weights = preprocessor.compute_sample_view_weights(data.view_mask, scores)
    weights = weights / weights.sum(axis=0)
    parts = zip(profiles, scores.components, scores.residual, strict=True)
    by_view = np.stack(
        [profile.compute_outlier_scores(x, residual, labels) for profile, x, residual in parts]
    ).clip(None, 1e3)
    excess = np.sum(by_view.clip(0) * weights, axis=0)
    usual_factors = np.exp(-((excess - OUTLIER_THRESHOLD).clip(0) ** 2))

    importance = preprocessor.view_weights / preprocessor.view_weights.max()
    total = importance @ [profile.separation.sum() for profile in profiles] + 1e-9
    observed = [
        profile.separation.sum() - _sum_missing(view[:], transform.scaling, profile.separation)
        for profile, view, transform in zip(
            profiles, data.views, preprocessor.transforms, strict=True
        )
    ]
    # Where groups are far apart, a small fraction of the columns distinguishes them.
    measured_factors = np.expm1(
        -(importance @ (scores.coverage_weights * observed)).clip(0) - 1e-9
    ) / np.expm1(-total)
    return Novelty(
        # The negative part only ranks the rows that are nearer than the median.
        (excess + np.sum(by_view * weights, axis=0).clip(None, 0)).astype(np.float32),
        np.clip(usual_factors * measured_factors, _MIN_FACTOR, 1).astype(np.float32),
    )


def _estimate_quantiles(distances: ByRow) -> Float[np.ndarray, " 2"]:
    """The median, and the 99th percentile as extrapolated from the 95th of the inliers.

    The cube root of a chi-squared variable is nearly normal (Wilson and Hilferty). Inliers are
    found by extrapolating from the 75th percentile, which tolerates a fifth of outliers.
    """
    roots = np.cbrt(distances)

    def extrapolate(values: ByRow, quantile: float) -> Float[np.ndarray, " 2"]:
        median, upper = np.quantile(values, [0.5, quantile])
        return np.array([median, median + (upper - median) * ndtri(0.99) / ndtri(quantile)])

    return extrapolate(roots[roots <= extrapolate(roots, 0.75)[1]], 0.95) ** 3


def _sum_missing(view: Matrix, scaling: Scaling, separation: np.ndarray) -> ByRow:
    """The separation in each row's missing and sentinel values."""
    view = scaling.sentinels.mask(view)
    if isinstance(view, np.ndarray):
        is_missing = np.isnan(view)
        return is_missing @ separation if is_missing.any() else np.zeros(len(view))
    return (
        sparse.csr_array((np.isnan(view.data), view.indices, view.indptr), view.shape) @ separation
    )


def _compute_separation(x: Matrix, labels: Labels) -> Float[np.ndarray, " features"]:
    x = np.nan_to_num(x) if isinstance(x, np.ndarray) else x
    labels = np.unique(labels, return_inverse=True)[1]
    sizes, n_rows = np.bincount(labels), len(labels)
    members = sparse.csr_array((np.ones(n_rows, np.float32), (labels, np.arange(n_rows))))
    sums, mean = members @ x, x.mean(axis=0, dtype=float)
    between = as_dense((1 / sizes) @ (sums * sums)) / n_rows - mean**2
    explained = between / ((x * x).mean(axis=0, dtype=float) - mean**2 + 1e-12)
    chance = (len(sizes) - 1) / n_rows
    ratio = (explained - chance).clip(0, 1) / (1 - explained.clip(0, 1) + _MIN_NOISE_FRACTION)
    return ratio.astype(np.float32)
