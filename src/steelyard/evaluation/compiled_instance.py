"""The episode that a seed determines in a compiled environment, in JAX or stepped from Python."""

from typing import Any

import gymnasium
import jax
import numpy as np
from jax import Array

from steelyard.envs.compiled import CompiledEnv, Outcome
from steelyard.envs.spaces.elements import to_numpy_element
from steelyard.jax_utils.compilation import lazy_jit


def start_episode(env: CompiledEnv, seed: Array) -> tuple[Array, Any, Array]:
    """The episode's key data, its first state and its first observation."""
    key, create_key, reset_key = jax.random.split(jax.random.key(seed), 3)
    return jax.random.key_data(key), *env.reset(env.create(create_key), reset_key)


def derive_step_key(key_data: Array, step: Array) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(key_data), step)


_start_jitted = lazy_jit(static_argnums=0)(start_episode)


@lazy_jit(static_argnums=0)
def _step_jitted(
    env: CompiledEnv, state: Any, action: Any, key_data: Array, step: Array
) -> Outcome:
    return env.step(state, action, derive_step_key(key_data, step))


class CompiledInstance(gymnasium.Env):
    """Unlike `GymnasiumAdapter`, it gives each seed the episode of a compiled rollout."""

    def __init__(self, env: CompiledEnv) -> None:
        self._env, self._step = env, 0
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._key_data, self._state, observation = _start_jitted(self._env, np.uint32(seed or 0))
        self._step = 0
        return to_numpy_element(self.observation_space, observation), {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Any]:
        self._state, observation, reward, terminated = _step_jitted(
            self._env, self._state, jax.tree.map(np.asarray, action), self._key_data, self._step
        )
        self._step += 1
        is_truncated = self._step >= self._env.time_limit
        observation = to_numpy_element(self.observation_space, observation)
        return observation, np.array(reward), bool(terminated), is_truncated, {}
