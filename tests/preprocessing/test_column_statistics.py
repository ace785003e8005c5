import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from dsmvc_jax.preprocessing import column_statistics

RNG = np.random.default_rng(0)
COMPLETE = RNG.normal(size=(50, 4)) * (RNG.random((50, 4)) < 0.6)
INCOMPLETE = np.where(RNG.random((50, 4)) < 0.2, np.nan, COMPLETE)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_counts_ranges_and_densities_are_numpys_without_missing_values(convert):
    view, is_known = convert(INCOMPLETE), ~np.isnan(INCOMPLETE)
    assert_array_equal(column_statistics.count_missing_values(view), np.sum(~is_known, axis=0))
    expected = [np.nanmin(INCOMPLETE, axis=0), np.nanmax(INCOMPLETE, axis=0)]
    assert_array_equal(column_statistics.compute_column_range(view), expected)
    expected = np.mean(INCOMPLETE != 0, axis=0, where=is_known)
    assert_allclose(column_statistics.compute_column_density(view), expected)


@pytest.mark.parametrize(
    ("values", "convert"), [(INCOMPLETE, np.asarray), (COMPLETE, sparse.csr_array)]
)
def test_moments_are_numpys(values, convert):
    expected = [np.nanmean(values, axis=0), np.nanstd(values, axis=0)]
    assert_allclose(column_statistics.compute_column_moments(convert(values)), expected)


@pytest.mark.parametrize(("fraction", "method"), [(0.1, "lower"), (0.9, "higher")])
def test_quantiles_are_rounded_toward_the_nearer_end(fraction, method):
    (actual,) = column_statistics.compute_column_quantiles(INCOMPLETE, np.array([fraction]))
    assert_array_equal(actual, np.nanquantile(INCOMPLETE, fraction, axis=0, method=method))
