"""`fit_scaling` and `Scaling.apply`, against the formulas of docs/method.md."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from dsmvc_jax.data.streaming import as_dense
from dsmvc_jax.preprocessing.fit_scaling import fit_scaling, rescale_within_batches
from dsmvc_jax.preprocessing.strategies import get_strategy
from dsmvc_jax.preprocessing.view_types import ViewTypeHint
from dsmvc_jax.recipes import AUTO, PAPER
from tests.planted import make_table


def fit(view, view_type=None, recipe=AUTO):
    return fit_scaling(view, ViewTypeHint(view_type), recipe, get_strategy(recipe).scaling)


def draw_counts(mean):
    counts = np.random.default_rng(0).poisson(mean, (80, 60)).astype(float)
    return counts + np.eye(80, 60) + np.eye(80, 60, -20)  # so that no row or column is empty


def test_numbers_become_clipped_z_scores_after_a_square_root_if_never_negative():
    view = make_table(0)
    view[:, 0] **= 2
    scaling = fit(view, "continuous").scaling
    expected = stats.zscore(np.c_[np.sqrt(view[:, 0]), view[:, 1:]])
    assert_allclose(scaling.apply(view), expected, atol=1e-5)
    unbounded = scaling._replace(sentinels=scaling.sentinels.drop_bounds())
    assert_allclose(unbounded.apply(np.full((1, 6), -1e9)), -6)


def test_an_indicator_has_a_range_of_one_however_rare():
    view = np.c_[make_table(0), 5.0 * (np.arange(40) < 2)]
    scaled = fit(view, "mixed").scaling.apply(view)
    assert_allclose(scaled[:, -1], (np.arange(40) < 2) - 2 / 40, atol=1e-6)


@pytest.mark.parametrize(("mean", "is_sparse"), [(3, False), (0.04, True)])
def test_counts_become_pareto_scaled_logarithms_of_depth_normalized_counts(mean, is_sparse):
    counts = draw_counts(mean)
    logs = np.log1p(counts / (stats.gmean(1 + counts, axis=1, keepdims=True) - 1))
    expected = logs / np.sqrt(logs.std(axis=0))
    scaling = fit(counts, "counts").scaling
    assert scaling.is_sparse == is_sparse
    assert_allclose(as_dense(scaling.apply_uncentered(counts)), expected, rtol=1e-4)
    assert_allclose(scaling.center, expected.mean(axis=0), rtol=1e-4)


def test_the_paper_recipe_uses_scikit_learns_tf_idf_with_a_cap_on_each_column():
    counts = draw_counts(0.04)
    tf_idf = TfidfTransformer().fit_transform(np.sqrt(counts)).toarray()
    expected = normalize(tf_idf / np.maximum(np.linalg.norm(tf_idf, axis=0), 1))
    view = sparse.csr_array(counts)
    assert_allclose(fit(view, "counts", PAPER).scaling.apply(view).toarray(), expected, rtol=1e-5)


def test_with_batches_the_pooled_variance_within_batches_is_one():
    batch = np.arange(40) % 2
    view = stats.zscore(make_table(0)) + 4 * batch[:, None] - 2
    scaled = rescale_within_batches(fit(view, "continuous"), view, batch).scaling.apply(view)
    pooled = np.mean([scaled[batch == index].var(axis=0, ddof=1) for index in (0, 1)], axis=0)
    assert_allclose(pooled, 40 / 39, rtol=1e-4)  # z-scores use the variance without a correction
