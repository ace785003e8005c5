"""SGF, similarity graph fusion: distances become similarities, which are then fused."""

import numpy as np

from experiments.baselines.arrays import Labels, Views
from experiments.baselines.fusion import Settings, fuse, standard_distances, strongest_graph
from experiments.baselines.graphs import gaussian_weights
from experiments.baselines.spectral import spectral_clustering


def cluster(views: Views, n_clusters: int, seed: int, settings: Settings) -> Labels:
    """Spectral clustering on the fused similarities."""
    edges, distances = standard_distances(views, settings.n_neighbors)
    similarities = fuse(np.stack([gaussian_weights(row) for row in distances]), settings).fused
    graph = strongest_graph(edges, similarities, settings.n_neighbors)
    return spectral_clustering(graph, n_clusters, seed, settings.n_init)
