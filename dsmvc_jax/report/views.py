"""Per-view results of a fitted model: weights, markers and heatmap profiles."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Float, Int

from dsmvc_jax.analysis.markers import (
    MARKER_ITEMS,
    Features,
    Markers,
    build_marker_table,
    compare_clusters,
    find_cluster,
    find_markers,
    normalize_depth,
)
from dsmvc_jax.analysis.sampling import sample_rows
from dsmvc_jax.data.schema import ValidatedViews
from dsmvc_jax.data.streaming import Matrix, as_dense
from dsmvc_jax.data.views import take_rows
from dsmvc_jax.errors import InputError
from dsmvc_jax.inference.state import match_fitted_views
from dsmvc_jax.preprocessing.view_types import ViewTypeHint, infer_view_type
from dsmvc_jax.report.formatting import join_names

if TYPE_CHECKING:
    import pandas as pd

HEATMAP_ITEMS = 600
PLOTTED_FEATURES = 30
_MAX_LOGARITHM = 30


@dataclass(frozen=True, eq=False)
class ViewResult:
    """One view's results. A field that the model does not have is None or empty.

    Attributes:
        agreement: How well each item's neighbours in the view predict its cluster.
        profiles: By feature, the best markers' z-scores in the items of the heatmap.
        wild_cells: By column, the count of sentinel values that were treated as missing.
    """

    weight: float
    agreement: float | None
    absent_items: int
    filled_cells: int
    markers: Markers
    profiles: Mapping[int, Float[np.ndarray, " shown"]]
    view_type: str | None = None
    preparation: str | None = None
    wild_cells: Mapping[str, int] = field(default_factory=dict)

    @property
    def sentinel_note(self) -> str | None:
        """A sentence on the sentinel values, or None if there are none."""
        if not self.wild_cells:
            return None
        names = sorted(self.wild_cells, key=lambda name: -self.wild_cells[name])
        columns = join_names([f"{name} ({self.wild_cells[name]:,})" for name in names], 5)
        total = sum(self.wild_cells.values())
        return f"Missing-value codes and isolated extremes were masked: {total:,}, in {columns}."

    def summarize(self) -> dict[str, Any]:
        """Return the view's entry in `summary.json`."""
        fields = {name: value for name, value in vars(self).items() if name != "profiles"}
        return fields | {"markers": self.markers.by_cluster, "wild_cells": dict(self.wild_cells)}


def validate_fitted_views(model: Any, views: Any) -> ValidatedViews:
    """Return the views that `model` was fitted on. Those that are already validated are trusted."""
    return views if isinstance(views, ValidatedViews) else match_fitted_views(model._state, views)


def describe_views(
    model: Any, data: ValidatedViews, levels: Mapping[int, Int[np.ndarray, " rows"]]
) -> dict[str, ViewResult]:
    """Compute each view's results, with top markers for the other `levels` too, by view name."""
    labels, outlier_mask, described = model.labels_, getattr(model, "outlier_mask_", None), {}
    sizes, sample = _sample_inliers(model)
    heatmap_rows = sample_heatmap_rows(labels, outlier_mask)
    sample_levels = {k: level[sample] for k, level in levels.items()}
    agreements = getattr(model, "view_agreement_", np.full(len(model.view_names_), np.nan))
    for index, name in enumerate(model.view_names_):
        view_mask = model.view_labels_[:, index] >= 0
        rows = sample[view_mask[sample]]
        features = _load_features(model, data, index, rows)
        view_levels = {k: level[view_mask[sample]] for k, level in sample_levels.items()}
        markers = find_markers(features, labels[rows], sizes, view_levels)
        profile_rows = np.where(view_mask[heatmap_rows], rows.searchsorted(heatmap_rows), -1)
        described[name] = ViewResult(
            weight=float(model.view_weights_[index]),
            agreement=None if np.isnan(agreements[index]) else float(agreements[index]),
            absent_items=int((~view_mask).sum()),
            filled_cells=int(model.missing_cells_[index]),
            markers=markers,
            profiles=compute_profiles(markers, features.matrix, profile_rows),
            view_type=getattr(model, "view_types_", {}).get(name),
            preparation=getattr(model, "preparation_", {}).get(name),
            wild_cells=getattr(model, "wild_cells_", {}).get(name, {}),
        )
    return described


def compute_marker_table(
    model: Any, views: Any, cluster: int | str | None = None, reference: int | str | None = None
) -> "pd.DataFrame":
    """Implement `DSMVC.markers`."""
    names = model.cluster_names_
    if cluster is None and reference is not None:
        raise InputError(f"reference={reference!r} needs a cluster to compare: pass cluster too.")
    sizes, sample = _sample_inliers(model)
    selected = [
        find_cluster(value, names, parameter)
        for parameter, value in (("cluster", cluster), ("reference", reference))
        if value is not None
    ]
    if len(set(selected)) < len(selected):
        raise InputError(f"cluster and reference must differ, but both are cluster {selected[0]}.")
    if empty := [number for number in selected if not sizes[number]]:
        raise InputError(f"Cluster {empty[0]} has no rows to compare, apart from any outliers.")
    data, markers = validate_fitted_views(model, views), {}
    for index, name in enumerate(model.view_names_):
        rows = sample[model.view_labels_[sample, index] >= 0]
        features, labels = _load_features(model, data, index, rows), model.labels_[rows]
        markers[name] = (
            find_markers(features, labels, sizes)
            if reference is None
            else compare_clusters(features, labels, *selected)
        )
    table_rows = {number: number if reference is None else 0 for number in selected[:1]}
    return build_marker_table(markers, names, table_rows or None)


def sample_heatmap_rows(
    labels: Int[np.ndarray, " rows"], outlier_mask: Bool[np.ndarray, " rows"] | None = None
) -> Int[np.ndarray, " shown"]:
    """Return the rows of the heatmap, which are a subset of those that the markers use."""
    return sample_rows(labels, HEATMAP_ITEMS, outlier_mask)


def compute_profiles(
    markers: Markers, matrix: Matrix, rows: Int[np.ndarray, " shown"]
) -> dict[int, Float[np.ndarray, " shown"]]:
    """Compute the top markers' z-scores in `rows` of `matrix`, by feature. Raw counts are logged.

    A row of -1 is an item that lacks the view.
    """
    if not (top_features := markers.select_top(PLOTTED_FEATURES)):
        return {}
    values = as_dense(matrix[:, top_features]).astype(float)
    values = np.log1p(values.clip(0)) if markers.is_depth_removed else values
    # A few outliers would otherwise compress the colour scale.
    values = values.clip(*np.nanquantile(values, [0.005, 0.995], axis=0, method="nearest"))
    deviations = np.nanstd(values, axis=0)
    scores = (values[rows] - np.nanmean(values, axis=0)) / np.where(deviations > 0, deviations, 1)
    return dict(zip(top_features, np.where(rows < 0, np.nan, scores.T), strict=True))


def _sample_inliers(model: Any) -> tuple[Int[np.ndarray, " clusters"], Int[np.ndarray, " sampled"]]:
    """Return the clusters' sizes without outliers, and the sorted rows that the markers use."""
    labels, outlier_mask = model.labels_, getattr(model, "outlier_mask_", None)
    inlier_labels = labels if outlier_mask is None else labels[~outlier_mask]
    sizes = np.bincount(inlier_labels, minlength=model.n_clusters_)
    return sizes, np.sort(sample_rows(labels, MARKER_ITEMS, outlier_mask))


def _load_features(
    model: Any, data: ValidatedViews, index: int, rows: Int[np.ndarray, " sampled"]
) -> Features:
    """Read `rows` of view `index`, without sentinel values and sequencing depth."""
    name = model.view_names_[index]
    matrix = take_rows(data.all_items[index], rows)[:]
    if getattr(model, "wild_cells_", {}).get(name):
        matrix = model.fitted_.preprocessor.transforms[index].scaling.sentinels.mask(matrix)
    view_type = getattr(model, "view_types_", {}).get(name)
    is_counts = (view_type or infer_view_type(matrix, ViewTypeHint())) == "counts"
    if has_depth := is_counts and _is_raw(matrix):
        matrix = normalize_depth(matrix)
    names = ["column " * f.isdigit() + f for f in model.schema_.feature_names[index]]
    return Features(matrix, names, is_counts, has_depth)


def _is_raw(counts: Matrix) -> bool:
    """False for counts that were logged or binarized, which keep their units.

    Estimated counts are raw too. They have fractions, but far exceed any logarithm.
    """
    values = np.nan_to_num(counts if isinstance(counts, np.ndarray) else counts.data)
    if counts.shape[1] < 2 or values.min(initial=0) < 0 or values.max(initial=0) <= 1:
        return False
    return bool(values.max() > _MAX_LOGARITHM or np.all(values == np.floor(values)))
