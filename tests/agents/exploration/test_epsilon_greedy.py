import jax
import numpy as np
import pytest

from steelyard.agents.exploration.epsilon_greedy import EpsilonGreedy, sample_durations
from steelyard.agents.exploration.state import EpisodeExploration


def test_a_duration_is_at_least_n_with_probability_one_over_n():
    durations = np.asarray(jax.jit(sample_durations)(np.linspace(0, 1, 10_000, endpoint=False)))
    fractions = [(durations >= n).mean() for n in (1, 2, 10, 32, 33)]
    assert fractions == pytest.approx([1, 1 / 2, 1 / 10, 1 / 32, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("has_per_episode_epsilon", "expected"),
    [(True, [False, True, False]), (False, [True, True, False])],
)
def test_random_actions_start_by_the_episode_epsilon(has_per_episode_epsilon, expected):
    episode = EpisodeExploration(*[None] * 7)._replace(
        inverse_epsilon_exponent=np.float32([0.5, 1, 1]), repeat_count=np.int32([0, 0, 3])
    )
    part = EpsilonGreedy(repeat_probability=0, has_per_episode_epsilon=has_per_episode_epsilon)
    assert part.sample_triggers(episode, 0.5, np.full(3, 0.4)).tolist() == expected
