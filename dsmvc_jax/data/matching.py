"""Matches new views or files to the fitted views."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

# A view's name and column names, where it has them.
Description = tuple[str | None, Iterable[str] | None]


def match_views(
    new: Sequence[Description], fitted: Sequence[Description]
) -> dict[int, tuple[int, str]]:
    """Match views by name, column names, a distinctive word, or position, in that order.

    A rule applies only where it pairs two views unambiguously.

    Returns:
        By the index of each matched view in `new`, its index in `fitted` and the rule's name.
    """
    new_words, fitted_words = _find_distinct_words(new), _find_distinct_words(fitted)
    new_columns = [_as_set(columns) for _, columns in new]
    fitted_columns = [_as_set(columns) for _, columns in fitted]
    rules: list[tuple[str, Callable[[int, int], bool]]] = [
        ("name", lambda i, j: new[i][0] == fitted[j][0]),
        ("column names", lambda i, j: set() != fitted_columns[j] == new_columns[i]),
        ("column names", lambda i, j: set() != fitted_columns[j] <= new_columns[i]),
        ("column names", lambda i, j: contains_majority(new_columns[i], fitted_columns[j])),
        ("part of its name", lambda i, j: bool(new_words[i] & fitted_words[j])),
    ]
    matched: dict[int, tuple[int, str]] = {}

    def list_unmatched() -> tuple[list[int], list[int]]:
        used = {j for j, _ in matched.values()}
        unmatched = [i for i in range(len(new)) if i not in matched]
        return unmatched, [j for j in range(len(fitted)) if j not in used]

    for reason, is_match in rules:
        unmatched_new, unmatched_fitted = list_unmatched()
        pairs = [(i, j) for i in unmatched_new for j in unmatched_fitted if is_match(i, j)]
        for i, j in pairs:
            if sum(i == other_i or j == other_j for other_i, other_j in pairs) == 1:
                matched[i] = j, reason
    if len(new) == len(fitted):
        matched |= {i: (j, "position") for i, j in zip(*list_unmatched(), strict=True)}
    return matched


def contains_majority(names: set[str], fitted_names: set[str]) -> bool:
    """Return whether `names` includes more than half of `fitted_names`."""
    return 2 * len(names & fitted_names) > len(fitted_names)


def _as_set(columns: Iterable[str] | None) -> set[str]:
    return set(() if columns is None else columns)


def _find_distinct_words(views: Sequence[Description]) -> list[set[str]]:
    """Return the words that are unique to each name: `rna` in rna_train, beside adt_train."""
    words = [set(re.findall(r"[^\W_]+", (name or "").lower())) for name, _ in views]
    counts = Counter(word for name_words in words for word in name_words)
    return [{word for word in name_words if counts[word] == 1} for name_words in words]
