"""The network's inputs, which `Preprocessor` makes from its strategy and its view transforms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dsmvc_jax.recipes import AUTO, PAPER
from tests.planted import make_blobs
from tests.preprocessing.cases import preprocess_views

VIEWS, _ = make_blobs(sizes=(20,) * 3, widths=(8, 5))
VIEW_MASK = np.stack([np.ones(60, bool), np.arange(60) >= 15])


@pytest.mark.parametrize(("recipe", "widths"), [(AUTO, [64, 64]), (PAPER, [8, 5])])
def test_an_absent_view_is_zero_and_a_present_one_has_the_recipes_row_length(recipe, widths):
    preprocessor, _, data, scores = preprocess_views(VIEWS, recipe=recipe, view_mask=VIEW_MASK)
    values, weights = preprocessor.make_inputs(data, scores)
    assert preprocessor.input_widths == widths
    assert_array_equal(weights > 0, VIEW_MASK)
    squared_norms = np.sum(values[..., widths[0] :] ** 2, axis=-1)
    assert not squared_norms[:, :15].any()
    assert_allclose(np.sqrt(squared_norms[:, 15:].mean(axis=1)), recipe.row_length, rtol=0.05)


def test_a_rows_view_weights_sum_to_one_on_average():
    preprocessor, _, _, scores = preprocess_views(VIEWS, view_mask=VIEW_MASK)
    weights = preprocessor.compute_sample_view_weights(VIEW_MASK, scores)
    assert weights.sum(axis=0).mean() == pytest.approx(1)


def test_a_constant_view_has_no_coverage():
    scores = preprocess_views([VIEWS[0], np.full((60, 3), 2.5)]).scores
    assert_array_equal(scores.coverage_weights, [[1] * 60, [0] * 60])
