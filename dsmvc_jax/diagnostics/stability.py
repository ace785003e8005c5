"""How often a set of rows recurs in the ensemble's dendrograms (Hennig, 2007).

A set is compared with every node of each dendrogram. So its stability does not depend on the
level that it belongs to, and the same matches give each row's confidence.
"""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from dsmvc_jax.clustering.consensus import count_matched_votes
from dsmvc_jax.clustering.hierarchy import Ensemble, Tree
from dsmvc_jax.preprocessing.k_means import Labels

Stability = Float[np.ndarray, "2 clusters"]  # the mean, and its standard error

_MIN_VOTE = 1e-3


def compute_stability(
    ensemble: Ensemble, leaves: Labels, membership: Bool[np.ndarray, "leaves sets"]
) -> Stability:
    """Return each set's weighted mean Jaccard index with its best match, and the standard error.

    Args:
        ensemble: The dendrograms.
        leaves: The leaf of each of their rows.
        membership: The leaves of each set.
    """
    indices = np.array(
        [jaccard.max(axis=0) for jaccard in _compute_jaccard(ensemble, leaves, membership)]
    )
    mean = np.minimum(ensemble.weights @ indices, 1)
    variance = ensemble.weights @ (indices - mean) ** 2
    return np.stack([mean, np.sqrt(variance * np.sum(ensemble.weights**2))])


def compute_soft_leaves(
    ensemble: Ensemble, tree: Tree, by_cluster: Float[np.ndarray, "rows clusters"]
) -> Float[np.ndarray, "rows leaves"]:
    """Divide each cluster's probability `by_cluster` among its leaves, by the votes for those."""
    clusters, leaf_count = tree.leaf_clusters, len(tree.leaf_clusters)
    in_cluster = (clusters[:, None] == np.arange(by_cluster.shape[1])).astype(np.float32)
    by_leaf = _count_node_votes(ensemble, tree.leaves, leaf_count) + _MIN_VOTE / leaf_count
    by_leaf[np.arange(len(by_leaf)), tree.leaves] += 1  # the tree is as one half of the voters
    by_leaf *= (by_cluster / (by_leaf @ in_cluster + 1e-12))[:, clusters]
    return by_leaf / by_leaf.sum(axis=1, keepdims=True)


def count_votes(
    ensemble: Ensemble, labels: Labels, n_clusters: int
) -> Float[np.ndarray, "rows clusters"]:
    """Return the weighted fraction of the candidates whose match of each cluster holds each row.

    Each candidate votes twice: with its flat partition, and with its dendrogram's nodes.
    """
    flat = count_matched_votes(ensemble.partitions, ensemble.weights, labels, n_clusters)
    return (flat + _count_node_votes(ensemble, labels, n_clusters)) / 2


def _count_node_votes(
    ensemble: Ensemble, labels: Labels, n_clusters: int
) -> Float[np.ndarray, "rows clusters"]:
    """A row that is in several matches divides its vote among them, and one in none among all."""
    votes = np.zeros((len(labels), n_clusters), np.float32)
    members = zip(
        _compute_jaccard(ensemble, labels, np.eye(n_clusters, dtype=bool)),
        *ensemble[1:],
        strict=True,
    )
    for jaccard, positions, nodes, weight in members:
        starts, stops = nodes[jaccard.argmax(axis=0)].T
        microclusters = np.arange(positions.max() + 1)[:, None]
        is_inside = ((starts <= microclusters) & (microclusters < stops)) + _MIN_VOTE / len(starts)
        votes += (weight * is_inside / is_inside.sum(axis=1, keepdims=True)).astype("f4")[positions]
    return votes


def _compute_jaccard(
    ensemble: Ensemble, leaves: Labels, membership: Bool[np.ndarray, "leaves sets"]
) -> Iterator[Float[np.ndarray, "nodes sets"]]:
    """Nodes are ranges of microclusters, so their intersections are differences of prefix sums."""
    sets = membership.astype(np.float32)
    for positions, nodes in zip(ensemble.positions, ensemble.nodes, strict=True):
        shape = (nodes.max() + 1, len(sets))
        counts = sparse.csr_array(
            (np.ones(len(leaves), np.float32), (positions + 1, leaves)), shape
        )
        shared, sizes = np.cumsum(counts @ sets, axis=0), np.cumsum(counts.sum(axis=1))
        intersections = shared[nodes[:, 1]] - shared[nodes[:, 0]]
        unions = (sizes[nodes[:, 1]] - sizes[nodes[:, 0]])[:, None] + shared[-1] - intersections
        yield intersections / np.maximum(unions, 1)


def compute_level_stability(
    ensemble: Ensemble, leaves: Labels, levels: dict[int, Int[np.ndarray, " leaves"]]
) -> dict[int, Stability]:
    """Return the stability of each cluster of each of the nested `levels`, computing each once."""
    keys = {k: hash_clusters(level, k) for k, level in levels.items()}
    distinct, first = np.unique(np.concatenate(list(keys.values())), return_index=True)
    sources = [(level, cluster) for k, level in levels.items() for cluster in range(k)]
    membership = np.column_stack([np.equal(*sources[index]) for index in first])
    stability = compute_stability(ensemble, leaves, membership)
    return {k: stability[:, np.searchsorted(distinct, keys[k])] for k in levels}


def hash_clusters(
    level: Int[np.ndarray, " leaves"], n_clusters: int
) -> Float[np.ndarray, " clusters"]:
    """Return a number for each cluster that depends only on its leaves."""
    return np.bincount(level, np.random.default_rng(0).integers(2**40, size=len(level)), n_clusters)
