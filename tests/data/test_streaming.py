"""Views on disk give the answers of views in memory, and are never whole in memory."""

import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from dsmvc_jax import DSMVC
from dsmvc_jax.data import limits, streaming
from dsmvc_jax.data.sample import draw_sample
from dsmvc_jax.data.schema import Schema
from dsmvc_jax.data.streaming import LazyMatrix, as_dense, as_matrix
from dsmvc_jax.data.views import take_rows
from dsmvc_jax.errors import InputError
from dsmvc_jax.io import read_views
from dsmvc_jax.metrics import accuracy
from dsmvc_jax.recipes import PAPER
from tests.planted import QUICK, make_blobs

VIEWS, _ = make_blobs(spread=0.5)
IDS = np.array([f"cell{n}" for n in range(600)])
pytestmark = pytest.mark.filterwarnings("ignore")  # AnnData and MuData announce much
STORES = [np.asarray, sparse.csr_matrix, sparse.csc_matrix]


@pytest.fixture
def all_is_large(monkeypatch):
    monkeypatch.setattr(limits, "STREAMED_BYTES", 0)
    monkeypatch.setattr(streaming, "LARGE_CELLS", 0)
    monkeypatch.setattr(streaming, "_MAX_CHUNK_ROWS", 0)


def make_anndata(values, ids=IDS):
    anndata = pytest.importorskip("anndata")
    with pd.option_context("future.infer_string", False):
        return anndata.AnnData(values, obs=pd.DataFrame(index=ids))


def write(data, path, **options):
    with pd.option_context("future.infer_string", False):
        data.write(path, **options)


@given(st.lists(st.integers(-1, 599), max_size=700), st.booleans())
def test_any_rows_of_a_file_are_those_of_the_matrix(rows, is_compressed):
    rows = np.array(rows, int)
    with h5py.File("in memory", "w", driver="core", backing_store=False) as file:
        stored = file.create_dataset("x", data=VIEWS[0], compression=int(is_compressed) or None)
        selected = take_rows(as_matrix(stored), rows)
        assert_array_equal(selected[:], np.where(rows[:, None] < 0, np.nan, VIEWS[0][rows]))


@pytest.mark.parametrize("store", STORES)
def test_files_joined_on_disk_give_the_model_of_files_in_memory(store, tmp_path, request):
    order = np.random.default_rng(0).permutation(600)[:500]
    gapped = VIEWS[1].copy()
    gapped[order[3], 4] = np.nan
    paths = [tmp_path / f"{name}.h5ad" for name in "abc"]
    write(make_anndata(store(VIEWS[0])), paths[0], compression="gzip")
    write(make_anndata(store(gapped[order]), IDS[order]), paths[1])
    write(make_anndata(store((10 * VIEWS[2]).astype(np.int16))), paths[2])
    whole = read_views(paths).views
    expected = DSMVC(4, recipe=QUICK, random_state=0).fit(whole)
    matrices = expected.schema_.encode(whole).matrices

    request.getfixturevalue("all_is_large")
    views = read_views(paths).views
    assert isinstance(views["b"].values, LazyMatrix)
    model = DSMVC(4, recipe=QUICK, random_state=0).fit(views)
    for streamed, matrix in zip(model.schema_.encode(views).matrices, matrices, strict=True):
        for rows in (slice(None), order[:40], order[:0]):
            assert_array_equal(as_dense(streamed[rows]), as_dense(matrix[rows]))
    assert_allclose(expected.transform(views), expected.embedding_, atol=1e-4)
    assert accuracy(model.labels_, expected.labels_) > 0.99
    assert model.missing_cells_.tolist() == [0, 1, 0]
    assert np.isfinite(model.impute(views)["b"]).all(axis=None)


def test_mudata_and_backed_objects_stay_on_disk(all_is_large, tmp_path):
    mudata, anndata = pytest.importorskip("mudata"), pytest.importorskip("anndata")
    modalities = {"z": make_anndata(sparse.csr_matrix(VIEWS[0])), "a": make_anndata(VIEWS[1])}
    with pd.option_context("future.infer_string", False):
        mudata.MuData(modalities).write(tmp_path / "both.h5mu")
    write(modalities["z"], tmp_path / "z.h5ad")
    views = read_views([tmp_path / "both.h5mu"]).views
    assert list(views) == ["z", "a"]
    backed = anndata.read_h5ad(tmp_path / "z.h5ad", backed="r")
    for input_views in (views, [backed]):
        matrices = Schema.learn(input_views).matrices
        for matrix, values in zip(matrices, VIEWS, strict=False):
            assert isinstance(matrix, LazyMatrix)
            assert_array_equal(as_dense(matrix[:]), values)


def test_a_mapped_file_is_checked_and_sampled_in_a_fraction_of_its_size(all_is_large, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((200_000, 300), np.uint8))
    tracemalloc.start()
    views = read_views([tmp_path / "x.npy"]).views
    data = Schema.learn(views)
    (sample,) = draw_sample(data.matrices, data.present, PAPER, 4).views
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sample.shape == (PAPER.max_rows, 300)
    assert peak < 200_000 * 300  # a quarter of the matrix as floats


def test_a_bad_cell_in_a_later_span_is_named(all_is_large):
    values = VIEWS[0].copy()
    values[555, 7] = np.inf
    with pytest.raises(InputError, match=r"row 555 .*column '7' is infinite"):
        Schema.learn(values, lambda n_rows: np.arange(30, n_rows))


def test_a_damaged_chunk_names_its_file(all_is_large, tmp_path):
    write(make_anndata(VIEWS[0]), path := tmp_path / "x.h5ad", compression="gzip")
    with h5py.File(path, "r+") as file:
        file["X"].id.write_direct_chunk((file["X"].chunks[0], 0), b"not gzip")
    with pytest.raises(InputError, match=r"Cannot read .*x\.h5ad"):
        DSMVC(4).fit(read_views([path]).views)


def test_sizes_past_the_limits_are_refused_without_reading(tmp_path):
    write(make_anndata(VIEWS[0]), path := tmp_path / "x.h5ad")
    with h5py.File(path, "r+") as file:
        file.create_dataset("huge", (10**7, 10**6), "f4", chunks=(100, 100))
    with pytest.raises(InputError, match="over 4,096 GiB, the limit"):
        read_views([path])
    with pytest.raises(InputError, match="300,000,000 rows; the limit is 200,000,000"):
        DSMVC(4).fit(np.broadcast_to(np.float32(1), (300_000_000, 2)))
