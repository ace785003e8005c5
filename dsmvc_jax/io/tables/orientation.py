"""Determines whether each table has an item in each row or, as omics tables do, in each column."""

import re
from collections.abc import Sequence
from itertools import compress, permutations

import numpy as np

from dsmvc_jax.data.ids import find_near_matches, is_row_numbering, select_probe_ids
from dsmvc_jax.io import names as name_rules
from dsmvc_jax.io.file_view import FEATURE_ANNOTATION, Omission
from dsmvc_jax.io.names import MAJORITY, SAMPLE_SIZE, STRONG, WEAK, are_gene_symbols, are_serial
from dsmvc_jax.io.tables.id_column import MAX_COMPARED_LISTS, list_id_candidates
from dsmvc_jax.io.tables.table import MIN_ROWS, Table
from dsmvc_jax.io.tables.values import are_text, as_strings, get_first_entries, is_date

Axes = dict[str, list[set[str]]]  # for "rows" and "columns", the IDs that items there would have

_CERTAIN = STRONG + WEAK
_MIN_COHORT, _LARGE_COHORT, _MAX_COHORT = 20, 50, 20_000
_SLIGHT, _CLEAR, _DOMINANT = 0.03, 0.15, 0.6  # fractions of the variance
_NEUTRAL_CORNERS = ("sample", "id", "name")  # some portals write these above the feature names


def orient_tables(tables: Sequence[Table], known_ids: Sequence[set[str]]) -> list[Table]:
    """Set each table's `items_in`, or record an ambiguity, and drop sheets that describe features.

    The evidence, in order: a flag, the fitted table, IDs in other files, and names and values.
    """
    for table in tables:
        table.used_options |= {"items_in"} if table.options.items_in else set()
        table.items_in = table.items_in or table.options.items_in or _get_fitted_axis(table)
    scores = {table: _score_orientation(table) for table in tables if table.items_in is None}
    for sheet, table in permutations(tables, 2):
        if {sheet, table} <= {*tables} and _is_feature_sheet(sheet, table, scores.get(table, 0)):
            kind = "sheets" if sheet.source == table.source else "files"
            table.omit(kind, [sheet.name], f"its rows describe the features of {table.name!r}")
            table.omissions += [part for part in sheet.omissions if part.kind == "sheets"]
            table.used_options |= sheet.used_options
            tables = [other for other in tables if other is not sheet]
    # Comparing IDs is slow, and needless if every table clearly has its items in rows.
    is_undecided = len({t.location for t in tables}) > 1 and any(
        s > -STRONG for s in scores.values()
    )
    axes = {table: _get_axes(table) for table in tables} if known_ids or is_undecided else {}
    for table in sorted(filter(scores.__contains__, tables), key=lambda t: -abs(scores[t])):
        certain = list(known_ids)
        possible: Axes = {"rows": [], "columns": []}
        for other in (other for other in axes if other.location != table.location):
            if axis := other.items_in or _get_certain_axis(scores[other]):
                certain += axes[other][axis]
            else:
                possible = {axis: possible[axis] + axes[other][axis] for axis in possible}
        table.items_in = (
            _find_shared_axis(axes.get(table, {}), certain)
            or _get_certain_axis(scores[table])
            or _find_likely_axis(table, axes.get(table, {}), possible, scores[table])
        )
    for table in (table for table in tables if table.items_in is None):
        reason = "the rows may be features, such as genes, and the columns items"
        table.ambiguities.append(("items_in", ("columns", "rows"), reason))
        table.items_in = "rows"
    return list(tables)


def find_row_name_column(table: Table) -> int | None:
    """Return the column that would name the features if they were in rows; usually the first."""
    first, corner = get_first_entries(table.frame[0]), table.get_name(0)
    is_index = table.names is not None and name_rules.is_index_name(corner)
    if is_index and is_row_numbering(first) and table.frame.shape[1] > 2:
        return int(are_text(get_first_entries(table.frame[1])))
    is_named = name_rules.is_feature_annotation_name(corner) or name_rules.is_item_id_name(corner)
    are_codes = all(map(str.isdecimal, first)) and len(set(first)) > 0.9 * len(first)
    if are_text(first) or is_index or (is_named and are_codes):
        return 0
    for index in table.find_text_columns():
        is_name = name_rules.is_feature_word(table.get_name(index)) or (index == 1 and are_codes)
        if is_name and are_text(get_first_entries(table.frame[index])):
            return index
    return None


def get_row_names(table: Table, max_count: int | None = 10 * SAMPLE_SIZE) -> list[str]:
    """Return evenly spaced row names, or none if they are row numbers, dates or categories."""
    if (index := find_row_name_column(table)) is None:
        return []
    step = len(table.frame) // max_count + 1 if max_count else 1
    names = list(filter(None, as_strings(table.frame[index].iloc[::step]).tolist()))
    is_index = name_rules.is_index_name(table.get_name(index))
    is_numbered = is_index and all(map(str.isdecimal, names[:SAMPLE_SIZE]))
    return [] if is_numbered or 2 * len(set(names)) <= len(names) or is_date(names[0]) else names


def _get_fitted_axis(table: Table) -> str | None:
    if not table.fitted or table.are_fitted_names(table.names or []):
        return "rows" if table.fitted else None
    is_transposed = table.are_fitted_names(get_row_names(table, None))
    return "columns" if is_transposed else table.fitted["items_in"]


def _get_certain_axis(score: int) -> str | None:
    return "columns" if score >= _CERTAIN else "rows" if score <= -STRONG else None


def _score_orientation(table: Table) -> int:
    """Sum the evidence that items are in columns, minus the evidence that they are in rows."""
    across, down = _get_column_names(table), name_rules.sample_names(get_row_names(table))
    if not table.names:
        is_cohort = table.frame.shape[1] > _MIN_COHORT and are_gene_symbols(down)
        return STRONG if name_rules.score_axis(down) == -STRONG else WEAK * is_cohort
    corner = table.get_name(find_row_name_column(table) or 0)
    is_tall, is_serial = len(table.frame) >= len(table.names), are_serial(across)
    leading = [name for name in table.names[:8] if name != corner]
    requested = {table.options.id_column, table.options.label_column, *table.options.annotations}
    is_item_corner = name_rules.is_item_id_name(corner) and corner.lower() not in _NEUTRAL_CORNERS
    evidence = [
        header_score := name_rules.score_axis(across),
        -name_rules.score_axis(down),
        STRONG * (bool(down) and name_rules.is_feature_word(corner)),
        STRONG * (is_serial and sum(map(name_rules.is_coordinate_name, [corner, *leading])) > 1),
        STRONG * any(map(name_rules.is_mass_name, [corner, *leading])),
        WEAK * (bool(down) and is_serial and any(map(name_rules.is_feature_word, leading))),
        WEAK * (are_gene_symbols(down) and (is_tall or is_serial)),
        -WEAK * (are_gene_symbols(across) and not is_tall),
        -WEAK * is_item_corner,
        -STRONG * (not requested.isdisjoint(table.names[1:])),
        -2 * _CERTAIN * any(map(_is_feature_row, table.omissions)),
    ]
    has_labels = any(name_rules.is_label_name(n) and n not in requested for n in table.names[1:])
    score, has_strong = sum(evidence) - STRONG * has_labels, STRONG in evidence
    names_items = is_item_corner and name_rules.is_item_word(corner)
    is_overridable = not names_items and header_score >= 0 and min(evidence) > -STRONG
    if score <= 0 and is_overridable and (down or are_text(across)):
        return WEAK if _are_values_transposed(table, corner, down, score) else score
    if score == WEAK and are_gene_symbols(down):
        score += WEAK * all(_test_values(table, _CLEAR))
    if not has_strong or len(table.frame) < MIN_ROWS:  # such evidence can only prompt a question
        return min(score, STRONG if has_strong or down else 0)
    return score + WEAK * (score >= STRONG and bool(down) and is_tall and is_serial)


def _is_feature_row(row: Omission) -> bool:
    """A row of detection limits or of protein IDs shows that the columns are features."""
    return row.reason == FEATURE_ANNOTATION or name_rules.is_detection_limit_name(row.name)


def _are_values_transposed(table: Table, corner: str, row_names: list[str], score: int) -> bool:
    """Return whether the values outweigh the names, whose `score` is not positive."""
    # Items are typically numbered, below a corner that is empty or like `id`.
    is_numbered = len({re.sub(r"\d+", "0", n) for n in row_names}) <= max(3, len(row_names) / 20)
    is_familiar = name_rules.is_index_name(corner) or name_rules.is_item_id_name(corner)
    if score < 0:
        is_weak = score == -WEAK and corner.lower() not in ("", *_NEUTRAL_CORNERS)
        min_fraction = _SLIGHT if is_weak and not is_numbered else _DOMINANT
        return (is_weak or not is_numbered) and _test_values(table, min_fraction)[0]
    if not row_names:
        return all(_test_values(table, _CLEAR))
    return any(_test_values(table, _CLEAR if is_numbered and is_familiar else _SLIGHT))


def _test_values(table: Table, min_fraction: float) -> tuple[bool, bool]:
    """Return whether the rows differ in level as features do, and whether they outnumber a cohort.

    The first needs `min_fraction` of the variance between the rows. Centered rows give both.
    """
    names, (n_rows, n_columns) = _get_column_names(table), table.frame.shape
    is_cohort, values = len(names) >= _MIN_COHORT, _sample_values(table)
    is_matrix = values.shape[1] >= MAJORITY * len(names) and (is_cohort or are_serial(names))
    if n_rows < MIN_ROWS or not is_matrix or _are_variables(names):
        return False, False
    row_fraction, column_fraction = _decompose_variance(values)
    # Items can be centered too, as spectra are, but then most variance is between the columns.
    is_centered = _are_centered(values) or _are_centered(np.sign(values))
    if is_centered and min_fraction < _DOMINANT and (n_rows > n_columns or column_fraction < 0.5):
        return True, True
    # Items also differ in level in a few columns on one scale, in standardized data and in ratings.
    if not is_cohort:
        min_fraction = _DOMINANT if min_fraction != _CLEAR and n_rows > 10 * n_columns else 1
    elif min_fraction == _CLEAR and (values < 0).mean() > 0.1:
        min_fraction = 1
    if len(np.unique(values[:SAMPLE_SIZE, :SAMPLE_SIZE])) < MIN_ROWS:
        min_fraction = _CLEAR if min_fraction <= _CLEAR else 1
    has_levels = row_fraction > max(min_fraction, 2 / values.shape[1], 3 * column_fraction)
    is_larger = n_rows > n_columns > _LARGE_COHORT and column_fraction < max(row_fraction, 0.05)
    return has_levels and not _are_centered(values.T), is_larger


def _sample_values(table: Table) -> np.ndarray:
    """Return evenly spaced rows of the numeric columns, with NaN for any text among them."""
    import pandas as pd

    rows = table.frame.iloc[:: len(table.frame) // (10 * SAMPLE_SIZE) + 1, 1:_MAX_COHORT]
    numbers = rows.select_dtypes("number")
    if 2 * numbers.shape[1] < rows.shape[1]:
        numbers = rows.iloc[:, :SAMPLE_SIZE].astype(object).apply(pd.to_numeric, errors="coerce")
    values = numbers.to_numpy(float, na_value=np.nan)
    values = np.where(np.isfinite(values), values, np.nan)
    return values[:, ~np.isnan(values).all(axis=0)]


def _are_centered(values: np.ndarray) -> bool:
    """Return whether most rows have a mean within a tenth of a standard error of 0."""
    known = np.nan_to_num(values)
    return bool(np.mean(abs(known.sum(axis=1)) < 0.1 * np.linalg.norm(known, axis=1)) >= MAJORITY)


def _decompose_variance(values: np.ndarray) -> tuple[float, float]:
    """Return the fractions of the ranks' variance that lie between rows and between columns."""
    values = values[:: len(values) // SAMPLE_SIZE + 1, :SAMPLE_SIZE]
    is_known, scores = ~np.isnan(values), np.zeros(values.shape)
    if not (ranks := np.searchsorted(np.sort(values[is_known]), values[is_known])).any():
        return 0, 0
    scores[is_known] = (ranks - ranks.mean()) / ranks.std()
    return scores.mean(axis=1).var(), scores.mean(axis=0).var()


def _get_column_names(table: Table) -> list[str]:
    """Return evenly spaced names of the non-empty columns that do not describe features."""
    names = (table.names or [])[1:]
    step = len(names) // SAMPLE_SIZE + 1
    is_filled = table.frame.iloc[:1000, 1::step].notna().any()
    filled = compress(names[::step], is_filled)
    return [name for name in filled if not name_rules.is_feature_annotation_name(name)]


def _are_variables(names: Sequence[str]) -> bool:
    """Return whether these are default variable names, x1, V1, ..., and not R's X1001 for an ID."""
    is_default = re.compile(r"(?i)(x|v|col|column)[\W_]?0*(\d+)").fullmatch
    numbers = [int(match[2]) for match in map(is_default, names) if match]
    return len(numbers) >= MAJORITY * len(names) and min(numbers, default=0) < _LARGE_COHORT


def _is_feature_sheet(sheet: Table, table: Table, score: int) -> bool:
    """Return whether the rows of `sheet` name the features of `table`, whose `score` is given."""
    is_requested = sheet.source.members or sheet.fitted or sheet.first_is_id
    if is_requested or sheet.location == table.location or not table.names:
        return False
    header, row_names = set(table.names[1:]), set(get_row_names(table, None))
    is_same_workbook, columns = sheet.source == table.source, set((sheet.names or [])[1:])
    for index in sheet.find_text_columns()[:5]:
        entries, name = set(as_strings(sheet.frame[index])), sheet.get_name(index)
        if len(entries & header) > 1 and _are_overlapping(entries, header) and are_text([*header]):
            if any(_are_overlapping(columns, ids) for ids in list_id_candidates(table)):
                return False  # the same features and items, in the other orientation
            score -= STRONG * (is_same_workbook and name_rules.is_feature_word(name))
            score += STRONG * (name_rules.is_item_word(name) and name.lower() != "name")
            if table.items_in:
                return table.items_in == "rows"
            if score or not is_same_workbook:
                return score < (0 if is_same_workbook else -WEAK)
            row_fraction, column_fraction = _decompose_variance(values := _sample_values(table))
            has_levels = row_fraction > max(_CLEAR + 1 / len(header), column_fraction)
            return not (row_names and (has_levels or _are_centered(values)))
        is_transposed = (table.items_in or _get_certain_axis(score)) == "columns"
        if is_same_workbook and is_transposed and _are_overlapping(entries, row_names):
            return header.isdisjoint(columns) and not are_serial(list(columns))
    return False


def _find_likely_axis(table: Table, axes: Axes, others: Axes, score: int) -> str | None:
    """Tables can share features as well as items, so that counts only if nothing contradicts it."""
    shared_axis = _find_shared_axis(axes, others["rows"] + others["columns"])
    if shared_axis == "columns" and _find_shared_axis(axes, others["rows"]) == "columns":
        return "columns" if score >= 0 else "rows"
    if shared_axis == "columns" and score >= 0 and get_row_names(table):
        names = _get_column_names(table)
        is_cohort = len(names) >= 10 and are_serial(names) and not _are_variables(names)
        is_likely = is_cohort and not name_rules.is_item_id_name(table.get_name(0))
        return "columns" if score > 0 or is_likely else None
    return "rows" if score <= (WEAK if shared_axis == "rows" else 0) else None


def _get_axes(table: Table) -> Axes:
    header = (table.names or [])[1:]
    # Numbers above a table without row names are column numbers, which row numbers would match.
    is_named = are_text(header[:100])
    is_named = is_named or bool(get_row_names(table) and not is_row_numbering(header, [0]))
    return {"rows": list_id_candidates(table), "columns": [set(header)] if is_named else []}


def _find_shared_axis(axes: Axes, others: Sequence[set[str]]) -> str | None:
    """Return the only axis whose names another file has: exactly if possible, else nearly."""
    for test, compared in ((_are_overlapping, others), (_are_similar, others[:MAX_COMPARED_LISTS])):
        if shared := [a for a in axes if any(test(ids, o) for ids in axes[a] for o in compared)]:
            return shared[0] if len(shared) == 1 else None
    return None


def _are_overlapping(names: set[str], others: set[str]) -> bool:
    return 2 * len(names & others) >= max(min(len(names), len(others)), 1)


def _are_similar(names: set[str], others: set[str]) -> bool:
    """`gene_1` and `sample_1` nearly match too, so a pair must share more than a small number."""
    probes, count = [select_probe_ids(list(ids)) for ids in (names, others)], 0
    for pair in find_near_matches(probes[0], probes[1]).items():
        left, right = (set(re.findall(r"[^\W\d_]+|[1-9]\d{3,}", name.lower())) for name in pair)
        count += bool(left & right) or len({re.sub(r"^X|[\W_]", "", name) for name in pair}) == 1
    return 2 * count >= max(min(map(len, probes)), MIN_ROWS)
