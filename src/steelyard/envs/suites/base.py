"""What the adapters have in common: a reward function, and the objectives that it implies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
from jax import Array

from steelyard.envs.jax_env import JaxEnv
from steelyard.envs.spaces.elements import build_element, get_jax_dtype
from steelyard.envs.spaces.objectives import get_names, parse_objectives
from steelyard.envs.tracing.errors import report_tracing_errors
from steelyard.envs.tracing.outputs import parse_reward_vector
from steelyard.errors import SteelyardError
from steelyard.jax_utils.precision import disable_x64
from steelyard.objectives import ObjectivesArgument
from steelyard.preferences.weights import make_default_names

type RewardFunction = Callable[[Any, Any, Any], Any]
"""Maps `(state, action, next_state)` to a vector, or to a dict by the objectives' names."""


class SuiteEnv(JaxEnv, ABC):
    """A subclass sets the attributes that its `reset` reads before it calls this constructor."""

    @disable_x64
    def __init__(
        self,
        name: str,
        action_space: gymnasium.Space,
        reward_fn: RewardFunction,
        objectives: ObjectivesArgument | None,
    ) -> None:
        if not callable(reward_fn):
            raise SteelyardError(
                f"reward_fn={reward_fn!r:.200} must be a function of (state, action, next_state)."
            )
        self.__name__, self.action_space, self.reward_fn = name, action_space, reward_fn
        with report_tracing_errors(f"{name}.reset"):
            state_types, observation_types = jax.eval_shape(lambda: self.reset(jax.random.key(0)))
        self.observation_space = self._make_observation_space(observation_types)
        self.objectives = self._infer_objectives(state_types) if objectives is None else objectives
        parse_objectives(self.objectives)

    def step(self, state: Any, action: Any, key: Array) -> tuple[Any, Any, Array, Array]:
        # Brax updates the dicts of its argument in place, and reward_fn needs the previous values.
        state_copy = jax.tree.map(lambda leaf: leaf, state)
        next_state, observation, terminated = self._step_dynamics(state_copy, action, key)
        names = get_names(parse_objectives(self.objectives))
        with report_tracing_errors("reward_fn"):
            reward = self.reward_fn(state, action, next_state)
        return next_state, observation, parse_reward_vector(reward, names, "reward_fn"), terminated

    @abstractmethod
    def _step_dynamics(self, state: Any, action: Any, key: Array) -> tuple[Any, Any, Array]:
        """`(next_state, observation, terminated)`, without a time limit or an automatic reset."""

    @abstractmethod
    def _make_observation_space(self, observation_types: Any) -> gymnasium.Space: ...

    def _infer_objectives(self, state_types: Any) -> tuple[str, ...]:
        """The keys of the dict that `reward_fn` returns, or default names for a vector."""
        names: list[str] = []

        def record_names(state: Any) -> None:
            action = build_element(
                self.action_space, lambda x: jnp.zeros(x.space.shape, get_jax_dtype(x.space))
            )
            reward = self.reward_fn(state, action, state)
            size = len(parse_reward_vector(reward, None, "reward_fn"))
            names.extend(reward if isinstance(reward, Mapping) else make_default_names(size))

        with report_tracing_errors("reward_fn"):
            jax.eval_shape(record_names, state_types)
        return tuple(names)


def require_attributes(env: Any, names: tuple[str, ...], library: str, example: str) -> None:
    # `hasattr` would evaluate properties, some of which run the simulator.
    missing = [name for name in names if not (hasattr(type(env), name) or hasattr(env, name))]
    if missing or isinstance(env, type):
        cause = f"has no {missing[0]}" if missing else "is a class"
        raise SteelyardError(
            f"{env!r:.200} {cause}, so it is not an instance of a {library} environment. "
            f"Pass {example}."
        )
