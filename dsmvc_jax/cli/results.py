"""Writes the files of a run, for `dsmvc fit` and `dsmvc edit`."""

import json
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from absl import flags

from dsmvc_jax.cli import run_directory, tables
from dsmvc_jax.io import Dataset
from dsmvc_jax.runtime.files import expand_path

if TYPE_CHECKING:
    from dsmvc_jax.report import Result


class Output(NamedTuple):
    """The values of `--out`, `--overwrite` and `--figures`."""

    directory: Path
    overwrite: bool
    include_figures: bool

    @classmethod
    def from_flags(cls, flag_values: flags.FlagValues) -> "Output":
        """Take the three values from the parsed flags."""
        return cls(expand_path(flag_values.out), flag_values.overwrite, flag_values.figures)

    def check_available(
        self, reader_arguments: Mapping[str, Any], input_paths: Sequence[Path]
    ) -> None:
        """Check, before any computation, that the run can be written.

        Args:
            reader_arguments: The reading flags, which determine the optional outputs.
            input_paths: The files that must not be replaced.

        Raises:
            InputError: As `run_directory.check_available` does.
        """
        names = [run_directory.LEVELS, run_directory.MARKERS, run_directory.METHODS]
        if reader_arguments["annotate"] or reader_arguments["survival"]:
            names.append(run_directory.ASSOCIATIONS)
        if self.include_figures:
            names.append(f"{run_directory.FIGURES}/map.pdf")
            names += run_directory.list_figures(self.directory)
        run_directory.check_available(self.directory, names, input_paths, overwrite=self.overwrite)

    def write_run(
        self,
        model: Any,
        data: Dataset,
        views: Any,
        provenance: Mapping[str, Any],
        source_run: Path | None = None,
    ) -> None:
        """Print the findings, and replace the directory's run atomically.

        Args:
            model: The fitted estimator.
            data: The fitted files.
            views: The views of `data`, which may have been validated already.
            provenance: The entries of `summary.json` that record the inputs and settings.
            source_run: The run that `model` is an edit of, and whose embedding it shares.
        """
        from dsmvc_jax import report

        survival = data.survival
        if columns := provenance["settings"]["survival"]:  # the time's name states its unit
            survival = survival.rename(columns={"time": columns.split(",")[0]})
        result = report.Result.of(
            model,
            views,
            data.labels,
            data.notes,
            annotations=data.annotations,
            survival=survival,
            batch=data.batch,
            ids=data.ids,
            run_directory=self.directory,
        )
        print("Views:")
        for name, view in result.views.items():
            line = f"  {name}: {view.view_type}, weight {view.weight:.2f}."
            print(*filter(None, [line, view.sentinel_note]))
        print(*result.findings, sep="\n")
        summary = result.summary() | dict(provenance)
        with run_directory.commit_results(
            self.directory, summary, overwrite=self.overwrite
        ) as staging:
            with ThreadPoolExecutor(2) as pool:
                page = pool.submit(report.write_report, result, staging / run_directory.REPORT)
                saving = pool.submit(model.save, staging / run_directory.MODEL)
                ids = tables.encode_texts(data.ids)
                _write_tables(staging, ids, result)
                _write_embedding(staging, ids, model, data, source_run)
                page.result()
                saving.result()
            (staging / run_directory.LAYOUT).write_text(json.dumps(data.layout), encoding="utf-8")
            report.write_methods(result, staging / run_directory.METHODS)
            if self.include_figures:
                report.write_figures(result, staging / run_directory.FIGURES)

    def print_paths(self) -> None:
        """Print the paths of the labels and, last, of the report."""
        print(self.directory / run_directory.LABELS)
        print(self.directory / run_directory.REPORT)


def _write_tables(directory: Path, ids: tables.TextColumn, result: "Result") -> None:
    tables.write_labels(
        directory / run_directory.LABELS,
        ids,
        result.labels,
        result.confidence,
        result.outlier_mask,
        result.cluster_names,
    )
    if result.levels:
        tables.write_levels(directory / run_directory.LEVELS, ids, result.levels)
    tables.write_frame(directory / run_directory.MARKERS, result.marker_table())
    if result.associations:
        tables.write_frame(directory / run_directory.ASSOCIATIONS, result.association_table())


def _write_embedding(
    directory: Path, ids: tables.TextColumn, model: Any, data: Dataset, source_run: Path | None
) -> None:
    path = directory / run_directory.EMBEDDING
    if source_run is None:
        tables.write_embedding(path, ids, model.embedding_)
    elif (source_run / path.name).is_file():
        shutil.copyfile(source_run / path.name, path)
    else:
        tables.write_embedding(path, ids, model.transform(data.views, batch=data.batch))
