import numpy as np
import pytest
from gymnasium import spaces as gym
from gymnasium.spaces import Box, Dict, Discrete

from steelyard.envs.spaces.codec import Spaces
from steelyard.errors import SteelyardError
from tests.envs.spaces.helpers import (
    BINARY_SPACE,
    VECTOR_SPACE,
    make_spaces,
    round_trip,
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actions": Box(0, np.inf, (1,))}, "unbounded.*\n.*TransformAction"),
        ({"actions": Box(-3.4e38, 3.4e38, (1,))}, "unbounded"),
        ({"actions": Discrete(65_537)}, "more than 65,536"),
        ({"actions": gym.Text(3)}, "No agent can act"),
        ({"actions": Dict(a=Box(0, 1, (1,))), "angles": (0,)}, "angular_actions"),
        ({"observations": Dict(a=gym.Sequence(BINARY_SPACE))}, "Cannot learn from.*Sequence"),
        ({"observations": gym.Space()}, "Cannot learn from"),
        ({"observations": Discrete(10**12)}, "8,388,608"),
        ({"angles": (0,)}, "angular_actions"),
    ],
)
def test_unusable_spaces_are_rejected(options, message):
    with pytest.raises(SteelyardError, match=message):
        make_spaces(**options)


def test_other_spaces_are_rejected_naming_both():
    make_spaces(has_action_masks=True).check_compatible(
        Spaces(VECTOR_SPACE, BINARY_SPACE, ("other", "names"))
    )
    with pytest.raises(SteelyardError, match=r"Discrete\(2\).*Discrete\(3\)"):
        make_spaces().check_compatible(make_spaces(actions=Discrete(3)))
    with pytest.raises(SteelyardError, match=r"2 objectives.*1 objectives"):
        make_spaces().check_compatible(Spaces(VECTOR_SPACE, BINARY_SPACE, ("cost",)))


@pytest.mark.parametrize(
    ("names", "declared", "env_names", "expected_order"),
    [
        ("ab", None, "ba", "ab"),
        ("ab", None, "bc", "ab"),
        ("ab", None, "ac", None),
        ("xy", "ab", "ab", None),
        ("xy", "ab", "ba", "ab"),
        ("xy", "ab", "yx", "xy"),
        ("xa", "ab", "ab", None),
        ("ba", "ab", "ab", None),
        (["objective_1", "objective_0"], None, ["objective_0", "objective_1"], None),
    ],
)
def test_objectives_at_other_indices_are_rejected(names, declared, env_names, expected_order):
    trained = Spaces(
        VECTOR_SPACE, BINARY_SPACE, tuple(names), declared_objectives=declared and tuple(declared)
    )
    trained, other = round_trip(trained), Spaces(VECTOR_SPACE, BINARY_SPACE, tuple(env_names))
    if expected_order is None:
        trained.check_compatible(other)
        return
    with pytest.raises(SteelyardError) as caught:
        trained.check_compatible(other)
    assert str(list(expected_order)) in str(caught.value)
    assert str(list(env_names)) in str(caught.value)
