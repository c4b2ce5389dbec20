import numpy as np

from tests.envs.fakes import make_pool


def sample_noisy_reward(env):
    print("output that must not corrupt a worker's reply")
    return {"reward": [np.random.normal(), env.np_random.random() + env.action]}


def collect_noisy_rewards(workers):
    with make_pool(sample_noisy_reward, num_envs=3, workers=workers) as pool:
        first = pool.step([2, 1, 0], [0, 1, 1], 1)[1]
        pool.reset([1, 2], [None, 0])
        assert pool.step([], np.zeros(0, int), 4)[0].shape == (0, 2)
        return np.concatenate([first, pool.step([1, 2], [0, 1], 4)[1]])


def test_global_randomness_is_reproducible_for_any_workers_and_preserves_the_global_state():
    np.random.seed(1)
    expected = np.random.normal(size=4)
    np.random.seed(1)
    np.random.normal()  # Caches the second sample of the pair.
    rewards = collect_noisy_rewards(workers=0)
    assert np.array_equal(np.random.normal(size=3), expected[1:])
    assert np.array_equal(collect_noisy_rewards(workers=2), rewards)
    assert np.array_equal(rewards[4], rewards[2]), "the same seed and action, in another instance"
    assert len(set(rewards[:4, 0])) == 4


def test_the_users_samples_during_a_run_are_not_repeated():
    with make_pool(sample_noisy_reward) as pool:
        first_sample = np.random.random()
        pool.step([0], [0], 1)
    assert np.random.random() != first_sample
