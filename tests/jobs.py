"""`dsmvc fit` as a real process, which can be killed, and which checkpoints after every chunk."""

import multiprocessing
import os
import socket
import subprocess
import sys
import time

import jax
import numpy as np

from dsmvc_jax import DSMVC
from tests.planted import make_blobs

# Groups that overlap, so that the result depends on every step.
VIEWS, GROUPS = make_blobs(sizes=(150, 150, 150, 151), spread=0.4)
TINY = ["--set=min_pretrain_steps=100", "--overwrite"]

_COMMAND = """
import sys
from dsmvc_jax import cli
from dsmvc_jax.serialization import checkpoint
checkpoint.INTERVAL_SECONDS = 0
{}
cli.main(["dsmvc", *sys.argv[1:]])
"""
# A prelude for the jobs whose checkpoints no test reads.
SKIP_CHECKPOINTS = "checkpoint.INTERVAL_SECONDS = float('inf')\n"

# Imports take half of a job's time, so jobs are forked from a server that has done them once.
_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(
    ["dsmvc_jax.cli.fit", "dsmvc_jax.estimator", "dsmvc_jax.report", "orbax.checkpoint"]
)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def write_views(directory, views=VIEWS):
    for number, view in enumerate(views):
        np.save(directory / f"v{number}.npy", view)


def _run_forked(code, arguments, directory, environment, stderr):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(stderr.fileno(), 2)
    # JAX read these two variables when the fork server imported it.
    jax.config.update("jax_platforms", environment["JAX_PLATFORMS"])
    jax.config.update("jax_num_cpu_devices", int(environment["JAX_NUM_CPU_DEVICES"]))
    sys.argv[1:] = arguments
    exec(code, {})


class ForkedProcess(_FORK_SERVER.Process):
    """The part of `subprocess.Popen` that the tests use. It runs no interpreter shutdown."""

    returncode = _FORK_SERVER.Process.exitcode

    def __init__(self, *arguments):
        reader, writer = _FORK_SERVER.Pipe(duplex=False)
        super().__init__(target=_run_forked, args=(*arguments, writer), daemon=True)
        with writer:
            self.start()
        self._stderr = reader

    def poll(self):
        return self.exitcode

    def communicate(self, timeout):
        self.join(timeout)
        if self.is_alive():
            raise subprocess.TimeoutExpired(self.name, timeout)
        with self._stderr, open(self._stderr.fileno(), closefd=False) as stderr:
            return None, stderr.read()


def start_fit(directory, *flags, devices=1, prelude="", new_interpreter=False):
    """Fit the files of `write_views`. Use `new_interpreter` to test start-up or shutdown."""
    files = sorted(path.name for path in directory.glob("v*.npy"))
    code, arguments = _COMMAND.format(prelude), ["fit", *files, "--clusters=4", *flags]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    if not new_interpreter:
        return ForkedProcess(code, arguments, directory, environment)
    return subprocess.Popen(
        [sys.executable, "-c", code, *arguments],
        cwd=directory,
        env=environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for_exit(job):
    """Its exit status, and what it said. The limit only keeps a hang from stalling all tests."""
    try:
        errors = job.communicate(timeout=240)[1]
    finally:
        job.kill()
    return job.returncode, errors


def assert_success(*jobs):
    for status, errors in list(map(wait_for_exit, jobs)):
        assert status == 0, errors


def wait_for_path(directory, pattern, job):
    while job.poll() is None and not any(directory.glob(pattern)):
        time.sleep(0.002)


def load_losses(run):
    return np.stack(list(DSMVC.load(run / "model").loss_history_.values()), axis=1)
