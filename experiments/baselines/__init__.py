"""The methods that the paper compares with, and two plain ones. See docs/baselines.md."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from experiments.baselines import aasc, awp, concatenated, dgf, fusion, mcgc, rmsc, sgf
from experiments.baselines.arrays import Labels, Views
from experiments.baselines.settings import BaseSettings, GraphSettings

__all__ = ["BASELINES", "BaseSettings", "Baseline"]


@dataclass(frozen=True)
class Baseline:
    """A method's name in tables, its `cluster(views, n_clusters, seed, settings)` and defaults."""

    display_name: str
    cluster: Callable[[Views, int, int, Any], Labels]
    settings: BaseSettings


BASELINES: dict[str, Baseline] = {
    "aasc": Baseline("AASC", aasc.cluster, aasc.Settings()),
    "rmsc": Baseline("RMSC", rmsc.cluster, rmsc.Settings()),
    "awp": Baseline("AWP", awp.cluster, awp.Settings()),
    "mcgc": Baseline("MCGC", mcgc.cluster, mcgc.Settings()),
    "sgf": Baseline("SGF", sgf.cluster, fusion.Settings()),
    "dgf": Baseline("DGF", dgf.cluster, fusion.Settings()),
    "kmeans": Baseline("k-means", concatenated.cluster_kmeans, concatenated.KMeansSettings()),
    "spectral": Baseline("Spectral", concatenated.cluster_spectral, GraphSettings()),
}
