"""Recipes: frozen settings of one model, one objective and one loop."""

import math
from dataclasses import dataclass, replace

from dsmvc_jax.errors import InputError
from dsmvc_jax.runtime.settings import check_types

__all__ = ["AUTO", "PAPER", "RECIPES", "Recipe"]

_OTHER_VIEWS = 4  # on MSRC-v1, for which Table 2 gives its weights
_CHOICES = {"preprocessor": ["components", "full_width"], "target": ["consensus", "sharpened"]}
_POSITIVE = (
    "max_rows",
    "screening",
    "components",
    "row_length",
    "loud_width",
    "latent_size",
    "classifier_width",
    "members",
    "dof",
    "batch_size",
    "learning_rate",
    "chunk_steps",
    "min_pretrain_steps",
    "max_pretrain_steps",
)


@dataclass(frozen=True)
class Recipe:
    """Every setting of a fit. The defaults are the `paper` recipe; docs/method.md explains each."""

    # Preprocessing
    max_rows: int = 20_000
    screening: int = 1
    preprocessor: str = "full_width"
    standardising: float = 1.0
    shift_skewed_columns: bool = True
    components: int = 6
    most_components: int = 24
    whitening: float = 0.8
    most_rest: float = 2.0
    length_dimensions: float = 2.0
    row_length: float = 2.0
    length_growth: float = 0.5
    # Network
    hidden: tuple[int, ...] = (500, 500, 1024)
    gelu: bool = True
    latent_size: int = 10
    classifier_width: int = 128
    initial_log_var: float = 0.0
    loud_width: int = 600
    members: int = 1
    # Eq 11
    kl_weight: float = 0.03
    alignment_weight: float = 0.54
    cross_weight: float = 0.04
    most_partners: int = 10**9
    fusion_weight: float = 10.0
    clustering_weight: float = 10.0
    self_supervision_weight: float = 10.0
    # Eq 7, and the target of Eq 9 and 10
    dof: float = 1.0
    target: str = "sharpened"
    # Optimization
    batch_size: int = 32
    input_noise: float = 0.0
    learning_rate: float = 2.5e-4
    joint_rate_share: float = 0.5
    chunk_steps: int = 50
    pretrain_epochs: float = 10.0
    min_pretrain_steps: int = 700
    max_pretrain_steps: int = 3000
    alignment_warmup_steps: int = 200
    joint_share: float = 0.2
    tol: float = 0.001
    # A faster, inexact step
    sample_pairs: bool = False

    def __post_init__(self) -> None:
        check_types(self)
        for name, value in vars(self).items():
            if name in _POSITIVE and value <= 0:
                raise InputError(f"{name} must be positive, not {value!r}.")
            if name != "initial_log_var" and isinstance(value, int | float) and value < 0:
                raise InputError(f"{name} must not be negative, but is {value!r}.")
            if name in _CHOICES and value not in _CHOICES[name]:
                raise InputError(f"{name} is {value!r}; use one of {_CHOICES[name]}.")
        if not self.hidden or min(self.hidden) < 1:
            raise InputError(f"hidden must hold one or more positive sizes, not {self.hidden!r}.")

    def adapt_to_clusters(self, n_clusters: int) -> "Recipe":
        """Return the recipe with a component for each of the `n_clusters - 1` cluster directions.

        `row_length` grows to keep the variance per component.
        """
        count = max(self.components, min(n_clusters - 1, self.most_components))
        length = self.row_length * math.sqrt(count / self.components)
        return replace(self, components=count, row_length=length)

    def compute_row_length(self, n_views: int) -> float:
        """Return the RMS row norm, which grows with `n_views` as the sum in Eq 3 does."""
        return self.row_length * max((n_views - 1) / _OTHER_VIEWS, 1) ** self.length_growth

    def count_chunks(self, n_rows: int) -> tuple[int, int]:
        """Return the length of pretraining and the limit of joint training, in chunks of steps."""
        steps = self.pretrain_epochs * n_rows / self.batch_size
        steps = min(max(steps, self.min_pretrain_steps), self.max_pretrain_steps)
        pretrain = math.ceil(steps / self.chunk_steps)
        return pretrain, math.ceil(pretrain * self.joint_share)


PAPER = Recipe()
AUTO = Recipe(
    max_rows=10_000,
    screening=10,
    preprocessor="components",
    shift_skewed_columns=False,
    components=64,
    most_components=0,
    whitening=1.0,
    most_rest=1.0,
    length_dimensions=4.0,
    row_length=4.0,
    length_growth=0.0,
    hidden=(128,),
    gelu=False,
    latent_size=32,
    classifier_width=64,
    initial_log_var=-2.0,
    kl_weight=0.1,
    alignment_weight=0.3,
    most_partners=11,
    fusion_weight=8.0,
    clustering_weight=200.0,
    dof=30.0,
    target="consensus",
    batch_size=128,
    input_noise=0.35,
    learning_rate=1e-2,
    joint_rate_share=1.0,
    pretrain_epochs=3.0,
    min_pretrain_steps=250,
    alignment_warmup_steps=0,
    joint_share=0.6,
    sample_pairs=True,
)
RECIPES = {"paper": PAPER, "auto": AUTO}
