"""A weight schedule, evaluated on the host in advance so that compiled code can index it."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.preferences.schedules import Schedule
from steelyard.preferences.weights import to_user_units
from steelyard.specs import RunSpec
from steelyard.training.chunk_length import MIN_LARGE_NUM_ENVS

CYCLE_LENGTH = 65_521
"""A prime, so that episodes of a fixed length reach every row of a cyclic table."""


class WeightTable(NamedTuple):
    """The schedule's weights for one chunk. Its flags are arrays, to avoid recompiling."""

    weights: Any
    first_row: Any
    """The row at which the chunk starts. The row after the last is row 0."""
    steps_per_row: Any
    is_scaled: Any
    """Whether `weights` apply to returns divided by the agent's return scale."""
    is_indexed_by_episode: Any
    """If true, each episode that starts in the chunk has one row."""


@dataclass(frozen=True)
class WeightTableBuilder:
    schedule: Schedule
    run_spec: RunSpec
    capacity: int
    """The maximum number of vector steps in a chunk."""
    group_size: int
    """Random weights are equal within each group of this many environments."""

    def make_table(self, start_step: int, start_episode: int, step_count: int) -> WeightTable:
        schedule, num_envs = self.schedule, self.run_spec.num_envs
        is_indexed_by_episode = schedule.index_unit == "episode"
        steps_per_row = self.group_size if schedule.is_scaled else num_envs
        first_row = 0
        if is_indexed_by_episode:
            weights = self._evaluate_padded(start_episode + np.arange(step_count))
        elif schedule.is_scaled and num_envs >= MIN_LARGE_NUM_ENVS:
            weights, first_row = self._cyclic_weights, start_step // steps_per_row % CYCLE_LENGTH
        else:
            weights = self._evaluate_padded(start_step + np.arange(0, step_count, steps_per_row))
        return WeightTable(
            weights,
            np.int32(first_row),
            np.int32(steps_per_row),
            np.bool_(schedule.is_scaled),
            np.bool_(is_indexed_by_episode),
        )

    @functools.cached_property
    def _cyclic_weights(self) -> np.ndarray:
        """Random weights for all chunks: the host samples a row slower than a GPU takes a step."""
        return self.schedule.get_weights(np.arange(CYCLE_LENGTH))

    def _evaluate_padded(self, indices: np.ndarray) -> np.ndarray:
        shape = self.capacity * self.run_spec.num_envs, self.run_spec.objective_count
        weights = np.ones(shape, np.float32)
        weights[: len(indices)] = self.schedule.get_weights(indices)
        return weights


def look_up_weights(
    table: WeightTable, step_indices: Array, episode_indices: Array, return_scale: Array
) -> Array:
    """Return weights in the user's units. Both indices count from the start of the chunk."""
    step_rows = (table.first_row + step_indices // table.steps_per_row) % len(table.weights)
    weights = table.weights[jnp.where(table.is_indexed_by_episode, episode_indices, step_rows)]
    return jnp.where(table.is_scaled, to_user_units(weights, return_scale), weights)
