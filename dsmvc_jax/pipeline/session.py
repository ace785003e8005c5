"""The context of a fit's stages: its checkpoint directory, progress and threads."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from dsmvc_jax.runtime import processes
from dsmvc_jax.runtime.devices import check_not_forked
from dsmvc_jax.runtime.progress import ProgressCallback, show_progress
from dsmvc_jax.runtime.threads import limit_blas_threads
from dsmvc_jax.serialization.checkpoint import lock_checkpoint_directory, remove_checkpoint


class Session(NamedTuple):
    """`background` runs work that makes no call to `runtime.processes`, beside the main thread."""

    checkpoint_directory: Path | None
    report: ProgressCallback
    background: Executor


@contextlib.contextmanager
def open_session(
    checkpoint_directory: Path | None = None,
    *,
    keep_checkpoint: bool = False,
    verbose: bool = False,
) -> Iterator[Session]:
    """Lock the checkpoint directory, and delete the checkpoint if the block succeeds."""
    check_not_forked()
    with (
        lock_checkpoint_directory(checkpoint_directory),
        show_progress("fit", show=verbose and processes.is_primary_process()) as report,
        limit_blas_threads(),
        ThreadPoolExecutor(1) as background,
    ):
        report(0.0, "checking")
        yield Session(checkpoint_directory, report, background)
    if checkpoint_directory and not keep_checkpoint:
        remove_checkpoint(checkpoint_directory)
