"""The data of a chunk: the vector steps that a runner takes between two returns to `Trainer`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.specs import RunSpec
from steelyard.training.episode_statistics import (
    EpisodeStatistics,
    accumulate_rewards,
    make_empty_statistics,
)
from steelyard.training.metric_sums import MetricSums
from steelyard.training.weight_table import WeightTable, look_up_weights


class Chunk(NamedTuple):
    """A chunk's scheduled weights, and its outputs so far. It is not part of a checkpoint.

    Its counters start at 0 and the run's totals are Python integers, so none can overflow.
    """

    weight_table: WeightTable
    vector_step: Any
    started_episode_count: Any
    completed_episodes: EpisodeStatistics
    """Indexed by vector step and environment, with a length of 0 where no episode ended."""
    metric_sums: MetricSums


class ChunkRange(NamedTuple):
    """The position of a chunk in its run."""

    start_step: int
    start_vector_step: int
    step_count: int
    is_last: bool
    """Whether the chunk exhausts the step budget, and therefore ends with an update."""


def make_chunk(
    run_spec: RunSpec, capacity: int, weight_table: WeightTable, metric_sums: MetricSums
) -> Chunk:
    """`capacity` is the maximum number of vector steps."""
    completed_episodes = make_empty_statistics(run_spec, capacity)
    return Chunk(weight_table, np.int32(0), np.int32(0), completed_episodes, metric_sums)


def assign_episode_weights(
    statistics: EpisodeStatistics, chunk: Chunk, return_scale: Array
) -> tuple[EpisodeStatistics, Chunk]:
    """Give the scheduled weights to each episode that starts in this vector step."""
    is_starting = statistics.length == 0
    num_envs = len(is_starting)
    scheduled_weights = look_up_weights(
        chunk.weight_table,
        step_indices=chunk.vector_step * num_envs + jnp.arange(num_envs),
        episode_indices=chunk.started_episode_count + jnp.cumsum(is_starting) - 1,
        return_scale=return_scale,
    )
    weights = jnp.where(is_starting[:, None], scheduled_weights, statistics.weights)
    return statistics._replace(weights=weights), chunk._replace(
        started_episode_count=chunk.started_episode_count + is_starting.sum()
    )


def record_rewards(
    statistics: EpisodeStatistics, chunk: Chunk, reward: Array, is_done: Array, gamma: float
) -> tuple[EpisodeStatistics, Chunk]:
    """End a vector step: accumulate its rewards, and move completed episodes to `chunk`."""
    statistics, completed = accumulate_rewards(statistics, reward, is_done, gamma)
    completed_episodes = jax.tree.map(
        lambda column, row: column.at[chunk.vector_step].set(row),
        chunk.completed_episodes,
        completed,
    )
    return statistics, chunk._replace(
        vector_step=chunk.vector_step + 1, completed_episodes=completed_episodes
    )
