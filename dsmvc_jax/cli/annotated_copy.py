"""`--write`: a copy of an AnnData or MuData file that includes the results."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from dsmvc_jax.cli import run_directory
from dsmvc_jax.data.ids import is_row_numbering
from dsmvc_jax.data.join import Advice, RowIds, look_up
from dsmvc_jax.errors import InputError
from dsmvc_jax.io import Dataset
from dsmvc_jax.io.tables.values import as_strings
from dsmvc_jax.runtime.files import check_writable, write_atomically

_FORMATS = (".h5ad", ".h5mu")
_ADVICE = Advice(*["For --write, give every file the IDs that obs has."] * len(Advice._fields))


class AnnotatedCopy(NamedTuple):
    """The input file and the path of its copy, which are validated before the fit."""

    source: Path
    target: Path

    @classmethod
    def from_inputs(
        cls, target: Path, inputs: Sequence[Path], *, overwrite: bool
    ) -> "AnnotatedCopy":
        """Find the input that `target`, the value of `--write`, is to be a copy of.

        Raises:
            InputError: If there is not exactly one input of that format, or `target` is in use.
        """
        sources = [path for path in inputs if path.suffix.lower() == target.suffix.lower()]
        if target.suffix.lower() not in _FORMATS or len(sources) != 1 or target.is_dir():
            raise InputError(
                f"--write={target} saves a copy of an input with the results in it, so it must "
                "name an .h5ad or .h5mu file, and exactly one input must be of that format."
            )
        run_directory.check_inputs_preserved([target], inputs, "--write")
        if target.exists() and not overwrite:
            raise InputError(f"{target} exists. Pass --overwrite to replace it, or change --write.")
        check_writable(target.parent)
        return cls(sources[0], target)

    def find_items(self, data: Dataset, match_ids: str | None) -> Int[np.ndarray, " obs"]:
        """Return the index in `data` of each observation of the source file, or -1.

        Raises:
            InputError: If the file predates anndata 0.7, or its IDs do not match those of `data`.
        """
        import h5py
        from anndata.io import read_elem

        with h5py.File(self.source) as file:
            if not isinstance(file["obs"], h5py.Group):
                raise InputError(
                    f"--write cannot add to {self.source}, which is from before anndata 0.7. Read "
                    "it with anndata, and write it again."
                )
            obs = read_elem(file["obs"])
        columns = [layout.get("id_column") for layout in data.layout.values()]
        named = [as_strings(obs[name]).to_numpy(object) for name in columns if name in obs]
        ids = named[0] if named else obs.index.to_numpy(object)
        if np.array_equal(ids, data.ids):
            return np.arange(len(ids))
        results, observations = (
            RowIds(location, len(row_ids), row_ids, "saved" if is_row_numbering(row_ids) else None)
            for location, row_ids in (("the result", data.ids), (f"obs of {self.source}", ids))
        )
        return look_up(results, observations, _ADVICE, match_ids)

    def write(self, model: Any, items: Int[np.ndarray, " obs"]) -> None:
        """Copy the source file and add the results of `items`, without loading any matrix."""
        import anndata
        import h5py

        from dsmvc_jax import tl

        with write_atomically(self.target) as temporary_path:
            shutil.copyfile(self.source, temporary_path)
            with (
                h5py.File(temporary_path, "r+") as file,
                anndata.settings.override(allow_write_nullable_strings=True),
            ):
                groups = [file, *file.get("mod", {}).values()]
                root, *modalities = annotations = [
                    SimpleNamespace(obs=anndata.io.read_elem(group["obs"]), obsm={}, uns={})
                    for group in groups
                ]
                root.mod = dict(enumerate(modalities))
                tl.store_results(root, model, rows=items)
                for group, annotation in zip(groups, annotations, strict=True):
                    anndata.io.write_elem(group, "obs", annotation.obs)
                    for slot in ("obsm", "uns"):
                        if slot not in group:
                            anndata.io.write_elem(group, slot, {})
                        for name, value in getattr(annotation, slot).items():
                            anndata.io.write_elem(group[slot], name, value)
