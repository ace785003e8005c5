"""scikit-learn's own checks, which pass one 2-D array: a single view."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from dsmvc_jax import DSMVC
from tests.planted import QUICK

OUR_WORDS = "It is refused with a ValueError that names the view, in other words than expected."
NOT_A_CLASSIFIER = "The check takes whatever has predict_proba for a classifier."
EXEMPT = {
    "check_complex_data": OUR_WORDS,
    "check_estimators_empty_data_messages": OUR_WORDS,
    "check_fit2d_1sample": OUR_WORDS,
    "check_fit2d_predict1d": OUR_WORDS,
    "check_n_features_in_after_fitting": OUR_WORDS,
    "check_dtype_object": "A cell that is no number is refused with a ValueError, not a TypeError.",
    "check_estimator_sparse_array": NOT_A_CLASSIFIER,
    "check_estimator_sparse_matrix": NOT_A_CLASSIFIER,
    "check_methods_subset_invariance": "It holds to float32's rounding; the check asks for 1e-7.",
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [DSMVC(3, recipe=QUICK, random_state=0)], expected_failed_checks=lambda _: EXEMPT
)
def test_estimator_checks(estimator, check):
    check(estimator)
