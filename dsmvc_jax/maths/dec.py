"""Deep embedded clustering, in log space: Eq 7 to 10."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def compute_squared_distances(
    codes: Float[Array, "*batch latent"], centroids: Float[Array, "clusters latent"]
) -> Float[Array, "*batch clusters"]:
    """Compute `|z_i - c_j|^2` for the latents `codes` and the `centroids`."""
    # At full precision, because the terms cancel and a GPU would round the product to TF32.
    products = jnp.matmul(codes, centroids.T, precision="highest")
    norms = jnp.sum(codes**2, axis=-1, keepdims=True) + jnp.sum(centroids**2, axis=-1)
    return jnp.maximum(norms - 2 * products, 0)


def log_soft_assignment(
    codes: Float[Array, "batch latent"],
    centroids: Float[Array, "clusters latent"],
    dof: float = 1.0,
) -> Float[Array, "batch clusters"]:
    """Compute Eq 7: `q_ij ~ (1 + |z_i - c_j|^2 / a)^(-(a + 1) / 2)`.

    Args:
        codes: The latents `z`.
        centroids: The centroids `c`.
        dof: `a`, the degrees of freedom of the Student's t kernel.

    Returns:
        `log q`, normalized over the clusters.
    """
    squared_distance = compute_squared_distances(codes, centroids)
    return jax.nn.log_softmax(-(dof + 1) / 2 * jnp.log1p(squared_distance / dof))


def log_target_distribution(log_q: Float[Array, "rows clusters"]) -> Float[Array, "rows clusters"]:
    """Compute Eq 8: `p_ij ~ q_ij^2 / f_j`, where `f_j = sum_i q_ij`.

    Args:
        log_q: The log soft assignment of every row, since `f` is over the whole data set.

    Returns:
        `log p`, through which no gradient flows.
    """
    log_frequency = jax.nn.logsumexp(log_q, axis=0)
    return jax.lax.stop_gradient(jax.nn.log_softmax(2 * log_q - log_frequency))


def assignment_kl(
    log_p: Float[Array, "batch clusters"], log_q: Float[Array, "batch clusters"]
) -> Float[Array, " batch"]:
    """Compute KL(p || q) per row.

    Args:
        log_p: The log target, which may hold `-inf`.
        log_q: The log soft assignment for Eq 9, or the classifier's log-softmax for Eq 10.
    """
    p = jnp.exp(log_p)
    return jnp.sum(p * jnp.where(p == 0, 0.0, log_p - log_q), axis=-1)
