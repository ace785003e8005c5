"""The command's flags, their help, and their meaning as arguments of the library."""

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags

from dsmvc_jax.errors import InputError
from dsmvc_jax.recipes import RECIPES
from dsmvc_jax.runtime.settings import apply_changes, parse_changes

_TEXT, _SWITCH = flags.DEFINE_string, flags.DEFINE_boolean
_TEXTS = flags.DEFINE_multi_string
_SWITCHES = functools.partial(_TEXTS, boolean=True)  # --header, and also --header=rna=false
_USAGE = {
    "fit": "dsmvc fit FILE...\n  Cluster the items that the files describe, and write a report.",
    "edit": "dsmvc edit RUN [FILE...]\n  Change the clusters of RUN. FILE is an input that moved.",
    "predict": "dsmvc predict RUN FILE...\n  Assign new items to the clusters of RUN.",
    "inspect": "dsmvc inspect FILE...\n  Show how fit would read the files. It takes fit's flags.",
}
# Each flag's absl definition function, default, `name=PLACEHOLDER` and description.
_FLAGS: dict[str, list[tuple[Any, Any, str, str]]] = {
    "fit": [
        (_TEXT, "auto", "clusters=K", "a number, a range such as 2-12, or auto"),
        (flags.DEFINE_float, 1.0, "resolution=R", "above 1, auto gives more clusters"),
        (_TEXT, None, "known_labels=F", "a file with the classes of some items, to guide the fit"),
        (_TEXT, "run", "out=DIRECTORY", "the output directory"),
        (flags.DEFINE_integer, 0, "seed=N", "the same seed gives the same clusters"),
        (flags.DEFINE_list, None, "view_weights=W", "such as 2,1 or rna=2,protein=1"),
        (flags.DEFINE_list, None, "view_types=T", "such as rna=counts,age=continuous"),
        (_TEXT, "auto", "missing_values=V", "codes such as -999,-1, auto or none"),
        (_SWITCH, False, "figures", "also write each plot as a PDF"),
        (_TEXT, None, "write=FILE", "save a copy of an .h5ad or .h5mu input, with the results"),
        (_TEXT, "auto", "recipe=NAME", "auto or paper"),
        (flags.DEFINE_multi_string, [], "set=NAME=VALUE", "change a setting; may be repeated"),
        (_SWITCH, False, "overwrite", "replace an existing run"),
        (_TEXT, None, "coordinator=H:P", "with several hosts, the address and port of process 0"),
        (_TEXT, None, "process=I/N", "the index of this process and their count, such as 0/2"),
    ],
    "edit": [
        (flags.DEFINE_integer, None, "level=K", "select the level of K clusters; use it alone"),
        (_TEXTS, [], "merge=A,B", "merge these clusters; may be repeated"),
        (_TEXTS, [], "split=A[:N]", "split this cluster, into N parts if set; may be repeated"),
        (_TEXT, None, "names=FILE", "a table with the columns cluster and name"),
        (_TEXT, "edited", "out=DIRECTORY", "the output directory, outside RUN"),
        (_SWITCH, False, "figures", "also write each plot as a PDF"),
        (_SWITCH, False, "overwrite", "replace an existing run there"),
    ],
    "predict": [
        (_TEXT, "predictions.csv", "out=FILE", "the output file"),
        (_SWITCH, False, "rescale", "match the fitted scale; assumes a similar mix of groups"),
        (_SWITCH, False, "overwrite", "replace that file"),
    ],
    "inspect": [],
    "reading": [
        (_TEXTS, None, "id_column=C", "a name, a position from 0, first, last or none"),
        (_TEXTS, None, "label_column=C", "the same for true labels, which only score"),
        (_TEXT, None, "labels=FILE", "true labels in a file of their own"),
        (_SWITCHES, None, "header=BOOL", "true if the first row holds names, false if not"),
        (_TEXTS, None, "header_row=R", "the row of names: an entry in it, or its line from 0"),
        (_TEXTS, None, "items_in=SIDE", "rows or columns; for one view, as in rna=columns"),
        (_TEXT, None, "match_ids=HOW", "loose joins IDs that nearly match; exact does not"),
        (_TEXTS, None, "ignore=A,B*", "columns, sheets or modalities to leave out"),
        (_TEXTS, None, "ignore_rows=A,3", "rows to leave out, by name or by line from 0"),
        (_TEXTS, None, "na_values=A,B*", "text that means missing among numbers, such as '<LOD'"),
        (_TEXTS, None, "decimal=MARK", "point or comma"),
        (_TEXTS, None, "annotate=A", "a table, or columns, to compare with"),
        (_TEXT, None, "batch=C", "the column that has each item's batch"),
        (_TEXT, None, "survival=T,E", "the columns of follow-up time and event"),
    ],
}
READER_FLAGS = ("known_labels", *(form.partition("=")[0] for _, _, form, _ in _FLAGS["reading"]))
_FLAG_GROUPS = {
    "fit": ("fit", "reading"),
    "edit": ("edit",),
    "predict": ("predict", "reading"),
    "inspect": ("fit", "reading"),
}
_FILES = """\
FILE is CSV, TSV, Excel, Parquet, MATLAB, NumPy, AnnData, MuData, Zarr or 10x.
  name=FILE names a view, and FILE:a,b* picks columns, sheets or matrices."""


def format_help(arguments: Sequence[str]) -> str:
    """Return the help of the command that `arguments` names, or else of all commands."""
    titles = {name: usage for name, usage in _USAGE.items() if name in arguments[:2]} or _USAGE
    if any("reading" in _FLAG_GROUPS[command] for command in titles):
        titles = titles | {"reading": _FILES}
    lines = []
    for group, title in titles.items():
        lines.append(title)
        for _, default, form, text in _FLAGS[group]:
            note = "" if default is False or default in (None, []) else f" (default: {default})"
            lines.append(f"    --{form:<16} {text}{note}")
        lines.append("")
    return "\n".join([*lines, "dsmvc --version"])


def parse_arguments(arguments: Sequence[str]) -> tuple[list[str], flags.FlagValues]:
    """Parse a command line.

    Args:
        arguments: The command's name, then its paths and flags.

    Returns:
        The paths and the flags.

    Raises:
        InputError: If the command or a flag is unknown, or a path is missing.
    """
    command, flag_values = arguments[0], flags.FlagValues()
    if command not in _USAGE:
        raise InputError(f"The command is {command!r}; use fit, edit, predict or inspect.")
    for group in _FLAG_GROUPS[command]:
        for define, default, form, text in _FLAGS[group]:
            define(form.partition("=")[0], default, text, flag_values=flag_values)
    try:
        paths = flag_values(arguments)[1:]
    except flags.Error as error:
        raise InputError(f"{str(error).rstrip('.')}. See dsmvc {command} --help.") from None
    if len(paths) < 1 + (command == "predict"):
        raise InputError(f"A path is missing: {_USAGE[command].splitlines()[0]}")
    if not flag_values.out:
        raise InputError("--out is empty.")
    return paths, flag_values


def get_reader_arguments(flag_values: flags.FlagValues) -> dict[str, Any]:
    """Return the keyword arguments of `read_views`."""
    return {name: flag_values[name].value for name in READER_FLAGS if name in flag_values}


def get_estimator_arguments(flag_values: flags.FlagValues) -> dict[str, Any]:
    """Return the keyword arguments of `DSMVC`.

    Raises:
        InputError: If a flag's value is invalid.
    """
    if flag_values.recipe not in RECIPES:
        raise InputError(f"--recipe is {flag_values.recipe!r}; use {' or '.join(RECIPES)}.")
    if not 0 <= flag_values.seed < 2**32:
        raise InputError(f"--seed is {flag_values.seed}; use a number from 0 to {2**32 - 1}.")
    changes = parse_changes(flag_values.set)
    return _parse_clusters(flag_values.clusters) | {
        "resolution": flag_values.resolution,
        "recipe": apply_changes(RECIPES[flag_values.recipe], changes)
        if changes
        else flag_values.recipe,
        "view_weights": _parse_per_view(
            "view_weights", flag_values.view_weights, float, "2,1 or rna=2,protein=1"
        ),
        "view_types": _parse_per_view(
            "view_types", flag_values.view_types, str, "counts,binary or rna=counts"
        ),
        "missing_values": _parse_missing_values(flag_values.missing_values),
        "random_state": flag_values.seed,
    }


def _parse_missing_values(text: str) -> str | list[float]:
    try:
        return text if text in ("auto", "none") else [float(code) for code in text.split(",")]
    except ValueError:
        message = f"--missing_values is {text!r}; use numbers such as -999,-1, auto or none."
        raise InputError(message) from None


def _parse_clusters(text: str) -> dict[str, Any]:
    if text == "auto":
        return {"n_clusters": "auto"}
    if re.fullmatch(r"[1-9]\d*", text):
        return {"n_clusters": int(text)}
    if (bounds := re.fullmatch(r"([1-9]\d*)-(\d+)", text)) and int(bounds[1]) <= int(bounds[2]):
        return {"n_clusters": "auto", "cluster_range": (int(bounds[1]), int(bounds[2]))}
    raise InputError(f"--clusters is {text!r}; use a number, a range such as 2-12, or auto.")


def _parse_per_view(
    flag: str, items: Sequence[str] | None, parse_value: Callable[[str], Any], example: str
) -> list[Any] | dict[str, Any] | None:
    """Parse `items` as a list in the views' order, or as a dict by view name."""
    if not items:
        return None
    names, _, texts = zip(*(item.rpartition("=") for item in items), strict=True)
    with contextlib.suppress(ValueError):
        values = list(map(parse_value, texts))
        if not any(names):
            return values
        if all(names) and len(set(names)) == len(names):
            return dict(zip(names, values, strict=True))
    raise InputError(f"--{flag}={','.join(items)} is not like {example}.")
