"""The saved keys change only with the format version, and format 3 opens in every later release."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dsmvc_jax import DSMVC
from dsmvc_jax.recipes import Recipe
from dsmvc_jax.runtime import storage
from dsmvc_jax.serialization.checkpoint_migrations import FORMAT_VERSION, migrate_checkpoint
from tests.saved import current_format
from tests.saved.current_format import CHECKPOINT_NAME, MODEL_NAME

HERE = Path(__file__).parent
FIXTURES = {"model": MODEL_NAME, "checkpoint": CHECKPOINT_NAME}
ADVICE = (
    "The saved keys have changed. If this format has been released, raise FORMAT_VERSION and add "
    "a migration. Then run `python -m tests.saved.current_format`."
)

pytestmark = pytest.mark.filterwarnings("ignore:The data has no clear groups")


def list_keys(tree, prefix=""):
    """The paths in nested dictionaries and lists, with `*` for an index or a number of clusters."""
    if not isinstance(tree, dict | list):
        return set()
    keys = set()
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        path = f"{prefix}/{'*' if str(key).isdecimal() else key}"
        keys |= list_keys(value, path) | (set() if path.endswith("*") else {path})
    return keys


def read_keys(directory, kind):
    _, description, arrays = storage.read(directory, kind, newest_version=10**9)
    return list_keys({"description": description, "arrays": arrays})


@pytest.mark.parametrize(("kind", "key"), [("model", "recipe"), ("checkpoint", "settings")])
def test_the_recipes_fields_change_only_with_the_format_version(kind, key):
    index = json.loads((HERE / FIXTURES[kind] / f"{kind}.json").read_text(encoding="utf-8"))
    assert index[kind][key].keys() == dataclasses.asdict(Recipe()).keys(), ADVICE


@pytest.mark.usefixtures("skip_xla_optimizations")
def test_the_saved_keys_change_only_with_the_format_version(tmp_path):
    current_format.write_fixtures(tmp_path)
    for kind, name in FIXTURES.items():
        assert read_keys(tmp_path / name, kind) == read_keys(HERE / name, kind), ADVICE


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_an_edited_model_of_format_3_predicts_as_it_did(is_saved_again, tmp_path):
    model = DSMVC.load(HERE / "edited_model_format_3")
    expected = np.load(HERE / "edited_model_format_3/expected.npz")
    if is_saved_again:
        model.save(tmp_path)
        model = DSMVC.load(tmp_path)
    assert_array_equal(model.labels_, expected["labels"])
    assert_array_equal(model.cluster_names_, expected["names"])
    assert len(model.edits_) == 2 and len(expected["rows"]) >= 10
    for name, values in current_format.predict_rows(model, expected["rows"]).items():
        assert_allclose(values, expected[name], rtol=0, atol=1e-3, err_msg=name)


def test_a_checkpoint_of_format_3_continues(tmp_path):
    directory = shutil.copytree(HERE / "checkpoint_format_3", tmp_path / "checkpoint")
    saved = migrate_checkpoint(storage.read(directory, "checkpoint", FORMAT_VERSION))
    model = current_format.fit_model(Recipe(**saved.description["settings"]), directory)
    assert_array_equal(model.loss_history_["kl"][:50], saved.arrays["history"][0, :50, 1])
    assert not directory.exists()  # so nothing was archived
