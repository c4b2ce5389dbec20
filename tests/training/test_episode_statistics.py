import numpy as np

from steelyard.training.episode_statistics import (
    EpisodeStatistics,
    accumulate_rewards,
    compute_length_limit,
    discard_episodes,
)


def test_the_length_limit_is_ten_effective_horizons_within_bounds():
    limits = [compute_length_limit(gamma) for gamma in (0, 0.99, 0.999, 1 - 1e-9, 1)]
    assert limits == [1000, 1000, 10_000, 100_000, 100_000]


def test_episodes_continue_complete_or_are_discarded():
    ones = np.ones((3, 1), np.float32)
    statistics = EpisodeStatistics(
        length=np.int32([1, 2, 2]), weights=ones, returns=ones, totals=ones
    )
    statistics = discard_episodes(statistics, np.array([False, False, True]))
    is_done = np.array([False, True, False])

    ongoing, completed = accumulate_rewards(statistics, 4 * ones, is_done, gamma=0.5)

    assert (ongoing.length.tolist(), ongoing.returns.tolist()) == ([2, 0, 0], [[3], [0], [0]])
    assert (completed.length.tolist(), completed.returns[1].tolist()) == ([0, 3, 0], [2])
    assert (ongoing.totals.tolist(), completed.totals[1].tolist()) == ([[5], [0], [0]], [5])
