"""Training on a JAX environment, with a whole chunk in one compiled call."""

import copy
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.agents.base import Agent
from steelyard.envs.compiled import CompiledEnv
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.objectives import get_names, parse_objectives
from steelyard.envs.spaces.values import parse_reward, require_finite_observation
from steelyard.errors import SteelyardError
from steelyard.jax_utils.compilation import jit, lazy_jit
from steelyard.jax_utils.control_flow import cond_in_place
from steelyard.jax_utils.keys import advance_key
from steelyard.jax_utils.pytrees import from_arrays, to_arrays
from steelyard.policy.extraction import make_divergence_error
from steelyard.training.chunk import Chunk, ChunkRange, assign_episode_weights, record_rewards
from steelyard.training.episode_statistics import EpisodeStatistics, make_empty_statistics
from steelyard.training.invalid_transitions import replace_invalid_rows
from steelyard.training.metric_sums import MetricSums
from steelyard.training.runner_state import (
    RunnerState,
    StepResult,
    is_update_due,
    observe_step_result,
    select_actions,
    serialize_runner_state,
    strip_weak_types,
    update_agent,
)
from steelyard.training.seed_batch import BatchAbortedError, BatchMember, ChunkRequest
from steelyard.training.seeds import Stream, generate_random_words
from steelyard.types import AgentInput

_ENVS_PREFIX = "envs"
_STATISTICS_PREFIX = "episode_statistics"
_SEED_AXIS = "seed"


class VectorEnvState(NamedTuple):
    """The state of all environments. Every field but `key` has a leading axis of `num_envs`."""

    key: Array
    state: Any
    episode_step: Array
    """The steps taken in the current episode; 0 for an environment that needs a reset."""
    observation: Array
    reward: Array


class _Carry(NamedTuple):
    runner: RunnerState
    statistics: EpisodeStatistics
    envs: VectorEnvState
    chunk: Chunk
    is_valid: Array
    """Whether all values in this call's vector steps were finite."""


@dataclass(frozen=True)
class _Loop:
    """The static arguments of the compiled loop."""

    agent: Agent
    env: CompiledEnv
    updates_after_observe: bool
    group_size: int
    seed_axes: tuple[str, ...] = ()
    """The name of the `vmap` axis, in a batch of seeds."""

    @property
    def num_envs(self) -> int:
        return self.agent.run_spec.num_envs

    def get_scalars(self, chunk_range: ChunkRange) -> tuple[int, int, bool]:
        update_phase = chunk_range.start_vector_step % self.agent.update_period
        return chunk_range.step_count, update_phase, chunk_range.is_last

    def jit_for_seeds(self) -> Any:
        loop = copy.replace(self, seed_axes=(_SEED_AXIS,))

        def run_seed(inputs: tuple[Any, Chunk], *scalars: Array) -> _Carry:
            # A constant, so that the step counters, and the conditions on them, are not batched.
            states, chunk = inputs
            return _run_loop(loop, states, chunk._replace(vector_step=np.int32(0)), *scalars)

        run_seeds = jax.vmap(run_seed, (0, None, None, None), axis_name=_SEED_AXIS)
        return jit(run_seeds, self.agent.run_spec.steps)

    def reduce_any(self, conditions: Array) -> Array:
        """Over all seeds too. Under `vmap`, a batched condition would copy the whole state."""
        return jax.lax.pmax(conditions.any().astype(jnp.int32), self.seed_axes) > 0


class JaxRunner:
    def __init__(
        self,
        agent: Agent,
        env: CompiledEnv,
        state: RunnerState,
        *,
        seed: int,
        seed_offset: int,
        updates_after_observe: bool,
        group_size: int,
        drop_episode: Callable[[SteelyardError, Chunk], None],
        batch_member: BatchMember | None = None,
    ) -> None:
        """`drop_episode` is called for each non-finite episode, and may raise to stop training."""
        self._agent, self._env = agent, env
        self._drop_episode = drop_episode
        self.partial_result: tuple[Chunk, int] | None = None
        """The chunk and its completed steps, if `run_chunk` raised and `state` is consistent."""
        self._loop = _Loop(agent, env, updates_after_observe, group_size)
        self._batch_member = batch_member
        self._episode_buffer: EpisodeStatistics | None = None
        self.state = state
        self._statistics = jax.device_put(make_empty_statistics(agent.run_spec))
        key = generate_random_words(2, seed, Stream.ENVIRONMENT, seed_offset)
        self._envs = _create_envs(env, agent.run_spec.num_envs, key)

    def run_chunk(self, chunk: Chunk, chunk_range: ChunkRange) -> Chunk:
        """In a batch of seeds, the result may have fewer vector steps than `chunk_range`."""
        if self._batch_member:
            request = ChunkRequest(self._loop, (self._get_states(), chunk), chunk_range)
            try:
                chunk_range, carry = self._batch_member.suspend(request)
            except BatchAbortedError:
                self.partial_result = chunk, 0
                raise
            # The batch does not stop for a non-finite value, so this run then repeats the chunk.
            if carry.is_valid:
                return self._store_states(carry)
        if self._episode_buffer is None:  # It is not donated, so one transfer serves all chunks.
            self._episode_buffer = jax.device_put(chunk.completed_episodes)
        chunk = chunk._replace(completed_episodes=self._episode_buffer)
        scalars = self._loop.get_scalars(chunk_range)
        while True:
            carry = _jit_loop(self._loop)(self._get_states(), chunk, *scalars)
            chunk = self._store_states(carry)
            if np.asarray(carry.is_valid):
                return chunk
            self._drop_invalid_episodes(chunk, chunk_range)

    def get_checkpoint_arrays(self) -> dict[str, np.ndarray]:
        return (
            serialize_runner_state(self.state)
            | to_arrays(self._statistics, _STATISTICS_PREFIX)
            | to_arrays(self._envs, _ENVS_PREFIX)
        )

    def restore_envs(self, arrays: Mapping[str, np.ndarray], continues_episodes: bool) -> None:
        """Load the environments' state, which a checkpoint from `GymnasiumRunner` lacks."""
        if f"{_ENVS_PREFIX}/key" not in arrays:
            return
        envs = from_arrays(self._envs, arrays, _ENVS_PREFIX)
        if continues_episodes:
            self._envs = envs
            self._statistics = from_arrays(self._statistics, arrays, _STATISTICS_PREFIX)
        else:
            self._envs = self._envs._replace(state=envs.state)

    def _get_states(self) -> tuple[RunnerState, EpisodeStatistics, VectorEnvState]:
        return self.state, self._statistics, self._envs

    def _store_states(self, carry: _Carry) -> Chunk:
        self.state, self._statistics, self._envs, chunk, _ = carry
        return chunk

    def _drop_invalid_episodes(self, chunk: Chunk, chunk_range: ChunkRange) -> None:
        """The loop exits after a non-finite value, so only the latest vector step has any."""
        num_envs = self._agent.run_spec.num_envs
        offset = (int(chunk.vector_step) - 1) * num_envs
        first_step = chunk_range.start_step + offset + 1
        # Checked first, or the result of a NaN action would be reported as an environment error.
        if not np.isfinite(np.array(self.state.action)).all():
            raise make_divergence_error(first_step)
        observations, rewards = np.array(self._envs.observation), np.array(self._envs.reward)
        env_count = min(num_envs, chunk_range.step_count - offset)
        self.partial_result = chunk, offset + env_count
        names = get_names(parse_objectives(self._env.objectives))
        for env_index in range(env_count):
            try:
                parse_reward(rewards[env_index], names, first_step + env_index)
                require_finite_observation(observations[env_index], first_step + env_index)
            except SteelyardError as error:
                self._drop_episode(error, chunk)
        self.partial_result = None


def select_rows(condition: Array, on_true: Any, on_false: Any) -> Any:
    """`jnp.where` along the leading axis of two batched pytrees."""
    return jax.tree.map(lambda *pair: jax.vmap(jnp.where)(condition, *pair), on_true, on_false)


def to_env_actions(env: CompiledEnv, actions: Array) -> Array:
    names = get_names(parse_objectives(env.objectives))
    spaces = Spaces(env.observation_space, env.action_space, names, env.angular_actions)
    return spaces.to_env_action(actions)


@functools.cache
def _jit_loop(loop: _Loop) -> Any:
    return jit(functools.partial(_run_loop, loop), loop.agent.run_spec.steps, donate_argnums=0)


def _run_loop(
    loop: _Loop,
    states: tuple[RunnerState, EpisodeStatistics, VectorEnvState],
    chunk: Chunk,
    step_count: Array,
    update_phase: Array,
    is_last_chunk: Array,
) -> _Carry:
    """Continue `chunk` to its end, or until the end of a vector step with a non-finite value.

    A batch of seeds ends early only once every seed has had such a value.
    """
    agent, num_envs = loop.agent, loop.num_envs
    # Where updates precede `observe`, the run's final update is one more iteration with no steps
    # left, so that `update` is compiled only once.
    iteration_count = (step_count + num_envs - 1) // num_envs
    if not loop.updates_after_observe:
        iteration_count += is_last_chunk
    act = functools.partial(_reset_and_act, loop)
    observe = functools.partial(_step_and_observe, loop, step_count)

    def run_iteration(loop_state: tuple[Array, _Carry]) -> tuple[Array, _Carry]:
        iteration, carry = loop_state
        is_final_iteration = is_last_chunk & (iteration + 1 == iteration_count)
        is_due = is_update_due(agent, update_phase + iteration) | is_final_iteration
        if loop.updates_after_observe:
            return iteration + 1, _update_if(agent, is_due, observe(act(carry)))
        carry = cond_in_place(~is_final_iteration, act, carry)
        carry = _update_if(agent, is_due, carry)
        return iteration + 1, cond_in_place(~is_final_iteration, observe, carry)

    def should_continue(loop_state: tuple[Array, _Carry]) -> Array:
        iteration, carry = loop_state
        return (iteration < iteration_count) & loop.reduce_any(carry.is_valid)

    initial_state = chunk.vector_step, _Carry(*states, chunk, is_valid=jnp.bool(True))
    return jax.lax.while_loop(should_continue, run_iteration, initial_state)[1]


def _reset_and_act(loop: _Loop, carry: _Carry) -> _Carry:
    agent, envs = loop.agent, _reset_done_envs(loop, carry.envs)
    statistics, chunk = assign_episode_weights(
        carry.statistics, carry.chunk, agent.get_return_scale(carry.runner.agent)
    )
    inputs = AgentInput(
        # After a non-finite reset the agent acts on zeros, and `_step_and_observe` drops the step.
        observation=jnp.where(jnp.isfinite(envs.observation), envs.observation, 0),
        mask=jnp.zeros((agent.run_spec.num_envs, 0), bool),
        weights=statistics.weights,
        is_first=envs.episode_step == 0,
    )
    runner = select_actions(agent, carry.runner, inputs)
    return _Carry(runner, statistics, envs, chunk, carry.is_valid)


def _update_if(agent: Agent, is_due: Array, carry: _Carry) -> _Carry:
    def apply_update(operands: tuple[RunnerState, MetricSums]) -> tuple[RunnerState, MetricSums]:
        runner, metrics = update_agent(agent, operands[0])
        return runner, operands[1].add_update(metrics)

    runner, sums = cond_in_place(is_due, apply_update, (carry.runner, carry.chunk.metric_sums))
    return carry._replace(runner=runner, chunk=carry.chunk._replace(metric_sums=sums))


def _step_and_observe(loop: _Loop, step_count: Array, carry: _Carry) -> _Carry:
    agent = loop.agent
    runner, statistics, previous_envs, chunk, _ = carry
    envs, step_result = _step_envs(loop.env, previous_envs, runner.action, loop.group_size)
    is_input_valid = _find_finite_rows(previous_envs.observation)
    is_valid = (
        is_input_valid
        & _find_finite_rows(envs.observation)
        & _find_finite_rows(envs.reward)
        & jnp.isfinite(runner.action).all()
    )
    envs = envs._replace(
        episode_step=jnp.where(is_valid, envs.episode_step, 0),
        observation=select_rows(is_input_valid, envs.observation, previous_envs.observation),
    )
    inputs, action, extras, step_result, statistics = cond_in_place(
        loop.reduce_any(~is_valid),
        functools.partial(replace_invalid_rows, is_valid=is_valid),
        (runner.inputs, runner.action, runner.extras, step_result, statistics),
    )
    is_full_batch = (chunk.vector_step + 1) * agent.run_spec.num_envs <= step_count
    runner = cond_in_place(
        is_full_batch & loop.reduce_any(is_valid),
        functools.partial(observe_step_result, agent, step_result=step_result),
        runner._replace(inputs=inputs, action=action, extras=extras),
    )
    statistics, chunk = record_rewards(
        statistics, chunk, step_result.reward, envs.episode_step == 0, agent.run_spec.gamma
    )
    return _Carry(runner, statistics, envs, chunk, carry.is_valid & is_valid.all())


def _find_finite_rows(values: Array) -> Array:
    return jnp.isfinite(values).reshape(len(values), -1).all(axis=1)


@lazy_jit(static_argnums=(0, 1))
def _create_envs(env: CompiledEnv, num_envs: int, key: Array) -> VectorEnvState:
    key, create_key = advance_key(key)
    space = env.observation_space
    return VectorEnvState(
        key,
        state=strip_weak_types(jax.vmap(env.create)(jax.random.split(create_key, num_envs))),
        episode_step=jnp.zeros(num_envs, jnp.int32),
        observation=jnp.zeros((num_envs, *space.shape), space.dtype),
        reward=jnp.zeros((num_envs, len(env.objectives)), jnp.float32),
    )


def _split_key(key: Array, num_envs: int, group_size: int) -> Array:
    """One key for each environment, equal within each group."""
    return jnp.repeat(jax.random.split(key, num_envs // group_size), group_size, axis=0)


def _reset_done_envs(loop: _Loop, envs: VectorEnvState) -> VectorEnvState:
    is_done = envs.episode_step == 0

    def reset_envs(envs: VectorEnvState) -> VectorEnvState:
        key, reset_key = advance_key(envs.key)
        keys = _split_key(reset_key, len(is_done), loop.group_size)
        initial = jax.vmap(loop.env.reset)(envs.state, keys)
        state, observation = select_rows(is_done, initial, (envs.state, envs.observation))
        key = jnp.where(is_done.any(), key, envs.key)  # The reset may be for another seed.
        return envs._replace(key=key, state=state, observation=observation)

    return cond_in_place(loop.reduce_any(is_done), reset_envs, envs)


def _step_envs(
    env: CompiledEnv, envs: VectorEnvState, actions: Array, group_size: int
) -> tuple[VectorEnvState, StepResult]:
    num_envs = len(actions)
    key, step_key = advance_key(envs.key)
    state, observation, reward, terminated = jax.vmap(env.step)(
        envs.state, to_env_actions(env, actions), _split_key(step_key, num_envs, group_size)
    )
    reward = reward.astype(jnp.float32)
    truncated = (envs.episode_step + 1 >= env.time_limit) & ~terminated
    episode_step = jnp.where(terminated | truncated, 0, envs.episode_step + 1)
    step_result = StepResult(
        observation, reward, terminated, truncated, jnp.zeros((num_envs, 0), bool)
    )
    return VectorEnvState(key, state, episode_step, observation, reward), step_result
