"""Crowding distance (Deb et al., 2002) over a changing set of returns, without sorting."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

NULL_INDEX = -1


class CrowdingIndex(NamedTuple):
    """Return vectors, in one sorted doubly linked list for each objective."""

    returns: Array
    """(objectives, capacity), as are the links."""
    previous_index: Array
    next_index: Array
    is_occupied: Array

    @classmethod
    def create_empty(cls, capacity: int, objective_count: int) -> CrowdingIndex:
        shape = (objective_count, capacity)
        return cls(
            returns=jnp.zeros(shape, jnp.float32),
            previous_index=jnp.full(shape, NULL_INDEX, jnp.int32),
            next_index=jnp.full(shape, NULL_INDEX, jnp.int32),
            is_occupied=jnp.zeros(capacity, bool),
        )

    def insert_entry(self, index: Array, episode_return: Array) -> CrowdingIndex:
        """Ties are inserted on the interior side, so a duplicate never replaces an extreme."""
        objective_indices = jnp.arange(len(episode_return))
        has_next = self.next_index != NULL_INDEX
        next_returns = jnp.take_along_axis(self.returns, self.next_index, 1)
        can_precede = (
            self.is_occupied
            & (self.returns <= episode_return[:, None])
            & (~has_next | (next_returns >= episode_return[:, None]))
        )
        # Prefer a position between two equal returns, where the distance is 0, and avoid the tail.
        preference = can_precede * (1 + has_next * (1 + (next_returns == self.returns)))
        predecessors = jnp.where(can_precede.any(1), jnp.argmax(preference, 1), NULL_INDEX)
        is_head = self.is_occupied & (self.previous_index == NULL_INDEX)
        head_indices = jnp.where(is_head.any(1), jnp.argmax(is_head, 1), NULL_INDEX)
        successors = jnp.where(
            predecessors == NULL_INDEX,
            head_indices,
            self.next_index[objective_indices, predecessors],
        )
        return CrowdingIndex(
            self.returns.at[:, index].set(episode_return),
            _set_links(self.previous_index, successors, index).at[:, index].set(predecessors),
            _set_links(self.next_index, predecessors, index).at[:, index].set(successors),
            self.is_occupied.at[index].set(True),
        )

    def remove_entry(self, index: Array) -> CrowdingIndex:
        predecessors, successors = self.previous_index[:, index], self.next_index[:, index]
        return CrowdingIndex(
            self.returns,
            _set_links(self.previous_index, successors, predecessors),
            _set_links(self.next_index, predecessors, successors),
            self.is_occupied.at[index].set(False),
        )

    def compute_distances(self) -> Array:
        """Extremes and unoccupied entries have infinite distance. A constant objective adds 0."""
        maxima = jnp.where(self.is_occupied, self.returns, -jnp.inf).max(1, keepdims=True)
        minima = jnp.where(self.is_occupied, self.returns, jnp.inf).min(1, keepdims=True)
        next_returns = jnp.take_along_axis(self.returns, self.next_index, 1)
        previous_returns = jnp.take_along_axis(self.returns, self.previous_index, 1)
        is_extreme = (self.previous_index == NULL_INDEX) | (self.next_index == NULL_INDEX)
        gaps = jnp.where(is_extreme, jnp.inf, (next_returns - previous_returns) / (maxima - minima))
        return jnp.where(self.is_occupied, jnp.where(maxima > minima, gaps, 0).sum(0), jnp.inf)


def _set_links(links: Array, indices: Array, targets: Array) -> Array:
    """Set `links[k, indices[k]] = targets[k]` for each objective k, skipping `NULL_INDEX`."""
    rows = jnp.arange(len(links))
    return links.at[rows, indices].set(targets, mode="drop", wrap_negative_indices=False)
