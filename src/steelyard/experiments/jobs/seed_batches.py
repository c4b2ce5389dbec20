"""Trains jobs that differ only in their seeds in one program.

A batch only trains. Each of its jobs then resumes as usual, which evaluates it, and which also
completes its training if the batch failed.
"""

import copy
import dataclasses
import itertools
import math
from collections.abc import Hashable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax

from steelyard.agents.base import AgentConfig
from steelyard.envs.factory import EnvFactory
from steelyard.experiments.jobs.execution import capture_error, execute_job, load_job, train_job
from steelyard.experiments.jobs.job import Job
from steelyard.runs.interrupts import defer_interrupts
from steelyard.storage.run_directory import RunDirectory
from steelyard.training.seed_batch import BatchAbortedError, SeedBatch

DEFAULT_BATCH_SIZE = 128
MAX_BATCH_SIZE = 512
"""Each run has a thread and an open lock file."""


class BatchResult(NamedTuple):
    errors: dict[Path, str | None]
    """For each job whose training ended, its error message or None."""
    failure: str | None = None
    """Why the batch itself failed, without any of the user's values."""


def has_accelerator() -> bool:
    """On a CPU, a seed takes longer in a batch than alone. Call this in a worker process."""
    return jax.default_backend() != "cpu"


def plan_batches(jobs: Mapping[Path, Job], max_size: int | None) -> list[dict[Path, Job]]:
    """Batches of two or more jobs. Only a worker can tell whether their environment is in JAX."""
    groups: dict[Hashable, list[tuple[Path, Job]]] = {}
    for directory, job in jobs.items():
        config = job.get_agent_config()
        if config is None or config.updates_after_observe:
            groups.setdefault(_make_group_key(job), []).append((directory, job))
    batches: list[dict[Path, Job]] = []
    for group in groups.values():
        batch_count = math.ceil(len(group) / (max_size or DEFAULT_BATCH_SIZE))
        size = math.ceil(len(group) / batch_count)
        batches.extend(map(dict, itertools.batched(group, size, strict=False)))
    return [batch for batch in batches if len(batch) > 1]


def train_batch(payload: bytes, seeds: Mapping[Path, int], memory_share: float) -> BatchResult:
    """Trains the serialized job with each seed, in that seed's directory."""
    errors: dict[Path, str | None] = {}

    def train_seed(directory: Path) -> None:
        seed_job = copy.replace(job, seed=seeds[directory], evaluate=False)
        errors[directory] = capture_error(
            partial(train_job, seed_job, env_factory, RunDirectory(directory))
        )

    try:
        job = load_job(payload)
        # One factory, since the runs can share a program only if they share the environment.
        with (
            defer_interrupts() as received_signals,
            closing(EnvFactory(job.env, job.env_kwargs)) as env_factory,
        ):
            functions = [partial(train_seed, directory) for directory in seeds]
            SeedBatch(memory_share).run(functions, lambda: bool(received_signals))
    except BatchAbortedError:  # The environment or the default agent does not support batches.
        pass
    except Exception as error:
        return BatchResult(errors, f"It raised {type(error).__name__}.")
    return BatchResult(errors)


def finish_trained_job(payload: bytes, directory: Path) -> str | None:
    """`execute_job`, on the CPU if the environment can run there.

    Evaluation steps few environments at a time, and workers would share one accelerator.
    """
    if has_accelerator():
        with suppress(RuntimeError), jax.default_device(jax.devices("cpu")[0]):
            if execute_job(payload, directory, {}) is None:
                return None
    return execute_job(payload, directory, {})


def _make_group_key(job: Job) -> Hashable:
    """The user's objects may have no equality or hash, so they are compared by identity."""
    names = [field.name for field in dataclasses.fields(job) if field.name not in ("name", "seed")]
    values = (getattr(job, name) for name in names)
    return tuple(
        repr(value) if isinstance(value, str | int | float | AgentConfig) else id(value)
        for value in values
    )
