"""Prioritized sequence replay: a FIFO ring for each environment, and an optional diverse store."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from steelyard.jax_utils.precision import disable_x64
from steelyard.replay.diverse import DiverseStore, build_candidate, try_insert_episode
from steelyard.replay.storage import StoredTimeStep, TimeStepStorage

_INITIAL_PRIORITY_DECAY = 0.99


class ReplayBufferState(NamedTuple):
    storage: TimeStepStorage
    write_indices: Array
    """For each environment, the offset of its next write within its ring."""
    is_chunk_start: Array
    """For each FIFO slot, whether an episode, or the next chunk of a long one, starts there."""
    diverse_store: DiverseStore | None
    initial_priority: Array
    """The priority of a new transition: a moving average of each batch's maximum priority."""


class SequenceBatch(NamedTuple):
    """Sequences of consecutive transitions, with leading axes (batch, time)."""

    frame_sequence: Array
    """The `frame_count` frames of the first state, then one frame for each transition."""
    masks: Array
    """One action mask for each state, so one more than there are transitions."""
    actions: Array
    rewards: Array
    terminated: Array
    is_valid: Array
    """False for the padding after an episode's last transition."""
    weights: Array
    """(batch, objectives): the weights under which each first transition was collected."""


@dataclass(frozen=True)
class ReplayBuffer:
    """The static layout of a buffer, and pure functions of its `ReplayBufferState`."""

    capacity: int
    num_envs: int
    frame_count: int
    """The number of stacked frames in a state."""
    has_diverse_store: bool
    """Whether half of `capacity` goes to a `DiverseStore`."""
    gamma: float

    @property
    def ring_size(self) -> int:
        fifo_capacity = self.capacity // 2 if self.has_diverse_store else self.capacity
        return max(fifo_capacity // self.num_envs, 4 * (self.frame_count + 1))

    @property
    def fifo_size(self) -> int:
        return self.ring_size * self.num_envs

    @property
    def max_candidate_length(self) -> int:
        """In slots. Longer episodes enter the diverse store in chunks of this length.

        A chunk must end before the ring's write index, and leave capacity for others in the store.
        """
        quarter_of_store = max(self.capacity // 8, 2 * self.frame_count)
        return min(self.ring_size - self.frame_count - 1, quarter_of_store)

    def create_empty(self, example: StoredTimeStep) -> ReplayBufferState:
        """Allocate a buffer for time steps with the shapes and dtypes of `example`."""
        store_size = self.capacity // 2 if self.has_diverse_store else 0
        store = None
        if store_size:
            store = DiverseStore.create_empty(self.fifo_size, store_size, len(example.reward))
        return ReplayBufferState(
            storage=TimeStepStorage.create_empty(self.fifo_size + store_size, example),
            write_indices=jnp.zeros(self.num_envs, jnp.int32),
            is_chunk_start=jnp.zeros(self.fifo_size, bool),
            diverse_store=store,
            initial_priority=jnp.ones((), jnp.float32),
        )

    def add(
        self,
        state: ReplayBufferState,
        is_first: Array,
        initial_step: StoredTimeStep,
        time_step: StoredTimeStep,
    ) -> ReplayBufferState:
        """Append one `time_step` for each environment.

        Where `is_first`, `initial_step` is written `frame_count` times before it.
        """
        if state.diverse_store is not None:
            state = self._evict_to_diverse_store(state)
        window_size = self.frame_count + 1
        write_indices = (state.write_indices + jnp.where(is_first, window_size, 1)) % self.ring_size
        # The slots of each environment's latest transition, oldest first.
        window = self._get_storage_indices(write_indices[:, None] + jnp.arange(-window_size, 0))
        is_oldest = jnp.arange(window_size) == 0
        is_newest = jnp.arange(window_size) == self.frame_count
        out_of_bounds = len(state.storage.next_index)
        new_indices = jnp.where(is_first[:, None] | is_newest, window, out_of_bounds)
        time_steps = jax.tree.map(
            lambda initial, latest: jnp.stack([initial] * self.frame_count + [latest], 1),
            initial_step,
            time_step,
        )
        storage = state.storage.write_time_steps(new_indices, time_steps)
        next_indices = jnp.concatenate([window[:, 1:], window[:, -1:]], 1)
        # Only the oldest slot in the window starts a complete transition.
        priorities = jnp.broadcast_to(jnp.where(is_oldest, state.initial_priority, 0), window.shape)
        storage = storage._replace(
            next_index=storage.next_index.at[window].set(next_indices),
            priorities=storage.priorities.set_priorities(window, priorities),
        )
        is_episode_start = is_first[:, None] & is_oldest
        return state._replace(
            storage=storage,
            write_indices=write_indices,
            is_chunk_start=state.is_chunk_start.at[new_indices].set(is_episode_start, mode="drop"),
        )

    def get_recent_indices(self, state: ReplayBufferState, ranks: Array) -> Array:
        """Return where recent transitions start. A rank is `age * num_envs + env_index`."""
        env_indices, ages = ranks % self.num_envs, ranks // self.num_envs
        offsets = state.write_indices[env_indices] - self.frame_count - 1 - ages
        return env_indices * self.ring_size + offsets % self.ring_size

    def get_sequences(
        self, state: ReplayBufferState, start_indices: Array, length: int
    ) -> SequenceBatch:
        """Return `length` transitions from each of `start_indices`, padded at episode ends."""
        indices = state.storage.follow_links(start_indices, self.frame_count + length)
        state_indices = indices[:, self.frame_count - 1 :]
        transition_indices = indices[:, self.frame_count :]
        time_steps = state.storage.time_steps
        has_transition = state.storage.priorities.get_priorities(start_indices) > 0
        return SequenceBatch(
            frame_sequence=time_steps.frame[indices],
            masks=time_steps.mask[state_indices],
            actions=time_steps.action[transition_indices],
            rewards=time_steps.reward[transition_indices],
            terminated=time_steps.terminated[transition_indices],
            is_valid=(transition_indices != state_indices[:, :-1]) & has_transition[:, None],
            weights=time_steps.weights[transition_indices[:, 0]],
        )

    def update_priorities(
        self, state: ReplayBufferState, start_indices: Array, priorities: Array
    ) -> ReplayBufferState:
        """Set `priorities` at `start_indices`, and update `initial_priority`.

        Slots that start no transition retain priority 0. Both arguments may have a leading axis
        of batches.
        """
        tree = state.storage.priorities
        has_transition = tree.get_priorities(start_indices) > 0
        priorities = jnp.atleast_2d(jnp.where(has_transition, priorities, 0))
        max_priority = jnp.maximum(priorities.max(1).mean(), 1e-12)
        decay = _INITIAL_PRIORITY_DECAY ** len(priorities)
        tree = tree.set_priorities(start_indices.ravel(), priorities.ravel())
        return state._replace(
            storage=state.storage._replace(priorities=tree),
            initial_priority=decay * state.initial_priority + (1 - decay) * max_priority,
        )

    def _get_storage_indices(self, ring_offsets: Array) -> Array:
        """Convert `ring_offsets` (num_envs, count), each within its environment's ring."""
        return jnp.arange(self.num_envs)[:, None] * self.ring_size + ring_offsets % self.ring_size

    def _advance_indices(self, indices: Array, offsets: Array) -> Array:
        """Add `offsets` to FIFO `indices`, wrapping each within its own ring."""
        return indices - indices % self.ring_size + (indices + offsets) % self.ring_size

    def _evict_to_diverse_store(self, state: ReplayBufferState) -> ReplayBufferState:
        """Try to insert every episode or chunk whose first slot the next `add` may overwrite."""
        frame_count = self.frame_count
        ring_offsets = state.write_indices[:, None] + jnp.arange(frame_count + 1)
        eviction_indices = self._get_storage_indices(ring_offsets).ravel()

        def evict_chunk(state: ReplayBufferState) -> ReplayBufferState:
            assert state.diverse_store is not None
            start_index = eviction_indices[jnp.argmax(state.is_chunk_start[eviction_indices])]
            candidate = build_candidate(
                state.storage, start_index, frame_count, self.gamma, self.max_candidate_length
            )
            store, storage = try_insert_episode(
                state.diverse_store, state.storage, candidate, frame_count
            )
            last_index = self._advance_indices(start_index, candidate.length - 1)
            has_next_chunk = storage.next_index[last_index] != last_index
            # Consecutive chunks overlap by one state, so each transition is in exactly one chunk.
            next_start_index = self._advance_indices(start_index, candidate.length - frame_count)
            is_start = state.is_chunk_start.at[start_index].set(False)
            is_start = is_start.at[next_start_index].set(has_next_chunk)
            return state._replace(storage=storage, diverse_store=store, is_chunk_start=is_start)

        return lax.while_loop(
            lambda state: state.is_chunk_start[eviction_indices].any(), evict_chunk, state
        )


@disable_x64
def compute_stored_returns(buffer: ReplayBuffer, state: ReplayBufferState) -> np.ndarray:
    """Return the discounted return of each finished FIFO episode and each diverse store entry."""
    start_indices = np.flatnonzero(state.is_chunk_start).astype(np.int32)
    episodes = jax.vmap(
        lambda start_index: build_candidate(
            state.storage, start_index, buffer.frame_count, buffer.gamma, buffer.ring_size
        )
    )(start_indices)
    end_indices = buffer._advance_indices(jnp.asarray(start_indices), episodes.length)
    is_unfinished = np.isin(end_indices, buffer._get_storage_indices(state.write_indices[:, None]))
    fifo_returns = np.asarray(episodes.discounted_return)[~is_unfinished]
    if state.diverse_store is None:
        return fifo_returns
    crowding = state.diverse_store.crowding
    store_returns = np.asarray(crowding.returns).T[np.asarray(crowding.is_occupied)]
    return np.concatenate([fifo_returns, store_returns])
