"""The levels of a hierarchy, and the evidence on their clusters."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from dsmvc_jax.clustering.antimode import SIGNIFICANCE_LEVEL
from dsmvc_jax.clustering.hierarchy import Ensemble, Tree
from dsmvc_jax.diagnostics.stability import Stability, compute_level_stability
from dsmvc_jax.preprocessing.k_means import Labels

LeafMap = Int[np.ndarray, " leaves"]

RELIABLE_STABILITY = 0.75  # Hennig's (2007) bound for a valid cluster
_DEEP_DIP_RATIO = 0.7  # normalizing rows bends a flat density by less than this
_MAX_CONTINUOUS_FRACTION = 0.2  # of a separated cluster's outgoing edges may cross no dip


class Evidence(NamedTuple):
    """The statistics from which any set of leaves is evaluated.

    Attributes:
        stability: By level.
        links: The edge weight between each two leaves.
        has_dip: Whether the split that separates two leaves has a dip in density.
    """

    stability: dict[int, Stability]
    links: Float[np.ndarray, "leaves leaves"]
    has_dip: Bool[np.ndarray, "leaves leaves"]

    def find_separated(self, level: LeafMap, n_clusters: int) -> Bool[np.ndarray, " clusters"]:
        """Return whether dips in density separate each cluster from its neighbors."""
        outgoing = self.links * (level[:, None] != level)
        total, continuous = (
            np.bincount(level, x.sum(axis=1), n_clusters)
            for x in (outgoing, outgoing * ~self.has_dip)
        )
        return continuous < _MAX_CONTINUOUS_FRACTION * total


def build_levels(
    tree: Tree, leaf_sizes: Int[np.ndarray, " leaves"], n_clusters: int
) -> dict[int, LeafMap]:
    """Return each leaf's cluster at every level, with the clusters of a level numbered by size.

    Below the fitted level, a split is skipped if the network left one of its sides empty.
    """
    fitted_count, leaf_indices = len(np.unique(tree.leaf_clusters)), np.arange(len(leaf_sizes))
    levels = {1: 0 * leaf_indices}
    for index, boundary in enumerate(tree.boundaries):
        level = levels[len(levels)]
        is_second = (level == level[boundary]) & (leaf_indices >= boundary)
        is_first = (level == level[boundary]) & ~is_second
        if index < fitted_count - 1 or (
            leaf_sizes @ is_first and leaf_sizes @ is_second and fitted_count == n_clusters
        ):
            levels[len(levels) + 1] = np.where(is_second, len(levels), level)
    levels[n_clusters] = levels.pop(fitted_count)  # they differ if there are too few distinct rows
    return {
        k: sort_by_size(level, leaf_sizes, k)
        for k, level in sorted(levels.items())
        if k > 1 or n_clusters == 1
    }


def sort_by_size(
    level: LeafMap, leaf_sizes: Int[np.ndarray, " leaves"], n_clusters: int
) -> LeafMap:
    """Renumber the clusters of `level` from the largest to the smallest."""
    return np.argsort(np.argsort(-np.bincount(level, leaf_sizes, n_clusters), kind="stable"))[level]


def compute_dip_p_value(tree: Tree) -> float:
    """Test whether any split has a deep dip, with weighted Bonferroni factors that sum to under 1.

    Early splits have the most rows and the largest share of the significance level.
    """
    p_values = (
        antimode.compute_p_value(_DEEP_DIP_RATIO) * rank * (rank + 1)
        for rank, antimode in enumerate(tree.antimodes, 1)
    )
    return float(min([1, *p_values]))


def gather_evidence(
    tree: Tree, ensemble: Ensemble, leaves: Labels, levels: dict[int, LeafMap]
) -> Evidence:
    """Evaluate the clusters of `levels`, where `leaves` are those of the ensemble's rows."""
    has_dip = np.zeros(tree.links.shape, bool)
    for boundary, antimode in zip(tree.boundaries[::-1], tree.antimodes[::-1], strict=True):
        # Two leaves are separated by the earliest boundary between them, which is written last.
        has_dip[:boundary, boundary:] = has_dip[boundary:, :boundary] = (
            antimode.compute_p_value() < SIGNIFICANCE_LEVEL
        )
    return Evidence(compute_level_stability(ensemble, leaves, levels), tree.links, has_dip)
