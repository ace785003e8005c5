"""What a report shows, as plain arrays, and the measures that follow from them."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from dsmvc_jax.analysis.associations import (
    Association,
    find_associations,
    has_too_many_categories,
    parse_annotations,
)
from dsmvc_jax.analysis.markers import FDR_LEVEL, MARKER_ITEMS, build_marker_table
from dsmvc_jax.analysis.sampling import sample_rows
from dsmvc_jax.analysis.survival import Survival
from dsmvc_jax.analysis.truth import Truth
from dsmvc_jax.analysis.variables import Variable
from dsmvc_jax.data.batches import encode_batches
from dsmvc_jax.diagnostics.findings import FittedSample, Verdict
from dsmvc_jax.errors import InputError
from dsmvc_jax.inference.state import get_fitted_sample
from dsmvc_jax.report import formatting
from dsmvc_jax.report.batches import compute_batch_mixing, find_single_batch_clusters
from dsmvc_jax.report.levels import select_levels
from dsmvc_jax.report.tsne import compute_tsne
from dsmvc_jax.report.views import ViewResult, describe_views, validate_fitted_views
from dsmvc_jax.runtime.files import expand_path
from dsmvc_jax.runtime.threads import limit_blas_threads

if TYPE_CHECKING:
    import pandas as pd

MAP_ITEMS = 1500


class Map(NamedTuple):
    """The mapped rows, and their t-SNE positions."""

    rows: Int[np.ndarray, " mapped"]
    positions: Float[np.ndarray, "mapped 2"]


@dataclass(frozen=True, eq=False)
class Result:
    """A finished clustering. Most fields are the attributes of `DSMVC` with those names.

    Those that a model saved by an earlier release lacks are None or empty.
    """

    n_clusters: int
    labels: Int[np.ndarray, " rows"]
    confidence: Float[np.ndarray, " rows"]
    embedding: Float[np.ndarray, "rows embedding"] | None
    member_labels: Int[np.ndarray, "rows members"]
    views: Mapping[str, ViewResult]
    loss_history: Mapping[str, np.ndarray]
    pretrain_steps: int
    cluster_scores: Mapping[int, float] = field(default_factory=dict)
    null_scores: Mapping[int, float] = field(default_factory=dict)
    has_clear_groups: bool = True
    verdict: Verdict | None = None
    stability: Float[np.ndarray, " clusters"] | None = None
    levels: Mapping[int, Int[np.ndarray, " rows"]] = field(default_factory=dict)
    level_stability: Mapping[int, float] = field(default_factory=dict)
    sample: FittedSample | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    truth: Truth | None = None
    annotations: Mapping[str, Variable] = field(default_factory=dict)
    survival: Survival | None = None
    batch: Variable | None = None
    notes: Sequence[str] = ()
    is_batch_corrected: bool = True
    cluster_names: Sequence[str] = ()
    outlier_mask: Bool[np.ndarray, " rows"] | None = None
    separation: Bool[np.ndarray, " clusters"] | None = None
    representatives: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    edits: Sequence[str] = ()
    ids: Sequence[Any] | None = None
    run_directory: Path | None = None

    @classmethod
    def of(
        cls,
        model: Any,
        views: Any,
        labels: Any = None,
        notes: Sequence[str] = (),
        *,
        annotations: Any = None,
        survival: Any = None,
        batch: Any = None,
        ids: Any = None,
        run_directory: str | os.PathLike[str] | None = None,
    ) -> "Result":
        """Collect the result of a fitted model.

        Args:
            model: A fitted `DSMVC`.
            views: The views that it was fitted on, in the same row order.
            labels: True labels to score against. Rows in `known_labels` are not scored.
            notes: Lines to quote in the report.
            annotations: A data frame of variables to compare the clusters with.
            survival: A data frame of two columns: the time, and the outcome. 1 marks an event,
                unless the column's name says otherwise, as `CNSR` does.
            batch: What was passed to `fit`, to show how well the batches mix.
            ids: The ID of each row. By default, the index of the views.
            run_directory: The run that the page's `dsmvc edit` commands refer to. Without it, the
                page shows Python calls.

        Raises:
            InputError: If `views` are not the fitted ones, or another argument does not match them.
        """
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model)
        data, clusters = validate_fitted_views(model, views), model.labels_
        variables, outcomes = parse_annotations(annotations, survival, clusters, data.index)
        batches = None
        if batch is not None:
            names, numbers = encode_batches(batch, data)
            batches = Variable(numbers.astype(float), names)
        if np.shape(labels) == clusters.shape and len(known_rows := model._state.known_rows):
            labels = np.array(labels, object)
            labels[known_rows] = None  # the fit was told these, so they would inflate the scores
        if ids is not None and len(ids) != len(clusters):
            raise InputError(f"ids has {len(ids):,} entries, for {len(clusters):,} rows.")
        representatives = model.get_representatives()
        ids = data.index if ids is None else np.asarray(ids, object)
        if data.index is None and ids is not None:  # the model may have only row indices
            representatives = {
                cluster: [row if isinstance(row, str) else ids[row] for row in rows]
                for cluster, rows in representatives.items()
            }
        result = cls(
            n_clusters=int(model.n_clusters_),
            labels=clusters,
            confidence=model.confidence_,
            embedding=_get_embedding(model, views),
            member_labels=model.member_labels_,
            views={},
            loss_history=model.loss_history_,
            pretrain_steps=model.pretrain_steps_,
            cluster_scores=model.cluster_scores_,
            null_scores=getattr(model, "null_scores_", {}),
            has_clear_groups=bool(model.has_clear_groups_),
            verdict=getattr(model, "verdict_", None),
            stability=getattr(model, "stability_", None),
            levels=getattr(model, "levels_", {}),
            level_stability=getattr(model, "level_stability_", {}),
            sample=get_fitted_sample(
                model._state, data, batches.values.astype(int) if batches else None
            ),
            parameters=model.get_params(),
            truth=None if labels is None else Truth.from_labels(labels, clusters),
            annotations=variables,
            survival=outcomes,
            batch=batches,
            notes=notes,
            is_batch_corrected=model.fitted_.preprocessor.correction is not None,
            cluster_names=model.cluster_names_,
            outlier_mask=getattr(model, "outlier_mask_", None),
            separation=getattr(model, "separation_", None),
            representatives=representatives,
            edits=model.edits_,
            ids=ids,
            run_directory=None if run_directory is None else expand_path(run_directory),
        )
        levels = {k: level for k, level in result.shown_levels.items() if k != result.n_clusters}
        return replace(result, views=describe_views(model, data, levels))

    @property
    def reliable_clusters(self) -> Sequence[int] | None:
        """The clusters that the verdict calls reliable; None if it does not evaluate them."""
        return self.verdict.reliable_clusters if self.verdict else None

    @property
    def firm_level(self) -> int | None:
        """The finest level that the verdict calls firm, if any."""
        return self.verdict.firm_level if self.verdict else None

    @cached_property
    def shown_levels(self) -> dict[int, Int[np.ndarray, " rows"]]:
        """The labels of the levels in the tree and the switch, including the result's."""
        selected = select_levels(
            self.levels, self.n_clusters, self.level_stability, self.firm_level
        )
        return {k: self.labels if k == self.n_clusters else self.levels[k] for k in selected}

    @property
    def outlier_count(self) -> int | None:
        """The number of outliers; None if the model does not flag any."""
        return None if self.outlier_mask is None else int(self.outlier_mask.sum())

    def get_names(self, k: int | None = None) -> list[str]:
        """Return the clusters' names at level `k`, by default the result's, or their numbers."""
        if self.cluster_names and k in (None, self.n_clusters):
            return list(self.cluster_names)
        return list(map(str, range(k or self.n_clusters)))

    def get_outlier_mask(self, rows: Int[np.ndarray, " shown"]) -> Bool[np.ndarray, " shown"]:
        """Return whether each of `rows` is an outlier."""
        return np.zeros(len(rows), bool) if self.outlier_mask is None else self.outlier_mask[rows]

    @cached_property
    def sizes(self) -> Int[np.ndarray, " clusters"]:
        """The number of items in each cluster, including outliers."""
        return np.bincount(self.labels, minlength=self.n_clusters)

    @cached_property
    def cluster_confidence(self) -> Float[np.ndarray, " clusters"]:
        """The mean confidence in each cluster; 0 in an empty one."""
        totals = np.bincount(self.labels, self.confidence, minlength=self.n_clusters)
        return totals / np.maximum(self.sizes, 1)

    @cached_property
    def member_agreement(self) -> Float[np.ndarray, "members members"]:
        """The adjusted Rand index of each pair of members, on evenly spaced items."""
        members = self.member_labels[:: len(self.labels) // MARKER_ITEMS or 1].T
        table = np.eye(len(members))
        for a, b in itertools.combinations(range(len(members)), 2):
            from sklearn.metrics import adjusted_rand_score  # a slow import, unused for one member

            table[a, b] = table[b, a] = adjusted_rand_score(members[a], members[b])
        return table

    @cached_property
    def map(self) -> Map:
        """The t-SNE of a sample of the items."""
        rows, points = self._map_points
        with limit_blas_threads():
            return Map(rows, compute_tsne(points))

    @cached_property
    def batch_mixing(self) -> float | None:
        """About 1 if an item's neighbours are from any batch alike, and 0 if only from its own."""
        if self.batch is None:
            return None
        rows, points = self._map_points
        return compute_batch_mixing(points, self.batch.values[rows].astype(int))

    @cached_property
    def associations(self) -> list[Association]:
        """The rows of `associations.csv`."""
        return find_associations(self.annotations, self.survival, self.labels)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The variables that can colour the map, with the annotations by increasing p-value."""
        variables = {"confidence": Variable(self.confidence), "batch": self.batch}
        variables["true label"] = self.truth.variable if self.truth else None
        for association in self.associations:
            name = (
                f"{association.variable} (annotation)"
                if variables.get(association.variable)
                else association.variable
            )
            variables[name] = self.annotations.get(association.variable)
        return {
            name: variable
            for name, variable in variables.items()
            if variable and variable.known.any() and not has_too_many_categories(variable)
        }

    def argsort_by_hierarchy(self, rows: Int[np.ndarray, " shown"]) -> Int[np.ndarray, " shown"]:
        """Return the order of `rows` by cluster, then by each finer level, then by confidence."""
        finer = [labels[rows] for k, labels in self.shown_levels.items() if k > self.n_clusters]
        return np.lexsort([-self.confidence[rows], *finer[::-1], self.labels[rows]])

    def marker_table(self) -> "pd.DataFrame":
        """Return the table of `markers.csv`."""
        markers = {name: view.markers for name, view in self.views.items()}
        return build_marker_table(markers, self.cluster_names)

    def association_table(self) -> "pd.DataFrame":
        """Return the table of `associations.csv`."""
        import pandas as pd

        return pd.DataFrame(self.associations, columns=Association._fields)

    @property
    def verdict_sentences(self) -> list[str]:
        """How far to trust the result, headline first."""
        if self.verdict:
            return list(self.verdict.sentences)
        if self.has_clear_groups:
            return []
        return [
            "The data has no clear groups.",
            "The clusters here only divide it up: do not read them as real kinds.",
        ]

    @property
    def findings(self) -> list[str]:
        """The result in a few plain sentences, with the verdict first."""
        return self.verdict_sentences + self.facts

    @property
    def facts(self) -> list[str]:
        """The sizes, confidence, outliers, batches and associations, as sentences."""
        sizes, lines = self.sizes[self.sizes > 0].tolist(), []
        if len(sizes) < self.n_clusters:
            lines.append(f"Only {len(sizes):,} of the {self.n_clusters:,} clusters have items.")
        lines.append(
            f"{len(self.labels):,} items {'form' if self.has_clear_groups else 'are divided into'} "
            f"{formatting.format_count(len(sizes), 'cluster')} of "
            f"{formatting.format_range(sizes)} items."
        )
        if self.is_number_chosen and not self.edits and (scores := self.cluster_scores):
            lines.append(f"The number of clusters was chosen from {min(scores)} to {max(scores)}.")
        caveat = "" if self.has_clear_groups else ", which slices of a continuum can reach too"
        lines.append(f"Mean confidence is {self.confidence.mean():.2f}{caveat}.")
        if count := self.outlier_count:
            lines.append(
                f"Outliers: {count:,} ({count / len(self.labels):.1%} of the items). They count in "
                "the size of their nearest cluster, but not in its markers."
            )
        lines += self._describe_batches() + self._describe_associations()
        if absent := sum(view.absent_items for view in self.views.values()):
            fraction = absent / (len(self.labels) * len(self.views))
            lines.append(f"Views that items lack: {absent:,} ({fraction:.1%} of all).")
        if filled := sum(view.filled_cells for view in self.views.values()):
            lines.append(f"Missing values imputed: {filled:,}.")
        return lines + ([self.truth.sentence] if self.truth else [])

    @property
    def is_number_chosen(self) -> bool:
        """Whether the fit chose the number of clusters."""
        return self.parameters.get("n_clusters", "auto") == "auto"

    def summary(self) -> dict[str, Any]:
        """Return the result's entries of `summary.json`."""
        pairs = self.member_agreement[np.triu_indices_from(self.member_agreement, 1)]
        verdict = self.verdict and {
            "strength": self.verdict.strength,
            "z": _to_json_float(self.verdict.z),
            "is_settled": bool(self.verdict.is_settled),
            "sentences": self.verdict_sentences,
            "score_name": self.verdict.score_name,
            "reliable_clusters": _to_json_list(self.reliable_clusters),
            "firm_level": self.firm_level and int(self.firm_level),
        }
        return {
            "n_items": len(self.labels),
            "n_clusters": self.n_clusters,
            "has_clear_groups": self.has_clear_groups,
            "verdict": verdict,
            "cluster_scores": _to_json_mapping(self.cluster_scores),
            "null_scores": _to_json_mapping(self.null_scores),
            "level_stability": _to_json_mapping(self.level_stability),
            "sizes": self.sizes.tolist(),
            "stability": None if self.stability is None else [*map(_to_json_float, self.stability)],
            "separation": _to_json_list(self.separation),
            "cluster_names": self.get_names(),
            "representatives": {
                str(cluster): list(map(str, ids)) for cluster, ids in self.representatives.items()
            },
            "n_outliers": self.outlier_count,
            "edits": list(self.edits),
            "mean_confidence": float(self.confidence.mean()),
            "member_agreement": float(pairs.mean()) if len(pairs) else None,
            "batch_mixing": self.batch_mixing,
            "scores": self.truth and self.truth.scores,
            "views": {name: view.summarize() for name, view in self.views.items()},
            "notes": list(self.notes),
        }

    @cached_property
    def _map_points(
        self,
    ) -> tuple[Int[np.ndarray, " mapped"], Float[np.ndarray, "mapped dimensions"]]:
        """The mapped rows and their coordinates, from before training if those are available."""
        if self.sample is None:
            rows = sample_rows(self.labels, MAP_ITEMS)
            return rows, np.asarray(self.embedding)[rows]
        indices = sample_rows(self.labels[self.sample.rows], MAP_ITEMS)
        return self.sample.rows[indices], np.asarray(self.sample.coordinates)[indices]

    def _describe_batches(self) -> list[str]:
        if self.batch is None or self.batch_mixing is None:
            return []
        lines = [
            f"{'After' if self.is_batch_corrected else 'Without'} correction, the "
            f"{len(self.batch.categories or ()):,} batches mix at {min(self.batch_mixing, 1):.2f}, "
            "where 1 is freely and 0 is not at all."
        ]
        if clusters := find_single_batch_clusters(self.batch.count_by_cluster(self.labels)):
            names = formatting.truncate_names([self.get_names()[cluster] for cluster in clusters])
            lines.append(
                f"Clusters that come almost wholly from one batch: {formatting.join_names(names)}. "
                "Each is either a kind that only that batch has, or a remaining batch effect."
            )
        return lines

    def _describe_associations(self) -> list[str]:
        if not (tested := [test for test in self.associations if not np.isnan(test.fdr)]):
            return []
        linked = formatting.truncate_names(
            [test.variable for test in tested if test.fdr < FDR_LEVEL]
        )
        return [
            f"Other variables in which the clusters differ by more than chance, of {len(tested):,} "
            f"tested: {formatting.join_names(linked) or 'none'}."
        ]


def _to_json_list(values: Any) -> list[Any] | None:
    return None if values is None else np.asarray(values).tolist()


def _to_json_mapping(values: Mapping[int, float]) -> dict[str, float | None]:
    return {str(k): _to_json_float(value) for k, value in values.items()}


def _to_json_float(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _get_embedding(model: Any, views: Any) -> Float[np.ndarray, "rows embedding"] | None:
    """The map needs it only if the model has no sample."""
    embedding = getattr(model, "embedding_", None)
    return (
        model.transform(views) if embedding is None and not hasattr(model, "sample_") else embedding
    )
