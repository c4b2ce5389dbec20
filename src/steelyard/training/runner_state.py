"""The agent's part of a vector step, as pure functions that all three runners share."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.agents.base import Agent, PolicyFn, WarmStartAgent
from steelyard.jax_utils.compilation import jit
from steelyard.jax_utils.keys import advance_key
from steelyard.jax_utils.pytrees import from_arrays, to_arrays
from steelyard.preprocessing.running_statistics import MAX_SAMPLE_COUNT, cap_sample_counts
from steelyard.specs import RunSpec
from steelyard.training.memory_check import check_available_memory
from steelyard.training.seeds import Stream, generate_random_words
from steelyard.types import AgentInput, Extras, Metrics, Transition

_ARRAY_PREFIX = "runner"
_INITIAL_POLICY_PREFIX, _INITIAL_CRITIC_PREFIX = "policy_fn", "critic"


class RunnerState(NamedTuple):
    """The agent's state, with the input and the outputs of its latest `act`."""

    agent: Any
    key: Array
    """Raw key data, so that it is stored like any other array."""
    inputs: AgentInput
    action: Array
    extras: Extras


class StepResult(NamedTuple):
    """The environments' outputs for one vector step, from before any reset."""

    next_observation: Any
    reward: Any
    terminated: Any
    truncated: Any
    next_mask: Any


def init_runner_state(
    agent: Agent,
    seed: int,
    restored: Mapping[str, np.ndarray] | None,
    initial_params: Mapping[str, np.ndarray] | None = None,
) -> RunnerState:
    """Create the state, or read it from `restored`, after checking that it fits in memory.

    `initial_params` is from `serialize_initial_params`, and is ignored if there is `restored`.
    """
    key = generate_random_words(2, seed, Stream.AGENT)
    make_initial_state = _jit_initializer()
    shapes = make_initial_state.eval_shape(agent, key)
    check_available_memory(shapes, is_restoring=restored is not None)
    if restored is not None:
        return from_arrays(shapes, restored, _ARRAY_PREFIX)
    state = make_initial_state(agent, key)
    if initial_params is None:
        return state
    return state._replace(agent=_apply_initial_params(agent, state.agent, initial_params))


def serialize_initial_params(policy_fn: PolicyFn, critic: Any) -> dict[str, np.ndarray]:
    return to_arrays(policy_fn, _INITIAL_POLICY_PREFIX) | to_arrays(critic, _INITIAL_CRITIC_PREFIX)


def _apply_initial_params(agent: Agent, agent_state: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    agent = cast(WarmStartAgent, agent)
    template = jax.eval_shape(agent.get_policy, agent_state)
    policy_fn = from_arrays(template, arrays, _INITIAL_POLICY_PREFIX)
    critic = agent.get_critic(agent_state)
    if agent.run_spec.warm_start == "policy_and_critic":
        critic = from_arrays(critic, arrays, _INITIAL_CRITIC_PREFIX)
    # A network and its target share buffers here, and a runner donates each buffer once.
    state = agent.warm_start(agent_state, policy_fn, critic)
    return jax.tree.map(
        lambda new, old: old if new is old else jax.device_put(np.array(new)), state, agent_state
    )


def serialize_runner_state(state: RunnerState) -> dict[str, np.ndarray]:
    """Return the arrays that `init_runner_state` takes as `restored`."""
    return to_arrays(state, _ARRAY_PREFIX)


@functools.cache
def _jit_initializer() -> Any:
    return jit(_make_initial_state, static_argnums=0)


def _make_initial_state(agent: Agent, key: Array) -> RunnerState:
    key, agent_key = advance_key(key)
    agent_state = strip_weak_types(agent.init(agent_key))
    inputs = make_empty_input(agent.run_spec)
    output_shapes = _call_act.eval_shape(agent, agent_state, inputs, agent_key)[1:]
    action, extras = jax.tree.map(jnp.zeros_like, output_shapes)
    return RunnerState(agent_state, key, inputs, action, extras)


# The structure of the extras and of the metrics is needed before a runner is traced. An inlined
# `jax.jit` caches the trace, so that shape inference and the runner trace the agent only once.
@functools.partial(jax.jit, static_argnums=0, inline=True)
def _call_act(
    agent: Agent, agent_state: Any, inputs: AgentInput, key: Array
) -> tuple[Any, Array, Extras]:
    """Leaves of the state that `act` does not change are returned as None.

    JAX would return them as new values, so a runner would donate their buffers in every call.
    """
    new_state, action, extras = agent.act(agent_state, inputs, key)
    changes = jax.tree.map(lambda old, new: None if new is old else new, agent_state, new_state)
    return changes, *strip_weak_types((action, extras))


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _call_update(agent: Agent, agent_state: Any, key: Array) -> tuple[Any, Metrics]:
    return agent.update(agent_state, key)


def select_actions(agent: Agent, state: RunnerState, inputs: AgentInput) -> RunnerState:
    key, act_key = advance_key(state.key)
    changes, action, extras = _call_act(agent, state.agent, inputs, act_key)
    agent_state = jax.tree.map(lambda old, new: old if new is None else new, state.agent, changes)
    return RunnerState(agent_state, key, inputs, action, extras)


def make_transition(
    inputs: AgentInput, action: Array, extras: Extras, step_result: StepResult
) -> Transition:
    next_observation, reward, terminated, truncated, next_mask = step_result
    return Transition(
        inputs, action, reward, next_observation, next_mask, terminated, truncated, extras
    )


def observe_step_result(agent: Agent, state: RunnerState, step_result: StepResult) -> RunnerState:
    transition = make_transition(state.inputs, state.action, state.extras, step_result)
    return state._replace(agent=agent.observe(state.agent, transition))


def update_agent(agent: Agent, state: RunnerState) -> tuple[RunnerState, Metrics]:
    key, update_key = advance_key(state.key)
    agent_state, metrics = _call_update(agent, state.agent, update_key)
    if agent.run_spec.steps is None or agent.run_spec.steps > MAX_SAMPLE_COUNT:
        agent_state = cap_sample_counts(agent_state)
    return state._replace(agent=agent_state, key=key), metrics


def infer_metric_names(agent: Agent, state: RunnerState) -> tuple[str, ...]:
    """Return the keys of the metrics of `agent.update`, without compiling or running it."""
    return tuple(jit(update_agent, static_argnums=0).eval_shape(agent, state)[1])


def is_update_due(agent: Agent, vector_step: Any) -> Any:
    """Whether the vector step with this zero-based index includes an update."""
    return (vector_step + 1) % agent.update_period == 0


def strip_weak_types[T](tree: T) -> T:
    """A weakly typed leaf would change type in the first vector step, and force a recompile."""
    return jax.tree.map(lambda leaf: jnp.array(leaf, leaf.dtype), tree)


def make_empty_input(run_spec: RunSpec) -> AgentInput:
    def make_zeros(shape: tuple[int, ...], dtype: Any) -> Any:
        return np.zeros((run_spec.num_envs, *shape), dtype)

    observation_dtype = np.uint8 if run_spec.has_image_observations else np.float32
    return AgentInput(
        observation=make_zeros(run_spec.observation_shape, observation_dtype),
        mask=make_zeros((run_spec.mask_size,), bool),
        weights=make_zeros((run_spec.objective_count,), np.float32),
        is_first=make_zeros((), bool),
    )


def make_empty_step_result(run_spec: RunSpec) -> StepResult:
    observation, mask, reward, is_done = make_empty_input(run_spec)
    return StepResult(observation, reward, is_done, is_done, mask)
