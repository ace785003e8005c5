"""The verdict on one level, which follows from its clusters' stability and separation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from sklearn.metrics import adjusted_rand_score

from dsmvc_jax.clustering.selection import SCORE_NAME
from dsmvc_jax.data.views import format_names
from dsmvc_jax.diagnostics.findings import Diagnostics, FitSummary, Strength, Verdict
from dsmvc_jax.diagnostics.levels import RELIABLE_STABILITY, Evidence, LeafMap
from dsmvc_jax.preprocessing.k_means import Labels

FIRM_FRACTION = 0.8  # of the rows are in reliable clusters at a firm level
MIN_Z, DIP_LEVEL = 2.5, 0.01  # either shows that the data is not one continuum
_MIN_RELATIVE_AGREEMENT = 0.25  # of the best view's
_MAX_LISTED = 12


class _Level(NamedTuple):
    fractions: Float[np.ndarray, " clusters"]  # of the rows
    stability: Float[np.ndarray, " clusters"]
    errors: Float[np.ndarray, " clusters"]
    is_separated: Bool[np.ndarray, " clusters"]

    def find_reliable(self, error_count: float = 0) -> Bool[np.ndarray, " clusters"]:
        return self.is_separated & (
            self.stability + error_count * self.errors >= RELIABLE_STABILITY
        )

    def is_firm(self, error_count: float = 0) -> bool:
        return bool(self.fractions @ self.find_reliable(error_count) >= FIRM_FRACTION)


def evaluate_level(diagnostics: Diagnostics, leaves: Labels, n_clusters: int) -> Diagnostics:
    """Return `diagnostics` with the figures and the verdict of one of its levels.

    Args:
        diagnostics: It must have its evidence.
        leaves: Each fitted row's leaf.
        n_clusters: The level.
    """
    evidence, level = diagnostics.evidence, diagnostics.levels[n_clusters]
    assert evidence is not None and diagnostics.neighbor_leaves is not None
    leaf_sizes = np.bincount(leaves, minlength=len(level))
    levels = {
        k: _describe_level(evidence, clusters, k, leaf_sizes)
        for k, clusters in diagnostics.levels.items()
    }
    labels = level[leaves[diagnostics.sample_rows]]
    agreement = np.array(
        [
            adjusted_rand_score(labels[votes >= 0], level[votes[votes >= 0]])
            if votes.max() >= 0
            else 0.0
            for votes in diagnostics.neighbor_leaves.T
        ]
    )
    return diagnostics._replace(
        verdict=_make_verdict(diagnostics.summary, levels, n_clusters, agreement),
        level_stability={k: float(item.fractions @ item.stability) for k, item in levels.items()},
        stability=levels[n_clusters].stability,
        view_agreement=agreement,
    )


def is_continuum(summary: FitSummary, error_count: float = 0) -> bool:
    """Return whether both tests against one continuum fail, by `error_count` standard errors."""
    return summary.z + error_count < MIN_Z and summary.dip_p_value >= DIP_LEVEL * 3**error_count


def _describe_level(
    evidence: Evidence, level: LeafMap, n_clusters: int, leaf_sizes: Int[np.ndarray, " leaves"]
) -> _Level:
    fractions = np.bincount(level, leaf_sizes, n_clusters) / leaf_sizes.sum()
    stability, errors = evidence.stability[n_clusters]
    return _Level(fractions, stability, errors, evidence.find_separated(level, n_clusters))


def _make_verdict(
    summary: FitSummary, levels: dict[int, _Level], k: int, agreement: Float[np.ndarray, " views"]
) -> Verdict:
    level = levels[k]

    def get_strength(error_count: float) -> Strength:
        """With every figure moved by `error_count` standard errors."""
        if k == 1 or is_continuum(summary, error_count):
            return "none"
        return "firm" if level.is_firm(error_count) else "weak"

    strength = get_strength(0)
    rivals = sorted({get_strength(-1), get_strength(1)} - {strength})
    reliable = np.flatnonzero(level.find_reliable() & (strength != "none")).tolist()
    # A finer level that only divides a reliable cluster into unreliable ones adds nothing.
    firm = [n for n, other in levels.items() if other.is_firm() and strength != "none"]
    firm_level = max(firm, key=lambda n: (levels[n].find_reliable().sum(), -n), default=None)
    firm_level = max(firm_level or 0, k) if strength == "firm" else firm_level

    sentences = [_describe_strength(strength, level, firm_level)]
    if rivals:
        sentences.append(
            "This is borderline: within sampling error, the verdict could be "
            f"{format_names(rivals)}."
        )
    is_chosen = bool(summary.cluster_scores) and k == summary.n_clusters
    if strength != "none":
        sentences += _describe_clusters(level, firm_level)
        sentences += _describe_selection(summary) if is_chosen else []
        views = np.array(list(summary.view_types))[
            agreement < _MIN_RELATIVE_AGREEMENT * agreement.max()
        ]
        if len(views):
            sentences.append(
                f"The views disagree: these clusters can hardly be seen in {format_names(views)}."
            )
    is_settled = not is_chosen or (strength == "firm" and not summary.alternatives)
    return Verdict(
        strength,
        summary.z,
        is_settled,
        (*sentences, *summary.warnings),
        SCORE_NAME,
        summary.method,
        tuple(reliable),
        firm_level,
        bool(rivals),
    )


def _describe_strength(strength: Strength, level: _Level, firm_level: int | None) -> str:
    k, reliable = len(level.fractions), level.find_reliable()
    if k == 1:
        return "There is one cluster, so no groups were judged."
    if strength == "none":
        return (
            "The data has no clear groups: no split has a significant dip in density, and one "
            "continuum would divide as well. These clusters may be slices of it, however stable "
            "they are. Groups that overlap or have few items cannot be ruled out."
        )
    counts = (
        f"{reliable.sum()} of the {k} clusters {'is' if reliable.sum() == 1 else 'are'} reliable"
    )
    counts += (
        f", with {np.floor(100 * level.fractions @ reliable + 1e-6):.0f}% of the items"
        if reliable.any()
        else ""
    )
    if strength == "firm":
        return f"The data has firm groups: {counts}."
    if firm_level is not None and firm_level < k:
        return (
            f"The data has {firm_level} firm major groups, but their division into {k} is weak: "
            f"{counts}."
        )
    return f"The data has weak groups: it is more than one continuum, but only {counts}.".replace(
        "only 0", "none"
    )


def _describe_clusters(level: _Level, firm_level: int | None) -> list[str]:
    reliable, is_stable = level.find_reliable(), level.stability >= RELIABLE_STABILITY
    kinds = {
        "Reliable, that is, stable and separated from their neighbors": reliable & ~reliable.all(),
        "Stable, but with no clear dip in density toward a neighbor": is_stable & ~reliable,
        f"Unstable, with a stability under {RELIABLE_STABILITY}": ~is_stable
        & (level.fractions > 0),
        "Within sampling error of that threshold": level.find_reliable(1)
        & ~level.find_reliable(-1),
    }
    sentences = [
        f"{kind}: {_list_clusters(np.flatnonzero(mask).tolist())}."
        for kind, mask in kinds.items()
        if mask.any()
    ]
    if firm_level is not None and firm_level > len(reliable):
        sentences.append(f"The finest firm level has {firm_level} clusters.")
    return sentences


def _describe_selection(summary: FitSummary) -> list[str]:
    k, scores, sentences = summary.n_clusters, summary.cluster_scores, []
    if summary.alternatives:
        numbers = " or ".join(map(str, summary.alternatives))
        sentences.append(
            f"The number of clusters is unsettled: a slightly different resolution gives {numbers}."
        )
    if k == max(scores) or k == min(scores) > 2:
        sentences.append(
            f"The best number, {k}, is at the edge of the range searched. Try a wider one."
        )
    return sentences


def _list_clusters(clusters: Sequence[int]) -> str:
    more = f" and {len(clusters) - _MAX_LISTED} more" if len(clusters) > _MAX_LISTED else ""
    return f"cluster{'s' * (len(clusters) > 1)} {', '.join(map(str, clusters[:_MAX_LISTED]))}{more}"
