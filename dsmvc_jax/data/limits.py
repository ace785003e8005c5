"""Size limits, each of which is checked before the input is loaded."""

from pathlib import Path
from typing import Any

from dsmvc_jax.errors import InputError

MAX_VIEWS = 256
MAX_COLUMNS = 5_000_000
MAX_ROWS = 200_000_000
MAX_UNPACKED_BYTES = 16 * 2**30
# A .npy, HDF5 or Zarr input above the first size stays on disk, and may reach the second.
STREAMED_BYTES, MAX_STREAMED_BYTES = 2**27, 4 * 2**40


def check_size(n_views: int = 1, n_columns: int = 1, n_rows: int = 1, *, location: str) -> None:
    """Raise InputError, naming `location`, if a count exceeds its limit."""
    sizes = (n_views, MAX_VIEWS), (n_columns, MAX_COLUMNS), (n_rows, MAX_ROWS)
    for unit, (size, limit) in zip(("views", "columns", "rows"), sizes, strict=True):
        if size > limit:
            raise InputError(f"{location} has {size:,} {unit}; the limit is {limit:,}.")


def check_shape(shape: Any, location: str) -> None:
    """Apply `check_size` to a matrix of unknown orientation."""
    check_size(n_rows=int(max(shape)), n_columns=int(min(shape)), location=location)


def check_unpacked_size(n_bytes: float, path: Path | str, limit: int | None = None) -> None:
    """Raise InputError if `n_bytes` exceeds `limit`, by default the limit for loaded files."""
    if n_bytes > (limit := limit or MAX_UNPACKED_BYTES):
        raise InputError(f"{path} unpacks to over {limit / 2**30:,g} GiB, the limit.")


def is_streamed(n_bytes: int, path: Path) -> bool:
    """Return whether an input of this uncompressed size stays on disk.

    Raises:
        InputError: If it exceeds the limit for streamed files.
    """
    check_unpacked_size(n_bytes, path, MAX_STREAMED_BYTES)
    return n_bytes > STREAMED_BYTES


def list_stored_arrays(node: Any) -> list[Any]:
    """List the arrays in an open HDF5 or Zarr group, recursively, or the array `node` itself."""
    if hasattr(node, "nbytes"):
        return [node]
    if hasattr(node, "members"):  # Zarr
        children = [child for _, child in node.members(max_depth=None)]
    else:
        children = []
        node.visititems(lambda _, child: children.append(child))
    return [child for child in children if hasattr(child, "nbytes")]


def get_stored_size(node: Any) -> int:
    """Return the uncompressed bytes in an open HDF5 or Zarr group or array."""
    return sum(array.nbytes for array in list_stored_arrays(node))
