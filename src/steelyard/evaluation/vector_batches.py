"""Evaluation on a `VectorEnv` whose rows cannot be reset one by one with their own seeds.

Episodes run in batches. A batch is one `reset` of all rows, and each of its episodes runs to its
end, so none is selected for being short. A seed index determines a batch seed and a row, which
gives common random numbers wherever a row's noise does not depend on the other rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from steelyard.envs.batched.row_env import RowEnv
from steelyard.envs.pool import EnvPool
from steelyard.envs.vector.sync_env import ResetBatch, RowErrors, StepBatch
from steelyard.evaluation.actors import Actor
from steelyard.evaluation.rollouts import RolloutResult, run_gymnasium_rollouts
from steelyard.pareto.episodes import EpisodeBatch

MAX_PAIRING_COST = 8
"""The factor by which common random numbers may multiply a policy's number of batches."""


def run_batches(
    pool: EnvPool,
    row_env: RowEnv,
    actor: Actor,
    inputs: np.ndarray,
    seeds: np.ndarray,
    *options: Any,
) -> RolloutResult:
    """`run_gymnasium_rollouts`, for `seeds` from `assign_seeds`."""
    batch_pool: Any = _BatchPool(pool, row_env)
    groups = _split_batches(seeds, pool.num_envs)
    batches = []
    errors: RowErrors = {}
    for group in groups:
        batch, batch_errors = run_gymnasium_rollouts(
            batch_pool, actor, inputs[group], seeds[group], *options
        )
        batches.append(batch)
        errors |= {int(group[index]): error for index, error in batch_errors.items()}
    return EpisodeBatch.concatenate(batches).select(np.argsort(np.concatenate(groups))), errors


class _BatchPool:
    """Has the interface of an `EnvPool`. One `reset` starts all the episodes of a batch."""

    def __init__(self, pool: EnvPool, row_env: RowEnv) -> None:
        self.spaces, self.num_envs = pool.spaces, pool.num_envs
        self._pool, self._row_env = pool, row_env
        self._rows = np.zeros(0, int)

    def reset(self, indices: Any, seeds: Any) -> ResetBatch:
        batch_seeds, rows = np.divmod(seeds, self.num_envs)
        self._rows = rows
        observations, masks, errors = self._pool.reset(
            np.arange(self.num_envs), self._row_env.make_row_seeds(int(batch_seeds[0]))
        )
        errors = {index: errors[row] for index, row in enumerate(rows.tolist()) if row in errors}
        return observations[rows], masks[rows], errors

    def step(self, indices: Any, actions: Any, step: int) -> StepBatch:
        return self._pool.step(self._rows[indices], actions, step)


def assign_seeds(
    indices: np.ndarray,
    to_seeds: Callable[[np.ndarray], np.ndarray],
    num_envs: int,
    shares_noise: bool,
    can_unpair: bool,
) -> np.ndarray:
    """A seed of `RowEnv` for each index. Different indices get independent episodes.

    Consecutive indices share a batch, and a repeated index repeats its row in another batch.
    Alternatively each index has its own batch, in which its repeats take different rows: if the
    rows of a batch are dependent, or if `can_unpair` and that needs far fewer batches.
    """
    by_index = _encode_seeds(to_seeds(indices), _count_earlier_repeats(indices), num_envs)
    if shares_noise:
        return by_index
    # Negative, so that these batch seeds differ from those above.
    by_block = _encode_seeds(to_seeds(-1 - indices // num_envs), indices, num_envs)
    index_count, block_count = (len(_split_batches(x, num_envs)) for x in (by_index, by_block))
    return by_index if can_unpair and block_count > MAX_PAIRING_COST * index_count else by_block


def _split_batches(seeds: np.ndarray, num_envs: int) -> list[np.ndarray]:
    """The indices into `seeds` of each batch, which has one batch seed and no row twice."""
    return _group_equal_values(seeds // num_envs * len(seeds) + _count_earlier_repeats(seeds))


def _encode_seeds(batch_seeds: np.ndarray, offsets: np.ndarray, num_envs: int) -> np.ndarray:
    """Rows are shuffled, since each may be a fixed scenario, such as one recorded day."""
    seeds = batch_seeds.astype(np.int64) * num_envs
    for group in _group_equal_values(batch_seeds):
        rows = np.random.default_rng(batch_seeds[group[0]]).permutation(num_envs)
        seeds[group] += rows[offsets[group] % num_envs]
    return seeds


def _count_earlier_repeats(values: np.ndarray) -> np.ndarray:
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), np.int64)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts


def _group_equal_values(values: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)
