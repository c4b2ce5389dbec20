"""Exposes a JAX environment through Gymnasium's interface."""

import copy
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

import gymnasium
import jax
import numpy as np

from steelyard.envs.compiled import CompiledEnv, Outcome
from steelyard.envs.jax_env import JaxEnv, overrides_method
from steelyard.envs.spaces.elements import build_element, get_jax_dtype, to_numpy_element
from steelyard.envs.spaces.factored_actions import ActionPart
from steelyard.envs.tracing.traced_env import TracedEnv
from steelyard.errors import SteelyardError
from steelyard.jax_utils.precision import disable_x64


class GymnasiumAdapter(gymnasium.Env):
    """One instance of `compiled`, with episodes truncated at its `time_limit`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(self, compiled: JaxEnv | CompiledEnv, render_mode: str | None = None) -> None:
        self.compiled = compiled = TracedEnv(compiled) if isinstance(compiled, JaxEnv) else compiled
        if isinstance(self.definition, JaxEnv) and not overrides_method(self.definition, "render"):
            self.metadata = {"render_modes": []}
        self.render_mode = render_mode
        self.objectives = compiled.objectives
        self.angular_actions = compiled.angular_actions
        # Copies, because a space has a random generator and instances may share `compiled`.
        self.observation_space = copy.deepcopy(compiled.observation_space)
        self.action_space = copy.deepcopy(compiled.action_space)
        self.reward_dim = len(self.objectives)
        self.reward_space = gymnasium.spaces.Box(-np.inf, np.inf, (self.reward_dim,))
        self._state: Any = None
        self._elapsed = 0

    @property
    def definition(self) -> JaxEnv | CompiledEnv:
        """The object whose class defines the dynamics."""
        return self.compiled.definition if isinstance(self.compiled, TracedEnv) else self.compiled

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # A seed determines all later episodes, so it also resets state that persists across them.
        if seed is not None or self._state is None:
            self._state = _create_state(self.compiled, self._sample_seed())
        self._state, observation = _reset_state(self.compiled, self._state, self._sample_seed())
        self._elapsed = 0
        return to_numpy_element(self.observation_space, observation), {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise SteelyardError("The environment has no episode yet. Call reset() before step().")
        outcome = _step_state(
            self.compiled, self._state, self._validate_action(action), self._sample_seed()
        )
        self._state = outcome.state
        self._elapsed += 1
        return (
            to_numpy_element(self.observation_space, outcome.observation),
            np.array(outcome.reward),
            bool(outcome.terminated),
            self._elapsed >= self.compiled.time_limit,
            {},
        )

    @disable_x64
    def render(self) -> Any:
        is_enabled = self.render_mode == "rgb_array" and self.metadata["render_modes"]
        return self.compiled.render(self._state) if is_enabled else None

    def _validate_action(self, action: Any) -> Any:
        """JAX clamps out-of-range indices, so an invalid action would otherwise go undetected."""

        def validate_part(part: ActionPart) -> np.ndarray:
            values, space = np.asarray(part.get_value(action)), part.space
            if isinstance(space, gymnasium.spaces.Box):
                is_valid = values.shape == space.shape and np.isfinite(values).all()
            else:
                is_valid = space.contains(values)
            if not is_valid:
                raise ValueError(part.label)
            return values.astype(get_jax_dtype(space))

        try:
            return build_element(self.action_space, validate_part)
        except TypeError, ValueError, LookupError:
            raise SteelyardError(f"The action {action!r} is not in {self.action_space}.") from None

    def _sample_seed(self) -> np.uint32:
        return self.np_random.integers(2**32, dtype=np.uint32)


def make_registered(rules: str, render_mode: str | None = None, **options: Any) -> GymnasiumAdapter:
    """The entry point of every `steelyard/...` id. `rules` is a `JaxEnv`, as module:Class."""
    return GymnasiumAdapter(_trace_builtin(resolve_name(rules)(**options)), render_mode)


@cache
def _trace_builtin(env: JaxEnv | CompiledEnv) -> CompiledEnv:
    """The built-in environments are frozen dataclasses, so equal ones have equal traces."""
    return TracedEnv(env) if isinstance(env, JaxEnv) else env


# Gymnasium reads this from the entry point to add the "human" and "rgb_array_list" modes.
make_registered.metadata = GymnasiumAdapter.metadata  # type: ignore[attr-defined]


@disable_x64
@partial(jax.jit, static_argnums=0)
def _create_state(compiled: CompiledEnv, seed: np.uint32) -> Any:
    return compiled.create(jax.random.key(seed))


@disable_x64
@partial(jax.jit, static_argnums=0)
def _reset_state(compiled: CompiledEnv, previous: Any, seed: np.uint32) -> tuple[Any, Any]:
    return compiled.reset(previous, jax.random.key(seed))


@disable_x64
@partial(jax.jit, static_argnums=0)
def _step_state(compiled: CompiledEnv, state: Any, action: Any, seed: np.uint32) -> Outcome:
    return compiled.step(state, action, jax.random.key(seed))
