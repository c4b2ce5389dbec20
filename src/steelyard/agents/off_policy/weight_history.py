"""A ring buffer of the weights that an agent has encountered."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

HISTORY_CAPACITY = 4096


class WeightHistory(NamedTuple):
    entries: Array
    """The latest `HISTORY_CAPACITY` weight changes, in the user's units."""
    change_count: Array
    env_weights: Array
    """Each environment's weights. A change is one of these moving to other than `latest`."""

    @classmethod
    def create_empty(cls, num_envs: int, objective_count: int) -> WeightHistory:
        entries = jnp.full((HISTORY_CAPACITY, objective_count), 1 / objective_count, jnp.float32)
        return cls(entries, jnp.int32(0), jnp.zeros((num_envs, objective_count), jnp.float32))

    @property
    def latest_index(self) -> Array:
        return (self.change_count - 1) % HISTORY_CAPACITY

    @property
    def latest(self) -> Array:
        return self.entries[self.latest_index]

    def update(self, weights: Array) -> WeightHistory:
        """Record each environment's `weights`, adding at most one entry for each vector step."""
        is_new = (weights != self.latest).any(1) | (self.change_count == 0)
        has_changed = (weights != self.env_weights).any(1) & is_new
        index = jnp.where(has_changed.any(), self.change_count % HISTORY_CAPACITY, HISTORY_CAPACITY)
        entries = self.entries.at[index].set(weights[jnp.argmax(has_changed)], mode="drop")
        count = self.change_count + has_changed.any()
        # Subtracting a whole ring keeps the count from overflowing in a run without a step budget.
        count -= HISTORY_CAPACITY * (count == 2 * HISTORY_CAPACITY)
        return WeightHistory(entries, count, weights)

    def sample_weights(self, uniform_draws: Array, include_latest: bool) -> Array:
        """One entry for each draw in [0, 1). `latest` is always included if it is the only one."""
        count = jnp.minimum(self.change_count, HISTORY_CAPACITY)
        min_age = 0 if include_latest else count > 1
        age = min_age + (uniform_draws * (count - min_age)).astype(jnp.int32)
        return self.entries[(self.change_count - 1 - age) % HISTORY_CAPACITY]
