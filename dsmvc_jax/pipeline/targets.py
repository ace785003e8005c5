"""The two targets that `Recipe.target` selects from: the consensus, and the paper's Eq 8."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from dsmvc_jax.clustering.consensus import compute_modularity_weights
from dsmvc_jax.clustering.features import Embedding, Graphs
from dsmvc_jax.clustering.graph import smooth_features
from dsmvc_jax.clustering.guidance import compute_guided_probabilities
from dsmvc_jax.clustering.hierarchy import Ensemble, Tree, build_tree, find_consensus
from dsmvc_jax.clustering.initial_clusters import find_initial_clusters
from dsmvc_jax.clustering.selection import Selection
from dsmvc_jax.diagnostics.stability import compute_soft_leaves, count_votes
from dsmvc_jax.model.inference import NetworkInputs
from dsmvc_jax.preprocessing.fit import PreprocessedData
from dsmvc_jax.preprocessing.k_means import Labels
from dsmvc_jax.preprocessing.scores import Points
from dsmvc_jax.recipes import Recipe
from dsmvc_jax.runtime import processes
from dsmvc_jax.runtime.threads import map_in_threads
from dsmvc_jax.training.loop import JointTarget, Trainer


class TrainingRows(NamedTuple):
    """The rows that the network is trained on, and the graphs of those that are distinct inliers.

    Attributes:
        indices: Their indices among all rows.
        is_uniform: The others were sampled for being remote.
        known_classes: -1 where the class is unknown.
        graph_rows: The training row that each node of the graphs is.
        node_indices: The node that stands for each training row.
    """

    preprocessed: PreprocessedData
    indices: Int[np.ndarray, " rows"]
    is_uniform: Bool[np.ndarray, " rows"]
    is_inlier: Bool[np.ndarray, " rows"]
    known_classes: Int[np.ndarray, " rows"]
    graph_rows: Int[np.ndarray, " nodes"]
    node_indices: Int[np.ndarray, " rows"]
    graphs: Graphs
    n_clusters: int
    selection: Selection | None


class Hierarchy(NamedTuple):
    """What joint training is to learn.

    Attributes:
        centroid_clusters: The cluster of each of Eq 7's centroids.
        view_factors: Each view's weight from its modularity; None keeps the weights unchanged.
        tree, ensemble: None if they are built only around the trained clusters.
    """

    target: JointTarget
    n_clusters: int
    centroid_clusters: Int[np.ndarray, " centroids"]
    view_factors: Float[np.ndarray, " views"] | None = None
    tree: Tree | None = None
    ensemble: Ensemble | None = None


class ConsensusTarget:
    """The decoders reconstruct smoothed rows, and the network learns the hierarchy's leaves."""

    method = (
        "Its decoders reconstructed each item's mean over its neighbors in the views' fused "
        "nearest-neighbor graphs. Candidate partitions of its latents and of linear embeddings "
        "(k-means, spectral clustering and average linkage on the graphs, each on 80% of the "
        "items) were scored by modularity and conductance. Their consensus was extended to a "
        "hierarchy, and the network was trained on the fraction of the candidates that keep each "
        "item in each cluster, which is also its confidence."
    )

    def get_pretraining_centroid_count(self, n_clusters: int) -> int:
        """Return 1, so that pretraining compiles one program for any number of clusters."""
        return 1

    def compile(self, trainer: Trainer, candidates: range, representation_count: int) -> None:
        """Compile the step of pretraining."""
        trainer.compile(1, representation_count, has_decoder_targets=True)

    def make_decoder_targets(
        self, rows: TrainingRows, inputs: NetworkInputs
    ) -> Float[np.ndarray, "representations rows columns"] | None:
        """Return each row's mean over its neighbors, at the mean squared length of the inputs."""
        values, features = np.asarray(inputs.values)[:, rows.graph_rows], rows.graphs.features
        widths = rows.preprocessed.preprocessor.input_widths
        column_weights = np.repeat(features.view_weights, widths)

        def smooth_view(index: int) -> Points:
            view = np.hstack(list(values[..., sum(widths[:index]) : sum(widths[: index + 1])]))
            return smooth_features(rows.graphs.fused, view, features.view_mask[index]).reshape(
                len(view), len(values), -1
            )

        targets = np.concatenate(
            list(map_in_threads(smooth_view, range(len(widths)))), axis=-1
        ).swapaxes(0, 1)
        norms = [np.einsum("prc,prc->pc", x, x) @ column_weights + 1e-12 for x in (values, targets)]
        return (targets * np.sqrt(norms[0] / norms[1], dtype=np.float32)[:, None, None])[
            :, rows.node_indices
        ]

    def build_hierarchy(
        self, rows: TrainingRows, shared: Embedding, latents: list[Points], seeds: list[int]
    ) -> Hierarchy:
        """Take the consensus, build the tree around it, and count the votes for its leaves."""
        (seed,), graphs, n_clusters = seeds, rows.graphs, rows.n_clusters
        consensus = find_consensus(
            graphs, shared, latents[0], n_clusters, seed, rows.selection and rows.selection.labels
        )
        labels = consensus.labels
        by_cluster = count_votes(consensus.ensemble, labels, n_clusters)
        if (classes := rows.known_classes[rows.graph_rows]).max() >= 0:
            by_cluster = compute_guided_probabilities(
                graphs.features, consensus, by_cluster, classes, is_fixed=rows.selection is None
            )
            labels, n_clusters = by_cluster.argmax(axis=1), by_cluster.shape[1]
        tree = build_tree(
            consensus.embedding,
            graphs.features.unsmoothed,
            labels,
            n_clusters,
            seed,
        )
        distribution = compute_soft_leaves(consensus.ensemble, tree, by_cluster)[rows.node_indices]
        n_clusters, tree, ensemble, distribution, view_factors = processes.broadcast(
            (
                n_clusters,
                tree,
                consensus.ensemble,
                distribution,
                compute_modularity_weights(graphs, labels),
            )
        )
        target = JointTarget(
            len(tree.leaf_clusters), tree.leaves[None, rows.node_indices], distribution[None]
        )
        return Hierarchy(target, n_clusters, tree.leaf_clusters, view_factors, tree, ensemble)


class SharpenedTarget:
    """As in the paper, the decoders reconstruct the rows, and Eq 8 sharpens initial clusters."""

    method = (
        "Centroids were fitted to a consensus of k-means and average linkage, and trained "
        "jointly with the network toward the sharpened soft assignment. The soft assignment is "
        "also an item's confidence."
    )

    def get_pretraining_centroid_count(self, n_clusters: int) -> int:
        """Return `n_clusters`, so that both stages run one program."""
        return n_clusters

    def compile(self, trainer: Trainer, candidates: range, representation_count: int) -> None:
        """Compile the step, if the number of clusters is known."""
        if len(candidates) == 1:
            trainer.compile(candidates[0], representation_count, has_decoder_targets=False)

    def make_decoder_targets(self, rows: TrainingRows, inputs: NetworkInputs) -> None:
        """Return None, which means the inputs."""

    def build_hierarchy(
        self, rows: TrainingRows, shared: Embedding, latents: list[Points], seeds: list[int]
    ) -> Hierarchy:
        """Find each seed's initial clusters."""
        k = rows.n_clusters

        def cluster_seed(index: int) -> Labels:
            labels = find_initial_clusters(rows.graphs, shared, latents[index], k, seeds[index])
            return labels[rows.node_indices]

        labels = np.stack(list(map_in_threads(cluster_seed, range(len(seeds)))))
        return Hierarchy(JointTarget(k, processes.broadcast(labels)), k, np.arange(k))


def get_target(recipe: Recipe) -> ConsensusTarget | SharpenedTarget:
    """Return the target that `recipe.target` names."""
    return ConsensusTarget() if recipe.target == "consensus" else SharpenedTarget()
