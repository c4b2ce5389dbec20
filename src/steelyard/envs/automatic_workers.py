"""Shares the instances between this process and workers, where that is faster and changes nothing.

The user did not ask for workers, so any doubt leaves every instance in this process. The choice
may depend on measured time, because the results do not depend on it.
"""

import os
import time
from contextlib import closing, suppress

import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.envs.fingerprint.digest import compute_fingerprint
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.validation.interference import detect_interference
from steelyard.envs.validation.traces import MAX_STEPS, record_trace
from steelyard.envs.vector.subprocess_env import SubprocessVectorEnv
from steelyard.envs.vector.sync_env import SyncVectorEnv

MIN_PLANNED_STEPS = 100_000
MIN_SIMULATOR_SECONDS = 15
"""A worker takes a few seconds to start."""
MIN_SECONDS_PER_PROCESS = 300e-6
"""Of simulation in each vector step. Exchanging its messages takes about half as long."""
MAX_PROCESS_COUNT = 8


def open_automatic_workers(
    factory: EnvFactory, spaces: Spaces, num_envs: int, planned_steps: float
) -> SubprocessVectorEnv | None:
    """None if the instances should all stay in this process."""
    if num_envs < 2 or planned_steps < MIN_PLANNED_STEPS or not factory.is_replicable:
        return None
    fingerprint = compute_fingerprint(factory.target)
    # A worker would update its own copy of a counter or a log that the user's script reads.
    if fingerprint.has_runtime_state:
        return None
    # Errors are left to the instances in this process, which report them with their step.
    with suppress(Exception):
        with closing(SyncVectorEnv(factory, spaces, range(1))) as single_env:
            expected_trace = record_trace(single_env, spaces)
            start_time = time.perf_counter()
            if not np.array_equal(record_trace(single_env, spaces), expected_trace):
                return None
            step_seconds = (time.perf_counter() - start_time) / MAX_STEPS
        process_count = count_processes(step_seconds, num_envs, planned_steps)
        if process_count > 1:
            return _open_verified_workers(
                factory, spaces, num_envs, process_count - 1, fingerprint.digest, expected_trace
            )
    return None


def count_processes(step_seconds: float, num_envs: int, planned_steps: float) -> int:
    """The processes that should step instances, this one included."""
    if step_seconds * planned_steps < MIN_SIMULATOR_SECONDS:
        return 1
    useful_count = max(int(step_seconds * num_envs / MIN_SECONDS_PER_PROCESS), 1)
    return min(useful_count, num_envs, os.process_cpu_count() or 1, MAX_PROCESS_COUNT)


def _open_verified_workers(
    factory: EnvFactory,
    spaces: Spaces,
    num_envs: int,
    worker_count: int,
    expected_digest: str,
    expected_trace: np.ndarray,
) -> SubprocessVectorEnv | None:
    """A worker imports modules anew, so it lacks whatever the user's script changed in them."""
    factory.close()
    backend, is_verified = None, False
    try:
        backend = SubprocessVectorEnv(factory, spaces, num_envs, worker_count, has_local_envs=True)
        is_verified = (
            backend.compute_worker_digest() == expected_digest
            and np.array_equal(record_trace(backend, spaces, env_index=1), expected_trace)
            and not detect_interference(backend, spaces, other_index=1)
        )
    finally:
        if not is_verified:
            if backend:
                backend.close()
            factory.close()
    return backend if is_verified else None
