import contextlib
import csv
import errno
import hashlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from dsmvc_jax import DSMVC, __version__, cli, report
from dsmvc_jax.cli import launch, options, run_directory, tables
from dsmvc_jax.io import read_views
from dsmvc_jax.metrics import accuracy
from dsmvc_jax.serialization import checkpoint
from tests.shared_data import SHARED_DATA, needs_shared_data

FIT = ["fit", "rna.csv", "protein.csv", "--clusters=4"]
RESULT = [
    "embedding.csv",
    "labels.csv",
    "levels.csv",
    "markers.csv",
    "methods.md",
    "model",
    "report.html",
    "summary.json",
]

RNG = np.random.default_rng(0)
GROUPS = RNG.integers(4, size=600)
IDS = pd.Index([f"{n:03}" for n in RNG.permutation(600)], name="id")
RNA, PROTEIN = (
    pd.DataFrame(3 * RNG.normal(size=(4, 20))[GROUPS] + RNG.normal(size=(600, 20)), IDS)
    .add_prefix(prefix)
    .round(3)
    for prefix in "gp"
)


class Outcome(NamedTuple):
    code: object
    out: str
    err: str


def invoke_cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(SystemExit) as stop,
    ):
        patch.setattr(launch, "enable_compilation_cache", lambda: None)  # it changes JAX's config
        patch.setattr(signal, "signal", lambda *_: None)
        cli.main(["dsmvc", *map(str, arguments)])
    return Outcome(stop.value.code, out.getvalue(), err.getvalue())


def run_cli(*arguments):
    outcome = invoke_cli(*arguments)
    assert not outcome.code, outcome
    return outcome


def assert_cli_error(*arguments):
    """Check that the command fails with one line and changes no file, and return that line."""
    before = read_tree()
    message = invoke_cli(*arguments).code
    assert message.startswith("error: ") and "\n" not in message
    assert read_tree() == before
    return message


def run_python(*arguments):
    cache = {"JAX_COMPILATION_CACHE_DIR": str(Path("cache").resolve())}
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | cache)


def parse_imports(process):
    return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


def read_tree(directory="."):
    paths = Path(directory).rglob("*")
    return {path.relative_to(directory): path.is_file() and path.read_bytes() for path in paths}


def list_names(directory):
    return sorted(path.name for path in Path(directory).iterdir())


def read_table(path):
    return pd.read_csv(path, dtype={"id": str}, index_col="id")


def make_failing_function(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture(scope="module")
def first_fit(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fit")
    with contextlib.chdir(directory):
        for name, view in {"rna": RNA, "protein": PROTEIN}.items():
            view[:500].to_csv(f"{name}.csv")
            view[500:].to_csv(f"new_{name}.csv")
        return directory, run_cli(*FIT)


@pytest.fixture(autouse=True)
def enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fitted(first_fit):
    """Copy the inputs, and run/ with a fit of 500 rows, into the working directory."""
    shutil.copytree(first_fit[0], ".", dirs_exist_ok=True)
    return first_fit[1]


def test_help_is_short_and_imports_nothing_heavy():
    process = run_python("-X", "importtime", "-m", "dsmvc_jax", "--help")
    imported = parse_imports(process)
    assert process.returncode == 0 and "absl" in imported
    assert not imported & {"jax", "sklearn", "pandas", "numpy", "matplotlib"}
    assert "--clusters" in process.stdout and len(process.stdout.splitlines()) < 60
    assert "--clusters" not in run_cli("predict", "--help").out
    assert run_cli("--version").out == f"dsmvc {__version__}\n"


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--seed=3", {"n_clusters": "auto", "random_state": 3, "view_weights": None}),
        ("--resolution=2", {"resolution": 2.0}),
        ("--clusters=7", {"n_clusters": 7, "random_state": 0}),
        ("--clusters=2-12", {"n_clusters": "auto", "cluster_range": (2, 12)}),
        ("--view_types=a=counts", {"view_types": {"a": "counts"}}),
        ("--view_weights=1,0", {"view_weights": [1, 0]}),
        ("--view_weights=b=2,a=.5", {"view_weights": {"b": 2, "a": 0.5}}),
    ],
)
def test_flags_become_parameters(flag, expected):
    paths, flag_values = options.parse_arguments(
        ["fit", "a.csv", flag, "b.csv", "--recipe", "paper"]
    )
    assert paths == ["a.csv", "b.csv"]
    assert (
        expected.items()
        <= DSMVC(**options.get_estimator_arguments(flag_values)).get_params().items()
    )


def test_fit_writes_a_result(fitted):
    assert list_names("run") == RESULT
    assert Path(fitted.out.splitlines()[-1]) == Path("run/report.html")
    assert "rna: 500 items x 20 columns" in fitted.out
    labels, model = read_table("run/labels.csv"), DSMVC.load("run/model")
    assert list(labels) == ["cluster", "confidence", "is_outlier"]
    assert labels.index.equals(IDS[:500]) and labels.is_outlier.dtype == bool
    np.testing.assert_array_equal(labels.is_outlier, model.outlier_mask_)
    assert accuracy(GROUPS[:500], labels.cluster) == 1
    np.testing.assert_allclose(labels.confidence, model.confidence_, atol=1e-6)
    embedding = model.transform([RNA[:500], PROTEIN[:500]])
    np.testing.assert_allclose(read_table("run/embedding.csv"), embedding, rtol=0, atol=2e-5)
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["sizes"] == np.bincount(labels.cluster).tolist() and summary["scores"] is None


def test_a_new_process_predicts_as_single_rows_do(fitted):
    predict = ["-m", "dsmvc_jax", "predict", "run", "new_rna.csv", "new_protein.csv"]
    process = run_python("-X", "importtime", *predict)
    assert process.returncode == 0 and all(
        "import time" in line for line in process.stderr.splitlines()
    )
    assert not parse_imports(process) & {"sklearn", "matplotlib", "dsmvc_jax.report"}
    together = read_table(process.stdout.splitlines()[-1])
    assert f"Items in each cluster: 0: {sum(together.cluster == 0)}, 1: " in process.stdout
    assert accuracy(GROUPS, pd.concat([read_table("run/labels.csv"), together]).cluster) == 1
    for row in (500, 599):
        RNA[row : row + 1].to_csv("a.csv")
        PROTEIN[row : row + 1].to_csv("b.csv")
        run_cli("predict", "run", "a.csv", "b.csv", "--out=one.csv", "--overwrite")
        pd.testing.assert_frame_equal(read_table("one.csv"), together.loc[[IDS[row]]], atol=1e-4)


def test_swapped_files_and_columns_get_the_fitted_labels(fitted):
    PROTEIN[:500].iloc[:, ::-1].to_csv("first.csv")
    outcome = run_cli("predict", "run", "first.csv", "rna.csv", "--out=new/again.csv")
    assert "protein: 'first', matched by column names" in outcome.out
    pd.testing.assert_frame_equal(
        read_table("new/again.csv"), read_table("run/labels.csv"), atol=1e-4
    )


def test_a_file_left_out_is_an_absent_view(fitted):
    outcome = run_cli("predict", "run/model", "protein.csv")
    assert "rna: absent" in outcome.out
    assert read_table("predictions.csv").cluster.equals(read_table("run/labels.csv").cluster)


def test_a_saved_model_gives_the_same_measures_from_python(fitted):
    model = DSMVC.load("run/model")
    result = report.Result.of(model, {"protein": PROTEIN[:500], "rna": RNA[:500]})
    saved = json.loads(Path("run/summary.json").read_text())
    assert [name for name, _ in result.views["rna"].markers.by_cluster[1]] == [
        name for name, _ in saved["views"]["rna"]["markers"][1]
    ]
    markers = model.markers([RNA[:500], PROTEIN[:500]])
    pd.testing.assert_frame_equal(markers, pd.read_csv("run/markers.csv"), rtol=1e-6, atol=0)
    means = markers.query("cluster == 0 and view == 'rna'").set_index("feature")["mean"]
    np.testing.assert_allclose(means[RNA.columns], RNA[:500][model.labels_ == 0].mean())
    for other in ({"rna": RNA[:500]}, [RNA[:500][::-1], PROTEIN[:500][::-1]]):
        with pytest.raises(ValueError, match="the views that the model was fitted on"):
            model.markers(other)
    with pytest.raises(ValueError, match="the views that the model was fitted on"):
        report.Result.of(model, {"protein": PROTEIN, "rna": RNA})


def test_labels_score_predictions(fitted):
    pd.DataFrame({"label": GROUPS}, IDS).to_csv("y.csv")
    assert "accuracy 100.0%" in run_cli("predict", "run", "new_rna.csv", "--labels=y.csv").out


@pytest.mark.parametrize("user_value", [None, "true"])
def test_predict_does_not_preallocate_gpu_memory_unless_asked(fitted, monkeypatch, user_value):
    environment = {} if user_value is None else {"XLA_PYTHON_CLIENT_PREALLOCATE": user_value}
    monkeypatch.setattr(launch, "os", SimpleNamespace(environ=environment))
    observed = []
    monkeypatch.setattr(launch, "start_devices", lambda: observed.extend(environment.values()))
    run_cli("predict", "run", "new_rna.csv")
    assert observed == [user_value or "false"]


def test_predictions_flag_outliers(fitted):
    scattered = RNA[500:].copy()
    scattered.iloc[0] = np.random.default_rng(1).choice([-8.0, 8.0], 20)
    scattered.to_csv("new_rna.csv")
    assert "Outliers" in run_cli("predict", "run", "new_rna.csv", "new_protein.csv").out
    is_outlier = read_table("predictions.csv").is_outlier
    assert is_outlier.iloc[0] and is_outlier.sum() <= 2


def test_known_labels_name_the_clusters_and_are_not_scored(fitted):
    classes = pd.Series(np.array(["=T", "B", "NK", "mono"])[GROUPS], IDS, name="type")[:500]
    classes.to_csv("y.csv")
    classes[classes != "mono"].groupby(classes).head(3).to_csv("known.csv")
    outcome = run_cli(*FIT, "--known_labels=known.csv", "--labels=y.csv", "--out=guided")
    assert "guided by 9 known labels" in outcome.out and "labels of 491 items" in outcome.out
    labels = read_table("guided/labels.csv")
    expected = classes.replace("=T", "'=T").mask(classes == "mono", labels.cluster.astype(str))
    assert labels.name.tolist() == expected.tolist()
    assert "known.csv" in json.loads(Path("guided/summary.json").read_text())["sha256"]
    run_cli("edit", "guided", "--merge=B,NK")
    assert "known labels" in Path("edited/methods.md").read_text()


@pytest.mark.parametrize(
    ("files", "text", "expected"),
    [
        ("rna.csv", f"id,type\n{IDS[7]},T\n", {7: "T"}),
        ("rna.csv", f"id;label\n{IDS[7]};1\nother;1\n{IDS[2]};2\n{IDS[3]};\n", {2: 2, 7: 1}),
        ("rna.npy", "id,type\n8,T\n3,B\n", {2: "B", 7: "T"}),
        ("rna.npy", "id,type\n1,T\n2,T\n3,B\n", {0: "T", 1: "T", 2: "B"}),
    ],
)
def test_known_labels_may_list_some_rows(files, text, expected):
    RNA.to_csv("rna.csv")
    np.save("rna.npy", RNA)
    Path("known.csv").write_text(text)
    data = read_views(files, known_labels="known.csv")
    assert data.labels is None
    assert pd.Series(data.known_labels).dropna().to_dict() == expected


def test_labels_and_annotations_do_not_change_clusters_and_overwrite_tracks_files(fitted):
    rng = np.random.default_rng(1)
    clinical = {"=age": rng.normal(GROUPS), "months": rng.exponential(1 + 3 * GROUPS), "died": 1}
    pd.DataFrame(clinical, IDS)[::-1].to_csv("clinical.csv")
    pd.DataFrame({"label": rng.permutation(GROUPS)}, IDS)[:300].to_csv("y.csv")
    described = [
        *FIT,
        "--labels=y.csv",
        "--annotate=clinical.csv",
        "--survival=months,died",
        "--figures",
        "--overwrite",
    ]
    Path("run/figures").mkdir()
    for user_file in map(Path, ["run/associations.csv", "run/figures/dots-rna.pdf"]):
        user_file.write_text("mine")
        assert f"{user_file} exists and is not listed" in assert_cli_error(*described)
        user_file.rename("run/figures/mine.pdf")
    before = Path("run/labels.csv").read_bytes()
    printed = run_cli(*described).out
    assert "of 2 tested: =age and survival" in printed and "true labels of 300 items" in printed
    assert json.loads(Path("run/summary.json").read_text())["scores"]["acc"] < 50
    assert Path("run/labels.csv").read_bytes() == before
    associations = pd.read_csv("run/associations.csv")
    assert list(associations) == ["variable", "test", "effect", "p_value", "fdr"]
    assert associations.variable.tolist() == ["'=age", "survival"] and associations.fdr.max() < 1e-9
    assert {"map-age.pdf", "survival.pdf", "heatmap.pdf"} < set(list_names("run/figures"))
    hashes = json.loads(Path("run/summary.json").read_text())["sha256"]
    assert hashes["clinical.csv"] == hashlib.sha256(Path("clinical.csv").read_bytes()).hexdigest()

    notes = [Path("run/notes.txt"), Path("run/model/notes.txt")]
    for path in notes:
        path.write_text("mine")
    run_cli(*FIT, "--overwrite", "--seed=1")
    assert list_names("run") == sorted([*RESULT, "figures", "notes.txt"])
    assert list_names("run/figures") == ["mine.pdf"] and len(list_names("run/model")) == 4
    assert [path.read_text() for path in notes] == ["mine", "mine"]
    assert DSMVC.load("run/model").random_state == 1


def test_the_embedding_has_five_decimals_at_any_size(monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_VALUES", 1000)
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(600, 3)) * 10 ** rng.uniform(-7, 1.2, (600, 3))).astype(np.float32)
    values[:2] = [[0, 9.999996, -9.999996], [-1e-9, 9.99999, -9.99999]]
    tables.write_embedding(Path("z.csv"), tables.encode_texts(IDS), values)
    assert read_table("z.csv").index.equals(IDS)
    np.testing.assert_allclose(read_table("z.csv"), values, rtol=2e-7, atol=5.1e-6)


def test_numbers_are_written_exactly_enough(monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_VALUES", 7)
    values = [1234567.8, -1 / 3, 0, np.nan, 1e-300, 5e-324, 1e22]
    frame = pd.DataFrame({"name": ["a,b", *"cdefgh"], "x": values, "y": 2.5})
    tables.write_frame(Path("t.csv"), frame)
    pd.testing.assert_frame_equal(pd.read_csv("t.csv"), frame, rtol=1e-6, atol=1e-323)
    tables.write_levels(Path("l.csv"), [b"a", b"b"], {300: np.array([299, 0]), 2: np.array([1, 0])})
    assert Path("l.csv").read_text() == "id,k2,k300\na,1,299\nb,0,0\n"


def test_matlab_with_items_in_columns_gives_the_same_clusters(fitted):
    savemat("data.mat", {"X1": RNA[:500].T, "X2": PROTEIN[:500].T, "Y": GROUPS[:500]})
    outcome = run_cli("fit", "data.mat", *FIT[3:], "--out=mat")
    assert "items in columns" in outcome.out and "accuracy 100.0%" in outcome.out
    assert (
        read_table("mat/labels.csv").cluster.tolist()
        == read_table("run/labels.csv").cluster.tolist()
    )


def test_every_id_gets_a_cluster_and_gaps_are_counted():
    rna = RNA[:450].copy()
    rna.iloc[3, 4] = np.nan
    rna.iloc[:3, 5] = -999
    rna.to_csv("rna.csv")
    PROTEIN[200:500][::-1].to_csv("protein.csv")
    outcome = run_cli(*FIT)
    assert "250 are in every view" in outcome.out and "values imputed: 1." in outcome.out
    assert "rna: continuous" in outcome.out and "3, in g5 (3)" in outcome.out
    labels = read_table("run/labels.csv")
    means = pd.read_csv("run/markers.csv").query("feature == 'g5'")["mean"]
    inlier_labels = labels.cluster[~labels.is_outlier.astype(bool)]  # outliers enter no marker
    np.testing.assert_allclose(means, rna.g5[3:].groupby(inlier_labels).mean(), rtol=1e-5)
    assert list(labels.index) == [*IDS[:450], *IDS[450:500][::-1]]
    assert accuracy(GROUPS[:500], labels.cluster[IDS[:500]]) == 1
    views = json.loads(Path("run/summary.json").read_text())["views"].values()
    assert [(view["absent_items"], view["filled_cells"]) for view in views] == [(50, 1), (200, 0)]


def test_ids_are_as_typed_unless_a_spreadsheet_would_run_them():
    plain = ["007", "1e3", "-5", "+0.5", "a-b", "NA", 'a,"b"\nc', "a;=1+1", "细胞", "'a", "%d"]
    formulas = ["=1+1", "'=1+1", "@A1", "-1+1", "+A1", "\t=1"]
    ids, path = np.array(plain + formulas, object), Path("labels.csv")
    with pytest.warns(UserWarning, match="6 in all"):
        tables.write_labels(
            path, tables.encode_texts(ids), np.zeros(len(ids), int), np.ones(len(ids)), None, ["0"]
        )
    with path.open(encoding="utf-8", newline="") as file:
        assert [row["id"] for row in csv.DictReader(file)] == plain + [f"'{f}" for f in formulas]
    assert b'"a;=1+1",0,1.0,\n' in path.read_bytes()  # is_outlier is empty without scores


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cluster", "rna.csv"], "use fit, edit"),
        (["fit"], "A path is missing"),
        ([*FIT, "--cluster=4"], "Did you mean: clusters"),
        ([*FIT, "--clusters=9-2"], "--clusters"),
        ([*FIT, "--clusters=0"], "--clusters"),
        ([*FIT, "--clusters=501", "--out=other"], "501"),
        ([*FIT, "--clusters=auto", "--resolution=0", "--out=other"], "resolution"),
        ([*FIT, "--known_labels=run/labels.csv", "--overwrite"], "is an input"),
        ([*FIT, "--seed=x"], "--seed"),
        ([*FIT, "--seed=-1"], "--seed"),
        ([*FIT, "--recipe=best"], "--recipe"),
        ([*FIT, "--set=speed=2"], "no setting 'speed'"),
        ([*FIT, "--view_weights=rna=1,2"], "--view_weights"),
        ([*FIT, "--view_types=rna=words", "--out=other"], "'counts'"),
        ([*FIT, "absent.csv"], "absent.csv does not exist"),
        (FIT, "--overwrite"),
        ([*FIT, "--out=rna.csv/run"], "Cannot write in rna.csv"),
        ([*FIT, "--labels=run/labels.csv", "--overwrite"], "is an input"),
        (["predict", "run"], "A path is missing"),
        (["predict", "rna.csv", "protein.csv"], "contains no complete run"),
        (["predict", "run", "rna.csv", "--clusters=4"], "clusters"),
        (["predict", "run", "rna.csv", "--out=protein.csv"], "--overwrite"),
        (["predict", "run", "rna.csv", "--out=rna.csv", "--overwrite"], "is an input"),
        (["predict", "run", "rna.csv", "--out=run/labels.csv", "--overwrite"], "part of the run"),
        (["predict", "run", "rna.csv", "--out=new.xlsx"], ".csv file"),
        (["predict", "run", "rna=protein.csv"], "View 'rna' lacks the columns"),
    ],
)
def test_a_mistake_is_one_line(fitted, arguments, message):
    assert message in assert_cli_error(*arguments)


@pytest.mark.parametrize("cell", [np.inf, "high"])
def test_a_bad_cell_is_named(fitted, cell):
    rna = RNA[:500].astype(object)
    rna.iloc[3, 4] = cell
    rna.to_csv("rna.csv")
    message = assert_cli_error(*FIT, "--overwrite")
    assert "rna" in message and "'g4'" in message and IDS[3] in message


def test_the_users_file_is_not_replaced_even_with_overwrite(fitted):
    Path("labels.csv").write_text("mine")
    assert "labels.csv exists and is not listed" in assert_cli_error(*FIT, "--out=.", "--overwrite")


def test_an_earlier_releases_result_does_not_own_the_new_names(fitted):
    summary = json.loads(Path("run/summary.json").read_text())
    Path("run/summary.json").write_text(json.dumps(summary | {"outputs": ["../rna.csv"]}))
    assert "exists and is not listed" in assert_cli_error(*FIT, "--overwrite")
    assert "../rna.csv" not in run_directory._list_run_files(Path("run"))


def test_the_old_result_survives_a_full_disk(fitted, monkeypatch):
    monkeypatch.setattr(
        report, "write_report", make_failing_function(OSError(errno.ENOSPC, "No space left"))
    )
    assert "No space left" in assert_cli_error(*FIT, "--overwrite", "--seed=1")


def test_an_interrupted_fit_resumes(fitted, monkeypatch):
    old, save, chunks = read_tree("run"), checkpoint.Checkpoint.save_if_due, []

    def save_then_stop_once(self, state):
        chunks.append(int(state.next_chunk))
        if len(chunks) == 2:
            self._next_save = 0
            save(self, state)
            raise SystemExit(130)

    monkeypatch.setattr(checkpoint.Checkpoint, "save_if_due", save_then_stop_once)
    assert invoke_cli(*FIT, "--overwrite").code == 130
    assert old.items() < read_tree("run").items()
    run_cli(*FIT, "--overwrite")
    assert chunks[:3] == [1, 2, 3] and list_names("run") == RESULT
    assert Path("run/labels.csv").read_bytes() == old[Path("labels.csv")]


def test_a_kill_at_any_move_never_mixes_two_results(monkeypatch):
    def commit_run(age):
        with run_directory.commit_results(Path("run"), {"age": age}, overwrite=True) as new:
            (new / "model" / f"model-{age * 32}").mkdir(parents=True)
            for name in ["labels.csv", "embedding.csv", "report.html", "model/layout.json"]:
                (new / name).write_text(json.dumps({"age": age}))
            (new / "figures").mkdir()
            for name in ["model/model.json", "markers.csv", f"figures/map-{age}.pdf"]:
                (new / name).write_text(json.dumps({"age": age}))

    def read_ages(directory):
        files = [*directory.glob("[!.]*/*.*"), *directory.glob("[!.]*.*")]
        return [json.loads(path.read_text())["age"] for path in files]

    def snapshot_before(move):
        def wrapped(*arguments, **named):
            snapshots.append(shutil.copytree("run", Path(f"killed{len(snapshots)}")))
            return move(*arguments, **named)

        return wrapped

    snapshots = []
    commit_run("a")
    with monkeypatch.context() as patch:
        for name in ("rename", "unlink"):
            patch.setattr(Path, name, snapshot_before(getattr(Path, name)))
        commit_run("b")
    assert len(snapshots) > 12
    for index, directory in enumerate(snapshots):
        assert len(set(read_ages(directory))) <= 1
        assert (directory / "summary.json").exists() == (len(read_ages(directory)) == 8)
        age = "b" if index else "a"
        assert run_directory.find_model(directory) == (directory / "model", {"age": age})
        assert read_ages(directory) == [age] * 8
        assert list_names(directory / "model") == ["layout.json", f"model-{age * 32}", "model.json"]


@needs_shared_data
def test_nutrimouse_gives_a_report():
    gene, lipid, genotype = (
        SHARED_DATA / f"layouts/nutrimouse/{name}.csv" for name in ("gene", "lipid", "genotype")
    )
    outcome = run_cli("fit", gene, lipid, f"--labels={genotype}", "--clusters=2")
    assert "ppar" in Path(outcome.out.splitlines()[-1]).read_text(encoding="utf-8")
    assert list(read_table("run/labels.csv").index) == [str(n) for n in range(1, 41)]
