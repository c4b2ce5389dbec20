"""Maps agent names to config classes, and configs to the factories that build their agents."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from steelyard.agents.base import Agent, AgentConfig
from steelyard.agents.dqn.config import CN, CNUVFA, MN, MO, UVFA, CNActive, QConfig, Scalarized
from steelyard.agents.dqn.factory import build_q_agent
from steelyard.agents.ppo.agent import PPOAgent
from steelyard.agents.ppo.config import PPO
from steelyard.agents.rc_adp.config import RCADP
from steelyard.agents.rc_adp.fitted import FittedAgent
from steelyard.agents.rc_adp.online import OnlineAgent
from steelyard.agents.sac.agent import SACAgent
from steelyard.agents.sac.config import CAC
from steelyard.errors import SteelyardError, make_unknown_name_error
from steelyard.specs import RunSpec

_CONFIG_CLASSES: dict[str, type[AgentConfig]] = {
    config_class.name: config_class
    for config_class in (CN, CAC, PPO, RCADP, Scalarized, MO, MN, UVFA, CNActive, CNUVFA)
}
AGENT_NAMES = tuple(_CONFIG_CLASSES)
"""The built-in agents."""


@functools.singledispatch
def build_agent(config: AgentConfig, run_spec: RunSpec) -> Agent:
    """Build the agent for a resolved `config`. A subclass inherits its base class's factory."""
    raise SteelyardError(
        f"No agent factory is registered for {type(config).__name__}. "
        "Call steelyard.agents.registry.register_agent(config_class, factory) first."
    )


def _build_rc_adp_agent(config: RCADP, run_spec: RunSpec) -> Agent:
    return (FittedAgent if config.learning == "fitted" else OnlineAgent)(config, run_spec)


build_agent.register(QConfig, build_q_agent)
build_agent.register(CAC, SACAgent)
build_agent.register(PPO, PPOAgent)
build_agent.register(RCADP, _build_rc_adp_agent)


def register_agent[Config: AgentConfig](
    config_class: type[Config], factory: Callable[[Config, RunSpec], Agent]
) -> None:
    """Make `config_class` loadable by its `name`, and build its agents with `factory`."""
    _CONFIG_CLASSES[config_class.name] = config_class
    build_agent.register(config_class, factory)


def get_config_class(name: str) -> type[AgentConfig]:
    if name not in _CONFIG_CLASSES:
        raise make_unknown_name_error("agent", name, AGENT_NAMES)
    return _CONFIG_CLASSES[name]


def make_config(agent: str | AgentConfig | None, discrete: bool, **options: Any) -> AgentConfig:
    """The config for `agent` with `options` applied, if it supports the environment's actions."""
    if agent is None:
        agent = "cn" if discrete else "cac"
    if not isinstance(agent, str | AgentConfig):
        raise SteelyardError(
            f"agent must be a name or a config object such as CN(), not {agent!r}."
        )
    config = (
        get_config_class(agent)(**options) if isinstance(agent, str) else agent.replace(**options)
    )
    action_type = "discrete" if discrete else "continuous"
    if config.action_type not in (action_type, "any"):
        names = [
            name
            for name in AGENT_NAMES
            if get_config_class(name).action_type in (action_type, "any")
        ]
        raise SteelyardError(
            f"{config.name} needs {config.action_type} actions, but this environment's are "
            f"{action_type}. Agents that support them: {', '.join(names)}."
        )
    return config


def config_to_json(config: AgentConfig) -> dict[str, Any]:
    """The config's name and dataclass fields, without any derived instance attributes."""
    options = {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
    if config.name in _CONFIG_CLASSES:
        known_names = {field.name for field in dataclasses.fields(get_config_class(config.name))}
        if unknown_names := sorted(options.keys() - known_names):
            raise SteelyardError(
                f"Cannot store {type(config).__name__}: it would be loaded as {config.name!r}, "
                f"which has no options {unknown_names}. Give the class its own name, and pass it "
                "to steelyard.agents.registry.register_agent."
            )
    return {"name": config.name, "options": msgspec.to_builtins(options)}


def config_from_json(data: Mapping[str, Any]) -> AgentConfig:
    return get_config_class(data["name"])(**data["options"])
