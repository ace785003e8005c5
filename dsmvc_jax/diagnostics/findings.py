"""The diagnostics of a fit, as plain data that is saved with the model."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from dsmvc_jax.clustering.hierarchy import Ensemble
from dsmvc_jax.diagnostics.levels import Evidence, LeafMap

Strength = Literal["none", "weak", "firm"]


@dataclasses.dataclass(frozen=True)
class Verdict:
    """How far to trust the clusters.

    Attributes:
        strength: "none" if the data may be one continuum; "firm" if reliable clusters hold most
            rows; else "weak".
        z: By how many standard deviations the data clusters better than data with no groups.
        is_settled: False if another number of clusters is about as good as the chosen one.
        sentences: All of this and any warnings in plain words, the headline first.
        score_name: What `cluster_scores_` holds.
        method: A paragraph on how the clusters were found and evaluated.
        reliable_clusters: Those that are stable, and separated from their neighbors.
        firm_level: The finest level that is firm, if any is.
        is_borderline: Whether `strength` could change within the sampling error of its figures.
    """

    strength: Strength
    z: float
    is_settled: bool
    sentences: tuple[str, ...]
    score_name: str
    method: str
    reliable_clusters: tuple[int, ...] | None = None
    firm_level: int | None = None
    is_borderline: bool = False

    @property
    def has_clear_groups(self) -> bool:
        """Whether `strength` is "weak" or "firm"."""
        return self.strength != "none"

    def __str__(self) -> str:
        return " ".join(self.sentences)


class FittedSample(NamedTuple):
    """The rows that were fitted on, and the candidate partitions of them.

    Attributes:
        coordinates: In a space that was not trained on the clusters. They are not saved by default.
    """

    rows: Int[np.ndarray, " sample"]
    coordinates: Float[np.ndarray, "sample components"] | None
    partitions: Int[np.ndarray, "candidates sample"]
    weights: Float[np.ndarray, " candidates"]


@dataclasses.dataclass(frozen=True)
class FitSummary:
    """The facts of a fit that no edit changes. `DSMVC` documents the first five.

    Attributes:
        n_clusters: As fitted.
        alternatives: Numbers of clusters that were about as good as the chosen one.
        dip_p_value: The smallest of the splits' p-values, after Bonferroni's correction.
        warnings: Sentences on likely artifacts, and on known labels.
    """

    view_types: dict[str, str]
    preparation: dict[str, str]
    wild_cells: dict[str, dict[str, int]]
    cluster_scores: dict[int, float]
    null_scores: dict[int, float]
    n_clusters: int
    z: float
    method: str
    alternatives: list[int] = dataclasses.field(default_factory=list)
    dip_p_value: float = 1.0
    warnings: list[str] = dataclasses.field(default_factory=list)


class Diagnostics(NamedTuple):
    """The hierarchy, and the evaluation of its current level.

    Attributes:
        levels: Each leaf's cluster, by number of clusters.
        stability: Of each current cluster.
        evidence: None if the model did not keep it. Its levels then cannot be selected.
        neighbor_leaves: The leaf that each sampled row's neighbors in each view vote for, or -1.
    """

    summary: FitSummary
    verdict: Verdict
    levels: dict[int, LeafMap]
    level_stability: dict[int, float]
    stability: Float[np.ndarray, " clusters"]
    view_agreement: Float[np.ndarray, " views"]
    sample_rows: Int[np.ndarray, " sample"]
    coordinates: Float[np.ndarray, "sample components"] | None
    ensemble: Ensemble
    evidence: Evidence | None
    neighbor_leaves: Int[np.ndarray, "sample views"] | None
