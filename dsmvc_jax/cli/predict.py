"""`dsmvc predict`, which assigns new items. It imports neither scikit-learn nor Matplotlib."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import flags
from jaxtyping import Int

from dsmvc_jax.cli import inputs, launch, options, run_directory, tables
from dsmvc_jax.errors import InputError
from dsmvc_jax.io import Dataset
from dsmvc_jax.io.dataset import infer_feature_layout
from dsmvc_jax.runtime.files import check_writable, expand_path, write_atomically
from dsmvc_jax.serialization.predictor_state import load_predictor


def run_predict(paths: Sequence[str], flag_values: flags.FlagValues) -> None:
    """Assign the items of new files to a run's clusters, and write them to `--out`.

    Args:
        paths: The run or model directory, then the file arguments.
        flag_values: The parsed flags.

    Raises:
        InputError: If the files do not match the model, or `--out` cannot be written.
    """
    run, files, output_path = expand_path(paths[0]), paths[1:], expand_path(flag_values.out)
    reader_arguments = options.get_reader_arguments(flag_values)
    model_directory, layout = run_directory.find_model(run)
    run_directory.check_inputs_preserved([output_path], inputs.list_paths(files, reader_arguments))
    _check_output_path(output_path, run, overwrite=flag_values.overwrite)
    data = inputs.read_dataset(files, reader_arguments, layout)
    launch.start_backend(preallocate=False)
    predictor = load_predictor(model_directory)
    if layout is None and (layout := infer_feature_layout(data, predictor.schema)):
        data = inputs.read_dataset(files, reader_arguments, layout)
    views = predictor.schema.encode(data.views)
    print("Views of the model:", *views.matches, sep="\n  ")
    if flag_values.rescale:
        print("Each column is matched to the fitted cohort, which assumes a similar mix of groups.")
    assignments = predictor.predict(views, data.batch, flag_values.rescale)
    clusters, outlier_mask = predictor.clusters, assignments.outlier_mask
    labels = clusters.get_labels(assignments.leaves)
    confidence = clusters.compute_confidence(assignments)
    with write_atomically(output_path) as temporary_path:
        ids = tables.encode_texts(data.ids)
        tables.write_labels(temporary_path, ids, labels, confidence, outlier_mask, clusters.names)
    sizes = zip(clusters.names, np.bincount(labels, minlength=len(clusters.names)), strict=True)
    print("Items in each cluster:", ", ".join(f"{name}: {size:,}" for name, size in sizes))
    print(f"Mean confidence is {confidence.mean():.2f}.")
    if outlier_mask is not None and outlier_mask.any():
        print(f"Outliers, which count in their nearest cluster: {outlier_mask.sum():,}.")
    if imputed_count := sum(views.missing_cells):
        print(f"Missing values imputed: {imputed_count:,}.")
    if any(values is not None for values in (data.labels, data.annotations, data.survival)):
        _print_comparisons(data, labels)
    print(output_path)


def _check_output_path(path: Path, run: Path, *, overwrite: bool) -> None:
    is_run_file = path.exists() and any(map(path.samefile, run_directory.list_run_paths(run)))
    if is_run_file or path.is_dir() or path.suffix.lower() not in (".csv", ".txt"):
        raise InputError(f"--out is {path}, but must name a .csv file that is not part of the run.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Pass --overwrite to replace it, or change --out.")
    check_writable(path.parent)


def _print_comparisons(data: Dataset, clusters: Int[np.ndarray, " rows"]) -> None:
    """Compare `clusters` with the true labels, annotations and survival in `data`."""
    from dsmvc_jax.analysis.associations import find_associations, parse_annotations
    from dsmvc_jax.analysis.truth import Truth

    if data.labels is not None and (truth := Truth.from_labels(data.labels, clusters)):
        print(truth.sentence)
    variables, survival = parse_annotations(data.annotations, data.survival, clusters, None)
    if associations := find_associations(variables, survival, clusters):
        print("Against other variables:", *associations, sep="\n  ")
