"""Determines whether a factory function returned a new environment, without a second call."""

import functools
import gc
import inspect
import weakref
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

type AnyEnv = gymnasium.Env | VectorEnv
ENV_TYPES = (gymnasium.Env, VectorEnv)


def find_existing_envs() -> Mapping[int, AnyEnv]:
    """Weak references to every environment in this process, by `id`."""
    # `isinstance` would read `__class__`, which runs code in lazy proxies.
    return weakref.WeakValueDictionary(
        {id(value): value for value in gc.get_objects() if issubclass(type(value), ENV_TYPES)}
    )


def is_cached_by(function: Any, env: AnyEnv) -> bool:
    """Whether `function` is memoized, or holds `env` in a variable, attribute or dictionary."""
    while isinstance(function, functools.partial):
        function = function.func
    if hasattr(function, "cache_info"):
        return True
    values = list(getattr(getattr(function, "__self__", function), "__dict__", {}).values())
    if inspect.isfunction(function) or inspect.ismethod(function):
        try:
            variables = inspect.getclosurevars(function)
        except ValueError:  # a closure variable is unassigned
            return False
        values += [*variables.nonlocals.values(), *variables.globals.values()]
    values += [item for value in values if type(value) is dict for item in value.values()]
    return any(
        issubclass(type(value), ENV_TYPES) and value.unwrapped is env.unwrapped for value in values
    )
