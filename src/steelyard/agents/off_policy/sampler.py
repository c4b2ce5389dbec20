"""Replay samplers, which turn the replay buffer into normalized and relabeled training batches."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from steelyard.agents.off_policy.collector import OffPolicyState
from steelyard.agents.off_policy.relabeling import WeightSource, relabel_weights
from steelyard.replay.buffer import ReplayBuffer, SequenceBatch


class TrainingBatch(NamedTuple):
    """The sequences of one update block: `block_size` consecutive minibatches."""

    sequences: SequenceBatch
    """With normalized frames, and with rewards and training weights in scaled units."""
    start_indices: Array
    loss_weights: Array
    """(batch, time). They sum to 1 over each minibatch, and are 0 for padding."""


@dataclass(frozen=True, kw_only=True)
class ReplaySampler(ABC):
    buffer: ReplayBuffer
    weight_sources: tuple[WeightSource, ...]
    sample_count: int
    """Sequences sampled from the buffer for each minibatch."""
    block_size: int
    """Minibatches in each batch."""
    is_prioritized: bool

    @abstractmethod
    def sample_batch(
        self,
        state: OffPolicyState,
        key: Array,
        block_index: Array,
        importance_exponent: Array | float,
    ) -> TrainingBatch:
        """The batch for block `block_index` of a call of `update`."""

    def split_minibatches[T](self, tree: T) -> T:
        """Split the leading axis of each array into (block_size, minibatch size)."""
        size = self.block_size
        return jax.tree.map(lambda x: x.reshape(size, len(x) // size, *x.shape[1:]), tree)

    def update_priorities(
        self, state: OffPolicyState, start_indices: Array, priorities: Array
    ) -> OffPolicyState:
        if not self.is_prioritized:
            return state
        minibatches = self.split_minibatches((start_indices, priorities))
        return state._replace(replay=self.buffer.update_priorities(state.replay, *minibatches))

    def _draw_uniform(self, state: OffPolicyState, key: Array, row_count: int) -> Array:
        """Column 0 is for the start index, and the others are for `relabel_weights`."""
        return jax.random.uniform(key, (row_count, 2 + len(state.preprocessing.return_scale)))

    def _load_sequences(
        self, state: OffPolicyState, start_indices: Array, length: int, uniform_draws: Array
    ) -> SequenceBatch:
        sequences = self.buffer.get_sequences(state.replay, start_indices, length)
        return_scale = state.preprocessing.return_scale
        weights = relabel_weights(
            self.weight_sources,
            sequences.weights,
            state.weight_history,
            return_scale,
            uniform_draws,
        )
        return sequences._replace(
            frame_sequence=state.preprocessing.preprocessor.normalizer(sequences.frame_sequence),
            rewards=sequences.rewards / return_scale,
            weights=weights,
        )


@dataclass(frozen=True, kw_only=True)
class SequenceSampler(ReplaySampler):
    """Prioritized replay with importance sampling (Schaul et al., 2016), over sequences."""

    sequence_length: int

    def sample_batch(
        self,
        state: OffPolicyState,
        key: Array,
        block_index: Array,
        importance_exponent: Array | float,
    ) -> TrainingBatch:
        draws = self._draw_uniform(state, key, self.block_size * self.sample_count)
        sum_tree = state.replay.storage.priorities
        # Interleave the strata, so that every minibatch spans the whole buffer.
        strata = sum_tree.sample_stratified(draws[:, 0]).reshape(self.sample_count, self.block_size)
        start_indices = strata.T.ravel()
        sequences = self._load_sequences(state, start_indices, self.sequence_length, draws[:, 1:])
        priorities = jnp.maximum(sum_tree.get_priorities(start_indices), 1e-12)
        importance_weights = sequences.is_valid * (priorities**-importance_exponent)[:, None]
        loss_weights = self.block_size * _normalize_sum(importance_weights)
        return TrainingBatch(sequences, start_indices, loss_weights)


@dataclass(frozen=True, kw_only=True)
class CombinedReplaySampler(ReplaySampler):
    """Sampled transitions combined with the most recent ones, as in Abels et al. (2019).

    Each appears once for every weight source. There is no importance sampling, and `block_size`
    must be 1.
    """

    recent_count: int

    def sample_batch(
        self,
        state: OffPolicyState,
        key: Array,
        block_index: Array,
        importance_exponent: Array | float,
    ) -> TrainingBatch:
        source_count = len(self.weight_sources)
        row_count = (self.sample_count + self.recent_count) * source_count
        draws = self._draw_uniform(state, key, row_count)
        sampled = state.replay.storage.priorities.sample_stratified(draws[: self.sample_count, 0])
        recency_ranks = self.recent_count * block_index + jnp.arange(self.recent_count)
        recent = self.buffer.get_recent_indices(state.replay, recency_ranks)
        start_indices = jnp.concatenate([sampled, recent])
        repeated_indices = jnp.repeat(start_indices, source_count)
        sequences = self._load_sequences(state, repeated_indices, 1, draws[:, 1:])
        return TrainingBatch(sequences, start_indices, _normalize_sum(sequences.is_valid))


def _normalize_sum(values: Array) -> Array:
    return values / jnp.maximum(values.sum(), 1e-12)
