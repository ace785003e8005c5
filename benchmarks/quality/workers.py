"""Running the studies' jobs in processes that share the cores."""

import multiprocessing
import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from benchmarks.quality import generated_studies, studies
from benchmarks.quality.sets import load_set
from dsmvc_jax.runtime.cache import enable_compilation_cache


def run_jobs(
    jobs: Sequence[tuple[Path, str, str, int]], worker_count: int
) -> Iterator[dict[str, Any]]:
    """The record of each directory, study, input and seed. A failure is raised after the rest."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(
        worker_count, context, _initialize_worker, (context.Value("i", 0), worker_count)
    ) as pool:
        futures = [pool.submit(_run_job, job) for job in jobs]
        yield from (future.result() for future in as_completed(futures) if not future.exception())
    for future in futures:
        future.result()


def _initialize_worker(started: Any, worker_count: int) -> None:
    """Each worker keeps to its own cores, since XLA sizes its threads by those that it may use."""
    with started.get_lock():
        index, started.value = started.value, started.value + 1
    if worker_count > 1 and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[index % len(cores) :: worker_count])
        enable_compilation_cache()
    warnings.simplefilter("ignore")  # the peers' warnings would obscure the tables


def _run_job(job: tuple[Path, str, str, int]) -> dict[str, Any]:
    directory, study, name, seed = job
    if study in generated_studies.STUDIES:
        figures = generated_studies.STUDIES[study](name, seed)
    else:
        figures = studies.STUDIES[study](load_set(directory, name).shuffled(seed), seed)
    return {"study": study, "set": name, "seed": seed} | figures
