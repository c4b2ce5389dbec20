import jax
import numpy as np

from steelyard.agents.off_policy.relabeling import relabel_weights
from steelyard.agents.off_policy.weight_history import WeightHistory


def test_rows_cycle_through_the_sources_in_scaled_units():
    history = WeightHistory(np.float32([[1, 0], [0.5, 0.5]]), np.int32(2), None)
    collected, draws = np.float32([[0.75, 0.25]] * 5), np.full((5, 3), 0.5, np.float32)
    weights = jax.jit(relabel_weights, static_argnums=0)(
        ("active", "past", "collected", "random"), collected, history, np.float32([1, 3]), draws
    )
    np.testing.assert_allclose(np.asarray(weights)[:, 0], [0.25, 1, 0.5, 0.5, 0.25], rtol=1e-6)
