import numpy as np

from steelyard.agents.ppo.losses import (
    adapt_rate,
    compute_clipped_losses,
    compute_gae,
    normalize_advantages,
)


def test_gae_accumulates_within_an_episode():
    advantages = compute_gae(np.float32([1, 2, 4, 8]), np.float32([0.5, 0, 0.5, 0.5]))
    assert advantages.tolist() == [2, 2, 8, 8]


def test_clipping_removes_only_the_gain_beyond_the_range():
    losses = compute_clipped_losses(np.log([2, 2, 0.5, 0.5]), np.array([1, -1, 1, -1]), 0.2)
    np.testing.assert_allclose(losses, [-1.2, 2, -0.5, 0.8], 1e-6)


def test_each_environment_gets_its_own_scale_and_unfilled_rows_are_ignored():
    advantages = np.float32([[3, 1], [-3, -1], [50, 50]])
    normalized = normalize_advantages(advantages, np.float32([[1, 1], [1, 1], [0, 0]]))
    expected = np.array([3 / np.sqrt(9.05), 1 / np.sqrt(1.05)])
    np.testing.assert_allclose(normalized, [expected, -expected, [0, 0]], 1e-5)


def test_the_rate_moves_toward_the_target_divergence_in_bounded_steps():
    rates = adapt_rate(np.float32([1, 1, 1, 1, 0.01]), np.float32([0.1, 0.15625, 9, 0, 9]), 0.1)
    np.testing.assert_allclose(rates, [1, 0.8, 2 / 3, 1.5, 0.01], 1e-6)
