"""One trained network or ensemble: all that it takes to go from validated views to leaves."""

import dataclasses
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from dsmvc_jax.data.streaming import get_row_chunks
from dsmvc_jax.diagnostics.novelty import ViewProfile, compute_novelty
from dsmvc_jax.extensions import NO_EXTENSIONS, Extensions
from dsmvc_jax.inference.assignments import LeafAssignments, LeafMap, concatenate_assignments
from dsmvc_jax.model.ensemble import TrainedParams, make_network, pad_centroids
from dsmvc_jax.model.inference import infer_block
from dsmvc_jax.model.networks import Network, Params
from dsmvc_jax.preprocessing.preprocessor import MultiViewData, Preprocessor
from dsmvc_jax.preprocessing.scores import Points, compute_squared_distances
from dsmvc_jax.recipes import Recipe
from dsmvc_jax.runtime.devices import check_not_forked
from dsmvc_jax.runtime.threads import map_in_threads

Probabilities = Float[np.ndarray, "rows leaves"]


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A row gets the most probable of the fitted clusters, and the most probable leaf in it.

    Attributes:
        leaf_clusters: Each leaf's cluster at the fitted level.
        leaf_centers: Given if the centroids are those of the clusters, and not of the leaves. A
            cluster's probability then goes to its leaf whose center is nearest in the embedding.
        profiles: Without them, no row is taken to be unusual.
        probability_floor: This fraction of a row's largest probability is subtracted from all.
            Small probabilities would take memory, and a saved model would reveal each row by them.
        extensions: Its encoder and decoder, if they are custom.
    """

    preprocessor: Preprocessor
    trained: TrainedParams
    leaf_clusters: LeafMap
    leaf_centers: Float[np.ndarray, "leaves embedding"] | None = None
    profiles: tuple[ViewProfile, ...] = ()
    probability_floor: float = 0.01
    extensions: Extensions = NO_EXTENSIONS

    @property
    def recipe(self) -> Recipe:
        """The settings that it was trained with."""
        return self.preprocessor.recipe

    @property
    def centroid_count(self) -> int:
        """The number of Eq 7's centroids."""
        return self.trained.params["centroids"].shape[1]

    @cached_property
    def network(self) -> Network:
        """The Flax module."""
        return make_network(
            self.recipe,
            self.preprocessor.input_widths,
            self.centroid_count,
            **self.extensions.modules,
        )

    @property
    def view_weights(self) -> Float[np.ndarray, " views"]:
        """Eq 5's weights for a row that has every view, averaged over the members."""
        weights = np.exp(self.trained.params["view_logits"]) * self.preprocessor.view_weights
        fractions = self.trained.member_weights @ (weights / weights.sum(axis=1, keepdims=True))
        return fractions / fractions.sum()

    @property
    def inference_params(self) -> Params:
        """The parameters that inference uses, padded as `network` is."""
        params = {
            name: value for name, value in self.trained.params.items() if name != "classifier"
        }
        return params | {"centroids": pad_centroids(params["centroids"], self.network)}

    def assign_leaves(self, data: MultiViewData) -> LeafAssignments:
        """Run the network on `data`, one chunk of rows at a time."""
        check_not_forked()
        params, chunks = jax.device_put(self.inference_params), get_row_chunks(data.views)
        embedding = np.empty(
            (data.view_mask.shape[1], self.recipe.members * self.recipe.latent_size), "f4"
        )

        def assign_chunk(rows: slice) -> LeafAssignments:
            return self._assign_chunk(params, data.take(rows), embedding[rows])

        # The first chunk runs serially, or each thread would compile the same program.
        parts = [assign_chunk(chunks[0]), *map_in_threads(assign_chunk, chunks[1:])]
        return concatenate_assignments(parts)._replace(embedding=embedding)

    def decode_leaves(self, probabilities: Probabilities) -> Int[np.ndarray, " rows"]:
        """Return the most probable leaf of the most probable cluster."""
        membership = self.leaf_clusters[:, None] == np.arange(self.leaf_clusters.max() + 1)
        labels = (probabilities @ membership.astype(np.float32)).argmax(axis=1)
        return np.where(membership.T[labels], probabilities, -1).argmax(axis=1).astype(np.int16)

    def _assign_chunk(
        self, params: Params, data: MultiViewData, embedding: Points
    ) -> LeafAssignments:
        scores, row_count = self.preprocessor.project_chunk(data), len(embedding)
        blocks = self.preprocessor.make_inputs(data, scores).split_blocks()
        outputs = jax.device_get(
            [infer_block(params, block, network=self.network) for _, block in blocks]
        )
        fused, log_q, view_leaves = zip(*outputs, strict=True)
        embedding[:] = np.hstack(list(np.concatenate(fused, axis=1)[:, :row_count]))
        q = np.exp(
            np.concatenate([block[..., : self.centroid_count] for block in log_q], axis=1)[
                :, :row_count
            ]
        )
        nearest = np.concatenate(view_leaves)[:row_count]
        if self.leaf_centers is not None:
            leaves = self._find_nearest_leaves(embedding)
            by_leaf = np.zeros((*q.shape[:2], len(self.leaf_clusters)), np.float32)
            for index, column in enumerate(leaves.T):
                by_leaf[:, np.arange(row_count), column] += q[..., index]
            q, nearest = by_leaf, np.take_along_axis(leaves, nearest, axis=1)

        probabilities = np.tensordot(self.trained.member_weights.astype(np.float32), q, 1)
        probabilities -= np.float32(self.probability_floor) * probabilities.max(
            axis=1, keepdims=True
        )
        np.maximum(probabilities, 0, out=probabilities)
        leaves, outlier_scores = self.decode_leaves(probabilities), None
        factors = 1 / probabilities.sum(axis=1)
        if self.profiles:
            novelty = compute_novelty(
                self.profiles, self.preprocessor, data, scores, self.leaf_clusters[leaves]
            )
            outlier_scores, factors = novelty.outlier_scores, factors * novelty.confidence_factors
        return LeafAssignments(
            leaves,
            sparse.csr_array(probabilities * factors[:, None]),
            np.column_stack(
                [self.decode_leaves(member) for member in q] if len(q) > 1 else [leaves]
            ),
            np.where(data.view_mask.T, nearest, -1).astype(np.int16),
            outlier_scores,
            None,
        )

    def _find_nearest_leaves(self, embedding: Points) -> Int[np.ndarray, "rows clusters"]:
        distances = compute_squared_distances(embedding, np.asarray(self.leaf_centers))
        # A centroid that no row was trained toward has no leaf, and falls back on the nearest.
        masks = (self.leaf_clusters == index for index in range(self.centroid_count))
        by_cluster = (np.flatnonzero(mask if mask.any() else ~mask) for mask in masks)
        return np.column_stack(
            [leaves[distances[:, leaves].argmin(axis=1)] for leaves in by_cluster]
        )
