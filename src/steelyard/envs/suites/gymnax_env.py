"""Adapts a gymnax environment."""

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.envs.jax_env import JaxEnv
from steelyard.envs.suites.base import RewardFunction, SuiteEnv, require_attributes
from steelyard.envs.tracing.declaration import parse_time_limit
from steelyard.errors import SteelyardError
from steelyard.objectives import ObjectivesArgument

_METHODS = ("reset_env", "step_env", "observation_space", "action_space")


def from_gymnax(
    env: Any,
    params: Any = None,
    *,
    reward_fn: RewardFunction,
    objectives: ObjectivesArgument | None = None,
) -> JaxEnv:
    """A gymnax environment whose reward is `reward_fn(state, action, next_state)`.

    `params` defaults to `env.default_params`, and its `max_steps_in_episode` is the time limit.
    """
    require_attributes(env, _METHODS, "gymnax", "the two results of gymnax.make(name)")
    if "step_env" not in dir(env):
        raise SteelyardError(
            f"{type(env).__name__} wraps step, which resets automatically, and only step_env "
            "gives the last state of an episode. Pass the environment without gymnax wrappers."
        )
    params = getattr(env, "default_params", None) if params is None else params
    return _GymnaxEnv(env, params, reward_fn, objectives)


class _GymnaxEnv(SuiteEnv):
    def __init__(
        self,
        env: Any,
        params: Any,
        reward_fn: RewardFunction,
        objectives: ObjectivesArgument | None,
    ) -> None:
        self.env, self.params = env, params
        self.time_limit = parse_time_limit(
            getattr(params, "max_steps_in_episode", None), "params.max_steps_in_episode"
        )
        name = str(getattr(env, "name", type(env).__name__))
        super().__init__(name, _convert_space(env.action_space(params)), reward_fn, objectives)

    def reset(self, key: Array) -> tuple[Any, Any]:
        observation, state = self.env.reset_env(key, self.params)
        return state, observation

    def _step_dynamics(self, state: Any, action: Any, key: Array) -> tuple[Any, Any, Array]:
        observation, next_state, _, done, *_ = self.env.step_env(key, state, action, self.params)
        # Environments written for gymnax 0.x include the time limit in `done`. A termination is
        # what remains under a later limit. XLA merges the operations that both calls share.
        try:
            later_params = copy.replace(self.params, max_steps_in_episode=self.time_limit + 1)
            remains_done = self.env.step_env(key, state, action, later_params)[3]
        except TypeError, ValueError:  # The limit determines an array's shape.
            remains_done = done
        return next_state, observation, jnp.logical_and(done, remains_done)

    def _make_observation_space(self, observation_types: Any) -> gymnasium.Space:
        space = _convert_space(self.env.observation_space(self.params))
        is_float = getattr(observation_types, "dtype", None) == "float32"
        if is_float and isinstance(space, gymnasium.spaces.Box):  # Some declare an integer dtype.
            return gymnasium.spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32))
        return space


def _convert_space(space: Any) -> gymnasium.Space:
    if isinstance(space, gymnasium.Space):
        return space
    if isinstance(subspaces := getattr(space, "spaces", None), Mapping):
        return gymnasium.spaces.Dict({key: _convert_space(x) for key, x in subspaces.items()})
    if subspaces is not None:
        return gymnasium.spaces.Tuple(map(_convert_space, subspaces))
    if hasattr(space, "n"):
        return gymnasium.spaces.Discrete(int(space.n))
    if hasattr(space, "low"):
        dtype = np.dtype(space.dtype)
        low, high = (np.full(space.shape, bound, dtype) for bound in (space.low, space.high))
        return gymnasium.spaces.Box(low, high, dtype=dtype.type)
    raise SteelyardError(
        f"Cannot convert the space {space!r:.200}. Use gymnax's Box, Discrete, Dict or Tuple."
    )
