"""Directories that hold arrays and a description of them in JSON: models and checkpoints.

A write adds new arrays, reads them back, and then atomically replaces the JSON that points to them.
So after a kill, a full disk or a concurrent write, the directory holds one complete version.
"""

import contextlib
import json
import re
import shutil
import uuid
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from dsmvc_jax.errors import InputError
from dsmvc_jax.runtime import array_files
from dsmvc_jax.runtime.array_files import Arrays
from dsmvc_jax.runtime.files import lock_directory, sync, write_text

Kind = Literal["model", "checkpoint"]

_ARRAYS_NAME = re.compile(r"[a-z]+-[0-9a-f]{32}(\.npz)?")


class Saved(NamedTuple):
    """The contents of a directory: the format version, JSON data and nested arrays."""

    version: int
    description: Any
    arrays: Arrays


def write(directory: Path, kind: Kind, saved: Saved) -> None:
    """Replace the model or checkpoint in `directory`.

    Raises:
        InputError: If `directory` holds a foreign JSON file of the same name.
        OSError: If the write fails, which leaves the previous contents.
    """
    arrays = jax.tree.map(np.asarray, saved.arrays)
    write_arrays = array_files.write_archive if kind == "model" else array_files.write_orbax
    name = f"{kind}-{uuid.uuid4().hex}" + (".npz" if kind == "model" else "")
    index = {"format": f"dsmvc-jax {kind}", "version": saved.version, "arrays": name}
    index |= {"checksums": _compute_checksums(saved.description, arrays), kind: saved.description}
    with lock_directory(directory, kind, wait=True) as is_locked:
        _get_referenced_names(directory, kind)  # never overwrite a foreign file of that name
        unused = {name}
        try:
            write_arrays(directory / name, arrays)
            sync(directory / name)
            if _read_verified_arrays(directory, kind, index) is None:
                raise OSError(f"Saving failed: the {kind} could not be read back from {directory}.")
            unused |= _get_referenced_names(directory, kind)
            write_text(directory / f"{kind}.json", json.dumps(index, indent=1))
        finally:
            # Without a lock, other arrays here may be a write in progress and not a killed one.
            unused |= _list_array_names(directory, kind) if is_locked else set()
            _delete(directory, unused - _get_referenced_names(directory, kind))


def read(directory: Path, kind: Kind, newest_version: int, skip: Collection[str] = ()) -> Saved:
    """Read what `write` saved, except the top-level arrays in `skip`.

    Raises:
        InputError: If the contents are missing, corrupt or of a format above `newest_version`.
    """
    index = _read_index(directory, kind)
    if index["version"] > newest_version:
        raise InputError(
            f"{directory} holds a {kind} of format {index['version']}, and this release reads "
            f"up to format {newest_version}. Upgrade dsmvc-jax."
        )
    if (arrays := _read_verified_arrays(directory, kind, index, skip)) is not None:
        return Saved(index["version"], index[kind], arrays)
    if _get_referenced_names(directory, kind) != {index["arrays"]}:  # it was replaced as we read
        return read(directory, kind, newest_version, skip)
    raise make_corruption_error(directory, kind)


def make_corruption_error(directory: Path, kind: Kind) -> InputError:
    """Return the error for a model or checkpoint whose arrays are corrupt."""
    return InputError(
        f"The {kind} in {directory} is damaged: its files are missing or corrupt. "
        "Copy it again from its source, or fit again."
    )


def remove(directory: Path, kind: Kind) -> None:
    """Delete what `write` made, and then the directory if it is empty."""
    (directory / f"{kind}.json").unlink(missing_ok=True)
    _delete(directory, _list_array_names(directory, kind))
    with contextlib.suppress(OSError):
        directory.rmdir()


def move(directory: Path, destination: Path, kind: Kind) -> None:
    """Move what `write` made, the index first, so that a kill leaves no dangling index."""
    for name in [f"{kind}.json", *_get_referenced_names(directory, kind)]:
        (directory / name).rename(destination / name)


def _read_verified_arrays(
    directory: Path, kind: Kind, index: dict[str, Any], skip: Collection[str] = ()
) -> Arrays | None:
    """Return None if the arrays are unreadable or fail their checksums."""
    path = directory / index["arrays"]
    try:
        if path.suffix == ".npz":
            arrays = array_files.read_archive(path, skip)
        else:
            arrays = array_files.read_orbax(path)
    except MemoryError:
        raise
    except Exception:  # zipfile, Orbax and TensorStore raise many types, plain Exception included
        return None
    actual = _compute_checksums(index[kind], arrays)
    expected = {key: crc for key, crc in index.get("checksums", {}).items() if key not in skip}
    return arrays if expected.items() <= actual.items() else None


def _compute_checksums(description: Any, arrays: Arrays) -> dict[str, int]:
    checksums = {"description": zlib.crc32(json.dumps(description).encode())}
    for key, tree in arrays.items():
        for leaf in jax.tree.leaves(tree):
            checksums[key] = zlib.crc32(np.ascontiguousarray(leaf).data, checksums.get(key, 0))
    return checksums


def _read_index(directory: Path, kind: Kind) -> dict[str, Any]:
    path = directory / f"{kind}.json"
    if not path.is_file():
        raise InputError(f"There is no saved {kind} in {directory}: {path.name} is missing.")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        index = json.loads(path.read_bytes())
        is_valid = index["format"] == f"dsmvc-jax {kind}" and isinstance(index["version"], int)
        if is_valid and kind in index and _ARRAYS_NAME.fullmatch(index["arrays"]):
            return index
    raise InputError(f"{path} is damaged, or is not a dsmvc-jax {kind}.")


def _get_referenced_names(directory: Path, kind: Kind) -> set[str]:
    has_index = (directory / f"{kind}.json").exists()
    return {_read_index(directory, kind)["arrays"]} if has_index else set()


def _list_array_names(directory: Path, kind: Kind) -> set[str]:
    return {path.name for path in directory.glob(f"{kind}-*") if _ARRAYS_NAME.match(path.name)}


def _delete(directory: Path, names: Collection[str]) -> None:
    for path in (directory / name for name in names):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
