"""Finds the column that identifies each table's items."""

from collections.abc import Sequence
from typing import Any

from dsmvc_jax.data.ids import find_near_matches, select_probe_ids
from dsmvc_jax.io import names as name_rules
from dsmvc_jax.io.names import is_id_name, is_item_word
from dsmvc_jax.io.options import NONE
from dsmvc_jax.io.tables import values
from dsmvc_jax.io.tables.table import MIN_ROWS, Table

_Candidates = dict[int, Any]  # by column index, the non-empty entries as strings
MAX_COMPARED_LISTS = 16  # for approximate matching, which is slow


def find_id_columns(tables: Sequence[Table], known_ids: Sequence[set[str]] = ()) -> None:
    """Set each table's `id_index` and `other_ids`, or record an ambiguity."""
    candidates = {table: _find_candidates(table) for table in tables}
    # If each table has one candidate and it is named as IDs are, no comparison is needed.
    is_clear = all(len(c) == 1 and _has_id_name(table, *c) for table, c in candidates.items())
    is_compared = not is_clear and len({table.location for table in tables}) > 1
    id_sets = {table: _to_sets(c) if is_compared else [] for table, c in candidates.items()}
    for table, columns in candidates.items():
        table.other_ids = {i for i, ids in columns.items() if _is_identifier(table, i, ids)}
        table.id_index = table.find_option_column("id_column")
        if table.id_index is not None or table.options.id_column == NONE:
            continue
        others = [ids for t in tables if t.location != table.location for ids in id_sets[t]]
        table.id_index = 0 if table.first_is_id else _choose(table, columns, [*known_ids, *others])
        if table.id_index is None and 0 in columns.keys() - table.excluded.keys():
            # Distinct integers are measurements if a neighbouring column has them too.
            beside = table.frame.iloc[:, 1:10].select_dtypes("number").dropna(how="all")
            is_usual = ((beside % 1 == 0).all() & (beside.nunique() > 0.9 * len(beside))).any()
            is_unique = len(columns[0]) >= MIN_ROWS and columns[0].is_unique
            if is_unique and table.frame.shape[1] > 1 and not is_usual:
                reason = "the first column may be IDs or a feature"
                table.ambiguities.append(("id_column", ("first", NONE), reason))


def list_id_candidates(table: Table) -> list[set[str]]:
    """List the entries of each column that could identify the rows to another file."""
    columns = _find_candidates(table).items()
    keys = {i: ids for i, ids in columns if _has_id_name(table, i) or not _are_digits(ids)}
    return _to_sets(keys)


def _to_sets(candidates: _Candidates) -> list[set[str]]:
    return [set(ids.tolist()) for ids in candidates.values() if _are_distinct(ids)]


def _find_candidates(table: Table) -> _Candidates:
    """Return the suitably named columns, and the leading and text ones of words or integers."""
    if table.items_in == "columns" and table.first_is_id:
        return {0: values.as_strings(table.frame[0])}
    named = [index for index in range(len(table.names or ())) if _has_id_name(table, index)]
    # A column that was not the IDs when fitted is not now, although a few new rows may differ.
    skipped = set(table.fitted_columns["features"])
    skipped |= table.fitted_columns["left_out"] if table.fitted.get("id_column") is None else set()
    candidates = {}
    for index in dict.fromkeys([*table.frame.columns[:2], *named, *table.find_text_columns()[:5]]):
        if index not in skipped and _can_be_ids(table, index):
            ids = (entries := values.as_strings(table.frame[index]))[entries != ""]
            if len(ids) and (index not in table.excluded or _are_distinct(ids)):
                candidates[index] = ids
    return candidates


def _can_be_ids(table: Table, index: int) -> bool:
    """A column of measurements cannot, whatever its name: IDS is also a gene."""
    head, name = values.get_first_entries(table.frame[index]), table.get_name(index).lower()
    if values.are_text(head) or _is_index(table, index):
        return True
    if index == 0 and _has_id_name(table, 0):  # IDs such as 1.1 and 1.10 have few decimals
        is_precise = any(len(e.partition(".")[2]) > 2 and values.is_number(e) for e in head)
        return name == "id" or not is_precise
    is_allowed = _has_id_name(table, index) or index not in table.required
    return _are_digits(head) and is_allowed and name != "ids"


def _choose(table: Table, candidates: _Candidates, others: Sequence[set[str]]) -> int | None:
    """Return the best candidate that is IDs. A frame's saved row numbers rank last."""
    has_index = 0 in candidates and _is_index(table, 0) and _are_digits(candidates[0])
    ranks = {}
    for index, ids in candidates.items():
        name, is_distinct = table.get_name(index), _are_distinct(ids)
        shared = _count_shared(set(ids.tolist()), others) if is_distinct and others else 0
        if _is_identifier(table, index, ids):
            is_valid = is_distinct or index == 0 or name.lower() == "id"
        elif _are_digits(ids):
            is_valid = index <= has_index and shared > 0 and len(ids) >= MIN_ROWS // 2
        else:
            is_key = index <= has_index or shared > 0 or (not others and _is_key(table, index, ids))
            is_valid = is_distinct and is_key and not name_rules.is_label_name(name)
        if is_valid:
            is_late = index > has_index and not (shared or _is_identifier(table, index, ids))
            is_data = index > 0 or not has_index
            ranks[index] = [is_data, shared, not is_late, is_id_name(name), is_distinct, -index]
    if len(ranks) > 1 and others and not any(rank[0] and rank[1] for rank in ranks.values()):
        probes = [select_probe_ids(list(other)) for other in others[:MAX_COMPARED_LISTS]]
        for index, rank in ranks.items():
            probe = select_probe_ids(candidates[index].tolist())
            rank[1] = max(len(find_near_matches(probe, other)) for other in probes)
    return max(ranks, key=ranks.__getitem__, default=None)


def _is_key(table: Table, index: int, ids: Any) -> bool:
    """Return whether a text column has a unique name in every row, and not a date or remark."""
    is_complete = ids.is_unique and len(ids) == (~table.find_blank_rows()).sum() > MIN_ROWS // 2
    is_prose = name_rules.is_remark_name(table.get_name(index)) or ids.str.count(" ").median() > 2
    is_named = values.are_text(ids[:100].tolist()) and not values.is_date(ids.iloc[0])
    return is_complete and is_named and not is_prose and index not in table.excluded


def _count_shared(ids: set[str], others: Sequence[set[str]]) -> int:
    """Return the largest overlap with another file that is at least half of the smaller set."""
    overlaps = ((len(ids & other), min(len(ids), len(other))) for other in others)
    return max((count for count, size in overlaps if 2 * count >= size), default=0)


def _is_identifier(table: Table, index: int, ids: Any) -> bool:
    """Return whether its name, leading zeros or consecutive values show that it is no feature."""
    if is_id_name(name := table.get_name(index)) or _is_index(table, index):
        return True
    if is_item_word(name):
        return index == 0 or _are_digits(ids) or _are_distinct(ids)
    if not (_are_digits(ids) and _are_distinct(ids)):
        return False
    numbers = set(map(int, ids.tolist()))
    is_range = len(numbers) >= MIN_ROWS // 2 and max(numbers) - min(numbers) < len(numbers)
    return is_range or bool(ids.str.match(r"0\d").any())


def _has_id_name(table: Table, index: int) -> bool:
    return is_id_name(name := table.get_name(index)) or is_item_word(name)


def _is_index(table: Table, index: int) -> bool:
    name = table.get_name(index)
    return bool(table.names and name_rules.is_index_name(name) and (index == 0 or name))


def _are_digits(ids: Any) -> bool:
    return all(map(str.isdecimal, ids))


def _are_distinct(ids: Any) -> bool:
    return ids.nunique() > 0.9 * len(ids)
