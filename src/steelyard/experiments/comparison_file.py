"""Reads the arguments of `compare` from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any, Literal

import msgspec

from steelyard.agents import registry
from steelyard.agents.base import AgentConfig
from steelyard.errors import SteelyardError, make_unknown_name_error
from steelyard.experiments.planning import Task
from steelyard.objectives import Objective


class _ObjectiveSchema(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    unit: str = ""
    direction: Literal["maximize", "minimize"] = "maximize"
    info_key: str | None = None


class _SettingsSchema(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """What the file may set for all environments, and for each one."""

    steps: int | None = None
    gamma: float | None = None
    weights: Any = None
    copies: int | None = None
    objectives: list[str | _ObjectiveSchema] | None = None
    env_kwargs: dict[str, Any] | None = None
    baselines: dict[str, str] | None = None

    def to_arguments(self) -> dict[str, Any]:
        objectives = [
            item if isinstance(item, str) else Objective(**msgspec.structs.asdict(item))
            for item in self.objectives or ()
        ]
        return msgspec.structs.asdict(self) | {"objectives": objectives or None}


class _TaskSchema(_SettingsSchema):
    env: str


class _ComparisonSchema(_SettingsSchema):
    envs: list[str] | dict[str, str | _TaskSchema]
    agents: list[str] | dict[str, dict[str, Any]] | None = None
    seeds: int | list[int] | None = None
    statistic: str | None = None
    curve_points: int | None = None
    out: str | None = None


def load_comparison_arguments(path: str | Path) -> dict[str, Any]:
    """The keyword arguments that the file sets."""
    try:
        parsed = msgspec.convert(
            tomllib.loads(Path(path).read_text("utf-8-sig")), _ComparisonSchema
        )
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise SteelyardError(
            f"Cannot read the comparison in {path}: {error}. "
            f"Expected a TOML file with keys from {', '.join(_ComparisonSchema.__struct_fields__)}."
        ) from None
    arguments = parsed.to_arguments()
    if isinstance(parsed.envs, dict):
        arguments["envs"] = {
            label: entry if isinstance(entry, str) else Task(**entry.to_arguments())
            for label, entry in parsed.envs.items()
        }
    if isinstance(parsed.agents, dict):
        arguments["agents"] = {
            label: _parse_agent(label, entry) for label, entry in parsed.agents.items()
        }
    return {name: value for name, value in arguments.items() if value is not None}


def _parse_agent(label: str, entry: dict[str, Any]) -> AgentConfig:
    options = dict(entry)
    config_class = registry.get_config_class(str(options.pop("agent", label)))
    presets = {"default": config_class}
    if hasattr(config_class, "paper"):
        presets["paper"] = config_class.paper
    preset = str(options.pop("preset", "default"))
    if preset not in presets:
        raise make_unknown_name_error(f"{config_class.name} preset", preset, presets)
    return presets[preset](**options)
