import json
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box

from steelyard.envs.spaces.codec import Spaces
from steelyard.errors import SteelyardError
from tests.envs.spaces.helpers import (
    make_spaces,
    round_trip,
)


def test_a_large_image_space_is_stored_in_a_few_bytes():
    spaces = make_spaces(Box(0, 255, (480, 480, 3), np.uint8))
    assert len(json.dumps(spaces.to_json())) < 400
    assert round_trip(spaces).observation_space == spaces.observation_space
    assert hash(pickle.loads(pickle.dumps(spaces))) == hash(spaces)


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [10**6, 10**6]},
        {"shape": [-(10**6), 10**6]},
        {"dtype": "U100000000"},
        {"type": "os.system"},
        {"type": "Discrete", "n": 10**30, "start": 0},
        {"type": "Tuple", "parts": [{"type": "MultiBinary", "shape": [2**22]}] * 1000},
    ],
)
def test_malformed_stored_spaces_are_rejected(change):
    data = make_spaces().to_json()
    data["observation_space"] |= change
    with pytest.raises(SteelyardError, match="damaged"):
        Spaces.from_json(data)
