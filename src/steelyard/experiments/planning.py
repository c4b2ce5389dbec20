"""Expands the arguments of `compare` into jobs."""

import dataclasses
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

from steelyard.agents import registry
from steelyard.agents.base import AgentConfig
from steelyard.errors import SteelyardError
from steelyard.evaluation.baselines import parse_baselines
from steelyard.experiments.jobs import Job
from steelyard.experiments.results import ResultKey, measure_indicators
from steelyard.objectives import ObjectivesArgument
from steelyard.runs.config import NumericArguments

MAX_RUNS = 100_000


class Task(NamedTuple):
    """An environment, with arguments of `train` that override the comparison's unless None."""

    env: Any
    steps: int | None = None
    gamma: float | None = None
    weights: Any = None
    copies: int | None = None
    objectives: ObjectivesArgument | None = None
    env_kwargs: Mapping[str, Any] | None = None
    baselines: Mapping[str, Any] | None = None


def plan_comparison(
    envs: Any, agents: Any, seeds: Any, defaults: Task, curve_points: int
) -> dict[ResultKey, list[Job]]:
    """One job per seed, for each pair of environment and agent."""
    tasks = _assign_labels(envs, "environment")
    configs = {
        label: _resolve_config(agent) for label, agent in _assign_labels(agents, "agent").items()
    }
    seeds = _parse_seeds(seeds, len(tasks) * len(configs))
    groups: dict[ResultKey, list[Job]] = {}
    for env_label, env in tasks.items():
        task = _resolve_task(env, defaults, list(configs.values()))
        for agent_label, config in configs.items():
            key = ResultKey(env_label, agent_label)
            prefix = "/".join(label.replace("/", "-") for label in key)
            groups[key] = [
                Job(
                    f"{prefix}/seed-{seed}",
                    agent=config,
                    seed=seed,
                    curve_points=curve_points,
                    measure=measure_indicators,
                    **task._asdict(),
                )
                for seed in seeds
            ]
    return groups


def _assign_labels(items: Any, kind: str) -> dict[str, Any]:
    if isinstance(items, Mapping):
        pairs = [(str(label), item) for label, item in items.items()]
    else:
        is_collection = isinstance(items, Iterable) and not isinstance(items, str | Task)
        pairs = [(_make_label(item), item) for item in (items if is_collection else [items])]
    items_by_label = dict(pairs)
    if not items_by_label:
        raise SteelyardError(f"Give at least one {kind} to compare.")
    if len(items_by_label) < len(pairs):
        raise SteelyardError(
            f"The {kind} labels {[label for label, _ in pairs]!s:.300} are not unique. "
            f"List each {kind} once, or give a mapping from labels to {kind}s."
        )
    return items_by_label


def _make_label(item: Any) -> str:
    if isinstance(item, Task):
        return _make_label(item.env)
    if isinstance(item, AgentConfig):
        fields = dataclasses.fields(item)
        changed = [field.name for field in fields if getattr(item, field.name) != field.default]
        return " ".join([item.name, *[f"{name}={getattr(item, name)}" for name in changed]])
    if isinstance(item, str | None):
        return "default" if item is None else item
    return getattr(item, "__name__", type(item).__name__)


def _resolve_config(agent: Any) -> AgentConfig | None:
    if not isinstance(agent, str | AgentConfig | None):
        raise SteelyardError(f"An agent is a name or a config object such as CN(), not {agent!r}.")
    return registry.get_config_class(agent)() if isinstance(agent, str) else agent


def _parse_seeds(seeds: Any, group_count: int) -> list[int]:
    values = range(min(int(seeds), MAX_RUNS + 1)) if isinstance(seeds, Integral) else seeds
    if not hasattr(values, "__len__") or not 0 < len(values) * group_count <= MAX_RUNS:
        raise SteelyardError(
            f"Cannot use seeds={seeds!r:.100}. Give a count or a list, "
            f"for 1 to {MAX_RUNS:,} runs in total."
        )
    return [NumericArguments(seed=seed).seed for seed in values]


def _resolve_task(env: Any, defaults: Task, configs: list[AgentConfig | None]) -> Task:
    """Gives all agents the same `steps` and `gamma`, so that their utilities are comparable."""
    overrides = env if isinstance(env, Task) else Task(env)
    task = Task._make(
        default if value is None else value
        for value, default in zip(overrides, defaults, strict=True)
    )
    requested = NumericArguments.parse(steps=task.steps, gamma=task.gamma, copies=task.copies)
    task = task._replace(steps=requested.steps, gamma=requested.gamma, copies=requested.copies)
    parse_baselines(task.baselines)  # Each worker loads them again, from the original values.
    if configs == [None]:
        return task
    agents = [config or AgentConfig for config in configs]
    gammas = {agent.default_gamma for agent in agents} if task.gamma is None else {task.gamma}
    if len(gammas) > 1:
        raise SteelyardError(
            f"The agents' default discount factors differ ({sorted(gammas)}), so their utilities "
            "would not be comparable. Give gamma."
        )
    steps = task.steps or max(agent.default_steps for agent in agents)
    return task._replace(steps=steps, gamma=gammas.pop())
