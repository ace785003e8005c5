"""Fitting a `Preprocessor` to a sample, without labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from dsmvc_jax.data.sample import select_training_rows
from dsmvc_jax.data.streaming import Matrix, as_dense, get_row_chunks
from dsmvc_jax.errors import InputError
from dsmvc_jax.preprocessing.batches import Batch, fit_correction
from dsmvc_jax.preprocessing.coreset import select_diverse_rows
from dsmvc_jax.preprocessing.fit_scaling import fit_scaling, rescale_within_batches
from dsmvc_jax.preprocessing.preprocessor import MultiViewData, Preprocessor
from dsmvc_jax.preprocessing.projection import Projection, fit_projection
from dsmvc_jax.preprocessing.representations import (
    WHITENED,
    Z_SCORES,
    ComponentScaler,
    Representation,
    fit_component_scaler,
)
from dsmvc_jax.preprocessing.scores import (
    PCAScores,
    Points,
    concatenate_views,
    find_principal_axes,
    fit_whitening,
    normalize_rows,
)
from dsmvc_jax.preprocessing.strategies import ViewWeights, get_strategy
from dsmvc_jax.preprocessing.transforms import ViewTransform
from dsmvc_jax.preprocessing.view_types import ViewType, ViewTypeHint
from dsmvc_jax.preprocessing.view_weights import (
    compute_distinct_fraction,
    compute_redundancy_weights,
    compute_signal_weights,
)
from dsmvc_jax.recipes import Recipe
from dsmvc_jax.runtime.threads import map_in_threads

_CORESET_COMPONENTS = 32
_MAX_CORRELATION_COLUMNS = 1000  # per view, when batches are compared by their correlations
# A view's training weight is multiplied by its fraction of distinct rows, to this power.
DISTINCT_POWER_IN_TRAINING = 0.25


class PreprocessedData(NamedTuple):
    """A fitted preprocessor, with the rows that it was fitted on and their scores."""

    preprocessor: Preprocessor
    view_types: tuple[ViewType, ...]
    data: MultiViewData
    scores: PCAScores

    def get_representations(self, representation: Representation) -> list[Points]:
        """Return each view's rows in `representation`."""
        return get_representations(self.preprocessor, self.scores, representation)


def get_representations(
    preprocessor: Preprocessor, scores: PCAScores, representation: Representation
) -> list[Points]:
    """Return each view's `scores` in `representation`."""
    recipe = preprocessor.recipe
    return [
        fit_component_scaler(representation, transform.projection, recipe).transform(view)
        for transform, view in zip(preprocessor.transforms, scores.components, strict=True)
    ]


def preprocess(
    data: MultiViewData,
    hints: Sequence[ViewTypeHint],
    recipe: Recipe,
    view_weights: ViewWeights | None = None,
    batch_names: Sequence[str] = (),
    batches_match: bool = False,
) -> PreprocessedData:
    """Fit the transforms, the batch correction and the view weights.

    Args:
        data: The training sample.
        hints: What is declared of each view.
        recipe: The settings.
        view_weights: The user's weights; None estimates them.
        batch_names: For error messages. By default, batches are named by their indices.
        batches_match: Whether the batches are known to contain the same groups.

    Raises:
        InputError: All rows are equal, or the batches cannot be corrected.
    """

    def fit_view(index: int) -> tuple[ViewType, ViewTransform]:
        view = data.views[index][:]
        rows = select_training_rows(view, data.view_mask[index])
        batch = None if data.batch is None else data.batch[rows]
        return fit_transform(view[rows], hints[index], recipe, batch)

    view_types, transforms = zip(*map_in_threads(fit_view, range(len(hints))), strict=True)
    weights = np.ones(len(hints)) if view_weights is None else view_weights / view_weights.max()
    preprocessor = Preprocessor(recipe, transforms, weights)
    result = PreprocessedData(preprocessor, view_types, data, preprocessor.project(data))
    if not np.any(weights @ result.scores.coverage_weights):
        raise InputError("Every row is the same in the views used, so there are no groups.")
    if data.batch is not None:
        result = _correct_batches(result, data.batch, batch_names, batches_match)
    if view_weights is None:
        weights = preprocessor.strategy.estimate_view_weights(
            lambda: _estimate_view_weights(result), weights
        )
    return replace_view_weights(result, weights)


def fit_transform(
    view: Matrix, hint: ViewTypeHint, recipe: Recipe, batch: Batch | None = None
) -> tuple[ViewType, ViewTransform]:
    """Infer the type of `view`, which has no absent rows, and fit its transform."""
    strategy = get_strategy(recipe)
    scaled = fit_scaling(view, hint, recipe, strategy.scaling)
    if batch is not None:
        scaled = rescale_within_batches(scaled, view, batch)
    is_covered = scaled.scaling.compute_coverage_weights(view) > 0
    x = scaled.scaling.apply(view[is_covered] if 0 < is_covered.mean() < 1 else view)
    projection = fit_projection(x, scaled, recipe.components, strategy.bases)
    return scaled.view_type, _fit_scalers(ViewTransform(scaled.scaling, projection, ()), recipe)


def replace_view_weights(preprocessed: PreprocessedData, weights: ViewWeights) -> PreprocessedData:
    """Return a copy whose preprocessor has `weights`, normalized as its strategy requires."""
    old = preprocessed.preprocessor
    weights = old.strategy.normalize_view_weights(weights, preprocessed.scores.coverage_weights)
    return preprocessed._replace(
        preprocessor=Preprocessor(old.recipe, old.transforms, weights, old.correction)
    )


def compute_distinct_fractions(preprocessed: PreprocessedData) -> Float[np.ndarray, " views"]:
    """Return each view's fraction of distinct rows, among the rows that have it."""
    scores = preprocessed.scores
    pairs = zip(scores.components, scores.coverage_weights > 0, strict=True)
    return np.array([compute_distinct_fraction(view[mask, 0]) for view, mask in pairs])


def select_coreset(
    pool: MultiViewData,
    is_uniform: Bool[np.ndarray, " rows"],
    hints: Sequence[ViewTypeHint],
    recipe: Recipe,
) -> Int[np.ndarray, " selected"]:
    """Select the rows of `pool` to fit on: its uniform sample, enriched for rare groups."""
    if is_uniform.all():
        return np.arange(len(is_uniform))
    pool = pool._replace(batch=None)
    fitted = preprocess(pool.take(np.flatnonzero(is_uniform)), hints, recipe)
    preprocessor = fitted.preprocessor
    whitenings = list(map(fit_whitening, fitted.get_representations(WHITENED)))

    def join_views(data: MultiViewData, scores: PCAScores) -> list[Points]:
        """The inputs of a PCA of z-scores, and of a generalized CCA."""
        weights = preprocessor.compute_sample_view_weights(data.view_mask, scores)
        # Not denoised: a rare group adds too little variance to lift a component above the noise.
        z_scores = get_representations(preprocessor, scores, Z_SCORES._replace(denoising=0))
        whitened = map(np.matmul, get_representations(preprocessor, scores, WHITENED), whitenings)
        return [concatenate_views(list(views), weights) for views in (z_scores, whitened)]

    def fit_axes(joined: Points) -> tuple[Points, Points]:
        mean = joined.mean(axis=0)
        return mean, find_principal_axes(joined - mean, _CORESET_COMPONENTS)

    bases = list(map_in_threads(fit_axes, join_views(fitted.data, fitted.scores)))

    def embed_chunk(rows: slice) -> list[Points]:
        joined = join_views(chunk := pool.take(rows), preprocessor.project_chunk(chunk))
        return [x @ axes - mean @ axes for x, (mean, axes) in zip(joined, bases, strict=True)]

    chunks = map_in_threads(embed_chunk, get_row_chunks(pool.views))
    pca, gcca = map(np.vstack, zip(*chunks, strict=True))
    embeddings = [pca, normalize_rows(gcca), normalize_rows(gcca[:, : _CORESET_COMPONENTS // 2])]
    return select_diverse_rows(embeddings, is_uniform)


def _fit_scalers(transform: ViewTransform, recipe: Recipe) -> ViewTransform:
    representations = get_strategy(recipe).representations[: recipe.members]
    if transform.scaling.unit_rows:  # idf has already equalized the columns
        representations = tuple(item._replace(whitening=0.0) for item in representations)
    scalers = [get_strategy(recipe).fit_scaler(item, transform) for item in representations]
    return transform._replace(scalers=tuple(scalers))


def _estimate_view_weights(preprocessed: PreprocessedData) -> ViewWeights:
    views = preprocessed.get_representations(WHITENED)
    projections = [transform.projection for transform in preprocessed.preprocessor.transforms]
    return (
        compute_signal_weights(views, projections)
        * compute_redundancy_weights(views)
        * compute_distinct_fractions(preprocessed) ** DISTINCT_POWER_IN_TRAINING
    )


def _correct_batches(
    preprocessed: PreprocessedData, batch: Batch, names: Sequence[str], batches_match: bool
) -> PreprocessedData:
    preprocessor, _, data, scores = preprocessed
    preprocessor.strategy.check_batches_supported()
    recipe, transforms = preprocessor.recipe, preprocessor.transforms

    def fit_scalers(scores: PCAScores) -> list[ComponentScaler]:
        projections = _update_variances(transforms, scores)
        return [fit_component_scaler(Z_SCORES, projection, recipe) for projection in projections]

    def get_columns(rows: Int[np.ndarray, " selected"]) -> Points:
        views = [
            transform.scaling.apply(view[np.sort(rows)])
            for transform, view in zip(transforms, data.views, strict=True)
        ]
        columns = [as_dense(x[:, :: 1 + x.shape[1] // _MAX_CORRELATION_COLUMNS]) for x in views]
        return np.nan_to_num(np.hstack(columns))

    names = names or [str(index) for index in range(batch.max() + 1)]
    correction = fit_correction(scores, batch, names, fit_scalers, get_columns, batches_match)
    scores = correction.apply(scores, batch)
    projections = _update_variances(transforms, scores)
    updated = tuple(
        _fit_scalers(transform._replace(projection=projection), recipe)
        for transform, projection in zip(transforms, projections, strict=True)
    )
    preprocessor = Preprocessor(recipe, updated, preprocessor.view_weights, correction)
    return preprocessed._replace(preprocessor=preprocessor, scores=scores)


def _update_variances(transforms: Sequence[ViewTransform], scores: PCAScores) -> list[Projection]:
    """Return the projections, with the variance of `scores` as their components' variance."""
    masks = scores.coverage_weights > 0
    return [
        projection._replace(variance=view[mask].var(0, dtype=float)) if mask.any() else projection
        for (_, projection, _), view, mask in zip(transforms, scores.components, masks, strict=True)
    ]
