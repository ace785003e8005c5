"""`DSMVC`, the scikit-learn estimator."""

import copy
import numbers
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dsmvc_jax import editing, pipeline, validation
from dsmvc_jax.analysis.markers import find_cluster
from dsmvc_jax.diagnostics.findings import Diagnostics, FittedSample
from dsmvc_jax.errors import InputError
from dsmvc_jax.extensions import Extensions
from dsmvc_jax.inference.predictor import REFIT
from dsmvc_jax.inference.state import FittedState
from dsmvc_jax.recipes import Recipe
from dsmvc_jax.runtime.files import expand_path
from dsmvc_jax.serialization.model_file import load_model, save_model

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["DSMVC"]

Path = str | os.PathLike[str]


class _FittedAttribute:
    """An attribute that `get_value` computes from the fitted state; None if it was not kept."""

    def __init__(self, get_value: Callable[[FittedState], Any], message: str | None = None) -> None:
        self._get_value, self._message = get_value, message

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: "DSMVC | None", owner: type) -> Any:
        if model is None:
            return self
        if (value := self._get_value(model._get_state())) is None:
            raise AttributeError(self._message or REFIT.format(self._name))
        return value


def _from_diagnostics(get_value: Callable[[Diagnostics, FittedState], Any]) -> Any:
    return _FittedAttribute(lambda state: state.diagnostics and get_value(state.diagnostics, state))


class DSMVC(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator):
    """Clusters items that are described by several views.

    Views are a list or a dict of arrays, sparse matrices or data frames with one row per item, or
    a MuData object. A row of NaN means that the item lacks that view.

    Args:
        n_clusters: The number of clusters, or "auto" to choose it.
        resolution: Above 1, "auto" chooses more clusters; below 1, fewer.
        recipe: "auto", "paper", or a `Recipe`.
        cluster_range: The fewest and most clusters that "auto" considers.
        view_weights: A weight per view, as a list or by name. By default they come from the data.
        view_types: By name, "continuous", "counts", "binary", "categorical" or "mixed", for the
            views whose type should not be inferred from the data.
        missing_values: "auto" to detect codes such as -999 and isolated outliers, a list of the
            codes that mean a missing value, or "none" to use every value as it is.
        extensions: Your own loss terms, encoder, decoder or optimizer, as an `Extensions`.
        random_state: An integer makes a fit repeatable. Global generators are never touched.
        checkpoint_dir: Where a fit saves its progress, so that the same call continues it.
        verbose: Show a progress bar.

    Attributes:
        labels_: The cluster of each training row. It is read-only.
        confidence_: The fraction of resampled partitions that keep each row in its cluster.
        embedding_: `transform` of the training rows. A model is saved without it by default.
        outlier_scores_: How far each row lies from its cluster: 0 is typical, 1 is rare.
        outlier_mask_: Whether that score is over 1.2.
        n_clusters_: The number of clusters.
        cluster_names_: A name for each; by default, its number.
        verdict_: A `Verdict`: how far to trust the clusters. Print it.
        has_clear_groups_: False if the data may be one continuum.
        stability_: Per cluster, its mean Jaccard index with its best match under resampling.
        separation_: Per cluster, whether dips in density separate it from its neighbors.
        cluster_scores_: With `n_clusters="auto"`, the score of each number; else empty.
        null_scores_: The same scores for one Gaussian with the data's covariance.
        levels_: `{k: labels}`, nested, with `n_clusters_` among them.
        level_stability_: `{k: stability}`, the mean over a level's clusters, weighted by size.
        edits_: A sentence for each edit since the fit.
        view_names_: The views' names, in the order of every per-view attribute.
        view_types_: By name, each view's type.
        preparation_: By name, what was done to each view.
        view_weights_: Each view's weight in the fused latent.
        view_agreement_: The adjusted Rand index of `labels_` and what each row's neighbors in a
            view vote for.
        missing_cells_: Per view, how many missing values were imputed.
        wild_cells_: By view and column, how many values such as -999 were treated as missing.
        member_labels_: `[rows, members]`, the clusters of each network.
        view_labels_: `[rows, views]`, the clusters that each view gives alone; -1 if absent.
        sample_: A `FittedSample`: untrained coordinates, and the candidate partitions.
        loss_history_: The unweighted value of each loss term at each step.
        pretrain_steps_: How many of those steps were pretraining.
        schema_: The fitted views' columns, which new views are matched to.
        n_features_in_: The number of columns in all views together.
    """

    embedding_: Any = _FittedAttribute(
        lambda state: state.assignments.embedding,
        "This model was saved without embedding_, which would reveal its training rows. Call "
        "transform(views), or save it with include_embedding=True.",
    )
    outlier_scores_: Any = _FittedAttribute(lambda state: state.assignments.outlier_scores)
    outlier_mask_: Any = _FittedAttribute(lambda state: state.assignments.outlier_mask)
    cluster_names_: Any = _FittedAttribute(lambda state: list(state.predictor.clusters.names))
    verdict_ = _from_diagnostics(lambda diagnostics, _: diagnostics.verdict)
    stability_ = _from_diagnostics(lambda diagnostics, _: diagnostics.stability)
    separation_ = _from_diagnostics(
        lambda diagnostics, state: (
            diagnostics.evidence
            and diagnostics.evidence.find_separated(
                state.predictor.clusters.leaf_clusters, len(diagnostics.stability)
            )
        )
    )
    null_scores_ = _from_diagnostics(lambda diagnostics, _: diagnostics.summary.null_scores)
    levels_ = _from_diagnostics(
        lambda diagnostics, state: {
            k: level.astype(np.int32)[state.assignments.leaves]
            for k, level in diagnostics.levels.items()
        }
    )
    level_stability_ = _from_diagnostics(lambda diagnostics, _: diagnostics.level_stability)
    view_types_ = _from_diagnostics(lambda diagnostics, _: diagnostics.summary.view_types)
    preparation_ = _from_diagnostics(lambda diagnostics, _: diagnostics.summary.preparation)
    view_agreement_ = _from_diagnostics(lambda diagnostics, _: diagnostics.view_agreement)
    wild_cells_ = _from_diagnostics(lambda diagnostics, _: diagnostics.summary.wild_cells)
    sample_ = _from_diagnostics(
        lambda diagnostics, _: FittedSample(
            diagnostics.sample_rows,
            diagnostics.coordinates,
            diagnostics.ensemble.partitions,
            diagnostics.ensemble.weights,
        )
    )

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        resolution: float = 1.0,
        recipe: str | Recipe = "auto",
        cluster_range: tuple[int, int] | None = None,
        view_weights: Any = None,
        view_types: Any = None,
        missing_values: Any = "auto",
        extensions: Extensions | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        checkpoint_dir: Path | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.resolution = resolution
        self.recipe = recipe
        self.cluster_range = cluster_range
        self.view_weights = view_weights
        self.view_types = view_types
        self.missing_values = missing_values
        self.extensions = extensions
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    def fit(
        self,
        views: Any,
        y: Any = None,
        *,
        batch: Any = None,
        known_labels: Any = None,
        batches_match: bool = False,
        keep_checkpoint: bool = False,
    ) -> Self:
        """Fit afresh. After `jax.distributed.initialize`, every process makes the same call.

        Args:
            views: The views.
            y: Ignored.
            batch: Each row's donor, site or run, whose effect is removed.
            known_labels: A class for some rows: a value per row, with None or NaN where it is
                unknown, or a dict or series by ID. Those rows keep their class, and clusters take
                the classes' names.
            batches_match: Whether the batches are known to contain the same groups. If so,
                those whose groups cannot be matched are aligned by their means, not refused.
            keep_checkpoint: Leave it to the caller to delete the checkpoint.

        Returns:
            This estimator.

        Raises:
            InputError: If a parameter or a view is invalid.
            TrainingError: If training diverges or collapses.
        """
        directory = None if self.checkpoint_dir is None else expand_path(self.checkpoint_dir)
        with pipeline.open_session(
            directory, keep_checkpoint=keep_checkpoint, verbose=self.verbose
        ) as session:
            # Match the views' rows, and check them against the parameters.
            inputs = pipeline.validate(self.get_params(), views, batch, known_labels, batches_match)
            self._set_state(_run_pipeline(inputs, session))
        if (count := len(np.unique(self.labels_))) < self.n_clusters_:
            message = f"Found {count} clusters, not the {self.n_clusters_} asked for."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if not self.has_clear_groups_ and self.n_clusters_ > 1:
            warnings.warn("The data has no clear groups.", ConvergenceWarning, stacklevel=2)
        return self

    def fit_predict(self, views: Any, y: Any = None, **options: Any) -> Int[np.ndarray, " rows"]:
        """`fit`, and return a copy of `labels_`."""
        return self.fit(views, **options).labels_.copy()

    def fit_transform(
        self, views: Any, y: Any = None, **options: Any
    ) -> Float[np.ndarray, "rows embedding"]:
        """`fit`, and return `embedding_`."""
        return self.fit(views, **options).embedding_

    def predict(
        self, views: Any, *, batch: Any = None, rescale: bool = False
    ) -> Int[np.ndarray, " rows"]:
        """Assign each row to a cluster.

        Args:
            views: Some or all of the fitted views.
            batch: Each row's batch, known or new, if the model was fitted with batches.
            rescale: Match each column to the fitted cohort first, which assumes a similar mix of
                groups.

        Returns:
            Each row's cluster.

        Raises:
            InputError: If the views do not match the fitted ones, or are on another scale.
        """
        predictor = self._get_state().predictor
        return predictor.clusters.get_labels(predictor.predict(views, batch, rescale).leaves)

    def predict_proba(
        self, views: Any, *, batch: Any = None, rescale: bool = False
    ) -> Float[np.ndarray, "rows clusters"]:
        """Return Eq 7's probabilities, flattened for rows that are unusual or little measured."""
        predictor = self._get_state().predictor
        return predictor.clusters.compute_probabilities(predictor.predict(views, batch, rescale))

    def predict_outliers(
        self, views: Any, *, batch: Any = None, rescale: bool = False
    ) -> Bool[np.ndarray, " rows"]:
        """Return whether each row is an outlier. The arguments are those of `predict`."""
        mask = self._get_state().predictor.predict(views, batch, rescale).outlier_mask
        if mask is None:
            raise InputError(REFIT.format("the clusters' spread"))
        return mask

    def transform(
        self, views: Any, *, batch: Any = None, rescale: bool = False
    ) -> Float[np.ndarray, "rows embedding"]:
        """Return the fused latent of Eq 5; with several networks, those of all side by side."""
        return np.asarray(self._get_state().predictor.predict(views, batch, rescale).embedding)

    def impute(
        self, views: Any, *, batch: Any = None, rescale: bool = False
    ) -> list[Any] | dict[str, Any]:
        """Fill in absent rows and missing values. The arguments are those of `predict`.

        Returns:
            Dense views in their own units: data frames if their columns have names, else arrays.
            A dict of views gives a dict by fitted name, and anything else a list in fitted order.
        """
        state = self._get_state()
        data = self.schema_.encode(views)
        filled = self.schema_.decode(
            state.predictor.impute(data, state.regressors, batch, rescale), data.index
        )
        return (
            dict(zip(self.view_names_, filled, strict=True))
            if isinstance(views, Mapping)
            else filled
        )

    def select_level(self, n_clusters: int) -> Self:
        """Return a model whose clusters are those of `levels_[n_clusters]`."""
        return self._copy_with(editing.select_level(self._get_state(), n_clusters))

    def merge_clusters(self, clusters: Sequence[int | str], *others: Sequence[int | str]) -> Self:
        """Return a model in which `clusters`, by number or name, are one, and each of `others`.

        The clusters keep their order, and are renumbered from 0.
        """
        return self._copy_with(editing.merge_clusters(self._get_state(), [clusters, *others]))

    def rename_clusters(self, names: Mapping[Any, str] | Sequence[str]) -> Self:
        """Return a model with other `cluster_names_`, given by cluster number or current name."""
        return self._copy_with(editing.rename_clusters(self._get_state(), names))

    def split_cluster(
        self,
        views: Any,
        cluster: int | str,
        n_clusters: int | str = "auto",
        *,
        resolution: float = 1.0,
    ) -> Self:
        """Divide one cluster by a new fit on its rows, which leaves the other rows alone.

        Args:
            views: The views that this model was fitted on.
            cluster: The cluster's number or name.
            n_clusters: The number of parts, or "auto" to choose it.
            resolution: As for the estimator.

        Returns:
            A model in which the largest part has the cluster's number, and the others come last.

        Raises:
            InputError: If `views` are not the fitted ones, or the cluster has too few rows.
        """
        state = self._get_state()
        editing.get_level_diagnostics(state)
        index = find_cluster(cluster, self.cluster_names_, "cluster")
        rows = np.flatnonzero(self.labels_ == index)
        parameters = self.get_params() | {"n_clusters": n_clusters, "resolution": resolution}
        with pipeline.open_session(verbose=self.verbose) as session:
            inputs, view_indices = pipeline.validate_split(parameters, state, views, rows)
            child = _run_pipeline(inputs, session)
        return self._copy_with(editing.apply_split(state, index, child, rows, view_indices))

    def markers(
        self, views: Any, cluster: int | str | None = None, reference: int | str | None = None
    ) -> "pd.DataFrame":
        """Compare each feature between each cluster and the other rows, without outliers.

        Args:
            views: The views that this model was fitted on.
            cluster: The number or name of the only cluster to describe.
            reference: The cluster to compare it with, instead of all other rows.

        Returns:
            The table of `markers.csv`. The clusters came from the same features, so its p-values
            are optimistic.
        """
        from dsmvc_jax.report.views import compute_marker_table

        check_is_fitted(self)
        return compute_marker_table(self, views, cluster, reference)

    def get_representatives(self, count: int = 5) -> dict[int, list[Any]]:
        """List each cluster's most typical rows: the most central of the most confident.

        Returns:
            `{cluster: IDs}`, or row indices if the rows had no IDs or the model was loaded.
        """
        if not isinstance(count, numbers.Integral) or count < 1:
            raise InputError(f"count is {count!r}; use a positive integer.")
        state = self._get_state()
        scores = state.assignments.outlier_scores
        # A point of confidence is worth a twentieth of a cluster's spread.
        costs = -5 * self.confidence_ + (0 if scores is None else scores)
        order = np.argsort(self.labels_.astype(np.int16), kind="stable")
        groups = np.split(
            order, np.bincount(self.labels_, minlength=self.n_clusters_).cumsum()[:-1]
        )
        best = [rows[np.argsort(costs[rows])[:count]] for rows in groups]
        return {
            index: (rows if state.ids is None else state.ids[rows]).tolist()
            for index, rows in enumerate(best)
        }

    def save(self, path: Path, *, include_embedding: bool = False) -> None:
        """Write the model into a directory. If that fails, a model already there stays whole.

        Args:
            path: The directory.
            include_embedding: Also save `embedding_` and the map's coordinates, from which the
                training rows can be reconstructed.
        """
        save_model(
            expand_path(path), self._get_state(), self._export_parameters(), include_embedding
        )

    @classmethod
    def load(cls, path: Path, *, extensions: Extensions | None = None) -> Self:
        """Open a model written by `save`. Nothing in the directory is unpickled or run.

        Args:
            path: The directory.
            extensions: Those of the fit. They are required if it had a custom encoder or decoder.

        Raises:
            InputError: If the model is damaged, or `extensions` lacks the modules of the fit.
        """
        state, parameters = load_model(
            expand_path(path), validation.validate_extensions(extensions)
        )
        parameters.setdefault("recipe", state.predictor.model.recipe)
        model = cls(**parameters, extensions=extensions)
        model._set_state(state)
        return model

    @property
    def labels_(self) -> Int[np.ndarray, " rows"]:
        """The cluster of each training row."""
        self._get_state()
        labels = self._labels.view()
        labels.flags.writeable = False
        return labels

    @labels_.setter
    def labels_(self, labels: Any) -> None:
        raise AttributeError(
            "labels_ is read-only, since predictions would not follow it. Use select_level, "
            "merge_clusters, split_cluster or rename_clusters, which return an edited model."
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _get_state(self) -> FittedState:
        check_is_fitted(self, "_state")
        return self._state

    def _set_state(self, state: FittedState) -> None:
        predictor, assignments, clusters = (
            state.predictor,
            state.assignments,
            state.predictor.clusters,
        )
        self._state, self.schema_, self.fitted_ = state, predictor.schema, predictor.model
        self._labels = clusters.get_labels(assignments.leaves)
        self.confidence_ = clusters.compute_confidence(assignments)
        self.member_labels_ = clusters.get_labels(assignments.member_leaves).astype(np.int32)
        self.view_labels_ = clusters.get_labels(assignments.view_leaves).astype(np.int32)
        self.n_clusters_, self.edits_ = len(clusters.names), state.edits
        self.cluster_scores_, self.has_clear_groups_ = state.cluster_scores, state.has_clear_groups
        self.view_names_, self.view_weights_ = self.schema_.names, self.fitted_.view_weights
        self.missing_cells_ = state.missing_cells
        self.loss_history_ = self.fitted_.trained.history
        self.pretrain_steps_ = self.fitted_.trained.pretrain_steps
        self.n_features_in_ = sum(view.width for view in self.schema_.views)
        self._n_features_out = self.fitted_.recipe.members * self.fitted_.recipe.latent_size

    def _copy_with(self, state: FittedState) -> Self:
        model = copy.copy(self)
        model._set_state(state)
        return model

    def _export_parameters(self) -> dict[str, Any]:
        """The constructor's arguments that describe the model, as JSON can hold them."""
        names = ("n_clusters", "resolution", "cluster_range", "missing_values")
        saved = {name: np.asarray(getattr(self, name)).tolist() for name in names}
        weights = validation.validate_view_weights(self.view_weights, self.view_names_)
        saved["view_weights"] = None if weights is None else weights.tolist()
        hints = zip(
            self.view_names_,
            validation.validate_view_types(self.view_types, self.schema_),
            strict=True,
        )
        saved["view_types"] = {
            name: hint.view_type for name, hint in hints if hint.view_type
        } or None
        if isinstance(self.recipe, str):
            saved["recipe"] = self.recipe
        if isinstance(self.random_state, numbers.Integral):
            saved["random_state"] = int(self.random_state)
        return saved


def _run_pipeline(inputs: pipeline.FitInputs, session: pipeline.Session) -> FittedState:
    """The stages after validation, for a fit and for a split."""
    # Sample the rows, reduce each view, link neighbors, and choose the number of clusters.
    workspace = pipeline.preprocess(inputs.data, inputs.config, session)
    # Train the autoencoders on Eq 1 to 6.
    pretrained = pipeline.pretrain(workspace)
    # Take the consensus of several partitions, and build coarser and finer levels around it.
    hierarchy = pipeline.build_hierarchy(workspace, pretrained)
    # Train the network on all of Eq 11, so that it predicts those levels.
    finetuned = pipeline.finetune(workspace, pretrained, hierarchy)
    # Label every row, and measure stability, separation and outliers.
    return pipeline.diagnose(inputs, workspace, pretrained, hierarchy, finetuned)
