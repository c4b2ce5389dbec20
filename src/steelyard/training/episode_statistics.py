"""The length, weights and sums of rewards of each environment's current episode."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.specs import RunSpec

_MIN_LENGTH_LIMIT = 1000
_MAX_LENGTH_LIMIT = 100_000


class Episodes(NamedTuple):
    """Completed episodes, in the order in which they ended. Returns are discounted."""

    step: np.ndarray
    length: np.ndarray
    weights: np.ndarray
    returns: np.ndarray
    totals: np.ndarray
    """Undiscounted sums of rewards, in which more is better."""


class EpisodeStatistics(NamedTuple):
    """One row for each environment. A length of 0 marks an episode that has no weights yet."""

    length: Array
    weights: Array
    returns: Array
    totals: Array


def compute_length_limit(gamma: float) -> int:
    """Return the steps after which an unfinished episode is logged and gets new weights.

    That is ten effective horizons, clipped to a fixed range.
    """
    return max(_MIN_LENGTH_LIMIT, round(10 / max(1 - gamma, 10 / _MAX_LENGTH_LIMIT)))


def make_empty_statistics(run_spec: RunSpec, *leading_shape: int) -> EpisodeStatistics:
    shape = (*leading_shape, run_spec.num_envs)
    vector_shape = (*shape, run_spec.objective_count)
    columns = (shape, np.int32), *[(vector_shape, np.float32)] * 3
    return EpisodeStatistics._make(np.zeros(*column) for column in columns)


def discard_episodes(statistics: EpisodeStatistics, is_discarded: Array) -> EpisodeStatistics:
    """Make the next `accumulate_rewards` end these episodes with length 0, which is not logged."""
    return statistics._replace(length=jnp.where(is_discarded, -1, statistics.length))


def accumulate_rewards(
    statistics: EpisodeStatistics, reward: Array, is_done: Array, gamma: float
) -> tuple[EpisodeStatistics, EpisodeStatistics]:
    """Add one vector step's rewards. Return the ongoing episodes and the completed ones.

    The second has a length of 0 for each environment that completed no episode.
    """
    weights = statistics.weights
    returns = statistics.returns + jnp.power(float(gamma), statistics.length)[:, None] * reward
    totals = statistics.totals + reward
    length = statistics.length + 1
    is_complete = is_done | (length == 0) | (length >= compute_length_limit(gamma))
    ongoing = EpisodeStatistics(
        jnp.where(is_complete, 0, length),
        weights,
        jnp.where(is_complete[:, None], 0, returns),
        jnp.where(is_complete[:, None], 0, totals),
    )
    return ongoing, EpisodeStatistics(jnp.where(is_complete, length, 0), weights, returns, totals)


def collect_episodes(completed: EpisodeStatistics, start_step: int, step_count: int) -> Episodes:
    """Return the episodes that ended in the `step_count` steps after `start_step`.

    `completed` has the leading axes (vector step, environment).
    """
    length, *vectors = (np.asarray(column).reshape(-1, *column.shape[2:]) for column in completed)
    indices = np.flatnonzero(length[:step_count])
    return Episodes(start_step + indices + 1, length[indices], *(x[indices] for x in vectors))
