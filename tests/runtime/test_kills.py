"""Whenever a job dies, its directory holds the whole old result or the whole new one."""

import itertools
import re
import shutil
import signal
import time

import numpy as np
import pytest

from dsmvc_jax import DSMVC
from dsmvc_jax.cli import run_directory
from tests.jobs import (
    SKIP_CHECKPOINTS,
    TINY,
    assert_success,
    start_fit,
    wait_for_exit,
    wait_for_path,
    write_views,
)

NEW = [*TINY, "--seed=1"]


def read_result(run):
    """The files of a finished result, once its model has been checked against its labels."""
    model = DSMVC.load(run_directory.find_model(run)[0])
    written = np.loadtxt(run / "labels.csv", delimiter=",", skiprows=1, usecols=1)
    assert np.array_equal(written, model.labels_)
    assert (run / "report.html").read_text(encoding="utf-8").rstrip().endswith("</html>")
    files = [(run / name).read_bytes() for name in ("labels.csv", "embedding.csv")]
    # The inputs' absolute paths differ between the directories that are compared.
    summary = re.sub(r'"[^"]*/(v\d.npy)"', r"\1", (run / "summary.json").read_text("utf-8"))
    return [model.random_state, summary, *files]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A directory with the views, and the results of two seeds in old/ and new/."""
    write_views(directory := tmp_path_factory.mktemp("finished"))
    assert_success(start_fit(directory, *TINY, "--out=old", prelude=SKIP_CHECKPOINTS))
    assert_success(start_fit(directory, *NEW, "--out=new", prelude=SKIP_CHECKPOINTS))
    return directory


@pytest.fixture
def directory(finished, tmp_path):
    write_views(tmp_path)
    shutil.copytree(finished / "old", tmp_path / "run")
    return tmp_path


def test_a_kill_at_any_stage_loses_nothing(finished, directory):
    old, new, run = read_result(finished / "old"), read_result(finished / "new"), directory / "run"
    # Each kill comes a random time after one of these appears, so that most fall within a save.
    max_delays = {
        "*": 1.5,
        "checkpoint/checkpoint-*": 0.3,
        ".dsmvc-writing-{}/model": 0.05,
        ".dsmvc-writing-{}/labels.csv": 1.0,
        ".dsmvc-writing-{}/summary.json": 0.01,
    }
    rng, kill_count, stages = np.random.default_rng(0), 0, itertools.cycle(max_delays.items())
    while kill_count < len(max_delays):
        pattern, max_delay = next(stages)
        job = start_fit(directory, *NEW)
        wait_for_path(run, pattern.format(job.pid), job)
        time.sleep(rng.uniform(0, max_delay))
        job.kill()
        status, errors = wait_for_exit(job)
        assert status in (0, -signal.SIGKILL), errors
        kill_count += status != 0
        actual = read_result(run)
        assert actual in (old, new)
        if actual == new:
            shutil.rmtree(run)
            shutil.copytree(finished / "old", run)
    assert_success(start_fit(directory, *NEW))
    assert read_result(run) == new
    assert not [*run.glob(".*"), *run.glob("checkpoint")]


@pytest.mark.parametrize("failing", ["checkpoint", "model", "labels.csv"])
def test_a_full_disk_is_one_line_and_loses_nothing(failing, finished, directory):
    """From the moment that `failing` is to be written, the system refuses to let a file grow."""
    prelude = f"""
import resource
from dsmvc_jax.runtime import storage
from dsmvc_jax.cli import tables
def filling(write):
    def wrapped(path, *rest):
        if path.name == {failing!r}:
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        return write(path, *rest)
    return wrapped
storage.write, tables.write_labels = filling(storage.write), filling(tables.write_labels)
"""
    # After a failed checkpoint, Orbax's pending writes could print tracebacks at shutdown.
    job = start_fit(directory, *NEW, prelude=prelude, new_interpreter=failing == "checkpoint")
    status, errors = wait_for_exit(job)
    assert status == 1 and errors.splitlines()[-1].startswith("error: ")
    assert "Traceback" not in errors
    assert read_result(directory / "run") == read_result(finished / "old")
    assert (directory / "run/checkpoint/checkpoint.json").exists() == (failing != "checkpoint")
