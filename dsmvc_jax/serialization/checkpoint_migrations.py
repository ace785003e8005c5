"""Checkpoints of earlier formats, converted to the current one as they are loaded."""

import numpy as np

from dsmvc_jax.recipes import PAPER, Recipe
from dsmvc_jax.runtime.storage import Saved
from dsmvc_jax.serialization.migrations import State, migrate_recipe
from dsmvc_jax.training.loop import LoopState, Trainer, TrainingData

FORMAT_VERSION = 3

# Removed settings, with the only values that the current training reproduces.
_REQUIRED_VALUES = {
    "contrast_weight": 0,
    "graph_start": False,
    "target_power": 2,
    "equalise": True,
    "bfloat16": False,
    "vote": False,
    "full_width": True,
}


def migrate_checkpoint(saved: Saved) -> Saved | None:
    """Return the checkpoint with current keys and its own version, or None if it cannot resume."""
    version, description, arrays = saved
    if version == FORMAT_VERSION:
        return saved
    settings = description["settings"]
    if any(settings.get(name, value) != value for name, value in _REQUIRED_VALUES.items()):
        return None
    # "defaults" stays in the description, so that the run survives a second interruption.
    description = description | {
        "settings": migrate_recipe(settings),
        "sample seed": 0,
        "defaults": version,
    }
    train = {"params": arrays["train"]["params"], "optimizer_state": arrays["train"]["adam"]}
    arrays = arrays | {"train": train}
    if version == 1:  # it had one more loss term, and no latents
        arrays = arrays | {"history": arrays["history"][..., :-1]}
    else:
        arrays = arrays | {"latents": arrays["codes"]}
    arrays = {name: arrays[name] for name in LoopState._fields if name in arrays}
    return Saved(version, description, arrays)


def resolve_settings(requested: State, saved_description: State) -> State:
    """Return an earlier release's saved settings if `requested` differ only in new defaults."""
    saved, recipe = saved_description["settings"], vars(Recipe(**requested))
    is_same_job = saved_description.get("defaults") and all(
        recipe[name] in (value, vars(PAPER)[name]) for name, value in vars(Recipe(**saved)).items()
    )
    return saved if is_same_job else requested


def matches_first_losses(state: LoopState, trainer: Trainer, data: TrainingData) -> bool:
    """Return whether `state` was trained on `data`, by replaying its first step."""
    replayed = next(trainer.pretrain(trainer.init_state(state.n_clusters), data))
    # Eq 9 and 10 are left out: they depend on the number of clusters, and have no weight yet.
    return bool(np.allclose(state.history[:, 0, :5], replayed.history[:, 0, :5], rtol=2e-3))
