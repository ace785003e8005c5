"""Several devices in one process, and two real processes on loopback, against one device."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dsmvc_jax import DSMVC
from dsmvc_jax.metrics import accuracy
from dsmvc_jax.runtime import storage
from dsmvc_jax.serialization.checkpoint import FORMAT_VERSION
from tests.jobs import (
    SKIP_CHECKPOINTS,
    VIEWS,
    assert_success,
    find_free_port,
    load_losses,
    start_fit,
    wait_for_exit,
    wait_for_path,
    write_views,
)

# Two members on four devices split both the runs and the rows. The sample leaves some rows out.
FLAGS = ["--set=members=2", "--set=max_rows=500", "--set=min_pretrain_steps=100"]

# The report takes longer than the fit, so only one test writes it.
SAVE_MODEL_ONLY = """
from dsmvc_jax.cli.results import Output
Output.write_run = lambda self, model, *_: model.save(self.directory / "model")
"""

COPY_FIRST_CHECKPOINT = """
from pathlib import Path
from tests.checkpoints import copy_checkpoints
copying = copy_checkpoints(Path(), chunks=[1])
copying.__enter__()
"""

RECORD_READS = """
import numpy as np
from dsmvc_jax.data import streaming
from dsmvc_jax.cli import inputs
from dsmvc_jax.data.views import View
read = inputs.read_dataset
def watched(values):
    def rows_of(rows):
        with open("rows_read.txt", "a") as log:
            print(*np.arange(len(values))[rows], file=log)
        return values[rows]
    return View(streaming.LazyMatrix(values.shape, values.size, rows_of))
def read_watched(*arguments):
    data = read(*arguments)
    data.views.update({name: watched(view.values) for name, view in data.views.items()})
    return data
inputs.read_dataset = read_watched
streaming._MIN_CHUNK_ROWS = streaming._MAX_CHUNK_ROWS = 8
"""


def start_pair(*directories, **options):
    address = f"--coordinator=127.0.0.1:{find_free_port()}"
    return [
        start_fit(directory, *FLAGS, address, f"--process={index}/2", **options)
        for index, directory in enumerate(directories)
    ]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    write_views(directory := tmp_path_factory.mktemp("alone"))
    assert_success(start_fit(directory, *FLAGS, prelude=SAVE_MODEL_ONLY + COPY_FIRST_CHECKPOINT))
    return directory / "run"


@pytest.fixture
def hosts(tmp_path):
    """A directory for each process, as if they shared no disk."""
    for name in "ab":
        (tmp_path / name).mkdir()
        write_views(tmp_path / name)
    return tmp_path / "a", tmp_path / "b"


def assert_same_fit(run, reference):
    """Sums in another order round differently, and Adam slowly widens the gap."""
    assert_allclose(load_losses(run)[:30], load_losses(reference)[:30], rtol=1e-3, atol=1e-6)
    assert_allclose(load_losses(run).mean(axis=0), load_losses(reference).mean(axis=0), rtol=0.03)
    assert (
        accuracy(*(DSMVC.load(directory / "model").labels_ for directory in (run, reference)))
        > 0.98
    )


def test_four_devices_match_one(reference, hosts):
    assert_success(start_fit(hosts[0], *FLAGS, devices=4, prelude=SAVE_MODEL_ONLY))
    assert_same_fit(hosts[0] / "run", reference)


def test_two_processes_resume_one_and_the_second_only_reads_its_shard(
    reference, hosts, monkeypatch
):
    shutil.copytree(reference.parent / "chunk1", hosts[0] / "run/checkpoint")
    for name in ("http_proxy", "https_proxy"):  # one that answers nothing must not be used
        monkeypatch.setenv(name, f"http://127.0.0.1:{find_free_port()}")
    monkeypatch.setenv("no_proxy", "")
    assert_success(*start_pair(*hosts, devices=2, prelude=RECORD_READS))
    assert_array_equal(load_losses(hosts[0] / "run")[:50], load_losses(reference)[:50])
    assert_same_fit(hosts[0] / "run", reference)
    model = DSMVC.load(hosts[0] / "run/model")
    embedding = pd.read_csv(hosts[0] / "run/embedding.csv", index_col=0)
    assert_allclose(embedding, model.transform(VIEWS), atol=0.01)
    assert not (hosts[1] / "run").exists()
    # The first few rows show a view's type, and that both processes have the same data.
    rows_read = set(map(int, (hosts[1] / "rows_read.txt").read_text().split()))
    assert sorted(rows_read) == [*range(8), *range(300, 601)]


def kill_process(victim, hosts, **options):
    """Kill one of two processes after the first checkpoint, and return the other's stderr."""
    pair = start_pair(*hosts, **options)
    wait_for_path(hosts[0], "run/checkpoint/checkpoint.json", pair[0])
    pair[victim].kill()
    (_, _), (status, errors) = wait_for_exit(pair[victim]), wait_for_exit(pair[1 - victim])
    assert status != 0 and "Traceback" not in errors
    return errors


def test_a_killed_second_process_stops_the_first(hosts):
    """JAX's exit handler, which only a new interpreter runs, must not wait for the dead process."""
    assert "Another process has stopped" in kill_process(1, hosts, new_interpreter=True)


def test_a_killed_first_process_stops_the_second_and_fewer_devices_resume(reference, hosts):
    kill_process(0, hosts)
    saved = hosts[0] / "run/checkpoint"
    state = storage.read(saved, "checkpoint", FORMAT_VERSION).arrays
    n_steps = 50 * int(state["next_chunk"])
    assert_success(start_fit(hosts[0], *FLAGS, prelude=SAVE_MODEL_ONLY + SKIP_CHECKPOINTS))
    assert_array_equal(
        load_losses(hosts[0] / "run")[:n_steps], state["history"][:, :n_steps].mean(0)
    )
    assert_same_fit(hosts[0] / "run", reference)


@pytest.mark.parametrize(
    ("row", "value", "message"), [(500, np.inf, "row 500"), (0, 1.5, "different views")]
)
def test_bad_input_on_one_host_is_one_error_on_both(row, value, message, hosts):
    changed = VIEWS[0].copy()
    changed[row] = value
    write_views(hosts[1], [changed])
    for status, errors in map(wait_for_exit, start_pair(*hosts)):
        assert status == 1 and message in errors and "Traceback" not in errors
