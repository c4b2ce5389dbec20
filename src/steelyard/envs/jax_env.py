"""The public base class of environments written as pure JAX functions."""

from typing import Any

import numpy as np


class JaxEnv:
    """One environment, which training and evaluation vectorize and run in compiled loops.

    A subclass sets the first four attributes, on the class or on the instance, and defines `reset`
    and `step`. Both must be pure: everything that changes is in `state`, a pytree of arrays with
    fixed shapes and dtypes, and all randomness comes from `key`. Each run traces them once, with
    the values that the attributes have at its start.
    """

    # `Any`, so that type checkers accept both an attribute and a read-only property.
    observation_space: Any
    """A `gymnasium.Space`, as is `action_space`."""
    action_space: Any
    objectives: Any
    """A name or an `Objective` for each component of the reward."""
    time_limit: int
    """The number of steps after which an episode is truncated."""
    angular_actions: tuple[int, ...] = ()
    """The indices of the components of a Box action that are angles, whose range is one period."""

    def reset(self, key: Any) -> tuple[Any, Any]:
        """Returns `(state, observation)` for the start of an episode."""
        raise NotImplementedError

    def step(self, state: Any, action: Any, key: Any) -> tuple[Any, Any, Any, Any]:
        """Returns `(next_state, observation, reward, terminated)`.

        `reward` has one quantity for each objective, with its natural sign: a vector, or a dict by
        name. `terminated` is a boolean, which does not account for `time_limit`.
        """
        raise NotImplementedError

    def reset_from(self, previous: Any, key: Any) -> tuple[Any, Any]:
        """Optional, for state that persists across episodes: `reset`, given the last state.

        If overridden, it starts every episode, and `reset` only provides the first `previous`.
        """
        return self.reset(key)

    def render(self, state: Any) -> np.ndarray:
        """Optional: an RGB image of `state`. It is not traced, so it may use any library."""
        raise NotImplementedError


def overrides_method(env: JaxEnv, name: str) -> bool:
    return getattr(getattr(env, name), "__func__", None) is not getattr(JaxEnv, name)
