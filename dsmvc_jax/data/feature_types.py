"""Groups the columns of a single-cell matrix by 10x Genomics feature type."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from jaxtyping import Int

AUXILIARY_REASON = "not expression, antibodies or peaks"

_SHORT_NAMES = {"gene_expression": "rna", "gex": "rna", "antibody_capture": "adt", "peaks": "atac"}
_PRIMARY = re.compile(r"rna|adt|atac|prot(ein)?(_expression)?|antibod(y|ies)")
_AUXILIARY = re.compile(
    r"(multiplexing|crispr_guide|antigen)_capture|hto|cmo|gdo|negative_control.*"
)
# Hashtag antibodies identify samples, but are usually declared as Antibody Capture.
_HASHTAG = re.compile(r"(?i)(.*[\W_])?(hto|cmo|hash_?tag)[\W_]?[a-z]?\d*([\W_].*)?")


def format_type_name(feature_type: str) -> str:
    """Return the view name for a feature type: `rna`, `adt`, `atac`, or the type in snake case."""
    name = re.sub(r"\W+", "_", feature_type.lower())
    return _SHORT_NAMES.get(name, name)


def group_features(
    types: Sequence[str], names: Sequence[str]
) -> dict[str, Int[np.ndarray, " columns"]]:
    """Return the column indices of each type. Given `names`, hashtag antibodies form `hto`."""
    name_by_type = {feature_type: format_type_name(feature_type) for feature_type in set(types)}
    groups = np.array([name_by_type[feature_type] for feature_type in types], object)
    for index in np.flatnonzero(groups == "adt").tolist() if len(names) else ():
        if _HASHTAG.fullmatch(names[index]):
            groups[index] = "hto"
    return {name: np.flatnonzero(groups == name) for name in dict.fromkeys(groups)}


def select_default_types(type_names: Collection[str], fitted_names: Iterable[str]) -> list[str]:
    """Return the fitted types; else expression, antibodies and peaks; else all `type_names`."""
    fitted = [name for name in type_names if is_fitted_view(name, fitted_names)]
    return fitted or list(filter(_PRIMARY.fullmatch, type_names)) or list(type_names)


def is_fitted_view(name: str, fitted_names: Iterable[str]) -> bool:
    """Return whether a fitted view has this name, with or without the prefix from `prefix=file`."""
    return any(f"_{fitted}".endswith(f"_{name}") for fitted in fitted_names)


def is_primary_type(name: str) -> bool:
    """Return whether `name` denotes expression, antibodies or peaks."""
    return bool(_PRIMARY.fullmatch(format_type_name(name)))


def is_auxiliary_type(name: str) -> bool:
    """Return whether `name` denotes sample tags, guides or controls."""
    return bool(_AUXILIARY.fullmatch(format_type_name(name)))
