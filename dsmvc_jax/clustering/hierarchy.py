"""From latents to one hierarchy, and to the ensemble of dendrograms that evaluates it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import softmax

from dsmvc_jax.clustering.antimode import Antimode
from dsmvc_jax.clustering.config import CONFIG
from dsmvc_jax.clustering.consensus import build_refinement_graph, compute_consensus, refine_labels
from dsmvc_jax.clustering.dendrogram import (
    build_dendrogram,
    cut_dendrogram,
    find_microclusters,
    order_splits,
)
from dsmvc_jax.clustering.features import Embedding, Graphs, build_embedding
from dsmvc_jax.clustering.partitions import Partition, make_partitions, partition_best_view
from dsmvc_jax.clustering.score import score_partition
from dsmvc_jax.preprocessing.k_means import Labels
from dsmvc_jax.preprocessing.scores import Points, normalize_rows
from dsmvc_jax.runtime.threads import map_in_threads

_LEAVES_PER_CLUSTER = 3.5  # a leaf that the network does not learn is dropped
_MAX_TEMPERATURES = 6  # a candidate that scores this far below the best would have no weight


class Ensemble(NamedTuple):
    """A dendrogram around each candidate partition.

    Attributes:
        partitions: The candidates' labels, before refinement.
        positions: Each row's microcluster in each dendrogram.
        nodes: Each node's range of microclusters. Empty ranges are padding.
        weights: They follow the candidates' scores, and sum to 1.
    """

    partitions: Int[np.ndarray, "members rows"]
    positions: Int[np.ndarray, "members rows"]
    nodes: Int[np.ndarray, "members nodes 2"]
    weights: Float[np.ndarray, " members"]


class Consensus(NamedTuple):
    """The consensus labels, the graph and latents that extend them, and the ensemble."""

    labels: Labels
    embedding: Embedding
    ensemble: Ensemble


class Tree(NamedTuple):
    """The hierarchy. Each node is a range of leaves, so a split is a boundary between two.

    Attributes:
        leaves: Each row's leaf.
        leaf_clusters: Each leaf's cluster in the consensus.
        boundaries: The first leaf of each split's second side, in the order of the splits.
        antimodes: The counts of each split's antimode test.
        links: The fraction of the edge weight between each two leaves.
    """

    leaves: Labels
    leaf_clusters: Int[np.ndarray, " leaves"]
    boundaries: Int[np.ndarray, " splits"]
    antimodes: list[Antimode]
    links: Float[np.ndarray, "leaves leaves"]


def find_consensus(
    graphs: Graphs,
    shared: Embedding,
    latents: Points,
    n_clusters: int,
    seed: int,
    extra: Labels | None = None,
) -> Consensus:
    """Make, score and combine the candidate partitions, of which `extra` is one."""
    embedding = build_embedding(
        normalize_rows(latents - latents.mean(axis=0)), graphs.neighbor_count
    )
    partitions = make_partitions(graphs, embedding, shared, n_clusters, seed)
    others = (extra, partition_best_view(graphs, n_clusters, seed))
    partitions += [partitions[0]._replace(labels=labels) for labels in others if labels is not None]

    def score(labels: Labels) -> float:
        return score_partition(graphs, shared.graph, labels)

    scores = np.array(list(map_in_threads(score, [partition.labels for partition in partitions])))
    graph = build_refinement_graph(graphs, shared.graph, partitions[int(scores.argmax())].labels)

    def refine_candidate(index: int) -> tuple[float, Partition]:
        """Refinement can erode a small group, so it is kept only if it raises the score."""
        labels = refine_labels(graph, partitions[index].labels, n_clusters, seed + index)
        if (refined_score := score(labels)) < scores[index]:
            return scores[index], partitions[index]
        return refined_score, partitions[index]._replace(labels=labels)

    contenders = np.flatnonzero(scores > scores.max() - _MAX_TEMPERATURES * CONFIG.temperature)
    improved_scores, members = zip(
        *map_in_threads(refine_candidate, contenders.tolist()), strict=True
    )
    scores = np.array(improved_scores)
    return Consensus(
        compute_consensus([member.labels for member in members], scores, n_clusters),
        Embedding(embedding.points, graph + embedding.graph),
        Ensemble(
            np.array([partitions[index].labels for index in contenders], np.int16),
            *_build_dendrograms(members),
            softmax(scores / CONFIG.temperature),
        ),
    )


def build_tree(
    embedding: Embedding, unsmoothed: Points, labels: Labels, n_clusters: int, seed: int
) -> Tree:
    """Merge the clusters of `labels` for coarser levels, and microclusters in each for finer."""
    leaf_count = int(_LEAVES_PER_CLUSTER * n_clusters) + 2
    total = max(CONFIG.microclusters_per_cluster * n_clusters, CONFIG.min_microclusters)
    microclusters = np.zeros_like(labels)
    for cluster in np.unique(labels):
        rows = np.flatnonzero(labels == cluster)
        count = total * len(rows) // len(labels)
        minimum = min(math.ceil(_LEAVES_PER_CLUSTER), len(rows) // 2) or 1
        microclusters[rows] = find_microclusters(embedding.points[rows], count, minimum, seed)
    dendrogram = build_dendrogram(embedding.graph, embedding.points, microclusters, labels)
    splits = order_splits(dendrogram, unsmoothed, leaf_count - 1)
    boundaries = np.array([split.boundary for split in splits], int)
    starts = np.sort(np.append(0, boundaries))
    return Tree(
        cut_dendrogram(dendrogram, splits),
        dendrogram.clusters[starts],
        np.searchsorted(starts, boundaries),
        [split.antimode for split in splits],
        np.add.reduceat(np.add.reduceat(dendrogram.links, starts), starts, axis=1),
    )


def _build_dendrograms(
    members: Sequence[Partition],
) -> tuple[Int[np.ndarray, "members rows"], Int[np.ndarray, "members nodes 2"]]:
    def build_member(member: Partition) -> tuple[Labels, list[tuple[int, int]]]:
        labels, microclusters, (points, linkage_graph) = member
        tree = build_dendrogram(linkage_graph, points, microclusters, labels)
        ranges = [(0, len(tree.links))]
        for (start, stop), middle in tree.boundaries.items():
            ranges += [(start, middle), (middle, stop)]
        return tree.positions, ranges

    positions, nodes = zip(*map_in_threads(build_member, members), strict=True)
    padded = [ranges + [(0, 0)] * (max(map(len, nodes)) - len(ranges)) for ranges in nodes]
    return np.array(positions, np.int32), np.array(padded, np.int32)
