"""The interface through which compiled loops run a JAX environment."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from steelyard.objectives import Objective


class Outcome(NamedTuple):
    """The result of `CompiledEnv.step`."""

    state: Any
    observation: Any
    reward: Any
    terminated: Any


class CompiledEnv(ABC):
    """The dynamics of one environment, hashable and compared by value, as a key of jit caches.

    A `JaxEnv` is traced into one. A direct subclass, as a frozen dataclass, is run unvalidated.
    States are pytrees of arrays. The runner counts steps and truncates episodes at `time_limit`.
    """

    time_limit: int

    @property
    @abstractmethod
    def objectives(self) -> tuple[str | Objective, ...]: ...

    @property
    @abstractmethod
    def observation_space(self) -> Any: ...

    @property
    @abstractmethod
    def action_space(self) -> gymnasium.Space: ...

    @property
    def angular_actions(self) -> tuple[int, ...]:
        """The indices of the action components that are angles, whose range is one period."""
        return ()

    def create(self, key: Any) -> Any:
        """The state before the first reset. Override it if state persists across episodes."""
        return self.reset(None, key)[0]

    @abstractmethod
    def reset(self, previous: Any, key: Any) -> tuple[Any, Any]:
        """The initial state and observation of an episode. `previous` is the last state."""

    @abstractmethod
    def step(self, state: Any, action: Any, key: Any) -> Outcome: ...

    @abstractmethod
    def render(self, state: Any) -> np.ndarray:
        """An RGB image of `state`."""
