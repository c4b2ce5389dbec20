import json

import numpy as np
from gymnasium.spaces import Box, Discrete

from steelyard.envs.spaces.codec import Spaces

OBJECTIVES = ("cost", "wear")
VECTOR_SPACE, BINARY_SPACE = Box(-np.inf, np.inf, (2,)), Discrete(2)


def make_spaces(observations=VECTOR_SPACE, actions=BINARY_SPACE, **options):
    return Spaces(observations, actions, OBJECTIVES, **options)


def round_trip(spaces):
    return Spaces.from_json(
        json.loads(json.dumps(spaces.to_json(), sort_keys=True, allow_nan=False))
    )
