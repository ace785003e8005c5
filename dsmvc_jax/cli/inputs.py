"""A command's input files: reading them, recording them in a run, and finding them again."""

import functools
import os
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dsmvc_jax.cli import options
from dsmvc_jax.data.hashes import hash_file
from dsmvc_jax.errors import InputError
from dsmvc_jax.io import Dataset, read_views
from dsmvc_jax.io.dataset import list_input_paths
from dsmvc_jax.io.source import TENX_MATRIX, Source, find_source
from dsmvc_jax.runtime.files import expand_path

_LABEL_FLAGS = ("labels", "known_labels")


class LocatedInputs(NamedTuple):
    """A run's file arguments and reading flags with current paths, and each path's SHA-256."""

    files: list[str]
    reader_arguments: dict[str, Any]
    hashes: dict[Path, str]


def list_paths(files: Sequence[str], reader_arguments: Mapping[str, Any]) -> list[Path]:
    """List the paths that `read_dataset` would read with these arguments."""
    label_files = map(reader_arguments.get, _LABEL_FLAGS)
    return list_input_paths([*files, *label_files], reader_arguments["annotate"])


def read_dataset(
    files: Sequence[str],
    reader_arguments: Mapping[str, Any],
    layout: Mapping[str, Any] | None = None,
) -> Dataset:
    """Call `read_views`, with `layout` as its `like`, and print how the files were read."""
    data = read_views(files, **reader_arguments, like=layout)
    print("Read:", *data.notes, sep="\n  ")
    return data


def describe_inputs(files: Sequence[str], hashes: Mapping[Path, str], run: Path) -> dict[str, Any]:
    """Return the entries of `run`'s `summary.json` that `locate_inputs` needs."""
    # A symbolic link keeps its own name, which is the view's.
    absolute_paths = {path: path.parent.resolve() / path.name for path in hashes}
    return {
        "files": list(files),
        "sha256": {str(path): digest for path, digest in hashes.items()},
        "locations": {
            str(path): [_make_relative(absolute_path, run.resolve()), str(absolute_path)]
            for path, absolute_path in absolute_paths.items()
        },
    }


def locate_inputs(
    run: Path, summary: Mapping[str, Any], view_names: Container[str], user_paths: Sequence[str]
) -> LocatedInputs:
    """Find the files that a run was fitted on, and verify their hashes.

    Args:
        run: The run's directory.
        summary: The contents of its `summary.json`.
        view_names: Its views, which keep their names if their files were renamed.
        user_paths: Files, or directories of files, to search before the recorded locations.

    Raises:
        InputError: If an input is missing or has changed, or one of `user_paths` is no input.
    """
    get_hash, hints = functools.cache(hash_file), list(map(expand_path, user_paths))
    paths: dict[Path, Path] = {}
    for recorded, digest in summary["sha256"].items():
        locations = summary.get("locations", {}).get(recorded, [])
        candidates = list(_list_candidates(Path(recorded), locations, run.resolve(), hints))
        if not (path := next((path for path in candidates if get_hash(path) == digest), None)):
            same_name = [path for path in candidates if path.name == Path(recorded).name]
            raise InputError(
                f"{same_name[0]} has changed since {run} was fitted: its SHA-256 is not the one in "
                "summary.json. Pass the original file after the run, or refit."
                if same_name
                else f"Cannot find {recorded}, an input of {run}. Pass its path, or its "
                f"directory, after the run: dsmvc edit {run} FILE..."
            )
        paths[Path(recorded)] = path
    digests = set(summary["sha256"].values())
    for hint in hints:
        if not (hint.is_dir() or (hint.exists() and get_hash(hint) in digests)):
            problem = f"matches no input of {run} by SHA-256" if hint.exists() else "does not exist"
            raise InputError(f"{hint} {problem}. Pass only the files that were fitted.")

    relocate = functools.partial(_relocate_argument, paths=paths, view_names=view_names)
    arguments = {name: summary["settings"].get(name) for name in options.READER_FLAGS}
    arguments |= {name: arguments[name] and relocate(arguments[name]) for name in _LABEL_FLAGS}
    arguments["annotate"] = arguments["annotate"] and list(map(relocate, arguments["annotate"]))
    files = list(map(relocate, summary["files"]))
    hashes = {path: get_hash(path) for path in list_paths(files, arguments)}
    if unverified := [path for path in hashes if hashes[path] not in digests]:
        raise InputError(f"{unverified[0]} would be read, but is not an input of {run}. Move it.")
    return LocatedInputs(files, arguments, hashes)


def _list_candidates(
    recorded: Path, locations: Sequence[str], run: Path, hints: Sequence[Path]
) -> Iterator[Path]:
    """Yield the existing paths that may be the input `recorded`, the most likely first."""
    candidates = [base / recorded.name for hint in hints for base in (hint, hint.parent)]
    candidates += [Path(os.path.normpath(run / location)) for location in locations]
    # Without locations, a path is relative to the directory in which `fit` ran.
    candidates += [base / recorded for base in (Path(), run, *run.parents)]
    candidates += hints
    for path in candidates:
        # A directory is an input only if it is a Zarr store.
        if (source := find_source(path)) and source.path == path:
            yield path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _relocate_argument(
    argument: str, paths: Mapping[Path, Path], view_names: Container[str]
) -> str:
    """Replace the path in `[name=]path[:members]`. An argument that lists columns is unchanged."""

    def find_recorded_path(text: str) -> Path | None:
        path = expand_path(text)
        matrices = (p for p in paths if p.parent == path and TENX_MATRIX in p.name.lower())
        return path if path in paths else next(matrices, None) if text else None

    if (source := find_source(argument, find_recorded_path)) is None:
        return argument
    path, name = paths[source.path], source.name
    if not name and source.stem in view_names and Source(path).stem != source.stem:
        name = source.stem
    return f"{name}=" * bool(name) + ":".join(filter(None, [str(path), ",".join(source.members)]))


def _make_relative(path: Path, start: Path) -> str:
    """Windows has no relative path between two drives."""
    return os.path.relpath(path, start) if path.drive == start.drive else str(path)
