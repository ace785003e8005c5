"""AnnData, MuData and 10x Genomics files, loaded and streamed alike."""

import gzip
import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

from dsmvc_jax.data import limits, streaming
from dsmvc_jax.io import read_views
from tests.io.helpers import (
    GROUPS,
    IDS,
    PROTEIN,
    RNA,
    assert_frames,
    get_error_message,
    make_expression_frame,
    read_with_advice,
)

anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
pytestmark = pytest.mark.filterwarnings("ignore")
COUNTS, TAGS = (frame.abs().mul(10).round().astype(int) for frame in (RNA, PROTEIN))


@pytest.fixture(autouse=True, params=["loaded", "streamed"])
def storage(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(limits, "STREAMED_BYTES", 0, raising=False)
        monkeypatch.setattr(streaming, "LARGE_CELLS", 0)
    with pd.option_context("future.infer_string", False):  # anndata cannot write Arrow strings
        yield


def make_anndata(frame, store=np.array, **obs):
    axes = (pd.DataFrame(index=axis.astype(str).astype(object)) for axis in frame.axes)
    data = anndata.AnnData(store(frame.to_numpy()), *axes)
    data.obs = data.obs.assign(**obs)
    return data


def make_cite_seq(**obs):
    data = make_anndata(RNA, **obs)
    data.raw = make_anndata(COUNTS.join(TAGS), sparse.csr_matrix)
    data.layers["counts"] = sparse.csc_matrix(COUNTS)
    data.obsm["protein"] = TAGS.set_axis(data.obs_names).set_axis(
        TAGS.columns.astype(object), axis=1
    )
    data.obsm["X_pca"] = PROTEIN.to_numpy()
    return data


def test_layers_raw_and_obsm_by_name():
    make_cite_seq(donor=["a", "b"] * 15).write("cells.h5ad")
    usual = read_views(["cells.h5ad"])
    assert_frames(usual, RNA)
    assert "'raw', 'counts', 'X_pca', 'protein'" in usual.notes[0]
    data = read_views(["cells.h5ad:counts,protein,raw,obsm/X_pca"], batch="donor")
    assert list(data.views) == ["counts", "protein", "raw", "X_pca"]
    assert_frames(data, COUNTS, TAGS, COUNTS.join(TAGS), PROTEIN)
    assert data.batch.tolist() == ["a", "b"] * 15
    assert list(read_views(["cells.h5ad"], like=data.layout).views) == list(data.views)
    assert_frames(read_views(["cells.h5ad:counts"], ignore="g1"), COUNTS.drop(columns="g1"))
    assert "no 'count'; it has 'X', 'raw', 'counts'" in get_error_message(["cells.h5ad:count"])
    assert "a format with a fixed orientation" in get_error_message(
        ["cells.h5ad"], items_in="columns"
    )


def test_modalities_and_their_columns_by_name():
    whole = mudata.MuData({"rna": make_cite_seq(celltype=GROUPS), "adt": make_anndata(TAGS[::-1])})
    whole.obs["donor"] = ["a", "b"] * 15
    whole.write("cells.h5mu")
    data = read_views(["cells.h5mu:rna/counts,adt"], label_column="rna:celltype", annotate="donor")
    assert list(data.views) == ["rna", "adt"]
    assert_frames(data, COUNTS, TAGS)
    assert data.labels.tolist() == GROUPS.tolist()
    assert data.annotations["donor"].tolist() == whole.obs["donor"][IDS].tolist()
    alone = read_views(["cells.h5mu:adt"], label_column="rna:celltype")
    assert alone.labels.tolist() == GROUPS[::-1].tolist()
    assert_frames(read_views(["cells.h5mu"], ignore="adt"), RNA)


def test_a_table_beside_a_container_is_oriented_by_its_barcodes():
    names = {name: f"k{position}-1" for position, name in enumerate(IDS)}
    rna, protein = RNA.rename(names), PROTEIN.rename(names)
    make_anndata(rna).write("rna.h5ad")
    protein[::-1].T.to_csv("adt.csv")
    assert_frames(read_views(["rna.h5ad", "adt.csv"]), rna, protein)
    protein.rename(lambda name: name.replace("-", ".")).T.to_csv("adt.csv")
    assert_frames(read_with_advice(["rna.h5ad", "adt.csv"]), rna, protein)


def test_the_batches_of_axis_1_are_stacked():
    batches = {
        "a": make_anndata(RNA[:10], sparse.csr_matrix),
        "b": make_anndata(RNA.iloc[10:, ::-1]),
    }
    mudata.MuData(batches, axis=1).write("cells.h5mu")
    data = read_views(["cells.h5mu"], batch="modality")
    assert_frames(data, RNA)
    assert data.batch.tolist() == ["a"] * 10 + ["b"] * 20
    batches["b"].obs_names = IDS[:20]
    mudata.MuData(batches, axis=1).write("reused.h5mu")
    names = [f"a:{name}" for name in IDS[:10]] + [f"b:{name}" for name in IDS[:20]]
    assert_frames(read_views(["reused.h5mu"]), RNA.set_axis(names))


def test_automatic_names_are_no_ids():
    rna, protein = RNA.reset_index(drop=True), PROTEIN.reset_index(drop=True)
    mudata.MuData({"rna": make_anndata(rna), "adt": make_anndata(protein[:20])}).write("cells.h5mu")
    assert "rna has 30, cells.h5mu:adt has 20" in get_error_message(["cells.h5mu"])
    mudata.MuData({"rna": make_anndata(rna), "adt": make_anndata(protein[::2])}).write(
        "subset.h5mu"
    )
    expected = protein[::2].reindex(rna.index)
    assert_frames(read_views(["subset.h5mu"]), rna.rename(str), expected)


def test_attributes_stored_as_bytes():
    square = pd.DataFrame(np.arange(900.0).reshape(30, 30), IDS)
    mudata.MuData({"b": make_anndata(square, sparse.csc_matrix), "a": make_anndata(RNA)}).write(
        "cells.h5mu"
    )
    with h5py.File("cells.h5mu", "r+") as file:
        file["mod/b/X"].attrs["encoding-type"] = np.bytes_("csc_matrix")
        file["mod"].attrs["mod-order"] = np.array([b"b", b"a"])
    assert_frames(read_views(["cells.h5mu"]), square, RNA)


def test_an_incomplete_order_of_modalities_is_ignored():
    mudata.MuData({"b": make_anndata(PROTEIN), "a": make_anndata(RNA)}).write("cells.h5mu")
    with h5py.File("cells.h5mu", "r+") as file:
        file["mod"].attrs["mod-order"] = ["b"]
    assert sorted(read_views(["cells.h5mu"]).views) == ["a", "b"]


@pytest.mark.parametrize("store", [sparse.csr_matrix, sparse.csc_matrix, np.array])
def test_a_file_from_before_anndata_0_7(store):
    with h5py.File("old.h5ad", "w") as file:
        if sparse.issparse(matrix := store(RNA.to_numpy())):
            group = file.create_group("X")
            group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
            group.attrs.update(h5sparse_format=matrix.format, h5sparse_shape=matrix.shape)
        else:
            file["X"] = matrix
        file["obs"] = np.array(
            [*zip(IDS, GROUPS - 1, strict=True)], [("index", "S4"), ("label", "i1")]
        )
        file["var"] = np.array([(name,) for name in RNA], [("index", "S4")])
        file["uns/label_categories"] = np.array([b"x", b"y", b"z"])
    data = read_views(["old.h5ad"])
    assert_frames(data, RNA)
    assert data.labels.tolist() == ["xyz"[group - 1] for group in GROUPS]


BOTH = sparse.csc_array(COUNTS.join(TAGS).T)
FEATURES = [(name, "Gene Expression") for name in COUNTS] + [(n, "Antibody Capture") for n in TAGS]


def write_tenx_h5(group_name="matrix"):
    names, types = np.array(FEATURES, "S").T
    with h5py.File("pbmc.h5", "w") as file:
        group = file.create_group(group_name)
        group.update(data=BOTH.data, indices=BOTH.indices, indptr=BOTH.indptr.astype("u4"))
        group.update(shape=np.array(BOTH.shape, "u8"), barcodes=np.array(IDS, "S"))
        if group_name == "matrix":
            group.update({"features/name": names, "features/feature_type": types})
        else:
            group["gene_names"] = names
    return "pbmc.h5"


def write_tenx_directory(prefix="", ending=".gz", features="features", n_columns=3):
    Path("pbmc").mkdir()
    mmwrite("matrix.mtx", BOTH)
    texts = {
        "matrix.mtx": Path("matrix.mtx").read_text(),
        "barcodes.tsv": "\n".join(IDS) + "\n",
        f"{features}.tsv": "\n".join("\t".join((f"E{n}", n, t)[:n_columns]) for n, t in FEATURES),
    }
    for name, text in texts.items():
        with (gzip.open if ending else open)(f"pbmc/{prefix}{name}{ending}", "wt") as file:
            file.write(text)
    return "pbmc"


@pytest.mark.parametrize(
    "save", [write_tenx_h5, write_tenx_directory, lambda: write_tenx_directory("GSM1_", "")]
)
def test_10x_has_a_view_per_feature_type(save):
    data = read_views([path := save()])
    assert list(data.views) == ["rna", "adt"]
    assert_frames(data, COUNTS, TAGS)
    assert data.views["adt"].columns == tuple(TAGS)
    assert streaming.is_sparse(data.views["rna"].values)
    assert len(data.paths) == (1 if save is write_tenx_h5 else 3) and all(
        map(Path.is_file, data.paths)
    )
    for member in ("adt", "Antibody Capture"):
        selected = read_views([f"{path}:{member}"])
        assert_frames(selected, TAGS)
        assert "left out: 'rna'" in selected.notes[0]


@pytest.mark.parametrize(
    "save", [lambda: write_tenx_h5("hg19"), lambda: write_tenx_directory("", "", "genes", 2)]
)
def test_10x_from_before_feature_types(save):
    data = read_views([save()])
    assert list(data.views) == ["pbmc"]
    assert_frames(data, COUNTS.join(TAGS))


def test_the_case_of_a_10x_file_name_does_not_count():
    Path(write_tenx_directory(), "matrix.mtx.gz").rename("pbmc/matrix.MTX.GZ")
    assert_frames(read_views(["pbmc"]), COUNTS, TAGS)


@pytest.mark.parametrize(
    "genes", [make_expression_frame(40).columns, [f"ENSG{position:011}" for position in range(40)]]
)
def test_genes_as_obs_are_asked_about(genes):
    frame = (
        make_expression_frame(40)
        .set_axis([f"K{position}" for position in range(120)])
        .set_axis(genes, axis=1)
    )
    make_anndata(frame.T).write("turned.h5ad")
    assert "adata.T" in get_error_message(["turned.h5ad"])
    assert_frames(read_with_advice(["turned.h5ad"]), frame.T)
    make_anndata(frame).write("cells.h5ad")
    assert_frames(read_views(["cells.h5ad"]), frame)


def test_faulty_10x_files_are_named():
    write_tenx_directory(ending="")
    Path("pbmc/barcodes.tsv").write_text("\n".join(IDS[1:]))
    assert "30 barcodes, but its lists name 7 and 29" in get_error_message(["pbmc"])
    Path("pbmc/barcodes.tsv").unlink()
    assert "needs both features.tsv and barcodes.tsv" in get_error_message(["pbmc"])
    h5py.File("other.h5", "w").close()
    assert "not one 10x Genomics" in get_error_message(["other.h5"])


@pytest.mark.parametrize(
    ("name", "line", "first"),
    [
        ("peaks.bed", "chr1\t{0}00\t{0}99", "chr1:100-199"),
        ("motifs.tsv", "MA{0}\tTF{0}", "TF1"),
        ("features.TSV", "ENSG{0}\tG{0}\tbiotype_{0}", "G1"),
    ],
)
def test_other_lists_of_10x_features(name, line, first):
    Path(write_tenx_directory(ending=""), "features.tsv").unlink()
    Path("pbmc", name).write_text("\n".join(map(line.format, range(1, 8))))
    pd.Series(IDS, range(1, 31), name="x").to_csv("pbmc/barcodes.tsv", sep="\t")  # as R does
    data = read_views(["pbmc"])
    assert_frames(data, COUNTS.join(TAGS))
    assert data.views["pbmc"].columns[0] == first


def test_an_entry_that_is_no_view_is_refused_with_its_file():
    data = make_anndata(RNA)
    data.obsm["words"] = np.array([["a", "b"]] * 30, object)
    data.write("cells.h5ad")
    assert "cells.h5ad: obsm/words" in get_error_message(["cells.h5ad:words"])
    data.write("turned.h5ad")
    with h5py.File("turned.h5ad", "r+") as file:
        del file["X"]
        file["X"] = RNA.T.to_numpy()
    assert "turned.h5ad: X has shape (4, 30)" in get_error_message(["turned.h5ad"])


def test_features_that_a_batch_lacks_are_named():
    mudata.MuData(
        {"a": make_anndata(RNA[:9]), "b": make_anndata(RNA[9:].iloc[:, 1:])}, axis=1
    ).write("a.h5mu")
    assert read_views(["a.h5mu"]).omissions["a"] == [("features", "g1", "not in every batch")]


ASSAYS = {
    "Gene Expression": COUNTS,
    "Antibody Capture": TAGS.assign(Hashtag_1=7),
    "Multiplexing Capture": TAGS.add_prefix("CMO"),
    "CRISPR Guide Capture": TAGS.add_prefix("guide_"),
    "Negative Control Probe": TAGS.add_prefix("control_"),
}
ALL_FEATURES = pd.concat(ASSAYS.values(), axis=1)
ALL_TYPES = [name for name, frame in ASSAYS.items() for _ in frame]


def write_typed_h5():
    with h5py.File("pbmc.h5", "w") as file:
        write_tenx_group(file, "matrix", ALL_FEATURES, "features/name")
        file["matrix/features/feature_type"] = np.array(ALL_TYPES, "S")
    return "pbmc.h5"


def write_typed_h5ad():
    data = make_anndata(ALL_FEATURES, sparse.csr_matrix)
    data.var["feature_types"], data.layers["counts"] = ALL_TYPES, data.X * 2
    data.write("pbmc.h5ad")
    return "pbmc.h5ad"


def write_tenx_group(file, name, frame, names_key):
    matrix, group = sparse.csr_array(frame), file.create_group(name)
    group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
    group.update(shape=matrix.shape[::-1], barcodes=np.array(frame.index, "S"))
    group[names_key] = np.array(frame.columns, "S")


@pytest.mark.parametrize("write", [write_typed_h5, write_typed_h5ad])
def test_tags_guides_and_controls_are_left_out_unless_named(write):
    data = read_views([path := write()])
    assert list(data.views) == ["rna", "adt"]
    assert_frames(data, COUNTS, TAGS)
    auxiliary = ["hto", "multiplexing_capture", "crispr_guide_capture", "negative_control_probe"]
    assert [omission.name for omission in data.omissions["rna"]][-4:] == auxiliary
    assert_frames(read_views([path], like=data.layout), COUNTS, TAGS)
    assert list(read_views([path], ignore="adt,multiplexing_capture").views) == ["rna"]
    guides = read_views([f"{path}:rna,CRISPR Guide Capture"])
    assert_frames(guides, COUNTS, TAGS)
    assert list(read_views([path], like=guides.layout).views) == ["rna", "crispr_guide_capture"]


def test_a_layer_is_split_by_feature_type_and_x_can_be_read_whole():
    path = write_typed_h5ad()
    data = read_views([f"{path}:counts"])
    assert_frames(data, COUNTS * 2, TAGS * 2)
    assert_frames(read_views([path], like=data.layout), COUNTS * 2, TAGS * 2)
    assert_frames(read_views([f"{path}:rna/counts,adt"]), COUNTS * 2, TAGS)
    assert_frames(read_views([f"{path}:X"]), ALL_FEATURES)


def test_a_modality_of_sample_tags_is_left_out():
    mudata.MuData({"rna": make_anndata(RNA), "hto": make_anndata(TAGS)}).write("cells.h5mu")
    assert_frames(read_views(["cells.h5mu"]), RNA)
    assert_frames(read_views(["cells.h5mu:rna,hto"]), RNA, TAGS)


def test_a_cell_ranger_2_file_has_a_view_per_genome():
    with h5py.File("mixture.h5", "w") as file:
        write_tenx_group(file, "hg19", COUNTS, "gene_names")
        write_tenx_group(file, "mm10", TAGS[::-1], "gene_names")
    data = read_views(["mixture.h5"])
    assert list(data.views) == ["hg19", "mm10"]
    assert_frames(data, COUNTS, TAGS)
    assert_frames(read_views(["mixture.h5:mm10"]), TAGS[::-1])


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarr_stores(zarr_format):
    with anndata.settings.override(zarr_write_format=zarr_format):
        make_cite_seq(label=GROUPS).write_zarr("cells.zarr")
        mudata.MuData({"rna": make_anndata(RNA), "adt": make_anndata(TAGS)}).write_zarr("both")
    data = read_views(["cells.zarr:X,counts,raw,protein"])
    assert_frames(data, RNA, COUNTS, COUNTS.join(TAGS), TAGS)
    assert (data.labels.tolist(), data.paths) == (GROUPS.tolist(), (Path("cells.zarr"),))
    rows = np.array([29, 3, 3, 11])
    for name, expected in (("X", RNA), ("raw", COUNTS.join(TAGS))):
        values = data.views[name].values
        assert isinstance(values, streaming.LazyMatrix) == (limits.STREAMED_BYTES == 0)
        np.testing.assert_array_equal(streaming.as_dense(values[rows]), expected.iloc[rows])
    assert_frames(read_views(["both"]), RNA, TAGS)


def test_a_zarr_store_is_never_unpickled():
    make_anndata(RNA).write_zarr("cells.zarr")
    Path("cells.zarr/.zmetadata").unlink(missing_ok=True)
    metadata = Path("cells.zarr/X/.zarray")
    metadata.write_text(
        json.dumps(json.loads(metadata.read_text()) | {"compressor": {"id": "pickle"}})
    )
    assert "pickle" in get_error_message(["cells.zarr"])
