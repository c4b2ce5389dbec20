import jax
import numpy as np
import pytest
from scipy.stats import norm

from steelyard.agents.ppo.distribution import ActionLayout, Sample


def test_probabilities_multiply_over_components_and_omit_masked_and_padded_values():
    layout = ActionLayout(value_count=1, category_counts=(2, 3), is_discrete=False, initial_std=0.2)

    @jax.jit
    def evaluate(outputs, mask, sample):
        distribution = layout.make_distribution(outputs, mask)
        return (
            distribution.compute_log_prob(sample),
            distribution.compute_mean_entropy(),
            layout.to_action(distribution.mode),
        )

    outputs = np.float32([1.5, 0, *np.log([1, 3, 99, 1, 99, 4])])
    mask = np.array([1, 1, 1, 0, 1], bool)
    log_prob, entropy, action = evaluate(outputs, mask, Sample(np.float32([1.4]), np.int32([0, 2])))
    gaussian = norm(1.5, 0.2)
    assert log_prob == pytest.approx(np.log(gaussian.pdf(1.4) * 0.25 * 0.8), abs=1e-5)
    probabilities = np.array([0.25, 0.75, 0.2, 0.8])
    assert 3 * entropy == pytest.approx(
        gaussian.entropy() - probabilities @ np.log(probabilities), abs=1e-5
    )
    np.testing.assert_allclose(action, [1, 0.5, 2 / 3], 1e-6)


def test_a_discrete_action_is_the_row_major_index():
    layout = ActionLayout(value_count=0, category_counts=(2, 3, 4), is_discrete=True)
    assert layout.to_action(Sample(np.zeros(0), np.int32([1, 2, 3]))) == 23
