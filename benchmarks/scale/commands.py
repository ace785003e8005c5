"""Whole commands with a warm cache, on data that it has not seen, beside another checkout."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.scale.generated import DENSE_WIDTHS
from benchmarks.scale.jobs import run_python, write_files


class Command(NamedTuple):
    title: str
    suffix: str
    n_rows: int
    widths: tuple[int, ...]
    clusters: str
    is_warmed: bool = True


COMMANDS = (
    Command("500 rows, k chosen", ".csv", 500, (1000, 400, 200), "auto"),
    Command("9,000 rows of sparse counts, k chosen", ".npz", 9000, (20_000, 20_000), "auto"),
    Command("A million dense rows", ".npy", 1_000_000, DENSE_WIDTHS, "10"),
    Command("24 views of 100,000 rows, empty cache", ".npy", 100_000, (60,) * 24, "10", False),
)
_COMMAND = ("-m", "dsmvc_jax")
_ESTIMATOR = (
    "-c",
    "import sys, numpy, dsmvc_jax; dsmvc_jax.DSMVC(10).fit([*map(numpy.load, sys.argv[1:])])",
)


def time_commands(directory: Path, seed: int, baseline: Path | None) -> Iterator[dict[str, Any]]:
    checkouts = {"ours": None} | ({"baseline": baseline} if baseline else {})

    def time_checkouts(*arguments: Any) -> dict[str, Any]:
        """Time a command in each checkout. `@` expands to the checkout's output prefix."""
        row: dict[str, float] = {}
        for index, (name, checkout) in enumerate(checkouts.items()):
            expanded = [
                str(argument).replace("@", f"{directory}/{index}") for argument in arguments
            ]
            outcome = run_python(expanded, directory / f"cache{index}", cwd=checkout)
            if outcome.error:
                raise RuntimeError(outcome.error)
            row |= {f"{name}, s": outcome.seconds, f"{name}, GB": outcome.peak_gigabytes}
        return row | ({"ratio": row["baseline, s"] / row["ours, s"]} if baseline else {})

    for title, suffix, n_rows, widths, clusters, is_warmed in COMMANDS:
        fit = (*_COMMAND, "fit", f"--clusters={clusters}", "--out=@run", "--overwrite")
        if is_warmed:
            other = write_files(directory, suffix, min(n_rows, 12_000) - 37, widths, seed + 1)
            time_checkouts(*fit, *other.paths)
        yield {"job": title} | time_checkouts(
            *fit, *write_files(directory, suffix, n_rows, widths, seed).paths
        )
        if title == COMMANDS[0].title:
            predict = (*_COMMAND, "predict", "@run", "--out=@.csv", "--overwrite")
            time_checkouts(*predict, *write_files(directory, suffix, 3, widths, seed).paths)
            new = write_files(directory, suffix, 5, widths, seed).paths
            yield {"job": "`predict`, five rows"} | time_checkouts(*predict, *new)
        for run in directory.glob("?run"):
            shutil.rmtree(run)
    for n_rows in (600, 6000):
        for cache in directory.glob("cache?"):
            shutil.rmtree(cache)
        files = write_files(directory, ".npy", n_rows, DENSE_WIDTHS, seed)
        yield {"job": f"`DSMVC.fit`, {n_rows:,} rows, empty cache"} | time_checkouts(
            *_ESTIMATOR, *files.paths
        )
