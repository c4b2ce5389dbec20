import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete

from steelyard.envs.spaces.values import parse_reward, require_finite_observation
from steelyard.errors import SteelyardError
from tests.envs.spaces.helpers import (
    OBJECTIVES,
    VECTOR_SPACE,
    make_spaces,
)


def test_a_non_finite_component_is_named():
    space = Dict(mode=Discrete(3), state=VECTOR_SPACE)
    encoded = make_spaces(space).encode_observation({"mode": 0, "state": [0, 1e39]})
    with pytest.raises(SteelyardError, match=r"Component 4.*\['state'\]\[1\], is inf at step 9"):
        require_finite_observation(encoded, 9, space)


@pytest.mark.parametrize("reward", [[1, 2], (1.0, 2), np.float64([1, 2]), np.int8([[1], [2]])])
def test_rewards_become_float32(reward):
    vector = parse_reward(reward, OBJECTIVES, 0)
    assert (vector.dtype, vector.tolist()) == (np.float32, [1, 2])
