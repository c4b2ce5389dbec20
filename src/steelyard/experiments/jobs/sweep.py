"""Selects a sweep's unfinished jobs, dispatches them and collects the results."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium

from steelyard.errors import SteelyardError
from steelyard.experiments.jobs.job import (
    RESULT_FILENAME,
    Job,
    Result,
    describe_failures,
    load_result,
)
from steelyard.experiments.jobs.local import run_locally
from steelyard.experiments.jobs.manifest import update_manifest
from steelyard.experiments.jobs.redaction import Redactor
from steelyard.experiments.jobs.seed_batches import MAX_BATCH_SIZE
from steelyard.experiments.jobs.status import print_status
from steelyard.storage.errors import translate_write_errors
from steelyard.storage.run_directory import RunDirectory

MAX_PROCESSES = 1_024


def run_jobs(
    jobs: Sequence[Job],
    out: str | Path,
    cluster: Any = None,
    processes: int | None = None,
    seed_batch_size: int | None = None,
) -> list[Result]:
    """Returns one result for each job, in order. Each job has a run directory under `out`.

    Finished jobs are skipped and interrupted ones are resumed. A failed job's result has an
    `error`, and the next call retries it. `cluster` is a Dask scheduler address, cluster or client.
    `seed_batch_size` is as for `compare`.
    """
    _validate_arguments(jobs, cluster, processes)
    _validate_seed_batch_size(seed_batch_size, cluster)
    root = RunDirectory(RunDirectory(out).path.absolute())
    if root.contains_run:
        raise SteelyardError(f"{out} is the directory of a single run. Choose another directory.")
    with translate_write_errors(root.path):
        root.path.mkdir(parents=True, exist_ok=True)
    with root.lock_for_writing():
        for version_change in update_manifest(jobs, root.path):
            print_status(f"Reusing the existing runs, although {version_change}.")
        jobs_by_directory = {job.get_directory(root.path): job for job in jobs}
        pending = {
            directory: job
            for directory, job in jobs_by_directory.items()
            if not (directory / RESULT_FILENAME).exists()
        }
        print_status(f"{len(pending)} of {len(jobs)} runs to do in {out}")
        errors = _dispatch_jobs(pending, cluster, processes, seed_batch_size) if pending else {}
        return [
            Result(job, directory, errors[directory])
            if errors.get(directory)
            else load_result(job, directory)
            for directory, job in jobs_by_directory.items()
        ]


def run_job_groups[Key](
    groups: Mapping[Key, Sequence[Job]],
    out: str | Path,
    cluster: Any = None,
    processes: int | None = None,
    seed_batch_size: int | None = None,
) -> dict[Key, list[Result]]:
    """Calls `run_jobs` once and groups the results like the jobs. Raises if every job fails."""
    jobs = list(itertools.chain(*groups.values()))
    results = run_jobs(jobs, out, cluster, processes, seed_batch_size)
    if all(result.error for result in results):
        raise SteelyardError(f"No run finished.\n{describe_failures(results)}")
    iterator = iter(results)
    return {key: list(itertools.islice(iterator, len(jobs))) for key, jobs in groups.items()}


def _validate_arguments(jobs: Sequence[Job], cluster: Any, processes: int | None) -> None:
    if processes is not None and cluster is not None:
        raise SteelyardError(
            f"Cannot use jobs={processes!r} with a cluster, whose workers determine the number "
            "of concurrent runs. Omit jobs."
        )
    if processes is not None and processes not in range(1, MAX_PROCESSES + 1):
        raise SteelyardError(f"Cannot use {processes!r} processes. Give 1 to {MAX_PROCESSES:,}.")
    if any(isinstance(job.env, gymnasium.Env | gymnasium.vector.VectorEnv) for job in jobs):
        raise SteelyardError(
            "Every run needs its own environment, and an instance is never cloned. "
            "Give an id, or a function that creates one."
        )


def _validate_seed_batch_size(size: int | None, cluster: Any) -> None:
    if size is not None and size not in range(1, MAX_BATCH_SIZE + 1):
        raise SteelyardError(f"seed_batch_size must be from 1 to {MAX_BATCH_SIZE}, not {size!r}.")
    if size not in (None, 1) and cluster is not None:
        raise SteelyardError(
            f"Cannot use seed_batch_size={size} with a cluster, where each task is one run. "
            "Omit seed_batch_size."
        )


def _dispatch_jobs(
    pending: dict[Path, Job], cluster: Any, processes: int | None, seed_batch_size: int | None
) -> dict[Path, str | None]:
    """Returns each job's redacted error message, or None if it finished."""
    if cluster is None:
        completions = run_locally(pending, processes, seed_batch_size)
    else:
        from steelyard.experiments.jobs.cluster import run_on_cluster

        completions = run_on_cluster(pending, cluster)
    errors, redactor = {}, Redactor()
    with closing(completions):
        for directory, raw_error in completions:
            job = pending[directory]
            errors[directory] = error = raw_error and redactor.redact(raw_error, job)
            status = f"failed: {error.splitlines()[-1]}" if error else "finished"
            print_status(f"[{len(errors)}/{len(pending)}] {job.name} {status}")
    return errors
