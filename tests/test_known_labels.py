"""A few known labels guide a fit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dsmvc_jax import DSMVC
from dsmvc_jax.errors import InputError
from dsmvc_jax.metrics import accuracy
from tests.planted import make_blobs

VIEWS, GROUPS = make_blobs(spread=1)
NAMES = np.array(["oak", "ash", "elm", "yew"])


def select_labels(names, count, classes):
    return {int(row): name for name in classes for row in np.flatnonzero(names == name)[:count]}


def get_names(model):
    return np.array(model.cluster_names_)[model.labels_]


@pytest.mark.parametrize("n_clusters", [4, "auto"])
def test_one_label_a_class_names_the_clusters_and_an_unlabelled_group_is_found(n_clusters):
    known = select_labels(NAMES[GROUPS], 1, NAMES[:3])
    model = DSMVC(n_clusters, random_state=0).fit(VIEWS, known_labels=known)
    assert (model.n_clusters_, accuracy(GROUPS, model.labels_)) == (4, 1)
    assert_array_equal(get_names(model)[GROUPS < 3], NAMES[GROUPS[GROUPS < 3]])
    assert "guided by 3 known labels" in str(model.verdict_)


def test_labels_choose_between_two_groupings_and_known_rows_keep_their_class():
    names = np.where(np.isin(GROUPS, [0, 3]), "odd", "even")
    known = {row: names[row] for row in range(24)} | {599: {"odd": "even"}.get(names[599], "odd")}
    model = DSMVC(2, random_state=0).fit(VIEWS, known_labels=known)
    assert get_names(model)[list(known)].tolist() == list(known.values())
    assert np.mean(get_names(model) == names) > 0.99


def test_more_classes_than_clusters_are_refused():
    with pytest.raises(InputError, match="4 classes, but at most 3"):
        DSMVC(3).fit(VIEWS, known_labels=select_labels(NAMES[GROUPS], 1, NAMES))
