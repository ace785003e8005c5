import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from dsmvc_jax.data.modalities import select_views
from dsmvc_jax.data.schema import Schema
from dsmvc_jax.errors import InputError

anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
pytestmark = pytest.mark.filterwarnings("ignore")
A, B = np.random.default_rng(0).normal(size=(2, 6, 3))
IDS = list("uvwxyz")


def make_anndata():
    data = anndata.AnnData(A, pd.DataFrame(index=IDS), pd.DataFrame(index=list("abc")))
    data.raw = data
    data = data[:, :2].copy()
    data.layers["counts"] = sparse.csr_matrix(B[:, :2])
    data.obsm["protein"] = pd.DataFrame(B, IDS, list("pqr"))
    return data


def test_matrices_are_picked_by_name():
    assert list(select_views(make_anndata())) == ["X"]
    views = select_views(make_anndata(), ["counts", "raw", "obsm/protein"])
    assert list(views) == ["counts", "raw", "protein"]
    assert_array_equal(views["counts"].values.toarray(), B[:, :2])
    assert (views["counts"].columns, views["raw"].columns) == (("a", "b"), ("a", "b", "c"))
    assert_array_equal(views["protein"], B)
    with pytest.raises(InputError, match="no 'count'; it has 'X', 'raw', 'counts', 'protein'"):
        select_views(make_anndata(), "count")


def test_modalities_come_in_the_order_of_the_whole():
    adt = anndata.AnnData(B[:1:-1], pd.DataFrame(index=IDS[:1:-1]))
    data = mudata.MuData({"rna": make_anndata(), "adt": adt})
    views = select_views(data, ["rna/counts", "adt"])
    assert list(views) == list(select_views(data)) == ["rna", "adt"]
    expected = pd.DataFrame(B, IDS)[2:].reindex(data.obs_names)
    assert_array_equal(views["adt"].values, expected)
    assert list(select_views(data, ["rna", "rna/raw"])) == ["rna", "rna_raw"]


def make_typed_anndata(column="feature_types", types=("GEX", "ADT", "Multiplexing Capture")):
    return anndata.AnnData(A, pd.DataFrame(index=IDS), pd.DataFrame({column: types}, list("abc")))


def test_feature_types_are_views_for_the_estimator():
    with pytest.warns(UserWarning, match="Left out.*'multiplexing_capture'"):
        views = Schema.learn(make_typed_anndata())
    assert (views.schema.names, list(views.index)) == (("rna", "adt"), IDS)
    assert_array_equal(np.hstack(views.schema.encode(make_typed_anndata()).matrices), A[:, :2])


@pytest.mark.parametrize("name", ["view0", "rna"])
def test_a_matrix_that_was_fitted_whole_is_not_split(name):
    schema = Schema.learn({name: make_typed_anndata()}).schema
    assert_array_equal(schema.encode(make_typed_anndata()).matrices, [A])


def test_gene_biotypes_are_not_feature_types():
    data = make_typed_anndata("feature_type", ["protein_coding", "lncRNA", "lncRNA"])
    assert list(select_views(data)) == ["X"]


def test_an_absent_sparse_row_is_absent_in_every_feature_type():
    counts = np.array([[1, 2, 3], [np.nan, 0, 0], [4, 0, 0]])
    var = pd.DataFrame({"feature_types": ["Gene Expression"] * 2 + ["Antibody Capture"]})
    data = Schema.learn(anndata.AnnData(sparse.csr_matrix(counts[[0, 2]]), var=var))
    with pytest.raises(InputError, match="has no value in any view"):
        data.schema.encode(anndata.AnnData(sparse.csr_matrix(counts), var=var))
