import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsmvc_jax.metrics import accuracy, purity, score


def test_accuracy_matches_one_to_one_and_purity_does_not():
    classes, clusters = list("aaaabb"), [0, 0, 1, 1, 1, 2]
    assert accuracy(classes, clusters) == 3 / 6
    assert purity(classes, clusters) == 5 / 6


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=2), st.permutations(range(4))
)
def test_scores_ignore_cluster_numbering(pairs, renumbering):
    classes, clusters = np.array(pairs).T
    scores = score(classes, clusters)
    assert score(classes, np.array(renumbering)[clusters]) == pytest.approx(scores)
    assert scores["acc"] <= scores["purity"] <= 100
