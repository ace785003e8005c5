import numpy as np
import pytest

from dsmvc_jax.clustering.initial_clusters import run_average_linkage
from dsmvc_jax.metrics import accuracy


@pytest.mark.parametrize("seed", range(3))
def test_a_large_group_stays_whole_beside_small_ones(seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat([0, 1, 2], [600, 10, 10]))
    centers = np.array([[0, 0], [5, 0], [5, 4]])
    points = centers[labels] + rng.uniform(-1, 1, (620, 2)) * np.where(labels, 0.1, 2)[:, None]
    assert accuracy(labels, run_average_linkage(points, 3, seed)) == 1


def test_each_row_is_a_cluster_if_there_are_no_more_rows_than_clusters():
    assert sorted(run_average_linkage(np.eye(4), 4, seed=0)) == [0, 1, 2, 3]
