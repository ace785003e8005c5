"""Data that fools clustering, and results that could look surer than they are."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from benchmarks.quality import cases
from dsmvc_jax import DSMVC
from dsmvc_jax.errors import InputError
from dsmvc_jax.metrics import accuracy
from tests.planted import QUICK, make_blobs


def fit_model(views, n_clusters="auto", batch=None, **parameters):
    return DSMVC(n_clusters, random_state=0, **parameters).fit(views, batch=batch)


@pytest.mark.filterwarnings("ignore:The data has no clear groups")
@pytest.mark.parametrize("name", cases.CASES)
def test_the_planted_groups_are_found(name):
    views, groups, k_means_input = cases.CASES[name](np.random.default_rng(7), 600)
    k, min_ari = groups.max() + 1, 0.97
    if k_means_input is not None:
        baseline = KMeans(k, n_init=10, random_state=0).fit_predict(k_means_input)
        min_ari = adjusted_rand_score(groups, baseline) - 0.04
    model = fit_model(views, k)
    assert adjusted_rand_score(groups, model.labels_) >= min_ari
    if name in ("coin_flip", "category_as_a_view", "nuisance_views"):
        assert model.view_weights_[0] > 0.95
        assert "views disagree" in str(model.verdict_)
    if name == "missing_value_codes":
        counted = [sum(counts.values()) for counts in model.wild_cells_.values()]
        assert counted == [np.sum(view == -999) for view in views]
    if name == "uneven_depth":
        assert set(model.view_types_.values()) == {"counts"}
    if name == "overlap_in_narrow_views":
        assert_allclose(model.view_weights_, 1 / 3, atol=0.1)
    elif k_means_input is None:
        assert model.has_clear_groups_


def test_copies_of_rows_are_not_clusters():
    views, groups = make_blobs(sizes=(20,) * 3, widths=(20, 20))
    model = fit_model([np.tile(view, (10, 1)) for view in views])
    assert (model.n_clusters_, accuracy(np.tile(groups, 10), model.labels_)) == (3, 1)


def test_missing_cells_of_a_sparse_view_are_imputed():
    views, _ = make_blobs(widths=(20, 20))
    gaps = views[0].copy()
    gaps[:50, 0] = np.nan
    given = [sparse.csr_array(gaps), views[1]]
    assert np.mean((fit_model(given, 4).impute(given)[0] - views[0])[:50, 0] ** 2) < 2


@pytest.mark.parametrize(
    ("name", "n_clusters"),
    [*zip(cases.NULL_GENERATORS, [3, "auto", 4, 2, 4, "auto", 3], strict=True)],
)
def test_a_cloud_has_no_clear_groups(name, n_clusters):
    with pytest.warns(ConvergenceWarning, match="no clear groups"):
        model = fit_model(cases.NULL_GENERATORS[name](np.random.default_rng(1), 200), n_clusters)
    assert model.verdict_.strength == "none"
    assert "no clear groups" in model.verdict_.sentences[0]
    assert not model.separation_.any()


@pytest.fixture(scope="module")
def nested():
    """Two far groups of two near ones each, a model of 400 rows, and 200 new rows."""
    rng = np.random.default_rng(0)
    groups = cases.draw_equal_groups(rng, 600, 4)
    views = {
        name: pd.DataFrame(
            10
            + cases.draw_separated_view(rng, groups, width)
            + 8 * (groups[:, None] // 2) / width**0.5
        ).add_prefix(name)
        for name, width in (("a", 40), ("b", 6))
    }
    model = fit_model({name: view[:400] for name, view in views.items()}, cluster_range=(2, 8))
    return model, {name: view[400:] for name, view in views.items()}, groups


def test_clean_groups_are_firm_settled_and_certain(nested):
    model, new, groups = nested
    assert (model.n_clusters_, model.verdict_.strength, model.verdict_.is_settled) == (
        4,
        "firm",
        True,
    )
    assert min(model.stability_.min(), model.predict_proba(new).max(axis=1).mean()) > 0.97
    assert model.cluster_scores_[4] > model.null_scores_[4]
    assert (model.verdict_.reliable_clusters, model.verdict_.firm_level) == ((0, 1, 2, 3), 4)
    assert model.separation_.all() and model.outlier_mask_.mean() < 0.01
    assert accuracy(groups[400:], model.predict(new)) == 1


def test_levels_nest(nested):
    model, _, groups = nested
    levels = model.levels_
    assert list(levels) == list(model.level_stability_) == list(range(2, max(levels) + 1))
    assert max(levels) >= 3 * model.n_clusters_
    assert_array_equal(levels[4], model.labels_)
    assert accuracy(groups[:400] // 2, levels[2]) == 1
    for k in range(2, 8):
        assert len(set(zip(levels[k], levels[k + 1], strict=True))) == k + 1
    assert model.level_stability_[8] < 0.8 < 0.97 < model.level_stability_[4]
    assert model.select_level(8).verdict_.strength == "weak"


def test_scattered_rows_are_flagged_and_form_no_cluster():
    rng = np.random.default_rng(0)
    views, groups, _ = cases.add_outliers(rng, cases.make_topics(rng, 700, 12, 60), 0.15)
    model, is_inlier = fit_model(views), groups >= 0
    assert (model.n_clusters_, accuracy(groups[is_inlier], model.labels_[is_inlier])) == (12, 1)
    assert model.outlier_mask_[~is_inlier].mean() > 0.9
    assert model.outlier_mask_[is_inlier].mean() < 0.02
    assert_array_equal(model.predict_outliers(views), model.outlier_mask_)


def test_minorities_are_found_when_the_number_is_chosen():
    views, groups, _ = cases.make_minorities_with_factor(np.random.default_rng(3), 500)
    assert adjusted_rand_score(groups, fit_model(views).labels_) > 0.97


def test_scores_do_not_depend_on_the_range_and_its_edge_is_named():
    views = make_blobs(spread=0.5, widths=(20, 20))[0]
    wide, narrow = (fit_model(views, recipe=QUICK, cluster_range=ends) for ends in ((2, 6), (3, 4)))
    assert narrow.cluster_scores_ == {k: wide.cluster_scores_[k] for k in (3, 4)}
    assert min(wide.cluster_scores_.values()) > 0
    assert "edge" in str(narrow.verdict_) and "edge" not in str(wide.verdict_)


@pytest.mark.parametrize(
    "change",
    [lambda x: (x - x.mean()) / x.std(), lambda x: x * np.log(2), lambda x: x + 3],
    ids=["z-scores", "other logs", "shifted"],
)
def test_a_cohort_on_another_scale_is_refused_until_it_is_rescaled(nested, change):
    model, new, _ = nested
    other = new | {"a": change(new["a"])}
    with pytest.raises(InputError, match=r"in view 'a'\..*--rescale"):
        model.predict(other)
    assert np.mean(model.predict(other, rescale=True) == model.predict(new)) > 0.95


@pytest.mark.parametrize("factor", [1000, 2.54, 0.01])
def test_a_column_in_other_units_is_refused_by_name(nested, factor):
    model, new, _ = nested
    with pytest.raises(InputError, match="in view 'b', column 'b2'"):
        model.predict(new | {"b": new["b"].assign(b2=factor * new["b"]["b2"])})


def test_one_subtype_one_row_and_a_few_absent_columns_are_labelled(nested):
    model, new, groups = nested
    labels = model.predict(new)
    for rows in (groups[400:] == 1, np.arange(200) == 0):
        assert_array_equal(model.predict({k: view[rows] for k, view in new.items()}), labels[rows])
    assert_array_equal(model.predict(new | {"a": new["a"].iloc[:, 6:]}), labels)


def test_a_group_never_seen_gets_low_confidence(nested):
    model, new, _ = nested
    rng = np.random.default_rng(1)
    unseen = {
        name: 0 * view + 10 + rng.normal(size=view.shape) + rng.choice([-2.5, 2.5], view.shape[1])
        for name, view in new.items()
    }
    assert model.predict_proba(unseen).max(axis=1).mean() < 0.5


def test_a_row_with_only_an_unrelated_category_gets_low_confidence():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        cases.draw_separated_view(rng, cases.draw_equal_groups(rng, 300), 4), columns=list("abcd")
    )
    frame["site"] = rng.choice(["north", "south"], 300)
    frame.loc[:2, list("abcd")] = np.nan
    model = fit_model(frame, 3)
    assert model.confidence_[:3].max() < 0.45 and np.median(model.confidence_) > 0.97


def test_clusters_that_follow_a_missing_view_are_named():
    views, groups = make_blobs(sizes=(100,) * 3, widths=(20, 20))
    views[1][groups == 0] = np.nan
    assert "missing the view" in str(fit_model(views, 3, recipe=QUICK).verdict_)


def test_batches_are_removed_though_they_differ_in_composition(tmp_path):
    rng = np.random.default_rng(0)
    groups = cases.draw_equal_groups(rng, 1200, 4)
    donor = np.where(groups == 3, 0, np.arange(1200) % 3)  # one group is in one donor only
    views = [
        cases.draw_separated_view(rng, groups, w) + rng.normal(0, 2, (3, w))[donor]
        for w in (30, 12)
    ]
    fitted = donor < 2
    fit_model([view[fitted] for view in views], 4, batch=donor[fitted]).save(tmp_path)
    model = DSMVC.load(tmp_path)
    assert accuracy(groups[fitted], model.labels_) > 0.99
    everyone = model.predict(views, batch=donor)
    assert_array_equal(everyone[fitted], model.labels_)
    assert accuracy(groups, everyone) > 0.99
    with pytest.raises(InputError, match="needs the batch of each new row"):
        model.predict(views)


def test_markers_of_a_model_with_batches_match_reordered_rows_by_id():
    rng = np.random.default_rng(0)
    groups, donor = cases.draw_equal_groups(rng, 300), np.arange(300) % 2
    values = cases.draw_separated_view(rng, groups, 12) + rng.normal(size=(2, 12))[donor]
    frame = pd.DataFrame(values, [f"s{row}" for row in range(300)]).add_prefix("f")
    model = fit_model(frame, 3, batch=donor, recipe=QUICK)
    pd.testing.assert_frame_equal(model.markers(frame[::-1]), model.markers(frame), rtol=1e-4)


@pytest.mark.parametrize("seed", [200, 211])
def test_groups_in_one_view_are_found_when_every_joint_embedding_hides_them(seed):
    rng = np.random.default_rng(seed)
    views, groups, _ = cases.make_nuisance_views(rng, rng.choice([400, 600, 1500]))
    assert adjusted_rand_score(groups, DSMVC(3, random_state=seed).fit_predict(views)) > 0.95
