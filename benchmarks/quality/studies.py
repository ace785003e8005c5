"""Each study takes a shuffled data set and a seed, and returns named figures, most in percent."""

import dataclasses
import itertools
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np
from jaxtyping import Bool
from scipy.optimize import linear_sum_assignment
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.semi_supervised import LabelSpreading

from benchmarks.quality import conditions, peers
from dsmvc_jax import DSMVC
from dsmvc_jax.clustering.config import CONFIG
from dsmvc_jax.data.views import take_rows
from dsmvc_jax.metrics import accuracy, count_label_pairs
from dsmvc_jax.preprocessing.fit import preprocess
from dsmvc_jax.preprocessing.preprocessor import MultiViewData
from dsmvc_jax.preprocessing.representations import HALF_WHITENED
from dsmvc_jax.preprocessing.view_types import ViewTypeHint
from dsmvc_jax.recipes import AUTO
from experiments.datasets import Labelled

Figures = dict[str, float]

# Fields of the recipe, or of the clustering stage's configuration.
ABLATIONS: dict[str, dict[str, Any]] = {
    "Eq 8 for the consensus": {"target": "sharpened"},
    "no gap terms": {"gap_weights": (0, 0, 0, 0)},
    "no dip term": {"dip_weight": 0},
    "no Eq 3, 4 or 10": {"alignment_weight": 0, "cross_weight": 0, "self_supervision_weight": 0},
}


def score_given_k(data: Labelled, seed: int) -> Figures:
    """Accuracy, confidence and the verdict. "Pure" rows are of their cluster's majority class."""
    model = _fit(data, seed)
    is_correct = _find_correct(data, model.labels_)
    majorities = count_label_pairs(model.labels_, data.classes, data.n_classes).argmax(axis=1)
    is_pure = majorities[model.labels_] == data.classes
    is_reliable = np.isin(model.labels_, model.verdict_.reliable_clusters)
    return {
        "ACC": _compute_accuracy(data, model.labels_),
        "confidence": 100 * model.confidence_.mean(),
        "distance": 100 * abs(model.confidence_.mean() - is_correct.mean()),
        "AUROC": np.nan if is_correct.all() else 100 * roc_auc_score(is_correct, model.confidence_),
        "not none": 100 * model.has_clear_groups_,
        "firm": 100 * (model.verdict_.strength == "firm"),
        "borderline": 100 * model.verdict_.is_borderline,
        "reliable": 100 * is_reliable.mean(),
        "reliable and pure": 100 * np.mean(is_reliable & is_pure),
        "pure": 100 * is_pure.mean(),
    }


def score_chosen_k(data: Labelled, seed: int) -> Figures:
    """ARI when the number of clusters is chosen."""
    model = DSMVC("auto", random_state=seed).fit(_get_views(data))
    return {
        "ARI": 100 * adjusted_rand_score(data.classes, model.labels_),
        "k": model.n_clusters_,
        "true k": data.n_classes,
    }


def score_known_labels(data: Labelled, seed: int) -> Figures:
    """Accuracy on the unlabelled rows, with five labels a class and with one."""
    if len(data.classes) < 20 * data.n_classes:
        return {}
    hints = [ViewTypeHint()] * len(data.views)
    preprocessed = preprocess(MultiViewData(data.views, data.present), hints, AUTO)
    points, figures = np.hstack(preprocessed.get_representations(HALF_WHITENED)), {}
    for count in (5, 1):
        known = conditions.hide_labels(data, count, seed)
        model = DSMVC(data.n_classes, random_state=seed)
        model.fit(_get_views(data), known_labels=np.where(known < 0, None, known))  # type: ignore[call-overload]
        guesses = {"ours": np.array(model.cluster_names_, int)[model.labels_]}
        if count == 1:
            figures["one label, matched"] = 100 * accuracy(data.classes, guesses["ours"])
        else:
            logistic = LogisticRegression(C=10).fit(points[known >= 0], known[known >= 0])
            spreading = LabelSpreading("knn", n_neighbors=10, alpha=0.8).fit(points, known)
            guesses |= {"logistic": logistic.predict(points), "spreading": spreading.transduction_}
        for name, labels in guesses.items():
            figures[f"{name}, {count}"] = 100 * np.mean((labels == data.classes)[known < 0])
    return figures


def compare_with_peers(data: Labelled, seed: int) -> Figures:
    """Our time includes tracing and compiling, since every cache is emptied first."""
    installed = peers.load_general_peers() | peers.load_omics_peers()
    jax.clear_caches()
    figures: Figures = {}
    for name, cluster in {"ours": lambda *args: _fit(*args).labels_, **installed}.items():
        if len(data.classes) <= peers.MAX_ROWS.get(name, np.inf):
            start = time.perf_counter()
            labels = cluster(data, seed)
            seconds = time.perf_counter() - start
            figures |= {name: _compute_accuracy(data, labels), f"{name}, s": seconds}
    return figures | {"oracle": _score_oracle(data, seed)}


def score_ablations(data: Labelled, seed: int) -> Figures:
    """Accuracy without each part; `complete` has that of the whole."""
    figures = {}
    for name, changes in ABLATIONS.items():
        constants = {key: value for key, value in changes.items() if hasattr(CONFIG, key)}
        with mock.patch.dict(vars(CONFIG), constants):
            model = _fit(data, seed, **{key: changes[key] for key in changes.keys() - constants})
        figures[name] = _compute_accuracy(data, model.labels_)
    return figures


def score_batches(data: Labelled, seed: int) -> Figures:
    """ARI on counts with two planted batches, against the same cells without them."""
    planted, batch = conditions.add_batches(data, seed)
    inputs = {"no batches": (data, None), "uncorrected": (planted, None)}
    inputs_with_batch = {"corrected": (planted, batch)}
    if harmonized := peers.run_harmony(planted, batch, seed):
        inputs["Harmony first"] = (harmonized, None)
    figures = {}
    for name, (variant, batch_labels) in (inputs | inputs_with_batch).items():
        model = DSMVC(data.n_classes, random_state=seed)
        labels = model.fit(list(variant.views), batch=batch_labels).labels_
        figures[name] = 100 * adjusted_rand_score(data.classes, labels)
    return figures


def score_missing_views(data: Labelled, seed: int) -> Figures:
    """Accuracy and imputation error when half of the rows lack one view."""
    masked = conditions.drop_views(data, seed)
    model = _fit(masked, seed)
    figures = {"ACC": _compute_accuracy(data, model.labels_)}

    # KNNImputer takes minutes on all rows of a wide set, so imputation is scored on a hundred.
    rows = np.flatnonzero(~masked.present.all(axis=0))[:100]
    observed = np.hstack(peers.get_dense_views(masked))
    expected = np.hstack(peers.get_dense_views(data))[rows]
    mean, std = np.nanmean(observed, axis=0), np.nanstd(observed, axis=0)
    std[std == 0] = 1
    scaled = (observed - mean) / std
    estimates = {
        "ours": np.hstack(list(model.impute(_get_views(masked.take(rows))))),
        "KNNImputer": KNNImputer().fit(scaled).transform(scaled[rows]) * std + mean,
    }
    edges = np.cumsum([view.shape[1] for view in data.views])[:-1]

    def compute_errors(estimate: np.ndarray) -> np.ndarray:
        """Squared error in each view's own units, over its hidden cells."""
        squared = np.isnan(observed[rows]) * (estimate - expected) ** 2
        return np.array([part.sum() for part in np.split(squared, edges, axis=1)])

    return figures | {
        f"{name} error, % of means'": 100 * np.nanmean(compute_errors(x) / compute_errors(mean))
        for name, x in estimates.items()
    }


def score_unequal_classes(data: Labelled, seed: int) -> Figures:
    """Accuracy when the classes keep from all to a tenth of their rows."""
    data = conditions.thin_classes(data, seed)
    return {
        "ACC": _compute_accuracy(data, _fit(data, seed).labels_),
        "oracle": _score_oracle(data, seed),
    }


def score_rare_type(data: Labelled, seed: int) -> Figures:
    """The fourth or fifth most common class is thinned to thirty rows."""
    figures: Figures = {}
    modes: dict[str, int | str] = {"k given": data.n_classes, "k chosen": "auto"}
    for rank, (mode, k) in itertools.product((4, 5), modes.items()):
        is_rare = data.classes == np.argsort(np.bincount(data.classes))[-rank]
        rows = np.flatnonzero(~is_rare | (np.cumsum(is_rare) <= 30))
        labels = DSMVC(k, random_state=seed).fit(_get_views(data.take(rows))).labels_
        is_rare = is_rare[rows]
        is_found = labels == np.bincount(labels[is_rare]).argmax()
        figures[f"{rank}th, {mode}: recall"] = 100 * is_found[is_rare].mean()
        figures[f"{rank}th, {mode}: precision"] = 100 * is_rare[is_found].mean()
    return figures


def _get_views(data: Labelled) -> list[Any]:
    """The views as a user passes them, with nothing left of the absent rows."""
    rows = np.where(data.present, np.arange(len(data.classes)), -1)
    return [take_rows(view, indices) for view, indices in zip(data.views, rows, strict=True)]


def _fit(data: Labelled, seed: int, **changes: Any) -> DSMVC:
    recipe = dataclasses.replace(AUTO, **changes)
    return DSMVC(data.n_classes, recipe=recipe, random_state=seed).fit(_get_views(data))


def _compute_accuracy(data: Labelled, labels: np.ndarray) -> float:
    return 100 * accuracy(data.classes, labels)


def _find_correct(data: Labelled, labels: np.ndarray) -> Bool[np.ndarray, " rows"]:
    """Under the best matching of clusters to classes."""
    counts = count_label_pairs(labels, data.classes, data.n_classes)
    return linear_sum_assignment(counts, maximize=True)[1][labels] == data.classes


def _score_oracle(data: Labelled, seed: int) -> float:
    """The best of six scikit-learn runs, chosen with the labels."""
    return max(_compute_accuracy(data, labels) for labels in peers.run_scikit_learn(data, seed))


STUDIES: dict[str, Callable[[Labelled, int], Figures]] = {
    "complete": score_given_k,
    "unknown_k": score_chosen_k,
    "known_labels": score_known_labels,
    "against_peers": compare_with_peers,
    "ablation": score_ablations,
    "batches": score_batches,
    "missing_views": score_missing_views,
    "unequal_classes": score_unequal_classes,
    "rare_type": score_rare_type,
}
