"""Continue a run, finish its evaluation, or extend it."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from steelyard.agents import registry
from steelyard.envs.spaces.codec import Spaces
from steelyard.errors import SteelyardError
from steelyard.preferences.parsing import make_schedule, make_spec_absolute
from steelyard.preferences.schedules import Schedule
from steelyard.preferences.serialization import schedule_from_json
from steelyard.runs.checkpointing import CHECKPOINT_STEP_KEY
from steelyard.runs.config import NumericArguments, RunConfig
from steelyard.runs.executor import RunExecutor
from steelyard.runs.load import get_env_factory
from steelyard.runs.progress import Callback
from steelyard.runs.result import Run
from steelyard.storage.errors import prefix_errors_with_path, translate_read_errors
from steelyard.storage.run_directory import (
    CHECKPOINT_FILENAME,
    POLICY_FILENAME,
    SETTINGS_FILENAME,
    RunDirectory,
    RunSettings,
)


def resume(
    out: str | Path,
    steps: int | None = None,
    env: Any = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    weights: Any = None,
    baselines: Mapping[str, Any] | None = None,
    evaluation_budget: int | None = None,
    workers: int | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    tensorboard: bool = False,
    evaluate: bool = True,
    report: bool = True,
) -> Run:
    """Continue from the last checkpoint, or from step 0 if none was reached.

    `steps` is the new total. A run directory contains no code, so `env` is needed where the run's
    environment was not a known id, and `weights` where its schedule was a function. `env_kwargs`
    needs only the values that the run could not store. The other arguments are those of `train`.
    """
    arguments = NumericArguments.parse(steps=steps, workers=workers)
    run_directory = RunDirectory(out)
    weights = make_spec_absolute(weights)
    executor = RunExecutor(
        run_directory,
        arguments.workers,
        callback,
        progress,
        tensorboard,
        evaluate,
        report,
        baselines=baselines,
        evaluation_budget=evaluation_budget,
    )
    run_directory.load_settings()  # First, since locking creates a file in any directory.
    with (
        executor.attach_policy_to_errors(),
        run_directory.lock_for_writing(),
        closing(
            get_env_factory(run_directory, env, env_kwargs, allows_changes=True)
        ) as env_factory,
    ):
        settings = run_directory.load_settings()
        checkpoint = run_directory.load_checkpoint()
        policy_step = run_directory.load_policy_metadata().step
        # If the first checkpoint failed but its policy was saved, training restarts at step 0.
        if (
            not checkpoint
            and policy_step
            and run_directory.load_policy().data.get(CHECKPOINT_STEP_KEY) != 0
        ):
            raise SteelyardError(
                f"{run_directory.path} has no {CHECKPOINT_FILENAME}, so it cannot be resumed. "
                f"Restore that file from a backup; {POLICY_FILENAME} can be used without it."
            )
        with (
            translate_read_errors(run_directory.path / SETTINGS_FILENAME),
            prefix_errors_with_path(run_directory.path / SETTINGS_FILENAME),
        ):
            agent_config = registry.config_from_json(
                {"name": settings["agent"], "options": settings["options"]}
            )
            spaces = Spaces.from_json(settings["spaces"])
            num_envs = NumericArguments(copies=settings["num_envs"]).copies or 1
        env_factory.require_spaces(spaces, checks_reward=True)
        env_factory.check_vector_num_envs(num_envs)
        if env_factory.get_max_num_envs(num_envs) < num_envs:
            raise SteelyardError(
                f"This run has copies={num_envs} parallel environments, and an instance is never "
                "cloned. Give an id, or a function that creates the environment."
            )
        schedule = _restore_schedule(run_directory, settings, spaces.objectives, weights)
        total_steps = arguments.steps or settings["steps"]
        steps_taken = max(policy_step, checkpoint.metadata.step if checkpoint else 0)
        if total_steps < steps_taken:
            raise SteelyardError(
                f"This run has already taken {steps_taken:,} steps, and steps is the "
                f"new total. To add {total_steps:,}, give {steps_taken + total_steps}."
            )
        run_spec = spaces.make_run_spec(
            gamma=settings["gamma"],
            num_envs=num_envs,
            steps=total_steps,
            has_external_weights=settings["has_external_weights"],
            warm_start=settings.get("warm_start"),
        )
        run_config = RunConfig(
            env_factory,
            spaces,
            agent_config.resolve_defaults(run_spec),
            run_spec,
            schedule,
            settings["seed"],
            run_directory.load_initial_params() if run_spec.warm_start and not checkpoint else None,
        )
        return executor.run(run_config, checkpoint, is_resumed=True)


def _restore_schedule(
    run_directory: RunDirectory, settings: RunSettings, objectives: tuple[str, ...], weights: Any
) -> Schedule:
    if weights is None:
        schedule = schedule_from_json(
            settings["schedule"],
            objectives,
            settings["seed"],
            run_directory.load_schedule_arrays,
        )
    else:
        schedule = make_schedule(weights, objectives, settings["seed"])
        expected = settings["schedule"]
        if "steps" in expected:  # An inline table: `to_json` may describe it by its digest.
            expected = schedule_from_json(expected, objectives, settings["seed"]).to_json()
        if schedule.to_json() != expected:
            raise SteelyardError(
                "weights differs from the run's stored schedule, which cannot change. Omit "
                "weights, unless the schedule was a function."
            )
    return schedule
