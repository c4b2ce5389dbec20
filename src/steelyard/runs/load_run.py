"""Load the result of a stored run."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steelyard.evaluation.evaluate import attach_sampler
from steelyard.pareto.front import Front
from steelyard.policy.policy import Policy
from steelyard.runs.load import get_env_factory, load
from steelyard.runs.result import Run
from steelyard.storage.run_directory import RunDirectory


def load_run(
    path: str | Path, env: Any = None, *, env_kwargs: Mapping[str, Any] | None = None
) -> Run:
    """The `Run` in a run directory, as of its last checkpoint. Its `state` is None.

    No environment is created until `front.pick` confirms a choice. That needs `env` if the run's
    environment was not a known id, and `env_kwargs` for values that the run could not store.
    """
    run_directory = RunDirectory(path)
    metadata = run_directory.load_policy().metadata
    policy = load(run_directory.path)
    if (front := run_directory.load_front()) is not None:
        front = _attach_lazy_sampler(front, policy, run_directory, env, env_kwargs)
    return Run(
        policy=policy,
        front=front,
        diagnosis=run_directory.load_diagnosis(),
        episodes=run_directory.load_episodes(),
        steps=metadata.step,
        evaluation_steps=0 if front is None else front.evaluation_steps,
        seconds=metadata.seconds,
        out=run_directory.display_path,
        state=None,
        dropped_episodes=metadata.dropped_episode_count,
        metrics=run_directory.load_metrics(),
    )


def _attach_lazy_sampler(
    front: Front,
    policy: Policy,
    run_directory: RunDirectory,
    env: Any,
    env_kwargs: Mapping[str, Any] | None,
) -> Front:
    if env is not None:
        return attach_sampler(front, policy, get_env_factory(run_directory, env, env_kwargs))

    # Deferred, so that a run opens without its environment, and `pick` says what is missing.
    def open_sampler(seed: int) -> Any:
        env_factory = get_env_factory(run_directory, None, env_kwargs)
        open_attached = attach_sampler(front, policy, env_factory).open_sampler
        assert open_attached
        return open_attached(seed)

    return dataclasses.replace(front, open_sampler=open_sampler)
