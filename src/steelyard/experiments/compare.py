"""Trains and compares agents × environments × seeds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from steelyard.errors import SteelyardError, make_unknown_name_error
from steelyard.experiments.comparison_file import load_comparison_arguments
from steelyard.experiments.jobs import run_job_groups
from steelyard.experiments.planning import Task, plan_comparison
from steelyard.experiments.results import Comparison
from steelyard.experiments.statistics import STATISTICS
from steelyard.objectives import ObjectivesArgument

__all__ = ["Task", "compare", "compare_file"]

MAX_CURVE_POINTS = 100


def compare(
    envs: Any,
    agents: Any = None,
    seeds: int | Sequence[int] = 5,
    *,
    out: str | Path,
    steps: int | None = None,
    gamma: float | None = None,
    weights: Any = None,
    statistic: str = "median",
    curve_points: int = 10,
    cluster: Any = None,
    jobs: int | None = None,
    copies: int | None = None,
    objectives: ObjectivesArgument | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    baselines: Mapping[str, Any] | None = None,
    seed_batch_size: int | None = None,
) -> Comparison:
    """Train every agent on every environment with every seed, and write `out/report.html`.

    Calling it again skips finished runs, resumes interrupted ones and retries failed ones.

    Args:
        envs: Ids, functions or `Task`s: one, a list, or a mapping from labels to them.
        agents: Names or config objects: one, a list, or a mapping from labels to them.
        seeds: A sequence of seeds, or a count `n` for `range(n)`.
        out: The output directory for the runs and the report.
        steps: As for `train`. Defaults to the maximum of the agents' defaults.
        gamma: As for `train`. Required if the agents' defaults differ.
        weights: As for `train`. With a schedule, the table also reports regret.
        statistic: "median", "interquartile mean" or "mean".
        curve_points: The number of evaluations in each run's learning curve.
        cluster: A Dask scheduler's address, cluster or client.
        jobs: The number of concurrent runs on this machine; by default, one per core.
        copies: As for `train`: the maximum number of environment instances open in each run.
        objectives: As for `train`.
        env_kwargs: As for `train`.
        baselines: As for `train`: controllers by name. Each run gets its own copy.
        seed_batch_size: The maximum number of seeds of `ppo` that train on a JAX environment in
            one program. By default 128 on a GPU, and 1 on a CPU or a cluster.
    """
    if statistic not in STATISTICS:
        raise make_unknown_name_error("statistic", statistic, STATISTICS)
    if curve_points not in range(MAX_CURVE_POINTS + 1):
        raise SteelyardError(
            f"curve_points must be from 0 to {MAX_CURVE_POINTS}, not {curve_points!r}."
        )
    defaults = Task(None, steps, gamma, weights, copies, objectives, env_kwargs, baselines)
    groups = plan_comparison(envs, agents, seeds, defaults, curve_points)
    results = run_job_groups(groups, out, cluster, jobs, seed_batch_size)
    comparison = Comparison(results, statistic, Path(out).expanduser())
    comparison.write()
    return comparison


def compare_file(
    path: str | Path,
    out: str | Path | None = None,
    cluster: Any = None,
    jobs: int | None = None,
    seed_batch_size: int | None = None,
) -> Comparison:
    """Call `compare` with arguments from a TOML file, whose paths are relative to the cwd."""
    arguments = load_comparison_arguments(path)
    if out:
        arguments["out"] = out
    if "out" not in arguments:
        raise SteelyardError(f"Give an output directory, with --out or with `out` in {path}.")
    return compare(**arguments, cluster=cluster, jobs=jobs, seed_batch_size=seed_batch_size)
