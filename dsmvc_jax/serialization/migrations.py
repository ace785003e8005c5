"""Saved models of earlier formats, converted to the current one as they are loaded."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import sparse
from scipy.special import softmax

from dsmvc_jax.data.streaming import SPARSE_PARTS, get_row_chunks
from dsmvc_jax.inference.assignments import make_clusters
from dsmvc_jax.model.objective import Terms
from dsmvc_jax.preprocessing.scaling import HALF_COVERAGE_ENTRIES, NO_LIMIT, Scaling
from dsmvc_jax.preprocessing.scores import compute_squared_distances
from dsmvc_jax.recipes import Recipe
from dsmvc_jax.runtime import storage
from dsmvc_jax.runtime.storage import Saved

FORMAT_VERSION = 3

State = dict[str, Any]

# The settings that format 1 lacked, with the values that it behaved as.
_FORMAT_1_SETTINGS = {
    "screening": 1,
    "gelu": False,
    "shift_skewed_columns": False,
    "alignment_warmup_steps": 0,
    "length_dimensions": 0.0,
    "most_components": 0,
    "most_rest": 1e9,
    "length_growth": 0.0,
    "loud_width": 10**9,
    "most_partners": 10**9,
}
# The preprocessor's keys that format 3 renamed.
_FORMAT_3_KEYS = {
    "centre": "center",
    "centres": "centers",
    "half_evidence": "half_coverage_entries",
    "places": "basis_indices",
    "rest": "residual_variance",
    "signal": "signal_fraction",
    "gains": "scalers",
    "rest_gain": "residual_gain",
    "damping": "norm_coefficients",
    "softness": "temperature",
}


def read_saved(
    directory: Path, kind: storage.Kind, newest_version: int, skip: Collection[str] = ()
) -> Saved:
    """Call `storage.read`, and check the kernels of format 1, which has no checksums.

    Raises:
        InputError: If a kernel ends in zeros. Kernels start at random, so it was truncated.
    """
    saved = storage.read(directory, kind, newest_version, skip)
    if saved.version == 1:
        params = saved.arrays.get("train", saved.arrays).get("params", {})
        for path, leaf in jax.tree.leaves_with_path(params):
            if "kernel" in jax.tree_util.keystr(path) and not leaf.ravel()[-2:].any():
                raise storage.make_corruption_error(directory, kind)
    return saved


def migrate_model(saved: Saved) -> tuple[State, State]:
    """Return the description and the arrays in the current format. The results may be absent."""
    version, description, arrays = saved
    if version < 2:
        description, arrays = _migrate_format_1(description, arrays)
    if version < 3:
        description, arrays = _migrate_format_2(description, arrays)
    return description, arrays


def migrate_recipe(settings: State) -> State:
    """Return settings of format 1 or 2 with current fields. No dropped one affects prediction."""
    settings = _FORMAT_1_SETTINGS | settings
    settings["preprocessor"] = "full_width" if settings["full_width"] else "components"
    settings["target"] = "consensus" if settings.get("vote") else "sharpened"
    defaults = dataclasses.asdict(Recipe())
    return {name: settings.get(name, default) for name, default in defaults.items()}


def _migrate_format_1(description: State, arrays: State) -> tuple[State, State]:
    member_count = description["recipe"]["members"]
    transforms = {key: _migrate_transform(state) for key, state in arrays["transforms"].items()}
    weights = np.full(member_count, 1 / member_count)
    description = description | {"batches": [], "terms": [*Terms._fields, "contrast"]}
    return description, arrays | {"transforms": transforms, "member_weights": weights}


def _migrate_transform(old: State) -> State:
    """Convert a view to format 2: one basis, one scaler, no sentinels, and mean imputation."""
    (width, n_components), is_counts = old["axes"].shape, old["is_counts"]
    scaling = {
        "is_sparse": is_counts,
        "tame": np.repeat([[-np.inf], [np.inf]], width, axis=1),
        "count_unit": np.asarray(0.0),
        "root": old["root"] | is_counts,
        "scale": old["scale"],
        "fill": np.zeros(width),
        "unit_rows": is_counts,
        "centre": old["centre"],
        "limit": np.asarray(NO_LIMIT),
        "half_evidence": np.asarray(HALF_COVERAGE_ENTRIES * is_counts),
    }
    projection = {
        "axes": old["axes"][:, None],
        "places": np.zeros(3, int),
        "variance": np.zeros((1, n_components)),
        "noise_edge": np.zeros(1),
        "rest": np.asarray(0.0),
        "signal": np.zeros(n_components, np.float32),
    }
    gains = {
        "basis": np.asarray(0),
        "gain": old["gain"],
        "rest_gain": old["rest_gain"],
        "damping": np.array([1, 1e-18] if old["unit_rows"] else [0, 1], np.float32),
    }
    return {"scaling": scaling, "projection": projection, "gains": {"0": gains}}


def _migrate_format_2(description: State, arrays: State) -> tuple[State, State]:
    """Its centroids are the clusters', and its finer levels are known only for the fitted rows."""
    _, n_clusters, _ = arrays["params"]["centroids"].shape
    recipe, findings = migrate_recipe(description["recipe"]), arrays.get("findings")
    leaf_clusters = np.arange(n_clusters)  # the first leaves are the clusters
    if findings:
        counts = [k for k, _ in description["findings"]["level_stability"]]
        leaf_clusters = findings["clusters_of_leaves"][counts.index(n_clusters)]
    clusters = make_clusters(leaf_clusters, n_clusters)
    description = description | {
        "recipe": recipe,
        "cluster_scores": dict(description["cluster_scores"]),
        "probability_floor": 0.0,
        "cluster_names": clusters.names,
        "custom_modules": None,
        "refinements": [],
        "edits": [],
    }
    width = recipe["members"] * recipe["latent_size"]
    arrays = arrays | {
        "fitted_leaf_clusters": leaf_clusters,
        "leaf_clusters": leaf_clusters,
        "leaf_priors": clusters.leaf_priors,
        "leaf_centers": np.zeros((len(leaf_clusters), width), np.float32),
    }
    for name in arrays.keys() & {"transforms", "correction"}:
        arrays[name] = _rename_keys(arrays[name])
    for transform in arrays["transforms"].values():
        transform["scaling"] = _migrate_scaling(transform["scaling"])
        transform["projection"]["depth_direction_count"] = np.asarray(0)
    for profile in arrays.get("profiles", {}).values():
        profile["centers"] = profile.pop("centres")
    if results := arrays.get("results"):
        probabilities = _compute_probabilities(results, arrays, recipe["dof"])
        arrays["results"] = results | {
            "leaves": findings["leaves"] if findings else results["labels"],
            "probabilities": {name: getattr(probabilities, name) for name in SPARSE_PARTS},
            "member_leaves": results["member_labels"],
            "view_leaves": results["view_labels"],
        }
    if findings:
        description["findings"], arrays["findings"] = _migrate_findings(
            description, findings, n_clusters
        )
    return description, arrays


def _rename_keys(state: Any) -> Any:
    if not isinstance(state, dict):
        return state
    return {_FORMAT_3_KEYS.get(key, key): _rename_keys(value) for key, value in state.items()}


def _migrate_scaling(scaling: State) -> State:
    identity = Scaling.make_identity(len(scaling["scale"]))
    bounds, sentinels = scaling.pop("tame"), identity.sentinels
    if not scaling["is_sparse"]:  # a sparse scaling ignored its bounds
        sentinels = sentinels._replace(inlier_bounds=bounds)
    return identity._asdict() | scaling | {"sentinels": sentinels._asdict()}


def _compute_probabilities(results: State, arrays: State, dof: float) -> sparse.csr_array:
    """Eq 7 on the saved embedding, scaled by the factor that gives the saved confidence."""
    centroids, parts = arrays["params"]["centroids"], []
    uniform = 1 / centroids.shape[1]
    for rows in get_row_chunks([results["embedding"]]):
        members = np.split(results["embedding"][rows].astype(float), len(centroids), axis=1)
        distances = np.stack([*map(compute_squared_distances, members, centroids.astype(float))])
        member_q = softmax(-(dof + 1) / 2 * np.log1p(distances / dof), axis=-1)
        q = np.tensordot(arrays["member_weights"], member_q, 1)
        margins = np.maximum(q.max(axis=1) - uniform, 1e-12)
        factors = (results["confidence"][rows] - uniform) / margins
        parts.append(sparse.csr_array(q * factors.clip(0, 1)[:, None], dtype=np.float32))
    return sparse.vstack(parts, "csr")


def _migrate_findings(description: State, arrays: State, n_clusters: int) -> tuple[State, State]:
    """Each candidate partition becomes a dendrogram whose only nodes are its clusters."""
    saved, sample = description["findings"], arrays["sample"]
    level_stability, partitions = dict(saved["level_stability"]), sample["partitions"]
    summary = {name: saved[name] for name in ("view_types", "preparation", "wild_cells")} | {
        "cluster_scores": description["cluster_scores"],
        "null_scores": dict(saved["null_scores"]),
        "n_clusters": n_clusters,
        "z": saved["verdict"]["z"],
        "method": saved["verdict"]["method"],
    }
    nodes = np.tile(np.arange(partitions.max() + 1)[:, None] + [0, 1], (len(partitions), 1, 1))
    return {"summary": summary, "verdict": saved["verdict"], "level_stability": level_stability}, {
        "levels": dict(zip(level_stability, arrays["clusters_of_leaves"], strict=True)),
        "stability": arrays["stability"],
        "view_agreement": arrays["view_agreement"],
        "sample_rows": sample["rows"],
        "coordinates": sample["coordinates"],
        "ensemble": {
            "partitions": partitions,
            "positions": partitions,
            "nodes": nodes,
            "weights": sample["weights"],
        },
    }
