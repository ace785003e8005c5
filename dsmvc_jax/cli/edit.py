"""`dsmvc edit`, which selects a level of a run, or merges, splits and names its clusters."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import flags

from dsmvc_jax import editing
from dsmvc_jax.analysis.markers import find_cluster
from dsmvc_jax.cli import inputs, launch, results, run_directory
from dsmvc_jax.data.views import format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.estimator import DSMVC
from dsmvc_jax.io.options import Options, split_names
from dsmvc_jax.io.source import parse_source
from dsmvc_jax.io.tables import metadata
from dsmvc_jax.io.tables.values import as_strings
from dsmvc_jax.runtime.files import expand_path

_NAME_COLUMNS = ("cluster", "name")


class Edits(NamedTuple):
    """The requested edits. Every cluster number refers to the run that is read.

    Attributes:
        level: The number of clusters of the level to select.
        merges: The groups of clusters to merge.
        splits: The number of parts, or "auto", by cluster.
        names: The new names, by cluster.
    """

    level: int | None
    merges: list[list[int]]
    splits: dict[int, int | str]
    names: dict[int, str]


def run_edit(paths: Sequence[str], flag_values: flags.FlagValues) -> None:
    """Edit a run's clusters, and write a complete new run to `--out`.

    Args:
        paths: The run's directory, then any inputs that have moved, or their directories.
        flag_values: The parsed flags.

    Raises:
        InputError: If an edit is invalid, an input is missing or has changed, or `--out` is in use.
    """
    run, output = expand_path(paths[0]), results.Output.from_flags(flag_values)
    _check_flags(flag_values, run, output.directory)
    model_directory, layout = run_directory.find_model(run)
    summary = run_directory.read_summary(run)
    with run_directory.lock_run_directory(output.directory):
        located = inputs.locate_inputs(run, summary, layout or {}, paths[1:])
        protected_paths = [*located.hashes, *run_directory.list_run_paths(run)]
        protected_paths += [parse_source(flag_values.names).path] if flag_values.names else []
        output.check_available(located.reader_arguments, protected_paths)
        launch.start_backend(preallocate=False)
        original = DSMVC.load(model_directory)
        edits = parse_edits(flag_values, original.cluster_names_)
        if edits.splits or edits.level is not None:  # fail before the files are read
            editing.get_level_diagnostics(original._get_state())
        data = inputs.read_dataset(located.files, located.reader_arguments, layout)
        model = apply_edits(original, data.views, edits)
        mapping = _map_clusters(original, model)
        _print_mapping(original, model, mapping)
        provenance = inputs.describe_inputs(located.files, located.hashes, output.directory) | {
            "device": summary.get("device"),
            "settings": summary["settings"] | located.reader_arguments,
            "recipe": dataclasses.asdict(model.fitted_.recipe),
            "edited_run": str(run),
            "cluster_mapping": mapping,
        }
        data = dataclasses.replace(data, layout=layout or data.layout)
        output.write_run(model, data, data.views, provenance, source_run=run)
    output.print_paths()


def parse_edits(flag_values: flags.FlagValues, cluster_names: Sequence[str]) -> Edits:
    """Convert `--level`, `--merge`, `--split` and `--names` to cluster numbers.

    Raises:
        InputError: If a cluster is unknown, or is in more than one merge or split.
    """
    merges, splits = [], []
    for value in flag_values.merge:
        merges.append([_parse_cluster(x, cluster_names, "--merge") for x in split_names(value)])
        if len(merges[-1]) < 2:
            raise InputError(f"--merge is {value!r}; list two or more clusters, such as 2,4.")
    for value in flag_values.split:
        match = None if value in cluster_names else re.fullmatch(r"(.+):(\d+)", value)
        cluster = _parse_cluster(match[1] if match else value, cluster_names, "--split")
        splits.append((cluster, int(match[2]) if match else "auto"))
    clusters = [cluster for group in merges for cluster in group] + [c for c, _ in splits]
    if repeated := [cluster for cluster in clusters if clusters.count(cluster) > 1]:
        raise InputError(
            f"--merge and --split list cluster {repeated[0]} more than once. List each cluster "
            "once, and edit the new run to go further."
        )
    names = read_names(flag_values.names, cluster_names) if flag_values.names else {}
    return Edits(flag_values.level, merges, dict(splits), names)  # type: ignore[arg-type]


def read_names(argument: str, cluster_names: Sequence[str]) -> dict[int, str]:
    """Read the table of `--names`. A row with an empty name is skipped.

    Args:
        argument: The file argument.
        cluster_names: The current names, which the column `cluster` may use instead of numbers.

    Returns:
        The new names, by cluster number.

    Raises:
        InputError: If a column is missing, or a cluster is unknown or has two names.
    """
    table = metadata.open_table("names", parse_source(argument), Options())
    columns = [name.lower() for name in table.names or ()]
    if any(columns.count(name) != 1 for name in _NAME_COLUMNS):
        raise InputError(
            f"{table.location} needs a header with the columns cluster and name, but has "
            f"{format_names(table.names or ()) or 'none'}."
        )
    names: dict[int, str] = {}
    entries = (as_strings(table.frame[columns.index(name)]) for name in _NAME_COLUMNS)
    for text, name in zip(*entries, strict=True):
        if name:
            cluster = _parse_cluster(text, cluster_names, f"{table.location}: cluster")
            if names.setdefault(cluster, name) != name:
                raise InputError(
                    f"{table.location} names cluster {cluster} both {names[cluster]!r} and "
                    f"{name!r}."
                )
    if not names:
        raise InputError(f"{table.location} has no entry in its column 'name'.")
    return names


def apply_edits(original: DSMVC, views: Any, edits: Edits) -> DSMVC:
    """Return `original` after `edits`: first the splits, which keep numbers, then merges and names.

    The parts of a named cluster are `name.1`, `name.2`. Merged clusters join their names with `+`.
    """
    if edits.level is not None:
        return original.select_level(edits.level)
    model = original
    for cluster, part_count in edits.splits.items():
        model = model.split_cluster(views, cluster, part_count)
    if edits.merges:
        model = model.merge_clusters(*edits.merges)
    mapping, names = _map_clusters(original, model), defaultdict(list)
    for cluster, name in sorted(edits.names.items()):
        for index, target in enumerate(targets := mapping[cluster], start=1):
            names[target].append(name if len(targets) == 1 else f"{name}.{index}")
    joined_names = {cluster: "+".join(dict.fromkeys(parts)) for cluster, parts in names.items()}
    return model.rename_clusters(joined_names) if joined_names else model


def _check_flags(flag_values: flags.FlagValues, run: Path, output_directory: Path) -> None:
    has_level = flag_values.level is not None
    if has_level == bool(flag_values.merge or flag_values.split or flag_values.names):
        raise InputError(
            "--level renumbers the clusters, so it cannot be combined with --merge, --split or "
            "--names. Select the level first, then edit the new run."
            if has_level
            else "Pass an edit: --level, --merge, --split or --names. See dsmvc edit --help."
        )
    resolved = output_directory.resolve()
    if run.exists() and any(p.exists() and p.samefile(run) for p in (resolved, *resolved.parents)):
        raise InputError(f"--out is {output_directory}, but must be outside the run {run}.")


def _parse_cluster(text: str, cluster_names: Sequence[str], flag: str) -> int:
    """Digits are a cluster's number, and any other text is its name."""
    digits = text.removesuffix(".0")  # pandas writes a column of integers with gaps as floats
    return find_cluster(int(digits) if digits.isdecimal() else text, cluster_names, flag)


def _map_clusters(original: DSMVC, edited: DSMVC) -> dict[int, list[int]]:
    """List, for each cluster of `original`, the clusters of `edited` that have its rows."""
    overlaps = np.zeros((original.n_clusters_, edited.n_clusters_), bool)
    overlaps[original.labels_, edited.labels_] = True
    return {cluster: np.flatnonzero(row).tolist() for cluster, row in enumerate(overlaps)}


def _print_mapping(original: DSMVC, edited: DSMVC, mapping: dict[int, list[int]]) -> None:
    print("Edits:", *edited.edits_[len(original.edits_) :], sep="\n  ")
    print("Old cluster -> new clusters:")
    for cluster, targets in mapping.items():
        new = ", ".join(editing.describe_cluster(edited.cluster_names_, c) for c in targets)
        print(f"  {editing.describe_cluster(original.cluster_names_, cluster)} -> {new or 'none'}")
