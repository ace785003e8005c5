"""The train step, and the one compiled program that runs it for many steps and runs."""

import functools
import hashlib
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt32

from dsmvc_jax.errors import InputError
from dsmvc_jax.extensions import NO_EXTENSIONS, Extensions
from dsmvc_jax.model.compiler import EIGEN_OPTIONS, TRAINING_OPTIONS
from dsmvc_jax.model.inference import (
    NetworkInputs,
    get_representation_indices,
    select_representation,
)
from dsmvc_jax.model.networks import Network, Params, infer_param_shapes
from dsmvc_jax.model.objective import Batch, Noise, Terms, compute_terms, draw_noise

__all__ = [
    "StepHyperparameters",
    "TrainState",
    "get_jitted_train_chunk",
    "init_state",
    "make_noise_sampler",
    "train_chunk",
    "train_step",
]

_ADAM = optax.scale_by_adam()
_WINDOW_OFFSETS = 2**17


class TrainState(NamedTuple):
    """What a step updates."""

    params: Params
    optimizer_state: optax.OptState


class StepHyperparameters(NamedTuple):
    """The settings of a step. They are arrays, so changing one compiles nothing."""

    learning_rate: ArrayLike
    input_noise: ArrayLike
    weights: Terms
    extension_weights: tuple[ArrayLike, ...] = ()  # of `Extensions.loss_terms`


def init_state(params: Params, extensions: Extensions = NO_EXTENSIONS) -> TrainState:
    """Return the initial state, for parameters with a leading axis of runs."""
    if extensions.optimizer:
        init_runs = jax.jit(jax.vmap(extensions.optimizer.init))
        return TrainState(params, jax.device_get(init_runs(params)))
    # Adam's initial state is all zeros, so it needs no compilation.
    shapes = jax.eval_shape(jax.vmap(_ADAM.init), params)
    adam = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    return TrainState(params, adam)


def make_noise_sampler(
    key: PRNGKeyArray, network: Network, n_rows: int, sample_pairs: bool
) -> Callable[[UInt32[Array, "2"]], Noise]:
    """Return a function from two random integers to one step's noise.

    The normal draws are a window, at a random offset, on one pool per chunk. Fresh draws would
    take a fifth of a small network's step on a CPU.
    """
    n_views = len(network.widths)
    shapes = [(n_rows, sum(network.widths)), (n_views, n_rows, network.latent_size)]
    sizes = [math.prod(shape) for shape in shapes]
    pool = jax.random.normal(key, (sum(sizes) + _WINDOW_OFFSETS,), jnp.float32)

    def draw(integers: UInt32[Array, "2"]) -> Noise:
        window = jax.lax.dynamic_slice_in_dim(pool, integers[0] % _WINDOW_OFFSETS, sum(sizes))
        inputs, latent = map(jnp.reshape, jax.lax.split(window, sizes), shapes)
        if sample_pairs and n_views > 2:
            return Noise(inputs, latent, 1 + (integers[1:] % (n_views - 1)).astype(int))
        return Noise(inputs, latent, jnp.arange(1, n_views))

    return draw


def train_step(
    state: TrainState,
    batch: Batch,
    noise: Noise,
    hyperparameters: StepHyperparameters,
    network: Network,
    extensions: Extensions = NO_EXTENSIONS,
) -> tuple[TrainState, dict[str, Array]]:
    """Take one optimizer step on one network.

    Returns:
        The new state, and each term's unweighted value before the step, by name.

    Raises:
        InputError: If a custom loss term has the wrong shape.
    """
    noise = noise._replace(inputs=noise.inputs * hyperparameters.input_noise)
    weights = jnp.stack([*hyperparameters.weights, *hyperparameters.extension_weights])
    is_row = True if batch.presence is None else batch.presence.any(axis=0)

    def compute_loss(params: Params) -> tuple[Array, Array]:
        terms, activations = compute_terms(params, network, batch, noise)
        values = list(terms)
        for term in extensions.loss_terms:
            value = jnp.asarray(term.function(params, batch, activations))
            if value.shape not in ((), (len(batch.rows),)):
                raise InputError(
                    f"The loss term {term.name!r} has shape {value.shape}; expected a scalar, or "
                    f"one value per row: ({len(batch.rows)},)."
                )
            values.append(value.mean(where=is_row) if value.ndim else value)
        return jnp.sum(jnp.stack(values) * weights), jnp.stack(values)

    gradients, values = jax.grad(compute_loss, has_aux=True)(state.params)
    optimizer, rate = extensions.optimizer or _ADAM, jnp.asarray(hyperparameters.learning_rate)
    updates, optimizer_state = optimizer.update(gradients, state.optimizer_state, state.params)
    # A custom optimizer has its own learning rate. A rate of zero still freezes a converged run.
    scale = jnp.sign(rate) if extensions.optimizer else -rate
    state = TrainState(optax.tree.add_scale(state.params, scale, updates), optimizer_state)
    return state, dict(zip(extensions.term_names, values, strict=True))


def hash_step(network: Network, extensions: Extensions) -> str:
    """Hash the traced step, so that any change to what the extensions compute is detected."""

    def run_step(params: Params, batch: Batch, key: PRNGKeyArray) -> tuple[TrainState, dict]:
        state = TrainState(params, (extensions.optimizer or _ADAM).init(params))
        weights = tuple(term.weight for term in extensions.loss_terms)
        hyperparameters = StepHyperparameters(1, 0, Terms(*np.ones(len(Terms._fields))), weights)
        noise = draw_noise(key, network, row_count)
        return train_step(state, batch, noise, hyperparameters, network, extensions)

    row_count, width = 16, sum(network.widths)
    shapes = [(row_count, width), (len(network.widths), row_count), (row_count, network.n_clusters)]
    batch = Batch(*(jnp.zeros(shape) for shape in shapes))
    jaxpr = jax.make_jaxpr(run_step)(infer_param_shapes(network), batch, jax.random.key(0))
    terms = [(term.name, float(term.weight), term.joint_only) for term in extensions.loss_terms]
    digest = hashlib.sha256(re.sub(r" at 0x\w+", "", f"{terms} {jaxpr}").encode())
    for constant in jaxpr.consts:
        is_key = jnp.issubdtype(constant.dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return digest.hexdigest()


def get_jitted_train_chunk(network: Network, batch_size: int) -> jax.stages.Wrapped:
    """Return `train_chunk` under `jax.jit`, with the faster CPU matmul library for these sizes."""
    # YNNPACK is the faster only where a layer is much wider than the batch.
    return _jit_train_chunk(use_ynnpack=max(network.hidden) > 4 * batch_size)


@functools.cache
def _jit_train_chunk(*, use_ynnpack: bool) -> jax.stages.Wrapped:
    return jax.jit(
        train_chunk,
        static_argnames=("network", "sample_pairs", "extensions"),
        donate_argnames="state",
        compiler_options=TRAINING_OPTIONS if use_ynnpack else TRAINING_OPTIONS | EIGEN_OPTIONS,
    )


def train_chunk(
    state: TrainState,
    rows: NetworkInputs,
    log_target: Float[ArrayLike, "runs rows clusters"],
    indices: Int[ArrayLike, "runs steps batch"],
    keys: UInt32[ArrayLike, "runs steps 2"],
    hyperparameters: StepHyperparameters,
    decoder_targets: Float[ArrayLike, "representations rows columns"] | None = None,
    *,
    network: Network,
    sample_pairs: bool,
    extensions: Extensions = NO_EXTENSIONS,
) -> tuple[TrainState, Float[Array, "runs steps terms"]]:
    """Scan `train_step` over steps, and vmap it over runs.

    Args:
        state: Each run's state. The jitted function donates its buffers.
        rows: All training rows.
        log_target: Each run's target for Eq 9 and 10.
        indices: The rows of each batch.
        keys: The random integers of each step.
        hyperparameters: Arrays of shape `[runs, steps]`.
        decoder_targets: What the decoders reconstruct; by default, `rows`.
        network: The module.
        sample_pairs: Estimate Eq 3 and 4 from one partner per view and step.
        extensions: Custom loss terms and optimizer.

    Returns:
        The new state, and the terms of each step in the order of `extensions.term_names`.
    """
    values, presence = map(jnp.asarray, rows)
    # Noise in the zeros that pad a narrow view would dominate its few data columns.
    is_data_column = values.any(axis=(0, 1))

    def run(
        state: TrainState,
        representation: Array,
        log_target: Array,
        indices: Array,
        keys: Array,
        hyperparameters: StepHyperparameters,
    ) -> tuple[TrainState, Array]:
        # Named, so that JAX's settings cannot change it. Philox fails to compile when sharded.
        key = jax.random.wrap_key_data(keys[0], impl="threefry2x32")
        draw = make_noise_sampler(key, network, indices.shape[-1], sample_pairs)

        def run_step(state: TrainState, inputs: tuple) -> tuple[TrainState, Array]:
            index, integers, hyperparameters = inputs
            batch = Batch(
                select_representation(values, representation, index),
                presence[:, index],
                log_target[index],
            )
            if decoder_targets is not None:
                targets = select_representation(decoder_targets, representation, index)
                batch = batch._replace(decoder_targets=targets)
            noise = draw(integers)
            noise = noise._replace(inputs=noise.inputs * is_data_column)
            state, terms = train_step(state, batch, noise, hyperparameters, network, extensions)
            return state, jnp.stack(list(terms.values()))

        return jax.lax.scan(run_step, state, (indices, keys, hyperparameters))

    representations = get_representation_indices(state.params, rows, network.members)
    return jax.vmap(run)(state, representations, log_target, indices, keys, hyperparameters)  # type: ignore[arg-type]
