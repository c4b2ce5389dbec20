"""Runs a user's controller on one instance in this process, one episode at a time.

The controller is thus never pickled, copied or given interleaved episodes, whatever its state.
"""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.envs.global_random import use_private_rng
from steelyard.envs.spaces.action_elements import is_allowed_element, to_space_element
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.vector.sync_env import ResetBatch, StepBatch, SyncVectorEnv
from steelyard.errors import SteelyardError
from steelyard.evaluation.actors import UserController
from steelyard.evaluation.compiled_instance import CompiledInstance


class _ObservationRecorder(gymnasium.Wrapper):
    """Keeps the last raw observation, of which `SyncVectorEnv` returns only the encoding."""

    last_observation: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        result = self.env.reset(seed=seed)
        self.last_observation = result[0]
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.last_observation = result[0]
        return result


class ControllerPool:
    """Has the interface of an `EnvPool` of one instance, but takes the controller's actions."""

    num_envs = 1

    def __init__(self, controller: UserController, env: gymnasium.Env, spaces: Spaces) -> None:
        self.spaces, self._controller = spaces, controller
        self._recorder = _ObservationRecorder(env)
        self._backend = SyncVectorEnv(EnvFactory(self._recorder), spaces, range(1))
        self._takes_mask = spaces.has_action_masks and _has_mask_parameter(controller.function)
        self._mask, self._episode_step = np.zeros(0, bool), 0

    def reset(self, indices: Any, seeds: Any) -> ResetBatch:
        if callable(reset := getattr(self._controller.function, "reset", None)):
            try:
                reset()
            except Exception as error:
                raise SteelyardError(
                    f"{self._controller.label} raised {type(error).__name__} in reset(): {error}. "
                    "reset() is called without arguments when each episode starts."
                ) from error
        result = self._backend.reset([0], seeds, [None])
        self._mask, self._episode_step = result[1][0], 0
        return result

    def step(self, indices: Any, actions: Any, step: int) -> StepBatch:
        self._episode_step += 1
        result = self._backend.step([0], [self._select_action()], [step])
        self._mask = result[4][0]
        return result

    def close(self) -> None:
        self._backend.close()

    def _select_action(self) -> Any:
        label, step = self._controller.label, self._episode_step
        options = {"action_mask": self._mask.copy()} if self._takes_mask else {}
        try:
            value = self._controller.function(self._recorder.last_observation, **options)
        except Exception as error:
            raise SteelyardError(
                f"{label} raised {type(error).__name__} at step {step:,} of an episode: {error}. "
                "It must take the environment's observation and return an action."
            ) from error
        space = self.spaces.action_space
        action = to_space_element(value, space)
        if action is None:
            raise SteelyardError(
                f"{label} returned {value!r:.200} at step {step:,} of an episode, which is not in "
                f"the action space {space!s:.300}. Return an element of that space."
            )
        if not is_allowed_element(action, self.spaces, self._mask):
            raise SteelyardError(
                f"{label} returned {value!r:.200} at step {step:,} of an episode, which the action "
                "mask forbids. Give it a parameter named action_mask to receive the mask."
            )
        return action


@contextlib.contextmanager
def open_controller_pool(
    controller: UserController, env_factory: EnvFactory, spaces: Spaces, seed: int
) -> Iterator[ControllerPool]:
    """`seed` determines what the controller samples from `np.random`."""
    compiled = None if spaces.has_action_masks else env_factory.compiled
    env = env_factory.get_open_instance() if compiled is None else CompiledInstance(compiled)
    with use_private_rng(seed), contextlib.closing(ControllerPool(controller, env, spaces)) as pool:
        yield pool


def _has_mask_parameter(function: Any) -> bool:
    try:
        return "action_mask" in inspect.signature(function).parameters
    except ValueError:  # Extension types have no signature.
        return False
