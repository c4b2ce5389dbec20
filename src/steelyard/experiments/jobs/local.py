"""Runs jobs in a pool of worker processes on this machine."""

import os
from collections.abc import Generator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from steelyard.experiments.jobs import seed_batches
from steelyard.experiments.jobs.execution import execute_job, serialize_job
from steelyard.experiments.jobs.job import Job
from steelyard.experiments.jobs.status import print_status
from steelyard.experiments.jobs.worker import WorkerDiedError
from steelyard.experiments.jobs.worker_pool import WorkerPool
from steelyard.storage.memory import get_available_memory

_BYTES_PER_WORKER = 1_000_000_000


def run_locally(
    jobs: Mapping[Path, Job], processes: int | None, seed_batch_size: int | None = None
) -> Generator[tuple[Path, str | None]]:
    """Yields each job's directory and its error message or None, in order of completion."""
    payloads = {directory: serialize_job(job) for directory, job in jobs.items()}
    max_workers_in_memory = max(1, get_available_memory() // _BYTES_PER_WORKER)
    max_workers = processes or min(os.process_cpu_count() or 1, max_workers_in_memory)
    with closing(WorkerPool(min(max_workers, len(jobs)))) as pool:
        batches = seed_batches.plan_batches(jobs, seed_batch_size)
        if batches and seed_batch_size is None:
            pool.start_workers()
            if pool.run_call(seed_batches.has_accelerator) is not True:
                batches = []
        errors = _train_batches(batches, payloads, max_workers) if batches else {}

        calls = {}
        for directory, payload in payloads.items():
            if directory not in errors:
                calls[directory] = partial(execute_job, payload, directory, {})
            elif errors[directory] is None:
                calls[directory] = partial(seed_batches.finish_trained_job, payload, directory)
            else:
                yield directory, errors[directory]
        for directory, error in pool.run_calls(calls):
            yield directory, None if error is None else str(error)


def _train_batches(
    batches: list[dict[Path, Job]], payloads: Mapping[Path, bytes], max_workers: int
) -> dict[Path, str | None]:
    """Returns the error message or None of each job that needs no further training."""
    worker_count = min(max_workers, len(batches))
    calls = {}
    for index, batch in enumerate(batches):
        seeds = {directory: job.seed for directory, job in batch.items()}
        payload = payloads[next(iter(batch))]
        calls[index] = partial(seed_batches.train_batch, payload, seeds, 1 / worker_count)
    errors: dict[Path, str | None] = {}
    # Its own pool, whose workers have more cores for compiling, and release the device's memory.
    with closing(WorkerPool(worker_count)) as pool:
        for index, result in pool.run_calls(calls):
            if isinstance(result, WorkerDiedError):
                result = seed_batches.BatchResult({}, str(result))
            errors |= result.errors
            first_job, *other_jobs = batches[index].values()
            label = f"{first_job.name} and {len(other_jobs)} more"
            if result.failure:
                print_status(f"The batch of {label} continues as separate runs. {result.failure}")
            elif result.errors:
                print_status(f"Trained {label} as a batch")
    return errors
