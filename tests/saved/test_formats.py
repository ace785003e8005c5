"""What a release has saved opens in every later one."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dsmvc_jax import DSMVC
from dsmvc_jax.errors import InputError
from dsmvc_jax.metrics import accuracy
from dsmvc_jax.recipes import PAPER
from dsmvc_jax.runtime import storage
from tests.saved import fixtures
from tests.saved.fixtures import (
    FITTED_ROWS,
    GROUPS,
    NEW_ROWS,
    TINY,
    VIEWS,
)
from tests.test_cli import run_cli

HERE = Path(__file__).parent
MODELS = {
    "mixed_model_format_1": fixtures.make_mixed_views,
    "paper_model_format_1": fixtures.make_overlapping_views,
}


def test_a_model_of_format_1_gives_its_saved_answers():
    model = DSMVC.load(HERE / "model_format_1")
    assert accuracy(GROUPS, model.labels_) == 1
    assert_allclose(model.transform(VIEWS), model.embedding_, atol=1e-4)
    assert_allclose(model.predict_proba(VIEWS).max(axis=1), model.confidence_, atol=1e-4)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_released_models_answer_as_they_did(name, saved_again, tmp_path):
    model, make_views = DSMVC.load(HERE / name), MODELS[name]
    if saved_again:
        model.save(tmp_path)
        model = DSMVC.load(tmp_path)
    expected = np.load(HERE / name / "expected.npz")
    assert_array_equal(model.labels_, expected["fitted_probabilities"].argmax(axis=1))
    assert_allclose(model.view_weights_, expected["view_weights"], rtol=1e-5)
    for subset, rows in {"fitted": FITTED_ROWS, "new": NEW_ROWS}.items():
        views = make_views(rows)
        assert_allclose(model.predict_proba(views), expected[f"{subset}_probabilities"], atol=1e-4)
        assert_allclose(model.transform(views), expected[f"{subset}_embedding"], atol=1e-4)
    imputed = model.impute(views)["dense"] if "dense" in model.view_names_ else None
    if imputed is None:
        imputed = model.impute([None, views[1]])[0]
    assert_allclose(imputed, expected["imputed"], atol=1e-3)


def test_a_model_saved_with_bfloat16_opens_in_float32(tmp_path):
    directory = shutil.copytree(HERE / "model_format_1", tmp_path / "model")
    text = (directory / "model.json").read_text()
    (directory / "model.json").write_text(text.replace('"bfloat16": false', '"bfloat16": true'))
    model = DSMVC.load(directory)
    assert_array_equal(model.predict(VIEWS), model.labels_)


def test_a_released_result_directory_predicts_as_it_did(tmp_path):
    run, out = HERE / "run_format_1", tmp_path / "new.csv"
    run_cli("predict", run, run / "new_table.csv", run / "new_genes.tsv", f"--out={out}")
    expected = pd.read_csv(run / "predictions.csv").assign(is_outlier=np.nan)
    pd.testing.assert_frame_equal(pd.read_csv(out), expected, atol=1e-4)


def test_a_released_model_says_to_refit_for_what_it_never_held():
    model = DSMVC.load(HERE / "mixed_model_format_1")
    assert list(model.loss_history_)[-1] == "contrast"
    with pytest.raises(AttributeError, match="Refit"):
        _ = model.stability_
    with pytest.raises(InputError, match="Refit"):
        model.predict(fixtures.make_mixed_views(FITTED_ROWS), rescale=True)


@pytest.mark.usefixtures("skip_xla_optimizations")
def test_a_paper_checkpoint_of_format_1_continues_under_its_saved_settings(tmp_path):
    directory = shutil.copytree(HERE / "paper_checkpoint_format_1", tmp_path / "checkpoint")
    history = storage.read(directory, "checkpoint", 1).arrays["history"]
    recipe = dataclasses.replace(PAPER, **TINY, learning_rate=3e-3)
    model = DSMVC(3, recipe=recipe, random_state=0, checkpoint_dir=directory)
    model.fit(fixtures.make_overlapping_views(FITTED_ROWS))
    assert_array_equal(model.loss_history_["kl"][:150], history[0, :150, 1])
    assert not model.fitted_.recipe.gelu


@pytest.mark.parametrize("name", ["checkpoint_format_1", "checkpoint_format_2"])
def test_a_checkpoint_whose_preprocessing_is_gone_is_archived_untouched(name, tmp_path):
    def read_files(directory):
        return {
            p.relative_to(directory): p.read_bytes() for p in directory.rglob("*") if p.is_file()
        }

    directory = shutil.copytree(HERE / name, tmp_path / "checkpoint")
    with pytest.warns(UserWarning, match="no longer has.*starts afresh"):
        model = DSMVC(2, random_state=0, checkpoint_dir=directory).fit(VIEWS)
    (archive,) = directory.iterdir()
    assert read_files(archive) == read_files(HERE / name)
    assert accuracy(GROUPS, model.labels_) == 1


def test_a_model_of_format_2_answers_as_it_did():
    model = DSMVC.load(HERE / "mixed_model_format_2")
    expected = np.load(HERE / "mixed_model_format_2/expected.npz")
    views, batch = fixtures.make_mixed_views(NEW_ROWS), NEW_ROWS % 2
    assert_array_equal(model.stability_, expected["stability"])
    assert_allclose(model.predict_proba(views, batch=batch), expected["probabilities"], atol=1e-4)
    assert_allclose(model.transform(views, batch=batch), expected["embedding"], atol=1e-4)


FORMAT_2_MODELS = {
    "counts": fixtures.make_count_views,
    "paper": fixtures.make_count_views,
    "batch": fixtures.make_batched_views,
}


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("kind", FORMAT_2_MODELS)
def test_models_of_format_2_open_whole_and_predict_as_they_did(kind, is_saved_again, tmp_path):
    directory = HERE / f"{kind}_model_format_2"
    model, expected = DSMVC.load(directory), np.load(directory / "expected.npz")
    if is_saved_again:
        model.save(tmp_path)
        model = DSMVC.load(tmp_path)
    else:
        assert_array_equal(model.embedding_, expected["embedding"])
    assert_array_equal(model.labels_, expected["labels"])
    assert_array_equal(model.stability_, expected["stability"])
    assert_array_equal(list(model.levels_.values()), expected["levels"])
    assert_allclose(model.view_weights_, expected["view_weights"], rtol=1e-5)

    views = FORMAT_2_MODELS[kind](NEW_ROWS)
    options = {"batch": NEW_ROWS % 2} if kind == "batch" else {}
    assert_array_equal(model.predict(views, **options), expected["new_labels"])
    assert_allclose(model.predict_proba(views, **options), expected["new_probabilities"], atol=1e-3)
    assert_allclose(model.transform(views, **options), expected["new_embedding"], atol=1e-3)
    if kind == "batch":
        imputed = model.impute([None, views[1]], **options)[0]
        unseen = np.where(NEW_ROWS % 2, "new", "0")
        assert_array_equal(model.predict(views, batch=unseen), expected["unseen_batch_labels"])
    else:
        imputed = model.impute({name: views[name] for name in ("genes", "sizes")})["antibodies"]
    assert_allclose(imputed, expected["imputed"], rtol=1e-3, atol=1e-3)


def test_a_run_of_format_2_reads_new_files_as_it_did(tmp_path):
    run, out = HERE / "run_format_2", tmp_path / "new.csv"
    run_cli("predict", run, run / "new_table.csv", run / "new_antibodies.tsv", f"--out={out}")
    expected = pd.read_csv(run / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(out)[expected.columns], expected, atol=1e-3)


@pytest.mark.usefixtures("skip_xla_optimizations")
def test_a_paper_checkpoint_of_format_2_continues(tmp_path):
    directory = shutil.copytree(HERE / "paper_checkpoint_format_2", tmp_path / "checkpoint")
    history = storage.read(directory, "checkpoint", 2).arrays["history"]
    recipe = dataclasses.replace(PAPER, **TINY, learning_rate=3e-3)
    model = DSMVC(3, recipe=recipe, random_state=0, checkpoint_dir=directory)
    model.fit(fixtures.make_overlapping_views(FITTED_ROWS))
    assert_array_equal(model.loss_history_["kl"][:150], history[0, :150, 1])
    assert not directory.exists()  # so nothing was archived
