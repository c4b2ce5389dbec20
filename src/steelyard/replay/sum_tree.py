"""A sum tree with a high branching factor, so that it compiles to few operations."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.jax_utils.linalg import dot

BRANCHING_FACTOR = 32
_MAX_FULL_SUM_ROWS = 256
"""Summing all rows of a level up to this size is cheaper than gathering the changed rows."""


class SumTree(NamedTuple):
    """Priorities for proportional sampling (Schaul et al., 2016, appendix B.2.1)."""

    levels: tuple[Array, ...]
    """Leaves first, each (rows, BRANCHING_FACTOR). An entry sums one row of the previous level."""

    @classmethod
    def zeros(cls, size: int) -> SumTree:
        row_counts = [-(-size // BRANCHING_FACTOR)]
        while row_counts[-1] > 1:
            row_counts.append(-(-row_counts[-1] // BRANCHING_FACTOR))
        return cls(tuple(jnp.zeros((count, BRANCHING_FACTOR), jnp.float32) for count in row_counts))

    @property
    def total(self) -> Array:
        return self.levels[-1].sum()

    def get_priorities(self, indices: Array) -> Array:
        return self.levels[0][_unravel_indices(indices)]

    def set_priorities(self, indices: Array, priorities: Array | float) -> SumTree:
        """A repeated index gets its highest priority, because a GPU's write order is undefined.

        Sums are recomputed instead of incremented, so rounding errors do not accumulate.
        """
        rows, columns = _unravel_indices(indices)
        leaves = self.levels[0].at[rows, columns].set(priorities, mode="drop")
        levels = [leaves.at[rows, columns].max(priorities, mode="drop")]
        for level in self.levels[1:]:
            if len(levels[-1]) <= max(indices.size, _MAX_FULL_SUM_ROWS):
                sums = levels[-1].sum(-1)
                levels.append(jnp.pad(sums, (0, level.size - len(sums))).reshape(level.shape))
            else:
                sums = levels[-1][rows].sum(-1)
                levels.append(level.at[_unravel_indices(rows)].set(sums, mode="drop"))
            rows //= BRANCHING_FACTOR
        return SumTree(tuple(levels))

    def sample_stratified(self, uniform_samples: Array) -> Array:
        """Return one index from each equal stratum of `total`, for `uniform_samples` in [0, 1)."""
        count = len(uniform_samples)
        return self.find_indices((jnp.arange(count) + uniform_samples) / count)

    def find_indices(self, quantiles: Array) -> Array:
        """Return the indices at `quantiles` of the cumulative priority, never one of priority 0."""
        prefix_sum_matrix = np.triu(np.ones((BRANCHING_FACTOR, BRANCHING_FACTOR), np.float32), 1)
        remaining = quantiles * self.total
        indices = jnp.zeros(len(quantiles), jnp.int32)
        for level in reversed(self.levels):
            children = level[indices]
            prefix_sums = dot(children, prefix_sum_matrix)
            is_reached = (prefix_sums <= remaining[:, None]) & (children > 0)
            child_indices = jnp.where(is_reached, jnp.arange(BRANCHING_FACTOR), 0).max(-1)
            indices = indices * BRANCHING_FACTOR + child_indices
            remaining -= jnp.where(is_reached, prefix_sums, 0).max(-1)
        return indices


def _unravel_indices(indices: Array) -> tuple[Array, Array]:
    """Return the rows and columns of flat `indices` into a level."""
    return indices // BRANCHING_FACTOR, indices % BRANCHING_FACTOR
