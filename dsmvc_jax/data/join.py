"""Aligns the rows of views by ID or, where they have none, by position."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Int

from dsmvc_jax.data.ids import exceeds_chance, find_near_matches
from dsmvc_jax.data.views import find_linked_groups, find_rows, format_names
from dsmvc_jax.errors import InputError

RowOfItem = Int[np.ndarray, " items"]  # -1 where the view lacks the item


@dataclass(frozen=True, eq=False)
class RowIds:
    """The row identifiers of one view.

    Attributes:
        location: The description of the view in errors.
        n_rows: The number of rows.
        ids: One ID per row, or None.
        numbering: Set if `ids` are row numbers: "saved" if they were stored with the data, and so
            may still be IDs, or "default" for the implicit index of a data frame.
    """

    location: str
    n_rows: int
    ids: Any = None
    numbering: Literal["saved", "default"] | None = None


class Advice(NamedTuple):
    """The remedy that each kind of join error suggests, in flags or in Python."""

    unequal: str
    unnamed: str
    numbered: str
    repeated: str
    near: str
    disjoint: str


IN_PYTHON = Advice(
    unequal="Mark an absent item with a row of NaN, or pass data frames indexed by ID.",
    unnamed="Give every view an index, or put the rows in one order.",
    numbered="Put the rows in one order with sort_index(), or with reset_index(drop=True) if they "
    "already are.",
    repeated="Give each item one row, with a unique index value.",
    near="Make the indexes equal, as with frame.rename(index=...).",
    disjoint="Index every view by the same IDs.",
)


class _Joined(NamedTuple):
    """The items' IDs, each view's row index per item, and a description of the join."""

    ids: Any  # None if no view has IDs; the first view's `ids` object if all are equal
    rows: list[RowOfItem]
    description: str


def join(views: Sequence[RowIds], advice: Advice, match_ids: str | None = None) -> _Joined:
    """Align views. Items keep the first view's order, followed by those new in later views.

    `match_ids` is "loose" to join IDs that nearly match, or "exact" to keep them distinct.

    Raises:
        InputError: If the rows cannot be aligned, or IDs nearly match and `match_ids` is None.
    """
    views = _resolve_row_numbers(views, advice)
    named = [view for view in views if view.ids is not None]
    if all(np.array_equal(named[0].ids, view.ids) for view in named[1:]):
        if len({view.n_rows for view in views}) > 1:
            counts = ", ".join(f"{view.location} has {view.n_rows:,}" for view in views)
            raise InputError(
                f"Without IDs to join them by, views need the same number of rows, but {counts}. "
                + advice.unequal
            )
        description = "with IDs" if len(named) == len(views) else "matched by position"
        rows = [np.arange(views[0].n_rows)] * len(views)
        return _Joined(named[0].ids if named else None, rows, description)
    if unnamed := [view for view in views if view.ids is None]:
        raise InputError(
            f"{unnamed[0].location} has no IDs, and the other views differ in theirs, so its rows "
            f"cannot be matched. {advice.unnamed}"
        )
    return _join_by_id(views, advice, match_ids)


def look_up(table: RowIds, items: RowIds, advice: Advice, match_ids: str | None) -> RowOfItem:
    """Return each item's row index in `table`, or -1. Several items may share a row.

    Raises:
        InputError: If `table` repeats an item, has none of them, or cannot be aligned.
    """
    table, items = _resolve_row_numbers([table, items], advice)
    if table.ids is None or items.ids is None:
        return join([table, items], advice).rows[0]
    requested = list(items.ids)
    near = find_near_matches(requested, list(dict.fromkeys(table.ids)), many_to_one=True)
    requested = _apply_near_matches(items, near, table.location, table.n_rows, advice, match_ids)
    is_requested = set(requested).__contains__
    check_unique(replace(table, ids=list(filter(is_requested, table.ids))), advice)
    if (rows := find_rows(table.ids, requested)).max() < 0:
        raise _make_disjoint_error(table, items, advice)
    return rows


def check_unique(view: RowIds, advice: Advice) -> None:
    """Raise InputError if the view repeats an ID."""
    if view.ids is not None and len(set(view.ids)) < len(view.ids):
        repeated = [item for item, count in Counter(view.ids).items() if count > 1]
        raise InputError(
            f"{view.location} repeats the ID {format_names(repeated)}. {advice.repeated}"
        )


def _resolve_row_numbers(views: Sequence[RowIds], advice: Advice) -> list[RowIds]:
    """Discard row numbers, unless another view's IDs are a subset or permutation of them."""
    named = [view for view in views if view.ids is not None and not view.numbering]
    return [
        replace(view, ids=None, numbering=None)
        if view.numbering and not any(_is_indexed_by(view, other, advice) for other in named)
        else view
        for view in views
    ]


def _is_indexed_by(numbered: RowIds, other: RowIds, advice: Advice) -> bool:
    numbers, ids = set(numbered.ids), set(other.ids)
    if 2 * sum(str(item).isdecimal() for item in ids) <= len(ids):
        return False
    if numbered.n_rows != other.n_rows:
        return not numbers.isdisjoint(ids)
    if numbered.numbering == "saved" and (numbers == ids or numbers.isdisjoint(ids)):
        return numbers == ids
    is_filtered = all(str(a).zfill(20) < str(b).zfill(20) for a, b in pairwise(other.ids))
    if numbered.numbering == "default" and (is_filtered or isinstance(other.ids[0], str)):
        return False
    raise InputError(
        f"{numbered.location} has its rows numbered {format_names(numbered.ids[:3])}, ... and "
        f"{other.location} {format_names(other.ids[:3])}, ..., so they may be in the same order or "
        f"not. {advice.numbered}"
    )


def _join_by_id(views: Sequence[RowIds], advice: Advice, match_ids: str | None) -> _Joined:
    items: dict[Any, int] = {}  # the index of each ID
    item_indices, near_note = [], ""
    for view_index, view in enumerate(views):
        check_unique(view, advice)
        near = find_near_matches(list(view.ids), list(items)) if items else {}
        earlier = views[0].location if view_index == 1 else "the views before it"
        ids = _apply_near_matches(view, near, earlier, len(items), advice, match_ids)
        item_indices.append([items.setdefault(item, len(items)) for item in ids])
        for item, match in list(near.items())[:1]:
            outcome = "joined" if match_ids == "loose" else "kept distinct"
            near_note += f"; IDs like {item!r} and {match!r} are {outcome} ({len(near):,})"
    rows = np.full((len(views), len(items)), -1)
    for view_rows, indices in zip(rows, item_indices, strict=True):
        view_rows[indices] = np.arange(len(indices))
    present = rows >= 0
    if len(groups := find_linked_groups(present)) > 1:
        raise _make_disjoint_error(views[groups[1][0]], views[groups[0][0]], advice)
    description = f"joined by ID; {present.all(axis=0).sum():,} are in every view{near_note}"
    return _Joined(list(items), list(rows), description)


def _apply_near_matches(
    view: RowIds,
    near: dict[Any, Any],
    other: str,
    n_others: int,
    advice: Advice,
    match_ids: str | None,
) -> list[Any]:
    if match_ids is None and near and exceeds_chance(len(near), view.n_rows, n_others):
        item, match = next(iter(near.items()))
        raise InputError(
            f"{len(near):,} IDs of {view.location} match those of {other} but for case, "
            f"punctuation, a prefix or a suffix, such as {item!r} and {match!r}. {advice.near}"
        )
    return [near.get(item, item) for item in view.ids] if match_ids == "loose" else list(view.ids)


def _make_disjoint_error(view: RowIds, other: RowIds, advice: Advice) -> InputError:
    return InputError(
        f"{view.location} shares no ID with {other.location}: it has {format_names(view.ids, 3)}, "
        f"against {format_names(other.ids, 3)}. {advice.disjoint}"
    )
