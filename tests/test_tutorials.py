"""Each tutorial's commands and code are run as printed, and then its claims are checked."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest

from dsmvc_jax.metrics import accuracy
from tests.test_cli import assert_cli_error, read_table, run_cli

TUTORIALS = Path(__file__).parents[1] / "docs" / "tutorials"

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture
def run_tutorial(tmp_path, monkeypatch):
    """Return a function that runs a tutorial, and returns its output and its Python variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def run_blocks(name):
        printed, variables = "", {}
        text = (TUTORIALS / name).read_text(encoding="utf-8")
        for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(code, variables)
            elif language == "csv":
                Path("names.csv").write_text(code)
            elif (words := shlex.split(code))[0] == "dsmvc":
                printed += run_cli(*words[1:]).out
            else:
                monkeypatch.setattr("sys.argv", words[1:])
                runpy.run_path(str(TUTORIALS / words[1]), run_name="__main__")
        return printed, variables

    return run_blocks


def read_summary():
    return json.loads(Path("run/summary.json").read_text(encoding="utf-8"))


def test_tumour_subtypes(run_tutorial):
    printed, variables = run_tutorial("tumour-subtypes.md")
    assert (read_summary()["n_clusters"], read_summary()["verdict"]["strength"]) == (3, "firm")
    assert read_summary()["verdict"]["sentences"][0] in printed
    assert re.search(r"survival: effect .* \(log-rank\)", printed) and "similar mix" in printed
    subtypes = pd.read_csv("clinical.csv").simulated_subtype
    for run in ("run", "refined"):
        assert accuracy(subtypes[:200], read_table(f"{run}/labels.csv").cluster) == 1
    both = pd.concat([read_table("curated/labels.csv"), read_table("second.csv")])
    assert both.name.tolist() == ["aggressive" if s == "A" else "indolent" for s in subtypes]
    assert "were merged" in Path("curated/methods.md").read_text(encoding="utf-8")
    assert variables["refined"].labels_.tolist() == [*read_table("refined/labels.csv").cluster]
    assert variables["second_labels"].tolist() == both.cluster[200:].tolist()
    fdr = pd.read_csv("run/associations.csv", index_col="variable").fdr
    assert max(fdr["survival"], fdr["age"]) < 0.05 < fdr["sex"]
    assert read_table("run/levels.csv").k3.equals(read_table("run/labels.csv").cluster)
    assert Path("figure1.pdf").exists() and Path("run/figures/survival.pdf").exists()
    assert "--rescale" in assert_cli_error("predict", "run", "second_mrna.tsv", "second_mirna.tsv")


def test_cite_seq(run_tutorial):
    mudata = pytest.importorskip("mudata")
    pytest.importorskip("scanpy")
    printed, variables = run_tutorial("cite-seq.md")
    assert "rna: counts" in printed and "adt: counts" in printed
    assert read_summary()["batch_mixing"] > 0.8
    for cells in (mudata.read_h5mu("clustered.h5mu"), variables["cells"]):
        assert accuracy(cells.obs.simulated_type, cells.obsm["dsmvc_levels"].k4) > 0.99
        assert cells["adt"].obs.dsmvc.equals(cells.obs.dsmvc)
        assert cells.uns["dsmvc"]["strength"] == "firm"
    obs, types = cells.obs, cells.obs.simulated_type.astype(str)
    assert (obs.dsmvc_name.astype(str) == types).mean() > 0.99
    assert set(obs.dsmvc_R) == {"monocyte", "B", "T-NK,0", "T-NK,1"}
    assert accuracy(types, obs.dsmvc_R) > 0.99
    assert cells["rna"].uns["rank_genes_groups"]["names"]["B"][0].endswith("1")
    assert accuracy(types.replace("NK", "T"), variables["labels"]) > 0.99
    # One cell type has no structure by which to match the donors.
    fitted = variables["tl"].load_views(cells, variables["layers"])
    parts = variables["types"].split_cluster(fitted, "monocyte", 2).labels_
    is_split = (obs.dsmvc == "0").to_numpy()
    assert accuracy(obs.donor[is_split], parts[is_split]) < 0.7
    run_cli("predict", "types", "cells.h5mu:rna/counts,adt/counts")
    assert read_table("predictions.csv").cluster.equals(read_table("types/labels.csv").cluster)
    best = pd.read_csv("types/markers.csv").groupby(["cluster", "view"]).head(1)
    assert best.feature.str[-1].isin(list("0123")).all()  # the simulated markers


def test_spreadsheet(run_tutorial):
    _, variables = run_tutorial("spreadsheet.md")
    assert pd.read_csv("run/associations.csv").effect[0] > 0.8
    assert accuracy(variables["wines"].cultivar, variables["wines"].cluster) > 0.85
    assert "cultivar" not in " ".join(pd.read_csv("run/markers.csv").feature)


def test_the_readme_example_runs_as_pasted():
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    variables = {}
    exec(readme.split("```python\n")[1].split("```")[0], variables)
    assert variables["model"].cluster_names_[0] == "largest"
