import itertools

import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.special import ndtr, softmax

from dsmvc_jax import maths
from dsmvc_jax.model.ensemble import make_network
from dsmvc_jax.model.networks import MAX_LOG_VAR, classify, encode, init_params
from dsmvc_jax.model.objective import Batch, compute_terms, objective
from dsmvc_jax.recipes import PAPER
from tests.model.tiny import NETWORK, ROWS, WEIGHTS, get_layers, get_view_layers, make_case

pytestmark = pytest.mark.usefixtures("skip_xla_optimizations")

evaluate = jax.jit(objective, static_argnums=1)
gradient = jax.jit(jax.grad(objective, has_aux=True), static_argnums=1)


def forward(mlp, x):
    for kernel, bias in mlp[:-1]:
        x = x @ kernel + bias
        x = x * ndtr(x)  # GELU; tests/saved holds networks with ReLU
    return x @ mlp[-1][0] + mlp[-1][1]


def compute_naive_terms(params, batch, noise, row):
    """The paper's equations for one row, with loops over the views that it has."""
    views = np.flatnonzero(batch.presence[:, row])
    edges = np.cumsum(NETWORK.widths)[:-1]
    x, noisy = np.split(batch.rows[row], edges), np.split((batch.rows + noise.inputs)[row], edges)
    mean, var, z, decoder = {}, {}, {}, {}
    for v in views:
        encoder, decoder[v] = get_view_layers(params, v)
        mean[v], log_var = np.split(forward(encoder, noisy[v]), 2)
        var[v] = np.exp(log_var + NETWORK.initial_log_var)
        z[v] = mean[v] + np.sqrt(var[v]) * noise.latent[v, row]
    fused = softmax(params["view_logits"][views]) @ np.array(list(z.values()))
    q = 1 / (1 + ((fused - params["centroids"]) ** 2).sum(1))
    combined = np.concatenate([z.get(v, fused) for v in range(4)] + [fused])
    y, p = (
        softmax(forward(get_layers(params["classifier"]), combined)),
        np.exp(batch.log_target[row]),
    )
    pairs = list(itertools.permutations(views, 2))
    point = {v: np.concatenate([mean[v], np.sqrt(var[v])]) for v in views}
    return [
        sum(((x[v] - forward(decoder[v], z[v])) ** 2).sum() for v in views),
        sum((mean[v] ** 2 + var[v] - 1 - np.log(var[v])).sum() / 2 for v in views),
        sum(np.linalg.norm(point[i] - point[j]) for i, j in pairs),
        sum(np.abs(x[j] - forward(decoder[j], z[i])).sum() for i, j in pairs),
        sum(((x[v] - forward(decoder[v], fused)) ** 2).sum() for v in views),
        p @ np.log(p / (q / q.sum())),
        p @ np.log(p / y),
    ]


def drop_views(batch):
    """Row 0 has one view, row 1 lacks one, and the last row is padding."""
    presence = batch.presence.copy()
    presence[1:, 0] = presence[2, 1] = presence[:, -1] = 0
    return batch._replace(presence=presence)


@pytest.mark.parametrize("has_missing_views", [False, True])
def test_terms_match_a_naive_version(has_missing_views):
    params, batch, noise = make_case()
    batch = drop_views(batch) if has_missing_views else batch
    expected = np.mean(
        [compute_naive_terms(params, batch, noise, row) for row in range(ROWS - has_missing_views)],
        0,
    )
    total, terms = evaluate(params, NETWORK, batch, noise, WEIGHTS)
    assert_allclose(terms, expected, rtol=1e-4)
    assert_allclose(total, expected @ np.array(WEIGHTS), rtol=1e-4)


def test_gradient_matches_finite_differences():
    with jax.enable_x64():
        params, batch, noise = make_case(dtype=np.float64)
        batch, noise = jax.device_put((drop_views(batch), noise))
        loss = jax.jit(lambda p: objective(p, NETWORK, batch, noise, WEIGHTS)[0])
        check_grads(loss, [params], order=1, modes=["rev"], eps=1e-7)


def test_values_under_an_absent_view_change_nothing():
    params, batch, noise = make_case()
    batch = drop_views(batch)
    absent = np.repeat(batch.presence == 0, NETWORK.widths, axis=0).T
    other = batch._replace(rows=np.where(absent, np.float32(3), batch.rows))
    results = (gradient(params, NETWORK, b, noise, WEIGHTS) for b in (batch, other))
    jax.tree.map(assert_allclose, *results)


def test_an_outlying_row_cannot_blow_up_the_variance():
    params, batch, noise = make_case()
    far = batch._replace(rows=1000 * batch.rows)
    assert encode(NETWORK, params, far.rows).log_var.max() == MAX_LOG_VAR
    assert np.isfinite(evaluate(params, NETWORK, far, noise, WEIGHTS)[0])


def test_sampled_pairs_are_unbiased():
    params, batch, noise = make_case()
    draws = [noise._replace(pair_offsets=np.array([offset])) for offset in (1, 2, 3)]
    sampled = [evaluate(params, NETWORK, batch, draw, WEIGHTS)[1] for draw in draws]
    exact = evaluate(params, NETWORK, batch, noise, WEIGHTS)[1]
    assert_allclose(np.mean(sampled, axis=0), exact, rtol=1e-5)


def test_the_paper_recipe_has_the_papers_layers_scaled_by_their_fan_in():
    params = init_params(make_network(PAPER, [700], 3), [np.random.default_rng(0)])
    names = ("encoder_in_0", "encoder", "decoder", "decoder_out_0")
    kernels = [kernel for name in names for kernel, _ in get_layers(params[name], (0, 0))]
    encoder = [(700, 500), (500, 500), (500, 1024), (1024, 2 * 10)]
    decoder = [(10, 1024), (1024, 500), (500, 500), (500, 700)]
    assert [kernel.shape for kernel in kernels] == encoder + decoder
    assert_allclose([kernel.var() * len(kernel) for kernel in kernels], 1, rtol=0.05)


def test_complete_data_needs_no_mask_and_no_target():
    params, batch, noise = make_case()
    terms, activations = jax.jit(compute_terms, static_argnums=1)(
        params, NETWORK, Batch(batch.rows), noise
    )
    batch = batch._replace(log_target=maths.log_target_distribution(activations.log_q))
    assert_allclose(terms, evaluate(params, NETWORK, batch, noise, WEIGHTS)[1], rtol=1e-4)
    mean, log_var, latents, fused, _, log_y = activations
    assert_allclose(maths.fuse(latents, jax.device_put(params["view_logits"])), fused, atol=1e-6)
    assert_allclose(maths.distribution_alignment(mean, log_var).mean(), terms.alignment, rtol=1e-5)
    assert_allclose(
        maths.cross_alignment(fused, latents), np.abs(fused - latents).sum((0, 2)), 1e-5
    )
    assert_allclose(classify(NETWORK, params, latents, fused), log_y, atol=1e-5)
