import numpy as np

from dsmvc_jax.preprocessing.coreset import select_diverse_rows


def test_the_coreset_contains_most_of_a_rare_group_and_keeps_its_size():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(50_000, 20)).astype(np.float32)
    points[-50:, 0] += 10
    indices = select_diverse_rows([points], rng.random(50_000) < 0.1)
    assert np.sum(indices >= 49_950) > 30  # a uniform sample has 5
    assert 4700 < len(np.unique(indices)) == len(indices) < 5300


def test_the_coreset_grows_until_each_of_many_rare_groups_has_enough_rows():
    rng = np.random.default_rng(0)
    groups = np.r_[np.zeros(47_000, int), np.arange(1, 51).repeat(60)]
    points = (2 * rng.normal(size=(51, 20))[groups] + rng.normal(size=(50_000, 20))).astype("f4")
    indices = select_diverse_rows([points], rng.random(50_000) < 0.1)
    assert np.bincount(groups[indices], minlength=51).min() >= 45  # a uniform sample has 6
    assert np.sum(groups[indices] == 0) < 5000
