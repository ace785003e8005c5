"""Reads the requested matrices of an AnnData or MuData file or Zarr store."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from dsmvc_jax.data import limits
from dsmvc_jax.data.feature_types import AUXILIARY_REASON, format_type_name
from dsmvc_jax.data.ids import is_row_numbering
from dsmvc_jax.data.modalities import Entry, choose_entries, list_entries, load_entries
from dsmvc_jax.data.streaming import get_filename
from dsmvc_jax.data.views import View, find_rows, format_names, take_items
from dsmvc_jax.errors import InputError
from dsmvc_jax.io import names
from dsmvc_jax.io.file_view import NOT_SELECTED, FileView
from dsmvc_jax.io.files import HDF5_CACHE_BYTES, convert_read_errors, import_extra
from dsmvc_jax.io.options import NONE, Options, match_layouts
from dsmvc_jax.io.source import Source
from dsmvc_jax.io.tables.values import as_labels, as_strings

FORMATS = (".h5ad", ".h5mu", ".zarr")


def read_anndata(source: Source, options: Options) -> list[FileView]:
    """Read a view per selected matrix, modality or feature type. Large ones stay on disk."""
    # anndata warns about older formats, and about repeated names, which the join checks.
    with convert_read_errors(source.path), warnings.catch_warnings(action="ignore"):
        data, size = _open_store(source.path)
        entries, members = list_entries(data), source.members
        if source.is_restored:
            known = {name for entry in entries for name in (entry.name, entry.path)}
            available = tuple(name for name in members if {name, format_type_name(name)} & known)
            members = available or members
        # A layout without a feature type is that of a whole matrix, which is then not split.
        fitted_widths = {
            name if hasattr(data, "mod") else layout.get("feature_type", ""): layout["width"]
            for name, layout in options.like.items()
        }
        selected = choose_entries(data, members, str(source.path), fitted_widths)
        try:
            modalities, views = load_entries(data, selected), []
        except InputError as error:
            raise InputError(f"{source.path}: {error}") from None
        is_stacked = len(modalities) < len(selected)
        types = [name for name, entry in selected.items() if entry.columns is not None]
        for member, (matrix, obs, path) in modalities.items():
            if isinstance(matrix, View) and not limits.is_streamed(size, source.path):
                matrix = View(matrix.values[:], matrix.columns)
            if is_stacked and not obs.index.is_unique:
                obs = obs.set_axis(obs["modality"] + ":" + obs.index)  # batches reuse barcodes
            name = source.get_view_name(member, len(modalities), [*options.like, *types])
            location = f"{source.path}:{path.removesuffix('/X')}".removesuffix(":X")
            layout = {"feature_type": selected[member].modality} if member in types else {}
            views.append(FileView(source, name, location, options, matrix, layout=layout))
            _read_obs(views[-1], _join_obs(obs, data))
    _record_omissions(views[0], entries, selected, is_stacked)
    return views


def _open_store(path: Path) -> tuple[Any, int]:
    """Return an object with the attributes of AnnData or MuData, and its uncompressed size."""
    import h5py

    anndata = import_extra("anndata", "anndata", path)
    if path.is_dir():
        root = import_extra("zarr", "anndata", path).open_group(path, mode="r")
    else:
        root = h5py.File(path, rdcc_nbytes=HDF5_CACHE_BYTES)
    arrays = limits.list_stored_arrays(root)
    if path.is_dir() and any("pickle" in repr((a.filters, a.compressors)).lower() for a in arrays):
        raise InputError(f"{path} has pickled arrays, which are unsafe to load.")
    limits.is_streamed(size := sum(array.nbytes for array in arrays), path)
    if "obs" not in root:
        raise InputError(f"{path} is not AnnData or MuData: it holds {format_names(root)}.")
    if hasattr(root["obs"], "keys"):
        return _open_group(root), size
    # Only anndata's reader knows the layout from before version 0.7.
    sizes = (limits.get_stored_size(root[key]) for key in root if key[-1] != "X")
    limits.check_unpacked_size(sum(sizes), path)
    return anndata.read_h5ad(path, backed="r"), size


class _LazyElements(dict[str, Any]):
    """The children of a stored group. A data frame is read on access, and a matrix stays stored."""

    def __init__(self, group: Any) -> None:
        from anndata.io import read_elem

        nodes = {} if group is None else {name: group[name] for name in sorted(group)}
        if "keys" in nodes and _decode(group.attrs.get("encoding-version", "")) == ["0.2.0"]:
            nodes = {key: nodes[f"item_{i}"] for i, key in enumerate(read_elem(nodes["keys"]))}
        super().__init__(nodes)

    def __getitem__(self, key: str) -> Any:
        from anndata.io import read_elem

        if (node := self.get(key)) is None:
            return None
        if _decode(node.attrs.get("encoding-type", ""))[0] not in ("dataframe", "null"):
            return node
        limits.check_unpacked_size(limits.get_stored_size(node), get_filename(node))
        return read_elem(node)


def _open_group(group: Any) -> Any:
    """Read a group's `obs` and `var`. anndata's backed mode would also load every layer."""
    elements = _LazyElements(group)
    data = SimpleNamespace(X=elements["X"], obs=elements["obs"], var=elements["var"])
    data.layers, data.obsm = _LazyElements(elements["layers"]), _LazyElements(elements["obsm"])
    data.raw = None if elements["raw"] is None else _open_group(elements["raw"])
    if "mod" in elements:
        stored = _LazyElements(group["mod"])
        order = _decode(group["mod"].attrs.get("mod-order", []))
        order = order if set(order) == set(stored) else list(stored)
        data.mod = {name: _open_group(stored[name]) for name in order}
        data.axis = int(np.ravel(group.attrs.get("axis", 0))[0])
    return data


def _decode(attribute: Any) -> list[str]:
    """Convert an attribute to strings. R writes them as bytes, and scalars as arrays."""
    return [v.decode() if isinstance(v, bytes) else str(v) for v in np.ravel(attribute).tolist()]


def _join_obs(obs: Any, data: Any) -> Any:
    """Add to a modality's `obs` the top-level columns, and every modality's as `rna:celltype`."""
    if not hasattr(data, "mod"):
        return obs
    import pandas as pd

    frames = [obs]
    for other in (data.obs, *(mod.obs.add_prefix(f"{name}:") for name, mod in data.mod.items())):
        if other.index.equals(obs.index):
            frames.append(other)
        elif other.index.is_unique and other.shape[1]:
            frames.append(take_items(other, find_rows(other.index, obs.index), obs.index))
    joined = pd.concat([frame.reset_index(drop=True) for frame in frames], axis=1)
    return joined.loc[:, ~joined.columns.duplicated()].set_axis(obs.index)


def _read_obs(view: FileView, obs: Any) -> None:
    options, features = view.options, getattr(view.data, "columns", None)
    view.column_names, view.layout["items_in"] = tuple(obs), "rows"
    view.annotations = obs[[name for name in obs if name in options.annotations]]
    if options.items_in == "rows":
        view.used_options.add("items_in")
    elif features is not None and not options.like and _are_axes_swapped(obs.index, features):
        raise InputError(
            f"{view.location} seems to have features as obs ({format_names(obs.index, 2)}) and "
            f"items as var ({format_names(features, 2)}). Save adata.T, or pass "
            f"--items_in={view.name}=rows if the obs are the items."
        )
    labels = (name for name in obs if names.is_label_name(name) and obs[name].dtype.kind != "f")
    if (label := options.label_column or next(labels, None)) in obs:
        view.labels, view.layout["label_column"] = as_labels(obs[label]), label
        view.notes.append(f"labels from obs[{label!r}]")
        view.used_options.add("label_column")
    (fitted,) = match_layouts([(view.name, features)], options.like)
    if (column := options.id_column or fitted.get("id_column")) in obs:
        view.ids, view.layout["id_column"] = as_strings(obs[column]).to_numpy(object), column
        view.used_options.add("id_column")
    elif column != NONE:
        view.ids = obs.index.astype(str).to_numpy(object)
        view.is_numbered = is_row_numbering(view.ids)


def _are_axes_swapped(items: Any, features: Any) -> bool:
    items, features = names.sample_names(items), names.sample_names(features)
    by_symbols = names.STRONG * (names.are_gene_symbols(items) and names.are_serial(features))
    return names.score_axis(features) - names.score_axis(items) + by_symbols >= names.STRONG


def _record_omissions(
    view: FileView, entries: list[Entry], selected: Mapping[str, Entry], is_stacked: bool
) -> None:
    if is_stacked:
        view.notes.append(f"batches stacked: {format_names(selected)}")
        features = {str(name) for entry in selected.values() for name in entry.var.index}
        view.omit("features", sorted(features - set(view.data.columns)), "not in every batch")
    used = {entry.path for entry in selected.values()}
    split = {(entry.slot, entry.key) for entry in selected.values() if entry.columns is not None}
    for entry in entries:
        # A matrix is listed either whole, or by feature type if it was split.
        if entry.path not in used and ((entry.slot, entry.key) in split) != (entry.columns is None):
            is_default = entry.slot == "X" and not view.source.members
            view.omit("matrices", [entry.name], AUXILIARY_REASON if is_default else NOT_SELECTED)
