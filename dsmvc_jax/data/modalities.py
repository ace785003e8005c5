"""Selects and loads the matrices of an AnnData or MuData object by name.

An AnnData object has `X`, `raw`, and each key of `layers` and `obsm`; `layers/counts` and
`obsm/counts` distinguish two of one name. A MuData object has `rna` for that modality's `X`,
`rna/counts` for its other matrices, and the keys of its top-level `obsm`. The feature types in the
`var` of an AnnData object are named as modalities are.
"""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dsmvc_jax.data import feature_types
from dsmvc_jax.data.ids import is_row_numbering
from dsmvc_jax.data.join import IN_PYTHON, RowIds, check_unique, join
from dsmvc_jax.data.limits import check_size
from dsmvc_jax.data.streaming import as_matrix, stack_lazily
from dsmvc_jax.data.views import View, find_rows, format_names, select_columns, take_items
from dsmvc_jax.errors import InputError

_Widths = Mapping[str, int]  # of a fitted model's views, by name

_TYPE_COLUMNS = ("feature_types", "feature_type", "modality")


@dataclass(frozen=True, eq=False)
class Entry:
    """The location of one matrix, which is not read until `load`.

    Attributes:
        owner: The AnnData or MuData object whose `obs` describes the rows.
        modality: The name of the modality or feature type, if any.
        slot: "X", "raw", "layers" or "obsm".
        key: The key in `layers` or `obsm`.
        columns: The column indices of the feature type, if the entry is part of a matrix.
    """

    owner: Any
    modality: str | None
    slot: str
    key: str | None = None
    columns: Any = None

    @property
    def name(self) -> str:
        """The shortest name that selects the entry."""
        if self.modality is None:
            return self.key or self.slot
        return self.modality if self.slot == "X" else f"{self.modality}/{self.key or self.slot}"

    @property
    def path(self) -> str:
        """The unambiguous name of the entry."""
        return "/".join(filter(None, (self.modality, self.slot, self.key)))

    @property
    def var(self) -> Any:
        """The rows of `var` that describe the entry's columns."""
        var = self._container.var
        return var if self.columns is None else var.iloc[self.columns]

    @property
    def _container(self) -> Any:
        return self.owner.raw if self.slot == "raw" else self.owner

    def load(self) -> Any:
        """Return a View, or the data frame that `obsm` holds.

        Raises:
            InputError: If the matrix is not 2-D and real, or does not match `obs` and `var`.
        """
        container = self._container
        values = container.X if self.key is None else getattr(container, self.slot)[self.key]
        if hasattr(values, "columns"):
            return values
        matrix = as_matrix(values)
        names = None if self.slot == "obsm" else tuple(map(str, container.var.index))
        if matrix.ndim != 2 or 0 in matrix.shape:
            raise InputError(f"{self.path} has shape {matrix.shape}, but a view is a 2-D matrix.")
        check_size(n_rows=matrix.shape[0], n_columns=matrix.shape[1], location=self.path)
        expected_shape = (len(self.owner.obs), len(names) if names else matrix.shape[1])
        if tuple(matrix.shape) != expected_shape:
            raise InputError(
                f"{self.path} has shape {matrix.shape}, but obs and var give {expected_shape}."
            )
        if matrix[:1].dtype.kind not in "biuf":
            raise InputError(f"{self.path} does not hold real numbers.")
        view = View(matrix, names or None)
        return view if self.columns is None else select_columns(view, self.columns)


class Modality(NamedTuple):
    """One loaded view, with the `obs` table that describes its rows and its entry's path."""

    view: Any
    obs: Any
    path: str


def select_views(
    data: Any, names: str | Sequence[str] = (), fitted_widths: _Widths | None = None
) -> dict[str, Any]:
    """Load the matrices that `choose_entries` selects, in the row order of `data.obs_names`."""
    location = f"The {type(data).__name__} object"
    entries = choose_entries(data, names, location, fitted_widths)
    omitted = [e.name for e in list_entries(data) if e.slot == "X" and e.modality]
    if not (names or fitted_widths) and (omitted := [n for n in omitted if n not in entries]):
        warnings.warn(
            f"Left out, as {feature_types.AUXILIARY_REASON}: {format_names(omitted)}. To cluster "
            "them, name them in the `views` of tl.dsmvc.",
            stacklevel=2,
        )
    modalities, index = load_entries(data, entries), data.obs.index
    join([_get_row_ids(name, modality.obs) for name, modality in modalities.items()], IN_PYTHON)
    views = {}
    for name, (view, obs, _) in modalities.items():
        if not obs.index.equals(index):
            check_unique(RowIds(location, len(index), index), IN_PYTHON)
            view = take_items(view, find_rows(obs.index, index), index)
        views[name] = view
    return views


def load_entries(data: Any, entries: Mapping[str, Entry]) -> dict[str, Modality]:
    """Load each entry. The modalities of a MuData object with `axis=1` are stacked into one view.

    Raises:
        InputError: If an entry is not a matrix, or the batches of `axis=1` cannot be stacked.
    """
    loaded = {name: Modality(e.load(), e.owner.obs, e.path) for name, e in entries.items()}
    if getattr(data, "axis", 0) != 1 or len(loaded) == 1:
        return loaded
    import pandas as pd

    views = [batch.view for batch in loaded.values()]
    owners = {id(entry.owner) for entry in entries.values()}
    if len(owners) < len(views) or any(entry.slot == "obsm" for entry in entries.values()):
        raise InputError("With axis=1 the modalities are batches. Name one X or layer of each.")
    if any(view.columns != views[0].columns for view in views):
        shared = set.intersection(*(set(view.columns) for view in views))
        if not (columns := [name for name in views[0].columns if name in shared]):
            raise InputError("With axis=1 the modalities are batches, but they share no feature.")
        views = [select_columns(view, find_rows(view.columns, columns)) for view in views]
    obs = pd.concat([batch.obs.assign(modality=name) for name, batch in loaded.items()])
    stacked = View(stack_lazily([view.values for view in views]), views[0].columns)
    return {"X": Modality(stacked, obs, "X")}


def list_entries(data: Any) -> list[Entry]:
    """List every matrix of an AnnData or MuData object, and each feature type within one."""
    if not hasattr(data, "mod"):
        matrices = _list_matrices(data, None)
        return matrices + [part for entry in matrices for part in _split_by_feature_type(entry)]
    entries = [entry for name, adata in data.mod.items() for entry in _list_matrices(adata, name)]
    # MuData stores a mask of each modality's rows in `obsm`, under the modality's name.
    return entries + [Entry(data, None, "obsm", key) for key in data.obsm if key not in data.mod]


def choose_entries(
    data: Any, names: str | Sequence[str], location: str, fitted_widths: _Widths | None = None
) -> dict[str, Entry]:
    """Resolve `names` to entries, by view name: the modality's, unless several entries share it.

    Without `names`, the entries are `X` of each modality, except sample tags, guides and controls.
    A matrix with several feature types gives an entry per default type, unless it is named as `X`
    or `fitted_widths` has all of its columns as one view.

    Raises:
        InputError: If a name is unknown or ambiguous, or `data` has no `X`.
    """
    entries, fitted_widths = list_entries(data), fitted_widths or {}
    names = [names] if isinstance(names, str) else names
    selected = [_find_entry(entries, name, location) for name in names]
    if not (selected := selected or _find_default_entries(entries, fitted_widths)):
        advice = f" Name one of {format_names(entry.name for entry in entries)}." if entries else ""
        raise InputError(f"{location} has no matrix X.{advice}")
    if "X" not in names:
        selected = [part for entry in selected for part in _select_parts(entry, fitted_widths)]
    short_names = [entry.modality or entry.name for entry in selected]
    counts = Counter(short_names)
    full_names = (entry.name if entry.modality else entry.path for entry in selected)
    return {
        short if counts[short] == 1 else full.replace("/", "_"): entry
        for short, full, entry in zip(short_names, full_names, selected, strict=True)
    }


def _get_row_ids(name: str, obs: Any) -> RowIds:
    numbering = "saved" if is_row_numbering(obs.index) else None
    return RowIds(f"modality {name!r}", len(obs), obs.index, numbering)  # type: ignore[arg-type]


def _list_matrices(adata: Any, modality: str | None) -> list[Entry]:
    entries = [Entry(adata, modality, "X")] if adata.X is not None else []
    if adata.raw is not None:
        entries.append(Entry(adata, modality, "raw"))
    for slot in ("layers", "obsm"):
        entries += [Entry(adata, modality, slot, key) for key in getattr(adata, slot) if key]
    return entries


def _split_by_feature_type(entry: Entry) -> list[Entry]:
    """Return an entry per feature type, or none if the matrix has fewer than two."""
    if entry.modality or entry.slot == "obsm":
        return []
    for column in (name for name in _TYPE_COLUMNS if name in entry.var):
        types = list(map(str, entry.var[column]))
        groups = feature_types.group_features(types, list(map(str, entry.var.index)))
        # CELLxGENE stores gene biotypes in `feature_type`.
        is_assay = column == "feature_types" or any(map(feature_types.is_primary_type, groups))
        if len(groups) > 1 and is_assay:
            return [replace(entry, modality=name, columns=group) for name, group in groups.items()]
    return []


def _select_parts(entry: Entry, fitted_widths: _Widths) -> list[Entry]:
    parts = {str(part.modality): part for part in _split_by_feature_type(entry)}
    is_fitted_whole = fitted_widths and not any(
        feature_types.is_fitted_view(name, fitted_widths) or f"{name}_{entry.name}" in fitted_widths
        for name in parts
    )
    if not parts or is_fitted_whole or len(entry.var) in fitted_widths.values():
        return [entry]
    return [parts[name] for name in feature_types.select_default_types(parts, fitted_widths)]


def _find_default_entries(entries: Sequence[Entry], fitted_widths: _Widths) -> list[Entry]:
    matrices = [entry for entry in entries if entry.slot == "X" and entry.columns is None]
    return [
        entry
        for entry in matrices
        if not feature_types.is_auxiliary_type(entry.name)
        or feature_types.is_fitted_view(entry.name, fitted_widths)
    ] or matrices


def _find_entry(entries: Sequence[Entry], name: str, location: str) -> Entry:
    type_name = feature_types.format_type_name(name)
    matches = (
        [entry for entry in entries if name == entry.path]
        or [entry for entry in entries if name == entry.name and entry.columns is None]
        or [entry for entry in entries if entry.name in (name, type_name)]
    )
    if not matches:
        known = format_names((entry.name for entry in entries), 20)
        raise InputError(f"{location} has no {name!r}; it has {known}.")
    if len(matches) > 1:
        paths = " or ".join(entry.path for entry in matches)
        raise InputError(f"{location} has several matrices named {name!r}. Name {paths}.")
    return matches[0]
