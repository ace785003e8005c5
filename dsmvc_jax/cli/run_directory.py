"""The directory of a run, which may also contain the user's own files.

A run is complete exactly when `summary.json` exists. A new run is written in full to a hidden
staging directory. The old run is then deleted, summary first, and the new one is moved in, summary
last. The staging directory's name records the phase, so the next command can complete the swap
after a kill.
"""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dsmvc_jax import __version__
from dsmvc_jax.errors import InputError
from dsmvc_jax.runtime.files import check_writable, lock_directory, sync

LABELS, EMBEDDING, REPORT, SUMMARY = "labels.csv", "embedding.csv", "report.html", "summary.json"
MODEL, LAYOUT, CHECKPOINT = "model", "model/layout.json", "checkpoint"
LEVELS, MARKERS, ASSOCIATIONS = "levels.csv", "markers.csv", "associations.csv"
METHODS, FIGURES = "methods.md", "figures"
_REQUIRED_FILES = (SUMMARY, REPORT, LABELS, EMBEDDING, LAYOUT, "model/model.json")
_OPTIONAL_FILES = (LEVELS, MARKERS, ASSOCIATIONS, METHODS)  # the summary lists those of its run
_FIGURE = re.compile(
    rf"{FIGURES}/(batches|candidates|confidence|confusion|consensus|dots|heatmap|levels|losses|map"
    r"|markers|members|sizes|survival|variable|views)(-[\w-]*)?\.pdf"
)
_REPLACED = ".replaced.json"
_FORMAT = "dsmvc-jax result"
_WRITING, _WRITTEN, _MOVING = ".dsmvc-writing-", ".dsmvc-written", ".dsmvc-moving"


@contextlib.contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Lock `directory` for writing, without waiting.

    Raises:
        InputError: If it is not writable, or another command has locked it.
    """
    check_writable(directory)
    with lock_directory(directory, "result", wait=False):
        yield


def check_available(
    directory: Path,
    optional_names: Iterable[str] = (),
    input_paths: Sequence[Path] = (),
    *,
    overwrite: bool,
) -> None:
    """Check that a run with `optional_names` would replace nothing but an old run's files.

    Raises:
        InputError: If `directory` is not writable, or a file would be lost.
    """
    _complete_swap(directory)
    names = dict.fromkeys([*_REQUIRED_FILES, *optional_names])
    for parent in {Path(name).parent for name in names}:
        check_writable(directory / parent)
    old_names = _list_run_files(directory)
    existing = [name for name in (*names, *old_names) if os.path.lexists(directory / name)]
    check_inputs_preserved([directory / name for name in existing], input_paths)
    if unlisted := [name for name in existing if name not in old_names]:
        raise InputError(
            f"{directory / unlisted[0]} exists and is not listed in {SUMMARY}. Move it, or change "
            "--out."
        )
    if existing and not overwrite:
        raise InputError(
            f"{directory} contains a run. Pass --overwrite to replace it, or change --out."
        )


def list_figures(directory: Path) -> list[str]:
    """List the files in `directory` whose names `--figures` can produce."""
    names = (f"{FIGURES}/{path.name}" for path in (directory / FIGURES).glob("*.pdf"))
    return list(filter(_FIGURE.fullmatch, names))


def list_run_paths(directory: Path) -> list[Path]:
    """List the existing files of the run in `directory`."""
    return list(filter(Path.exists, (directory / name for name in _list_run_files(directory))))


def check_inputs_preserved(
    output_paths: Iterable[Path], input_paths: Sequence[Path], flag: str = "--out"
) -> None:
    """Raise InputError, naming `flag`, if one of `output_paths` is one of `input_paths`."""
    for path in output_paths:
        if path.exists() and any(map(path.samefile, input_paths)):
            raise InputError(f"{path} is an input, and would be replaced. Change {flag}.")


@contextlib.contextmanager
def commit_results(directory: Path, summary: dict[str, Any], *, overwrite: bool) -> Iterator[Path]:
    """Yield an empty staging directory, which replaces the run if the block succeeds."""
    for abandoned in directory.glob(f"{_WRITING}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    staging = directory / f"{_WRITING}{os.getpid()}"
    staging.mkdir(parents=True)
    try:
        yield staging
        names = (path.relative_to(staging).as_posix() for path in sorted(staging.rglob("*")))
        outputs = _filter_run_files(names)
        contents = {"format": _FORMAT, "version": __version__, "outputs": outputs} | summary
        (staging / SUMMARY).write_text(json.dumps(contents, indent=1), encoding="utf-8")
        check_available(directory, outputs, overwrite=overwrite)  # again: a fit can take hours
        (staging / _REPLACED).write_text(json.dumps(_list_run_files(directory)), encoding="utf-8")
        sync(staging)
        staging.rename(directory / _WRITTEN)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _complete_swap(directory)


def find_model(directory: Path) -> tuple[Path, dict[str, Any] | None]:
    """Find the model of a run, or one that `DSMVC.save` wrote.

    Returns:
        The model's directory, and the layout of the fitted files if it was recorded.

    Raises:
        InputError: If `directory` has no model, or its layout is not valid JSON.
    """
    if (directory / _WRITTEN).is_dir() or (directory / _MOVING).is_dir():
        # A running command holds the lock until it has completed its own swap.
        with lock_directory(directory, "result", wait=True):
            _complete_swap(directory)
    for model_directory in (directory / MODEL, directory):
        if (model_directory / "model.json").is_file():
            layout_path = model_directory.parent / LAYOUT
            if model_directory.name != MODEL or not layout_path.exists():
                return model_directory, None
            try:
                return model_directory, dict(json.loads(layout_path.read_bytes()))
            except (ValueError, TypeError):
                raise InputError(f"{layout_path} is damaged.") from None
    raise InputError(
        f"{directory} contains no complete run. Pass the directory that dsmvc fit wrote, before "
        "any files."
    )


def read_summary(directory: Path) -> dict[str, Any]:
    """Read a run's `summary.json`.

    Raises:
        InputError: If it is missing or invalid, or does not record the inputs.
    """
    summary = _parse_summary(directory)
    if not summary.keys() >= {"files", "sha256", "settings"}:
        raise InputError(
            f"{directory / SUMMARY} is missing or invalid, or does not record the inputs. Pass the "
            "directory that dsmvc fit wrote, or refit."
        )
    return summary


def _parse_summary(directory: Path) -> dict[str, Any]:
    """Return an empty dict unless `directory` has a run's summary."""
    try:
        summary = json.loads((directory / SUMMARY).read_bytes())
        return summary if summary["format"] == _FORMAT else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _list_run_files(directory: Path) -> list[str]:
    """List the names of a complete run's files, summary first."""
    if not (summary := _parse_summary(directory)):
        return []
    return list(dict.fromkeys([*_REQUIRED_FILES, *_filter_run_files(summary.get("outputs") or [])]))


def _filter_run_files(names: Iterable[Any]) -> list[str]:
    """Keep the names that a run can have, so that an edited summary cannot list other paths."""
    fixed_names = (*_REQUIRED_FILES, *_OPTIONAL_FILES)
    return [name for name in names if name in fixed_names or _FIGURE.fullmatch(str(name))]


def _complete_swap(directory: Path) -> None:
    written, moving = directory / _WRITTEN, directory / _MOVING
    if written.is_dir():
        from dsmvc_jax.runtime import storage

        replaced = _filter_run_files(json.loads((written / _REPLACED).read_bytes()))
        for name in replaced:
            (directory / name).unlink(missing_ok=True)
        if any(map(_FIGURE.fullmatch, replaced)):
            with contextlib.suppress(OSError):  # raised if it contains the user's files
                (directory / FIGURES).rmdir()
        storage.remove(directory / MODEL, "model")
        written.rename(moving)
    if moving.is_dir():
        arrays = [f"{MODEL}/{path.name}" for path in moving.glob(f"{MODEL}/model-*")]
        for name in [*arrays, *list_figures(moving), *_OPTIONAL_FILES, *reversed(_REQUIRED_FILES)]:
            if (moving / name).exists():
                (directory / name).parent.mkdir(exist_ok=True)
                (moving / name).rename(directory / name)
        shutil.rmtree(moving)
