import jax
import numpy as np

from steelyard.agents.off_policy.weight_history import WeightHistory


def test_past_weights_exclude_the_latest_unless_it_is_the_only_entry():
    update, draws = jax.jit(WeightHistory.update), np.float32([0, 0.49, 0.99])
    sample_weights = jax.jit(WeightHistory.sample_weights, static_argnums=2)

    def sample_first_weights(history, include_latest):
        return np.asarray(sample_weights(history, draws, include_latest))[:, 0].tolist()

    history = update(WeightHistory.create_empty(1, 2), np.float32([[1, 0]]))
    assert sample_first_weights(history, include_latest=False) == [1, 1, 1]
    for first_weight in (0.5, 0.5, 0.25):
        history = update(history, np.float32([[first_weight, 1 - first_weight]]))
    assert sample_first_weights(history, include_latest=False) == [0.5, 0.5, 1]
    assert sample_first_weights(history, include_latest=True) == [0.25, 0.5, 1]
