import numpy as np
import pytest

from benchmarks.quality import cases
from dsmvc_jax.diagnostics.significance import compute_z_score
from dsmvc_jax.diagnostics.verdict import MIN_Z
from tests.diagnostics.test_outliers import preprocess_views
from tests.planted import make_blobs


def compute_z(views):
    return compute_z_score(preprocess_views(views), np.arange(len(views[0])), np.ones(len(views)))


@pytest.mark.parametrize("name", cases.NULL_GENERATORS)
def test_a_continuum_is_not_significant(name):
    assert compute_z(cases.NULL_GENERATORS[name](np.random.default_rng(3), 300)) < MIN_Z


def test_overlapping_groups_are_significant():
    assert compute_z(make_blobs(spread=0.33)[0]) > 2 * MIN_Z
