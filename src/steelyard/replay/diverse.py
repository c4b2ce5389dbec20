"""Diverse experience replay (Abels et al., 2019): retains episodes by their crowding distance.

A long episode is inserted in consecutive chunks, each of which is ranked like an episode.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from steelyard.replay.crowding import CrowdingIndex
from steelyard.replay.storage import TimeStepStorage

MAX_EPISODES = 4096
_SLOTS_PER_ITERATION = 16
"""Amortizes the fixed cost of each iteration of a compiled loop."""


class Candidate(NamedTuple):
    """An episode or chunk that is about to leave the FIFO."""

    start_index: Array
    length: Array
    """In slots."""
    discounted_return: Array


class DiverseStore(NamedTuple):
    """The episodes in the storage slots that follow those of the FIFO."""

    crowding: CrowdingIndex
    start_indices: Array
    lengths: Array
    free_indices: Array
    """A stack of unused slots, whose first `free_count` entries are valid."""
    free_count: Array

    @classmethod
    def create_empty(cls, first_index: int, size: int, objective_count: int) -> DiverseStore:
        # One entry is always unoccupied, so that a candidate can be ranked with the episodes.
        entry_count = min(MAX_EPISODES, size // 2) + 1
        return cls(
            crowding=CrowdingIndex.create_empty(entry_count, objective_count),
            start_indices=jnp.zeros(entry_count, jnp.int32),
            lengths=jnp.zeros(entry_count, jnp.int32),
            free_indices=first_index + jnp.arange(size, dtype=jnp.int32),
            free_count=jnp.int32(size),
        )


def build_candidate(
    storage: TimeStepStorage, start_index: Array, frame_count: int, gamma: float, max_length: int
) -> Candidate:
    """Traverse up to `max_length` slots of one episode, and sum their discounted rewards.

    The first `frame_count` slots hold the initial state, so their rewards are excluded.
    """

    def can_extend(carry: tuple[Array, Candidate]) -> Array:
        index, candidate = carry
        return (storage.next_index[index] != index) & (candidate.length < max_length)

    def extend_candidate(carry: tuple[Array, Candidate]) -> tuple[Array, Candidate]:
        index, (_, length, discounted_return) = carry
        index = storage.next_index[index]
        discount = gamma ** jnp.maximum(length - frame_count, 0).astype(jnp.float32)
        reward = jnp.where(length < frame_count, 0, storage.time_steps.reward[index])
        return index, Candidate(start_index, length + 1, discounted_return + discount * reward)

    initial = Candidate(start_index, jnp.int32(1), jnp.zeros_like(storage.time_steps.reward[0]))
    return lax.while_loop(can_extend, extend_candidate, (start_index, initial))[1]


def try_insert_episode(
    store: DiverseStore, storage: TimeStepStorage, candidate: Candidate, frame_count: int
) -> tuple[DiverseStore, TimeStepStorage]:
    """Move `candidate` and its priorities into `store`, evicting more crowded episodes.

    The store is unchanged if the candidate becomes the most crowded entry before it fits.
    """
    entry_index = jnp.argmin(store.crowding.is_occupied)
    crowding = _select_retained_episodes(store, entry_index, candidate)
    is_accepted = crowding.is_occupied[entry_index]

    def evict_episode(
        carry: tuple[DiverseStore, TimeStepStorage, Array],
    ) -> tuple[DiverseStore, TimeStepStorage, Array]:
        store, storage, must_evict = carry
        evicted_index = jnp.argmax(must_evict)
        store, storage = _free_episode(store, storage, evicted_index)
        return store, storage, must_evict.at[evicted_index].set(False)

    must_evict = is_accepted & store.crowding.is_occupied & ~crowding.is_occupied
    store, storage, _ = lax.while_loop(
        lambda carry: carry[2].any(), evict_episode, (store, storage, must_evict)
    )
    length = jnp.where(is_accepted, candidate.length, 0)
    storage = _move_episode(store, storage, candidate.start_index, length, frame_count)
    crowding = CrowdingIndex(
        *(jnp.where(is_accepted, *pair) for pair in zip(crowding, store.crowding, strict=True))
    )
    start_index = store.free_indices[store.free_count - 1]
    store = store._replace(
        crowding=crowding,
        start_indices=store.start_indices.at[entry_index].set(start_index),
        lengths=store.lengths.at[entry_index].set(length),
        free_count=store.free_count - length,
    )
    return store, storage


def _select_retained_episodes(
    store: DiverseStore, entry_index: Array, candidate: Candidate
) -> CrowdingIndex:
    """Insert `candidate`, then remove the most crowded entries until it fits or is removed."""
    can_fit = candidate.length <= len(store.free_indices)

    def is_over_capacity(carry: tuple[CrowdingIndex, Array]) -> Array:
        crowding, free_count = carry
        is_full = (free_count < candidate.length) | crowding.is_occupied.all() | ~can_fit
        return crowding.is_occupied[entry_index] & is_full

    def remove_most_crowded(carry: tuple[CrowdingIndex, Array]) -> tuple[CrowdingIndex, Array]:
        crowding, free_count = carry
        distances = crowding.compute_distances()
        most_crowded_index = jnp.argmin(distances)
        retains_candidate = can_fit & (distances[most_crowded_index] < distances[entry_index])
        evicted_index = jnp.where(retains_candidate, most_crowded_index, entry_index)
        return crowding.remove_entry(evicted_index), free_count + store.lengths[evicted_index]

    crowding = store.crowding.insert_entry(entry_index, candidate.discounted_return)
    return lax.while_loop(is_over_capacity, remove_most_crowded, (crowding, store.free_count))[0]


def _free_episode(
    store: DiverseStore, storage: TimeStepStorage, entry_index: Array
) -> tuple[DiverseStore, TimeStepStorage]:
    """Push the slots of an episode onto `store.free_indices`, and set their priorities to 0."""
    start_index, length = store.start_indices[entry_index], store.lengths[entry_index]

    def free_slots(iteration: Array, carry: tuple) -> tuple:
        index, free_indices, priorities = carry
        indices = storage.follow_links(index, _SLOTS_PER_ITERATION + 1)
        offsets = iteration * _SLOTS_PER_ITERATION + jnp.arange(_SLOTS_PER_ITERATION)
        stack_indices = jnp.where(offsets < length, store.free_count + offsets, len(free_indices))
        free_indices = free_indices.at[stack_indices].set(indices[:-1], mode="drop")
        return indices[-1], free_indices, priorities.set_priorities(indices[:-1], 0.0)

    iteration_count = -(-length // _SLOTS_PER_ITERATION)
    _, free_indices, priorities = lax.fori_loop(
        0, iteration_count, free_slots, (start_index, store.free_indices, storage.priorities)
    )
    store = store._replace(free_indices=free_indices, free_count=store.free_count + length)
    return store, storage._replace(priorities=priorities)


def _move_episode(
    store: DiverseStore,
    storage: TimeStepStorage,
    start_index: Array,
    length: Array,
    frame_count: int,
) -> TimeStepStorage:
    """Copy `length` slots to those on top of `store.free_indices`, and move their priorities.

    The last `frame_count` slots start no transition in the copy. Their originals retain their
    priorities, because they start the next chunk if the episode continues.
    """
    free_indices, free_count = store.free_indices, store.free_count

    def move_slots(
        iteration: Array, carry: tuple[Array, TimeStepStorage]
    ) -> tuple[Array, TimeStepStorage]:
        sources, storage = carry
        first_offset = iteration * _SLOTS_PER_ITERATION
        offsets = jnp.minimum(first_offset + jnp.arange(_SLOTS_PER_ITERATION), length - 1)
        sources, targets = sources[offsets - first_offset], free_indices[free_count - 1 - offsets]
        next_targets = free_indices[free_count - 1 - jnp.minimum(offsets + 1, length - 1)]
        priorities = storage.priorities.get_priorities(sources)
        is_moved = offsets < length - frame_count
        storage = storage.write_time_steps(targets, storage.read_time_steps(sources))._replace(
            next_index=storage.next_index.at[targets].set(next_targets),
            priorities=storage.priorities.set_priorities(
                jnp.concatenate([targets, sources]),
                jnp.concatenate([priorities * is_moved, priorities * ~is_moved]),
            ),
        )
        # Read `next_index` only after writing it; otherwise XLA copies the whole array.
        return storage.follow_links(storage.next_index[sources[-1]], _SLOTS_PER_ITERATION), storage

    sources = storage.follow_links(start_index, _SLOTS_PER_ITERATION)
    return lax.fori_loop(0, -(-length // _SLOTS_PER_ITERATION), move_slots, (sources, storage))[1]
