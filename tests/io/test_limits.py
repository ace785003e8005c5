"""Input over a limit is refused before it is loaded, and input under it takes little memory."""

import gzip
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from dsmvc_jax.data import limits
from dsmvc_jax.io import files, read_views
from tests.io.helpers import RNA, assert_frames, get_error_message


@contextmanager
def assert_peak_memory(n_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < n_bytes
    finally:
        tracemalloc.stop()


def test_a_sparse_matrix_over_the_row_limit():
    matrix = sparse.csc_array(([1.0], [0], [0, 1, 1]), shape=(2_000_000_000, 2))
    sparse.save_npz("a.npz", matrix)
    savemat("a.mat", {"a": matrix})
    Path("a.mtx").write_text(
        "%%MatrixMarket matrix coordinate real general\n2000000000 2 1\n1 1 1\n"
    )
    for file in ("a.npz", "a.mat", "a.mtx"):
        with assert_peak_memory(2**24):
            assert "2,000,000,000 rows; the limit is 200,000,000" in get_error_message([file])


def test_a_small_gz_file_that_unpacks_past_the_limit(monkeypatch):
    Path("a.csv.gz").write_bytes(gzip.compress(b"0,0\n" * 2**20) * 5000)  # 19.5 GiB
    monkeypatch.setattr(files, "_UNCHECKED_BYTES", 2**20)
    with assert_peak_memory(2**24):
        assert "unpacks to over 16 GiB" in get_error_message(["a.csv.gz"])


def test_a_gz_file_that_is_measured_before_it_is_read(monkeypatch):
    RNA.to_csv("rna.csv.gz")
    monkeypatch.setattr(files, "_UNCHECKED_BYTES", 100)
    assert_frames(read_views(["rna.csv.gz"]), RNA)


def test_parquet_counts_at_the_size_of_its_cells(monkeypatch):
    pytest.importorskip("pyarrow")
    pd.DataFrame(np.zeros((100_000, 2))).add_prefix("x").to_parquet("a.parquet")
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1_500_000)
    assert "unpacks to over" in get_error_message(["a.parquet"])


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS"])
def test_text_over_the_limits(limit, monkeypatch):
    RNA.to_csv("rna.csv")
    monkeypatch.setattr(limits, limit, 2)
    monkeypatch.setattr(pd, "read_csv", None)
    assert "the limit is 2" in get_error_message(["rna.csv"])


def test_a_very_wide_table_takes_a_few_times_its_matrix():
    values = np.random.default_rng(0).integers(10, size=(100, 6000))
    frame = pd.DataFrame(values, [f"s{position}" for position in range(100)]).add_prefix("f")
    frame.to_csv("wide.csv")
    with assert_peak_memory(6 * values.nbytes):
        data = read_views(["wide.csv"])
    assert_frames(data, frame)
