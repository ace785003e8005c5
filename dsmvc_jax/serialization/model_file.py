"""Saving and loading a whole fitted model: its predictor, and its results for the fitted rows."""

from pathlib import Path
from typing import Any

from scipy import sparse

from dsmvc_jax.clustering.hierarchy import Ensemble
from dsmvc_jax.data.streaming import SPARSE_PARTS
from dsmvc_jax.diagnostics.findings import Diagnostics, FitSummary, Verdict
from dsmvc_jax.diagnostics.levels import Evidence
from dsmvc_jax.extensions import Extensions
from dsmvc_jax.inference.assignments import LeafAssignments
from dsmvc_jax.inference.imputation import ImputationRegressor
from dsmvc_jax.inference.state import FittedState
from dsmvc_jax.runtime import storage
from dsmvc_jax.serialization.migrations import FORMAT_VERSION, State, migrate_model, read_saved
from dsmvc_jax.serialization.predictor_state import (
    export_arrays,
    export_predictor,
    restore_predictor,
    restore_records,
)


def save_model(
    directory: Path, state: FittedState, parameters: State, include_embedding: bool
) -> None:
    """Write `state` and the estimator's `parameters`; coordinates only if `include_embedding`."""
    description, arrays = export_predictor(state.predictor)
    description |= {
        "parameters": parameters,
        "cluster_scores": state.cluster_scores,
        "has_clear_groups": state.has_clear_groups,
        "edits": state.edits,
    }
    assignments, diagnostics = state.assignments, state.diagnostics
    results = assignments._asdict() | {
        "probabilities": {name: getattr(assignments.probabilities, name) for name in SPARSE_PARTS},
        "embedding": assignments.embedding if include_embedding else None,
        "missing_cells": state.missing_cells,
        "batch": state.batch,
        "known_rows": state.known_rows,
    }
    findings = None
    if diagnostics:
        findings = diagnostics._asdict() | ({} if include_embedding else {"coordinates": None})
        records = {name: vars(findings.pop(name)) for name in ("summary", "verdict")}
        description["findings"] = records | {"level_stability": findings.pop("level_stability")}
    extras = {"results": results, "readouts": state.regressors, "findings": findings}
    arrays |= export_arrays(extras)
    storage.write(directory, "model", storage.Saved(FORMAT_VERSION, description, arrays))


def load_model(directory: Path, extensions: Extensions) -> tuple[FittedState, State]:
    """Return the state and the estimator's parameters, from any released format."""
    description, arrays = migrate_model(read_saved(directory, "model", FORMAT_VERSION))
    predictor, results = restore_predictor(description, arrays, extensions), arrays["results"]
    shape = (len(results["leaves"]), len(predictor.clusters.leaf_clusters))
    parts = tuple(results["probabilities"][name] for name in SPARSE_PARTS)
    results["probabilities"] = sparse.csr_array(parts, shape)
    state = FittedState(
        predictor,
        restore_records(ImputationRegressor, arrays["readouts"]),
        LeafAssignments._make(map(results.get, LeafAssignments._fields)),
        results["missing_cells"],
        _parse_keys(description["cluster_scores"]),
        description["has_clear_groups"],
        _restore_diagnostics(description, arrays["findings"]) if "findings" in arrays else None,
        results.get("batch"),
        edits=tuple(description["edits"]),
        known_rows=results.get("known_rows", ()),
    )
    return state, description["parameters"]


def _restore_diagnostics(description: State, arrays: State) -> Diagnostics:
    saved, evidence = description["findings"], arrays.get("evidence")
    summary = saved["summary"]
    scores = {name: _parse_keys(summary[name]) for name in ("cluster_scores", "null_scores")}
    verdict: State = {k: tuple(v) if type(v) is list else v for k, v in saved["verdict"].items()}
    if evidence:
        evidence = Evidence(**evidence | {"stability": _parse_keys(evidence["stability"])})
    fields = arrays | {
        "summary": FitSummary(**summary | scores),
        "verdict": Verdict(**verdict),
        "levels": _parse_keys(arrays["levels"]),
        "level_stability": _parse_keys(saved["level_stability"]),
        "ensemble": Ensemble(**arrays["ensemble"]),
        "evidence": evidence,
    }
    return Diagnostics._make(map(fields.get, Diagnostics._fields))


def _parse_keys(by_level: State) -> dict[int, Any]:
    """JSON and the archive store numbers of clusters as text."""
    return {int(key): by_level[key] for key in sorted(by_level, key=int)}
