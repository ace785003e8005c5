import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.cluster import KMeans

from benchmarks.scale import generated
from benchmarks.scale.jobs import run_python
from benchmarks.scale.studies import score_labels
from dsmvc_jax import DSMVC, report


def test_scores_follow_the_cluster_with_most_of_the_rare_group():
    groups, labels = np.array([0, 0, 0, 0, 9, 9, 9, 9]), np.array([0, 0, 1, 1, 1, 1, 1, 0])
    assert score_labels(groups, labels) == {"ACC": 62.5, "rare recall": 75, "rare precision": 60}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_the_memory_cap_holds():
    fill = ["-c", "import time; time.sleep(0.5); bytearray(300_000_000)"]
    assert run_python(fill, cap_gigabytes=0.2).error == "MemoryError"
    assert run_python(fill, cap_gigabytes=0.4).error == ""


# It comes first so that the next test's programs are not compiled under tracemalloc, which is slow.
def test_a_rare_topic_is_found_in_counts_with_no_number_given():
    groups = generated.draw_groups(10_000, seed=0)
    views = list(generated.generate("sparse", groups, generated.SPARSE_WIDTHS, seed=0))
    assert (
        min(
            score_labels(
                groups, DSMVC("auto", random_state=0, cluster_range=(8, 12)).fit(views).labels_
            ).values()
        )
        > 90
    )


def test_100_000_rows_keep_their_rare_group_in_linear_memory(tmp_path, capsys):
    groups = generated.draw_groups(100_000, seed=0)
    views = list(generated.generate("dense", groups, generated.DENSE_WIDTHS, seed=0))
    assert np.mean(groups == 9) == pytest.approx(0.005)
    assert (
        score_labels(groups, KMeans(10, random_state=0).fit_predict(np.hstack(views)))["ACC"] < 20
    )

    tracemalloc.start()
    model = DSMVC(10, random_state=0, verbose=True).fit(views)
    result = report.Result.of(model, views, groups)
    report.write_report(result, tmp_path / "report.html")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e9  # one matrix of the sample's pairs would take 1.6e9
    assert min(score_labels(groups, model.labels_).values()) > 90
    assert "100% |" in capsys.readouterr().err


def test_the_number_is_found_where_each_views_own_variation_hides_the_groups():
    groups = generated.draw_groups(2000, seed=4, rare_fraction=0)
    views = list(generated.generate("dense", groups, generated.DENSE_WIDTHS, seed=4))
    assert DSMVC("auto", random_state=3, cluster_range=(4, 12)).fit(views).n_clusters_ == 9
