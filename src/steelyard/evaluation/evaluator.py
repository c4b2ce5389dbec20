"""The evaluator behind fronts, `pick` and learning curves."""

import functools
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool
from steelyard.errors import SteelyardError
from steelyard.evaluation.actors import Actor, OpenLoop, UserController
from steelyard.evaluation.budget import BudgetExhaustedError
from steelyard.evaluation.controller_pool import open_controller_pool
from steelyard.evaluation.episode_limit import DEFAULT_PROBE_STEPS, MIN_LIMIT, EpisodeLimit
from steelyard.evaluation.rollouts import (
    RolloutResult,
    run_compiled_rollouts,
    run_gymnasium_rollouts,
)
from steelyard.evaluation.vector_batches import assign_seeds, run_batches
from steelyard.pareto.episodes import EpisodeBatch, Seeding
from steelyard.policy.policy import Policy
from steelyard.policy.validation import make_unexpected_mask_error
from steelyard.training.invalid_episodes import InvalidEpisodeCounter
from steelyard.training.seeds import Stream, generate_env_seeds

_MAX_NUM_ENVS = 65_536
_MAX_PLANNED_STEPS = 500_000
_SEED_MODULUS = 2**31
_SEED_STRIDE = 1_327_217_885
"""Odd, so that indices below 2**31 map to distinct seeds; the modulus over the golden ratio."""
_REPLACEMENT_OFFSET = 100_000_007
"""Added to the seed index of an invalid episode; above any index that callers use."""
_MIN_ENDLESS_EPISODES = 16
"""Endless episodes are truncated early enough for `max_steps` to hold this many."""
_PROBED_ROW_COUNT = 5
_MIN_EPISODES_TO_CHECK_SEEDING = 12
"""The check repeats up to three episodes."""


class _Requests(NamedTuple):
    """One input and one seed index for each episode to run."""

    actor: Actor
    inputs: np.ndarray
    """A policy's weights, or a constant's actions."""
    indices: np.ndarray

    def select(self, rows: np.ndarray | slice, index_offset: int = 0) -> _Requests:
        return _Requests(self.actor, self.inputs[rows], self.indices[rows] + index_offset)


class Evaluator:
    """An `EpisodeSampler` for a policy. Entering opens the instances, and leaving closes them.

    At most `num_envs` instances are open; by default as many as the policy was trained with.
    `probe_steps` bounds an episode where the environment declares no time limit. `horizon`
    replaces that probe with its earlier result, `Front.horizon`. `controller` acts in place of
    `policy`, which then only describes the task.

    `steps` never exceeds `max_steps`. The private methods that run requests therefore return the
    longest prefix of them that fits.
    """

    def __init__(
        self,
        policy: Policy,
        env_factory: EnvFactory,
        seed: int,
        *,
        stream: Stream = Stream.EVALUATION,
        gamma: float | None = None,
        num_envs: int | None = None,
        workers: int | None = 0,
        probe_steps: int | None = None,
        max_steps: int | None = None,
        horizon: int | None = None,
        controller: UserController | None = None,
    ) -> None:
        if num_envs is not None and not (
            isinstance(num_envs, Integral) and 1 <= num_envs <= _MAX_NUM_ENVS
        ):
            raise SteelyardError(
                f"copies must be an integer from 1 to {_MAX_NUM_ENVS:,}, not {num_envs!r}."
            )
        self.policy, self.env_factory = policy, env_factory
        self.gamma = policy.gamma if gamma is None else gamma
        self.controller = controller
        self.steps, self.max_steps = 0, max_steps
        self.probe_step_count = 0
        """The part of `steps` that went to finding out that some episodes never end."""
        self.seeding: Seeding = "seeded"
        self.invalid_episodes = InvalidEpisodeCounter()
        self._num_envs, self._workers = num_envs or policy.run_spec.num_envs, workers
        self._requested_num_envs = num_envs
        self._probe_steps = probe_steps or max(
            DEFAULT_PROBE_STEPS, (policy.run_spec.steps or 0) // 10
        )
        self._horizon, self._reserved_steps = horizon, 0
        self._first_seed = int(generate_env_seeds(1, seed, stream)[0])
        self._valid_indices: set[int] = set()
        self._invalid_indices: set[int] = set()
        self._reference: tuple[_Requests, int, int] | None = None
        """The first valid episode, with its length and digest."""
        self._pool: EnvPool | None = None
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            resources.callback(self._close_instances)
            require_compatible(self.policy, self.env_factory)
            self.env_factory.check_vector_num_envs(self._requested_num_envs)
            _ = self.limit  # Reads an instance, which must not be opened beside the workers'.
            # A compiled environment has no masks, and a masked policy needs those that allow all.
            self._compiled = (
                None
                if self.policy.spaces.has_action_masks
                else self.env_factory.get_compiled_env(self.policy.spaces)
            )
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @property
    def dropped_count(self) -> int:
        return self.invalid_episodes.count

    @functools.cached_property
    def limit(self) -> EpisodeLimit:
        if self._horizon:
            return EpisodeLimit(self.gamma, self._horizon, 0, has_endless_episodes=True)
        return EpisodeLimit(self.gamma, self.env_factory.time_limit, self._probe_steps)

    @property
    def remaining_steps(self) -> float:
        """The steps left under `max_steps`, without the reserved ones; infinite for no limit."""
        if self.max_steps is None:
            return math.inf
        return max(self.max_steps - self._reserved_steps - self.steps, 0)

    @contextmanager
    def reserve_steps(self, steps: float) -> Iterator[None]:
        """Withholds `steps` of `max_steps` from the enclosed code, for a later stage."""
        reserved_steps = 0 if self.max_steps is None else math.ceil(steps)
        self._reserved_steps += reserved_steps
        try:
            yield
        finally:
            self._reserved_steps -= reserved_steps

    def run_episodes(
        self, weights: np.ndarray, seed_indices: np.ndarray, policy: Policy | None = None
    ) -> EpisodeBatch:
        """`policy` may be another one with the same spaces, to compare them on common seeds.

        Raises `BudgetExhaustedError` at `max_steps`.
        """
        shape = (np.shape(seed_indices)[-1], len(weights))
        # Episode-major, so that in a sequential environment all rows cover the same period.
        indices = np.broadcast_to(np.atleast_2d(seed_indices).T, shape).ravel()
        tiled_weights = np.tile(weights.astype(np.float32), (shape[0], 1))
        actor = policy or self.controller or self.policy
        batch = self._run_whole_episodes(_Requests(actor, tiled_weights, indices))
        if len(batch.lengths) < len(indices):
            raise BudgetExhaustedError(
                f"The evaluation budget of {self.max_steps:,} steps ran out after "
                f"{len(batch.lengths):,} of {len(indices):,} episodes. Raise it to at least "
                f"{self._estimate_required_steps(len(indices) - len(batch.lengths)):,}.",
                batch,
            )
        return arrange_in_rows(batch, len(weights))

    def run_baseline_episodes(
        self, actor: Actor, inputs: np.ndarray, indices: np.ndarray, max_length: int | None = None
    ) -> EpisodeBatch:
        """One episode for each of the leading `inputs` and seed `indices` that fit `max_steps`.

        Unlike the policy's episodes, these do not change `limit`, and one with a non-finite value
        is not replaced: its sums are NaN.
        """
        max_steps = min(max_length or self.limit.max_steps, self.limit.max_steps)
        try:
            batch, errors = self._run_rollouts(_Requests(actor, inputs, indices), max_steps)
        except Exception:
            self._close_instances()  # The failure may have ended a worker or a simulator.
            raise
        batch.returns[list(errors)] = batch.totals[list(errors)] = np.nan
        return batch

    def check_seeding(self) -> None:
        if self._compiled is not None or self._reference is None or self.seeding != "seeded":
            return
        request, length, digest = self._reference
        if self.remaining_steps < _MIN_EPISODES_TO_CHECK_SEEDING * length:
            return

        def replay_reference(use_new_instance: bool) -> int:
            if use_new_instance:
                self._close_instances()
            return int(self._run_rollouts(request, length)[0].digests[0])

        if row_env := self.env_factory.row_env:  # The other rows may have affected the reference.
            digest = replay_reference(use_new_instance=False)
        if replay_reference(use_new_instance=False) == digest:
            if row_env and not row_env.has_independent_rows:
                self.seeding = "unseeded"  # So that a confirmation tests for dependent batches.
            return
        num_envs, self._num_envs = self._num_envs, 1
        # If new instances agree with each other, each repeats one sequence from its start, so
        # only a single instance gets far into it.
        if self.env_factory.is_replicable and replay_reference(True) == replay_reference(True):
            self.seeding = "sequential"
        else:
            self._close_instances()
            self.seeding, self._num_envs = "unseeded", num_envs

    def _estimate_required_steps(self, episode_count: int) -> int:
        """A `max_steps` that also holds `episode_count` more episodes."""
        limit = self.limit
        if not limit.is_declared and not limit.longest_episode:
            return max(2 * self.steps, 2 * MIN_LIMIT)
        used_steps = self.steps if self._valid_indices else 0
        return used_steps + episode_count * (limit.longest_episode or limit.max_steps)

    def _run_whole_episodes(self, requests: _Requests) -> EpisodeBatch:
        limit = self.limit
        if limit.is_unknown and self.remaining_steps:
            if (probe := self._probe_episode(requests.select(slice(1)))) is not None:
                rest = self._run_whole_episodes(requests.select(slice(1, None)))
                return EpisodeBatch.concatenate([probe, rest])
            self._choose_horizon(requests)
        batch = self._run_valid_episodes(requests, limit.max_steps)
        while batch.is_incomplete.any() and not limit.has_endless_episodes:
            first, others = np.split(np.flatnonzero(batch.is_incomplete), [1])
            if (probe := self._probe_episode(requests.select(first))) is None:
                break
            batch = _replace_rows(batch, first, probe)
            repeats = self._run_valid_episodes(requests.select(others), limit.max_steps)
            batch = _replace_rows(batch, others, repeats)
        return batch

    def _probe_episode(self, request: _Requests) -> EpisodeBatch | None:
        """The episode, if it ends within `probe_steps` and half of the remaining steps."""
        initial_steps, available_steps = self.steps, self.remaining_steps
        if available_steps >= 2 * MIN_LIMIT:  # A shorter probe would call most episodes endless.
            available_steps /= 2
        probe_steps = max(self.limit.probe_steps, self.limit.max_steps)
        probe = self._run_valid_episodes(request, int(min(probe_steps, available_steps)))
        if len(probe.lengths) and not probe.is_incomplete[0]:
            return probe
        self.limit.has_endless_episodes = True
        self.probe_step_count += self.steps - initial_steps
        return None

    def _choose_horizon(self, requests: _Requests) -> None:
        """After an endless first episode, tests whether other rows' episodes end."""
        initial_steps = self.steps
        max_steps = min(MIN_LIMIT, self.remaining_steps / (8 * _PROBED_ROW_COUNT))
        self._run_valid_episodes(requests.select(slice(1, 1 + _PROBED_ROW_COUNT)), int(max_steps))
        self.probe_step_count += self.steps - initial_steps
        affordable_length = max(self.remaining_steps / _MIN_ENDLESS_EPISODES, 1)
        self.limit.max_horizon = int(min(self.limit.max_horizon, affordable_length))

    def _run_valid_episodes(self, requests: _Requests, max_steps: int) -> EpisodeBatch:
        """An episode with a non-finite value is counted, and replaced by one with another seed."""
        batch, errors = self._run_rollouts(requests, max_steps)
        indices = requests.indices[: len(batch.lengths)]
        invalid = np.array(sorted(errors), int)
        valid = np.delete(np.arange(len(indices)), invalid)
        self._valid_indices.update(indices[valid].tolist())
        longest = batch.lengths[valid].max(initial=0, where=~batch.is_incomplete[valid])
        self.limit.longest_episode = max(self.limit.longest_episode, int(longest))
        if self._reference is None and len(valid):
            first = valid[:1]
            length, digest = batch.lengths[first].item(), batch.digests[first].item()
            self._reference = requests.select(first), length, digest
        if not errors:
            return batch
        for row in invalid:
            # A common seed that fails under many weights is one event.
            if (index := int(indices[row])) not in self._invalid_indices:
                self._invalid_indices.add(index)
                self.invalid_episodes.add(errors[row], len(self._valid_indices))
        replacements = requests.select(invalid, _REPLACEMENT_OFFSET)
        return _replace_rows(batch, invalid, self._run_valid_episodes(replacements, max_steps))

    def _run_rollouts(self, requests: _Requests, max_steps: int) -> RolloutResult:
        """In groups that fit even if all their episodes reach `max_steps`, and then one by one.

        Only the last episode can thus be interrupted, so short episodes are not favored.
        """
        batches = [_make_empty_batch(len(self.policy.objectives))]
        errors: dict[int, SteelyardError] = {}
        start = 0
        while start < len(requests.indices) and (length := min(max_steps, self.remaining_steps)):
            count = int(min(self.remaining_steps / length, len(requests.indices) - start))
            group = requests.select(slice(start, start + count))
            batch, group_errors = self._run_group(group, int(length))
            if length < max_steps and batch.is_incomplete[0] and not group_errors:
                break
            batches.append(batch)
            errors |= {start + row: error for row, error in group_errors.items()}
            start += count
        return EpisodeBatch.concatenate(batches), errors

    def _run_group(self, requests: _Requests, max_steps: int) -> RolloutResult:
        actor, inputs, indices = requests
        seeds, spaces = self._to_seeds(indices), self.policy.spaces
        row_env = self.env_factory.row_env
        if row_env and not row_env.has_independent_rows:
            shares_noise, is_policy = row_env.detect_shared_noise(spaces), isinstance(actor, Policy)
            seeds = assign_seeds(indices, self._to_seeds, row_env.num_envs, shares_noise, is_policy)
        arguments = (inputs, seeds, self.gamma, max_steps)
        if isinstance(actor, UserController):
            if self._workers and self._pool is not None:
                self._close_instances()  # At most `num_envs` instances may be open.
            with open_controller_pool(actor, self.env_factory, spaces, int(seeds[0])) as pool:
                return run_gymnasium_rollouts(pool, actor, *arguments, self._count_steps)
        if self._compiled is not None:
            policy, open_loop = (
                (self.policy, actor) if isinstance(actor, OpenLoop) else (actor, None)
            )
            result = run_compiled_rollouts(self._compiled, policy, open_loop, *arguments)
            self._count_steps(int(result[0].lengths.sum()))
            return result
        if self._pool is None:
            num_envs = self.env_factory.get_max_num_envs(self._num_envs)
            planned_steps = min(self.remaining_steps, _MAX_PLANNED_STEPS)
            self._pool = EnvPool(self.env_factory, spaces, num_envs, self._workers, planned_steps)
        if row_env and not row_env.has_independent_rows:
            return run_batches(self._pool, row_env, actor, *arguments, self._count_steps)
        return run_gymnasium_rollouts(self._pool, actor, *arguments, self._count_steps)

    def _to_seeds(self, indices: np.ndarray) -> np.ndarray:
        seeds = (self._first_seed + indices % _SEED_MODULUS * _SEED_STRIDE) % _SEED_MODULUS
        return seeds.astype(np.uint32)

    def _count_steps(self, count: int) -> None:
        self.steps += count

    def _close_instances(self) -> None:
        if self._pool is not None:
            self._pool.close()
            self._pool = None
        self.env_factory.close()


class StepBudget:
    """A stage's planned share of an evaluator's further steps; None for all of them.

    Probing is not charged to it. Unlike `Evaluator.max_steps`, it does not interrupt episodes.
    """

    def __init__(self, evaluator: Evaluator, steps: float | None) -> None:
        self._evaluator = evaluator
        self._end = np.inf if steps is None else self._get_charged_steps() + steps

    def count_episodes(self, mean_length: float) -> float:
        """How many more episodes of this length it allows, within `Evaluator.max_steps`."""
        steps = min(self._end - self._get_charged_steps(), self._evaluator.remaining_steps)
        return max(steps, 0) / mean_length

    def _get_charged_steps(self) -> int:
        return self._evaluator.steps - self._evaluator.probe_step_count


def require_compatible(policy: Policy, env_factory: EnvFactory) -> None:
    """Raises unless the environment has the spaces, objectives and masks of `policy`."""
    spaces = env_factory.require_spaces(policy.spaces)
    if spaces.has_action_masks and not policy.spaces.has_action_masks:
        raise make_unexpected_mask_error()


def arrange_in_rows(batch: EpisodeBatch, row_count: int) -> EpisodeBatch:
    """Episodes in the order of starting, as (rows, k). Omits an incomplete last column."""
    count = len(batch.lengths) // row_count
    return EpisodeBatch._make(
        field[: count * row_count].reshape(count, row_count, *field.shape[1:]).swapaxes(0, 1)
        for field in batch
    )


def _make_empty_batch(objective_count: int) -> EpisodeBatch:
    sums, integers, flags = np.zeros((0, objective_count)), np.zeros(0, np.int64), np.zeros(0, bool)
    return EpisodeBatch(sums, sums, integers, flags, integers, flags)


def _replace_rows(batch: EpisodeBatch, rows: np.ndarray, values: EpisodeBatch) -> EpisodeBatch:
    """Modifies `batch`, and ends it before the first of `rows` that `values` is too short for."""
    count = len(values.lengths)
    for field, new_values in zip(batch, values, strict=True):
        field[rows[:count]] = new_values
    return batch if count == len(rows) else batch.select(slice(rows[count]))
