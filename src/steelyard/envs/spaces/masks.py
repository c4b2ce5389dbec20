"""Finds an environment's action masks: in `info`, in the observation, or from a method."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from steelyard.envs.wrappers import list_layers

MASK_KEYS = ("action_mask", "action_masks")
MASK_METHODS = ("action_masks", "action_mask", "get_action_mask", "valid_action_mask")


class MaskReader:
    """Reads one instance's masks. The precedence is `info`, the observation, then the method."""

    def __init__(self, env: gymnasium.Env) -> None:
        self._key = find_observation_key(env.observation_space)
        self._method = find_mask_method(env)

    @property
    def has_source_besides_info(self) -> bool:
        return self._key is not None or self._method is not None

    def read_mask(self, observation: Any, info: Mapping[str, Any], terminated: bool = False) -> Any:
        """The unparsed mask, or None."""
        if (mask := get_info_mask(info)) is not None:
            return mask
        if self._key is not None:
            return observation[self._key]
        # A terminal state's mask is never used, and the method may be undefined there.
        return None if self._method is None or terminated else self._method()


def get_info_mask(info: Mapping[str, Any]) -> Any:
    mask = info.get(MASK_KEYS[0])
    return info.get(MASK_KEYS[1]) if mask is None else mask


def find_observation_key(space: gymnasium.Space | None) -> str | None:
    """The key of the mask in observations from `space`, if they hold one."""
    if isinstance(space, gymnasium.spaces.Dict):
        for key in MASK_KEYS:
            if key in space.spaces:
                return key
    return None


def find_mask_method(env: gymnasium.Env | VectorEnv) -> Callable[[], Any] | None:
    """The mask property or parameterless mask method of the outermost layer that has one."""
    for layer in list_layers(env):
        for name in MASK_METHODS:
            if isinstance(getattr(type(layer), name, None), property):
                return functools.partial(getattr, layer, name)
            method: Any = getattr(layer, name, None)
            if callable(method) and _takes_no_arguments(method):
                return method
    return None


def _takes_no_arguments(method: Callable[..., Any]) -> bool:
    try:
        inspect.signature(method).bind()
    except TypeError:
        return False
    except ValueError:  # Extension types have no signature.
        return True
    return True
