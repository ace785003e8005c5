import numpy as np
import pytest

from dsmvc_jax.preprocessing.scores import compute_cluster_means, compute_squared_distances
from dsmvc_jax.training.centroids import fit_centroids


def assign_rows(points, centroids):
    return compute_squared_distances(points, centroids).argmin(axis=1)


@pytest.mark.parametrize("seed", range(3))
def test_a_narrow_cluster_takes_no_rows_from_a_wide_one(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat([0, 1], [300, 30])
    points = rng.uniform(-1, 1, (330, 2)) * np.where(labels, 0.1, 1)[:, None]
    points[labels == 1, 0] += 1.3
    assert np.mean(assign_rows(points, compute_cluster_means(points, labels, 2)) == labels) < 0.9
    assert np.array_equal(assign_rows(points, fit_centroids(points, labels, 2)), labels)


def test_separated_clusters_keep_their_means():
    labels = np.arange(90) % 3
    points = 20 * np.eye(3)[labels] + np.random.default_rng(0).normal(size=(90, 3))
    expected = compute_cluster_means(points, labels, 3)
    np.testing.assert_allclose(fit_centroids(points, labels, 3), expected, atol=1e-6)


def test_duplicate_rows_and_an_empty_cluster_give_finite_centroids():
    points, labels = np.repeat(np.eye(2), 5, axis=0), np.repeat([0, 2], 5)
    assert np.array_equal(assign_rows(points, fit_centroids(points, labels, 3)), labels)
