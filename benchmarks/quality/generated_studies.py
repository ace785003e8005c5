"""Studies on generated data. Each takes the name of a generator and a seed."""

from collections.abc import Callable

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks.quality.cases import CASES, NULL_GENERATORS, add_outliers, make_topics
from dsmvc_jax import DSMVC

Figures = dict[str, float]

_TOPICS = {"40 topics": (2400, 40, 192), "8 topics": (800, 8, 40), "4 topics": (400, 4, 20)}


def score_case(name: str, seed: int) -> Figures:
    """ARI with the planted groups, against that of k-means on the joined views."""
    rng = np.random.default_rng(seed)
    views, groups, k_means_input = CASES[name](rng, rng.choice([400, 600, 1500]))
    k = groups.max() + 1
    model = DSMVC(k, random_state=seed).fit(views)
    joined = np.nan_to_num(np.hstack(views)) if k_means_input is None else k_means_input
    baseline = KMeans(k, n_init=10, random_state=seed).fit_predict(joined)
    return {
        "ARI": 100 * adjusted_rand_score(groups, model.labels_),
        "k-means' ARI": 100 * adjusted_rand_score(groups, baseline),
        "not none": 100 * model.has_clear_groups_,
    }


def score_null_data(name: str, seed: int) -> Figures:
    """The verdict on data without groups. Odd seeds give k, and even seeds choose it."""
    rng = np.random.default_rng(seed)
    views = NULL_GENERATORS[name](rng, rng.choice([100, 300, 600]))
    model = DSMVC(int(rng.integers(2, 6)) if seed % 2 else "auto", random_state=seed).fit(views)
    return {
        "not none": 100 * model.has_clear_groups_,
        "firm": 100 * (model.verdict_.strength == "firm"),
    }


def score_outliers(name: str, seed: int) -> Figures:
    """The rows flagged with 15% of outliers and with none, when k is chosen."""
    rng = np.random.default_rng(seed)
    clean = make_topics(rng, *_TOPICS[name])
    views, groups, _ = add_outliers(rng, clean, 0.15)
    model = DSMVC(random_state=seed).fit(views)
    return {
        "recall": 100 * model.outlier_mask_[groups < 0].mean(),
        "inliers flagged": 100 * model.outlier_mask_[groups >= 0].mean(),
        "k": model.n_clusters_,
        "flagged if clean": 100 * DSMVC(random_state=seed).fit(clean.views).outlier_mask_.mean(),
    }


STUDIES: dict[str, Callable[[str, int], Figures]] = {
    "cases": score_case,
    "clouds": score_null_data,
    "outliers": score_outliers,
}
INPUTS = {"cases": list(CASES), "clouds": list(NULL_GENERATORS), "outliers": list(_TOPICS)}
