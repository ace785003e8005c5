"""Candidate partitions, each of its own random subsample of the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy import sparse

from dsmvc_jax.clustering.config import CONFIG
from dsmvc_jax.clustering.dendrogram import (
    build_dendrogram,
    cut_dendrogram,
    find_microclusters,
    order_splits,
)
from dsmvc_jax.clustering.eigen import Eigensolver
from dsmvc_jax.clustering.features import Embedding, Graphs
from dsmvc_jax.clustering.graph import Graph, count_neighbor_labels
from dsmvc_jax.clustering.score import compute_cut_statistics, compute_gap
from dsmvc_jax.preprocessing.k_means import Labels, run_k_means
from dsmvc_jax.preprocessing.scores import normalize_rows
from dsmvc_jax.runtime.threads import map_in_threads

_EIGENVECTOR_TOLERANCE = 2e-3  # the vectors only guide k-means
_RESTARTS, _VIEW_RESTARTS = 4, 2


class Partition(NamedTuple):
    """Labels, with the microclusters and the graph from which a dendrogram around them is built."""

    labels: Labels
    microclusters: Labels
    embedding: Embedding


def make_partitions(
    graphs: Graphs, latents: Embedding, shared: Embedding, n_clusters: int, seed: int
) -> list[Partition]:
    """Run three algorithms on each of three embeddings."""
    features = graphs.features
    magnitudes = features.magnitude_embedding
    count = max(CONFIG.microclusters_per_cluster * n_clusters, CONFIG.min_microclusters)

    def partition_embedding(index: int) -> list[Partition]:
        points, graph = (latents, shared, magnitudes)[index]
        rng = np.random.default_rng([seed, index])
        # The direction graphs would hide groups that differ only in magnitude.
        linkage_graph = graph + graphs.fused * (0.1 if points is magnitudes.points else 1)
        microclusters = find_microclusters(points, count, n_clusters, int(rng.integers(2**31)))

        def merge_microclusters(rows: np.ndarray) -> Labels:
            tree = build_dendrogram(linkage_graph[rows][:, rows], points[rows], microclusters[rows])
            return cut_dendrogram(
                tree, order_splits(tree, features.unsmoothed[rows], n_clusters - 1)
            )

        partitions = (
            _run_on_subsample(
                lambda rows: run_spectral_clustering(graph[rows][:, rows], n_clusters),
                graph,
                n_clusters,
                rng,
            ),
            _run_on_subsample(merge_microclusters, graph, n_clusters, rng),
            run_k_means(
                points, n_clusters, int(rng.integers(2**31)), _RESTARTS, CONFIG.subsample_fraction
            ),
        )
        return [
            Partition(labels, microclusters, Embedding(points, linkage_graph))
            for labels in partitions
        ]

    return [
        partition for group in map_in_threads(partition_embedding, range(3)) for partition in group
    ]


def partition_best_view(graphs: Graphs, n_clusters: int, seed: int) -> Labels:
    """Run k-means on each view alone, and return the labels with the cleanest gaps in their view.

    A joint embedding can hide groups that only one view has.
    """
    features = graphs.features

    def partition_view(index: int) -> tuple[float, Labels]:
        points, graph = features.half_whitened[index], graphs.direction_graphs[index]
        labels = run_k_means(points, n_clusters, seed, _VIEW_RESTARTS, CONFIG.subsample_fraction)
        row_counts = np.bincount(labels, features.row_masses)
        gap = compute_gap(*compute_cut_statistics(graph, labels), row_counts)
        return features.view_weights[index] * gap, labels

    by_view = map_in_threads(partition_view, range(len(features.view_weights)))
    return max(by_view, key=lambda pair: pair[0])[1]


def run_spectral_clustering(graph: Graph, n_clusters: int) -> Labels:
    """Cluster a symmetric graph's eigenvectors, starting from a pivoted QR (Damle et al., 2019)."""
    scale = sparse.diags_array((graph.sum(axis=1) + CONFIG.spectral_regularization) ** -0.5)
    solver = Eigensolver(n_clusters, seed=0, tolerance=_EIGENVECTOR_TOLERANCE)
    vectors = solver.solve(Graph(scale @ graph @ scale, dtype=np.float32))
    pivots = scipy.linalg.qr(vectors.T, pivoting=True, mode="r")[1][:n_clusters]
    left, _, right = np.linalg.svd(vectors[pivots].T)
    return run_k_means(normalize_rows(vectors), n_clusters, 0, initial_centers=(left @ right).T)


def _run_on_subsample(
    cluster: Callable[[np.ndarray], Labels], graph: Graph, n_clusters: int, rng: np.random.Generator
) -> Labels:
    """Cluster a subsample, and give each other row its sampled neighbors' most frequent label."""
    row_count = graph.shape[0]
    size = max(round(CONFIG.subsample_fraction * row_count), 2 * n_clusters)
    rows, labels = np.sort(rng.permutation(row_count)[:size]), np.full(row_count, n_clusters)
    labels[rows] = cluster(rows)
    votes = count_neighbor_labels(graph, labels, n_clusters + 1)[:, :-1]
    return np.where(labels < n_clusters, labels, votes.argmax(axis=1))
