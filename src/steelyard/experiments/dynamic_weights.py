"""The experiment of Abels et al. (2019): regret while the weights change during training."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from steelyard.agents import registry
from steelyard.agents.dqn.config import CN, QConfig
from steelyard.errors import SteelyardError, make_unknown_name_error
from steelyard.experiments.jobs import Job, run_job_groups
from steelyard.experiments.papers.dynamic_weights_report import OUR_METHOD, Condition, write_results
from steelyard.replay.buffer import compute_stored_returns
from steelyard.runs.config import NumericArguments
from steelyard.runs.result import Run
from steelyard.storage.episodes import EpisodeLog

METHODS = ("scalarized", "mo", "mn", "uvfa", "cn", "cn-active", "cn-uvfa", OUR_METHOD)
SCHEDULES = ("sparse", "regular")
SEED_COUNTS = {"quick": 2, "default": 5, "paper": 10}
MIN_STEPS = 2_000
MAX_SEEDS = 1_000
_CURVE_POINTS = 100
# The paper's ratios, kept at every size. The preset itself decays epsilon over a tenth of the run.
_STEPS_PER_REPLAY_SLOT = 10
_SPARSE_PHASE_COUNT = 20


class EnvSettings(NamedTuple):
    env_id: str
    gamma: float
    steps_by_size: dict[str, int]


ENVS = {
    "minecart": EnvSettings(
        "steelyard/Minecart-v0", 0.98, {"quick": 10_000, "default": 100_000, "paper": 1_000_000}
    ),
    "minecart-pixels": EnvSettings(
        "steelyard/MinecartPixels-v0",
        0.98,
        {"quick": 2_000, "default": 100_000, "paper": 1_000_000},
    ),
    "deep-sea-treasure": EnvSettings(
        "steelyard/DeepSeaTreasure-v0",
        0.95,
        {"quick": 10_000, "default": 100_000, "paper": 100_000},
    ),
}


def reproduce(
    out: str | Path,
    size: str = "default",
    env: str = "minecart",
    cluster: Any = None,
    *,
    methods: Sequence[str] = METHODS,
    schedules: Sequence[str] = SCHEDULES,
    seeds: int | None = None,
    steps: int | None = None,
    jobs: int | None = None,
) -> str:
    """Runs the unfinished jobs, writes the report and figures under `out`, and returns the tables.

    `methods` and `schedules` select a subset of the runs; `seeds` and `steps` override `size`.
    """
    groups = plan_jobs(size, env, methods, schedules, seeds, steps)
    return write_results(run_job_groups(groups, out, cluster, jobs), Path(out).expanduser())


def plan_jobs(
    size: str = "default",
    env: str = "minecart",
    methods: Sequence[str] = METHODS,
    schedules: Sequence[str] = SCHEDULES,
    seeds: int | None = None,
    steps: int | None = None,
) -> dict[Condition, list[Job]]:
    """One job per seed for each condition. A seed gives every method the same weight sequence."""
    _validate_names("size", [size], SEED_COUNTS)
    _validate_names("environment", [env], ENVS)
    _validate_names("method", methods, METHODS)
    _validate_names("schedule", schedules, SCHEDULES)
    env_settings, seed_count = ENVS[env], SEED_COUNTS[size] if seeds is None else seeds
    steps = NumericArguments.parse(steps=steps).steps or env_settings.steps_by_size[size]
    if steps < MIN_STEPS or seed_count not in range(1, MAX_SEEDS + 1):
        raise SteelyardError(
            f"Cannot use steps={steps} and seeds={seed_count!r}. "
            f"Give at least {MIN_STEPS:,} steps, and from 1 to {MAX_SEEDS:,} seeds."
        )
    schedule_specs = {"sparse": f"sparse:{steps // _SPARSE_PHASE_COUNT}", "regular": "regular"}
    capacity = steps // _STEPS_PER_REPLAY_SLOT
    return {
        Condition(schedule, method, replay): [
            Job(
                f"{schedule}/{method}-{replay}/seed-{seed}",
                env_settings.env_id,
                agent=config,
                seed=seed,
                steps=steps,
                gamma=env_settings.gamma,
                weights=schedule_specs[schedule],
                copies=1,
                evaluate=False,
                measure=(
                    measure_regret_and_replay if (method, seed) == ("cn", 0) else measure_regret
                ),
            )
            for seed in range(seed_count)
        ]
        for method in methods
        for replay, config in _make_configs(method, capacity, size).items()
        for schedule in schedules
    }


def _validate_names(kind: str, names: Sequence[str], known: Collection[str]) -> None:
    if isinstance(names, str) or not names:
        raise SteelyardError(f"Give a list of {kind}s, from {', '.join(known)}.")
    for name in names:
        if name not in known:
            raise make_unknown_name_error(kind, name, known)


def _make_configs(method: str, capacity: int, size: str) -> dict[str, QConfig]:
    """A config for each replay variant. `OUR_METHOD` also runs with its default replay settings."""
    if method == OUR_METHOD:
        config: QConfig = CN()
    else:
        config_class: Any = registry.get_config_class(method)
        config = config_class.paper(**({"hidden": (512, 512, 512)} if size == "paper" else {}))
    configs = {
        "standard": config.replace(capacity=capacity, diverse=False),
        "diverse": config.replace(capacity=capacity, diverse=True),
    }
    return configs | {"default": config} if method == OUR_METHOD else configs


def measure_regret(run: Run) -> dict[str, Any]:
    return summarize_episodes(run.episodes, run.steps)


def measure_regret_and_replay(run: Run) -> dict[str, Any]:
    """Adds the discounted returns of the episodes in the replay buffer."""
    agent: Any = registry.build_agent(run.policy.config, run.policy.run_spec)
    return measure_regret(run) | {
        "stored": compute_stored_returns(agent.collector.buffer, run.state.off_policy.replay)
    }


def summarize_episodes(log: EpisodeLog, steps: int) -> dict[str, Any]:
    """Cumulative regret and episode count at each 1% of `steps`, and steps per second."""
    assert log.regret is not None
    curve_steps = np.linspace(0, steps, _CURVE_POINTS + 1)
    episode_counts = np.searchsorted(log.step, curve_steps, side="right")
    regret = np.append(0, np.cumsum(log.regret, dtype=np.float64))[episode_counts]
    # After the first quarter, compilation has finished and the replay buffer is full.
    start = min(int(episode_counts[_CURVE_POINTS // 4]), len(log) - 2)
    steps_per_second = (log.step[-1] - log.step[start]) / (log.seconds[-1] - log.seconds[start])
    return {"regret": regret, "episodes": episode_counts, "speed": steps_per_second}
