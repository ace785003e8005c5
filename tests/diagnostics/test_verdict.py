"""The verdict on eight equal leaves, whose stabilities and dips each test sets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from dsmvc_jax.diagnostics.findings import Diagnostics, FitSummary
from dsmvc_jax.diagnostics.levels import Evidence
from dsmvc_jax.diagnostics.verdict import evaluate_level

LEAVES = np.repeat(np.arange(8), 10)
LEVELS = {k: np.arange(8) * k // 8 for k in (2, 4, 8)}
SUMMARY = {
    "view_types": {"rna": "counts", "adt": "counts"},
    "preparation": {},
    "wild_cells": {},
    "cluster_scores": {},
    "null_scores": {},
    "n_clusters": 4,
    "z": 9.0,
    "method": "",
}


def evaluate(stability=(), k=4, has_dip=True, second_view_leaves=LEAVES, **summary):
    """`stability` is by level. By default it is 1, but 0.5 at level 8; every error is 0.02."""
    means = {2: 1.0, 4: 1.0, 8: 0.5} | dict(stability)
    evidence = Evidence(
        {n: np.array([np.broadcast_to(means[n], n), np.full(n, 0.02)]) for n in LEVELS},
        np.ones((8, 8)),
        np.full((8, 8), has_dip),
    )
    diagnostics = Diagnostics(**dict.fromkeys(Diagnostics._fields))._replace(
        summary=FitSummary(**SUMMARY | summary),
        levels=LEVELS,
        sample_rows=np.arange(len(LEAVES)),
        evidence=evidence,
        neighbor_leaves=np.stack([LEAVES, second_view_leaves], axis=1),
    )
    return evaluate_level(diagnostics, LEAVES, k)


@pytest.mark.parametrize(("reliable_count", "expected"), [(8, "firm"), (7, "firm"), (6, "weak")])
def test_a_level_is_firm_if_reliable_clusters_have_80_percent_of_the_rows(reliable_count, expected):
    stability = np.where(np.arange(8) < reliable_count, 0.8, 0.7)
    result = evaluate({8: stability}, k=8)
    assert (result.verdict.strength, result.verdict.is_borderline) == (expected, False)
    assert result.verdict.reliable_clusters == tuple(range(reliable_count))
    assert f"with {100 * reliable_count // 8}% of the items" in result.verdict.sentences[0]
    assert result.level_stability == pytest.approx({2: 1, 4: 1, 8: stability.mean()})


def test_stable_clusters_without_dips_are_not_reliable():
    verdict = evaluate(has_dip=False).verdict
    assert (verdict.strength, verdict.reliable_clusters, verdict.firm_level) == ("weak", (), None)
    assert "no clear dip in density toward a neighbor: clusters 0, 1, 2, 3." in str(verdict)


@pytest.mark.parametrize(
    ("z", "dip_p_value", "expected", "is_borderline"),
    [
        (0, 1, "none", False),
        (2.4, 1, "none", True),
        (2.6, 1, "firm", True),
        (0, 0.011, "none", True),
        (0, 0.009, "firm", True),
        (0, 0.001, "firm", False),
    ],
)
def test_either_test_rules_out_a_continuum(z, dip_p_value, expected, is_borderline):
    verdict = evaluate(z=z, dip_p_value=dip_p_value).verdict
    assert (verdict.strength, verdict.is_borderline) == (expected, is_borderline)
    assert verdict.has_clear_groups == bool(verdict.reliable_clusters) == (expected != "none")


def test_a_stability_within_one_standard_error_of_the_threshold_is_borderline():
    verdict = evaluate({4: [1, 1, 1, 0.76]}).verdict
    assert (verdict.strength, verdict.is_borderline) == ("firm", True)
    assert "could be 'weak'" in str(verdict) and "of that threshold: cluster 3." in str(verdict)


def test_the_finest_firm_level_is_reported_from_coarser_and_finer_levels():
    coarse, fine = (evaluate(k=k).verdict for k in (2, 8))
    assert coarse.firm_level == fine.firm_level == 4
    assert "The finest firm level has 4 clusters." in coarse.sentences
    assert "4 firm major groups, but their division into 8 is weak" in fine.sentences[0]


def test_view_agreement_is_the_adjusted_rand_index_over_the_rows_that_have_the_view():
    leaves = np.random.default_rng(0).integers(8, size=len(LEAVES))
    leaves[:20] = -1
    result = evaluate(second_view_leaves=leaves)
    expected = adjusted_rand_score(LEAVES[20:] // 2, leaves[20:] // 2)
    assert_allclose(result.view_agreement, [1, expected])
    assert "can hardly be seen in 'adt'." in str(result.verdict)


@pytest.mark.parametrize(
    ("candidates", "alternatives", "is_range_boundary"),
    [(range(2, 9), [], False), (range(2, 9), [3], False), (range(2, 5), [], True)],
)
def test_a_chosen_number_is_qualified_by_alternatives_and_range(
    candidates, alternatives, is_range_boundary
):
    summary = {"cluster_scores": dict.fromkeys(candidates, 1.0), "alternatives": alternatives}
    verdict = evaluate(**summary).verdict
    assert verdict.is_settled == ("unsettled" not in str(verdict)) == (not alternatives)
    assert ("edge of the range" in str(verdict)) == is_range_boundary
    assert evaluate(k=2, **summary).verdict.is_settled  # the user selected this level
