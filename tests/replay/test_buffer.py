from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.replay.buffer import ReplayBuffer, compute_stored_returns
from steelyard.replay.storage import StoredTimeStep
from tests.replay.naive_crowding import compute_naive_distances

FEW_EXAMPLES = settings(max_examples=25, deadline=None, derandomize=True)
GAMMA = 0.9
add_time_step = jax.jit(ReplayBuffer.add, static_argnums=0)
get_sequences = jax.jit(ReplayBuffer.get_sequences, static_argnums=(0, 3))


def build_time_step(frames, rewards, terminated):
    count = len(frames)
    return StoredTimeStep(
        action=np.int32(frames),
        reward=np.float32(rewards),
        weights=np.zeros((count, 2), np.float32),
        terminated=np.array(terminated),
        frame=np.float32(frames),
        mask=np.zeros((count, 0), bool),
    )


def fill_buffer(buffer, episodes):
    """Add each environment's list of reward arrays. A frame is 1000 × episode ID + step."""
    state = buffer.create_empty(
        jax.tree.map(lambda x: jnp.array(x[0]), build_time_step([0], [[0, 0]], [False]))
    )
    streams = [
        [
            (
                t == 0,
                1000 * (episode_index * buffer.num_envs + env_index + 1) + t,
                reward,
                t + 1 == len(rewards),
            )
            for episode_index, rewards in enumerate(env_episodes)
            for t, reward in enumerate(rewards)
        ]
        for env_index, env_episodes in enumerate(episodes)
    ]
    for vector_step in zip(*streams, strict=False):
        is_first, frames, rewards, terminated = map(np.array, zip(*vector_step, strict=True))
        initial_step, time_step = (
            build_time_step(frames, 0 * rewards, terminated),
            build_time_step(frames + 1, rewards, terminated),
        )
        state = add_time_step(buffer, state, is_first, initial_step, time_step)
    return state


def get_valid_sequences(buffer, state):
    start_indices = np.arange(len(state.storage.next_index))
    sequences = jax.tree.map(np.array, get_sequences(buffer, state, start_indices, 3))
    return jax.tree.map(lambda field: field[sequences.is_valid[:, 0]], sequences)


@pytest.mark.parametrize(
    "buffer", [ReplayBuffer(120, 2, 1, False, GAMMA), ReplayBuffer(240, 2, 2, True, GAMMA)], ids=str
)
@settings(FEW_EXAMPLES, max_examples=6)
@given(seed=st.integers(0, 10**6))
def test_every_sequence_is_a_contiguous_slice_of_one_episode(buffer, seed):
    rng = np.random.default_rng(seed)
    sample_lengths = partial(
        rng.choice, [1, 2, 5, 20, 40, 90], 25, p=[0.2, 0.2, 0.3, 0.1, 0.1, 0.1]
    )
    episodes = [[rng.normal(size=(n, 2)) for n in sample_lengths()] for _ in range(2)]
    sequences = get_valid_sequences(buffer, fill_buffer(buffer, episodes))
    assert len(sequences.is_valid) > 20
    states = sequences.frame_sequence[:, buffer.frame_count - 1 :].astype(int)
    assert len(set(states[:, 0])) == len(states), "a transition is stored twice"
    for frame_sequence, rewards, is_valid, terminated in zip(
        states, sequences.rewards, sequences.is_valid, sequences.terminated, strict=True
    ):
        episode_index, t = divmod(frame_sequence[0], 1000)
        episode, count = episodes[(episode_index - 1) % 2][(episode_index - 1) // 2], is_valid.sum()
        np.testing.assert_array_equal(
            frame_sequence[: count + 1], frame_sequence[0] + np.arange(count + 1)
        )
        np.testing.assert_allclose(rewards[:count], episode[t : t + count], rtol=1e-6)
        assert terminated[count - 1] == (t + count == len(episode))
    previous_frames = np.where(states[:, 0] % 1000 > 0, states[:, 0] - 1, states[:, 0])
    assert buffer.frame_count == 1 or (sequences.frame_sequence[:, 0] == previous_frames).all()


def compute_return(rewards):
    return GAMMA ** np.arange(len(rewards)) @ rewards


def simulate_naive_store(episodes, size):
    """Insert a candidate unless it becomes the most crowded before it fits."""
    store = []
    for candidate in episodes:
        tentative = [*store, candidate]
        while tentative[-1] is candidate and sum(len(e) + 1 for e in tentative) > size:
            distances = compute_naive_distances(np.array([compute_return(e) for e in tentative]))
            tentative.pop(len(tentative) - 1 - np.argmin(distances[::-1]))
        store = tentative if tentative[-1] is candidate else store
    return store


@settings(FEW_EXAMPLES, max_examples=8)
@given(st.integers(0, 10**6))
def test_diverse_store_matches_the_naive_implementation(seed):
    rng = np.random.default_rng(seed)
    buffer = ReplayBuffer(200, 1, 1, True, GAMMA)
    episodes = [rng.normal(size=(n, 2)) for n in rng.integers(1, 20, 50)]
    # The last episode fills the ring, so it evicts all the others but is not evicted itself.
    state = fill_buffer(buffer, [[*episodes, np.zeros((98, 2))]])
    expected = sorted(compute_return(e).tolist() for e in simulate_naive_store(episodes, 100))
    np.testing.assert_allclose(
        sorted(compute_stored_returns(buffer, state).tolist()), expected, atol=1e-4
    )
    transition_count = sum(len(e) for e in simulate_naive_store(episodes, 100))
    assert len(get_valid_sequences(buffer, state).is_valid) == transition_count + 98


def test_only_diverse_replay_retains_a_rare_early_episode():
    episodes = [[np.full((4, 2), 5.0)] + [np.ones((4, 2))] * 100]
    max_rewards = {}
    for has_diverse_store in (False, True):
        buffer = ReplayBuffer(200, 1, 1, has_diverse_store, GAMMA)
        max_rewards[has_diverse_store] = get_valid_sequences(
            buffer, fill_buffer(buffer, episodes)
        ).rewards.max()
    assert max_rewards == {False: 1, True: 5}


@pytest.mark.parametrize(
    ("buffer", "step_count", "chunk_starts", "chunk_length"),
    [
        # A ring of 100 slots. A chunk has 25: one initial state and 24 transitions.
        (ReplayBuffer(200, 1, 1, True, GAMMA), 150, [0, 24, 48], 24),
        # Rings of 60 slots. A chunk has 30: two frames and 28 transitions.
        (ReplayBuffer(240, 2, 2, True, GAMMA), 100, [0, 28], 28),
    ],
    ids=["one-frame", "two-frames"],
)
def test_an_episode_longer_than_the_ring_enters_the_diverse_store_in_chunks(
    buffer, step_count, chunk_starts, chunk_length
):
    rewards = np.stack([np.arange(step_count), np.ones(step_count)], 1)
    state = fill_buffer(buffer, [[rewards]] * buffer.num_envs)
    crowding = state.diverse_store.crowding
    returns = sorted(np.array(crowding.returns).T[np.array(crowding.is_occupied)].tolist())
    expected = [compute_return(rewards[start : start + chunk_length]) for start in chunk_starts]
    np.testing.assert_allclose(returns, np.repeat(expected, buffer.num_envs, 0), rtol=1e-5)

    # The store and the ring together hold every transition exactly once.
    sequences = get_valid_sequences(buffer, state)
    assert sorted(sequences.rewards[:, 0, 0]) == sorted([*range(step_count)] * buffer.num_envs)
    assert sequences.terminated[:, 0].sum() == buffer.num_envs


def test_rare_reward_in_a_long_episode_survives_fifo_eviction():
    rewards = np.ones((600, 2))
    rewards[250] = 50
    buffer = ReplayBuffer(200, 1, 1, True, GAMMA)
    assert get_valid_sequences(buffer, fill_buffer(buffer, [[rewards]])).rewards.max() == 50
