"""Matches IDs that name the same item but are spelled differently in two inputs."""

import heapq
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any
from unicodedata import normalize

_MAX_PARTS = 6
_PROBE_SIZE = 2000  # longer lists are compared in full only if this many of their IDs show a match
_PART, _TOKEN = re.compile(r"[^\W_]+"), re.compile(r"[^\W\d_]+|\d+")
_R_PREFIX = re.compile(r"^x(?=\d)")  # R puts an X before a name that starts with a digit


def is_row_numbering(ids: Iterable[Any], starts: Sequence[int] = (0, 1)) -> bool:
    """Return whether `ids` are consecutive integers from one of `starts`."""
    return any(all(str(item) == str(n) for n, item in enumerate(ids, first)) for first in starts)


def find_near_matches(
    ids: Sequence[Any], others: Sequence[Any], *, many_to_one: bool = False
) -> dict[Any, Any]:
    """Match IDs that differ only in case, punctuation, leading zeros, a prefix or a suffix.

    Both lists are unique. With `many_to_one`, several of `ids` may have one match, as a patient's
    samples do. The result has each ID that is not in `others` and has an unambiguous match.
    """
    shared = set(ids).intersection(others)
    if len(shared) == len(ids) or (len(shared) == len(others) and not many_to_one):
        return {}
    if min(len(ids), len(others)) > _PROBE_SIZE:
        probe, other_probe = (
            select_probe_ids([item for item in id_list if item not in shared])
            for id_list in (ids, others)
        )
        matches = _find_best_matches(probe, other_probe, set(), many_to_one)
        if not exceeds_chance(len(matches), len(probe), len(other_probe)):
            return {}
    return _find_best_matches(ids, others, shared, many_to_one)


def select_probe_ids(ids: Sequence[Any]) -> list[Any]:
    """Select the alphabetically first IDs, which two spellings of one list mostly share."""
    return heapq.nsmallest(_PROBE_SIZE, ids, key=lambda item: str(item).lower())


def exceeds_chance(n_matches: int, *lengths: int) -> bool:
    """Return whether `n_matches` between lists of these `lengths` exceeds chance."""
    return n_matches >= max(min(2, *lengths), min(lengths) / 20, 1)


def _find_best_matches(
    ids: Sequence[Any], others: Sequence[Any], shared: set[Any], many_to_one: bool
) -> dict[Any, Any]:
    """Return the matches of the normalization rule that gives the most."""
    texts = [
        [_R_PREFIX.sub("", normalize("NFKC", str(item)).lower()) for item in id_list]
        for id_list in (ids, others)
    ]
    shortest = min(len(text) for id_list in texts for text in id_list)
    best: dict[Any, Any] = {}
    for keys, other_keys in zip(*(_iter_keys(id_list, shortest) for id_list in texts), strict=True):
        pairs = list(zip(keys, ids, strict=True)) if many_to_one else _select_unique_keys(keys, ids)
        other_by_key = dict(_select_unique_keys(other_keys, others))
        if 2 * len(pairs) < len(ids) or 2 * len(other_by_key) < len(others):
            continue  # this rule makes distinct IDs collide
        matches = {
            item: other_by_key[key]
            for key, item in pairs
            if key in other_by_key and item not in shared
        }
        if not many_to_one:
            matches = {item: match for item, match in matches.items() if match not in shared}
        best = max(best, matches, key=len)
        if len(best) == len(ids) - len(shared):
            break
    return best


def _select_unique_keys(keys: Sequence[Hashable], ids: Sequence[Any]) -> list[tuple[Hashable, Any]]:
    counts = Counter(keys)
    return [(key, item) for key, item in zip(keys, ids, strict=True) if key and counts[key] == 1]


def _count_common_prefix(tokens: Sequence[tuple[str, ...]]) -> int:
    """Count the leading tokens that all IDs share."""
    by_position = zip(*tokens, strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, by_position))


def _iter_keys(texts: Sequence[str], shortest: int) -> Iterator[Sequence[Hashable]]:
    """Yield the IDs' keys under each normalization rule, from the strictest to the loosest."""
    tokens = [tuple(token.lstrip("0") or "0" for token in _TOKEN.findall(text)) for text in texts]
    yield tokens
    parts = [tuple(_PART.findall(text)) for text in texts]
    yield ["".join(id_parts) for id_parts in parts]
    start = _count_common_prefix(tokens)
    end = _count_common_prefix([id_parts[start:][::-1] for id_parts in tokens])
    yield [id_parts[start : len(id_parts) - end] for id_parts in tokens]
    for n_parts in range(_MAX_PARTS, 0, -1):
        yield [id_parts[:n_parts] for id_parts in parts]
        yield [id_parts[-n_parts:] for id_parts in parts]
    yield [max(id_parts, key=len, default="") for id_parts in parts]
    prefix = re.compile(rf"(?s).{{{shortest}}}(?:(?<=\d)\d+)?")  # never truncates a number
    yield [tuple(_PART.findall(prefix.findall(text)[0])) for text in texts]
