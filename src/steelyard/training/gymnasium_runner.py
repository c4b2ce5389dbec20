"""Training on Gymnasium environments, with one small compiled call for each vector step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from steelyard.agents.base import Agent
from steelyard.envs.pool import EnvPool
from steelyard.errors import SteelyardError
from steelyard.jax_utils.control_flow import cond_in_place
from steelyard.training.chunk import Chunk, ChunkRange, assign_episode_weights, record_rewards
from steelyard.training.device_state import DeviceState
from steelyard.training.episode_statistics import (
    EpisodeStatistics,
    discard_episodes,
    make_empty_statistics,
)
from steelyard.training.invalid_transitions import replace_invalid_rows
from steelyard.training.runner_state import (
    RunnerState,
    StepResult,
    is_update_due,
    make_empty_step_result,
    observe_step_result,
    select_actions,
    serialize_runner_state,
    update_agent,
)
from steelyard.training.seeds import Stream, generate_env_seeds
from steelyard.training.waiting_rows import (
    WaitingRows,
    make_waiting_rows,
    observe_with_waiting_rows,
)
from steelyard.types import AgentInput

# Flags for the stages of `_observe_and_act`: observe, record the rewards, and act. They are an
# argument, so that one compiled function serves every combination.
_NO_STAGES = np.zeros(3, bool)
_OBSERVE_AND_RECORD = np.array([True, True, False])
_RECORD = np.array([False, True, False])
_ACT = np.array([False, False, True])


class _Carry(NamedTuple):
    runner: RunnerState
    statistics: EpisodeStatistics
    chunk: Any
    """None until the first `run_chunk`."""
    waiting: WaitingRows | None
    """None unless the pool's rows can wait."""


class GymnasiumRunner:
    """An environment's own state cannot be stored, so a restored run starts new episodes."""

    def __init__(
        self,
        agent: Agent,
        pool: EnvPool,
        state: RunnerState,
        *,
        seed: int,
        seed_offset: int,
        updates_after_observe: bool,
        group_size: int,
        drop_episode: Callable[[SteelyardError, Chunk], None],
    ) -> None:
        """`drop_episode` is called for each non-finite episode, and may raise to stop training."""
        run_spec = agent.run_spec
        self._agent, self._pool = agent, pool
        self._updates_after_observe = updates_after_observe
        self._drop_episode = drop_episode
        self._env_indices = np.arange(run_spec.num_envs)
        seeds = generate_env_seeds(run_spec.num_envs, seed, Stream.ENVIRONMENT, seed_offset)
        self._initial_seeds = seeds.tolist()
        self._group_size = group_size
        self._group_rng = np.random.default_rng(seeds)
        self.partial_result: tuple[Chunk, int] | None = None
        """The chunk and its completed steps, if `run_chunk` raised and `state` is consistent."""
        self._step_result = make_empty_step_result(run_spec)
        self._pending_stages = _NO_STAGES
        """The stages that have yet to process `_step_result`. They join the next `act` call."""
        self._is_done = np.ones(run_spec.num_envs, bool)
        waiting = None if pool.is_waiting is None else make_waiting_rows(state, self._step_result)
        statistics = make_empty_statistics(run_spec)
        self._device = DeviceState(agent, _Carry(state, statistics, None, waiting))

    @property
    def state(self) -> RunnerState:
        return self._device.state.runner

    def get_checkpoint_arrays(self) -> dict[str, np.ndarray]:
        return serialize_runner_state(self.state)

    def run_chunk(self, chunk: Chunk, chunk_range: ChunkRange) -> Chunk:
        device, num_envs = self._device, len(self._env_indices)
        start_step, start_vector_step, step_count, is_last = chunk_range
        device.state = device.state._replace(chunk=jax.device_put(chunk))
        # Not in `__init__`, because a finished run may be resumed only to be evaluated.
        # An off-policy agent's `observe` scatters into its replay buffer.
        is_step_small = (
            self._updates_after_observe and not self._agent.run_spec.has_image_observations
        )
        device.compile_functions(
            {_update: (), _observe_and_act: self._make_flush_inputs()},
            single_kernel_fn=_observe_and_act if is_step_small else None,
            optimized_fn=_update,
        )
        is_due = False
        for vector_step, offset in enumerate(range(0, step_count, num_envs), start_vector_step):
            step = start_step + offset + 1
            try:
                inputs = self._reset_done_envs(step)
            except BaseException:
                self._save_partial_result(offset)
                raise
            stages, self._pending_stages = self._pending_stages | _ACT, _NO_STAGES
            actions = device.apply(_observe_and_act, stages, self._step_result, *inputs)
            is_due = is_update_due(self._agent, vector_step)
            if is_due and not self._updates_after_observe:
                device.apply(_update)  # Runs on another core while the environments step.
            try:
                self._step_envs(np.asarray(actions)[: step_count - offset], step)
            except BaseException:
                self._save_partial_result(offset)
                raise
            if is_due and self._updates_after_observe:
                self._flush_step_result()
                device.apply(_update)
        self._flush_step_result()
        if is_last and not (is_due and self._updates_after_observe):
            device.apply(_update)
        return self._fetch_chunk()

    def _fetch_chunk(self) -> Chunk:
        return jax.tree.map(np.array, self._device.state.chunk)

    def _save_partial_result(self, completed_step_count: int) -> None:
        self._flush_step_result()
        self.partial_result = self._fetch_chunk(), completed_step_count

    def _flush_step_result(self) -> None:
        """Run the pending stages without acting."""
        if self._pending_stages.any():
            self._device.apply(_observe_and_act, *self._make_flush_inputs())
            self._pending_stages = _NO_STAGES

    def _make_flush_inputs(self) -> tuple:
        """The last four inputs are placeholders, because the act stage is disabled."""
        result = self._step_result
        placeholders = result.next_observation, result.next_mask, self._is_done
        return self._pending_stages, result, *placeholders, self._pool.is_waiting

    def _reset_done_envs(self, step: int) -> tuple[Any, ...]:
        """Return the observations, masks, `is_first` and `is_waiting` of all environments."""
        observations, masks = self._step_result.next_observation, self._step_result.next_mask
        indices = self._env_indices[self._is_done]
        if len(indices):
            observations, masks = observations.copy(), masks.copy()
        while len(indices):
            seeds = self._draw_seeds(indices)
            observations[indices], masks[indices], errors = self._pool.reset(indices, seeds, step)
            if not errors:
                break
            indices = indices[self._drop_episodes(errors)]
        return observations, masks, self._is_done, self._pool.is_waiting

    def _draw_seeds(self, indices: np.ndarray) -> list[int | None]:
        """Without groups, an environment is seeded once and then continues its random stream."""
        if self._group_size > 1:
            group_seeds = self._group_rng.integers(2**31, size=len(self._env_indices))
            return group_seeds[indices // self._group_size].tolist()
        seeds, self._initial_seeds = self._initial_seeds or [None] * len(indices), []
        return seeds

    def _step_envs(self, actions: np.ndarray, step: int) -> None:
        """Step the first `len(actions)` environments, and mark the result as pending."""
        idle_count = len(self._env_indices) - len(actions)
        columns: Any
        *columns, errors = self._pool.step(self._env_indices[: len(actions)], actions, step)
        if idle_count:
            columns = [
                np.pad(column, [(0, idle_count)] + [(0, 0)] * (column.ndim - 1))
                for column in columns
            ]
        self._step_result = StepResult(*columns)
        self._is_done = self._step_result.terminated | self._step_result.truncated
        invalid_indices = self._drop_episodes(errors) if errors else []
        if errors:
            if self._pool.is_waiting is not None:  # They have no transition to duplicate.
                invalid_indices += np.flatnonzero(self._pool.is_waiting).tolist()
            self._remove_transitions(invalid_indices)
        is_observed = not idle_count and len(invalid_indices) < len(actions)
        self._pending_stages = _OBSERVE_AND_RECORD if is_observed else _RECORD

    def _drop_episodes(self, errors: dict[int, SteelyardError]) -> list[int]:
        """Report each error to `drop_episode`, and return the sorted keys of `errors`."""
        indices, chunk = sorted(errors), self._fetch_chunk()
        for index in indices:
            self._drop_episode(errors[index], chunk)
        return indices

    def _remove_transitions(self, invalid_indices: list[int]) -> None:
        inputs = self._step_result, ~np.isin(self._env_indices, invalid_indices)
        self._device.compile_functions({_replace_rows: inputs})
        self._step_result = jax.tree.map(np.array, self._device.apply(_replace_rows, *inputs))
        self._is_done[invalid_indices] = True


def _observe_and_act(
    agent: Agent,
    carry: _Carry,
    stages: Array,
    step_result: StepResult,
    observation: Array,
    mask: Array,
    is_first: Array,
    is_waiting: Array | None,
) -> tuple[_Carry, Array]:
    """End one vector step and start the next. Return the new actions."""

    def record_step(operands: tuple[EpisodeStatistics, Chunk]) -> tuple[EpisodeStatistics, Chunk]:
        is_done = step_result.terminated | step_result.truncated
        return record_rewards(*operands, step_result.reward, is_done, agent.run_spec.gamma)

    def start_step(carry: _Carry) -> _Carry:
        return_scale = agent.get_return_scale(carry.runner.agent)
        statistics, waiting = carry.statistics, carry.waiting
        if waiting is not None and is_waiting is not None:
            statistics = discard_episodes(statistics, is_waiting)  # They take no scheduled weights.
            waiting = waiting._replace(is_waiting=is_waiting)
        statistics, chunk = assign_episode_weights(statistics, carry.chunk, return_scale)
        inputs = AgentInput(observation, mask, statistics.weights, is_first)
        return _Carry(select_actions(agent, carry.runner, inputs), statistics, chunk, waiting)

    def observe_step(operands: tuple[RunnerState, Any]) -> tuple[RunnerState, Any]:
        if carry.waiting is None:
            return observe_step_result(agent, operands[0], step_result), None
        return observe_with_waiting_rows(agent, *operands, step_result)

    runner, waiting = cond_in_place(stages[0], observe_step, (carry.runner, carry.waiting))
    statistics, chunk = cond_in_place(stages[1], record_step, (carry.statistics, carry.chunk))
    carry = cond_in_place(stages[2], start_step, _Carry(runner, statistics, chunk, waiting))
    return carry, carry.runner.action


def _replace_rows(
    _agent: Agent, carry: _Carry, step_result: StepResult, is_valid: Array
) -> tuple[_Carry, StepResult]:
    runner, statistics = carry.runner, carry.statistics
    inputs, action, extras, step_result, statistics = replace_invalid_rows(
        (runner.inputs, runner.action, runner.extras, step_result, statistics), is_valid
    )
    runner = runner._replace(inputs=inputs, action=action, extras=extras)
    return carry._replace(runner=runner, statistics=statistics), step_result


def _update(agent: Agent, carry: _Carry) -> tuple[_Carry, None]:
    runner, metrics = update_agent(agent, carry.runner)
    chunk = carry.chunk._replace(metric_sums=carry.chunk.metric_sums.add_update(metrics))
    return carry._replace(runner=runner, chunk=chunk), None
