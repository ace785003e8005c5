"""`dsmvc inspect`, which shows how `fit` would read its files. It does not import JAX."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from absl import flags

from dsmvc_jax.cli import options
from dsmvc_jax.data.schema import Schema, ValidatedViews
from dsmvc_jax.data.streaming import as_dense
from dsmvc_jax.data.views import View, format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.io import Dataset, read_views
from dsmvc_jax.io.file_view import Omission
from dsmvc_jax.preprocessing import sentinels
from dsmvc_jax.preprocessing.view_types import VIEW_TYPES, ViewTypeHint, infer_view_type

_PREVIEW_ROWS, _PREVIEW_COLUMNS = 5, 6
_MAX_LISTED_NAMES = 50
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES = 5000, 2**24  # for inferring the view types


def inspect(files: Sequence[str], flag_values: flags.FlagValues) -> None:
    """Print each view's orientation, IDs, type, first values and omissions, and the labels.

    Raises:
        InputError: If `fit` would refuse the files.
    """
    parameters = options.get_estimator_arguments(flag_values)
    data = read_views(files, **options.get_reader_arguments(flag_values))
    width = sum(view.shape[1] for view in data.views.values())
    sample_size = min(_MAX_SAMPLE_ROWS, max(_MAX_SAMPLE_VALUES // width, 200))
    views = Schema.learn(
        data.views, lambda count: np.sort(np.random.default_rng(0).permutation(count)[:sample_size])
    )
    declared_types = _get_declared_types(parameters["view_types"], list(data.views))
    lines = []
    for index, name in enumerate(data.views):
        view_type = declared_types.get(name) or _infer_type(views, index, parameters)
        # The summary's last clauses abbreviate the omissions, which are listed in full below.
        title, *facts = re.split(r"; [a-z ]+ left out: ", data.notes[index])[0].split("; ")
        facts += [f"type: {view_type}", *_describe_omissions(data.omissions[name])]
        preview = _format_preview(data.views[name], data.ids).splitlines()
        lines += [title, *(f"  {line}".rstrip() for line in (*facts, "", *preview)), ""]
    print("\n".join([*lines, *data.notes[len(data.views) :], *_describe_items(data)]))


def _get_declared_types(view_types: Any, names: list[str]) -> Mapping[str, str]:
    if isinstance(view_types, list) and len(view_types) == len(names):
        view_types = dict(zip(names, view_types, strict=True))
    declared = view_types or {}
    if isinstance(declared, list) or {*declared} - {*names} or {*declared.values()} - {*VIEW_TYPES}:
        raise InputError(
            f"--view_types must give some of the views {format_names(names, 20)} one of the types "
            f"{format_names(VIEW_TYPES)}."
        )
    return declared


def _infer_type(views: ValidatedViews, index: int, parameters: Mapping[str, Any]) -> str:
    """Infer a view's type from the sampled rows, with its missing-value codes masked."""
    columns, codes = views.schema.views[index], parameters["missing_values"]
    matrix = views.matrices[index][np.flatnonzero(views.present[index])]
    if not matrix.shape[0]:
        return "unknown, as few items have this view"
    declared_codes = () if isinstance(codes, str) else codes
    missing = sentinels.Sentinels.from_codes(declared_codes, matrix.shape[1])
    if codes == "auto":
        missing = missing._replace(codes=sentinels.detect_codes(matrix))
    starts = columns.starts
    one_hot = [i for column in columns.categories for i in range(*starts[column : column + 2])]
    return infer_view_type(missing.mask(matrix), ViewTypeHint(one_hot=one_hot))


def _describe_omissions(omissions: Sequence[Omission]) -> Iterator[str]:
    groups = defaultdict(list)
    for kind, name, reason in omissions:
        groups[kind, reason].append(name)
    for (kind, reason), names in groups.items():
        yield f"{kind} left out ({reason}): {format_names(names, _MAX_LISTED_NAMES)}"


def _format_preview(view: Any, ids: np.ndarray) -> str:
    """Format the first rows and columns, with control characters in their text escaped."""
    if isinstance(view, View):
        values = as_dense(view.values[:_PREVIEW_ROWS][:, :_PREVIEW_COLUMNS])
        view = pd.DataFrame(values, columns=view.columns and view.columns[:_PREVIEW_COLUMNS])
    corner = view.iloc[:_PREVIEW_ROWS, :_PREVIEW_COLUMNS].set_axis(ids[:_PREVIEW_ROWS])
    corner = corner.astype(object).map(_format_entry)
    return corner.rename(index=_format_entry, columns=_format_entry).to_string()


def _format_entry(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else repr(str(value)[:40])[1:-1]


def _describe_items(data: Dataset) -> Iterator[str]:
    yield f"IDs: {format_names(data.ids, 3)}"
    yield f"labels: {'none' if data.labels is None else _format_counts(data.labels)}"
    if data.batch is not None:
        yield f"batches: {_format_counts(data.batch)}"
    if data.annotations is not None:
        yield f"annotations: {format_names(data.annotations, _MAX_LISTED_NAMES)}"
    if data.survival is not None:
        events = data.survival.dropna()["event"]
        yield (
            f"survival: {(events == 1).sum():,} events, {(events == 0).sum():,} censored, "
            f"{len(data.ids) - len(events):,} unknown"
        )


def _format_counts(values: np.ndarray) -> str:
    counts = Counter(value for value in values.tolist() if value is not None)
    largest = ", ".join(f"{str(value)!r} ({count:,})" for value, count in counts.most_common(8))
    return f"{len(counts):,} distinct: {largest}" + ", ..." * (len(counts) > 8)
