"""Lets `EnvFactory` accept a JAX environment, without importing JAX for any other kind."""

import functools
from typing import TYPE_CHECKING, Any

import gymnasium

from steelyard.envs.compiled import CompiledEnv
from steelyard.envs.jax_env import JaxEnv

if TYPE_CHECKING:
    from steelyard.envs.adapter import GymnasiumAdapter


def is_jax_env(value: Any) -> bool:
    return isinstance(value, JaxEnv | CompiledEnv)


def adapt_jax_target(target: Any) -> Any:
    """`target`, or a function that calls it and adapts a JAX environment to `gymnasium.Env`."""
    if is_jax_env(target):
        return _AdaptingFunction(lambda: target)
    if isinstance(target, type) and not issubclass(target, JaxEnv | CompiledEnv):
        return target
    is_function = callable(target) and not isinstance(target, gymnasium.Env)
    return _AdaptingFunction(target) if is_function else target


class _AdaptingFunction(functools.partial[Any]):
    """A `partial`, so that introspection finds the signature and variables of the user's function.

    A JAX environment has no state, so all instances share the result of the first call.
    """

    _compiled: CompiledEnv | None = None

    def __call__(self, /, *arguments: Any, **keywords: Any) -> GymnasiumAdapter | Any:
        env = self._compiled or super().__call__(*arguments, **keywords)
        if not is_jax_env(env):
            return env
        from steelyard.envs.adapter import GymnasiumAdapter  # Deferred: imports JAX.

        adapter = GymnasiumAdapter(env)
        self._compiled = adapter.compiled
        return adapter
