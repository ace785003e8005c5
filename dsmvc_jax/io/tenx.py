"""Reads 10x Genomics matrices, as `.h5` or `matrix.mtx`, with a view per feature type."""

import re
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from dsmvc_jax.data import feature_types
from dsmvc_jax.data.ids import is_row_numbering
from dsmvc_jax.data.limits import get_stored_size, is_streamed
from dsmvc_jax.data.streaming import as_matrix, read_sparse_rows
from dsmvc_jax.data.views import View, format_names, select_columns
from dsmvc_jax.errors import InputError
from dsmvc_jax.io.arrays.variables import load_matrix_market
from dsmvc_jax.io.file_view import NOT_SELECTED, FileView
from dsmvc_jax.io.files import HDF5_CACHE_BYTES, convert_read_errors
from dsmvc_jax.io.options import NONE, Options
from dsmvc_jax.io.source import TENX_MATRIX, Source, list_directory
from dsmvc_jax.io.tables.text import read_text, repair_text

_Members = dict[str, tuple[View, np.ndarray]]  # the counts and barcodes of each type or genome

_FEATURE_LISTS = ("features.tsv", "genes.tsv", "peaks.bed", "motifs.tsv")
_FEATURE_TYPE = re.compile(r"(?i).*(expression|capture)|peaks|motifs|custom")
_HEADER = re.compile(r"(?i)x|v1|0|.*(barcode|cell|gene|feature|id|name)s?")


def read_tenx(source: Source, options: Options) -> list[FileView]:
    """Read a view per selected feature type, or per genome of a Cell Ranger 2 file."""
    fitted = {name: layout for name, layout in options.like.items() if "header" not in layout}
    # A fitted layout without a feature type has the hashtags among the other antibodies.
    splits_hashtags = not fitted or any("feature_type" in layout for layout in fitted.values())
    with convert_read_errors(source.path):
        read = _read_h5 if source.format == ".h5" else _read_directory
        members = read(source, splits_hashtags)
    selected, reason = feature_types.select_default_types(members, fitted), NOT_SELECTED
    if source.members:
        aliases = {name: feature_types.format_type_name(name) for name in source.members}
        aliases = {alias: name for alias, name in aliases.items() if name in members}
        selected = list(source.select_members({name: name for name in members} | aliases).values())
    elif not fitted:
        reason = feature_types.AUXILIARY_REASON
    views = []
    for member in selected:
        name = source.get_view_name(member, len(selected), members if len(members) > 1 else fitted)
        view = FileView(source, name, f"{source.path}:{member}", options)
        view.data, barcodes = members[member]
        view.ids = None if view.options.id_column == NONE else barcodes
        view.layout = {"items_in": "columns", "feature_type": member}
        view.used_options |= {"items_in"} if view.options.items_in == "columns" else set()
        views.append(view)
    views[0].omit("feature types", [name for name in members if name not in selected], reason)
    return views


def list_index_files(source: Source) -> list[Path]:
    """List the feature and barcode files that exist beside a Matrix Market file."""
    prefix, separator, _ = source.path.name.lower().rpartition(TENX_MATRIX)
    siblings = list_directory(source.path.parent) if separator else {}
    features = [siblings[prefix + name] for name in _FEATURE_LISTS if prefix + name in siblings]
    return list(filter(None, [*features[:1], siblings.get(f"{prefix}barcodes.tsv")]))


def _read_h5(source: Source, splits_hashtags: bool) -> _Members:
    import h5py

    file = h5py.File(source.path, rdcc_nbytes=HDF5_CACHE_BYTES)
    members: _Members = {}
    stays_on_disk = is_streamed(get_stored_size(file), source.path)
    # Before Cell Ranger 3 there was a group per genome, and no feature type.
    groups = {name: node for name, node in file.items() if f"{name}/barcodes" in file}
    if not groups:
        raise InputError(
            f"{source.path} is not one 10x Genomics feature-barcode matrix: it holds "
            f"{format_names(file)}. An AnnData or MuData file needs the suffix .h5ad or .h5mu."
        )
    for genome, group in groups.items():
        keys = ("barcodes", "features/name", "gene_names", "features/feature_type")
        barcodes, names, *types = (group[key].asstr("utf-8")[()] for key in keys if key in group)
        # A CSC matrix of features by cells is a CSR matrix of cells by features.
        matrix = read_sparse_rows(group, group["shape"][()][::-1])
        types = types[0] if types else [genome if len(groups) > 1 else "rna"] * len(names)
        counts = matrix if stays_on_disk else matrix[:]
        members |= _split_counts(source, counts, barcodes, names, types, splits_hashtags)
    return members


def _read_directory(source: Source, splits_hashtags: bool) -> _Members:
    if len(files := list_index_files(source)) < 2:
        raise InputError(f"{source.path} needs both features.tsv and barcodes.tsv beside it.")
    matrix = as_matrix(load_matrix_market(source.path).T)
    features, barcodes = map(_read_index_file, files, matrix.shape[::-1])
    types = next((c for c in features if any(map(_FEATURE_TYPE.fullmatch, set(c)))), None)
    features = [column for column in features if column is not types] or features
    if len(features) > 2 and all(map(str.isdecimal, (*features[1], *features[2]))):
        features = [[*map("{}:{}-{}".format, *features[:3])]]  # genomic coordinates
    names = features[:2][-1]  # the symbols follow the IDs
    types = types or ["rna"] * len(names)
    return _split_counts(source, matrix, barcodes[0], names, types, splits_hashtags)


def _split_counts(
    source: Source, matrix: Any, barcodes: Any, names: Any, types: Any, splits_hashtags: bool
) -> _Members:
    if matrix.shape != (len(barcodes), len(names)):
        raise InputError(
            f"{source.path} has {matrix.shape[1]:,} features by {matrix.shape[0]:,} barcodes, but "
            f"its lists name {len(names):,} and {len(barcodes):,}."
        )
    groups = feature_types.group_features(types, names if splits_hashtags else ())
    view, ids = View(matrix, tuple(names)), np.array(barcodes, object)
    return {
        name: (select_columns(view, columns) if len(groups) > 1 else view, ids)
        for name, columns in groups.items()
    }


def _read_index_file(path: Path, length: int) -> list[list[str]]:
    """Return the file's columns, without the header and row numbers that R and pandas add."""
    if not (rows := list(filter(any, repair_text(read_text(path), str(path)).iter_rows()))):
        raise InputError(f"{path} is empty.")
    if len(rows) == length + 1 and _HEADER.fullmatch(next(filter(None, rows[0]))):
        rows = rows[1:]
    columns = [list(column) for column in zip_longest(*rows, fillvalue="") if any(column)]
    return columns[1:] if len(columns) > 1 and is_row_numbering(columns[0]) else columns
