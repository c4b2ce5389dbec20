"""The validated arguments and the resolved configuration of a run."""

import functools
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta

from steelyard.agents.base import AgentConfig
from steelyard.config import Count, Fraction, Options
from steelyard.envs.factory import EnvFactory
from steelyard.envs.references import find_reference_front
from steelyard.envs.spaces.codec import Spaces
from steelyard.preferences.schedules import Schedule
from steelyard.specs import RunSpec


@dataclass(frozen=True, kw_only=True)
class NumericArguments(Options):
    """Validates numeric arguments, under the names that `train` gives them. None is the default."""

    steps: Count | None = None
    gamma: Fraction | None = None
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 0
    copies: Annotated[int, Meta(ge=1, le=65_536)] | None = None
    workers: Annotated[int, Meta(ge=0, le=1_024)] | None = None

    @classmethod
    def parse(cls, steps: Any, **arguments: Any) -> Self:
        """Like the constructor, but accepts an integral float such as `steps=1e5`."""
        is_integral_float = isinstance(steps, float) and steps.is_integer()
        return cls(steps=int(steps) if is_integral_float else steps, **arguments)


@dataclass(frozen=True)
class RunConfig:
    env_factory: EnvFactory
    spaces: Spaces
    agent_config: AgentConfig
    run_spec: RunSpec
    schedule: Schedule
    seed: int
    initial_params: dict[str, np.ndarray] | None = None
    """For a warm start that has no checkpoint yet."""

    @property
    def steps(self) -> int:
        assert self.run_spec.steps is not None
        return self.run_spec.steps

    @functools.cached_property
    def reference_returns(self) -> np.ndarray | None:
        """The environment's reference front, from which regret is computed."""
        reference = find_reference_front(
            self.env_factory.first_instance, self.run_spec.gamma, self.spaces.objective_specs
        )
        return None if reference is None else reference.returns
