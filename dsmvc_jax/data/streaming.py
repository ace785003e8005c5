"""Large matrices, which are read and transformed in row chunks and never copied whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Int
from scipy import sparse

from dsmvc_jax.data.limits import check_size, check_unpacked_size, get_stored_size
from dsmvc_jax.errors import InputError

Matrix: TypeAlias = np.ndarray | sparse.csr_array
Selection: TypeAlias = slice | Int[np.ndarray, " selected"]

LARGE_CELLS = 2**24
_CHUNK_VALUES, _MIN_CHUNK_ROWS, _MAX_CHUNK_ROWS = 2**22, 512, 8192
SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True, eq=False)
class LazyMatrix:
    """A matrix whose rows are read on demand: `lazy[rows]` is a `Matrix`."""

    shape: tuple[int, int]
    size: int  # the approximate number of stored values
    read: Callable[[Selection], Matrix]
    ndim = 2

    def __getitem__(self, rows: Selection) -> Matrix:
        return self.read(rows)


AnyMatrix: TypeAlias = Matrix | LazyMatrix


def as_matrix(values: Any) -> Any:
    """Convert `values` to a NumPy or CSR array, without a copy where possible.

    A matrix in an open HDF5 file or Zarr store becomes a `LazyMatrix`.
    """
    if isinstance(values, LazyMatrix):
        return values
    stored = getattr(values, "group", values)
    if type(stored).__module__.partition(".")[0] in ("h5py", "zarr"):
        if getattr(stored, "ndim", None) == 2:
            return _from_file(stored, stored.shape, stored.__getitem__)
        if hasattr(stored, "keys") and "indptr" in stored:
            return _from_sparse_group(stored)
    return sparse.csr_array(values) if sparse.issparse(values) else np.asarray(values)


def as_dense(matrix: Matrix) -> np.ndarray:
    """Convert a matrix to a NumPy array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def is_sparse(matrix: AnyMatrix) -> bool:
    """Return whether the matrix's rows are sparse."""
    return bool(sparse.issparse(matrix[:1]))


def is_large(matrix: AnyMatrix) -> bool:
    """Return whether the matrix is lazy, or too large to copy."""
    return isinstance(matrix, LazyMatrix) or matrix.size > LARGE_CELLS


def map_rows(
    matrix: AnyMatrix, function: Callable[[Matrix], Matrix], added_size: int = 0
) -> AnyMatrix:
    """Apply a row-wise function: eagerly to a small matrix, and lazily to a large one.

    `added_size` is the number of stored values that `function` adds to the whole matrix.
    """
    if not is_large(matrix) and added_size <= LARGE_CELLS:
        return function(matrix)  # type: ignore[arg-type]
    shape = (matrix.shape[0], function(matrix[:1]).shape[1])
    return LazyMatrix(shape, matrix.size + added_size, lambda rows: function(matrix[rows]))


def get_row_chunks(matrices: Sequence[AnyMatrix]) -> list[slice]:
    """Split the matrices' rows into slices of bounded size."""
    n_rows, size = matrices[0].shape[0], sum(matrix.size for matrix in matrices)
    length = min(_CHUNK_VALUES * n_rows / max(size, 1), _MAX_CHUNK_ROWS)
    step = _MIN_CHUNK_ROWS * max(int(length / _MIN_CHUNK_ROWS), 1)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def stack_rows(parts: Sequence[Any]) -> Matrix:
    """Concatenate all-dense or all-sparse matrices vertically."""
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)


def stack_lazily(matrices: Sequence[AnyMatrix]) -> AnyMatrix:
    """Concatenate matrices vertically, lazily if one is large. The result is sparse if one is."""
    convert = sparse.csr_array if any(map(is_sparse, matrices)) else np.asarray
    starts = np.cumsum([0, *(matrix.shape[0] for matrix in matrices)])

    def read(rows: Selection) -> Matrix:
        rows = np.arange(*rows.indices(starts[-1])) if isinstance(rows, slice) else rows
        matrix_indices = np.searchsorted(starts, rows, side="right") - 1
        parts = [
            convert(matrix[rows[matrix_indices == index] - starts[index]])
            for index, matrix in enumerate(matrices)
        ]
        return stack_rows(parts)[np.argsort(np.argsort(matrix_indices, kind="stable"))]

    shape = (int(starts[-1]), matrices[0].shape[1])
    stacked = LazyMatrix(shape, sum(matrix.size for matrix in matrices), read)
    return stacked if any(map(is_large, matrices)) else stacked[:]


def get_filename(node: Any) -> str:
    """Return the path of the file or store that holds an HDF5 or Zarr node."""
    return str(node.file.filename if hasattr(node, "file") else node.store_path)


def _from_sparse_group(group: Any) -> AnyMatrix:
    """Read AnnData's sparse encoding, whose `sparse_dataset` breaks with some SciPy releases."""
    # Before anndata 0.7 the attributes had other names. R writes them as bytes, or in arrays.
    shape = group.attrs.get("shape", group.attrs.get("h5sparse_shape"))
    encoding = group.attrs.get("encoding-type", group.attrs.get("h5sparse_format"))
    if "csc" not in str(encoding):
        return read_sparse_rows(group, shape)
    # Reading one row of a CSC matrix scans all its columns, so the matrix is loaded.
    check_size(n_rows=int(shape[0]), n_columns=int(shape[1]), location=get_filename(group))
    check_unpacked_size(get_stored_size(group), get_filename(group))
    by_column = sparse.csc_array(tuple(group[name][:] for name in SPARSE_PARTS), tuple(shape))
    by_column.check_format()
    return by_column.tocsr()


def read_sparse_rows(group: Any, shape: Any) -> LazyMatrix:
    """Wrap the CSR matrix whose `data`, `indices` and `indptr` are in an HDF5 or Zarr group."""
    shape = tuple(map(int, shape))
    check_size(n_rows=shape[0], n_columns=shape[1], location=get_filename(group))
    values, columns, offsets = group["data"], group["indices"], group["indptr"][:].astype(np.int64)

    def read_rows(rows: Selection) -> Matrix:
        starts, stops = offsets[:-1][rows], offsets[1:][rows]
        gaps = starts[1:] != stops[:-1]
        runs = [*map(slice, [*starts[:1], *starts[1:][gaps]], [*stops[:-1][gaps], *stops[-1:]])]
        parts = (_read_slices(array, runs or [slice(0)]) for array in (values, columns))
        indptr = np.cumsum(np.append(0, stops - starts))
        matrix = sparse.csr_array((*parts, indptr), (len(starts), shape[1]))
        matrix.check_format()  # SciPy would follow a corrupt index out of bounds
        return matrix

    return _from_file(values, shape, read_rows)


def _read_slices(array: Any, slices: Sequence[slice]) -> np.ndarray:
    if len(slices) > 1 and hasattr(array, "vindex"):  # Zarr has no chunk cache
        return array.vindex[np.r_[tuple(slices)]]
    return np.concatenate([array[run] for run in slices])


def _from_file(values: Any, shape: Any, read_rows: Callable[[Selection], Matrix]) -> LazyMatrix:
    """Wrap `read_rows`, which takes a slice or sorted indices, over the stored array `values`."""
    path = get_filename(values)

    def fetch(rows: Selection) -> Matrix:
        try:
            return read_rows(rows)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"Cannot read {path}: {error}") from error

    def read(rows: Selection) -> Matrix:
        if isinstance(rows, slice):
            return fetch(rows)
        sorted_rows, inverse = np.unique(rows, return_inverse=True)
        first, last = (int(sorted_rows[0]), int(sorted_rows[-1])) if len(rows) else (0, -1)
        if last - first < 2 * len(sorted_rows):
            return fetch(slice(first, last + 1))[rows - first]
        # HDF5 is slow with many scattered rows at once.
        groups = np.split(sorted_rows, range(_MIN_CHUNK_ROWS, len(sorted_rows), _MIN_CHUNK_ROWS))
        return stack_rows([fetch(group) for group in groups])[inverse]

    return LazyMatrix(shape, values.size, read)
