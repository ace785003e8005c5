"""Several processes that fit one model, joined by `jax.distributed`.

Every process must make the same calls in the same order. In a single process they cost nothing.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils
from jaxtyping import Int
from scipy import sparse

from dsmvc_jax.errors import DSMVCError, InputError

Tree = TypeVar("Tree")

_MIN_MESSAGE_BYTES, _MAX_MESSAGE_BYTES = 2**10, 2**24  # each size compiles a program


def is_primary_process() -> bool:
    """Return whether this is the process that shows progress and writes files."""
    return jax.process_index() == 0


def get_shard_indices(n_items: int) -> Int[np.ndarray, " rows"]:
    """Return this process's rows. The shards are contiguous, in the order of the processes."""
    index, count = jax.process_index(), jax.process_count()
    return np.arange(n_items * index // count, n_items * (index + 1) // count)


def gather(tree: Tree) -> list[Tree]:
    """Return each process's `tree` of arrays, sparse matrices and scalars. Shapes may differ."""
    if jax.process_count() == 1:
        return [tree]
    leaves, structure = jax.tree.flatten(tree)
    return [jax.tree.unflatten(structure, received) for received in _gather_leaves(leaves)]


def broadcast(tree: Tree) -> Tree:
    """Return the primary process's `tree`, for values that depend on time, chance or rounding."""
    if jax.process_count() == 1:
        return tree
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, _gather_leaves(leaves if is_primary_process() else [])[0])


def check_same(describe: Callable[[], str], subject: str) -> None:
    """Raise `InputError`, naming `subject`, if `describe()` differs between the processes."""
    if jax.process_count() > 1:
        with propagate_errors():
            local = describe()
        if len(set(gather(local))) > 1:
            raise InputError(f"The processes were given different {subject}. Give all the same.")


@contextlib.contextmanager
def propagate_errors() -> Iterator[None]:
    """Raise one process's input or I/O error in all, so that the others do not block."""
    try:
        yield
    except (DSMVCError, OSError) as error:
        gather(str(error))
        raise
    for index, message in enumerate(gather("")):
        if message:
            raise InputError(f"In process {index}: {message}")


def _gather_leaves(leaves: list[Any]) -> list[list[Any]]:
    """Gather as msgpack bytes, since JAX would round float64 and needs equal shapes."""
    encoded = {str(index): _encode_leaf(leaf) for index, leaf in enumerate(leaves)}
    packed = serialization.msgpack_serialize(encoded)
    sizes = _gather_bytes(np.int64(len(packed)).tobytes(), 8).view(np.int64).ravel().tolist()
    size = min(max(1 << max(sizes).bit_length(), _MIN_MESSAGE_BYTES), _MAX_MESSAGE_BYTES)
    received = np.empty((len(sizes), max(sizes) + size), np.uint8)
    for start in range(0, max(sizes), size):
        received[:, start : start + size] = _gather_bytes(packed[start : start + size], size)
    pairs = zip(received, sizes, strict=True)
    unpacked = (serialization.msgpack_restore(row[:length].tobytes()) for row, length in pairs)
    return [[_decode_leaf(state[str(i)]) for i in range(len(state))] for state in unpacked]


def _gather_bytes(local: bytes, length: int) -> np.ndarray:
    return multihost_utils.process_allgather(np.frombuffer(local.ljust(length), np.uint8))


def _encode_leaf(leaf: Any) -> Any:
    if not sparse.issparse(leaf):
        return leaf
    return {"parts": [leaf.data, leaf.indices, leaf.indptr], "shape": list(leaf.shape)}


def _decode_leaf(leaf: Any) -> Any:
    if not isinstance(leaf, dict):
        return leaf
    return sparse.csr_array(tuple(leaf["parts"]), tuple(leaf["shape"]), copy=True)
