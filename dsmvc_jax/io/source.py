"""Parses a file argument, `[name=]path[:member,member]`."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from dsmvc_jax.data.views import format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.io.files import COMPRESSIONS
from dsmvc_jax.runtime.files import expand_path

TENX_MATRIX = "matrix.mtx"


@dataclass(frozen=True)
class Source:
    """One file argument.

    Attributes:
        name: The view name that the user chose.
        members: The selected columns, sheets, variables or matrices.
        is_restored: Whether `members` come from a fitted file, so that this one may lack some.
    """

    path: Path
    name: str | None = None
    members: tuple[str, ...] = ()
    is_restored: bool = False

    @property
    def uncompressed_path(self) -> Path:
        """The path without a compression suffix."""
        return self.path.with_suffix("") if self.path.suffix.lower() in COMPRESSIONS else self.path

    @property
    def format(self) -> str:
        """The lowercase suffix, or "" for a name such as `TCGA.BRCA.sampleMap_HiSeqV2`."""
        suffix = ".zarr" if self.path.is_dir() else self.uncompressed_path.suffix.lower()
        return suffix if len(suffix) <= len(".parquet") else ""

    @property
    def stem(self) -> str:
        """The file's name without its suffixes, or the name of a 10x directory."""
        if self.uncompressed_path.name.lower() == TENX_MATRIX:
            return self.path.resolve().parent.name
        return self.uncompressed_path.stem if self.format else self.uncompressed_path.name

    def select_members(self, members: Mapping[str, Any]) -> dict[str, Any]:
        """Return the requested `members`, or all. Raise InputError for an unknown one."""
        matches = {pattern: match_names(pattern, members) for pattern in self.members}
        unknown = [pattern for pattern, names in matches.items() if not names]
        if unknown and not (self.is_restored and any(matches.values())):
            known = format_names(members, 20)
            raise InputError(f"{self.path} has no {unknown[0]!r}; it has {known}.")
        return {name: members[name] for names in matches.values() for name in names} or {**members}

    def get_view_name(self, member: str, view_count: int, kept_names: Iterable[str] = ()) -> str:
        """Name a view after its member, or after the file if it is the file's only view."""
        if self.name:
            return f"{self.name}_{member}" if view_count > 1 else self.name
        return member if view_count > 1 or self.members or member in kept_names else self.stem


def parse_source(argument: str | Path) -> Source:
    """Parse a file argument. Raise InputError if it names no readable path."""
    if source := find_source(argument):
        return source
    if not os.path.isdir(directory := expand_path(argument)):  # noqa: PTH112
        raise InputError(f"{argument} does not exist.")
    matrices = shlex.join(map(str, sorted(directory.glob(f"*/*{TENX_MATRIX}*"))))
    raise InputError(
        f"{argument} is a directory that is not a Zarr store and does not have one matrix.mtx. "
        + (f"Pass {matrices}." if matrices else "Pass one file for each view.")
    )


def find_source(
    argument: str | Path, find_path: Callable[[str], Path | None] | None = None
) -> Source | None:
    """Parse a file argument, or return None.

    The path is the longest prefix that `find_path` resolves; by default, that exists.
    """
    prefix, _, remainder = str(argument).partition("=")
    for name, text in ((None, str(argument)), (prefix or None, remainder)):
        parts = text.split(":")
        for count in range(len(parts), 0, -1):
            if path := (find_path or _find_path)(":".join(parts[:count])):
                members = map(str.strip, ":".join(parts[count:]).split(","))
                return Source(path, name, tuple(filter(None, members)))
    return None


def match_names(pattern: str, names: Iterable[str]) -> list[str]:
    """List the names that match a shell pattern. Brackets are literal, and `z` matches `z[0]`."""
    if pattern in (names := list(names)):
        return [pattern]
    escaped = pattern.replace("[", "[[]")
    return [name for name in names if fnmatchcase(name, escaped) or name.startswith(f"{pattern}[")]


def list_directory(directory: Path) -> dict[str, Path]:
    """Return a directory's entries by lowercase name, without any compression suffix."""
    paths = sorted(directory.glob("*"))
    return {Source(path).uncompressed_path.name.lower(): path for path in paths}


def _find_path(text: str) -> Path | None:
    """Resolve a file, Zarr store or 10x directory. Unlike Path, os.path accepts overlong names."""
    path = expand_path(text)
    if not (text and os.path.isdir(path)):  # noqa: PTH112
        return path if os.path.isfile(path) else None  # noqa: PTH113
    entries = list_directory(path)
    if {".zgroup", "zarr.json"} & entries.keys():
        return path
    matrices = [entry for name, entry in entries.items() if name.endswith(TENX_MATRIX)]
    return matrices[0] if len(matrices) == 1 else None
