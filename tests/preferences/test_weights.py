import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.errors import SteelyardError
from steelyard.preferences.weights import (
    generate_simplex_weights,
    parse_weights,
    to_scaled_units,
    to_user_units,
)

OBJECTIVES = ("cost", "carbon", "wear")


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([2, 1, 1], [0.5, 0.25, 0.25]),
        (np.array([0, 3, 1], np.uint8), [0, 0.75, 0.25]),
        ({"wear": 3, "cost": 1}, [0.25, 0, 0.75]),
        ((1e-60, 1e-60, 0), [0.5, 0.5, 0]),
        ((5e-324, 0, 0), [1, 0, 0]),
        ((1.5e308, 1.5e308, 1), [0.5, 0.5, 0]),
    ],
)
def test_weights_are_normalized(weights, expected):
    parsed = parse_weights(weights, OBJECTIVES)
    assert parsed.dtype == np.float32
    assert parsed.tolist() == expected


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, 1], "there are 2, and 3 are needed"),
        ([1, -1, 1], "'carbon' is -1"),
        ([1, 1, np.nan], "'wear' is nan"),
        ([np.inf, 1, 1], "'cost' is inf"),
        ([0, 0, 0], "all zero"),
        ({}, "all zero"),
        ({"cots": 1}, "Did you mean 'cost'"),
        ([[1, 1, 1]], "flat list"),
        ("123", "flat list"),
        (None, "flat list"),
        ({1, 2, 3}, "not a list of numbers"),
        ([10**400, 1, 1], "not a list of numbers"),
    ],
)
def test_invalid_weights_are_rejected_with_the_objective_names(weights, cause):
    with pytest.raises(SteelyardError, match=cause) as exc_info:
        parse_weights(weights, OBJECTIVES)
    assert str(list(OBJECTIVES)) in str(exc_info.value)


@pytest.mark.parametrize("objective_count", [1, 2, 3, 8])
def test_simplex_weights_have_the_moments_of_a_flat_dirichlet(objective_count):
    weights = generate_simplex_weights(512, objective_count)
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(weights.mean(axis=0), 1 / objective_count, atol=0.003)
    second_moment = 2 / (objective_count * (objective_count + 1))
    np.testing.assert_allclose((weights**2).mean(axis=0), second_moment, atol=0.003)


def test_simplex_weights_are_stratified_seeded_and_extendable():
    weights = generate_simplex_weights(128, 2)
    assert sorted((weights[:, 0] * 128).astype(int)) == list(range(128))
    assert np.array_equal(generate_simplex_weights(10, 2), weights[:10])
    assert not np.array_equal(generate_simplex_weights(128, 2, seed=1), weights)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.floats(1e-4, 1e4), min_size=3, max_size=3))
def test_unit_conversion_round_trips(scale):
    scaled, scale = generate_simplex_weights(4, 3).astype(float), np.array(scale)
    weights = to_user_units(scaled, scale)
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    np.testing.assert_allclose(to_scaled_units(weights, scale), scaled, rtol=1e-5)


def test_an_objective_in_larger_units_gets_a_smaller_weight():
    assert to_user_units(np.array([0.5, 0.5]), np.array([3.0, 1.0])) == pytest.approx([0.25, 0.75])
