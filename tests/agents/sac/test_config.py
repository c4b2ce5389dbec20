import pytest

from steelyard import CAC, SteelyardError
from tests.agents.helpers import resolve_config


def test_the_learning_rate_falls_with_the_run_length_on_low_dimensional_observations():
    rates = [
        resolve_config(CAC(), steps=steps).learning_rate
        for steps in (5_000, 20_000, 50_000, 200_000, 5_000_000, None)
    ]
    high_dimensional = resolve_config(CAC(), steps=20_000, observation_shape=(100,)).learning_rate
    assert rates[0] == rates[1] > rates[2] > rates[3] == rates[4] == rates[5] == high_dimensional


@pytest.mark.parametrize(
    ("options", "has_external_weights", "expected"),
    [
        ({}, False, (160_000, False)),
        ({}, True, (1_000_000, False)),
        ({"capacity": 1_000}, False, (1_000, True)),
    ],
)
def test_only_recent_steps_are_stored_under_random_weights(options, has_external_weights, expected):
    config = resolve_config(
        CAC(**options), steps=800_000, has_external_weights=has_external_weights
    )
    assert (config.capacity, config.diverse) == expected


def test_a_q_learner_option_is_rejected():
    with pytest.raises(SteelyardError, match="CAC option 'action_gap'"):
        CAC(action_gap=0.1)
