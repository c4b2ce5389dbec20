"""Evaluate the policy of a stored run."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from steelyard.errors import SteelyardError
from steelyard.evaluation.evaluate import attach_sampler, evaluate
from steelyard.pareto.front import Front
from steelyard.runs.load import get_env_factory, load
from steelyard.runs.stored_front import load_usable_front
from steelyard.storage.run_directory import RunDirectory


def evaluate_run(
    run_directory: RunDirectory,
    env: Any = None,
    gamma: float | None = None,
    episodes: int | None = None,
    seed: int = 0,
    worker_count: int = 0,
    num_envs: int | None = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    budget: int | None = None,
    baselines: Mapping[str, Any] | None = None,
) -> Front:
    """Measure the stored policy's front, and save it if the run has none with totals.

    A stored front with totals is kept, since its baselines and diagnosis refer to its episodes.
    """
    metadata = run_directory.load_policy().metadata
    policy = load(run_directory.path)
    env_factory = get_env_factory(run_directory, env, env_kwargs)
    front = evaluate(
        policy,
        env_factory,
        gamma,
        episodes,
        seed=seed,
        workers=worker_count,
        copies=num_envs,
        budget=budget,
        baselines=baselines,
    )
    settings = run_directory.load_settings()
    matches_training = front.gamma == policy.gamma and (
        env is None or "id" not in settings["env_factory"]
    )
    # The front is returned even if the directory is read-only or locked by training.
    with suppress(SteelyardError):
        if matches_training and load_usable_front(run_directory) is None:
            with run_directory.lock_for_writing():
                if run_directory.load_policy_metadata() == metadata:
                    run_directory.save_front(front)
    return front


def load_confirmable_front(
    run_directory: RunDirectory,
    env: Any,
    worker_count: int = 0,
    num_envs: int | None = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    discounted: bool = False,
) -> Front:
    """The stored front, or else a new one, with the sampler that `Front.pick` needs to confirm."""
    front = load_usable_front(run_directory, discounted)
    if front is None:
        return evaluate_run(
            run_directory, env, worker_count=worker_count, num_envs=num_envs, env_kwargs=env_kwargs
        )
    env_factory = get_env_factory(run_directory, env, env_kwargs)
    return attach_sampler(front, load(run_directory.path), env_factory, worker_count, num_envs)
