"""Validates `env_kwargs` against the id, class or function that receives them."""

import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from steelyard.envs.jax_targets import is_jax_env
from steelyard.envs.ownership import ENV_TYPES
from steelyard.errors import SteelyardError, make_unknown_name_error

_UNEXPECTED_KEYWORD = re.compile(r"unexpected keyword argument '(\w+)'")


def parse_env_kwargs(env_kwargs: Any, target: Any, label: str) -> dict[str, Any]:
    """A new dict. Messages never show a value, which may be a credential."""
    if env_kwargs is None:
        return {}
    if not isinstance(env_kwargs, Mapping) or not all(
        isinstance(name, str) and name.isidentifier() for name in env_kwargs
    ):
        raise SteelyardError(
            "env_kwargs must be a dict from parameter names to values, such as {'rooms': 4}."
        )
    if env_kwargs and is_env_instance(target):
        raise SteelyardError(
            f"env_kwargs cannot apply to an existing instance of {label}. Pass its id, its class "
            "or a function that creates it, or omit env_kwargs."
        )
    return dict(env_kwargs)


def is_env_instance(target: Any) -> bool:
    return isinstance(target, ENV_TYPES) or is_jax_env(target)


def accepts_kwargs(target: Any) -> bool:
    """False for an instance, and for a class or function without parameters."""
    if is_env_instance(target):
        return False
    return not callable(target) or bool(inspect.signature(target).parameters)


def list_parameters(target: Any) -> list[tuple[str, Any]]:
    """The names and defaults of the keyword parameters that `target` is known to take.

    A constructor with `**kwargs` is assumed to pass them to its base class.
    """
    parameters: list[tuple[str, Any]] = []
    if isinstance(target, EnvSpec):
        parameters += [*target.kwargs.items(), ("max_episode_steps", None)]
        entry_point, target = target.entry_point, None
        with suppress(ImportError, gymnasium.error.Error):  # Creating an instance reports it.
            target = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    for function in inspect.getmro(target) if isinstance(target, type) else [target]:
        try:
            declared = inspect.signature(function).parameters.values()
        except TypeError, ValueError:
            break
        parameters += [
            (item.name, item.default)
            for item in declared
            if item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY)
        ]
        if all(item.kind != item.VAR_KEYWORD for item in declared):
            break
    return parameters


def find_keyword_error(
    error: TypeError, env_kwargs: Mapping[str, Any], target: Any, label: str
) -> SteelyardError | None:
    """The error to report, if `target` raised `error` because it rejects one of `env_kwargs`."""
    match = _UNEXPECTED_KEYWORD.search(str(error))
    if not match or (name := match[1]) not in env_kwargs:
        return None
    if known := [key for key in dict(list_parameters(target)) if key != name]:
        return make_unknown_name_error(f"keyword argument of {label}", name, known)
    return SteelyardError(f"{label} takes no keyword arguments, but env_kwargs has {name!r}.")
