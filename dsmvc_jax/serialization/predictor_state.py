"""Saving and restoring a `Predictor`, which is all of a model file that prediction needs."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from flax import serialization

from dsmvc_jax.data.schema import Schema
from dsmvc_jax.diagnostics.novelty import ViewProfile
from dsmvc_jax.extensions import NO_EXTENSIONS, Extensions
from dsmvc_jax.inference.assignments import Clusters
from dsmvc_jax.inference.distribution_shift import ColumnSummary
from dsmvc_jax.inference.model import Model
from dsmvc_jax.inference.predictor import Predictor, Refinement
from dsmvc_jax.model.ensemble import TrainedParams
from dsmvc_jax.preprocessing.batches import BatchCorrection
from dsmvc_jax.preprocessing.preprocessor import Preprocessor
from dsmvc_jax.preprocessing.projection import Projection
from dsmvc_jax.preprocessing.representations import ComponentScaler
from dsmvc_jax.preprocessing.scaling import Scaling
from dsmvc_jax.preprocessing.sentinels import Sentinels
from dsmvc_jax.preprocessing.transforms import ViewTransform
from dsmvc_jax.recipes import Recipe
from dsmvc_jax.serialization.custom_modules import check_modules, describe_modules
from dsmvc_jax.serialization.migrations import FORMAT_VERSION, State, migrate_model, read_saved


def load_predictor(directory: Path) -> Predictor:
    """Open a saved model without the fitted rows' results, which are most of a large one."""
    saved = read_saved(directory, "model", FORMAT_VERSION, skip=("results", "findings", "readouts"))
    return restore_predictor(*migrate_model(saved), NO_EXTENSIONS)


def export_predictor(predictor: Predictor) -> tuple[State, State]:
    """Return plain data for JSON, and nested dictionaries of arrays."""
    model, trained = predictor.model, predictor.model.trained
    children = [export_predictor(refinement.predictor) for refinement in predictor.refinements]
    description = {
        "schema": predictor.schema.to_json(),
        "recipe": dataclasses.asdict(model.recipe),
        "batches": list(predictor.batches),
        "pretrain_steps": trained.pretrain_steps,
        "terms": list(trained.history),
        "probability_floor": model.probability_floor,
        "custom_modules": describe_modules(model),
        "cluster_names": list(predictor.clusters.names),
        "refinements": [child[0] for child in children],
    }
    arrays = {
        "transforms": model.preprocessor.transforms,
        "view_weights": model.preprocessor.view_weights,
        "correction": model.preprocessor.correction,
        "params": trained.params,
        "member_weights": trained.member_weights,
        "history": np.stack(list(trained.history.values()), axis=1),
        "profiles": model.profiles,
        "summaries": predictor.summaries,
        "fitted_leaf_clusters": model.leaf_clusters,
        "leaf_centers": model.leaf_centers,
        "leaf_clusters": predictor.clusters.leaf_clusters,
        "leaf_priors": predictor.clusters.leaf_priors,
        "refinements": [
            child[1] | {"is_split": refinement.is_split, "view_indices": refinement.view_indices}
            for refinement, child in zip(predictor.refinements, children, strict=True)
        ],
    }
    return description, export_arrays(arrays)


def restore_predictor(description: State, arrays: State, extensions: Extensions) -> Predictor:
    """Invert `export_predictor`."""
    history = dict(zip(description["terms"], arrays["history"].T, strict=True))
    pretrain_steps, names = description["pretrain_steps"], tuple(description["cluster_names"])
    model = Model(
        _restore_preprocessor(Recipe(**description["recipe"]), arrays),
        TrainedParams(arrays["params"], arrays["member_weights"], history, pretrain_steps),
        arrays["fitted_leaf_clusters"],
        arrays.get("leaf_centers"),
        restore_records(ViewProfile, arrays.get("profiles", {})),
        description["probability_floor"],
        extensions,
    )
    check_modules(model, description["custom_modules"])
    children = _restore_tuple(arrays.get("refinements", {}))
    refinements = tuple(
        Refinement(
            child["is_split"], child["view_indices"], restore_predictor(text, child, extensions)
        )
        for text, child in zip(description["refinements"], children, strict=True)
    )
    return Predictor(
        Schema.from_json(description["schema"]),
        model,
        restore_records(ColumnSummary, arrays.get("summaries", {})),
        tuple(description["batches"]),
        Clusters(arrays["leaf_clusters"], arrays["leaf_priors"], names),
        refinements,
    )


def export_arrays(tree: Any) -> Any:
    """Return `tree` as nested dictionaries, without the entries that are None or have no array."""
    if not isinstance(state := serialization.to_state_dict(tree), dict):
        return state
    entries = {name: export_arrays(value) for name, value in state.items() if value is not None}
    return {name: value for name, value in entries.items() if not isinstance(value, dict) or value}


def restore_records(record_type: Any, state: State) -> tuple[Any, ...]:
    """Return a tuple of records, as `export_arrays` stored it."""
    return tuple(record_type(**fields) for fields in _restore_tuple(state))


def _restore_preprocessor(recipe: Recipe, arrays: State) -> Preprocessor:
    transforms = tuple(
        ViewTransform(
            Scaling(**state["scaling"] | {"sentinels": Sentinels(**state["scaling"]["sentinels"])}),
            Projection(**state["projection"]),
            restore_records(ComponentScaler, state["scalers"]),
        )
        for state in _restore_tuple(arrays["transforms"])
    )
    correction = None
    if state := arrays.get("correction"):
        by_view = {name: _restore_tuple(state[name]) for name in ("centers", "offsets")}
        scalers = restore_records(ComponentScaler, state["scalers"])
        correction = BatchCorrection(**state | by_view | {"scalers": scalers})
    return Preprocessor(recipe, transforms, arrays["view_weights"], correction)


def _restore_tuple(state: State) -> tuple[Any, ...]:
    return tuple(state[str(index)] for index in range(len(state)))
