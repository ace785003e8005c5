"""Hashes that identify a run's data and settings."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from dsmvc_jax.data.streaming import SPARSE_PARTS, Matrix


def hash_arrays(matrices: Iterable[Matrix]) -> str:
    """Return the SHA-256 of the matrices' shapes, dtypes and contents."""
    digest = hashlib.sha256()
    for matrix in matrices:
        digest.update(f"{matrix.shape} {matrix.dtype}".encode())
        is_dense = isinstance(matrix, np.ndarray)
        for part in [matrix] if is_dense else [getattr(matrix, name) for name in SPARSE_PARTS]:
            for start in range(0, len(part), 4096):  # in slices, so that only a slice is copied
                digest.update(part[start : start + 4096].tobytes())
    return digest.hexdigest()


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file, or of the names and hashes of a directory's files."""
    if path.is_dir():
        files = filter(Path.is_file, path.rglob("*"))
        return hash_json({file.relative_to(path).as_posix(): hash_file(file) for file in files})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(value: Any) -> str:
    """Return the SHA-256 of a JSON-serializable value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
