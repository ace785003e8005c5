"""Inputs that break other clustering tools, under default settings.

Most have 600 rows, three views and four groups, and so share one compiled step.
"""

import dataclasses
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.preprocessing import scale

from dsmvc_jax import DSMVC
from dsmvc_jax.data.sample import draw_sample
from dsmvc_jax.errors import InputError, TrainingError
from dsmvc_jax.inference.model import Model
from dsmvc_jax.io import read_views
from dsmvc_jax.metrics import accuracy
from dsmvc_jax.pipeline import preprocessing
from dsmvc_jax.recipes import AUTO
from tests.planted import QUICK, SMALL, make_blobs
from tests.shared_data import SHARED_DATA, needs_shared_data

VIEWS, GROUPS = make_blobs()


def fit_model(views, n_clusters=4, **parameters):
    return DSMVC(n_clusters, random_state=0, **parameters).fit(views)


def draw_noise(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def make_collinear_view(width, step, seed):
    direction = draw_noise(width, seed=seed)
    offsets = step * GROUPS[:, None] * direction / np.linalg.norm(direction)
    return offsets + draw_noise(600, width, seed=seed + 10)


def make_magnitude_view(width, step, seed):
    profile = np.abs(draw_noise(width, seed=seed))
    return step * (1 + GROUPS[:, None]) * profile / np.linalg.norm(profile) + draw_noise(
        600, width, seed=seed + 10
    )


@pytest.mark.parametrize("width", [1, 2, 5])
def test_groups_along_a_line(width):
    assert (
        accuracy(GROUPS, fit_model([make_collinear_view(width, 8, v) for v in range(3)]).labels_)
        == 1
    )


@settings(max_examples=5, phases=[Phase.generate])  # shrinking would take minutes
@given(
    st.sampled_from([make_collinear_view, make_magnitude_view]),
    st.lists(st.integers(1, 80), min_size=3, max_size=3),
    st.floats(3, 12),
    st.integers(0, 1000),
)
def test_wherever_k_means_recovers_planted_groups_so_do_we(shape, widths, step, seed):
    views = [shape(width, step, seed + v) for v, width in enumerate(widths)]
    k_means, joined = KMeans(4, n_init=5, random_state=0), np.hstack(views)
    baseline = max(accuracy(GROUPS, k_means.fit_predict(x)) for x in (joined, scale(joined)))
    assume(baseline > 0.98)
    assert accuracy(GROUPS, fit_model(views).labels_) > baseline - 0.02


def test_scale_and_shift_change_nothing_and_wild_new_rows_stay_finite():
    views = [VIEWS[0] * 1e6, VIEWS[1] + 1e6, VIEWS[2] * 1e-12]
    model = fit_model(views)
    assert accuracy(GROUPS, model.labels_) == 1
    assert np.isfinite(model.predict_proba([-1e30 * view[:9] for view in views])).all()


def test_negative_new_rows_after_square_roots():
    views = [np.exp(view / 2) for view in make_blobs(spread=0.33)[0]]
    model = fit_model(views, recipe=QUICK)
    assert all(transform.scaling.root.all() for transform in model.fitted_.preprocessor.transforms)
    assert np.isfinite(model.transform([-view[:9] for view in views])).all()


def test_a_hundredfold_learning_rate_is_an_error():
    with pytest.raises(TrainingError, match=r"step \d+: the \w+ term"):
        fit_model(VIEWS, recipe=dataclasses.replace(AUTO, learning_rate=100 * AUTO.learning_rate))


@pytest.mark.parametrize("sizes", [(500, 60, 25, 15), (560, 14, 13, 13), (380, 20)])
def test_unequal_groups(sizes):
    views, groups = make_blobs(sizes)
    assert accuracy(groups, fit_model(views, len(sizes)).labels_) == 1


def test_too_many_clusters_are_all_used_or_counted(recwarn):
    found = len(set(fit_model(VIEWS, 30).labels_))
    assert found == 30 or f"Found {found} clusters" in str(recwarn.pop(ConvergenceWarning).message)


def test_fewer_distinct_rows_than_clusters_gives_a_warning():
    with pytest.warns(ConvergenceWarning, match="Found 2 clusters, not the 4"):
        fit_model([view[np.resize([GROUPS.argmin(), GROUPS.argmax()], 600)] for view in VIEWS])


def test_noise_and_constant_views_get_no_weight():
    model = fit_model([VIEWS[0][:, :10], draw_noise(600, 2000), np.ones((600, 3))])
    assert accuracy(GROUPS, model.labels_) == 1
    assert model.view_weights_[0] > 0.99


def test_a_copied_view_does_not_count_twice():
    weights = fit_model(
        [VIEWS[0], VIEWS[0], VIEWS[1]], recipe=QUICK
    ).fitted_.preprocessor.view_weights
    assert_allclose(weights, [0.25, 0.25, 0.5], atol=0.02)


@pytest.mark.parametrize("chosen", [0, 1])
def test_clusters_follow_the_users_weights(chosen):
    views, groups = zip(*(make_blobs(widths=[20], seed=seed) for seed in range(3)), strict=True)
    named = {name: view for name, (view,) in zip("abc", views, strict=True)}
    model = fit_model(named, view_weights={"c": 0, "b": chosen, "a": 1 - chosen})
    assert accuracy(groups[chosen], model.labels_) == 1
    assert_array_equal(model.view_weights_, np.eye(3)[chosen])


def test_missing_cells_constant_columns_and_zero_rows():
    views = [view.copy() for view in VIEWS]
    views[0][3, 4], views[1][:, 2], views[2][5], views[2][:, 0] = np.nan, 7, 0, np.nan
    model = fit_model(views)
    assert accuracy(GROUPS, model.labels_) == 1
    assert_array_equal(model.missing_cells_, [1, 0, 600])
    assert np.isfinite(model.embedding_).all()
    assert abs(model.impute(views)[0][3, 4] - VIEWS[0][3, 4]) < 3


def test_items_do_not_group_by_their_absent_view_and_it_is_imputed():
    absent_view = np.random.default_rng(0).integers(6, size=600)
    frames = {
        name: pd.DataFrame(np.where(absent_view[:, None] == v, np.nan, 100 + view)).add_prefix(name)
        for v, (name, view) in enumerate(zip("abc", VIEWS, strict=True))
    }
    model = fit_model(frames, "auto")
    assert accuracy(GROUPS, model.labels_) == 1
    assert adjusted_mutual_info_score(absent_view, model.labels_) < 0.01
    assert (
        accuracy(GROUPS[absent_view != 1], model.predict({"b": frames["b"][absent_view != 1]})) == 1
    )

    filled = model.impute(frames)["a"]
    pd.testing.assert_frame_equal(filled[absent_view != 0], frames["a"][absent_view != 0])
    # The noise has variance 1, and the column means would leave about 8.
    assert np.mean((filled.to_numpy() - 100 - VIEWS[0])[absent_view == 0] ** 2) < 1.5


def test_sparse_counts_give_the_same_clusters_stored_either_way():
    rng = np.random.default_rng(0)
    rates = [rng.gamma(0.2, 0.25, size=(4, 400))[GROUPS] for _ in range(3)]
    views = [rng.poisson(rate) * (rng.random((600, 1)) > 0.05) for rate in rates]
    model = fit_model([sparse.csr_array(view) for view in views])
    assert accuracy(GROUPS, model.labels_) > 0.99
    assert_array_equal(fit_model(views).labels_, model.labels_)


@pytest.mark.parametrize("row_count", [AUTO.batch_size + 1, 12, 4])
def test_few_rows_in_one_bare_array(row_count):
    rows = np.concatenate([np.flatnonzero(group == GROUPS)[:50, None] for group in range(4)], 1)
    rows = rows.ravel()[:row_count]
    assert accuracy(GROUPS[rows], fit_model(VIEWS[0][rows]).labels_) == 1


def test_data_that_cannot_be_clustered_is_refused():
    with pytest.raises(InputError, match="too few rows for 4 clusters: only 3"):
        fit_model([view[:3] for view in VIEWS])
    with pytest.raises(InputError, match="Every row is the same"):
        fit_model([np.ones((600, 2))] * 3)
    with pytest.raises(InputError, match="the limit is 1,000"):
        fit_model(VIEWS, 1001)


@pytest.mark.parametrize("n_views", [2, 7])
def test_any_number_of_views(n_views):
    views, groups = make_blobs(sizes=(15,) * 4, widths=range(3, 3 + n_views))
    assert accuracy(groups, fit_model(views).labels_) == 1


@pytest.mark.parametrize("n_groups", [2, 4, 12, 25])
def test_the_number_of_groups_is_found(n_groups):
    views, groups = make_blobs(sizes=(600 // n_groups,) * n_groups)
    model = fit_model(views, "auto")
    assert (
        model.n_clusters_ == max(model.cluster_scores_, key=model.cluster_scores_.get) == n_groups
    )
    assert accuracy(groups, model.labels_) == 1
    assert model.has_clear_groups_


def test_the_number_of_overlapping_groups_is_found_within_a_range():
    model = fit_model(make_blobs(spread=0.33)[0], "auto", cluster_range=(2, 8))
    assert (model.n_clusters_, list(model.cluster_scores_)) == (4, list(range(2, 9)))


def test_noise_has_no_clear_groups():
    with pytest.warns(ConvergenceWarning, match="no clear groups"):
        model = fit_model([draw_noise(600, 20, seed=seed) for seed in range(3)], "auto")
    assert not model.has_clear_groups_


def test_more_rows_than_the_sample_are_all_labelled_once_it_is_freed(monkeypatch):
    screened, assign_leaves = [], Model.assign_leaves

    def record_sample(*arguments):
        sample = draw_sample(*arguments)
        screened.extend(map(weakref.ref, sample.views))
        return sample

    def check_and_assign(*arguments):
        assert [view() is None for view in screened] == [True] * 3
        return assign_leaves(*arguments)

    monkeypatch.setattr(preprocessing, "draw_sample", record_sample)
    monkeypatch.setattr(Model, "assign_leaves", check_and_assign)
    views, groups = make_blobs(sizes=(50_000, 30_000, 19_000, 1000))
    model = fit_model(views, recipe=dataclasses.replace(AUTO, max_rows=600))
    assert accuracy(groups, model.labels_) > 0.999


def test_the_seed_draws_the_sample():
    recipe = dataclasses.replace(QUICK, max_rows=300, screening=1)
    models = [DSMVC(4, recipe=recipe, random_state=seed).fit(VIEWS) for seed in (0, 1)]
    assert 100 < len(np.intersect1d(*(model.sample_.rows for model in models))) < 200


def test_the_paper_recipe_is_sized_for_the_number_that_is_chosen():
    views, _ = make_blobs(sizes=(50,) * 12)
    model = fit_model(views, "auto", recipe=SMALL)
    assert model.n_clusters_ == model.fitted_.preprocessor.recipe.components + 1 == 12


def test_resolution_moves_the_choice_and_needs_one():
    views = make_blobs(spread=0.5)[0]
    default, fine = (
        fit_model(views, "auto", recipe=QUICK, cluster_range=(2, 12), resolution=resolution)
        for resolution in (1, 8)
    )
    assert fine.n_clusters_ > default.n_clusters_ == 4
    with pytest.raises(InputError, match="resolution"):
        fit_model(views, resolution=2)


@needs_shared_data
def test_stories_that_lack_views():
    data = read_views([SHARED_DATA / "layouts" / "BBCSport_incomplete.mat"])
    order = np.random.default_rng(0).permutation(len(data.labels))
    views = [view.values[order] for view in data.views.values()]
    assert accuracy(data.labels[order], fit_model(views, 5).labels_) > 0.95
