"""An archive of the best trajectory so far for each of a fixed set of weights.

A compromise with early rewards outscores, under any weights, the first inefficient episodes of a
route that serves one objective alone. The last entries of the archive are therefore
*single-objective elites*, which are scored so as to keep such routes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.preferences.weights import generate_simplex_weights
from steelyard.types import Transition

MAX_ELITE_COUNT = 8
# An elite's score multiplies a positive return by this power of its fraction of all positive ones.
PURITY_EXPONENT = 12


class Trajectories(NamedTuple):
    """The first steps of several episodes, with axes (episodes, time)."""

    actions: Array
    observation_hashes: Array
    lengths: Array
    """Of the whole episodes, so they may exceed the time axis. 0 for an empty entry."""
    returns: Array
    """Discounted, in the user's units."""

    @classmethod
    def create_empty(cls, count: int, max_length: int, objective_count: int) -> Trajectories:
        return cls(
            jnp.zeros((count, max_length), jnp.int32),
            jnp.zeros((count, max_length), jnp.uint32),
            jnp.zeros(count, jnp.int32),
            jnp.zeros((count, objective_count), jnp.float32),
        )

    def append_transition(self, transition: Transition, gamma: float) -> Trajectories:
        """Extend each environment's trajectory by one step, or restart it with its episode."""
        inputs, env_indices = transition.inputs, jnp.arange(len(self.lengths))
        steps = jnp.where(inputs.is_first, 0, self.lengths)
        discounts = gamma ** steps.astype(jnp.float32)
        hashes = hash_observations(inputs.observation)
        return Trajectories(
            self.actions.at[env_indices, steps].set(transition.action, mode="drop"),
            self.observation_hashes.at[env_indices, steps].set(hashes, mode="drop"),
            jnp.minimum(steps + 1, 2**30),
            jnp.where(steps[:, None] > 0, self.returns, 0) + discounts[:, None] * transition.reward,
        )

    def find_best(self, weights: Array) -> Array:
        """The index of the trajectory with the highest utility, for each row of `weights`."""
        return jnp.argmax(jnp.where(self.lengths > 0, weights @ self.returns.T, -jnp.inf), 1)

    def select_steps(self, indices: Array, fractions: Array | float) -> Array:
        """The step at each of `fractions` of the stored part of the trajectories at `indices`."""
        stored_lengths = jnp.minimum(self.lengths[indices], self.actions.shape[1])
        return (fractions * stored_lengths).astype(jnp.int32)

    def find_cycle_ends(self, indices: Array, steps: Array) -> Array:
        """The last step of each trajectory whose observation equals that at `steps`."""
        hashes = self.observation_hashes
        all_steps = jnp.arange(hashes.shape[1])
        is_revisit = hashes[indices] == hashes[indices, steps][:, None]
        is_revisit &= (steps[:, None] < all_steps) & (all_steps < self.lengths[indices][:, None])
        return jnp.where(is_revisit, all_steps, steps[:, None]).max(1)


@dataclass(frozen=True, kw_only=True)
class TrajectoryArchive:
    """The archive's layout and replacement rule. Its contents are a `Trajectories`."""

    size: int
    max_length: int
    objective_count: int

    @property
    def elite_count(self) -> int:
        return min(self.objective_count, MAX_ELITE_COUNT, self.size // 2)

    @property
    def entry_weights(self) -> np.ndarray:
        """The weights of each entry, in scaled units. The last `elite_count` are the elites'."""
        corners = np.eye(self.objective_count, dtype=np.float32)
        weights = np.concatenate([corners, generate_simplex_weights(self.size, len(corners))])
        return np.concatenate(
            [weights[: self.size - self.elite_count], corners[: self.elite_count]]
        )

    def compute_scores(self, scaled_returns: Array) -> Array:
        """The score of each return vector for each entry, with shape (size, returns)."""
        gains = jnp.maximum(scaled_returns, 0)
        purity = gains / (gains.sum(1, keepdims=True) + 1e-12)
        elite_scores = jnp.where(
            scaled_returns > 0, scaled_returns * purity**PURITY_EXPONENT, scaled_returns
        )
        utilities = self.entry_weights[: -self.elite_count] @ scaled_returns.T
        return jnp.concatenate([utilities, elite_scores[:, : self.elite_count].T])

    def insert_improvements(
        self, archived: Trajectories, episodes: Trajectories, is_candidate: Array, scale: Array
    ) -> Trajectories:
        """Replace each entry by the best candidate among `episodes`, if that scores higher."""
        scores = jnp.where(is_candidate, self.compute_scores(episodes.returns / scale), -jnp.inf)
        archived_scores = self.compute_scores(archived.returns / scale).diagonal()
        is_improved = scores.max(1) > jnp.where(archived.lengths > 0, archived_scores, -jnp.inf)
        best_indices = jnp.argmax(scores, 1)

        def replace_rows(new: Array, old: Array) -> Array:
            return jnp.where(is_improved.reshape(-1, *[1] * (old.ndim - 1)), new[best_indices], old)

        return jax.tree.map(replace_rows, episodes, archived)


def hash_observations(observations: Array) -> Array:
    """A hash of each observation's bits. Integer sums make it independent of reduction order."""
    flat = observations.reshape(len(observations), -1).astype(jnp.float32)
    bits = jax.lax.bitcast_convert_type(flat, jnp.uint32)
    factors = 2 * jnp.arange(flat.shape[1], dtype=jnp.uint32) * jnp.uint32(2654435761) + 1
    return ((bits ^ (bits >> 16)) * factors).sum(1)
