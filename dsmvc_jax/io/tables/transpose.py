"""Transposes a table with features in rows, leaving out the columns that are not samples."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from dsmvc_jax.data.views import format_names
from dsmvc_jax.errors import InputError
from dsmvc_jax.io import names as name_rules
from dsmvc_jax.io.file_view import FEATURE_ANNOTATION, IGNORED, NOT_SELECTED
from dsmvc_jax.io.names import find_measure_words, get_name_pattern
from dsmvc_jax.io.source import match_names
from dsmvc_jax.io.tables import values
from dsmvc_jax.io.tables.orientation import find_row_name_column
from dsmvc_jax.io.tables.table import MIN_ROWS, Table, format_flag, format_patterns

_SCALE_RATIO, _MIN_CORRELATION = 10, 0.5
_SAMPLE_WORD = re.compile(r"pool(ed)?|control|ctrl|normal|tumou?r|ref(erence)?|blank|mock|wt|qc")


def transpose_table(table: Table) -> None:
    """Put the items in rows. Raise InputError if it is ambiguous which columns are items."""
    import pandas as pd

    table.frame = table.frame[~table.find_blank_rows()]
    name_index = find_row_name_column(table)
    names = None if name_index is None else values.as_strings(table.frame[name_index]).tolist()
    samples = _find_samples(table, name_index, names or ())
    matrix = table.frame[samples].to_numpy()
    if matrix.dtype == object and table.decimal == ".":  # a row of text made every entry an object
        frame = pd.DataFrame(dict(enumerate(map(values.try_floats, matrix))))
    else:
        frame = pd.DataFrame(matrix.T)
    if table.names is not None:
        table.annotation_counts = 0, table.annotation_counts[1] or _count_groupings(frame, names)
        frame.insert(0, "id", [table.names[index] for index in samples])
        names = names and [table.get_name(name_index or 0), *names]
    table.first_is_id, table.is_numbered = table.names is not None, False
    table.names, table.frame = names, frame.set_axis(range(frame.shape[1]), axis=1)


def _count_groupings(frame: Any, names: Sequence[str] | None) -> int:
    """Count the rows above a numeric matrix that are text, or have a name such as `Group`."""
    if names is None or len(names) < MIN_ROWS:
        return 0
    is_matrix = all(dtype.kind != "O" for dtype in frame.dtypes.iloc[MIN_ROWS // 2 :])
    for index in range(MIN_ROWS // 2):
        head, name = values.get_first_entries(frame[index]), names[index]
        is_grouping = name_rules.is_grouping_name(name) or name_rules.is_possible_label_name(name)
        if not (is_grouping or (is_matrix and (values.are_text(head) or (index and not head)))):
            return index
    return 0


def _find_samples(table: Table, name_index: int | None, features: Sequence[str]) -> list[int]:
    reasons = dict.fromkeys(table.find_ignored_columns(), IGNORED)
    # Members select features or, if one of them matches none, columns, as `LFQ*` does.
    matches = [match_names(pattern, table.names or ()) for pattern in table.patterns]
    is_selected = all(matches) and not all(match_names(p, features) for p in table.patterns)
    if is_selected:
        selected, table.patterns = table.find_columns(set().union(*matches)), ()
        reasons = dict.fromkeys(set(table.frame) - set(selected), NOT_SELECTED) | reasons
    reasons = _find_annotation_columns(table, name_index, _find_uninformative(table) | reasons)
    reasons.pop(name_index, None)  # type: ignore[arg-type]
    table.omit_columns(reasons)
    table.layout["feature_annotations"] = [
        table.get_name(index) for index in sorted(reasons) if reasons[index] != "empty"
    ]
    if not (samples := [i for i in table.frame if i != name_index and i not in reasons]):
        raise InputError(
            f"{table.location} has no column of measurements, so pass --items_in=rows."
        )
    names = list(map(table.get_name, samples))
    _check_single_measure(table, names)
    are_samples_known = is_selected or table.fitted or table.annotation_counts[0]
    if not are_samples_known and (odd := _find_odd_names(names)):
        raise InputError(
            f"{table.location}: cannot tell if {format_names(odd)} is a sample, as it is not named "
            f"like the others. Pass {format_flag('ignore', odd)} to leave it out, or name the file "
            f"as {shlex.quote(f'{table.source.path}:{format_patterns(odd)},*')} to keep it."
        )
    return samples


def _find_uninformative(table: Table) -> dict[int, str]:
    """Return the empty columns, and those with one value unless most of the matrix has it."""
    if not table.names:  # the columns are matched to other files by position
        return {}
    numbers = table.frame.select_dtypes("number")
    matrix = numbers.to_numpy(float, na_value=np.nan)
    reasons = dict.fromkeys(numbers.columns[np.isnan(matrix).all(axis=0)], "empty")
    minima, counts = np.fmin.reduce(matrix), (~np.isnan(matrix)).sum(axis=0)
    is_constant = (minima == np.fmax.reduce(matrix)) & (counts >= 5) & (not table.fitted)
    for value in np.unique(minima[is_constant]):
        if 2 * (matrix == value).sum() < counts.sum():
            reasons |= dict.fromkeys(numbers.columns[is_constant & (minima == value)], "constant")
    return reasons


def _find_annotation_columns(
    table: Table, name_index: int | None, reasons: dict[int, str]
) -> dict[int, str]:
    """Add to `reasons` the columns of text, with names such as `length`, or unlike the samples."""
    names = table.names or [""] * table.frame.shape[1]
    # Text under a name that is numbered as many others are is still a sample.
    forms = [(name[:1], *get_name_pattern(name)) for name in names]
    counts = Counter(form for form in forms if form[-1])
    text = (i for i in table.find_text_columns() if counts[forms[i]] <= max(2, len(names) / 4))
    annotations = {i for i in text if values.are_text(values.get_first_entries(table.frame[i]))}
    annotations.update(range(1, 1 + table.annotation_counts[0]), [0] if name_index == 1 else [])
    if not table.names:
        return dict.fromkeys(annotations, FEATURE_ANNOTATION) | reasons
    annotations |= set(table.find_columns(table.fitted.get("feature_annotations", ())))
    named = {i for i, name in enumerate(names) if name_rules.is_feature_annotation_name(name)}
    if len(named) <= max(12, len(names) / 2):  # more would be items, with names such as ID_A
        annotations |= named
    rest = sorted(set(range(len(names))) - {*annotations, *reasons, name_index})
    patterns = Counter(get_name_pattern(names[index]) for index in rest)
    if usual := [i for i in rest if patterns[get_name_pattern(names[i])] > max(2, len(rest) / 10)]:
        for end in (0, -1):
            while len(usual) > 3 and _is_outlier(table, usual[end], usual, has_odd_name=False):
                annotations.add(usual.pop(end))
        first = max((index for index in annotations if index < usual[0]), default=-1)
        last = min((index for index in annotations if index > usual[-1]), default=len(names))
        for index in (index for index in rest if not usual[0] <= index <= usual[-1]):
            if not first < index < last or _is_outlier(table, index, usual, has_odd_name=True):
                annotations.add(index)
    return dict.fromkeys(annotations, FEATURE_ANNOTATION) | reasons


def _is_outlier(table: Table, index: int, samples: Sequence[int], *, has_odd_name: bool) -> bool:
    """Return whether a column's values differ from the samples'; by less with an odd name."""
    others = [sample for sample in samples[1:-1] if sample != index][:50]
    numbers = table.frame.iloc[table.annotation_counts[1] : 1000][[index, *others]]
    if any(dtype.kind == "O" for dtype in numbers.dtypes):
        numbers = numbers.apply(table.parse_numbers)
    if any(dtype.kind not in "iuf" for dtype in numbers.dtypes):
        return False
    matrix = np.nan_to_num(numbers.to_numpy(float, na_value=np.nan), posinf=0, neginf=0)
    scale, *scales = numbers.abs().replace(np.inf, np.nan).mean().fillna(0)
    is_integer, *are_integer = (matrix % 1 == 0).all(axis=0)
    is_larger = scale > max(scales) * _SCALE_RATIO
    if not has_odd_name:  # one library may be much deeper than the rest
        is_far_larger = scale > max(scales) * _SCALE_RATIO**2 > 0
        is_coordinate = is_larger and is_integer and not any(are_integer)
        return len(matrix) >= MIN_ROWS and (is_far_larger or is_coordinate)
    if is_larger or scale < min(scales) / _SCALE_RATIO or is_integer not in are_integer:
        return True
    # Samples mostly agree on which features are high.
    correlation, *usual = numbers.rank().corr().to_numpy()[:, 1:].mean(axis=1)
    return len(matrix) >= MIN_ROWS and min(usual) > _MIN_CORRELATION > 2 * correlation


def _find_odd_names(names: Sequence[str]) -> list[str]:
    """Return the few names at either end with a unique stem; if many have one, with no digit."""
    if all(map(find_measure_words, names)):
        return []
    stems = [re.findall(r"[^\W\d_]*", name.lower())[0] for name in names]
    unique = {s for s, n in Counter(stems).items() if n == 1 and not _SAMPLE_WORD.fullmatch(s)}
    odd = {name for name, stem in zip(names, stems, strict=True) if stem in unique}
    for few in (odd, {name for name in odd if not get_name_pattern(name)[1]}):
        if len(few) <= len(names) / 5:
            return [*takewhile(few.__contains__, names), *takewhile(few.__contains__, names[::-1])]
    return []


def _check_single_measure(table: Table, names: Sequence[str]) -> None:
    """`S1_count` and `S1_TPM` are one sample, whereas `S1_tumour` and `S1_normal` are two."""
    groups = defaultdict(list)
    for name in names:
        groups[tuple(find_measure_words(name))].append(name)
    if len(groups) >= max(2, len(names) / 2) and not re.search(r"\d", "".join(names)):
        raise InputError(
            f"{table.location} seems to hold the measurements of one sample: "
            f"{format_names(names)}. Merge such files into one table, with a column per sample."
        )
    min_size = max(2, *map(len, groups.values())) / 2
    blocks = {words: group for words, group in groups.items() if len(group) > min_size}
    examples, plain = [group[0] for group in blocks.values()], blocks.pop((), [""])[0]
    # Beside plain names, `beta_1` may be a cell, but `S1_TPM` and a p-value are not.
    is_measure = re.compile(rf"{re.escape(plain)}|(?i:detection|val|call)").search
    if len(examples) < 2 or not any(is_measure(group[0]) for group in blocks.values()):
        return
    patterns = []
    for (word, *_), group in blocks.items():
        prefixes, suffixes = ({name.partition(word)[side] for name in group} for side in (0, 2))
        suffix = suffixes.pop() if len(suffixes) == 1 else "*"
        patterns.append(f"{prefixes.pop()}{word}*" if len(prefixes) == 1 else f"*{word}{suffix}")
    advice = "Choose one: " + " or ".join(f"'{table.source.path}:{p}'" for p in patterns)
    advice = f"Leave the others out with {format_flag('ignore', patterns)}" if plain else advice
    raise InputError(
        f"{table.location} has several measurements of an item: {format_names(examples)}. {advice}."
    )
