"""Runs an environment with random actions, and reports how training will treat it."""

import os
import time
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from steelyard.envs.factory import EnvFactory
from steelyard.envs.instances import InstanceConflictError
from steelyard.envs.pool import EnvPool
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.validation.preflight import prepare_new_run
from steelyard.objectives import ObjectivesArgument
from steelyard.runs.check.advice import format_train_command, suggest_steps
from steelyard.runs.check.findings import list_findings
from steelyard.runs.check.report import CheckReport, Seeding
from steelyard.runs.check.rollout import Rollout, run_rollout

MAX_STEPS = 3_000
TIMEOUT_SECONDS = 3
"""Limits the first rollout, so a slow environment runs fewer than `MAX_STEPS` steps."""
SLOW_STEP_SECONDS = 5e-4
"""The step time above which workers are recommended; well above the IPC cost of a step."""
MAX_WORKERS = 16


def check(
    env: Any,
    objectives: ObjectivesArgument | None = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
) -> CheckReport:
    """Reports on an environment. Raises the same errors that training would raise for it."""
    with closing(EnvFactory(env, env_kwargs)) as factory:
        spaces = prepare_new_run(factory, objectives)
        rollout = run_rollout(
            factory.first_instance, spaces, MAX_STEPS, deadline=time.monotonic() + TIMEOUT_SECONDS
        )
        # The median excludes any compilation in the first step.
        row_env = factory.row_env
        row_count = row_env.num_envs if row_env else 1
        seconds_per_step = float(np.median(rollout.durations)) / row_count
        core_count = os.process_cpu_count() or 1
        is_compiled = factory.compiled is not None
        seeding = _classify_seeding(factory, spaces, rollout)
        is_replicable = not row_env and factory.get_max_num_envs(2) == 2
        conflict = (
            _find_instance_conflict(factory, spaces) if is_replicable and not is_compiled else None
        )
        is_parallel = is_replicable and not conflict and not is_compiled and core_count > 1
        needs_workers = is_parallel and seconds_per_step > SLOW_STEP_SECONDS
        workers = min(core_count, MAX_WORKERS) if needs_workers else 0
        # The adapter's speed says nothing about the compiled loop's.
        parallel_count = max(workers, row_count)
        simulator_seconds = 0 if is_compiled else rollout.estimate_step_seconds() / parallel_count
        steps = suggest_steps(simulator_seconds)
        options = {"steps": steps, "copies": 1 if conflict else 0, "workers": workers}
        requested_specs = () if objectives is None else spaces.objective_specs
        return CheckReport(
            label=factory.label,
            spaces=spaces,
            rewards=np.array(rollout.quantities),
            totals=rollout.compute_totals(),
            findings=tuple(list_findings(spaces.objective_specs, rollout, factory.time_limit)),
            episode_lengths=tuple(rollout.lengths),
            termination_count=rollout.termination_count,
            seeding=seeding,
            has_late_masks=rollout.has_info_mask
            and spaces.supports_masks
            and not spaces.has_action_masks,
            seconds_per_step=seconds_per_step,
            is_compiled=is_compiled,
            is_replicable=is_replicable,
            instance_conflict=conflict,
            vector_summary=_summarize_vector_env(factory, spaces),
            workers=workers,
            suggested_steps=steps,
            simulator_seconds=steps * simulator_seconds,
            command=format_train_command(factory, requested_specs, options),
        )


def _summarize_vector_env(factory: EnvFactory, spaces: Spaces) -> str | None:
    if not (row_env := factory.row_env):
        return None
    stepper = row_env.stepper
    mode = (stepper.mode or AutoresetMode.NEXT_STEP).name.lower().replace("_", "-")
    text = (
        f"{row_env.num_envs:,} rows; autoreset: {mode}; "
        f"{'a seed for each row' if row_env.has_row_seeds else 'one seed for all rows'}; "
        f"{'partial resets' if stepper.can_reset_rows else 'no partial resets'}"
    )
    if row_env.detect_shared_noise(spaces):
        return f"{text}. The rows share noise, so each evaluation seed takes a reset of all rows."
    return text


def _find_instance_conflict(factory: EnvFactory, spaces: Spaces) -> str | None:
    try:
        EnvPool(factory, spaces, num_envs=2).close()
    except InstanceConflictError as error:
        return str(error)
    return None


def _classify_seeding(factory: EnvFactory, spaces: Spaces, first_rollout: Rollout) -> Seeding:
    """Compares repeated rollouts, with at most one instance open at a time."""

    def compute_checksum(**options: Any) -> int:
        return run_rollout(
            factory.first_instance, spaces, len(first_rollout.quantities), **options
        ).checksum

    def compute_checksum_of_new_instance() -> int:
        factory.close()
        return compute_checksum()

    is_repeatable = compute_checksum() == first_rollout.checksum
    # A cycle of recorded episodes repeats too, if its length divides the number of resets.
    if is_repeatable and first_rollout.lengths:
        is_repeatable = compute_checksum(max_episodes=1) == compute_checksum(max_episodes=1)
    if not is_repeatable:
        if not factory.is_replicable:
            return "ignored"
        is_ordered = compute_checksum_of_new_instance() == compute_checksum_of_new_instance()
        return "reset order" if is_ordered else "ignored"
    if factory.is_replicable and compute_checksum_of_new_instance() != first_rollout.checksum:
        return "unseeded instances"
    return "repeatable" if compute_checksum(global_seed=1) == first_rollout.checksum else "global"
