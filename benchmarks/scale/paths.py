"""The time of each feature through the command, the estimator and `tl.dsmvc`.

python -m benchmarks.scale.paths OUT.json FILE... times the Python calls in a fresh process.
"""

import contextlib
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.scale.generated import DENSE_WIDTHS, N_GROUPS
from benchmarks.scale.jobs import run_python, write_files

_SMALL_ROWS, _BATCH_COUNT, _KNOWN_ROWS = 1000, 3, 100


def time_paths(directory: Path, large_row_count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Yield each feature's seconds on a small and a large input, with one compilation cache."""
    columns = {
        f"{row_count:,} rows, s": _time_features(directory / str(index), row_count, seed)
        for index, row_count in enumerate((_SMALL_ROWS, large_row_count))
    }
    yield from pd.DataFrame(columns).reset_index(names="feature").to_dict("records")


def _time_features(directory: Path, row_count: int, seed: int) -> dict[str, float]:
    directory.mkdir()
    paths, groups = write_files(directory, ".npy", row_count, DENSE_WIDTHS, seed)
    annotations = pd.DataFrame({"batch": [f"b{row % _BATCH_COUNT}" for row in range(row_count)]})
    annotations["known"] = pd.Series([f"g{group}" for group in groups[:_KNOWN_ROWS]])
    known = annotations.known.dropna().rename(lambda row: row + 1)
    known.to_csv(directory / "known.csv", index_label="id")
    _write_zarr(paths, annotations, store := directory / "cells.zarr")

    def run(*arguments: Any) -> float:
        outcome = run_python(["-m", *arguments], cache=directory.parent / "cache")
        if outcome.error:
            raise RuntimeError(f"{arguments}: {outcome.error}")
        return outcome.seconds

    source, out = directory / "run", [f"--out={directory}/other", "--overwrite"]
    fit = ["fit", f"--clusters={N_GROUPS}", *out]
    commands: dict[str, list[Any]] = {
        "`dsmvc fit`, compiling": [*fit, *paths],
        "`dsmvc fit`": [*fit, *paths, f"--out={source}"],
        "`dsmvc fit --figures`": [*fit, *paths, "--figures"],
        "`dsmvc fit`, Zarr": [*fit, store],
        "`dsmvc fit --batch`, Zarr": [*fit, store, "--batch=batch"],
        "`dsmvc fit --known_labels`": [*fit, *paths, f"--known_labels={directory}/known.csv"],
        "`dsmvc edit --merge`": ["edit", source, "--merge=0,1", *out],
        "`dsmvc edit --split`": ["edit", source, "--split=0:2", *out],
        "`dsmvc predict`": ["predict", source, *paths, f"--out={directory}/new.csv"],
    }
    seconds = {name: run("dsmvc_jax", *arguments) for name, arguments in commands.items()}
    run(__name__, directory / "calls.json", *paths)
    return seconds | json.loads((directory / "calls.json").read_text())


def _write_zarr(paths: Sequence[Path], annotations: pd.DataFrame, store: Path) -> None:
    import anndata
    import mudata

    with pd.option_context("future.infer_string", False):  # it cannot write Arrow strings
        cells = mudata.MuData({path.stem: anndata.AnnData(np.load(path)) for path in paths})
        for name, column in annotations.items():
            cells.obs[name] = pd.Categorical(column.to_numpy(object))
        cells.write_zarr(store)


def _time_calls(output_path: Path, paths: list[str]) -> None:
    import mudata

    from dsmvc_jax import DSMVC, report, tl
    from dsmvc_jax.runtime.cache import enable_compilation_cache

    seconds: dict[str, float] = {}

    @contextlib.contextmanager
    def time_call(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - start

    enable_compilation_cache()
    directory, views = output_path.parent, list(map(np.load, paths))
    cells = mudata.read_zarr(directory / "cells.zarr")
    model = DSMVC(N_GROUPS, random_state=0).fit(views)  # traces and loads the programs
    for argument, column in (("batch", "batch"), ("known_labels", "known"), (None, None)):
        suffix = f" with `{argument}`" if argument else ""
        with time_call(f"`fit`{suffix}"):
            model.fit(views, **({argument: cells.obs[column].to_numpy()} if argument else {}))
        with time_call(f"`tl.dsmvc`{suffix}"):
            options: dict[str, Any] = {argument: column} if argument else {}
            tl.dsmvc(cells, N_GROUPS, random_state=0, **options)
    calls = {
        "`select_level`": lambda: model.select_level(5),
        "`merge_clusters`": lambda: model.merge_clusters([0, 1]),
        "`split_cluster`": lambda: model.split_cluster(views, 0, 2),
        "`predict`": lambda: model.predict(views),
        "`predict`, one row": lambda: model.predict([view[:1] for view in views]),
        "`predict_outliers`": lambda: model.predict_outliers(views),
        "`impute`": lambda: model.impute(views),
        "`markers`": lambda: model.markers(views),
        "`write_report`": lambda: report.write_report(
            report.Result.of(model, views), directory / "report.html"
        ),
        "`write_figures`": lambda: report.write_figures(
            report.Result.of(model, views), directory / "figures"
        ),
        "`save`": lambda: model.save(directory / "model"),
        "`load`": lambda: DSMVC.load(directory / "model"),
    }
    for name, call in calls.items():
        with time_call(name):
            call()
    output_path.write_text(json.dumps(seconds))


if __name__ == "__main__":
    _time_calls(Path(sys.argv[1]), sys.argv[2:])
