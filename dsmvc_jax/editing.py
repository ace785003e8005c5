"""Edits of a fitted model. Each is a pure function from one `FittedState` to another."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from dsmvc_jax.analysis.markers import find_cluster
from dsmvc_jax.data.views import format_names
from dsmvc_jax.diagnostics.findings import Diagnostics
from dsmvc_jax.diagnostics.levels import Evidence, sort_by_size
from dsmvc_jax.diagnostics.stability import compute_level_stability, hash_clusters
from dsmvc_jax.diagnostics.verdict import evaluate_level
from dsmvc_jax.errors import InputError
from dsmvc_jax.inference.assignments import (
    LeafMap,
    complete_names,
    insert_child_assignments,
    make_default_names,
    replace_leaves,
)
from dsmvc_jax.inference.predictor import REFIT, Refinement
from dsmvc_jax.inference.state import FittedState


def get_level_diagnostics(state: FittedState) -> tuple[Diagnostics, Evidence]:
    """Return the diagnostics and their evidence.

    Raises:
        InputError: If the model did not keep them.
    """
    if state.diagnostics is None or state.diagnostics.evidence is None:
        raise InputError(REFIT.format("the hierarchy that selecting a level or splitting needs"))
    return state.diagnostics, state.diagnostics.evidence


def select_level(state: FittedState, n_clusters: Any) -> FittedState:
    """Make a level of the hierarchy the result. A cluster that it leaves whole keeps its name."""
    diagnostics, _ = get_level_diagnostics(state)
    if not isinstance(n_clusters, int | np.integer) or n_clusters not in diagnostics.levels:
        raise InputError(
            f"There is no level {n_clusters!r}; the levels are "
            f"{_format_levels(diagnostics.levels)}."
        )
    level, old = diagnostics.levels[int(n_clusters)], state.predictor.clusters
    by_hash = dict(
        zip(
            hash_clusters(old.leaf_clusters, len(old.names)),
            _get_custom_names(old.names),
            strict=True,
        )
    )
    names = [by_hash.get(key) for key in hash_clusters(level, int(n_clusters))]
    return _replace_clusters(
        state, level, names, diagnostics, f"The level of {n_clusters} clusters was selected."
    )


def merge_clusters(state: FittedState, groups: Sequence[Any]) -> FittedState:
    """Join each of `groups`. The clusters keep their order, and are renumbered from 0."""
    old = state.predictor.clusters
    targets, seen, sentences = np.arange(len(old.names)), set[int](), []
    for group in groups or [()]:
        clusters = [
            find_cluster(value, old.names, "clusters")
            for value in (group if np.ndim(group) else [group])
        ]
        if len(set(clusters)) < 2 or seen.intersection(clusters):
            raise InputError(
                f"clusters is {group!r}; list two or more different clusters, each in one merge "
                "only."
            )
        seen.update(clusters)
        targets[clusters] = min(clusters)
        sentences.append(
            "Clusters "
            f"{' and '.join(describe_cluster(old.names, c) for c in sorted(set(clusters)))} were "
            "merged."
        )
    mapping, custom_names = np.unique(targets, return_inverse=True)[1], _get_custom_names(old.names)
    names = [
        "+".join(filter(None, (custom_names[c] for c in np.flatnonzero(mapping == index))))
        for index in range(mapping.max() + 1)
    ]
    level = mapping[old.leaf_clusters]
    diagnostics = state.diagnostics and _merge_levels(
        state.diagnostics, level, len(names), state.assignments.leaves
    )
    return _replace_clusters(state, level, names, diagnostics, " ".join(sentences))


def rename_clusters(state: FittedState, new_names: Any) -> FittedState:
    """Name some clusters, by a mapping from their numbers or names, or all, by a list."""
    old = state.predictor.clusters
    if isinstance(new_names, list | tuple) and len(new_names) == len(old.names):
        new_names = dict(enumerate(new_names))
    if not isinstance(new_names, Mapping) or not all(
        isinstance(name, str) and name.strip() for name in new_names.values()
    ):
        raise InputError(
            f"names is {new_names!r}; use a dict of non-empty text, such as {{0: 'KIRC'}}."
        )
    changes = {
        find_cluster(cluster, old.names, "names"): str(name) for cluster, name in new_names.items()
    }
    names = tuple(changes.get(index, name) for index, name in enumerate(old.names))
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"Several clusters would be named {format_names(repeated)}. Use distinct names, or "
            "merge them."
        )
    pairs = (f"{index} {name!r}" for index, name in sorted(changes.items()))
    sentence = f"Clusters were named: {', '.join(pairs)}."
    predictor = dataclasses.replace(state.predictor, clusters=old._replace(names=names))
    return state._replace(predictor=predictor, edits=(*state.edits, sentence))


def apply_split(
    state: FittedState,
    cluster: int,
    child: FittedState,
    rows: Int[np.ndarray, " child_rows"],
    view_indices: Int[np.ndarray, " child_views"],
) -> FittedState:
    """Replace `cluster` by the clusters of `child`, a model of its `rows` in `view_indices`.

    The largest part keeps the cluster's number, and the others follow the last cluster.
    """
    (diagnostics, evidence), (child_diagnostics, child_evidence) = map(
        get_level_diagnostics, (state, child)
    )
    old, parts = state.predictor.clusters, child.predictor.clusters
    is_split, k, part_count = old.leaf_clusters == cluster, len(old.names), len(parts.names)

    levels, stability = {}, {}
    for count, level in diagnostics.levels.items():
        child_levels = {1: 0 * parts.leaf_clusters} if count <= k else {}
        child_levels |= {
            j: x
            for j, x in child_diagnostics.levels.items()
            if count == k or (count > k and j == max(child_diagnostics.levels))
        }
        for child_count, child_level in child_levels.items():
            # The child's first cluster takes the lowest number that the split leaves had.
            sources = np.append(
                level[~is_split], np.where(child_level, count + child_level, level[is_split].min())
            )
            kept = np.union1d(np.setdiff1d(np.arange(count), level[is_split]), sources)
            figures = evidence.stability[count].copy()
            if child_count > 1:
                figures[:, level[is_split].min()] = child_evidence.stability[child_count][:, 0]
                figures = np.hstack([figures, child_evidence.stability[child_count]])
            levels[len(kept)], stability[len(kept)] = (
                np.searchsorted(kept, sources),
                figures[:, kept],
            )

    neighbor_leaves = np.zeros_like(state.assignments.view_leaves)
    neighbor_leaves[rows] = child.assignments.leaves[:, None]
    neighbor_leaves[np.ix_(rows[child_diagnostics.sample_rows], view_indices)] = (
        child_diagnostics.neighbor_leaves
    )
    summary = diagnostics.summary
    diagnostics = diagnostics._replace(
        summary=dataclasses.replace(
            summary, dip_p_value=min(summary.dip_p_value, child_diagnostics.summary.dip_p_value)
        ),
        levels=dict(sorted(levels.items())),
        evidence=_insert_child_evidence(evidence, child_evidence, is_split)._replace(
            stability=stability
        ),
        neighbor_leaves=replace_leaves(
            np.asarray(diagnostics.neighbor_leaves),
            is_split,
            neighbor_leaves[diagnostics.sample_rows],
        ),
    )
    priors = np.append(
        old.leaf_priors[~is_split], old.leaf_priors[is_split].sum() * parts.leaf_priors
    )
    refinements = (
        *state.predictor.refinements,
        Refinement(is_split, view_indices, child.predictor),
    )
    state = state._replace(
        predictor=dataclasses.replace(
            state.predictor, clusters=old._replace(leaf_priors=priors), refinements=refinements
        ),
        assignments=insert_child_assignments(
            state.assignments, is_split, rows, child.assignments, parts.leaf_priors, view_indices
        ),
    )
    names = _get_custom_names(old.names)
    names[cluster], *others = [
        names[cluster] and f"{names[cluster]}.{index + 1}" for index in range(part_count)
    ]
    sentence = (
        f"Cluster {describe_cluster(old.names, cluster)} was split into {part_count} by a fit on "
        "its own "
        f"{len(rows):,} items, whose verdict was {child_diagnostics.verdict.strength!r}."
    )
    return _replace_clusters(
        state, levels[k + part_count - 1], names + others, diagnostics, sentence
    )


def _insert_child_evidence(
    evidence: Evidence, child: Evidence, is_split: Bool[np.ndarray, " leaves"]
) -> Evidence:
    """The child's leaves inherit the cluster's outgoing edges, in proportion to their size."""
    kept, across = np.ix_(~is_split, ~is_split), np.ix_(~is_split, is_split)
    outgoing = evidence.links[across].sum(axis=1)
    links = np.outer(outgoing, child.links.sum(axis=1))
    has_dip = np.sum((evidence.links * evidence.has_dip)[across], axis=1) > outgoing / 2
    has_dip = np.repeat(has_dip[:, None], len(child.links), axis=1)
    inner = child.links * evidence.links[np.ix_(is_split, is_split)].sum()
    return evidence._replace(
        links=np.block([[evidence.links[kept], links], [links.T, inner]]),
        has_dip=np.block([[evidence.has_dip[kept], has_dip], [has_dip.T, child.has_dip]]),
    )


def _merge_levels(
    diagnostics: Diagnostics, merged: LeafMap, n_clusters: int, leaves: Int[np.ndarray, " rows"]
) -> Diagnostics:
    """Keep the levels that nest within `merged`, and make the same merge in the others."""
    evidence, sizes = diagnostics.evidence, np.bincount(leaves, minlength=len(merged))
    levels: dict[int, LeafMap] = {}
    for k, level in diagnostics.levels.items() if evidence else ():
        overlaps = sparse.csr_array((np.ones(len(level)), (level, merged)))
        if overlaps.nnz > len(np.unique(level)):
            k, components = sparse.csgraph.connected_components(overlaps @ overlaps.T)
            level = sort_by_size(components[level], sizes, k)
        levels |= {k: level} if k > 1 else {}
    levels = dict(sorted((levels | {n_clusters: merged}).items()))

    # A cluster that has not changed keeps its figures, which a split may have measured.
    stability = compute_level_stability(
        diagnostics.ensemble, leaves[diagnostics.sample_rows], levels
    )
    if evidence is None:
        fractions = np.bincount(merged, sizes) / sizes.sum()
        sentences = (
            diagnostics.verdict.sentences[0],
            "That verdict is of the clusters before they were merged. Refit for a new one.",
        )
        return diagnostics._replace(
            verdict=dataclasses.replace(diagnostics.verdict, sentences=sentences),
            levels=levels,
            level_stability={n_clusters: float(fractions @ stability[n_clusters][0])},
            stability=stability[n_clusters][0],
        )
    known = {
        key: figures
        for k, level in diagnostics.levels.items()
        for key, figures in zip(hash_clusters(level, k), evidence.stability[k].T, strict=True)
    }
    for k, level in levels.items():
        stability[k] = np.column_stack(
            [
                known.get(key, new)
                for key, new in zip(hash_clusters(level, k), stability[k].T, strict=True)
            ]
        )
    return diagnostics._replace(levels=levels, evidence=evidence._replace(stability=stability))


def _replace_clusters(
    state: FittedState,
    level: LeafMap,
    names: Sequence[str | None],
    diagnostics: Diagnostics | None,
    sentence: str,
) -> FittedState:
    """An empty name means the cluster's number."""
    if diagnostics and diagnostics.evidence:
        diagnostics = evaluate_level(diagnostics, state.assignments.leaves, len(names))
    clusters = state.predictor.clusters._replace(leaf_clusters=level, names=complete_names(names))
    return state._replace(
        predictor=dataclasses.replace(state.predictor, clusters=clusters),
        diagnostics=diagnostics,
        has_clear_groups=diagnostics.verdict.has_clear_groups
        if diagnostics
        else state.has_clear_groups,
        edits=(*state.edits, sentence),
    )


def _get_custom_names(names: Sequence[str]) -> list[str]:
    return [
        name * (name != default)
        for name, default in zip(names, make_default_names(len(names)), strict=True)
    ]


def describe_cluster(names: Sequence[str], cluster: int) -> str:
    """Format a cluster's number, followed by its name if it has one."""
    return f"{cluster} ({names[cluster]})" if names[cluster] != str(cluster) else str(cluster)


def _format_levels(levels: Mapping[int, LeafMap]) -> str:
    is_contiguous = len(levels) == max(levels) - min(levels) + 1
    return f"{min(levels)} to {max(levels)}" if is_contiguous else ", ".join(map(str, levels))
