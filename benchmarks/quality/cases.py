"""Generated inputs that fool clustering tools. Each takes a generator and a number of rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

Rng = np.random.Generator
Groups = Int[np.ndarray, " rows"]
View = Float[np.ndarray, "rows features"]


class Case(NamedTuple):
    views: list[View]
    groups: Groups
    # If given, the groups overlap, and the aim is to be level with k-means on this matrix.
    k_means_input: View | None = None


def draw_equal_groups(rng: Rng, row_count: int, count: int = 3) -> Groups:
    return rng.permutation(np.arange(row_count) % count)


def draw_separated_view(rng: Rng, groups: Groups, width: int, gap: float = 8.0) -> View:
    """Unit Gaussians whose centers are all `gap` apart."""
    centers = np.linalg.qr(rng.normal(size=(width, groups.max() + 1)))[0].T * gap / 2**0.5
    return centers[groups] + rng.normal(size=(len(groups), width))


def _draw_category(rng: Rng, row_count: int, levels: int) -> View:
    return np.eye(levels)[rng.integers(levels, size=row_count)]


def make_category_in_the_table(rng: Rng, row_count: int) -> Case:
    groups = draw_equal_groups(rng, row_count)
    return Case(
        [
            np.hstack(
                [
                    draw_separated_view(rng, groups, 4),
                    _draw_category(rng, row_count, rng.choice([3, 50])),
                ]
            )
        ],
        groups,
    )


def make_category_as_a_view(rng: Rng, row_count: int) -> Case:
    groups = draw_equal_groups(rng, row_count)
    return Case(
        [draw_separated_view(rng, groups, 10, 7), _draw_category(rng, row_count, 3)], groups
    )


def make_coin_flip(rng: Rng, row_count: int) -> Case:
    groups = draw_equal_groups(rng, row_count)
    return Case(
        [draw_separated_view(rng, groups, 10, 7), _draw_category(rng, row_count, 2)[:, :1]], groups
    )


def make_nuisance_views(rng: Rng, row_count: int) -> Case:
    groups, factor = draw_equal_groups(rng, row_count), rng.normal(size=(row_count, 1))
    others = [
        factor * rng.normal(0, 2, 5) + rng.normal(size=(row_count, 5))
        for _ in range(rng.choice([2, 3]))
    ]
    return Case([draw_separated_view(rng, groups, 20), *others], groups)


def make_missing_value_codes(rng: Rng, row_count: int) -> Case:
    groups, fraction = draw_equal_groups(rng, row_count), rng.choice([0.003, 0.03])
    views = [draw_separated_view(rng, groups, width) for width in (12, 6)]
    return Case([np.where(rng.random(view.shape) < fraction, -999, view) for view in views], groups)


def make_uneven_depth(rng: Rng, row_count: int) -> Case:
    groups = draw_equal_groups(rng, row_count // 5)
    depth = rng.choice([1, 4], (len(groups), 1))

    def draw_counts(width: int) -> View:
        changes = rng.normal(size=(3, width)) * (rng.random((3, width)) < 0.15)
        mean = np.exp(rng.normal(1.5, 1, width) + changes)[groups] * depth
        return rng.negative_binomial(5, 5 / (5 + mean)).astype(float)

    return Case([draw_counts(500), draw_counts(100)], groups)


def make_batch_in_one_view(rng: Rng, row_count: int) -> Case:
    groups = draw_equal_groups(rng, row_count // 5)
    wide, narrow = (
        rng.normal(0, 0.6, (3, width))[groups] + rng.normal(size=(len(groups), width))
        for width in (200, 60)
    )
    return Case(
        [wide, narrow + rng.integers(2, size=(len(groups), 1)) * rng.normal(0, 1.7, 60)], groups
    )


def make_weak_groups(rng: Rng, row_count: int) -> Case:
    groups = draw_equal_groups(rng, row_count // 5)
    views = [
        rng.normal(0, 0.21, (3, width))[groups] + rng.normal(size=(len(groups), width))
        for width in rng.permutation([200, 60])
    ]
    return Case(views, groups, np.hstack(views))


def make_overlap_in_narrow_views(rng: Rng, row_count: int) -> Case:
    groups = draw_equal_groups(rng, row_count, 2)
    views = [draw_separated_view(rng, groups, 2, 1.8) for _ in range(3)]
    return Case(views, groups, np.hstack(views))


def make_rings(rng: Rng, row_count: int) -> Case:
    groups = draw_equal_groups(rng, row_count, 2)
    points = [(1 + groups) * np.exp(2j * np.pi * rng.random(row_count)) for _ in range(2)]
    return Case(
        [np.column_stack([z.real, z.imag]) + rng.normal(0, 0.08, (row_count, 2)) for z in points],
        groups,
    )


def make_half_the_columns_missing(rng: Rng, row_count: int) -> Case:
    groups, is_missing = draw_equal_groups(rng, row_count), rng.random((row_count, 1)) < 0.5
    views = [
        np.where(is_missing & (np.arange(20) < 10), np.nan, draw_separated_view(rng, groups, 20, 6))
        for _ in range(2)
    ]
    joined = np.hstack(views)
    return Case(views, groups, np.where(np.isnan(joined), np.nanmean(joined, axis=0), joined))


def make_few_columns_that_matter(rng: Rng, row_count: int) -> Case:
    groups = draw_equal_groups(rng, row_count)
    return Case(
        [np.hstack([draw_separated_view(rng, groups, 3), rng.normal(size=(row_count, 97))])], groups
    )


def make_minority(rng: Rng, row_count: int) -> Case:
    groups = (rng.permutation(row_count) < row_count // 20).astype(int)
    return Case([draw_separated_view(rng, groups, 20, 19) for _ in range(3)], groups)


def make_minorities_with_factor(rng: Rng, row_count: int) -> Case:
    """Groups of 90%, 7% and 3%, which one Gaussian factor stretches."""
    groups = np.searchsorted([0.9, 0.97], rng.permutation(row_count) / row_count, "right")
    factor = rng.normal(size=(row_count, 1))
    views = [draw_separated_view(rng, groups, 10, 9) for _ in range(2)]
    return Case([view + factor * rng.normal(size=10) for view in views], groups)


def make_parallel_groups(rng: Rng, row_count: int) -> Case:
    groups, along = draw_equal_groups(rng, row_count, 2), rng.normal(0, 12, row_count)
    axes = np.array([[1, 1, 1, 1], [1, -1, 1, -1]])
    signal = np.column_stack([along, 5 * groups]) @ axes
    return Case([signal + rng.normal(size=signal.shape) for _ in range(2)], groups)


def make_symptom_scores(rng: Rng, row_count: int) -> Case:
    """Answers from 0 to 3, of whom 30% come from ill patients."""
    groups = (rng.random(row_count) < 0.3).astype(int)
    probabilities = np.array([0.15, 0.6])[groups, None]
    return Case([rng.binomial(3, probabilities, (row_count, w)) for w in (9, 7)], groups)


CASES: dict[str, Callable[[Rng, int], Case]] = {
    case.__name__.removeprefix("make_"): case
    for case in (
        *(make_category_in_the_table, make_category_as_a_view, make_coin_flip, make_nuisance_views),
        *(make_missing_value_codes, make_uneven_depth, make_batch_in_one_view, make_weak_groups),
        *(
            make_overlap_in_narrow_views,
            make_rings,
            make_half_the_columns_missing,
            make_few_columns_that_matter,
        ),
        *(make_minority, make_minorities_with_factor, make_parallel_groups, make_symptom_scores),
    )
}


def _draw_gaussian(rng: Rng, factors: Float[np.ndarray, "rows factors"]) -> list[View]:
    row_count, count = factors.shape
    widths = [(20, 20), (200, 60), (4, 3), (500, 300)][rng.integers(4)]
    strength = np.arange(1, count + 1)[:, None] ** -0.5
    return [
        factors @ (strength * rng.normal(size=(count, w))) + rng.normal(size=(row_count, w))
        for w in widths
    ]


def make_noise(rng: Rng, row_count: int) -> list[View]:
    return _draw_gaussian(rng, np.zeros((row_count, 1)))


def make_correlated_null(rng: Rng, row_count: int) -> list[View]:
    return _draw_gaussian(rng, rng.normal(size=(row_count, rng.choice([1, 3, 10]))))


def make_log_normal_null(rng: Rng, row_count: int) -> list[View]:
    return [np.exp(view / view.std(axis=0)) for view in make_correlated_null(rng, row_count)]


def make_skewed_factor_null(rng: Rng, row_count: int) -> list[View]:
    return _draw_gaussian(rng, rng.exponential(size=(row_count, rng.choice([1, 3, 10]))))


def make_uniform_null(rng: Rng, row_count: int) -> list[View]:
    return _draw_gaussian(rng, rng.uniform(-3, 3, (row_count, rng.choice([2, 3]))))


def make_gradient(rng: Rng, row_count: int) -> list[View]:
    return _draw_gaussian(rng, rng.uniform(-3, 3, (row_count, 1)))


def make_questionnaire(rng: Rng, row_count: int) -> list[View]:
    """Answers from 1 to 5 that follow one Gaussian trait."""
    trait = rng.normal(3, 1.2, (row_count, 1))
    return [rng.normal(trait, 0.7, (row_count, width)).round().clip(1, 5) for width in (12, 8)]


def add_outliers(rng: Rng, case: Case, fraction: float) -> Case:
    """Replace a `fraction` of the rows by draws from a Gaussian of each column's mean and variance.

    Their group is -1.
    """
    is_outlier = rng.random(len(case.groups)) < fraction
    views = [
        np.where(is_outlier[:, None], rng.normal(x.mean(axis=0), x.std(axis=0), x.shape), x)
        for x in case.views
    ]
    return Case(views, np.where(is_outlier, -1, case.groups))


def make_topics(rng: Rng, row_count: int, topic_count: int, width: int) -> Case:
    """Two embeddings, in which the topics explain half of the variance."""
    groups = draw_equal_groups(rng, row_count, topic_count)
    views = [rng.normal(rng.normal(size=(topic_count, width))[groups]) for _ in range(2)]
    return Case(views, groups)


NULL_GENERATORS: dict[str, Callable[[Rng, int], list[View]]] = {
    generator.__name__.removeprefix("make_"): generator
    for generator in (
        *(make_noise, make_correlated_null, make_log_normal_null, make_skewed_factor_null),
        *(make_uniform_null, make_gradient, make_questionnaire),
    )
}
