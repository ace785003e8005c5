"""Inference with trained networks: latents and soft assignments from the means, without noise."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dsmvc_jax import maths
from dsmvc_jax.maths.dec import compute_squared_distances
from dsmvc_jax.model.compiler import INFERENCE_OPTIONS
from dsmvc_jax.model.networks import Network, Params, assign, decode, encode

# Every call has this many rows, so any number of rows needs one compiled program, and a row's
# result does not depend on the other rows.
BLOCK_ROWS = 512


class NetworkInputs(NamedTuple):
    """The concatenated views in each representation. An absent view holds zeros."""

    values: Float[Array | np.ndarray, "representations rows columns"]
    presence: Float[Array | np.ndarray, "views rows"]

    def split_blocks(self, first: int = 0) -> Iterator[tuple[slice, "NetworkInputs"]]:
        """Yield blocks of `BLOCK_ROWS`, the last one padded with rows that have no view.

        Each is paired with the slice of its unpadded rows, offset by `first`.
        """
        for start in range(0, self.presence.shape[1], BLOCK_ROWS):
            block = NetworkInputs(*(x[:, start : start + BLOCK_ROWS] for x in self))
            row_slice = slice(first + start, first + start + block.presence.shape[1])
            yield row_slice, block.pad_rows(BLOCK_ROWS)

    def pad_rows(self, n_rows: int) -> "NetworkInputs":
        """Append rows that have no view, up to `n_rows`."""
        if not (pad := n_rows - self.presence.shape[1]):
            return self
        values = np.pad(self.values, ((0, 0), (0, pad), (0, 0)))
        return NetworkInputs(values, np.pad(self.presence, ((0, 0), (0, pad))))


def get_representation_indices(
    params: Params, rows: NetworkInputs, n_members: int
) -> Int[np.ndarray, " runs"]:
    """Return each run's representation. A seed's members cycle through them."""
    return np.arange(len(params["view_logits"])) % n_members % len(rows.values)


def select_representation(
    values: Any, representation: Any, rows: Any = slice(None)
) -> Float[Array, "rows columns"]:
    """Return `values[representation, rows]`."""
    # A single representation is shared by all runs, and indexing it per run would copy it for each.
    return jnp.asarray(values)[representation if len(values) > 1 else 0, rows]


class Inference(NamedTuple):
    """The outputs of `infer_block`."""

    fused: Float[Any, "runs rows latent"]
    log_q: Float[Any, "runs rows clusters"]
    view_labels: Int[Any, "rows views"]  # the first run's nearest centroid to each view's mean


@functools.partial(jax.jit, static_argnames="network", compiler_options=INFERENCE_OPTIONS)
def infer_block(params: Params, block: NetworkInputs, *, network: Network) -> Inference:
    """Pass one block through every run's encoders, Eq 5 and Eq 7."""

    def run(params: Params, representation: Any) -> tuple[Array, Array, Array]:
        mean = encode(network, params, select_representation(block.values, representation)).mean
        fused = maths.fuse(mean, params["view_logits"], jnp.asarray(block.presence))
        return mean, fused, assign(network, params, fused)

    means, fused, log_q = jax.vmap(run)(
        params, get_representation_indices(params, block, network.members)
    )
    distances = compute_squared_distances(means[0], params["centroids"][0])
    return Inference(fused, log_q, distances.argmin(axis=-1).T)


@functools.partial(jax.jit, static_argnames="network", compiler_options=INFERENCE_OPTIONS)
def cross_decode_block(
    params: Params, block: NetworkInputs, *, network: Network
) -> list[Float[Array, "_views rows _features"]]:
    """Decode each view from the fusion of the others, averaged over runs; one array per stack."""
    others = (1 - jnp.eye(len(network.widths)))[..., None] * block.presence

    def run(params: Params, representation: Any) -> list[Array]:
        mean = encode(network, params, select_representation(block.values, representation)).mean
        fused = jax.lax.map(functools.partial(maths.fuse, mean, params["view_logits"]), others)
        return decode(network, params, fused)

    stacks = jax.vmap(run)(params, get_representation_indices(params, block, network.members))
    return [stack.mean(axis=0) for stack in stacks]
