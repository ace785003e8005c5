"""Opens files: optional imports, decompression, and one-line errors for corrupt input."""

import importlib
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dsmvc_jax.data.limits import check_unpacked_size
from dsmvc_jax.errors import InputError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}  # the module for each suffix
HDF5_CACHE_BYTES = 2**25  # so that scattered rows in one chunk decompress it once
_UNCHECKED_BYTES = 2**29  # the most that is decompressed into memory before the size is known


def import_extra(module: str, extra: str, path: Path) -> Any:
    """Import an optional dependency. Raise InputError with the install command if it is absent."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0].replace("_", "-")
        raise InputError(
            f"Reading {path} needs {package}: run `pip install {package}`, "
            f'or `pip install ".[{extra}]"` in a clone of dsmvc-jax.'
        ) from None


@contextmanager
def convert_read_errors(path: Path | str) -> Iterator[None]:
    """Convert any exception that a library raises on a corrupt file to InputError."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from error


def read_chunks(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    """Iterate over a binary file in blocks."""
    return iter(lambda: file.read(2**18), b"")


def check_zip_size(path: Path) -> None:
    """Raise InputError if the archive's uncompressed size exceeds the limit."""
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(sum(entry.file_size for entry in archive.infolist()), path)


def read_bytes(path: Path) -> bytes:
    """Read and decompress a file. Raise InputError if its size exceeds the limit."""
    check_unpacked_size(compressed_size := path.stat().st_size, path)
    if (module := COMPRESSIONS.get(path.suffix.lower())) is None:
        return path.read_bytes()
    with path.open("rb") as compressed, importlib.import_module(module).open(compressed) as file:
        start = file.read(_UNCHECKED_BYTES)
        check_unpacked_size(len(start), path)
        if len(start) < _UNCHECKED_BYTES:
            return start
        del start
        for _ in read_chunks(file):  # extrapolates the size so far to the whole file
            check_unpacked_size(file.tell() * compressed_size / compressed.tell(), path)
        size = file.tell()
        file.seek(0)
        return file.read(size)
