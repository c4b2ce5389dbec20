from itertools import combinations

import moocore
import numpy as np
import pytest
from hypothesis import given

from steelyard.errors import SteelyardError
from steelyard.pareto import indicators
from tests.pareto.point_sets import POINTS, few_examples, small_point_sets


@few_examples
@given(small_point_sets)
def test_hypervolume_agrees_with_inclusion_and_exclusion(points):
    volume = sum(
        (-1) ** (size + 1) * np.min(subset, axis=0).prod()
        for size in range(1, len(points) + 1)
        for subset in combinations(points, size)
    )
    assert indicators.hypervolume(points, np.zeros(points.shape[1])) == pytest.approx(volume)


def test_hypervolume_in_eight_objectives_is_estimated_closely_in_any_units():
    points = np.abs(np.random.default_rng(0).normal(size=(70, 8)))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    exact = moocore.hypervolume(points, ref=np.full(8, -0.1), maximise=True)
    units = np.array([1e6, *[1] * 7])
    estimate = indicators.hypervolume(points * units, -0.1 * units)
    assert estimate == pytest.approx(exact * 1e6, rel=0.03)


def test_a_constant_objective_does_not_change_hypervolume():
    padded = np.c_[POINTS, np.zeros(len(POINTS))]
    assert indicators.hypervolume(padded) == pytest.approx(indicators.hypervolume(POINTS))


def test_utilities_and_igd_match_known_values():
    weights = [[1, 0], [0.5, 0.5], [0, 1]]
    returns = [[0, 4], [1, 1], [2, 0]]
    assert indicators.delivered_utility(returns, weights) == pytest.approx(1 / 3)
    assert indicators.expected_utility(returns, weights) == pytest.approx(8 / 3)
    assert indicators.maximum_utility_loss(returns, [[5, 0], [0, 4]], weights) == 3
    assert indicators.igd(returns, [[5, 0], [0, 4]]) == 1.5
    assert indicators.igd(returns, [[5, 0], [0, 4]], relative=True) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("points", "reference_point", "message"),
    [
        ([[1, 1], [2, 0]], [0, 1], "Lower it in objective 'wear'"),
        ([[1, np.nan]], [0, 0], "nan in objective 'wear'"),
        ([[1, 1]], [np.inf, 0], "inf in objective 'cost'"),
        ([[1, 1]], [0, 0, 0], "3 columns"),
        ([], [0, 0], "one row per point"),
        ([[1, 1], [1]], [0, 0], "table of numbers"),
    ],
)
def test_hypervolume_rejects_invalid_points(points, reference_point, message):
    with pytest.raises(SteelyardError, match=message):
        indicators.hypervolume(points, reference_point, ("cost", "wear"))


@pytest.mark.parametrize("objective_count", [1, 2, 40])
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1e9), (1e30, 0)])
def test_igd_matches_its_definition_in_any_units(objective_count, scale, offset):
    points, reference = np.random.default_rng(0).normal(offset, scale, (2, 20, objective_count))
    expected = np.linalg.norm(points - reference[:, None], axis=-1).min(axis=1).mean()
    assert indicators.igd(points, reference) == pytest.approx(expected, rel=1e-9, abs=0)
