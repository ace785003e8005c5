import contextlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dsmvc_jax import DSMVC, tl
from dsmvc_jax.errors import InputError
from dsmvc_jax.metrics import accuracy
from tests.planted import make_blobs
from tests.test_cli import assert_cli_error, run_cli

anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

(RNA, PROTEIN), GROUPS = make_blobs(sizes=(125,) * 4, widths=(20, 20))
IDS = np.array([f"cell{n}" for n in np.random.default_rng(0).permutation(500)], object)
VIEW_OPTIONS = {"views": ["rna/good", "adt"], "mask_var": {"rna": "highly_variable", "adt": "kept"}}


def make_modality(values, prefix, rows=slice(None), **slots):
    var = pd.DataFrame(index=[f"{prefix}{index}" for index in range(values.shape[1])])
    return anndata.AnnData(values[rows], pd.DataFrame(index=IDS[rows]), var, **slots)


def make_cells():
    """X is noise, as are the features outside the mask; and `adt` lacks cells, in another order."""
    noise = np.random.default_rng(1).normal(size=(500, 30))
    rna = make_modality(noise, "g", layers={"good": np.hstack([RNA, 50 * noise[:, :10]])})
    rna.var["highly_variable"] = np.arange(30) < 20
    adt = make_modality(sparse.csr_matrix(PROTEIN), "p", slice(450, None, -1))
    adt.var["kept"] = np.arange(20) > 0
    return mudata.MuData({"rna": rna, "adt": adt})


@pytest.fixture(scope="module")
def fitted():
    data = make_cells()
    return data, tl.dsmvc(data, 4, **VIEW_OPTIONS, key_added="k", random_state=0)


def test_layers_and_masks_give_results_that_scanpy_finds(fitted, tmp_path):
    data, model = fitted
    assert [len(names) for names in model.schema_.feature_names] == [20, 19]
    assert (model.view_labels_[:, 1] < 0).sum() == 49 and data["rna"].shape == (500, 30)
    data.write(tmp_path / "cells.h5mu")
    data = mudata.read_h5mu(tmp_path / "cells.h5mu")
    assert list(data.obs.k.cat.categories) == ["0", "1", "2", "3"]
    assert accuracy(GROUPS, data.obs.k[IDS]) == 1 and len(data.uns["k_colors"]) == 4
    np.testing.assert_array_equal(data.obs.k_confidence, model.confidence_)
    np.testing.assert_array_equal(data.obsm["X_k"], model.embedding_)
    np.testing.assert_array_equal(data.obs.k_is_outlier, model.outlier_mask_)
    assert data.uns["k"]["params"]["random_state"] == 0


def test_each_modality_gets_the_columns_and_scanpy_ranks_genes(fitted):
    data, _ = fitted
    scanpy = pytest.importorskip("scanpy")
    for name, modality in data.mod.items():
        for column in ("k", "k_confidence", "k_is_outlier"):
            assert modality.obs[column].equals(data.obs[column][modality.obs_names]), name
        assert list(modality.uns["k_colors"]) == list(data.uns["k_colors"])
    scanpy.tl.rank_genes_groups(data["rna"], "k")
    assert data["rna"].uns["rank_genes_groups"]["names"].dtype.names == ("0", "1", "2", "3")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_batches_that_reuse_barcodes_get_their_own_labels(fitted):
    _, model = fitted
    batches = {name: make_modality(RNA, "g", slice(250)) for name in ("a", "b")}
    data = mudata.MuData(batches, axis=1)
    tl.store_results(data, model, rows=np.arange(500))
    labels = pd.concat([data[name].obs.dsmvc.astype(int) for name in batches])
    np.testing.assert_array_equal(labels, model.labels_)


def test_an_edited_model_is_stored_by_id_and_replaces_earlier_names(fitted):
    data, model = fitted
    subset = data["rna"][::-2].copy()
    tl.store_results(subset, model.merge_clusters([0, 1]).rename_clusters({0: "T"}), "k")
    expected = data.obs.k[subset.obs_names].map({"0": "T", "1": "T", "2": "1", "3": "2"})
    assert subset.obs.k_name.tolist() == expected.tolist()
    assert subset.uns["k"]["cluster_names"] == ["T", "1", "2"]
    tl.store_results(subset, model, "k")
    assert "k_name" not in subset.obs and "k_name_colors" not in subset.uns
    subset.obs_names = "other " + subset.obs_names
    with pytest.raises(InputError, match="do not match"):
        tl.store_results(subset, model)


def test_restrict_to_divides_some_categories_and_known_labels_name_the_parts(tmp_path):
    data = make_cells()
    data.obs["coarse"] = pd.Series(np.array(["b", "b", "a", "c"])[GROUPS], IDS)
    known = pd.Series(np.array(["T", "B", "NK", "mono"])[GROUPS], IDS)
    data["rna"].obs["type"] = known.groupby(known).head(3)
    options = {"restrict_to": ("coarse", ["b"]), "known_labels": "type", "random_state": 0}
    model = tl.dsmvc(data, 2, **VIEW_OPTIONS, **options)
    data.write(tmp_path / "cells.h5mu")
    obs = mudata.read_h5mu(tmp_path / "cells.h5mu").obs.loc[IDS]
    assert len(model.labels_) == 250 and "dsmvc" not in obs
    assert list(obs.dsmvc_R.cat.categories) == ["a", "b,0", "b,1", "c"]
    assert accuracy(GROUPS, obs.dsmvc_R) == 1
    assert obs.dsmvc_R_name.dropna().to_dict() == known[GROUPS < 2].to_dict()
    assert obs.dsmvc_R_confidence.isna().tolist() == list(GROUPS >= 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"views": "rna/counts"}, "has no 'rna/counts'"),
        ({"mask_var": "variable"}, "no view's var has that column"),
        ({"mask_var": {"atac": "kept"}}, "mask_var names 'atac'"),
        ({"mask_var": {"rna": "kept"}}, "True or False for each of its 30"),
        ({"mask_var": {"rna": np.ones(3, bool)}}, "True or False"),
        ({"mask_var": np.ones(30, bool)}, "a dict by view"),
        ({"batch": "donor"}, "batch is 'donor'"),
        ({"known_labels": "type"}, "known_labels is 'type'"),
        ({"restrict_to": "site"}, "use a pair"),
        ({"restrict_to": ("site", ["east"])}, "has 'west'"),
        ({"resolution": 0}, "resolution"),
    ],
)
def test_a_mistake_changes_nothing(options, message):
    data = make_cells()
    data.obs["site"] = "west"
    with pytest.raises(InputError, match=message):
        tl.dsmvc(data, **options)
    assert "dsmvc" not in data.obs and not data.uns
    with pytest.raises(InputError, match="AnnData or MuData"):
        tl.dsmvc([RNA])


def test_write_saves_a_copy_whose_rows_match(tmp_path):
    with contextlib.chdir(tmp_path):
        data = make_modality(RNA, "g", slice(450, None, -1), uns={"mine": 1})
        data.layers["other"] = data.X + 1
        data.write("rna.h5ad")
        pd.DataFrame(PROTEIN, pd.Index(IDS, name="id")).add_prefix("p").to_csv("protein.csv")
        before, fit = (
            Path("rna.h5ad").read_bytes(),
            ["fit", "protein.csv", "rna.h5ad", "--clusters=4"],
        )
        assert "is an input" in assert_cli_error(*fit, "--write=rna.h5ad", "--overwrite")
        assert "exactly one input" in assert_cli_error(*fit, "--write=new.h5mu")
        run_cli(*fit, "--write=new/rna.h5ad")
        assert "new/rna.h5ad exists" in assert_cli_error(
            *fit, "--write=new/rna.h5ad", "--out=other"
        )
        copy, model = anndata.read_h5ad("new/rna.h5ad"), DSMVC.load("run/model")
        assert Path("rna.h5ad").read_bytes() == before
    assert copy.obs.dsmvc.astype(int).tolist() == model.labels_[450::-1].tolist()
    embedding = model.transform([PROTEIN, RNA * np.where(np.arange(500) > 450, np.nan, 1)[:, None]])
    np.testing.assert_allclose(copy.obsm["X_dsmvc"], embedding[450::-1], atol=1e-4)
    assert copy.uns["mine"] == 1 and np.array_equal(copy.layers["other"], data.layers["other"])
