"""Paths, atomic writes and directory locks."""

import contextlib
import errno
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from dsmvc_jax.errors import InputError

_LOCK_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~`. Unlike `Path.expanduser`, this accepts a name such as `~draft`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def get_cache_directory() -> Path:
    """Return the directory of this user's compiled programs and downloads."""
    return expand_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "dsmvc-jax"


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically, as UTF-8."""
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def sync(path: Path) -> None:
    """Flush a file, or every file in a directory, to the disk."""
    for file_path in filter(Path.is_file, [path, *path.rglob("*")]):
        with file_path.open("r+b") as file:
            os.fsync(file.fileno())


def check_writable(directory: Path) -> None:
    """Raise `InputError` unless the nearest existing ancestor of `directory` is writable."""
    nearest = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write in {nearest}: {error.strerror}.") from None


@contextlib.contextmanager
def lock_directory(directory: Path, purpose: str, *, wait: bool) -> Iterator[bool]:
    """Lock `directory` against other processes with the same `purpose`.

    The operating system releases the lock of a killed process. A `directory` that has to be created
    is removed again if it stays empty.

    Yields:
        False if the file system has no locks.

    Raises:
        InputError: If the lock is held and `wait` is False.
    """
    created = [path for path in (directory, *directory.parents) if not os.path.lexists(path)]
    lock_path = directory / f".dsmvc-{purpose}.lock"
    try:
        while True:
            directory.mkdir(parents=True, exist_ok=True)
            with lock_path.open("ab") as lock:
                is_locked = _lock(lock.fileno(), directory, wait)
                if is_locked and not _is_same_file(lock.fileno(), lock_path):
                    continue  # its last holder removed this file while we waited for it
                try:
                    yield is_locked
                finally:
                    with contextlib.suppress(OSError):
                        lock_path.unlink()
                return
    finally:
        for path in created:
            with contextlib.suppress(OSError):  # unless it is empty
                path.rmdir()


def _lock(descriptor: int, directory: Path, wait: bool) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"Another fit is using {directory}. Wait for it to end, or use another directory."
        ) from None
    except OSError as error:
        if error.errno in _LOCK_UNSUPPORTED:
            return False
        raise
    return True


def _is_same_file(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
