import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist

from dsmvc_jax.clustering import features
from dsmvc_jax.clustering.config import CONFIG
from dsmvc_jax.clustering.graph import search_neighbors
from tests.planted import make_blobs
from tests.preprocessing.cases import preprocess_views, score_k_means

VIEWS, GROUPS = make_blobs(sizes=(30,) * 3, widths=(8, 6))
WEIGHTS = np.array([0.75, 0.25])


def make_features(view_mask=None):
    preprocessor, _, _, scores = preprocess_views(VIEWS, view_mask=view_mask)
    return features.build_features(preprocessor, scores, WEIGHTS, neighbor_count=15)


@pytest.fixture(scope="module")
def built():
    return make_features()


@pytest.mark.parametrize(
    ("row_count", "n_clusters", "expected"),
    [(400, 10, 20), (400, 2, 30), (400, 100, 8), (200, None, 10), (9000, None, 12), (12, 2, 3)],
)
def test_the_degree_is_half_a_cluster_within_bounds(row_count, n_clusters, expected):
    assert features.choose_neighbor_count(row_count, n_clusters) == expected


def test_squared_distances_add_up_by_the_view_weights(built):
    expected = WEIGHTS @ [pdist(view, "sqeuclidean") for view in built.whitened]
    assert_allclose(pdist(built.concatenate(built.whitened), "sqeuclidean"), expected, rtol=1e-4)


def test_the_fused_graph_is_the_weighted_mean_of_direction_and_magnitude_graphs(built):
    graphs = features.build_graphs(built, 3)
    direction, magnitude = (
        np.tensordot(WEIGHTS, [graph.toarray() for graph in by_view], 1)
        for by_view in (graphs.direction_graphs, built.magnitude_graphs)
    )
    weight = CONFIG.secondary_graph_weight
    expected = (direction + weight * magnitude) / (1 + weight)
    assert_allclose(graphs.fused.toarray(), (expected + expected.T) / 2, atol=1e-6)
    assert graphs.direction_graphs[0].nnz == 15 * len(GROUPS)


def test_an_absent_row_is_the_weighted_mean_of_its_neighbors_in_the_other_view():
    view_mask = np.ones((2, len(GROUPS)), bool)
    view_mask[1, :9] = False
    incomplete = make_features(view_mask)
    graph, view = incomplete.magnitude_graphs[0].toarray(), incomplete.half_whitened[1]
    weights = (graph + graph.T)[:9, 9:]
    assert_allclose(view[:9], weights / weights.sum(axis=1, keepdims=True) @ view[9:], atol=1e-5)


def test_row_masses_follow_the_distances_to_three_neighbors_and_duplicates_have_none():
    points = 100 * np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    points[:4] = points[0]
    radii = np.sort(cdist(points, points, "sqeuclidean"), axis=1)[:, :4].sum(axis=1)
    masses = features._compute_row_masses((search_neighbors(points, 5),), np.ones(1))
    assert_allclose(masses, np.minimum(radii / np.median(radii), 1) ** 2, atol=1e-3)


def test_the_shared_embedding_has_unit_rows_and_separates_the_groups(built):
    points, graph = features.build_shared_embedding(features.build_graphs(built, 3), 3)
    assert_allclose(np.linalg.norm(points, axis=1), 1, rtol=1e-5)
    assert points.shape[1] == 5 and score_k_means(points, GROUPS) == 1
    assert_allclose(graph.toarray(), graph.T.toarray())
