"""Initial centroids under which Eq 7 reproduces given clusters."""

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize
from scipy.special import log_softmax

from dsmvc_jax.preprocessing.k_means import Labels
from dsmvc_jax.preprocessing.scores import Points, compute_cluster_means, compute_squared_distances

_MAX_ITERATIONS = 30


def fit_centroids(
    points: Points, labels: Labels, n_clusters: int
) -> Float[np.ndarray, "clusters features"]:
    """Move the clusters' means until each row is nearest to its own, as far as possible.

    With the means themselves, a small cluster would take rows from a large neighbor. This is soft
    learning vector quantization (Seo and Obermayer, 2003), with the clusters' pooled variance.
    """
    means, one_hot = compute_cluster_means(points, labels, n_clusters), np.eye(n_clusters)[labels]
    scale = 2 * np.mean((points - means[labels]) ** 2, dtype=float) + 1e-12

    def compute_loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        centroids = flat.reshape(means.shape)
        log_q = log_softmax(-compute_squared_distances(points, centroids) / scale, axis=1)
        errors = np.exp(log_q) - one_hot
        gradient = 2 / scale * (errors.T @ points - errors.sum(axis=0)[:, None] * centroids)
        return -np.sum(one_hot * log_q), gradient.ravel()

    options = {"maxiter": _MAX_ITERATIONS}
    start = means.ravel().astype(float)
    result = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=options)
    return result.x.reshape(means.shape)
