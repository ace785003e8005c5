"""The state of a table while it is converted to a view."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Bool

from dsmvc_jax.data.matching import contains_majority
from dsmvc_jax.io.file_view import FileView
from dsmvc_jax.io.names import find_column
from dsmvc_jax.io.options import NONE, Layout
from dsmvc_jax.io.tables.text import Text
from dsmvc_jax.io.tables.values import is_text, normalize_numbers, try_floats

MIN_ROWS = 20  # fewer can be distinct, sorted or alike by chance


@dataclass(eq=False)
class Table(FileView):
    """The entries below the header, in columns numbered from 0, and what is known about them.

    Attributes:
        patterns: The names or patterns of the selected columns, if not all are selected.
        text: The contents of a text file or sheet, until it is parsed into `frame`.
        first_is_id: Whether the format or a transposition has put the IDs in the first column.
        annotation_counts: The numbers of columns that describe the features, and of rows that
            describe the items, as a GCT file declares them.
        other_ids: The identifier columns, which are not features even if they are not the IDs.
        excluded: The reason for each column that must not be a feature.
        required: The columns that the user selected by their exact names.
        fitted: The layout of the fitted table that this one corresponds to.
        fitted_columns: For each list or key in that layout, the indices of those columns here.
        ambiguities: For each unresolved option, the flag, its possible values, and the reason.
    """

    patterns: tuple[str, ...] = ()
    text: Text | None = None
    frame: Any = None
    names: list[str] | None = None
    decimal: str = "."
    items_in: str | None = None
    first_is_id: bool = False
    annotation_counts: tuple[int, int] = (0, 0)
    id_index: int | None = None
    label_index: int | None = None
    other_ids: set[int] = field(default_factory=set)
    excluded: dict[int, str] = field(default_factory=dict)
    required: set[int] = field(default_factory=set)
    fitted: Layout = field(default_factory=dict)
    fitted_columns: Mapping[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    ambiguities: list[tuple[str, tuple[str, ...], str]] = field(default_factory=list)

    def copy(self, **changes: Any) -> "Table":
        """Copy the table's state. The frame is shared, as it is never modified in place."""
        state = {key: copy(v) for key, v in vars(self).items() if isinstance(v, list | set | dict)}
        return replace(self, **{**state, **changes})  # type: ignore[arg-type]

    def get_option(self, flag: str) -> Any:
        """Return the user's value of an option, else the value that the fitted table had."""
        value = getattr(self.options, flag)
        return self.fitted.get(flag, value) if value in (None, ()) else value

    def get_name(self, index: int) -> str:
        """Return a column's name, or "" if the table has no header."""
        return self.names[index] if self.names else ""

    def describe_column(self, index: int) -> str:
        """Describe a column in a message, by name or by position."""
        name = self.get_name(index)
        return f"column {name!r}" if is_text(name) else f"column {index} (counting from 0)"

    def omit_columns(self, reasons: Mapping[int, str]) -> None:
        """Record that these columns were left out."""
        for index in sorted(reasons):
            self.omit("columns", [self.get_name(index) or f"number {index}"], reasons[index])

    def find_option_column(self, flag: str) -> int | None:
        """Return the column that the user named for `flag`, else the fitted one."""
        if (requested := getattr(self.options, flag)) == NONE:
            return None
        if (index := find_column(requested, self.names, self.frame.shape[1])) is None:
            return min(self.fitted_columns[flag], default=None)
        self.used_options.add(flag)
        return index

    def find_columns(self, names: Iterable[str]) -> list[int]:
        """Return the indices of the columns with these names."""
        names = set(names)
        return [index for index, name in enumerate(self.names or ()) if name in names]

    def find_ignored_columns(self) -> set[int]:
        """Return the columns that `ignore` matches by name or, without a header, by position."""
        names = self.names or [str(index) for index in self.frame]
        ignored = self.match_ignored(names)
        return {index for index, name in enumerate(names) if name in ignored}

    def find_text_columns(self) -> list[int]:
        """Return the columns that pandas did not parse as numbers."""
        return [index for index, dtype in enumerate(self.frame.dtypes) if dtype.kind not in "biuf"]

    def find_blank_rows(self) -> Bool[np.ndarray, " rows"]:
        """Return the mask of the rows without any entry."""
        first = self.frame[0]
        mask = np.array((first.astype(object) == "") | (first.isna() & (first.dtype.kind == "O")))
        if mask.any():
            candidates = self.frame[mask].astype(object)
            mask[mask] = (candidates.isna() | (candidates == "")).all(axis=1)
        return mask

    def parse_numbers(self, column: Any) -> Any:
        """Convert a column to floats if all entries are numbers or missing, else normalize it."""
        return try_floats(normalize_numbers(column, self.decimal, self.get_option("na_values")))

    def list_column_keys(self) -> list[str | int]:
        """List each column's key in a layout: its name if that is unique, else its index."""
        counts = Counter(self.names)
        names = self.names or [""] * self.frame.shape[1]
        return [name if counts[name] == 1 else index for index, name in enumerate(names)]

    def are_fitted_names(self, names: Sequence[str]) -> bool:
        """Return whether `names` includes most of the fitted features."""
        return contains_majority(set(names), set(self.fitted.get("columns") or ()))

    def locate_fitted_columns(self) -> None:
        """Set `fitted_columns`. This table may lack the fitted one's labels or IDs."""
        if not (layout := self.fitted):
            return
        keys, width = layout["keys"], self.frame.shape[1]
        for absent in ({layout["label_column"]}, {layout["id_column"], *layout["left_out"]}):
            keys = [key for key in keys if key not in absent] if len(keys) > width else keys
        indices = {key: index for index, key in enumerate(keys) if len(keys) == width}
        if self.names and layout["header"]:
            indices = {key: index for key, index in indices.items() if isinstance(key, int)}
            indices |= {name: index for index, name in enumerate(self.names)}
        roles = {role: [layout[role]] for role in ("id_column", "label_column")}
        roles |= {role: layout[role] for role in ("left_out", "categories", "keys")}
        columns = {role: {indices[k] for k in roles[role] if k in indices} for role in roles}
        columns["features"] = columns["keys"].union(self.find_columns(layout["columns"] or ()))
        columns["features"] -= columns["id_column"] | columns["label_column"] | columns["left_out"]
        self.fitted_columns = columns


def format_patterns(names: Iterable[Any]) -> str:
    """Join names as the value of a list flag, with a wildcard for each comma or equals sign."""
    return ",".join(re.sub("[,=]", "?", str(name)) for name in names)


def format_flag(flag: str, names: Iterable[Any], view: str = "") -> str:
    """Format a flag that lists `names`, for all views or for one, quoted for a shell."""
    return shlex.quote(f"--{flag}={view}{'=' * bool(view)}{format_patterns(names)}")
