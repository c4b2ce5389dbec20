"""Targets and priorities, against values calculated by hand."""

import jax
import numpy as np
import pytest

from steelyard.agents.dqn.loss_schedule import LossConfig
from steelyard.agents.dqn.losses import (
    compute_absolute_errors,
    compute_q_lambda_targets,
    compute_squared_mean_priorities,
    compute_td_targets,
)
from steelyard.replay.buffer import SequenceBatch

# Three states, two actions, two objectives. With equal weights the online network prefers action 1
# everywhere. The target network, which evaluates the final state, would take action 0 there.
ONLINE_Q = np.float32([[[[1, 1], [2, 4]], [[0, 2], [4, 2]], [[0, 0], [1, 1]]]])
FINAL_TARGET_Q = np.float32([[[[9, 9], [2, 6]]]])


def compute_targets(
    actions=(1, 1), terminated=(False, False), is_valid=(True, True), masks=None, **coefficients
):
    sequences = SequenceBatch(
        frame_sequence=None,
        masks=np.zeros((1, 3, 0), bool) if masks is None else np.array([masks]),
        actions=np.array([actions]),
        rewards=np.float32([[[1, 0], [0, 1]]]),
        terminated=np.array([terminated]),
        is_valid=np.array([is_valid]),
        weights=np.float32([[0.5, 0.5]]),
    )
    config = LossConfig(0.0, 0.0, 0.0, 0.0, 0.0)._replace(**coefficients)
    return jax.jit(compute_td_targets)(ONLINE_Q, FINAL_TARGET_Q, sequences, 0.5, config)[0]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({}, [[3, 1], [1, 4]]),
        ({"terminated": (False, True)}, [[3, 1], [0, 1]]),
        ({"masks": [[True, True], [True, True], [True, False]]}, [[3, 1], [4.5, 5.5]]),
        ({"greedy_lambda": 1.0}, [[1.5, 2], [1, 4]]),
        ({"greedy_lambda": 1.0, "is_valid": (True, False)}, [[3, 1], [1, 4]]),
        (
            {"greedy_lambda": 1.0, "non_greedy_lambda": 0.5, "actions": (1, 0)},
            [[2.25, 1.5], [1, 4]],
        ),
        ({"action_gap": 0.5, "actions": (0, 1)}, [[2.5, -0.5], [1, 4]]),
    ],
    ids=["double-q", "termination", "mask", "two-step", "padding", "non-greedy", "action-gap"],
)
def test_td_targets(case, expected):
    np.testing.assert_allclose(compute_targets(**case), expected)


def test_lambda_one_gives_the_discounted_return():
    rewards, values = np.float32([[[1], [2], [4]]]), np.float32([[[9], [9], [9], [8]]])
    returns = compute_q_lambda_targets(rewards, np.full((1, 3), 0.5), values, np.ones((1, 3)))
    np.testing.assert_allclose(np.ravel(returns), [4, 6, 8])


def test_paper_priorities_square_the_mean_absolute_error_over_weight_sources():
    losses = compute_absolute_errors(np.float32([[[1, -1]], [[2, -4]]]), None, None)
    priorities = jax.jit(compute_squared_mean_priorities, static_argnums=2)(losses, losses > 0, 2)
    np.testing.assert_allclose(priorities, [2.01**2], rtol=1e-6)
