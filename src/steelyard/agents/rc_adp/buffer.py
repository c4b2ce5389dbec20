"""The ring buffer of transitions on which the fitted agent runs value iteration."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from steelyard.specs import RunSpec
from steelyard.types import Transition


class StoredTransitions(NamedTuple):
    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    is_first: Array
    terminated: Array
    is_valid: Array
    """False for the slots that have not been written yet."""


class TransitionBuffer(NamedTuple):
    transitions: StoredTransitions
    """With leading axes (time, num_envs)."""
    write_index: Array

    @classmethod
    def create_empty(cls, capacity: int, run_spec: RunSpec) -> TransitionBuffer:
        shape = -(-capacity // run_spec.num_envs), run_spec.num_envs
        transitions = StoredTransitions(
            observation=jnp.zeros((*shape, *run_spec.observation_shape)),
            action=jnp.zeros((*shape, run_spec.action_size)),
            reward=jnp.zeros((*shape, run_spec.objective_count)),
            next_observation=jnp.zeros((*shape, *run_spec.observation_shape)),
            is_first=jnp.zeros(shape, bool),
            terminated=jnp.zeros(shape, bool),
            is_valid=jnp.zeros(shape, bool),
        )
        return cls(transitions, jnp.int32(0))

    def add(self, transition: Transition) -> TransitionBuffer:
        """Write one transition for each environment over the oldest."""
        row = StoredTransitions(
            observation=transition.inputs.observation,
            action=transition.action,
            reward=transition.reward,
            next_observation=transition.next_observation,
            is_first=transition.inputs.is_first,
            terminated=transition.terminated,
            is_valid=jnp.ones_like(transition.terminated),
        )
        transitions = jax.tree.map(
            lambda stored, values: stored.at[self.write_index].set(values), self.transitions, row
        )
        return TransitionBuffer(transitions, (self.write_index + 1) % len(transitions.is_valid))

    def sort_by_time(self) -> TransitionBuffer:
        """Rotate the ring so that index 0 holds the oldest transitions."""
        transitions = jax.tree.map(
            lambda stored: jnp.roll(stored, -self.write_index, axis=0), self.transitions
        )
        return TransitionBuffer(transitions, jnp.zeros_like(self.write_index))
