import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans

from dsmvc_jax.metrics import accuracy
from dsmvc_jax.preprocessing.k_means import run_k_means
from tests.planted import make_blobs

POINTS = np.random.default_rng(0).normal(100, size=(200, 3))


def compute_inertia(labels):
    return sum(POINTS[labels == k].var(axis=0).sum() * np.sum(labels == k) for k in set(labels))


def test_from_the_same_centers_the_labels_are_scikit_learns():
    expected = KMeans(5, init=POINTS[:5], tol=0).fit_predict(POINTS)
    assert_array_equal(run_k_means(POINTS, 5, seed=0, initial_centers=POINTS[:5]), expected)


@pytest.mark.parametrize("seed", range(3))
def test_seeding_finds_small_distant_groups(seed):
    (points,), groups = make_blobs(sizes=(300, 5, 5, 5), widths=[10], seed=seed, spread=30)
    assert accuracy(groups, run_k_means(points, 4, seed)) == 1


def test_more_restarts_never_raise_the_inertia():
    inertias = [compute_inertia(run_k_means(POINTS, 6, 0, restarts=n)) for n in (1, 3, 10)]
    assert inertias == sorted(inertias, reverse=True) and inertias[-1] < inertias[0]
