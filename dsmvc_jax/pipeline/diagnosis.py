"""The last stage: every row is labelled, and the clusters are evaluated."""

import dataclasses

import numpy as np
from jaxtyping import Int
from scipy import sparse

from dsmvc_jax.clustering.features import build_features, choose_neighbor_count
from dsmvc_jax.clustering.graph import count_neighbor_labels
from dsmvc_jax.clustering.hierarchy import Ensemble, Tree, build_tree, find_consensus
from dsmvc_jax.clustering.selection import find_splits, score_levels
from dsmvc_jax.diagnostics.artifacts import describe_artifacts
from dsmvc_jax.diagnostics.coordinates import compute_coordinates
from dsmvc_jax.diagnostics.findings import Diagnostics, FitSummary, Verdict
from dsmvc_jax.diagnostics.levels import build_levels, compute_dip_p_value, gather_evidence
from dsmvc_jax.diagnostics.novelty import fit_profiles
from dsmvc_jax.diagnostics.significance import compute_z_score, draw_gaussian_scores
from dsmvc_jax.diagnostics.verdict import evaluate_level, is_continuum
from dsmvc_jax.inference import distribution_shift, imputation
from dsmvc_jax.inference.assignments import (
    LeafAssignments,
    complete_names,
    concatenate_assignments,
    make_clusters,
)
from dsmvc_jax.inference.model import Model
from dsmvc_jax.inference.predictor import Predictor
from dsmvc_jax.inference.state import FittedState
from dsmvc_jax.pipeline.inputs import FitInputs
from dsmvc_jax.pipeline.preprocessing import Workspace
from dsmvc_jax.pipeline.stages import Finetuned, Pretrained
from dsmvc_jax.pipeline.targets import Hierarchy, TrainingRows, get_target
from dsmvc_jax.preprocessing.description import describe_preparation
from dsmvc_jax.preprocessing.k_means import Labels
from dsmvc_jax.preprocessing.scores import compute_cluster_means
from dsmvc_jax.preprocessing.sentinels import count_sentinels
from dsmvc_jax.runtime import processes
from dsmvc_jax.training.health import check_learned

_NULL_ROWS = 300


def diagnose(
    inputs: FitInputs,
    workspace: Workspace,
    pretrained: Pretrained,
    hierarchy: Hierarchy,
    finetuned: Finetuned,
) -> FittedState:
    """Label all rows with the trained model, and evaluate every level of its hierarchy.

    Raises:
        TrainingError: If the network put every row in one cluster.
    """
    rows, session, k = workspace.rows, workspace.session, hierarchy.n_clusters
    session.report(1.0, "labelling")
    null_scores = session.background.submit(_score_gaussian, workspace)
    (model,), preprocessed = finetuned.models, rows.preprocessed
    target_labels = hierarchy.centroid_clusters[finetuned.target_leaves[0]]
    tree, ensemble = hierarchy.tree, hierarchy.ensemble
    if tree is None or ensemble is None:
        model, tree, ensemble = _add_leaves(model, workspace, pretrained, target_labels)
    profiles = fit_profiles(
        model.preprocessor, preprocessed.data, preprocessed.scores, target_labels, k, rows.is_inlier
    )
    model = dataclasses.replace(model, profiles=profiles)
    regressors = session.background.submit(
        imputation.fit_regressors, model, preprocessed.data, preprocessed.scores
    )
    assignments = concatenate_assignments(processes.gather(model.assign_leaves(inputs.data)))
    known_classes = inputs.config.known_classes
    if known_classes is not None:
        assignments = _impose_classes(assignments, model.leaf_clusters, known_classes)
    leaves = assignments.leaves
    check_learned(target_labels, model.leaf_clusters[leaves], len(model.trained.history["kl"]))

    session.report(1.0, "evaluating")
    levels = build_levels(tree, np.bincount(leaves, minlength=len(tree.leaf_clusters)), k)
    ensemble = ensemble._replace(
        partitions=ensemble.partitions[:, rows.node_indices],
        positions=ensemble.positions[:, rows.node_indices],
    )
    summary = _summarize_fit(
        inputs, workspace, model, tree, k, levels[k][leaves[rows.indices]], null_scores.result()
    )
    evidence = gather_evidence(tree, ensemble, leaves[rows.indices], levels)
    if is_continuum(summary):  # single splits are then significant only by chance
        evidence = evidence._replace(has_dip=np.zeros_like(evidence.has_dip))
    diagnostics = Diagnostics(
        summary=summary,
        levels=levels,
        sample_rows=rows.indices,
        coordinates=compute_coordinates(model.preprocessor, preprocessed.scores),
        ensemble=ensemble,
        evidence=evidence,
        neighbor_leaves=_vote_in_views(rows, model, leaves[rows.indices]),
        # `evaluate_level` computes these from the fields above, as it does after an edit.
        verdict=Verdict("none", summary.z, False, (), "", ""),
        level_stability={},
        stability=np.zeros(k),
        view_agreement=np.zeros(len(profiles)),
    )
    diagnostics = evaluate_level(diagnostics, leaves, k)

    names = [""] * k
    for index, name in enumerate(inputs.class_names):  # the classes are the model's first clusters
        names[levels[k][np.argmax(model.leaf_clusters == index)]] = name
    summaries = distribution_shift.summarize_columns(preprocessed.data, preprocessed.view_types)
    return FittedState(
        Predictor(
            inputs.schema,
            model,
            summaries,
            inputs.batch_names,
            make_clusters(levels[k], k)._replace(names=complete_names(names)),
        ),
        tuple(regressors.result()),
        assignments,
        np.sum(processes.gather(inputs.missing_cells), axis=0),
        summary.cluster_scores,
        diagnostics.verdict.has_clear_groups,
        diagnostics,
        inputs.config.batch,
        inputs.ids,
        known_rows=() if known_classes is None else np.flatnonzero(known_classes >= 0),
    )


def _add_leaves(
    model: Model, workspace: Workspace, pretrained: Pretrained, labels: Labels
) -> tuple[Model, Tree, Ensemble]:
    """Build the hierarchy around trained clusters; a leaf is then a center in the embedding."""
    rows, seed, k = workspace.rows, workspace.config.seeds[0], model.centroid_count
    consensus = find_consensus(rows.graphs, pretrained.shared, pretrained.latents[0], k, seed)
    embedding = np.asarray(model.assign_leaves(rows.preprocessed.data).embedding)[rows.graph_rows]
    unsmoothed = rows.graphs.features.unsmoothed
    labels = labels[rows.graph_rows]
    tree, ensemble = processes.broadcast(
        (
            build_tree(consensus.embedding._replace(points=embedding), unsmoothed, labels, k, seed),
            consensus.ensemble,
        )
    )
    centers = compute_cluster_means(embedding, tree.leaves, len(tree.leaf_clusters))
    return (
        dataclasses.replace(model, leaf_clusters=tree.leaf_clusters, leaf_centers=centers),
        tree,
        ensemble,
    )


def _impose_classes(
    assignments: LeafAssignments, leaf_clusters: np.ndarray, classes: Int[np.ndarray, " rows"]
) -> LeafAssignments:
    """Move all of a known row's probability to its class, in which it keeps its likeliest leaf."""
    rows = np.flatnonzero(classes >= 0)
    known = (assignments.probabilities[rows].toarray() + 1e-9) * (
        leaf_clusters == classes[rows, None]
    )
    leaves = assignments.leaves.copy()
    leaves[rows] = known.argmax(axis=1)
    known = sparse.csr_array(
        known / np.maximum(known.sum(axis=1, keepdims=True), 1e-12), dtype=np.float32
    )
    order = np.arange(len(classes))
    order[rows] = len(classes) + np.arange(len(rows))
    return assignments._replace(
        leaves=leaves, probabilities=sparse.vstack([assignments.probabilities, known], "csr")[order]
    )


def _vote_in_views(
    rows: TrainingRows, model: Model, leaves: Labels
) -> Int[np.ndarray, "sample views"]:
    """Each row is labelled by its neighbors in each view, never by itself or by the network."""
    graphs, leaves, by_view = rows.graphs, leaves[rows.graph_rows].astype(int), []
    for pair in zip(graphs.direction_graphs, graphs.features.magnitude_graphs, strict=True):
        votes = np.add(
            *(count_neighbor_labels(graph, leaves, len(model.leaf_clusters)) for graph in pair)
        )
        by_view.append(np.where(votes.any(axis=1), model.decode_leaves(votes), -1))
    return np.column_stack(by_view).astype(np.int16)[rows.node_indices]


def _score_gaussian(workspace: Workspace) -> dict[int, float]:
    """The scores of one Gaussian with the data's covariance, at the data's thresholds."""
    rows, config = workspace.rows, workspace.config
    if rows.selection is None:
        return {}
    row_count = max(min(_NULL_ROWS, len(rows.graph_rows)), config.n_clusters_range[-1])
    scores = draw_gaussian_scores(rows.preprocessed.scores.take(rows.graph_rows), row_count)
    features = build_features(
        rows.preprocessed.preprocessor,
        scores,
        rows.graphs.features.view_weights,
        choose_neighbor_count(row_count, None),
    )
    _, splits = find_splits(features, config.n_clusters_range[-1], config.seeds[0])
    return score_levels(splits, rows.selection.thresholds, config.n_clusters_range)


def _summarize_fit(
    inputs: FitInputs,
    workspace: Workspace,
    model: Model,
    tree: Tree,
    n_clusters: int,
    labels: Labels,
    null_scores: dict[int, float],
) -> FitSummary:
    rows, names, preprocessor = workspace.rows, inputs.schema.names, model.preprocessor
    preprocessed, selection = rows.preprocessed, rows.selection
    views = list(
        zip(
            names,
            preprocessed.view_types,
            preprocessor.transforms,
            inputs.data.views,
            inputs.schema.feature_names,
            strict=True,
        )
    )
    warnings = describe_artifacts(preprocessed, names, labels)
    if inputs.class_names:
        known_count = int(np.sum(np.asarray(inputs.config.known_classes) >= 0))
        warnings.insert(
            0,
            f"The fit was guided by {known_count:,} known labels of {len(inputs.class_names):,} "
            "classes, so its agreement with those is no evidence.",
        )
    uniform = rows.graph_rows[rows.is_uniform[rows.graph_rows]]
    return FitSummary(
        view_types=dict(zip(names, preprocessed.view_types, strict=True)),
        preparation={
            name: describe_preparation(view_type, transform, preprocessor)
            for name, view_type, transform, *_ in views
        },
        wild_cells={
            name: count_sentinels(view, transform.scaling.sentinels, columns)
            for name, _, transform, view, columns in views
        },
        cluster_scores=selection.scores if selection else {},
        null_scores=null_scores,
        n_clusters=n_clusters,
        z=compute_z_score(
            preprocessed, uniform, model.view_weights * rows.graphs.features.view_weights
        ),
        method=_describe_method(inputs, workspace),
        alternatives=selection.alternatives if selection and not inputs.class_names else [],
        dip_p_value=compute_dip_p_value(tree),
        warnings=warnings,
    )


def _describe_method(inputs: FitInputs, workspace: Workspace) -> str:
    config, selection = workspace.config, workspace.rows.selection
    members = config.recipe.members
    sentences = [
        f"{members} DSMVCCDA networks were pretrained on the preprocessed views."
        if members > 1
        else "A DSMVCCDA network was pretrained on the preprocessed views.",
        get_target(config.recipe).method,
    ]
    if custom := [name.replace("_", " ") for name, x in vars(config.extensions).items() if x]:
        sentences.append(f"Training used custom code for these parts: {', '.join(custom)}.")
    if selection:
        sentences.append(
            f"Of {min(selection.scores, default=2)} to {max(selection.scores, default=2)} "
            f"clusters, {selection.n_clusters} had the highest cumulative split gain "
            f"on an average-linkage dendrogram, at resolution {config.resolution:g}."
        )
    if inputs.class_names:
        sentences.append(
            "The known labels were then spread over the graphs, and the resulting class "
            "probabilities replaced the "
            "consensus as the training target; clusters that no label reached were kept."
        )
    sentences.append(
        "Items far from their cluster's center were flagged as outliers, and confidence was "
        "lowered "
        "for them and for items with little measured. A cluster's stability is its mean Jaccard "
        "index with its best match in the candidates' dendrograms (Hennig, 2007). Each split was "
        "tested for a dip in density on held-out items, by a binomial form of the antimode test "
        "(Burman and Polonik, 2009). The data was also compared with null data of the same "
        "independent components, in the manner of SigClust (Liu et al., 2008)."
    )
    return " ".join(sentences)
