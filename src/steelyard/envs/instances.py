"""Creates and closes the instances of an environment in this process."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from steelyard.envs.batched.row_env import RowEnv, get_user_env
from steelyard.envs.global_random import use_private_rng
from steelyard.envs.kwargs import find_keyword_error
from steelyard.envs.loading import get_working_directory, make_missing_package_error
from steelyard.envs.ownership import ENV_TYPES, find_existing_envs, is_cached_by
from steelyard.errors import SteelyardError


class Instance(NamedTuple):
    env: gymnasium.Env
    bit_generator: np.random.BitGenerator
    """Replaces the generator of `np.random` during this instance's calls."""


class InstanceStore:
    """Creates instances on demand and closes them together.

    They are never closed individually, because `close()` may stop a simulator that they all use.
    A `VectorEnv` is held as one `RowEnv`, and a second one is never open beside it.
    """

    def __init__(self, target: Any, label: str, env_kwargs: Mapping[str, Any]) -> None:
        self.instances: list[Instance] = []
        self._target, self._label, self._env_kwargs = target, label, env_kwargs
        self._initial_directory: Path | None = None
        """The working directory before a constructor changed it, if one did."""
        self._is_user_owned = isinstance(target, ENV_TYPES)
        self._returns_new_instances: bool | None = None
        """Whether each call of `target` returns another instance; None until that is known."""
        if self._is_user_owned or isinstance(target, EnvSpec | type):
            self._returns_new_instances = not self._is_user_owned
        self._is_vector: bool | None = False if isinstance(target, EnvSpec) else None

    def find_row_env(self) -> RowEnv | None:
        """The open instance, if `target` gives a `VectorEnv`."""
        if self._is_vector is False:
            return None
        self.ensure_instances(1)
        env = self.instances[0].env
        return env if isinstance(env, RowEnv) else None

    def is_replicable(self, may_create_second: bool = False) -> bool:
        """Whether `target` creates a new instance on each call.

        Unless `may_create_second`, a function that caches its result is assumed to do so.
        """
        if self._returns_new_instances is None:
            self.ensure_instances(1)
        if self._returns_new_instances is None and may_create_second and not self._is_vector:
            try:
                self.ensure_instances(2)
            except Exception:
                # Each worker may still be able to create one; otherwise the pool reports the error.
                self._returns_new_instances = True
        return (
            not self._is_user_owned
            if self._returns_new_instances is None
            else self._returns_new_instances
        )

    def ensure_instances(
        self, count: int, first_index: int = 0, stride: int = 1, **options: Any
    ) -> None:
        """Creates instances until there are `count`, or until `target` returns one again.

        The n-th has the environment index `first_index + n * stride`, which seeds `np.random`
        for its constructor. `options` go to `gymnasium.make`.
        """
        while len(self.instances) < count and not (
            self.instances and self._returns_new_instances is False
        ):
            is_first_call = self._returns_new_instances is None and not self.instances
            existing_envs = find_existing_envs() if is_first_call else {}
            with use_private_rng(first_index + len(self.instances) * stride) as bit_generator:
                env = self._create_env(options)
            self._is_vector = isinstance(env, RowEnv)
            self._is_user_owned |= id(get_user_env(env).unwrapped) in existing_envs
            if self.instances:
                self._returns_new_instances = env.unwrapped is not self.instances[0].env.unwrapped
            if self.instances and not self._returns_new_instances:
                self._is_user_owned = True
            else:
                self.instances.append(Instance(env, bit_generator))

    def close(self) -> None:
        """Leaves an instance open for reuse if the user owns it or `target` has cached it."""
        if self._is_user_owned or not self.instances:
            return
        if self._returns_new_instances is None and is_cached_by(
            self._target, get_user_env(self.instances[0].env)
        ):
            return
        with contextlib.ExitStack() as stack:  # Closes the others even if one raises.
            for instance in self.instances:
                stack.callback(instance.env.close)
            self.instances = []

    def _create_env(self, options: dict[str, Any]) -> gymnasium.Env:
        if isinstance(self._target, gymnasium.Env):
            return self._target
        if isinstance(self._target, VectorEnv):
            return RowEnv(self._target, self._label)
        if self._initial_directory:  # Relative paths must resolve as in the first call.
            os.chdir(self._initial_directory)
        directory = get_working_directory()
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*precision lowered by casting")
                if isinstance(self._target, EnvSpec):
                    # Gymnasium's checker rejects vector rewards.
                    options = {**self._env_kwargs, "disable_env_checker": True, **options}
                    env = gymnasium.make(self._target, **options)
                else:
                    env = self._target(**self._env_kwargs)
        except (ModuleNotFoundError, gymnasium.error.DependencyNotInstalled) as error:
            raise make_missing_package_error(self._label, error) from error
        except TypeError as error:
            if cause := find_keyword_error(error, self._env_kwargs, self._target, self._label):
                raise cause from None  # Gymnasium's message includes every value.
            raise
        if get_working_directory() != directory:
            self._initial_directory = directory
        if isinstance(env, VectorEnv):
            return RowEnv(env, self._label)
        if not isinstance(env, gymnasium.Env):
            raise SteelyardError(
                f"{self._label} returned {env!r:.200}. Make it return one gymnasium.Env or "
                f"VectorEnv.{get_old_gym_hint(env)}"
            )
        return env


def get_old_gym_hint(env: Any) -> str:
    if any(base.__module__ == "gym.core" for base in inspect.getmro(type(env))):
        return " This is an environment of the old gym package: port it, or wrap it with Shimmy."
    return ""


class InstanceConflictError(SteelyardError):
    """The environment does not support `num_envs` simultaneously open instances."""


def raise_creation_error(label: str, open_count: int, cause: Exception) -> NoReturn:
    """Reports a constructor that raised `cause` while `open_count` instances were open."""
    if open_count == 0 or isinstance(cause, SteelyardError):
        raise cause
    raise InstanceConflictError(
        f"Cannot create instance {open_count + 1} of {label} while {open_count} "
        f"{'is' if open_count == 1 else 'are'} open: {type(cause).__name__}: {cause}. "
        f"Use copies={open_count}."
    ) from cause


def make_single_instance_error(label: str) -> SteelyardError:
    return SteelyardError(
        f"There is only one instance of {label}, so it supports neither copies > 1 "
        "nor workers > 0. Pass an id, or a function that creates a new instance on each call."
    )
