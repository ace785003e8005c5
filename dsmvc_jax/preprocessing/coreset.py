"""Sampling for diversity, so that a rare group has enough rows to be found and learned."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from dsmvc_jax.preprocessing.k_means import Labels, run_k_means
from dsmvc_jax.preprocessing.scores import Points, compute_cluster_means, compute_squared_distances
from dsmvc_jax.runtime.threads import map_in_threads

_CENTERS = 256
_SWAPPED_FRACTION = 0.2  # of the uniform sample
_MIN_STRATUM_ROWS = 50  # more than a row has neighbors, so that a group's edges stay within it
_ROUNDS, _MAX_DISTANCE_RATIO = 6, 0.6
_FITTED_STRIDE, _BLOCK_ROWS = 5, 4096

Indices = Int[np.ndarray, " selected"]
ByRow = Float[np.ndarray, " rows"]


def select_diverse_rows(spaces: Sequence[Points], is_uniform: Bool[np.ndarray, " rows"]) -> Indices:
    """Select the uniform sample, enriched with rows from regions of low density.

    First some rows are swapped for those farthest from a few hundred random centers, in any of the
    `spaces`: a well-separated rare group has no center near it. This is the sensitivity sampling
    of coresets (Bachem et al., 2018). Then each rare stratum of the first space is filled to a
    minimum size, so the sample grows with the number of rare groups.
    """
    rng = np.random.default_rng(0)
    uniform, others = np.flatnonzero(is_uniform), np.flatnonzero(~is_uniform)
    ranks = [np.argsort(np.argsort(-_compute_remoteness(points, rng)[others])) for points in spaces]
    count = int(_SWAPPED_FRACTION * len(uniform))
    remote = others[np.argsort(np.min(ranks, axis=0), kind="stable")[:count]]
    selected = np.append(rng.permutation(uniform)[len(remote) :], remote)
    return np.union1d(selected, _fill_rare_strata(spaces[0], uniform, selected, rng))


def _fill_rare_strata(
    points: Points, uniform: Indices, selected: Indices, rng: np.random.Generator
) -> Indices:
    """Select rows so that each rare stratum has a minimum number, counting those in `selected`.

    A stratum is rare if its rows are much nearer to their center than to that of any stratum that
    the `uniform` rows fill. The tail of a large group is not.
    """
    centers, strata, distances = _find_strata(points, uniform[::_FITTED_STRIDE])
    counts = np.bincount(strata[uniform], minlength=len(centers))
    common_centers = centers[counts >= min(_MIN_STRATUM_ROWS, counts.max())]
    to_common = compute_squared_distances(points, common_centers).min(axis=1)
    is_rare = np.bincount(strata, distances) < _MAX_DISTANCE_RATIO * np.bincount(strata, to_common)
    order = np.append(selected, rng.permutation(np.setdiff1d(np.arange(len(points)), selected)))
    by_stratum = [order[strata[order] == index] for index in np.flatnonzero(is_rare)]
    return np.concatenate([order[:0], *(rows[:_MIN_STRATUM_ROWS] for rows in by_stratum)])


def _find_strata(points: Points, rows: Indices) -> tuple[Points, Labels, ByRow]:
    """Run k-means on `rows`, then repeatedly on as many rows that are farthest from all centers.

    Returns the centers, and each point's nearest center and squared distance to it.
    """
    count, centers = max(len(rows) // _MIN_STRATUM_ROWS, 1), []
    strata, nearest = np.zeros(len(points), int), np.full(len(points), np.inf)
    for index in range(_ROUNDS):
        labels = run_k_means(points[rows], count, seed=0)
        centers.append(compute_cluster_means(points[rows], labels, count))
        distances = compute_squared_distances(points, centers[-1])
        labels = distances.argmin(axis=1)
        minimum = distances[np.arange(len(points)), labels]
        strata = np.where(minimum < nearest, index * count + labels, strata)
        nearest = np.minimum(minimum, nearest)
        rows = np.argpartition(nearest, -len(rows))[-len(rows) :]
    return np.vstack(centers), strata, nearest


def _compute_remoteness(points: Points, rng: np.random.Generator) -> ByRow:
    """The distance to the third nearest center, since one or two may fall in a rare group."""
    centers = points[rng.choice(len(points), _CENTERS)]

    def measure_block(block: Points) -> Float[np.ndarray, " block"]:
        return np.partition(compute_squared_distances(block, centers), 2)[:, 2]

    blocks = np.array_split(points, 1 + len(points) // _BLOCK_ROWS)
    return np.concatenate(list(map_in_threads(measure_block, blocks)))
