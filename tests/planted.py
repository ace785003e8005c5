"""Data with known groups, and recipes small enough to train in a second."""

import numpy as np

from dsmvc_jax.recipes import AUTO, PAPER
from dsmvc_jax.runtime.settings import apply_changes, parse_changes

SMALL_FLAGS = [
    "hidden=32,32",
    "learning_rate=3e-3",
    "min_pretrain_steps=200",
    "alignment_warmup_steps=100",
    "initial_log_var=-2",
    "batch_size=64",
    "joint_share=0.5",
    "joint_rate_share=1.5",
]
SMALL = apply_changes(PAPER, parse_changes(SMALL_FLAGS))
# The default's compiled programs with a quarter of its steps, for tests that do not score labels.
QUICK = apply_changes(AUTO, {"min_pretrain_steps": 50})


def make_blobs(sizes=(150,) * 4, widths=(20,) * 3, seed=0, spread=3.0):
    """Well separated Gaussian groups in shuffled order: the views, and each row's group."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centers = [spread * rng.normal(size=(len(sizes), width)) for width in widths]
    return [c[groups] + rng.normal(size=(len(groups), c.shape[1])) for c in centers], groups


def make_table(seed, width=6, n_rows=40):
    """Correlated columns, each in its own units."""
    rng = np.random.default_rng(seed)
    mixed = rng.normal(size=(n_rows, width)) @ rng.normal(size=(width, width))
    return mixed * rng.lognormal(size=width)
