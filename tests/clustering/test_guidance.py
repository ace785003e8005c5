import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from dsmvc_jax.clustering import guidance
from dsmvc_jax.clustering.hierarchy import Consensus
from tests.clustering.test_features import GROUPS, VIEWS, make_features

FIRST_ROWS = np.unique(GROUPS, return_index=True)[1]


@pytest.fixture(scope="module")
def features():
    return make_features()


def compute_probabilities(features, labels, known, is_fixed):
    """`labels` are the unsupervised clusters, and `known` maps a row to its class."""
    classes = np.full(len(labels), -1)
    classes[list(known)] = list(known.values())
    consensus = Consensus(labels, features.magnitude_embedding, None)
    votes = np.eye(labels.max() + 1)[labels]
    return guidance.compute_guided_probabilities(features, consensus, votes, classes, is_fixed)


def test_the_ridge_classifier_is_scikit_learns():
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(40, 5)), np.eye(3)[rng.integers(3, size=40)]
    weights = np.append(rng.uniform(0.5, 2, 30), np.zeros(10))
    ridge = Ridge(guidance._RIDGE * np.sum(weights @ points**2) / 5, fit_intercept=False)
    expected = ridge.fit(points, targets - targets[:30].mean(axis=0), weights).predict(points)
    assert_allclose(guidance._predict_by_ridge(points, targets, weights), expected, atol=1e-6)


@pytest.mark.parametrize("is_fixed", [False, True])
def test_labelled_groups_take_their_classes_and_an_unlabelled_group_comes_last(features, is_fixed):
    known = {FIRST_ROWS[2]: 0, FIRST_ROWS[0]: 1}
    probabilities = compute_probabilities(features, GROUPS, known, is_fixed)
    assert_array_equal(probabilities.argmax(axis=1), np.array([1, 2, 0])[GROUPS])
    assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize(("is_fixed", "expected"), [(False, 3), (True, 4)])
def test_a_cluster_without_a_dip_is_kept_only_if_the_number_is_fixed(features, is_fixed, expected):
    column, threshold = VIEWS[0][:, 0], np.median(VIEWS[0][GROUPS == 0, 0])
    labels = np.where((GROUPS == 0) & (column > threshold), 3, GROUPS)
    known = {np.argmax(labels == cluster): cluster for cluster in range(3)}
    assert compute_probabilities(features, labels, known, is_fixed).shape[1] == expected


def test_a_known_row_keeps_its_class_against_its_neighbors(features):
    known = dict(enumerate(GROUPS[:30])) | {89: (GROUPS[89] + 1) % 3}
    probabilities = compute_probabilities(features, GROUPS, known, is_fixed=True)
    assert_array_equal(probabilities[list(known)], np.eye(3)[list(known.values())])
    assert_array_equal(probabilities[:89].argmax(axis=1), GROUPS[:89])
