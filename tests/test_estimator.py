"""The scikit-learn contract, and saving."""

import copy
import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from dsmvc_jax import DSMVC
from dsmvc_jax.errors import InputError
from dsmvc_jax.metrics import accuracy
from dsmvc_jax.model.inference import infer_block
from dsmvc_jax.serialization import checkpoint
from dsmvc_jax.training.step import get_jitted_train_chunk
from tests.planted import QUICK, SMALL, make_blobs

# Groups that overlap, so that the graphs and every step have a say in the labels.
ALL_VIEWS, ALL_GROUPS = make_blobs(sizes=(175,) * 4, spread=0.33)
VIEWS, GROUPS = [view[:600] for view in ALL_VIEWS], ALL_GROUPS[:600]
NEW_VIEWS = [view[600:] for view in ALL_VIEWS]


@pytest.fixture(scope="module")
def model():
    return DSMVC(4, random_state=0).fit(VIEWS)


def test_outputs_agree_with_each_other(model):
    probabilities = model.predict_proba(VIEWS)
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    assert_array_equal(model.predict(VIEWS), model.labels_)
    assert_array_equal(probabilities.max(axis=1), model.confidence_)
    assert_array_equal(model.transform(VIEWS), model.embedding_)
    assert model.embedding_.shape == (600, 32)
    assert_allclose(model.view_weights_.sum(), 1, rtol=1e-5)
    assert (model.n_clusters_, model.cluster_scores_) == (4, {})


def test_fitted_and_new_rows_are_clustered_well_and_confidence_ranks_them(model):
    k_means = KMeans(4, n_init=10, random_state=0).fit(np.hstack(VIEWS))
    baseline = accuracy(ALL_GROUPS, k_means.predict(np.hstack(ALL_VIEWS)))  # the ideal model here
    assert accuracy(ALL_GROUPS, model.predict(ALL_VIEWS)) > baseline - 0.08
    unsure, sure = np.split(model.confidence_.argsort(), [60])
    scores = [accuracy(GROUPS[rows], model.labels_[rows]) for rows in (unsure, sure)]
    assert scores[0] < scores[1] - 0.1


def test_a_seed_repeats_whatever_the_labels_and_changes_nothing_else(model):
    views = copy.deepcopy(VIEWS)
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    pipeline = make_pipeline(FunctionTransformer(list), clone(model))
    assert_array_equal(pipeline.fit_predict(views, GROUPS[::-1]), model.labels_)
    assert_array_equal(pipeline[-1].embedding_, model.embedding_)
    assert_array_equal(pipeline.predict(NEW_VIEWS), model.predict(NEW_VIEWS))
    assert_array_equal(views, VIEWS)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_any_kind_of_matrix_gives_the_same_answers(model):
    given = [jnp.asarray(VIEWS[0]), sparse.coo_matrix(VIEWS[1]), pd.DataFrame(VIEWS[2])]
    assert_allclose(model.predict_proba(given), model.predict_proba(VIEWS), atol=1e-4)


def test_batches_of_any_size_share_one_compiled_program(model):
    model.predict(NEW_VIEWS)
    n_compiled = infer_block._cache_size()
    for size in (1, 7, 513, 700):
        assert len(model.predict([view[:size] for view in ALL_VIEWS])) == size
    assert infer_block._cache_size() == n_compiled


def test_another_data_set_compiles_nothing(model):
    train_chunk = get_jitted_train_chunk(model.fitted_.network, model.fitted_.recipe.batch_size)
    n_compiled = train_chunk._cache_size(), infer_block._cache_size()
    DSMVC(recipe=QUICK, random_state=0).fit(make_blobs(sizes=(30, 40, 25), widths=(7, 90, 2))[0])
    assert (train_chunk._cache_size(), infer_block._cache_size()) == n_compiled


def test_feature_names_and_frames_out(model):
    framed = copy.copy(model).set_output(transform="pandas").transform(NEW_VIEWS)
    assert list(framed.columns) == list(model.get_feature_names_out())
    assert (model.n_features_in_, framed.columns[0]) == (60, "dsmvc0")


@pytest.mark.parametrize(
    ("views", "fold_count"),
    [
        (make_blobs(widths=(20,) * 4)[0], 4),
        (make_blobs(widths=(20, 20, 20, 9, 9, 9))[0], 2),
        ([pd.DataFrame(x).add_prefix(p) for x, p in zip(VIEWS * 2, "abcdef", strict=True)], 2),
    ],
    ids=["fewer views", "other widths", "other column names"],
)
def test_cross_validating_a_list_of_views_as_rows_is_an_error(views, fold_count):
    """scikit-learn fits on some of the views, and predicts from the others."""
    with pytest.raises(InputError, match=r"[Vv]iew"):
        cross_val_predict(DSMVC(4, recipe=QUICK, random_state=0), views, cv=fold_count)


def test_clone_set_params_and_pickle(model):
    fresh = clone(model).set_params(n_clusters=3)
    assert fresh.get_params() == model.get_params() | {"n_clusters": 3}
    with pytest.raises(NotFittedError):
        fresh.predict(VIEWS)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(VIEWS), model.labels_)


def test_a_loaded_model_is_whole(model, tmp_path):
    model.save(tmp_path, include_embedding=True)
    loaded = DSMVC.load(tmp_path)
    assert loaded.get_params() == model.get_params()
    assert loaded.schema_ == model.schema_
    assert vars(loaded).keys() == vars(model).keys()
    for name in dir(model):
        if name.endswith("_") and name[0] != "_" and name not in ("fitted_", "schema_"):
            jax.tree.map(assert_array_equal, getattr(loaded, name), getattr(model, name))
    assert_array_equal(loaded.predict_proba(NEW_VIEWS), model.predict_proba(NEW_VIEWS))


def test_a_saved_model_holds_no_coordinates_of_its_rows_by_default(model, tmp_path):
    model.save(tmp_path)
    loaded = DSMVC.load(tmp_path)
    with pytest.raises(AttributeError, match="include_embedding"):
        _ = loaded.embedding_
    assert not np.size(loaded.sample_.coordinates) or not np.any(loaded.sample_.coordinates)
    assert_array_equal(loaded.transform(VIEWS), model.embedding_)


ELSEWHERE = """
import sys, numpy as np
from dsmvc_jax import DSMVC
from tests.test_estimator import NEW_VIEWS, VIEWS
model = DSMVC.load(sys.argv[1])
alone = [model.predict([view[[row]] for view in NEW_VIEWS])[0] for row in range(100)]
refitted = DSMVC(4, random_state=0).fit_predict(VIEWS)
np.savez(sys.argv[2], model.predict(VIEWS), model.predict(NEW_VIEWS), alone, refitted)
"""


def test_another_process_gives_the_same_labels(model, tmp_path):
    model.save(tmp_path / "model")
    out = tmp_path / "out.npz"
    subprocess.run([sys.executable, "-c", ELSEWHERE, tmp_path / "model", out], check=True)
    fitted, together, alone, refitted = np.load(out).values()
    assert_array_equal([fitted, refitted], [model.labels_] * 2)
    assert_array_equal([together, alone], [model.predict(NEW_VIEWS)] * 2)


def test_a_fit_without_a_seed_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
    unseeded = DSMVC(4, recipe=QUICK, checkpoint_dir=tmp_path / "Study [2026]")
    first = clone(unseeded).fit(VIEWS, keep_checkpoint=True)
    assert_array_equal(unseeded.fit(VIEWS).embedding_, first.embedding_)
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_folder_that_cannot_be_written_is_refused_before_the_fit(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write in"):
        DSMVC(4, checkpoint_dir=tmp_path / "file/checkpoint").fit(VIEWS)


def test_the_paper_recipe_predicts_and_imputes_too():
    views, groups = make_blobs()
    model = DSMVC(4, recipe=SMALL, random_state=0).fit(views)
    assert accuracy(groups, model.predict([None, *views[1:]])) == 1
    assert np.mean((model.impute([None, *views[1:]])[0] - views[0]) ** 2) < 0.4 * views[0].var()


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_clusters": 0},
        {"n_clusters": 2.5},
        {"recipe": "best"},
        {"random_state": -1},
        {"cluster_range": (5, 2)},
        {"view_weights": [1, 1]},
        {"view_weights": [0, 0, 0]},
        {"view_weights": [1, -1, 1]},
        {"view_weights": {"rna": 1}},
        {"view_types": {"rna": "counts"}},
        {"view_types": ["counts", "words", None]},
        {"view_types": "counts"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_refused_by_name(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        DSMVC(**parameters).fit(VIEWS)


def test_importing_changes_no_setting_and_creates_no_array():
    code = """
import jax
before = dict(jax.config.values)
from dsmvc_jax import DSMVC
print({name: jax.config.values[name] for name in before} == before, jax.live_arrays())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "True []\n"
