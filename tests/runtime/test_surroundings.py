"""The command on machines that are not set up as ours is."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.jobs import TINY, assert_success, start_fit, wait_for_exit, wait_for_path, write_views

RUN = Path(__file__).parents[1] / "saved/run_format_1"


def run_python(code, *arguments, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env={name: value for name, value in environment.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=240,
    )


def predict(directory, prelude="", **variables):
    code = f"{prelude}\nfrom dsmvc_jax import cli\ncli.main()"
    out = f"--out={directory}/new.csv"
    return run_python(code, "predict", RUN, RUN / "new_table.csv", out, "--overwrite", **variables)


def test_a_second_fit_is_refused_and_the_first_records_its_device_and_inputs(tmp_path):
    write_views(tmp_path)
    first = start_fit(tmp_path, *TINY)
    wait_for_path(tmp_path, "run/checkpoint", first)
    os.kill(first.pid, signal.SIGSTOP)
    status, errors = wait_for_exit(start_fit(tmp_path, *TINY))
    os.kill(first.pid, signal.SIGCONT)
    assert status == 1 and errors.startswith("error: Another fit is using run.")
    assert_success(first)
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["device"] == "CPU, because JAX_PLATFORMS is cpu"
    expected = hashlib.sha256((tmp_path / "v0.npy").read_bytes()).hexdigest()
    assert summary["sha256"]["v0.npy"] == expected


@pytest.mark.parametrize("seconds", [0.0, 0.2, 0.5, 0.9])
def test_ctrl_c_during_start_up_stops_the_command(seconds, tmp_path):
    write_views(tmp_path)
    announce = (
        "from absl import app; run = app.run\n"
        "app.run = lambda *a, **k: (open('started', 'w').close(), run(*a, **k))"
    )
    job = start_fit(tmp_path, prelude=announce, new_interpreter=True)
    wait_for_path(tmp_path, "started", job)
    time.sleep(seconds)
    job.send_signal(signal.SIGINT)
    status, errors = wait_for_exit(job)
    assert status == 130 and "Traceback" not in errors
    assert not (tmp_path / "run/summary.json").exists()


def test_a_gpu_that_fails_to_start_is_named(tmp_path):
    plugin = tmp_path / "jax_plugins/broken_gpu/__init__.py"
    plugin.parent.mkdir(parents=True)
    plugin.write_text("def initialize(): raise RuntimeError('the driver is too old')")
    prelude = f"import sys; sys.path.append({str(tmp_path)!r})"
    process = predict(tmp_path, prelude, JAX_PLATFORMS=None, CUDA_VISIBLE_DEVICES="")
    assert process.returncode == 0 and "Traceback" not in process.stderr
    assert "Device: CPU, because" in process.stdout and "the driver is too old" in process.stdout


def test_a_device_that_was_asked_for_and_is_absent_is_one_line(tmp_path):
    process = predict(tmp_path, JAX_PLATFORMS="tpu")
    assert process.returncode == 1 and process.stderr.startswith("error: JAX could not start")
    assert process.stderr.count("\n") == 1


def test_a_truncated_cache_entry_heals(tmp_path):
    cache = {"JAX_COMPILATION_CACHE_DIR": None, "XDG_CACHE_HOME": str(tmp_path)}
    predict(tmp_path, **cache)
    entry = max(tmp_path.rglob("*-cache"), key=lambda path: path.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:100])
    process = predict(tmp_path, **cache)
    assert (process.returncode, process.stderr) == (0, "")
    assert entry.stat().st_size > 100


@pytest.mark.parametrize("home", [None, "/dev/null/home"])
def test_no_home_directory_is_needed(home, tmp_path):
    unknown_user = "import pwd; pwd.getpwuid = lambda uid: {}[uid]"
    variables = {"HOME": home, "XDG_CACHE_HOME": None, "JAX_COMPILATION_CACHE_DIR": None}
    process = predict(tmp_path, unknown_user + "\nimport dsmvc_jax.report", **variables)
    assert process.returncode == 0 and "Traceback" not in process.stderr, process.stderr


FORKED = """
import multiprocessing, sys
from dsmvc_jax import DSMVC
from tests.saved.fixtures import VIEWS
model = DSMVC.load(sys.argv[1])
model.predict(VIEWS)
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply(model.predict, [VIEWS])
"""


def test_predicting_in_a_forked_child_is_an_error_and_no_hang():
    process = run_python(FORKED, RUN.parent / "model_format_1")
    assert 'get_context("spawn")' in process.stderr.splitlines()[-1]


def test_a_device_out_of_memory_is_one_line():
    code = (
        "import jax; from dsmvc_jax.runtime.command import run_command\n"
        "run_command(lambda _: jax.numpy.ones((2**25, 2**25)).block_until_ready())"
    )
    job = run_python(code, JAX_PLATFORMS="cpu")
    assert job.returncode == 1 and "Traceback" not in job.stderr
    assert job.stderr.splitlines()[-1].startswith("error: the device ran out of memory")
