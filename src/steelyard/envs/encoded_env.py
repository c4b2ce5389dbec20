"""A compiled environment with the agent's observations, actions and rewards."""

import math
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from jax import Array

from steelyard.envs.compiled import CompiledEnv, Outcome
from steelyard.envs.spaces.actions import get_component_counts
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.elements import build_element
from steelyard.envs.spaces.factored_actions import find_parts


def encode_env(env: CompiledEnv, spaces: Spaces) -> CompiledEnv:
    signs = tuple(spec.sign for spec in spaces.objective_specs)
    return _EncodedEnv(env, signs, spaces.image_axes, env.time_limit, spaces)


@dataclass(frozen=True)
class _EncodedEnv(CompiledEnv):
    env: CompiledEnv
    signs: tuple[int, ...]
    image_axes: tuple[int, ...] | None
    time_limit: int
    spaces: Spaces = field(compare=False)
    """Not compared, so that renaming an objective compiles nothing."""

    @property
    def objectives(self) -> tuple[str, ...]:
        return self.spaces.objectives

    @property
    def observation_space(self) -> Box:
        shape = self.spaces.observation_shape
        return Box(0, 255, shape, np.uint8) if self.image_axes else Box(-np.inf, np.inf, shape)

    @property
    def action_space(self) -> Discrete | Box:
        if self.spaces.is_discrete:
            return Discrete(self.spaces.action_count)
        return Box(-1.0, 1.0, (self.spaces.action_size,))

    def create(self, key: Array) -> Any:
        return self.env.create(key)

    def reset(self, previous: Any, key: Array) -> tuple[Any, Array]:
        state, observation = self.env.reset(previous, key)
        return state, self._encode_observation(observation)

    def step(self, state: Any, action: Array, key: Array) -> Outcome:
        values = iter(self.spaces.to_part_values(action))
        element = build_element(self.spaces.action_space, lambda _: next(values))
        state, observation, reward, terminated = self.env.step(state, element, key)
        reward = reward * np.array(self.signs, np.float32)
        return Outcome(state, self._encode_observation(observation), reward, terminated)

    def render(self, state: Any) -> np.ndarray:
        return self.env.render(state)

    def _encode_observation(self, observation: Any) -> Array:
        """`Spaces.encode_observation` for traced values, which that method cannot validate."""
        if self.image_axes:
            image = jnp.transpose(observation, self.image_axes)
            return image.reshape(self.spaces.observation_shape)
        parts = find_parts(self.spaces.observation_space)
        return jnp.concatenate([_flatten_part(x.space, x.get_value(observation)) for x in parts])


def _flatten_part(space: gymnasium.Space, value: Array) -> Array:
    values = jnp.ravel(value)
    if not isinstance(space, Discrete | MultiDiscrete):
        return values.astype(jnp.float32)
    counts = get_component_counts(space)
    indices = values - np.ravel(space.start)
    components = np.repeat(np.arange(math.prod(space.shape or ())), counts)
    one_hot = indices[components] == np.concatenate([np.arange(count) for count in counts])
    # NaN makes the runners report a value outside the space, which would otherwise be all zeros.
    is_valid = ((indices >= 0) & (indices < np.array(counts))).all()
    return jnp.where(is_valid, one_hot.astype(jnp.float32), jnp.nan)
