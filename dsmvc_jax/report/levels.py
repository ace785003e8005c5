"""Selects the levels of the hierarchy that a report shows."""

from collections.abc import Collection, Mapping

import numpy as np

_MAX_LEVELS = 12


def select_levels(
    levels: Collection[int], n_clusters: int, stability: Mapping[int, float], firm_level: int | None
) -> list[int]:
    """Select at most `_MAX_LEVELS` levels, in increasing order.

    They are the result's level with its two neighbours, `firm_level`, and the most stable level in
    each of equal intervals of log k.
    """
    ordered = sorted({*levels, n_clusters})
    if len(ordered) <= _MAX_LEVELS:
        return ordered
    index = ordered.index(n_clusters)
    selected = {*ordered[max(index - 1, 0) : index + 2], *({firm_level} & set(ordered))}
    others = np.array([k for k in ordered if k not in selected])
    edges = np.geomspace(others[0], others[-1] + 1, _MAX_LEVELS - len(selected) + 1)
    for interval in np.split(others, others.searchsorted(edges[1:-1])):
        if len(interval):
            selected.add(max(interval.tolist(), key=lambda k: stability.get(k, 0)))
    return [k for k in ordered if k in selected]
