"""Pretraining, then joint training toward a target that is passed in, for several seeds at once.

Each seed has `recipe.members` networks, which share a target; a *run* is one of those networks.
Python takes over only between chunks of steps. A chunk's randomness follows from its seed, member
and index alone, so a resumed job repeats an uninterrupted one, and a run's result does not depend
on the other seeds in the vmapped batch.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import softmax

from dsmvc_jax import maths
from dsmvc_jax.extensions import NO_EXTENSIONS, Extensions
from dsmvc_jax.model.ensemble import (
    TrainedParams,
    get_padded_row_count,
    make_network,
    pad_centroids,
)
from dsmvc_jax.model.inference import NetworkInputs, infer_block
from dsmvc_jax.model.networks import Network, init_params
from dsmvc_jax.model.objective import Terms
from dsmvc_jax.preprocessing.scores import compute_cluster_means
from dsmvc_jax.recipes import Recipe
from dsmvc_jax.runtime import processes
from dsmvc_jax.training import health, plan
from dsmvc_jax.training.centroids import fit_centroids
from dsmvc_jax.training.sharding import Devices, to_host
from dsmvc_jax.training.step import TrainState, get_jitted_train_chunk, init_state

__all__ = ["JointTarget", "LoopState", "Trainer", "TrainingData"]

# A member whose Eq 9 is this much worse than the best one's has 1/e of its weight. So a
# representation that cannot tell the clusters apart does not blur the others.
_MEMBER_TEMPERATURE = 0.025


class LoopState(NamedTuple):
    """All that resuming needs."""

    train: TrainState
    next_chunk: int
    end_chunk: Int[np.ndarray, " seeds"]  # lowered when a seed's labels converge
    log_target: Float[Array | np.ndarray, "runs rows clusters"]
    labels: Int[np.ndarray, "seeds rows"]
    history: Float[np.ndarray, "runs steps terms"]
    latents: Float[np.ndarray, "runs rows latent"]  # fused, at the end of pretraining

    @property
    def n_clusters(self) -> int:
        """The number of centroids, without padding."""
        return self.log_target.shape[-1]


class TrainingData(NamedTuple):
    """The encoders' inputs, and what the decoders reconstruct if that is not the inputs."""

    inputs: NetworkInputs
    decoder_targets: Float[Array | np.ndarray, "representations rows columns"] | None = None


class JointTarget(NamedTuple):
    """What joint training starts from.

    Attributes:
        labels: The clusters that the centroids start at.
        distribution: A fixed target for Eq 9 and 10. None means Eq 8, refreshed after each chunk.
    """

    n_clusters: int
    labels: Int[np.ndarray, "seeds rows"]
    distribution: Float[np.ndarray, "seeds rows clusters"] | None = None


class Trainer:
    """What stays fixed during training, and the transitions from one `LoopState` to the next.

    Args:
        n_rows: The number of training rows.
        widths: The number of input columns of each view.
        recipe: The settings.
        seeds: One model is trained for each.
        extensions: Custom loss terms, modules and optimizer.
    """

    def __init__(
        self,
        n_rows: int,
        widths: Sequence[int],
        recipe: Recipe,
        seeds: Sequence[int],
        extensions: Extensions = NO_EXTENSIONS,
    ) -> None:
        self.extensions = extensions
        self.n_rows, self.widths, self.recipe, self.seeds = n_rows, widths, recipe, seeds
        self.devices = Devices(len(seeds) * recipe.members)
        self._train_chunk = get_jitted_train_chunk(self._make_network(1), recipe.batch_size)
        self.pretrain_chunks, joint_chunks = recipe.count_chunks(n_rows)
        self.rates = np.concatenate(
            [
                plan.compute_learning_rates(recipe, self.pretrain_chunks, joint=False),
                plan.compute_learning_rates(recipe, joint_chunks, joint=True),
            ]
        )

    def init_state(self, n_clusters: int) -> LoopState:
        """Return the state before the first step."""
        rngs, n_rows = self._make_rngs(stream=0), self.n_rows
        network = self._make_network(n_clusters)
        params = init_params(network, rngs, self.recipe.loud_width)
        return LoopState(
            train=self.devices.shard_runs(init_state(params, self.extensions)),
            next_chunk=0,
            end_chunk=np.full(len(self.seeds), len(self.rates)),
            log_target=np.full((len(rngs), n_rows, n_clusters), -np.log(n_clusters), np.float32),
            labels=np.zeros((len(self.seeds), n_rows), np.int32),
            history=np.zeros(
                (len(rngs), self.rates.size, len(self.extensions.term_names)), np.float32
            ),
            latents=np.zeros((len(rngs), n_rows, self.recipe.latent_size), np.float32),
        )

    def compile(
        self, n_clusters: int, representation_count: int, has_decoder_targets: bool
    ) -> None:
        """Compile the step. This needs only shapes, so it can overlap with preprocessing."""
        values = np.zeros((representation_count, self.n_rows, sum(self.widths)), np.float32)
        inputs = NetworkInputs(values, np.zeros((len(self.widths), self.n_rows), np.float32))
        data = self._replicate_data(TrainingData(inputs, values if has_decoder_targets else None))
        self._call_step(self._train_chunk.lower, self.init_state(n_clusters), data).compile()

    def pretrain(self, state: LoopState, data: TrainingData) -> Iterator[LoopState]:
        """Yield the state after each chunk. The last one has its `latents`."""
        device_data = self._replicate_data(data)
        while state.next_chunk < self.pretrain_chunks:
            state = self._run_chunk(state, device_data)
            if state.next_chunk == self.pretrain_chunks:
                state = self.update_latents(state, data.inputs)
            yield state

    def update_latents(self, state: LoopState, inputs: NetworkInputs) -> LoopState:
        """Return `state` with the fused means of its current parameters."""
        params, network = (
            self.devices.shard_runs(state.train.params),
            self._make_network(state.n_clusters),
        )
        parts = [
            infer_block(params, block, network=network).fused
            for block in self._replicate_blocks(inputs)
        ]
        latents = np.concatenate(to_host(parts), axis=1)[:, : self.n_rows]
        health.check_latents(latents, state.next_chunk * self.recipe.chunk_steps)
        return state._replace(latents=latents)

    def finetune(
        self, state: LoopState, data: TrainingData, target: JointTarget
    ) -> Iterator[LoopState]:
        """Yield the state after each chunk of joint training."""
        device_data, probabilities = self._replicate_data(data), None
        update_target: Callable[[LoopState], LoopState] = lambda state: state  # noqa: E731
        if target.distribution is None:
            update_target = functools.partial(
                self._update_target, self._replicate_blocks(data.inputs)
            )
        else:
            probabilities = plan.compute_sampling_probabilities(target.labels[0])
            has_started = state.next_chunk > self.pretrain_chunks
            if has_started and not np.array_equal(state.labels, target.labels):
                # The checkpoint's leaves differ, as they may on a machine that rounds differently.
                # Restart this stage from its weights, and keep the latents that give these leaves.
                restarted = self._start_joint_stage(self.update_latents(state, data.inputs), target)
                state = restarted._replace(next_chunk=self.pretrain_chunks, latents=state.latents)
                yield (state := self._run_chunk(state, device_data, probabilities))
        if state.next_chunk == self.pretrain_chunks:
            yield (state := update_target(self._start_joint_stage(state, target)))
        while state.next_chunk < state.end_chunk.max():
            yield (state := update_target(self._run_chunk(state, device_data, probabilities)))

    def get_params(self, state: LoopState) -> list[TrainedParams]:
        """Return each seed's parameters and loss history, on the host."""
        params, steps = to_host(state.train.params), self.recipe.chunk_steps
        params["centroids"] = params["centroids"][:, : state.n_clusters]

        def select_seed(index: int) -> TrainedParams:
            runs = slice(index * self.recipe.members, (index + 1) * self.recipe.members)
            history = state.history[runs, : state.end_chunk[index] * steps]
            losses = history[:, -steps:, Terms._fields.index("clustering")].mean(axis=1)
            return TrainedParams(
                jax.tree.map(lambda leaf: leaf[runs], params),
                softmax(-losses.astype(float) / _MEMBER_TEMPERATURE),
                dict(zip(self.extensions.term_names, history.mean(axis=0).T, strict=True)),
                self.pretrain_chunks * steps,
            )

        return [select_seed(index) for index in range(len(self.seeds))]

    def _make_rngs(self, stream: int) -> list[np.random.Generator]:
        members = range(self.recipe.members)
        return [np.random.default_rng([seed, m, stream]) for seed in self.seeds for m in members]

    def _make_network(self, n_clusters: int) -> Network:
        return make_network(self.recipe, self.widths, n_clusters, **self.extensions.modules)

    def _replicate_data(self, data: TrainingData) -> TrainingData:
        row_count, targets = get_padded_row_count(self.recipe, self.n_rows), data.decoder_targets
        if targets is not None:
            targets = np.pad(targets, ((0, 0), (0, row_count - self.n_rows), (0, 0)))
        return self.devices.replicate(TrainingData(data.inputs.pad_rows(row_count), targets))

    def _replicate_blocks(self, inputs: NetworkInputs) -> list[NetworkInputs]:
        return self.devices.replicate([block for _, block in inputs.split_blocks()])

    def _call_step(
        self,
        step: Callable[..., Any],
        state: LoopState,
        data: TrainingData,
        probabilities: Float[np.ndarray, " rows"] | None = None,
    ) -> Any:
        chunk, network = state.next_chunk, self._make_network(state.n_clusters)
        recipe = plan.scale_pair_weights(self.recipe, len(self.widths))
        # A seed that has converged continues with a learning rate of zero.
        rates = np.outer(np.repeat(chunk < state.end_chunk, recipe.members), self.rates[chunk])
        indices, *schedule = plan.draw_chunk_inputs(
            recipe,
            self._make_rngs(1 + chunk),
            self.n_rows,
            rates,
            chunk >= self.pretrain_chunks,
            chunk,
            probabilities,
            self.extensions.loss_terms,
        )
        log_target, padded_count = state.log_target, data.inputs.presence.shape[1]
        if log_target.shape[1:] != (padded_count, network.n_clusters):
            pad = np.subtract((len(rates), padded_count, network.n_clusters), log_target.shape)
            log_target = np.pad(to_host(log_target), [(0, n) for n in pad], constant_values=-np.inf)
            # A batch larger than the data is completed with a padding row, which has no view.
            pad = min(recipe.batch_size, padded_count) - indices.shape[-1]
            indices = np.pad(indices, [(0, 0), (0, 0), (0, pad)], constant_values=padded_count - 1)
        train, log_target, schedule = self.devices.shard_runs((state.train, log_target, schedule))
        arguments = data.inputs, log_target, self.devices.shard_indices(indices), *schedule
        return step(
            train,
            *arguments,
            data.decoder_targets,
            network=network,
            sample_pairs=recipe.sample_pairs,
            extensions=self.extensions,
        )

    def _run_chunk(
        self,
        state: LoopState,
        data: TrainingData,
        probabilities: Float[np.ndarray, " rows"] | None = None,
    ) -> LoopState:
        trained, terms = self._call_step(self._train_chunk, state, data, probabilities)
        end = (state.next_chunk + 1) * self.recipe.chunk_steps
        history = state.history.copy()
        history[:, end - self.recipe.chunk_steps : end] = to_host(terms)
        health.check_losses(history[:, :end], self.extensions.term_names)
        return state._replace(train=trained, next_chunk=state.next_chunk + 1, history=history)

    def _start_joint_stage(self, state: LoopState, target: JointTarget) -> LoopState:
        n_clusters, labels, distribution = target
        network = self._make_network(n_clusters)
        # A fixed target trains the centroids, but Eq 8 only sharpens what they already assign.
        find_centroids = fit_centroids if distribution is None else compute_cluster_means
        by_run = zip(state.latents, labels.repeat(self.recipe.members, axis=0), strict=True)
        centroids = processes.broadcast(np.stack([find_centroids(*x, n_clusters) for x in by_run]))
        params = to_host(state.train.params)
        params["centroids"] = pad_centroids(centroids.astype(np.float32), network)
        if network != self._make_network(state.n_clusters):
            params["classifier"] = init_params(network, self._make_rngs(stream=0))["classifier"]
        distribution = np.eye(n_clusters)[labels] if distribution is None else distribution
        with np.errstate(divide="ignore"):
            log_target = np.log(distribution, dtype=np.float32).repeat(self.recipe.members, axis=0)
        train = self.devices.shard_runs(init_state(params, self.extensions))
        return state._replace(train=train, log_target=log_target, labels=labels.astype(np.int32))

    def _update_target(self, blocks: list[NetworkInputs], state: LoopState) -> LoopState:
        """Recompute Eq 8 on all rows, and stop each seed whose labels have converged."""
        params, network, chunk = (
            state.train.params,
            self._make_network(state.n_clusters),
            state.next_chunk,
        )
        n_clusters = state.n_clusters
        parts = [infer_block(params, block, network=network).log_q for block in blocks]
        log_target, labels = _compute_target(parts, self.n_rows, n_clusters, self.recipe.members)
        labels = processes.broadcast(to_host(labels))
        health.check_labels(labels, n_clusters, chunk * self.recipe.chunk_steps)
        has_converged = np.mean(labels != state.labels, axis=1) < self.recipe.tol
        has_converged &= chunk > self.pretrain_chunks  # agreeing with k-means is not converging
        end_chunk = np.where(has_converged, np.minimum(state.end_chunk, chunk), state.end_chunk)
        return state._replace(log_target=log_target, labels=labels, end_chunk=end_chunk)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _compute_target(
    blocks: list[Float[Array, "runs block padded"]], n_rows: int, n_clusters: int, n_members: int
) -> tuple[Float[Array, "runs rows clusters"], Int[Array, "seeds rows"]]:
    """Compute each run's target and each seed's labels, from its members' mean assignment."""
    log_q = jnp.concatenate(blocks, axis=1)[:, :n_rows, :n_clusters]
    log_q = jax.nn.logsumexp(log_q.reshape(-1, n_members, *log_q.shape[1:]), axis=1)
    log_target = jax.vmap(maths.log_target_distribution)(log_q)
    return jnp.repeat(log_target, n_members, axis=0), log_q.argmax(axis=-1)
