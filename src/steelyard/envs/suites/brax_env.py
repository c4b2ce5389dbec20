"""Adapts a Brax environment, or another with its interface."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.envs.jax_env import JaxEnv
from steelyard.envs.suites.base import RewardFunction, SuiteEnv, require_attributes
from steelyard.envs.tracing.declaration import MAX_TIME_LIMIT, parse_time_limit
from steelyard.errors import SteelyardError
from steelyard.objectives import ObjectivesArgument

DEFAULT_TIME_LIMIT = 1000
"""The default `episode_length` of Brax."""


def from_brax(
    env: Any,
    *,
    reward_fn: RewardFunction,
    objectives: ObjectivesArgument | None = None,
    time_limit: int | None = None,
) -> JaxEnv:
    """A Brax environment whose reward is `reward_fn(state, action, next_state)`.

    `time_limit` defaults to the length that an `EpisodeWrapper` gives episodes, or else to 1000.
    """
    require_attributes(env, ("reset", "step", "action_size"), "Brax", "brax.envs.create(name)")
    env, limits = _remove_training_wrappers(env)
    if time_limit is None:
        time_limit = min(limits, default=DEFAULT_TIME_LIMIT)
    return _BraxEnv(env, reward_fn, objectives, parse_time_limit(time_limit, "time_limit"))


class _BraxEnv(SuiteEnv):
    def __init__(
        self,
        env: Any,
        reward_fn: RewardFunction,
        objectives: ObjectivesArgument | None,
        time_limit: int,
    ) -> None:
        self.env, self.time_limit = env, time_limit
        action_space = gymnasium.spaces.Box(-1.0, 1.0, (int(env.action_size),))
        name = type(getattr(env, "unwrapped", env)).__name__
        super().__init__(name, action_space, reward_fn, objectives)

    def reset(self, key: Array) -> tuple[Any, Any]:
        state = self.env.reset(jax.random.key_data(key))  # Brax expects a legacy, untyped key.
        return state, state.obs

    def _step_dynamics(self, state: Any, action: Any, key: Array) -> tuple[Any, Any, Array]:
        next_state = self.env.step(state, action)
        return next_state, next_state.obs, jnp.asarray(next_state.done) != 0

    def _make_observation_space(self, observation_types: Any) -> gymnasium.Space:
        if isinstance(observation_types, Mapping):
            items = observation_types.items()
            return gymnasium.spaces.Dict({key: self._make_observation_space(x) for key, x in items})
        if observation_types.dtype == np.uint8:
            return gymnasium.spaces.Box(0, 255, observation_types.shape, np.uint8)
        return gymnasium.spaces.Box(-np.inf, np.inf, observation_types.shape)


def _remove_training_wrappers(env: Any) -> tuple[Any, list[int]]:
    """A copy without automatic resets, batching and time limits, and those limits in steps."""
    attributes = getattr(env, "__dict__", {})
    if not hasattr(attributes.get("env"), "step"):
        return env, []
    inner_env, limits = _remove_training_wrappers(attributes["env"])
    name = type(env).__name__
    if name.endswith("AutoResetWrapper") or name == "VmapWrapper":
        return inner_env, limits
    if name.endswith("VmapWrapper"):
        raise SteelyardError(
            f"{name} steps a batch of different environments. Pass one environment, without that "
            "wrapper: Steelyard vectorizes it."
        )
    wrapper = copy.copy(env)
    wrapper.env = inner_env
    if "episode_length" in attributes:  # The wrapper stays, because it also repeats actions.
        limits.append(math.ceil(env.episode_length / attributes.get("action_repeat", 1)))
        wrapper.episode_length = MAX_TIME_LIMIT
    return wrapper, limits
