import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from dsmvc_jax import maths

pytestmark = pytest.mark.usefixtures("skip_xla_optimizations")

PRESENCE = np.array([[1.0, 1, 0, 1], [1, 0, 1, 1], [1, 1, 1, 0]])
CODES = (3, 4, 2)
LOSSES = {
    "sample": (maths.sample, [CODES] * 3),
    "kl": (maths.prior_kl, [CODES] * 2),
    "w2": (maths.w2_distance, [CODES] * 4),
    "alignment": (
        lambda *gaussian: maths.distribution_alignment(*gaussian, jnp.asarray(PRESENCE)),
        [CODES] * 2,
    ),
    "squared": (maths.squared_error, [CODES] * 2),
    "cross": (lambda *x: maths.cross_alignment(*x, jnp.asarray(PRESENCE)), [(4, 2), CODES]),
    "fusion": (lambda *x: maths.fuse(*x, jnp.asarray(PRESENCE)), [CODES, (3,)]),
    "assignment": (maths.log_soft_assignment, [(4, 2), (3, 2)]),
    "assignment_kl": (maths.assignment_kl, [(4, 3)] * 2),
}


@pytest.mark.parametrize("name", LOSSES)
def test_gradient_matches_finite_differences(name):
    compute_loss, shapes = LOSSES[name]
    rng = np.random.default_rng(0)
    with jax.enable_x64():
        arguments = [rng.normal(size=shape) for shape in shapes]
        check_grads(jax.jit(compute_loss), arguments, order=1, modes=["rev"], eps=1e-6)


@pytest.mark.parametrize("log_var", [0.0, -80.0, -300.0])
def test_identical_views_and_tiny_variances_have_finite_gradients(log_var):
    def compute_loss(mean, log_var):
        alignment = maths.distribution_alignment(mean, log_var, jnp.ones(CODES[:2]))
        return alignment.sum(), maths.prior_kl(mean, log_var).sum()

    alignment, kl = jax.jit(jax.jacobian(compute_loss, (0, 1)))(
        jnp.ones(CODES), jnp.full(CODES, log_var)
    )
    assert not np.any(alignment)
    assert np.isfinite(kl).all()


def test_a_point_on_a_centroid_has_a_finite_gradient():
    def compute_loss(codes, centroids):
        log_q = maths.log_soft_assignment(codes, centroids)
        return maths.assignment_kl(jnp.log(jnp.eye(2)), log_q).sum()

    points = jnp.array([[0.0, 0.0], [1e4, 0.0]])
    assert np.isfinite(jax.jit(jax.grad(compute_loss, (0, 1)))(points, points)).all()


def test_a_row_with_no_view_has_a_zero_gradient():
    def compute_total(codes, logits):
        return maths.fuse(codes, logits, jnp.zeros(CODES[:2])).sum()

    assert not any(
        np.any(g) for g in jax.jit(jax.grad(compute_total, (0, 1)))(jnp.ones(CODES), jnp.zeros(3))
    )


def test_no_gradient_flows_through_the_target():
    log_q = jnp.log(jnp.array([[0.7, 0.3], [0.4, 0.6]]))
    assert not np.any(jax.jacobian(maths.log_target_distribution)(log_q))
