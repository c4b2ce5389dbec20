"""One episode for each pair of input and seed, on a Gymnasium or a compiled environment."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete
from jax import Array

from steelyard.envs.compiled import CompiledEnv
from steelyard.envs.pool import EnvPool
from steelyard.errors import SteelyardError
from steelyard.evaluation.actors import Actor, OpenLoop, make_action_source
from steelyard.evaluation.compiled_instance import derive_step_key, start_episode
from steelyard.evaluation.controller_pool import ControllerPool
from steelyard.jax_utils.compilation import lazy_jit
from steelyard.jax_utils.control_flow import cond_in_place
from steelyard.pareto.episodes import EpisodeBatch
from steelyard.policy.controller import Controller
from steelyard.policy.policy import Policy
from steelyard.training.jax_runner import select_rows, to_env_actions
from steelyard.training.runner_state import make_empty_input

_COMPILED_NUM_ENVS = 32
_COMPILED_BLOCK_SIZE = 2048
_RANDOM_ACTION_STREAM = 2**31 - 1
"""Folded into a step's key. An environment that splits that key uses the lowest values."""

RolloutResult = tuple[EpisodeBatch, dict[int, SteelyardError]]
"""The episodes, and by index the error of each that stopped at a non-finite value."""


def run_gymnasium_rollouts(
    pool: EnvPool | ControllerPool,
    actor: Actor,
    inputs: np.ndarray,
    seeds: np.ndarray,
    gamma: float,
    max_steps: int,
    count_steps: Callable[[int], None],
) -> RolloutResult:
    """Episodes start in the order given, each on the first idle instance.

    `count_steps` is called before each vector step, so that an exception loses no count.
    """
    spaces = pool.spaces
    select_actions = make_action_source(actor, inputs, seeds, spaces)
    returns, totals = np.zeros((2, len(seeds), len(spaces.objectives)))
    lengths, digests = np.zeros((2, len(seeds)), np.int64)
    has_ended, is_terminated = np.zeros((2, len(seeds)), bool)
    errors: dict[int, SteelyardError] = {}

    observations, masks, *_ = make_empty_input(
        spaces.make_run_spec(gamma=gamma, num_envs=pool.num_envs)
    )
    memory_size = actor.controller.memory_size if isinstance(actor, Policy) else 0
    memory = np.zeros((pool.num_envs, memory_size), np.float32)
    episode_indices = np.zeros(pool.num_envs, np.int64)
    is_running = np.zeros(pool.num_envs, bool)

    def stop_invalid(env_indices: Any, row_errors: dict[int, SteelyardError]) -> None:
        for row, error in row_errors.items():
            errors[int(episode_indices[env_indices[row]])] = error
            is_running[env_indices[row]] = False

    started_count, step = 0, 1
    while started_count < len(seeds) or is_running.any():
        idle = np.flatnonzero(~is_running)[: len(seeds) - started_count]
        if len(idle):
            episode_indices[idle] = episodes = started_count + np.arange(len(idle))
            started_count += len(idle)
            observations[idle], masks[idle], row_errors = pool.reset(idle, seeds[episodes].tolist())
            digests[episodes] = [zlib.crc32(observations[index]) for index in idle]
            memory[idle], is_running[idle] = 0, True
            stop_invalid(idle, row_errors)
        running = np.flatnonzero(is_running)
        if not len(running):
            continue
        outputs = select_actions(memory, observations, masks, episode_indices, running)
        memory, actions = (np.array(output) for output in outputs)
        count_steps(len(running))
        observations[running], rewards, terminated, truncated, masks[running], row_errors = (
            pool.step(running, actions[running], step)
        )
        step += len(running)
        episodes = episode_indices[running]
        returns[episodes] += gamma ** lengths[episodes, None] * rewards
        totals[episodes] += rewards
        lengths[episodes] += 1
        is_terminated[episodes] = terminated
        has_ended[episodes] = ended = terminated | truncated
        is_running[running] = ~ended & (lengths[episodes] < max_steps)
        stop_invalid(running, row_errors)

    sums = np.column_stack([returns, totals, lengths])
    digests = digests << 31 ^ [zlib.crc32(row) for row in sums]
    return EpisodeBatch(returns, totals, lengths, ~has_ended, digests, is_terminated), errors


def run_compiled_rollouts(
    env: CompiledEnv,
    policy: Policy,
    open_loop: OpenLoop | None,
    inputs: np.ndarray,
    seeds: np.ndarray,
    gamma: float,
    max_steps: int,
) -> RolloutResult:
    """`open_loop`, if given, acts in place of `policy`.

    Episodes run in blocks of one size, so that all counts and actors share one compilation.
    """
    weights = np.ones((len(seeds), len(policy.objectives)), np.float32)
    actions = np.zeros((len(seeds), policy.spaces.action_size or 1), np.float32)
    if open_loop is None:
        weights = inputs
    elif open_loop is OpenLoop.CONSTANT:
        actions[:] = inputs.reshape(actions.shape)
    blocks = []
    for start in range(0, len(seeds), _COMPILED_BLOCK_SIZE):
        rows = np.arange(start, start + _COMPILED_BLOCK_SIZE).clip(max=len(seeds) - 1)
        count = min(len(seeds) - start, _COMPILED_BLOCK_SIZE)
        actor = (policy.controller, int(open_loop or 0), weights[rows], actions[rows])
        outputs = _run_block(env, *actor, seeds[rows], count, float(gamma), max_steps)
        blocks.append([np.asarray(x)[:count] for x in outputs])
    result = _Accumulator._make(np.concatenate(parts) for parts in zip(*blocks, strict=True))

    errors = {}
    is_finite = np.isfinite(result.sums).all(axis=1)
    for index in np.flatnonzero(~(is_finite.all(axis=1) & result.has_finite_observations)):
        subject = "An observation"
        if not is_finite[index].all():
            subject = f"The reward for {policy.objectives[is_finite[index].argmin()]!r}"
        errors[int(index)] = SteelyardError(
            f"{subject} is NaN or infinite at step {result.length[index]} of an evaluation "
            "episode. Make the environment return finite numbers."
        )
    returns, totals = (result.sums.astype(np.float64) - result.compensation).swapaxes(0, 1)
    lengths = result.length.astype(np.int64)
    # The seed determines a compiled episode, so there are no repeats to identify.
    digests = seeds.astype(np.int64)
    batch = EpisodeBatch(returns, totals, lengths, ~result.has_ended, digests, result.is_terminated)
    return batch, errors


class _Accumulator(NamedTuple):
    sums: Any
    """The discounted and the undiscounted sum of rewards, (2, m)."""
    compensation: Any
    """Kahan summation: float32 alone loses small rewards in a long episode."""
    length: Any
    has_ended: Any
    is_terminated: Any
    has_finite_observations: Any


class _EpisodeState(NamedTuple):
    key: Array
    env_state: Any
    observation: Array
    memory: Array
    accumulator: _Accumulator


@lazy_jit(static_argnums=0)
def _run_block(
    env: CompiledEnv,
    controller: Controller,
    branch: Array,
    weights: Array,
    constant_actions: Array,
    seeds: Array,
    count: Array,
    gamma: Array,
    max_steps: Array,
) -> _Accumulator:
    """The first `count` episodes. An environment that finishes one starts the next.

    `branch` is 0 for `controller`, or else a value of `OpenLoop`.
    """
    zeros = jnp.zeros((2, weights.shape[1]))
    empty = _Accumulator(zeros, zeros, jnp.int32(0), *map(jnp.bool, (False, False, True)))

    def reset_episode(index: Array) -> _EpisodeState:
        memory = jnp.zeros(controller.memory_size)
        return _EpisodeState(*start_episode(env, seeds[index]), memory, empty)

    def select_action(episode: _EpisodeState, index: Array, key: Array) -> tuple[Array, Array]:
        space: Any = env.action_space
        is_discrete = isinstance(space, Discrete)
        shape, dtype = ((), jnp.int32) if is_discrete else (constant_actions.shape[1:], jnp.float32)

        def apply_controller() -> tuple[Array, Array]:
            inputs = episode.observation, weights[index], jnp.zeros(0, bool)
            memory, action = controller(episode.memory, *inputs)
            return memory, action.astype(dtype)

        def get_constant() -> tuple[Array, Array]:
            return episode.memory, constant_actions[index].reshape(shape).astype(dtype)

        def sample_action() -> tuple[Array, Array]:
            sample = jax.random.uniform(jax.random.fold_in(key, _RANDOM_ACTION_STREAM), shape)
            action = sample * space.n if is_discrete else 2 * sample - 1
            return episode.memory, action.astype(dtype)

        return jax.lax.switch(branch, [apply_controller, get_constant, sample_action])

    def step_episode(episode: _EpisodeState, index: Array) -> tuple[_EpisodeState, Array]:
        key, env_state, observation, _, previous = episode
        step_key = derive_step_key(key, previous.length)
        memory, action = select_action(episode, index, step_key)
        outcome = env.step(env_state, to_env_actions(env, action), step_key)
        terms = jnp.stack([gamma**previous.length * outcome.reward, outcome.reward])
        terms -= previous.compensation
        sums, length = previous.sums + terms, previous.length + 1
        accumulator = _Accumulator(
            sums,
            compensation=(sums - previous.sums) - terms,
            length=length,
            has_ended=outcome.terminated | (length >= env.time_limit),
            is_terminated=outcome.terminated,
            has_finite_observations=jnp.isfinite(observation).all()
            & jnp.isfinite(outcome.observation).all(),
        )
        is_valid = accumulator.has_finite_observations & jnp.isfinite(sums).all()
        is_done = accumulator.has_ended | (length >= max_steps) | ~is_valid
        return _EpisodeState(key, outcome.state, outcome.observation, memory, accumulator), is_done

    def step_envs(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        episodes, indices, needs_reset, results = carry
        episodes = cond_in_place(
            needs_reset.any(),
            lambda old: select_rows(needs_reset, jax.vmap(reset_episode)(indices), old),
            episodes,
        )
        episodes, is_done = jax.vmap(step_episode)(episodes, indices)
        results = jax.tree.map(
            lambda column, latest: column.at[indices].set(latest, mode="drop"),
            results,
            episodes.accumulator,
        )
        is_done &= indices < count
        indices = jnp.where(is_done, indices.max() + jnp.cumsum(is_done), indices)
        return episodes, indices, is_done, results

    def stack_zeros(row_count: int, like: Any) -> Any:
        return jax.tree.map(lambda leaf: jnp.zeros((row_count, *leaf.shape), leaf.dtype), like)

    indices = jnp.arange(_COMPILED_NUM_ENVS)
    episodes = stack_zeros(_COMPILED_NUM_ENVS, jax.eval_shape(reset_episode, indices[0]))
    carry = (episodes, indices, indices >= 0, stack_zeros(len(weights), empty))
    return jax.lax.while_loop(lambda carry: (carry[1] < count).any(), step_envs, carry)[3]
