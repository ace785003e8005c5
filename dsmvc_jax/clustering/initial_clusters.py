"""The clusters that Eq 8 starts from, in the `paper` recipe."""

import numpy as np

from dsmvc_jax.clustering.config import CONFIG
from dsmvc_jax.clustering.consensus import build_refinement_graph, compute_consensus, refine_labels
from dsmvc_jax.clustering.features import Embedding, Graphs, build_embedding
from dsmvc_jax.clustering.graph import smooth_features
from dsmvc_jax.clustering.partitions import run_spectral_clustering
from dsmvc_jax.clustering.score import score_partition
from dsmvc_jax.preprocessing.k_means import Labels, run_k_means
from dsmvc_jax.preprocessing.scores import Points, compute_cluster_means, compute_squared_distances

_MAX_RESTARTS, _MAX_TOTAL_CENTERS = 20, 200
_LINKAGE_RUNS = 6
_MAX_LINKAGE_ROWS = 2000  # its memory is quadratic


def find_initial_clusters(
    graphs: Graphs, shared: Embedding, latents: Points, n_clusters: int, seed: int
) -> Labels:
    """Take a consensus of k-means and average linkage on the smoothed latents, and refine it.

    The k-means run with the least inertia often splits a wide group and merges two tight ones, and
    all k-means runs favor equal sizes. So the score on the views' graphs weights the candidates.
    """
    count, is_present = graphs.neighbor_count, np.ones(len(latents), bool)
    smoothed = smooth_features(build_embedding(latents, count).graph, latents, is_present)
    points, graph = build_embedding(smoothed, count)

    restart_count = np.clip(_MAX_TOTAL_CENTERS // n_clusters, 1, _MAX_RESTARTS)
    seeds = np.random.default_rng(seed).integers(2**31, size=restart_count)
    centers = compute_cluster_means(points, run_spectral_clustering(graph, n_clusters), n_clusters)
    candidates = [
        *(run_k_means(points, n_clusters, restart) for restart in seeds),
        run_k_means(points, n_clusters, seed, initial_centers=centers),
        *(run_average_linkage(points, n_clusters, restart) for restart in seeds[:_LINKAGE_RUNS]),
    ]
    scores = np.array([score_partition(graphs, shared.graph, labels) for labels in candidates])
    labels = compute_consensus(candidates, scores, n_clusters)
    graph += build_refinement_graph(graphs, shared.graph, labels)
    return refine_labels(graph, labels, n_clusters, seed)


def run_average_linkage(points: Points, n_clusters: int, seed: int) -> Labels:
    """Cluster a random subsample by average linkage, and assign each row to the nearest mean.

    Args:
        points: The rows, of which there are at least `n_clusters`.
        n_clusters: The number of clusters.
        seed: Seeds the subsample.

    Returns:
        One cluster index per row.
    """
    from sklearn.cluster import AgglomerativeClustering  # a slow import, unused by `auto`

    size = min(round(CONFIG.subsample_fraction * len(points)), _MAX_LINKAGE_ROWS)
    subsample = np.random.default_rng(seed).permutation(points)[: max(size, 2 * n_clusters)]
    labels = AgglomerativeClustering(n_clusters, linkage="average").fit_predict(subsample)
    means = compute_cluster_means(subsample, labels, n_clusters)
    return compute_squared_distances(points, means).argmin(axis=1)
