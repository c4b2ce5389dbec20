"""An array of time steps, in which each episode is a singly linked list."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from steelyard.replay.sum_tree import SumTree


class StoredTimeStep(NamedTuple):
    """An action and its reward, with the frame and action mask that followed it.

    An episode starts with time steps in which only `frame` and `mask` are meaningful. Each frame
    is therefore stored once, although it ends one transition and starts the next.
    """

    action: Array
    reward: Array
    weights: Array
    terminated: Array
    frame: Array
    mask: Array


class TimeStepStorage(NamedTuple):
    """Every array has one slot for each time step along its leading axis."""

    time_steps: StoredTimeStep
    next_index: Array
    """The index of the episode's next time step, or the slot's own index if there is none."""
    priorities: SumTree
    """The priority of the sequence that starts at each slot; 0 if no transition starts there."""

    @classmethod
    def create_empty(cls, size: int, example: StoredTimeStep) -> TimeStepStorage:
        time_steps = jax.tree.map(lambda leaf: jnp.zeros((size, *leaf.shape), leaf.dtype), example)
        return cls(time_steps, jnp.arange(size, dtype=jnp.int32), SumTree.zeros(size))

    def follow_links(self, start_indices: Array, length: int) -> Array:
        """Return `length` indices from each start. An episode's last index repeats as padding."""
        indices = [start_indices]
        for _ in range(length - 1):
            indices.append(self.next_index[indices[-1]])
        return jnp.stack(indices, -1)

    def read_time_steps(self, indices: Array) -> StoredTimeStep:
        return jax.tree.map(lambda stored: stored[indices], self.time_steps)

    def write_time_steps(self, indices: Array, time_steps: StoredTimeStep) -> TimeStepStorage:
        """Out-of-bounds `indices` are skipped."""

        def write_field(stored: Array, values: Array) -> Array:
            return stored.at[indices].set(values, mode="drop")

        return self._replace(time_steps=jax.tree.map(write_field, self.time_steps, time_steps))
