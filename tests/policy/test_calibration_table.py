import jax
import numpy as np
import pytest

from steelyard.policy.calibration_table import CalibrationTable, compute_weight_distances

ANCHORS = np.float32([[0.5, 0.5], [0.55, 0.45], [0.9, 0.1]])


def test_the_distance_is_the_log_of_the_largest_change_in_a_ratio():
    distances = compute_weight_distances(np.array([0.5, 0.5]), ANCHORS)
    assert distances == pytest.approx(np.log([1, 11 / 9, 9]), abs=1e-6)
    units = np.array([1e6, 1])
    rescaled = compute_weight_distances(0.5 * units, ANCHORS * units)
    assert rescaled == pytest.approx(distances, abs=1e-6)


@pytest.mark.parametrize(
    ("requested", "gain", "expected"),
    [
        # Moving to the second anchor costs 0.1 × ln(11 / 9) = 0.0201. The third is too far.
        ([1, 1], 0.021, [0.55, 0.45]),
        ([1, 1], 0.019, [0.5, 0.5]),
        ([1, 3], 1, [0.25, 0.75]),
        ([1, 0], 1, [1, 0]),
    ],
)
def test_a_near_anchor_is_used_if_it_gains_more_than_its_penalty(requested, gain, expected):
    returns = np.float32([[0, 0], [gain, gain], [9, 9]])
    table = CalibrationTable(ANCHORS, returns, np.float32(0.4), np.float32([0.1, 0.1]))
    selected = jax.jit(CalibrationTable.select_weights)(table, np.float32(requested))
    np.testing.assert_allclose(selected, expected, rtol=1e-6)
