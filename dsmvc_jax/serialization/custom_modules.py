"""Checking that a model is loaded with the encoder and decoder that it was fitted with.

Their code is not saved. Their outputs for a fixed input are, which also detects a module with the
same parameter shapes and another activation.
"""

import functools
from typing import Any

import flax.errors
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dsmvc_jax.errors import InputError
from dsmvc_jax.inference.model import Model
from dsmvc_jax.model.networks import Network, Params, decode, encode

_TOLERANCE = 1e-3  # of the relative error of each module's outputs
_OUTPUT_COUNT = 16  # per module


def describe_modules(model: Model) -> dict[str, Any] | None:
    """Return the custom modules' roles and outputs as JSON data, or None if there are none."""
    if not (roles := list(model.extensions.modules)):
        return None
    outputs = _compute_outputs(model.network, model.inference_params)
    return {"roles": roles, "outputs": outputs.tolist()}


def check_modules(model: Model, saved: dict[str, Any] | None) -> None:
    """Check the modules of a loaded `model` against the result of `describe_modules`.

    Raises:
        InputError: If a module is missing or unexpected, does not fit the saved parameters, or
            computes other outputs from them.
    """
    expected, passed = saved["roles"] if saved else [], list(model.extensions.modules)
    advice = "Pass the modules of the fit, and no others: DSMVC.load(path, extensions=...)."
    if passed != expected:
        raise InputError(
            f"The model was fitted with the custom modules {expected}, but {passed} were passed. "
            f"A saved model holds no code. {advice}"
        )
    if not saved:
        return
    subject = f"The {' or '.join(passed)} in extensions"
    try:
        outputs = np.asarray(_compute_outputs(model.network, model.inference_params))
    except flax.errors.FlaxError as error:
        reason = str(error).partition(" (https")[0]
        message = f"{subject} does not fit the saved parameters: {reason} {advice}"
        raise InputError(message) from None
    errors = np.linalg.norm(outputs - saved["outputs"], axis=1)
    if not np.all(errors <= _TOLERANCE * np.linalg.norm(saved["outputs"], axis=1)):
        raise InputError(f"{subject} computes other outputs than when it was saved. {advice}")


@functools.partial(jax.jit, static_argnames="network")
def _compute_outputs(network: Network, params: Params) -> Float[Array, "2 outputs"]:
    """Return fixed projections of the first member's encoder and decoder outputs."""

    def make_matrix(*shape: int) -> np.ndarray:
        return np.cos(np.arange(np.prod(shape)) ** 2.0).reshape(shape).astype(np.float32)

    def project(outputs: Any) -> Array:
        values = jnp.concatenate([output.ravel() for output in outputs])
        return make_matrix(_OUTPUT_COUNT, len(values)) @ values

    params = jax.tree.map(lambda leaf: leaf[0], params)
    with jax.default_matmul_precision("highest"):
        mean = encode(network, params, jnp.asarray(make_matrix(2, sum(network.widths)))).mean
        return jnp.stack([project([mean]), project(decode(network, params, mean))])
