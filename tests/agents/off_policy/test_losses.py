import jax
import numpy as np
import pytest

from steelyard.agents.off_policy.losses import (
    compute_root_loss_priorities,
    compute_squared_errors,
    compute_value_metrics,
)

WEIGHTS = np.float32([[0.5, 0.5]])


def test_errors_that_cancel_in_utility_count_only_by_the_vector_loss_weight():
    losses = compute_squared_errors(np.float32([[[1, -1], [2, 2]]]), WEIGHTS, 0.25)
    np.testing.assert_allclose(losses, [[0.25, 5]])


def test_priorities_and_metrics_ignore_padding():
    is_valid, values = np.array([[True, True, False]]), np.float32([[[1, 3], [-4, -8], [9, 9]]])
    priorities = jax.jit(compute_root_loss_priorities)(np.float32([[1, 9, 100]]), is_valid)
    assert priorities == pytest.approx(2.01)
    metrics = jax.jit(compute_value_metrics)(values, values, WEIGHTS, is_valid)
    assert metrics == {"q_value": -2, "td_error": 4}
