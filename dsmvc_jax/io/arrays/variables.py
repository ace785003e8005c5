"""Loads MATLAB, NumPy and Matrix Market files as named variables.

A variable is a matrix, a list (a cell array), a dict (a struct), or None if it is anything else.
"""

import io
import re
import struct
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from dsmvc_jax.data.limits import check_shape, check_unpacked_size, get_stored_size, is_streamed
from dsmvc_jax.errors import InputError
from dsmvc_jax.io.files import check_zip_size, convert_read_errors, read_bytes
from dsmvc_jax.io.source import Source

_MI_COMPRESSED = 15
_NUMERIC_CLASSES = re.compile(r"double|single|logical|u?int\d+")
_NUMBER_BYTES = b"0123456789+-.eE \t\r\n" + b"nan NAN infinity INFINITY"
_BYTES_PER_ENTRY = 16


def load_variables(source: Source) -> dict[str, Any]:
    """Load a file's variables by name. A file of one unnamed matrix has the variable "array"."""
    with convert_read_errors(path := source.path):
        if source.format == ".mtx":
            return {"array": load_matrix_market(path)}
        if source.format == ".npy":
            mmap_mode: Any = "r" if is_streamed(path.stat().st_size, path) else None
            return {"array": np.load(path, mmap_mode, allow_pickle=False)}
        return _load_matlab(path) if source.format == ".mat" else _load_npz(path)


def load_matrix_market(path: Path) -> Any:
    """Load a Matrix Market file. Raise InputError for numbers that SciPy would truncate."""
    from scipy.io import mminfo, mmread

    text = read_bytes(path)
    *shape, n_entries, _, _, symmetry = mminfo(io.BytesIO(text))
    check_shape(shape, str(path))
    check_unpacked_size(_BYTES_PER_ENTRY * n_entries, path)
    header = text[: next(re.finditer(rb"(?m)^[ \t]*\d", text)).start()]
    # SciPy reads 1,5 as 1, and among integers also 1e+05, which R writes.
    if invalid := text.translate(None, _NUMBER_BYTES)[len(header.translate(None, _NUMBER_BYTES)) :]:
        line = text.count(b"\n", 0, text.index(invalid[0], len(header))) + 1
        raise InputError(
            f"{path}, line {line} has {chr(invalid[0])!r}, but takes only numbers such as 1.5e3."
        )
    body = memoryview(text)[len(header) :]
    # The newline is needed as SciPy crashes if the last line ends in a space.
    text = b"".join([re.sub(rb"(?i)integer", b"real", header), body, b"\n"])
    matrix = mmread(io.BytesIO(text), spmatrix=False)
    if symmetry != "general" and sparse.issparse(matrix) and matrix.tocsr().nnz < matrix.nnz:
        raise InputError(
            f"{path} is {symmetry}, but lists an entry twice or on both sides of the diagonal. If "
            f"it lists the whole matrix, write general for {symmetry} in its first line."
        )
    return matrix


def _load_npz(path: Path) -> dict[str, Any]:
    check_zip_size(path)
    with np.load(path, allow_pickle=False) as arrays:
        if "data" in arrays and "shape" in arrays and ("format" in arrays or "indptr" in arrays):
            check_shape(arrays["shape"], str(path))
            return {"array": _validate_sparse(sparse.load_npz(path))}
        variables: dict[str, Any] = dict.fromkeys(arrays)
        for name in variables:
            try:
                variables[name] = arrays[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
        return variables


def _validate_sparse(matrix: Any) -> Any:
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # SciPy would follow a corrupt index out of bounds
    return matrix


def _load_matlab(path: Path) -> dict[str, Any]:
    import h5py
    from scipy.io.matlab import MatReadWarning, loadmat, varmats_from_mat

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            check_unpacked_size(get_stored_size(file), path)
            return _from_hdf5(file)
    check_unpacked_size(_get_v5_size(path), path)
    with warnings.catch_warnings(action="ignore", category=MatReadWarning):
        stored = loadmat(path, spmatrix=False)
    # SciPy names every MATLAB object "None", so those are read one at a time for their names.
    if stored.pop("None", None) is not None:
        with path.open("rb") as file:
            objects = [loadmat(mat)[name] for name, mat in varmats_from_mat(file) if name == "None"]
        stored |= dict.fromkeys(opaque[0][0].decode() for opaque in objects)
    return _sort_by_name({name: _from_v5(stored[name]) for name in stored if name[:2] != "__"})


def _get_v5_size(path: Path) -> int:
    """Each variable starts with its type and size, and so does the content of a compressed one."""
    total = 0
    with path.open("rb") as file:
        tag = struct.Struct("<II" if file.read(128).endswith(b"IM") else ">II")
        while len(head := file.read(8)) == 8:
            data_type, size = tag.unpack(head)
            end = file.tell() + size
            if data_type == _MI_COMPRESSED:
                _, size = tag.unpack(zlib.decompressobj().decompress(file.read(1024), 8))
            total += size
            file.seek(end)
    return total


def _sort_by_name(variables: dict[str, Any]) -> dict[str, Any]:
    """Sort in natural order, x2 before x10, which is independent of the MATLAB version."""
    order = sorted(variables, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name))
    return {name: variables[name] for name in order}


def _from_v5(value: Any) -> Any:
    if type(value) is not np.ndarray:
        return value if sparse.issparse(value) else None  # None for an object or function
    if fields := value.dtype.names:
        structs = [_sort_by_name({n: _from_v5(s[n]) for n in fields}) for s in value.ravel("F")]
        return structs[0] if len(structs) == 1 else structs
    return [_from_v5(cell) for cell in value.ravel("F")] if value.dtype == object else value


def _from_hdf5(node: Any) -> Any:
    import h5py

    if "MATLAB_sparse" in node.attrs:
        indptr = node["jc"][()]
        stored = (node["data"][()], node["ir"][()]) if "data" in node else ([], [])
        shape = (int(node.attrs["MATLAB_sparse"]), len(indptr) - 1)
        return _validate_sparse(sparse.csc_array((*stored, indptr), shape=shape))
    if isinstance(node, h5py.Group):
        return _sort_by_name({name: _from_hdf5(node[name]) for name in node if name[0] != "#"})
    if node.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    if h5py.check_ref_dtype(node.dtype):
        return [_from_hdf5(node.file[reference]) for reference in node[()].ravel()]
    values = np.asarray(node).T  # HDF5 stores MATLAB's axes in reverse
    matlab_class = np.bytes_(node.attrs.get("MATLAB_class", "double")).decode()
    if matlab_class == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
    return values if _NUMERIC_CLASSES.fullmatch(matlab_class) else None
