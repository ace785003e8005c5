from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from dsmvc_jax.diagnostics.coordinates import compute_coordinates
from dsmvc_jax.preprocessing.representations import DENOISED, Z_SCORES
from tests.planted import make_blobs
from tests.preprocessing.cases import preprocess_views


def test_squared_distances_add_up_over_two_representations_by_the_view_weights():
    preprocessed = preprocess_views(make_blobs(sizes=(20,) * 3, widths=(8, 5))[0])
    weights = preprocessed.preprocessor.view_weights / preprocessed.preprocessor.view_weights.sum()
    expected = sum(
        weights @ [pdist(view, "sqeuclidean") for view in preprocessed.get_representations(kind)]
        for kind in (DENOISED, Z_SCORES)
    )
    coordinates = compute_coordinates(preprocessed.preprocessor, preprocessed.scores)
    assert_allclose(pdist(coordinates, "sqeuclidean"), expected, rtol=1e-3)
