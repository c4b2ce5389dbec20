import jax
import numpy as np

from steelyard.preprocessing.return_normalizer import ReturnNormalizer
from steelyard.types import AgentInput, Transition

update_normalizer = jax.jit(ReturnNormalizer.update, static_argnums=2)


def accumulate_rewards(rewards, first_steps, terminal_steps):
    """Objective 0 receives `rewards` and objective 1 receives 0. The effective horizon is 6."""
    normalizer = ReturnNormalizer.create_empty(1, 2)
    for step, reward in enumerate(rewards):
        inputs = AgentInput(None, None, None, np.array([step in first_steps]))
        terminated, truncated = np.array([step in terminal_steps]), np.array([False])
        reward_vector = np.float32([[reward, 0]])
        transition = Transition(inputs, None, reward_vector, None, None, terminated, truncated, {})
        normalizer = update_normalizer(normalizer, transition, 0.5)
    return normalizer


def test_scale_is_the_partial_return_until_an_episode_ends():
    normalizer = accumulate_rewards([-2, -4], first_steps=[0], terminal_steps=[])
    assert normalizer.raw_scale.tolist() == [4, 0]
    assert normalizer.scale.tolist() == [4, 1]


def test_scale_excludes_an_abandoned_episode():
    normalizer = accumulate_rewards([99, 2, 4, 16], first_steps=[0, 1, 3], terminal_steps=[2, 3])
    # The returns are 4 and 16: mean 10 and std 6.
    np.testing.assert_allclose(normalizer.scale, [np.hypot(6, 0.2 * 10), 1], rtol=1e-6)


def test_a_long_episode_gives_one_return_per_effective_horizon():
    statistics = accumulate_rewards([1] * 13, first_steps=[0], terminal_steps=[]).statistics
    assert statistics.sample_count == 2
    assert statistics.mean[0] == 2 - 0.5**5
