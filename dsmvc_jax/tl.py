"""`tl.dsmvc`, which clusters an AnnData or MuData object as scanpy's tools do."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from dsmvc_jax.data.modalities import Entry, choose_entries, select_views
from dsmvc_jax.data.views import find_rows, format_names, select_columns, take_items
from dsmvc_jax.errors import InputError
from dsmvc_jax.estimator import DSMVC
from dsmvc_jax.inference.assignments import make_default_names
from dsmvc_jax.report.drawing import colours

__all__ = ["dsmvc", "load_views", "store_results"]

DEFAULT_KEY = "dsmvc"


def dsmvc(
    data: Any,
    n_clusters: int | str = "auto",
    *,
    resolution: float = 1.0,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    known_labels: str | None = None,
    views: str | Sequence[str] | None = None,
    mask_var: str | Mapping[str, Any] | None = None,
    batch: str | None = None,
    key_added: str | None = None,
    **parameters: Any,
) -> DSMVC:
    """Cluster the observations, and write the results into `data` as `store_results` does.

    Args:
        data: An AnnData or MuData object.
        n_clusters: The number of clusters, or "auto" to choose it.
        resolution: Above 1, "auto" chooses more clusters; below 1, fewer.
        restrict_to: A column of `obs` and some of its categories, such as `("dsmvc", ["3"])`. Only
            those observations are clustered, as "3,0", "3,1" and so on; the others keep their
            category.
        known_labels: The column of `obs` with the class of some observations, and NaN elsewhere.
        views: Layers or representations, such as `["counts", "protein_expression"]` or
            `["rna/counts", "adt/X_pca"]`. By default, `X` of each modality.
        mask_var: A boolean column of `var`, such as "highly_variable", which selects the features
            of each view that has it. Or, by the view's name, such a column or a boolean array.
        batch: The column of `obs` with a donor, site or run to correct for.
        key_added: The key of the results: by default "dsmvc", or "dsmvc_R" with `restrict_to`.
        **parameters: Further arguments of `DSMVC`, such as `random_state`.

    Returns:
        The fitted model. With `restrict_to`, it is a model of those observations only.

    Raises:
        InputError: If an argument does not match `data`, which is then unchanged.
    """
    if not hasattr(data, "obs_names"):
        raise InputError(
            f"tl.dsmvc takes AnnData or MuData, not {type(data).__name__}. Use DSMVC().fit."
        )
    fitted_views = load_views(data, views, mask_var)
    columns = {
        parameter: _get_obs_column(data, name, parameter).to_numpy(object)
        for parameter, name in (("batch", batch), ("known_labels", known_labels))
        if name is not None
    }
    model = DSMVC(n_clusters, resolution=resolution, **parameters)
    if restrict_to is None:
        _fit_with_ids(model, fitted_views, data.obs_names, columns)
        store_results(data, model, key_added or DEFAULT_KEY)
        return model

    parent_labels, categories = _parse_restriction(data, restrict_to)
    indices = np.flatnonzero(parent_labels.isin(categories))
    ids = data.obs_names[indices]
    subsets = {name: take_items(view, indices, ids) for name, view in fitted_views.items()}
    arguments = {name: values[indices] for name, values in columns.items()}
    _fit_with_ids(model, subsets, ids, arguments | {"batches_match": True})
    rows = np.full(data.n_obs, -1)
    rows[indices] = np.arange(len(indices))
    labels = _nest_labels(parent_labels, categories, model)
    _write_results(data, model, key_added or f"{DEFAULT_KEY}_R", rows, labels)
    return model


def load_views(
    data: Any,
    views: str | Sequence[str] | None = None,
    mask_var: str | Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Select the matrices that `dsmvc` fits, for a model's `predict`, `split_cluster` or `markers`.

    Those methods read `X` from an AnnData or MuData object, so a model of layers needs this.

    Args:
        data: An AnnData or MuData object.
        views: As for `dsmvc`.
        mask_var: As for `dsmvc`.

    Returns:
        The views by name, with their rows in the order of `data.obs_names`.

    Raises:
        InputError: If `data` lacks a view or a mask.
    """
    entries = choose_entries(data, views or (), f"The {type(data).__name__} object")
    loaded = select_views(data, views or ())
    entries = {name: entries[name] for name in loaded if name in entries}  # unless stacked
    for name, mask in _get_feature_masks(entries, mask_var).items():
        loaded[name] = select_columns(loaded[name], np.flatnonzero(mask))
    return loaded


def store_results(
    data: Any,
    model: DSMVC,
    key_added: str = DEFAULT_KEY,
    *,
    rows: Int[np.ndarray, " obs"] | None = None,
) -> None:
    """Write the results of a model, such as an edited one, into the data that it was fitted on.

    With the default key, `obs` gets `dsmvc`, `dsmvc_confidence`, `dsmvc_is_outlier` and, once the
    clusters have names, `dsmvc_name`; so does each modality's `obs`. The other results are
    `obsm["X_dsmvc"]`, `obsm["dsmvc_levels"]`, `uns["dsmvc"]` and `uns["dsmvc_colors"]`.

    Args:
        data: An AnnData or MuData object.
        model: A fitted model. If it was saved without its embedding, `obsm` does not get that.
        key_added: The key of the results.
        rows: Each observation's index in `model.labels_`, or -1. By default, they are matched by
            ID, or by position if the model has no IDs.

    Raises:
        InputError: If the observations cannot be matched to the model's rows.
    """
    rows = _match_rows(data, model) if rows is None else rows
    labels = _make_categorical(model.labels_, make_default_names(model.n_clusters_), rows)
    _write_results(data, model, key_added, rows, labels)


def _fit_with_ids(model: DSMVC, views: Any, ids: Any, arguments: Mapping[str, Any]) -> None:
    """A `View` has no index, so the model is given the observations' IDs after the fit."""
    model._set_state(model.fit(views, **arguments)._get_state()._replace(ids=ids))


def _match_rows(data: Any, model: DSMVC) -> Int[np.ndarray, " obs"]:
    ids, row_count = model._get_state().ids, len(model.labels_)
    if (ids is None and data.n_obs == row_count) or np.array_equal(ids, data.obs_names):
        return np.arange(row_count)
    if ids is None or (rows := find_rows(ids, data.obs_names)).max() < 0:
        raise InputError(
            f"The {data.n_obs:,} observations of data do not match the {row_count:,} rows that "
            "model was fitted on. Pass the fitted object, or call model.predict."
        )
    return rows


def _write_results(
    data: Any, model: DSMVC, key: str, rows: Int[np.ndarray, " obs"], labels: Any
) -> None:
    """`labels` is the categorical that becomes `obs[key]`."""
    import pandas as pd

    names, is_absent = model.cluster_names_, rows < 0
    levels = {
        f"k{k}": _make_categorical(level, make_default_names(k), rows)
        for k, level in model.levels_.items()
    }
    columns = {
        key: labels,
        f"{key}_confidence": np.where(is_absent, np.nan, model.confidence_[rows]),
        f"{key}_is_outlier": model.outlier_mask_[rows] & ~is_absent,
    }
    if tuple(names) != make_default_names(len(names)):
        columns[f"{key}_name"] = _make_categorical(model.labels_, names, rows)
    _write_obs(data, key, columns)
    modalities = list(getattr(data, "mod", {}).values())
    modality_rows = _find_modality_rows(data.obs.index, [m.obs.index for m in modalities])
    for modality, indices in zip(modalities, modality_rows, strict=True):
        _write_obs(modality, key, {name: values[indices] for name, values in columns.items()})
    if hasattr(model, "embedding_"):
        data.obsm[f"X_{key}"] = np.where(is_absent[:, None], np.nan, model.embedding_[rows])
    data.obsm[f"{key}_levels"] = pd.DataFrame(levels, data.obs.index)
    parameters = model.get_params().items()
    data.uns[key] = {  # only types that HDF5 can store, and no user's text as a key
        "params": {name: v for name, v in parameters if isinstance(v, str | int | float)},
        "verdict": str(model.verdict_),
        "strength": model.verdict_.strength,
        "has_clear_groups": bool(model.has_clear_groups_),
        "stability": model.stability_,
        "cluster_names": names,
        "edits": "\n".join(model.edits_),
        "view_names": list(model.view_names_),
        "view_types": list(model.view_types_.values()),
        "view_weights": model.view_weights_,
    }


def _find_modality_rows(ids: Any, modality_ids: Sequence[Any]) -> list[Int[np.ndarray, " rows"]]:
    """Return each modality's indices in `ids`. Stacked batches may repeat IDs."""
    rows = np.arange(len(ids))
    if ids.equals(ids[:0].append(modality_ids)):
        return np.split(rows, np.cumsum([len(index) for index in modality_ids])[:-1])
    return [rows if index.equals(ids) else find_rows(ids, index) for index in modality_ids]


def _write_obs(data: Any, key: str, columns: Mapping[str, Any]) -> None:
    """Set `columns` and their colors, and delete the names of an earlier result."""
    data.obs.drop(columns=f"{key}_name", errors="ignore", inplace=True)
    data.uns.pop(f"{key}_name_colors", None)
    for name, values in columns.items():
        if not hasattr(values, "categories"):
            data.obs[name] = values
            continue
        # scanpy's rank_genes_groups refuses a category without observations.
        data.obs[name] = values.remove_unused_categories()
        palette = colours.get_cluster_palette(len(values.categories))
        codes = np.unique(values.codes[values.codes >= 0])
        data.uns[f"{name}_colors"] = [colours.as_hex(palette[code]) for code in codes]


def _make_categorical(
    labels: Int[np.ndarray, " rows"], names: Sequence[str], rows: Int[np.ndarray, " obs"]
) -> Any:
    import pandas as pd

    codes = np.where(rows < 0, -1, labels[rows])
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))


def _parse_restriction(data: Any, restrict_to: Any) -> tuple[Any, list[str]]:
    """Return the column of `restrict_to` as a categorical of strings, and its listed categories."""
    import pandas as pd

    if not isinstance(restrict_to, tuple | list) or len(restrict_to) != 2:
        raise InputError(f"restrict_to is {restrict_to!r}; use a pair such as ('dsmvc', ['3']).")
    column = _get_obs_column(data, restrict_to[0], "restrict_to")
    labels = pd.Categorical(column).remove_unused_categories().rename_categories(str)
    categories = list(dict.fromkeys(map(str, np.ravel(restrict_to[1]))))
    if not categories or not set(categories) <= set(labels.categories):
        raise InputError(
            f"restrict_to lists {categories}, but obs[{restrict_to[0]!r}] has "
            f"{format_names(labels.categories, 20)}."
        )
    return labels, categories


def _nest_labels(parent_labels: Any, categories: Sequence[str], model: DSMVC) -> Any:
    """Replace `categories` by `model`'s clusters, which are named as scanpy's `leiden` does."""
    import pandas as pd

    parts = np.array([f"{'-'.join(categories)},{k}" for k in range(model.n_clusters_)], object)
    values = np.array(parent_labels, object)
    values[parent_labels.isin(categories)] = parts[model.labels_]
    order = (
        name
        for parent in parent_labels.categories
        for name in (parts if parent in categories else [parent])
    )
    return pd.Categorical(values, pd.Index(dict.fromkeys(order), dtype=object))


def _get_feature_masks(
    entries: Mapping[str, Entry], mask_var: str | Mapping[str, Any] | None
) -> dict[str, Bool[np.ndarray, " features"]]:
    tables = {name: entry.var for name, entry in entries.items() if entry.slot != "obsm"}
    if not isinstance(mask_var, Mapping | str | None):
        raise InputError("mask_var must be the name of a column of var, or a dict by view.")
    if isinstance(mask_var, str):
        column = mask_var
        # Feature types share one var, whose mask often selects only genes.
        unmasked = [
            n for n, e in entries.items() if e.columns is not None and not np.any(e.var.get(column))
        ]
        mask_var = {n: column for n, var in tables.items() if column in var and n not in unmasked}
        if not mask_var:
            raise InputError(f"mask_var is {column!r}, but no view's var has that column.")
    masks = {}
    for name, selector in (mask_var or {}).items():
        if name not in tables:
            raise InputError(
                f"mask_var names {name!r}; the views with a var are {format_names(tables)}."
            )
        var = tables[name]
        mask = np.asarray(var.get(selector) if isinstance(selector, str) else selector)
        if mask.dtype != bool or mask.shape != (len(var),) or not mask.any():
            raise InputError(
                f"mask_var for {name!r} must be True or False for each of its {len(var):,} "
                "features, and True for some."
            )
        masks[name] = mask
    return masks


def _get_obs_column(data: Any, name: str, parameter: str) -> Any:
    """Return a column of `data.obs`, or else combine that column of the modalities' `obs`."""
    if not isinstance(name, str):
        raise InputError(f"{parameter} must name a column of obs.")
    if name in data.obs:
        return data.obs[name]
    modalities = getattr(data, "mod", {}).values()
    if not (columns := [m.obs[name].astype(object) for m in modalities if name in m.obs]):
        raise InputError(
            f"{parameter} is {name!r}, but obs has only {format_names(data.obs, 20) or 'IDs'}."
        )
    return functools.reduce(lambda a, b: a.combine_first(b), columns).reindex(data.obs_names)
