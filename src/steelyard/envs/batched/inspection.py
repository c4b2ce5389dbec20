"""Reads what a `VectorEnv`, its wrappers and its sub-environments declare."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from steelyard.envs.spaces.masks import MASK_METHODS, find_mask_method
from steelyard.envs.wrappers import find_attribute, list_layers
from steelyard.errors import SteelyardError

DECLARE_MODE_REMEDY = (
    "Set metadata = {'autoreset_mode': gymnasium.vector.AutoresetMode.NEXT_STEP} on its class, or "
    "SAME_STEP or DISABLED, whichever its step() implements."
)


def validate_vector_env(env: VectorEnv, label: str) -> None:
    num_envs = getattr(env, "num_envs", None)
    if not isinstance(num_envs, Integral) or int(num_envs) < 1:
        raise SteelyardError(f"{label} has num_envs={num_envs!r}. Set it to a positive integer.")
    for name in ("single_observation_space", "single_action_space"):
        if not isinstance(getattr(env, name, None), gymnasium.Space):
            raise SteelyardError(
                f"{label} has no {name}. Set it to the space of one row, from gymnasium.spaces."
            )
    if env.closed:
        raise SteelyardError(f"{label} is closed. Pass an open instance, or a function for one.")
    base, mode = env.unwrapped, find_autoreset_mode(env)
    # Its worker still autoresets at the next step, which would look like a transition.
    if type(base) is AsyncVectorEnv and mode is AutoresetMode.NEXT_STEP and not base.shared_memory:
        raise SteelyardError(
            "An AsyncVectorEnv with shared_memory=False and next-step autoreset resets a second "
            "time after reset(). Use shared_memory=True, or another autoreset_mode."
        )
    reward_shape = getattr(find_row_attribute(env, "reward_space"), "shape", None)
    if type(base) is SyncVectorEnv and reward_shape and np.prod(reward_shape) > 1:
        raise SteelyardError(
            f"Gymnasium's SyncVectorEnv cannot hold the vector rewards of {label}. Use "
            "mo_gymnasium.wrappers.vector.MOSyncVectorEnv, or pass the id itself with copies=."
        )


def has_sub_envs(env: VectorEnv) -> bool:
    return isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)


def find_autoreset_mode(env: VectorEnv) -> AutoresetMode | None:
    """None if it is not declared."""
    # Gymnasium's own classes may share one metadata dict among instances with different modes.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    try:
        return None if mode is None else AutoresetMode(mode)
    except ValueError:
        raise SteelyardError(
            f"The vector environment has the unknown autoreset_mode {mode!r}. {DECLARE_MODE_REMEDY}"
        ) from None


def find_row_attribute(env: VectorEnv, name: str) -> Any:
    """The attribute of the outermost vector layer that has it, or else of sub-environment 0."""
    value = find_attribute(env, name)
    return get_sub_env_values(env, name)[0] if value is None else value


def get_sub_env_values(env: VectorEnv, name: str) -> tuple[Any, ...]:
    """The attribute of each sub-environment; `(None,)` unless they all have it."""
    base: Any = env.unwrapped
    return base.get_attr(name) if _have_sub_envs_attribute(env, name) else (None,)


def _have_sub_envs_attribute(env: VectorEnv, name: str) -> bool:
    # Asked first, because an AttributeError ends the worker of an AsyncVectorEnv.
    base: Any = env.unwrapped
    return has_sub_envs(env) and all(base.call("has_wrapper_attr", name))


def find_reward_space(env: VectorEnv) -> Any:
    """The space of one row's reward, or None."""
    space = find_attribute(env, "single_reward_space") or find_row_attribute(env, "reward_space")
    if isinstance(space, gymnasium.spaces.Box) and space.shape[:-1] == (env.num_envs,):
        return gymnasium.spaces.Box(-np.inf, np.inf, space.shape[1:])
    return space


def find_time_limit(env: VectorEnv) -> int | None:
    if has_sub_envs(env):
        limits = get_sub_env_values(env, "_max_episode_steps")
        return max(limits) if all(limits) else None
    spec = env.unwrapped.spec
    if not isinstance(spec, EnvSpec):
        return None
    limit: int | None = spec.kwargs.get("max_episode_steps", spec.max_episode_steps)
    return limit


def find_normalizing_wrapper(env: VectorEnv) -> str | None:
    """The name of a wrapper with running statistics that are not frozen."""
    for layer in list_layers(env)[:-1]:
        if hasattr(type(layer), "update_running_mean") and layer.update_running_mean:
            return type(layer).__name__
    if any(get_sub_env_values(env, "update_running_mean")):
        return "with update_running_mean in each sub-environment"
    return None


def find_batched_mask_method(env: VectorEnv) -> Callable[[np.ndarray], Any] | None:
    """A function from the flags of the terminated rows, which it may skip, to a batch of masks."""
    if method := find_mask_method(env):
        return lambda _: method()
    base = env.unwrapped
    if isinstance(base, SyncVectorEnv):
        methods: list[Any] = [find_mask_method(sub_env) for sub_env in base.envs]
        if all(methods):
            return lambda terminated: _stack_masks(
                [None if terminated[row] else method() for row, method in enumerate(methods)]
            )
    elif isinstance(base, AsyncVectorEnv):
        for name in MASK_METHODS:
            if _have_sub_envs_attribute(env, name):
                return lambda _: _stack_masks(base.call(name))
    return None


def _stack_masks(masks: Any) -> np.ndarray:
    if all(isinstance(mask, np.ndarray) and mask.shape == masks[0].shape for mask in masks):
        return np.stack(masks)
    return np.fromiter(masks, object, len(masks))
