"""Inspects an environment's stack of wrappers."""

from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv, VectorWrapper

_WRAPPER_TYPES = (gymnasium.Wrapper, VectorWrapper)


def list_layers(env: gymnasium.Env | VectorEnv) -> list[Any]:
    """The wrappers, outermost first, followed by the unwrapped environment."""
    layers = [env]
    while isinstance(env, _WRAPPER_TYPES):
        env = env.env
        layers.append(env)
    return layers


def find_attribute(env: Any, name: str) -> Any:
    """The attribute `name` of the outermost layer that has it, or None."""
    while isinstance(env, _WRAPPER_TYPES) and not hasattr(env, name):
        env = env.env
    return getattr(env, name, None)


def get_max_episode_steps(wrapper: gymnasium.wrappers.TimeLimit) -> int:
    """The limit of this wrapper.

    The public `wrapper.spec.max_episode_steps` is unavailable if the environment has no spec.
    """
    return wrapper._max_episode_steps
