"""Saving a fit in progress, so that it continues after a kill, on any number of devices."""

import contextlib
import json
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flax import serialization

from dsmvc_jax.errors import InputError
from dsmvc_jax.runtime import processes, storage
from dsmvc_jax.runtime.files import check_writable, lock_directory
from dsmvc_jax.serialization.checkpoint_migrations import (
    FORMAT_VERSION,
    matches_first_losses,
    migrate_checkpoint,
    resolve_settings,
)
from dsmvc_jax.serialization.migrations import read_saved
from dsmvc_jax.training.loop import LoopState, Trainer, TrainingData
from dsmvc_jax.training.sharding import to_host

INTERVAL_SECONDS = 20.0
_SLOW_SAVE_SECONDS = 1.0  # a longer save stretches the interval in proportion
_ARCHIVE_PREFIX = "set-aside-"

Description = dict[str, Any]


class Checkpoint:
    """The checkpoint in a directory. Only the primary process reads or writes it.

    A job is described in plain data: its data's hash, its settings and its seeds. A checkpoint of
    any other job is refused, and left as it is.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._next_save = directory, time.monotonic() + INTERVAL_SECONDS
        self._saved: storage.Saved | None = None
        self._description: Description = {}
        with processes.propagate_errors():
            if processes.is_primary_process() and (directory / "checkpoint.json").exists():
                saved = read_saved(directory, "checkpoint", FORMAT_VERSION)
                self._saved = migrate_checkpoint(saved)
                if self._saved is None:
                    self._archive()
        header = self._saved[:2] if self._saved else (FORMAT_VERSION, None)
        self._version, self.saved_description = json.loads(processes.broadcast(json.dumps(header)))

    def validate_description(self, description: Description) -> Description:
        """Return the description to continue with, which may have an earlier release's defaults.

        Raises:
            InputError: If the saved run is of another job.
        """
        self._description = json.loads(json.dumps(description))
        if saved := self.saved_description:
            self._description["settings"] = resolve_settings(self._description["settings"], saved)
            self._description["defaults"] = saved.get("defaults")
            keys = self._description | saved
            if differing := ", ".join(k for k in keys if saved.get(k) != self._description.get(k)):
                raise InputError(
                    f"{self._directory} holds an unfinished run with different {differing}. "
                    "Repeat that run's command to finish it, delete the directory, or use another."
                )
        return self._description

    def restore(self, trainer: Trainer, n_clusters: int, data: TrainingData) -> LoopState | None:
        """Return the state to continue from, or None if the saved run had to be archived."""
        state, saved, self._saved = trainer.init_state(n_clusters), self._saved, None
        if self.saved_description is None:
            return state
        if saved:
            state = serialization.from_state_dict(state, {"latents": state.latents} | saved.arrays)
        state = processes.broadcast(state)
        state = state._replace(next_chunk=int(state.next_chunk))
        if self._version == FORMAT_VERSION:
            return state
        if not processes.broadcast(matches_first_losses(state, trainer, data)):
            with processes.propagate_errors():
                if processes.is_primary_process():
                    self._archive()
            return None
        needs_latents = state.next_chunk >= trainer.pretrain_chunks and not state.latents.any()
        return trainer.update_latents(state, data.inputs) if needs_latents else state

    def save_if_due(self, state: LoopState) -> None:
        """Save `state` if the interval has passed."""
        if processes.broadcast((start := time.monotonic()) >= self._next_save):
            arrays = serialization.to_state_dict(to_host(state))
            with processes.propagate_errors():
                if processes.is_primary_process():
                    saved = storage.Saved(FORMAT_VERSION, self._description, arrays)
                    storage.write(self._directory, "checkpoint", saved)
            now = time.monotonic()
            self._next_save = now + INTERVAL_SECONDS * max((now - start) / _SLOW_SAVE_SECONDS, 1)

    def _archive(self) -> None:
        archive = Path(tempfile.mkdtemp(prefix=_ARCHIVE_PREFIX, dir=self._directory))
        storage.move(self._directory, archive, "checkpoint")
        warnings.warn(
            f"The unfinished run in {self._directory} was trained on a preprocessing of the views "
            f"that this release no longer has. It is kept in {archive}, and the fit starts afresh.",
            stacklevel=2,
        )


@contextlib.contextmanager
def lock_checkpoint_directory(directory: Path | None) -> Iterator[None]:
    """Refuse, before any work, a directory that cannot be written or that another fit is using."""
    with contextlib.ExitStack() as stack:
        with processes.propagate_errors():
            if directory is not None and processes.is_primary_process():
                check_writable(directory)
                stack.enter_context(lock_directory(directory, "fit", wait=False))
        yield


def remove_checkpoint(directory: Path) -> None:
    """Delete the checkpoint. Call this once the result is safe."""
    if processes.is_primary_process():
        storage.remove(directory, "checkpoint")
