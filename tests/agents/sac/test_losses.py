"""The losses, against values calculated by hand."""

import jax
import numpy as np
import pytest

from steelyard.agents.sac.losses import (
    combine_twin_values,
    compute_actor_loss,
    compute_critic_losses,
    compute_temperature_loss,
)

TWIN_Q, WEIGHTS = np.float32([[[[0, 4]]], [[[2, 0]]]]), np.float32([[0.9, 0.1]])


@pytest.mark.parametrize(("pessimism", "expected"), [(0, [1, 2]), (0.5, [0.5, 3]), (1, [0, 4])])
def test_the_minimum_is_the_whole_vector_of_one_twin(pessimism, expected):
    values = jax.jit(combine_twin_values)(TWIN_Q, WEIGHTS, pessimism)
    np.testing.assert_allclose(values, [[expected]])


def test_the_critic_loss_averages_the_twins():
    losses = compute_critic_losses(TWIN_Q, np.zeros((1, 1, 2)), WEIGHTS, 0.5)
    np.testing.assert_allclose(losses, [[(0.4**2 + 4 + 1.8**2 + 1) / 2]], rtol=1e-6)


def test_the_actor_maximizes_utility_plus_weighted_entropy():
    assert compute_actor_loss(TWIN_Q, WEIGHTS, 2, 0.25) == pytest.approx(-(1.1 + 0.5))


def test_the_temperature_falls_while_the_entropy_exceeds_its_target():
    assert jax.grad(compute_temperature_loss)(0.0, 0.5, -1.0) == 1.5
