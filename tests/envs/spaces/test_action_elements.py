import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten

from steelyard.envs.spaces.action_elements import encode_element
from steelyard.envs.spaces.codec import Spaces

MIXED = Dict({"mode": Discrete(4, start=-1), "power": Box(10, 30, (2,))})


def make_spaces(action_space):
    return Spaces(Box(0, 1), action_space, ("a", "b"))


@pytest.mark.parametrize(
    ("space", "element", "expected"),
    [
        (Discrete(3, start=5), 6, 1),
        (MultiDiscrete([2, 3]), np.array([1, 2]), 5),
        (Box(0, 60, (2,)), np.float32([15, 60]), [-0.5, 1]),
        (Box(4, 4), np.float32([4]), [0]),
        (MIXED, {"mode": 0, "power": np.float32([10, 25])}, [-1, 0.5, -0.25]),
    ],
)
def test_an_element_is_encoded_as_an_index_or_a_unit_vector(space, element, expected):
    assert encode_element(element, make_spaces(space)).tolist() == expected


@pytest.mark.parametrize(
    "space",
    [
        MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 0]]),
        MultiBinary(3),
        MultiBinary(20),
        Box(-3, 4, (2, 2), np.int64),
        Tuple([MIXED, MultiBinary(2), Box(-1, 5)]),
    ],
)
def test_decoding_inverts_encoding(space):
    spaces = make_spaces(space)
    space.seed(0)
    for element in (space.sample() for _ in range(20)):
        decoded = spaces.decode_action(encode_element(element, spaces))
        np.testing.assert_allclose(flatten(space, decoded), flatten(space, element), atol=1e-5)
