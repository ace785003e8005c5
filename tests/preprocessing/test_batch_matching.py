import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from dsmvc_jax.errors import InputError
from dsmvc_jax.preprocessing.batch_matching import align_batches, match_to_centers

CENTERS = np.array([[0.0, 0, 0], [30, 0, 0], [0, 20, 0]])
OFFSET = np.array([25.0, -40, 30])


def draw_rows(sizes, seed):
    groups = np.repeat(np.arange(3), sizes)
    return np.random.default_rng(seed).normal(CENTERS[groups]), groups


def align(first, second, **options):
    points, batch = np.vstack([first, second]), np.repeat([0, 1], [len(first), len(second)])
    return align_batches(points, batch, points.__getitem__, "ab", **options)


def test_the_offset_between_batches_of_opposite_composition_is_removed():
    first, second = draw_rows([100, 30, 30], 0)[0], draw_rows([30, 30, 100], 1)[0]
    expected = pdist(np.vstack([first, second]))
    assert_allclose(pdist(align(first, second + OFFSET)), expected, atol=0.5)


def test_batches_without_a_common_group_are_aligned_by_their_means_only_on_request():
    first, second = draw_rows([80, 0, 0], 0)[0], draw_rows([0, 80, 0], 1)[0]
    with pytest.raises(InputError, match="shares no group"):
        align(first, second)
    means = align(first, second, batches_match=True).reshape(2, 80, -1).mean(axis=1)
    assert_allclose(means[0], means[1], atol=1e-4)


@pytest.mark.parametrize(("sizes", "offset"), [([80, 10, 10], OFFSET), ([0, 50, 0], 0)])
def test_a_new_batch_gets_the_smallest_offset_that_matches_the_centers(sizes, offset):
    points, groups = draw_rows(sizes, 0)
    assert_array_equal(match_to_centers(points + offset, np.ones(points.shape), CENTERS), groups)
