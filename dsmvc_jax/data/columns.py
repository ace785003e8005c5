"""One view's fitted columns, and their encoding as numbers."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dsmvc_jax.data.categories import format_category, normalize_category
from dsmvc_jax.data.raw import RawView
from dsmvc_jax.data.streaming import AnyMatrix, Matrix, as_dense, is_sparse, map_rows
from dsmvc_jax.data.views import View, find_rows, format_names, take_columns
from dsmvc_jax.errors import InputError

_MAX_CATEGORIES = 1000


@dataclass(frozen=True)
class Columns:
    """The columns of one fitted view.

    Attributes:
        view: The view's name.
        width: The number of columns before one-hot encoding.
        names: The column names, if the view had any.
        categories: The values of each categorical column, by position.
        booleans: The positions of the boolean columns.
        is_sparse: Whether the view was a sparse matrix.
        merges_spellings: Whether categories match regardless of case and Unicode form.
    """

    view: str
    width: int
    names: tuple[str, ...] | None = None
    categories: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    booleans: tuple[int, ...] = ()
    is_sparse: bool = False
    merges_spellings: bool = False

    @classmethod
    def infer(cls, view: str, raw: RawView) -> "Columns":
        """Infer the columns of the view named `view` from its data."""
        data, width = raw.data, raw.data.shape[1]
        if isinstance(data, View):
            return cls(view, width, raw.columns, is_sparse=is_sparse(data.values))
        import pandas as pd

        categories, booleans = {}, []
        for position, dtype in enumerate(data.dtypes):
            if dtype.kind in "iuf":
                continue
            column = data.iloc[:, position]
            if pd.api.types.infer_dtype(column) == "boolean":
                booleans.append(position)
            elif dtype == "category" or as_numbers(column, f"View {view!r}") is None:
                categories[position] = _list_categories(column, view)
        return cls(view, width, raw.columns, categories, tuple(booleans), merges_spellings=True)

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON-serializable data."""
        return vars(self) | {
            "names": self.names and list(self.names),
            "categories": {str(index): list(values) for index, values in self.categories.items()},
            "booleans": list(self.booleans),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Columns":
        """Restore the columns from the output of `to_json`."""
        restored: dict[str, Any] = {
            "names": saved["names"] and tuple(saved["names"]),
            "categories": {int(i): tuple(values) for i, values in saved["categories"].items()},
            "booleans": tuple(saved["booleans"]),
        }
        return cls(**saved | restored)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the encoded columns; a category is `column=value`."""
        names: list[str] = []
        for position, name in enumerate(self.names or map(str, range(self.width))):
            names += [f"{name}={value}" for value in self.categories.get(position, ())] or [name]
        return tuple(names)

    @property
    def starts(self) -> np.ndarray:
        """Each column's offset in the encoded matrix, followed by that matrix's width."""
        widths = np.ones(self.width, int)
        widths[list(self.categories)] = [len(values) for values in self.categories.values()]
        return np.concatenate([[0], widths.cumsum()])

    def encode(self, raw: RawView) -> AnyMatrix:
        """Convert a view to a float matrix with the fitted columns, in their fitted order.

        Raises:
            InputError: If the columns do not match, or a numeric column holds text.
        """
        data, order = raw.data, self._find_column_order(raw)
        if isinstance(data, View) and not self.categories:

            def convert_rows(values: Matrix) -> Matrix:
                values = values.astype(_choose_float_type([values.dtype]), copy=False)
                return values if order is None else take_columns(values, order)

            added_size = data.shape[0] * len(self.find_absent_columns(raw))
            return map_rows(data.values, convert_rows, added_size)
        if isinstance(data, View):
            import pandas as pd

            data = pd.DataFrame(as_dense(data.values[:]))
        if order is not None:
            reordered = data.set_axis(range(data.shape[1]), axis=1).reindex(columns=order)
            data = reordered.set_axis(self.names, axis=1)
        if not self.categories and all(dtype.kind in "biuf" for dtype in data.dtypes):
            return data.to_numpy(_choose_float_type(list(data.dtypes)), na_value=np.nan)
        return np.column_stack([self._encode_column(data.iloc[:, i], i) for i in range(self.width)])

    def decode(self, matrix: np.ndarray, index: Any) -> Any:
        """Invert `encode`: return a data frame with `index`, or `matrix` if there are no names."""
        if self.names is None and not self.categories:
            return matrix
        import pandas as pd

        starts = self.starts
        frame = pd.DataFrame(matrix[:, starts[:-1]], index=index)
        unknown = frame.isna().to_numpy()
        for position, values in self.categories.items():
            block = matrix[:, starts[position] : starts[position + 1]]
            codes = np.where(unknown[:, position] | ~block.any(axis=1), -1, block.argmax(axis=1))
            frame.isetitem(position, pd.Categorical.from_codes(codes, list(values)))
        for position in self.booleans:
            is_true = matrix[:, starts[position]] > 0.5
            frame.isetitem(position, pd.arrays.BooleanArray(is_true, unknown[:, position]))
        return frame.set_axis(list(self.names), axis=1) if self.names else frame

    def find_absent_columns(self, raw: RawView) -> list[str]:
        """List the fitted columns that a view with named columns lacks."""
        names = set(raw.columns or self.names or ())
        return [name for name in self.names or () if name not in names]

    def _find_column_order(self, raw: RawView) -> np.ndarray | None:
        """Return each fitted column's position in `raw`, or -1; None if the order is unchanged."""
        if self.names is None or raw.columns is None or raw.columns == self.names:
            if raw.data.shape[1] != self.width:
                raise InputError(
                    f"View {self.view!r} was fitted with {self.width:,} columns, "
                    f"but got {raw.data.shape[1]:,}."
                )
            return None
        order = find_rows(raw.columns, self.names)
        if 2 * len(absent := self.find_absent_columns(raw)) >= self.width:
            raise InputError(
                f"View {self.view!r} lacks the columns {format_names(absent)}, which are "
                f"{len(absent):,} of its {self.width:,} and too many to fill in; "
                f"it got {format_names(raw.columns)}."
            )
        counts = Counter(self.names + raw.columns)
        if repeated := [name for name in dict.fromkeys(self.names) if counts[name] > 2]:
            raise InputError(
                f"View {self.view!r} repeats the column name {format_names(repeated)}, so its "
                "columns must come in their fitted order."
            )
        return order

    def _encode_column(self, column: Any, position: int) -> np.ndarray:
        if position not in self.categories:
            return as_numbers(column, f"View {self.view!r}", required=True).to_numpy()
        codes, unique_values = column.factorize()
        to_key = normalize_category if self.merges_spellings else format_category
        known = find_rows(map(to_key, self.categories[position]), map(to_key, unique_values))
        one_hot = np.append(known, -1)[codes, None] == np.arange(len(self.categories[position]))
        return np.where(codes[:, None] < 0, np.nan, one_hot)


def as_numbers(column: Any, location: str, *, required: bool = False) -> Any:
    """Convert a pandas column to floats. Return None if it is mostly text and not `required`.

    Raises:
        InputError: If there is text among the numbers. The message starts with `location`.
    """
    import pandas as pd

    if column.dtype.kind in "biuf":
        return column.astype(float)
    if column.dtype.kind in "cmM":
        raise InputError(
            f"{location}, column {column.name!r} holds {column.dtype}. Make it a number or drop it."
        )
    numbers = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
    text = column[numbers.isna().to_numpy() & column.notna().to_numpy()]
    if text.empty:
        return numbers
    if not required and len(text) > numbers.count():
        return None
    raise InputError(
        f"{location}, row {text.index.tolist()[0]!r}, column {column.name!r} has the text "
        f"{str(text.iloc[0])[:60]!r} where a number belongs. Correct it or leave it empty."
    )


def is_free_text(column: Any) -> bool:
    """Return whether a text column has too many distinct values to be categorical."""
    n_values = column.nunique()
    return n_values > _MAX_CATEGORIES or n_values > max(10, 0.9 * column.count())


def _list_categories(column: Any, view: str) -> tuple[Any, ...]:
    """Return the sorted categories, each in its most common spelling."""
    if is_free_text(column):
        raise InputError(
            f"View {view!r}, column {column.name!r} has {column.nunique():,} different values, too "
            "many for categories. If it is an ID, make it the index with set_index(); else drop it."
        )
    counts = Counter(column.dropna().tolist()).most_common()
    values = (value if isinstance(value, str | int | float) else str(value) for value, _ in counts)
    by_key: dict[str, Any] = {}
    for value in values:
        by_key.setdefault(normalize_category(value), value)
    return tuple(sorted(by_key.values(), key=format_category)) or ("",)


def _choose_float_type(dtypes: list[Any]) -> type:
    """Return float32 if it represents every value exactly, else float64."""
    is_exact = all(getattr(d, "itemsize", 8) <= (4 if d.kind == "f" else 2) for d in set(dtypes))
    return np.float32 if is_exact else np.float64
