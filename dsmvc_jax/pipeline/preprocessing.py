"""The second stage: the training sample, its components and graphs, and the number of clusters."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from dsmvc_jax.clustering.config import CONFIG
from dsmvc_jax.clustering.features import (
    Features,
    Graphs,
    build_features,
    build_graphs,
    choose_neighbor_count,
)
from dsmvc_jax.clustering.selection import Selection, select_n_clusters
from dsmvc_jax.data.duplicates import find_distinct_rows
from dsmvc_jax.data.hashes import hash_arrays
from dsmvc_jax.data.sample import Sample, draw_sample
from dsmvc_jax.diagnostics.scattered import map_to_inliers
from dsmvc_jax.errors import InputError
from dsmvc_jax.extensions import NO_EXTENSIONS
from dsmvc_jax.model.ensemble import make_network
from dsmvc_jax.pipeline.inputs import FitConfig
from dsmvc_jax.pipeline.session import Session
from dsmvc_jax.pipeline.targets import TrainingRows, get_target
from dsmvc_jax.preprocessing import fit
from dsmvc_jax.preprocessing.fit import PreprocessedData
from dsmvc_jax.preprocessing.preprocessor import MultiViewData, Preprocessor, get_input_widths
from dsmvc_jax.preprocessing.representations import WHITENED
from dsmvc_jax.preprocessing.strategies import get_strategy
from dsmvc_jax.preprocessing.view_types import ViewTypeHint
from dsmvc_jax.preprocessing.view_weights import compute_redundancy_weights
from dsmvc_jax.recipes import Recipe
from dsmvc_jax.runtime import processes
from dsmvc_jax.serialization.checkpoint import Checkpoint
from dsmvc_jax.training.loop import LoopState, Trainer, TrainingData
from dsmvc_jax.training.step import hash_step

MAX_CLUSTERS = 1000
MAX_INPUTS = 200_000  # the network's input width, which is the views' own at full width


class Workspace(NamedTuple):
    """The training rows, and the trainer in its initial or resumed state."""

    config: FitConfig
    rows: TrainingRows
    data: TrainingData
    trainer: Trainer
    state: LoopState
    checkpoint: Checkpoint | None
    session: Session


def preprocess(data: MultiViewData, config: FitConfig, session: Session) -> Workspace:
    """Draw the sample, fit the preprocessor, build the graphs, and choose the number of clusters.

    Raises:
        InputError: If the job exceeds a limit, or the checkpoint is of another job.
    """
    session.report(0.0, "preprocessing")
    checkpoint = Checkpoint(session.checkpoint_directory) if session.checkpoint_directory else None
    requested, (sample, config) = config, _draw_sample(data, config, checkpoint)
    target, candidates = get_target(config.recipe), config.n_clusters_range
    recipe = config.recipe.adapt_to_clusters(candidates[-1])
    widths = get_input_widths(recipe, [view.shape[1] for view in sample.views])
    _check_size(sample, candidates[-1], sum(widths))
    representation_count = len(get_strategy(recipe).representations[: recipe.members])
    trainer = Trainer(int(sample.is_uniform.sum()), widths, recipe, config.seeds, config.extensions)
    compiling = session.background.submit(target.compile, trainer, candidates, representation_count)

    rows = _preprocess_sample(sample, config, recipe)
    if (recipe := config.recipe.adapt_to_clusters(rows.n_clusters)) != trainer.recipe:
        # The components that the network sees are sized for the number of clusters that is used.
        fixed = config._replace(n_clusters_range=range(rows.n_clusters, rows.n_clusters + 1))
        rows = _preprocess_sample(sample, fixed, recipe)._replace(selection=rows.selection)
    trainer = Trainer(
        len(rows.indices),
        rows.preprocessed.preprocessor.input_widths,
        recipe,
        config.seeds,
        config.extensions,
    )
    inputs = rows.preprocessed.preprocessor.make_inputs(
        rows.preprocessed.data, rows.preprocessed.scores
    )
    training_data = TrainingData(
        inputs, processes.broadcast(target.make_decoder_targets(rows, inputs))
    )
    compiling.result()

    centroid_count = target.get_pretraining_centroid_count(rows.n_clusters)
    state = (
        checkpoint.restore(trainer, centroid_count, training_data)
        if checkpoint
        else trainer.init_state(centroid_count)
    )
    if state is None:
        return preprocess(data, requested, session)
    return Workspace(config, rows, training_data, trainer, state, checkpoint, session)


def _draw_sample(
    data: MultiViewData, config: FitConfig, checkpoint: Checkpoint | None
) -> tuple[Sample, FitConfig]:
    """The sample, and the configuration with the seeds and settings of a run that is resumed."""
    saved = (checkpoint.saved_description if checkpoint else None) or {}
    if not config.is_seeded:
        config = config._replace(seeds=saved.get("seeds", config.seeds))
    seed = saved.get("sample seed", config.seeds[0])
    sample = draw_sample(
        data.views,
        data.view_mask,
        config.recipe,
        config.n_clusters_range[-1],
        config.batch,
        seed,
        config.known_classes,
    )
    if checkpoint:
        description = checkpoint.validate_description(
            _describe_job(sample, config) | {"sample seed": seed}
        )
        config = config._replace(recipe=Recipe(**description["settings"]))
    return sample, config


def _preprocess_sample(sample: Sample, config: FitConfig, recipe: Recipe) -> TrainingRows:
    """Every value that affects training is broadcast, since hosts may round differently."""
    hints = config.hints or [ViewTypeHint()] * len(sample.views)
    batch = None if config.batch is None else config.batch[sample.rows]
    classes = (
        np.full(len(sample.rows), -1)
        if config.known_classes is None
        else config.known_classes[sample.rows]
    )
    data = MultiViewData(sample.views, sample.present, batch)
    selected = processes.broadcast(fit.select_coreset(data, sample.is_uniform, hints, recipe))
    selected = np.union1d(selected, np.flatnonzero(sample.is_uniform & (classes >= 0)))
    data = data if sample.is_uniform.all() else data.take(selected)
    preprocessed = _broadcast_preprocessor(
        fit.preprocess(
            data, hints, recipe, config.view_weights, config.batch_names, config.batches_match
        )
    )
    is_uniform, classes, candidates = (
        sample.is_uniform[selected],
        classes[selected],
        config.n_clusters_range,
    )

    graph_rows, node_indices, is_inlier = processes.broadcast(
        _select_graph_rows(preprocessed, is_uniform, classes >= 0, candidates[-1])
    )
    distinct = preprocessed._replace(scores=preprocessed.scores.take(graph_rows))
    neighbor_count = choose_neighbor_count(len(graph_rows), candidates[0])
    features = build_features(
        preprocessed.preprocessor, distinct.scores, _weight_graphs(distinct, config), neighbor_count
    )
    graphs, n_clusters, selection = _choose_level(features, config)
    return TrainingRows(
        preprocessed,
        sample.rows[selected],
        is_uniform,
        is_inlier,
        classes,
        graph_rows,
        node_indices,
        graphs,
        n_clusters,
        selection,
    )


def _select_graph_rows(
    preprocessed: PreprocessedData,
    is_uniform: Bool[np.ndarray, " rows"],
    is_known: Bool[np.ndarray, " rows"],
    min_count: int,
) -> tuple[Int[np.ndarray, " nodes"], Int[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
    """The graphs leave out copies, which are each other's only neighbors, and scattered rows."""
    distinct, originals = find_distinct_rows(preprocessed.data.views, min_count)
    if is_known.any():  # a known row is a node even if it is a copy, so that no class is lost
        sources = np.where(is_known, np.arange(len(is_known)), distinct[originals])
        distinct, originals = np.unique(sources, return_inverse=True)
    nearest = map_to_inliers(
        preprocessed.preprocessor, preprocessed.scores.take(distinct), is_uniform[distinct]
    )
    nearest[originals[is_known]] = originals[is_known]
    if len(np.unique(nearest)) < min_count:
        nearest = np.arange(len(distinct))
    inliers, node_indices = np.unique(nearest, return_inverse=True)
    return distinct[inliers], node_indices[originals], nearest[originals] == originals


def _weight_graphs(distinct: PreprocessedData, config: FitConfig) -> Float[np.ndarray, " views"]:
    def estimate_weights() -> Float[np.ndarray, " views"]:
        redundancy = compute_redundancy_weights(distinct.get_representations(WHITENED))
        return redundancy * fit.compute_distinct_fractions(distinct) ** CONFIG.distinct_exponent

    weights, preprocessor = config.view_weights, distinct.preprocessor
    if weights is None:
        weights = preprocessor.strategy.estimate_view_weights(
            estimate_weights, np.ones(len(preprocessor.transforms))
        )
    weights = weights * distinct.scores.coverage_weights.mean(axis=1)
    return weights / weights.sum()


def _choose_level(features: Features, config: FitConfig) -> tuple[Graphs, int, Selection | None]:
    n_clusters, selection = config.n_clusters_range[0], None
    if len(config.n_clusters_range) > 1:
        selection = select_n_clusters(
            features, config.n_clusters_range, config.resolution, config.seeds[0]
        )
        n_clusters, labels = processes.broadcast((selection.n_clusters, selection.labels))
        selection = selection._replace(n_clusters=n_clusters, labels=labels)
    return build_graphs(features, n_clusters), n_clusters, selection


def _broadcast_preprocessor(preprocessed: PreprocessedData) -> PreprocessedData:
    local, data = preprocessed.preprocessor, preprocessed.data
    fields = processes.broadcast((local.transforms, local.view_weights, local.correction))
    if processes.is_primary_process():
        return preprocessed
    preprocessor = Preprocessor(local.recipe, *fields)
    return preprocessed._replace(preprocessor=preprocessor, scores=preprocessor.project(data))


def _describe_job(sample: Sample, config: FitConfig) -> dict[str, Any]:
    """An argument that was not given is None, as it is in checkpoints from before it existed."""
    view_types = [hint.view_type for hint in config.hints or ()]
    batch, classes = (
        None if x is None else hash_arrays([x[sample.rows]])
        for x in (config.batch, config.known_classes)
    )
    return {
        "data": hash_arrays([*sample.views, sample.present]),
        "clusters": [config.n_clusters_range[0], config.n_clusters_range[-1]],
        "resolution": None if config.resolution == 1 else config.resolution,
        "settings": dataclasses.asdict(config.recipe),
        "view weights": None if config.view_weights is None else config.view_weights.tolist(),
        "view types": view_types if any(view_types) else None,
        "missing values": config.hints[0].missing_codes if config.hints else None,
        "batches": batch,
        "known labels": classes,
        "seeds": list(config.seeds),
        "extensions": _hash_extensions(sample, config),
    }


def _hash_extensions(sample: Sample, config: FitConfig) -> str | None:
    if config.extensions == NO_EXTENSIONS:
        return None
    n_clusters = config.n_clusters_range[-1]
    recipe = config.recipe.adapt_to_clusters(n_clusters)
    widths = get_input_widths(recipe, [view.shape[1] for view in sample.views])
    network = make_network(recipe, widths, n_clusters, **config.extensions.modules)
    return hash_step(network, config.extensions)


def _check_size(sample: Sample, n_clusters: int, input_count: int) -> None:
    if n_clusters > MAX_CLUSTERS:
        raise InputError(f"{n_clusters:,} clusters were asked for; the limit is {MAX_CLUSTERS:,}.")
    if len(sample.rows) < (min_count := max(n_clusters, 2)):
        raise InputError(
            f"There are too few rows for {min_count} clusters: only {len(sample.rows)}."
        )
    if input_count > MAX_INPUTS:
        raise InputError(
            f"The network would have {input_count:,} inputs; the limit is {MAX_INPUTS:,}. "
            'Use recipe="auto", which reduces each view first.'
        )
