import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse, stats

from dsmvc_jax.diagnostics import artifacts
from dsmvc_jax.preprocessing.fit import PreprocessedData
from dsmvc_jax.preprocessing.preprocessor import MultiViewData


def test_a_missing_cell_leaves_the_rest_of_its_rows_total_dense_or_sparse():
    counts = np.array([[4, np.nan, 6], [0, 10, 0]])
    for view in (counts, sparse.csr_array(counts)):
        assert_allclose(artifacts._compute_log_totals(view), np.log([10.1, 10.1]))
    assert np.isnan(counts[0, 1])


def test_the_explained_variance_is_the_adjusted_r_squared_of_an_anova():
    labels = np.arange(30) % 3
    values = np.random.default_rng(0).normal(labels)
    statistic = stats.f_oneway(*values.reshape(-1, 3).T).statistic
    expected = 1 - 29 / (2 * statistic + 27)
    assert_allclose(artifacts.compute_explained_variance(values, labels), expected, rtol=1e-5)


def test_only_clusters_that_follow_depth_or_absence_are_reported():
    is_first = np.arange(40) < 20
    counts = np.random.default_rng(0).poisson(np.where(is_first, 50.0, 5.0)[:, None], (40, 10))
    data = MultiViewData([counts, counts], np.stack([np.ones(40, bool), is_first]))
    preprocessed = PreprocessedData(None, ("counts", "continuous"), data, None)
    depth, absence = artifacts.describe_artifacts(preprocessed, "ab", is_first.astype(int))
    assert "row totals of 'a'," in depth and "missing the view 'b'." in absence
    assert not artifacts.describe_artifacts(preprocessed, "ab", np.arange(40) % 2)
