import jax
import jax.numpy as jnp
import numpy as np
import pytest

from steelyard.agents.rc_adp.metrics import average_metrics, sum_metrics


@pytest.mark.parametrize(
    ("is_valid", "expected"),
    [
        ([True, True, False], {"loss": 5, "td_error": 2, "q_value": 15, "update_count": 2}),
        ([False] * 3, {"loss": 0, "td_error": 0, "q_value": 0, "update_count": 0}),
    ],
)
def test_metrics_average_over_valid_samples(is_valid, expected):
    @jax.jit
    def compute_metrics(is_valid):
        sums = sum_metrics(jnp.array([1, -3, np.nan]), jnp.array([10.0, 20, 99]), is_valid)
        return average_metrics(sums, sums[-1])

    assert compute_metrics(np.array(is_valid)) == expected
