import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist

from dsmvc_jax.preprocessing import scores
from tests.planted import make_table

POINTS = make_table(0)


def test_squared_distances_are_scipys():
    expected = cdist(POINTS, POINTS[:3], "sqeuclidean")
    assert_allclose(scores.compute_squared_distances(POINTS, POINTS[:3]), expected, atol=1e-9)


def test_an_empty_cluster_has_a_mean_of_zero():
    expected = [POINTS[::2].mean(axis=0), np.zeros(6), POINTS[1::2].mean(axis=0)]
    actual = scores.compute_cluster_means(POINTS, 2 * (np.arange(40) % 2), 3)
    assert_allclose(actual, expected, rtol=1e-5)


def test_each_rows_view_weights_are_normalized():
    joined = scores.concatenate_views([np.ones((2, 1))] * 2, np.array([[1.0, 2.0], [3.0, 0.0]]))
    assert_allclose(joined**2, [[0.25, 0.75], [1, 0]], rtol=1e-6)


def test_gcca_finds_the_shared_factor_whatever_the_views_units():
    rng = np.random.default_rng(0)
    factor, weights = rng.normal(size=400), np.ones((3, 1))
    views = [np.c_[factor, 2 * rng.normal(size=400)] for _ in range(3)]
    embedding = scores.compute_gcca_embedding(views, weights, 1)
    assert abs(np.corrcoef(embedding[:, 0], factor)[0, 1]) > 0.95
    rescaled = scores.compute_gcca_embedding([1000 * views[0], *views[1:]], weights, 1)
    assert_allclose(pdist(rescaled), pdist(embedding), atol=1e-4)
