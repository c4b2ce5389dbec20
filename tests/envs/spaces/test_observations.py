import numpy as np
import pytest
from gymnasium import spaces as gym
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.envs.spaces.codec import Spaces
from steelyard.errors import SteelyardError
from tests.envs.spaces.helpers import (
    VECTOR_SPACE,
    make_spaces,
    round_trip,
)

LEAF_SPACES = st.sampled_from(
    [
        VECTOR_SPACE,
        Box(0, 5, (), np.float64),
        Box(np.array([[0, -3], [0, 1]]), np.array([[4, 3], [9, 1]]), dtype=np.int32),
        Box(np.float32([-np.inf, 0.1]), np.float32([0.3, np.inf])),
        Box(0, 1, (3,), np.bool_),
        Discrete(4, start=-1),
        MultiDiscrete([[2, 3], [4, 2]], start=[[1, -1], [0, 5]]),
        MultiBinary(3),
        MultiBinary([2, 2]),
    ]
)
NESTED_SPACES = st.recursive(
    LEAF_SPACES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(Tuple)
        | st.tuples(parts, parts).map(lambda pair: Dict(list(zip("za", pair, strict=True))))
    ),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(NESTED_SPACES)
def test_observations_flatten_as_in_gymnasium_also_after_storage(space):
    space.seed(0)
    observation = space.sample()
    expected = gym.flatten(space, observation).astype(np.float32)
    for spaces in (make_spaces(space), round_trip(make_spaces(space))):
        assert spaces.encode_observation(observation).dtype == np.float32
        assert np.array_equal(spaces.encode_observation(observation), expected)
        assert spaces == make_spaces(space)


def test_a_wrongly_declared_dtype_does_not_truncate_values():
    assert make_spaces(Box(0, 9, (2,), np.int32)).encode_observation([0.5, 1e6]).tolist() == [
        0.5,
        1e6,
    ]


@pytest.mark.parametrize(
    ("space", "observation", "cause"),
    [
        (VECTOR_SPACE, 1.0, r"expected shape \(2,\) and got \(\)"),
        (VECTOR_SPACE, [1, None], "not numeric"),
        (Box(0, 1, (2, 3)), np.zeros((3, 2)), "expected shape"),
        (Discrete(3), -1, "-1 is not one of 0 to 2"),
        (Discrete(3), np.nan, "nan is not one of"),
        (Dict(charge=VECTOR_SPACE), {"price": [0, 0]}, "it has no 'charge'"),
        (Box(0, 255, (16, 16), np.uint8), np.full((16, 16), np.nan), "between 0 and 255"),
    ],
)
def test_observations_that_do_not_fit_are_rejected(space, observation, cause):
    with pytest.raises(SteelyardError, match=f"at step 7.*{cause}"):
        make_spaces(space).encode_observation(observation, 7)


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (Box(0, 255, (20, 30, 3), np.uint8), (20, 30, 3)),
        (Box(0, 255, (20, 30), np.uint8), (20, 30, 1)),
        (Box(0, 255, (4, 20, 30), np.uint8), (20, 30, 4)),
        (Box(0, 255, (2, 20, 30), np.uint8), (20, 30, 2)),
        (Box(0, 255, (16, 20, 30), np.uint8), (20, 30, 16)),
        (Box(0, 255, (20, 30, 12), np.uint8), (20, 30, 12)),
        (Box(0, 255, (4, 20, 30, 3), np.uint8), (20, 30, 12)),
        (Box(0, 255, (5, 3, 20, 30), np.uint8), (20, 30, 15)),
        (Box(0, 255, (4, 5, 5, 3), np.uint8), (300,)),
        (Box(0, 255, (5, 5, 3), np.uint8), (75,)),
        (Box(0, 3, (20, 30), np.uint8), (600,)),
        (Box(0, 255, (20, 30, 3), np.float32), (1800,)),
    ],
)
def test_images_are_detected_by_dtype_range_and_shape(space, shape):
    encoded = make_spaces(space).encode_observation(space.sample())
    assert encoded.shape == make_spaces(space).make_run_spec(gamma=1).observation_shape == shape
    assert encoded.dtype == (np.uint8 if len(shape) == 3 else np.float32)


def test_channels_move_last():
    space = Box(0, 255, (3, 16, 20), np.uint8, seed=0)
    image = space.sample()
    assert np.array_equal(make_spaces(space).encode_observation(image)[:, :, 2], image[2])


@pytest.mark.parametrize("shape", [(2, 16, 20, 3), (2, 3, 16, 20)])
def test_stacked_frames_become_channels_unless_they_were_stored_flat(shape):
    space = Box(0, 255, shape, np.uint8, seed=0)
    stack = space.sample()
    last_red = stack[1, :, :, 0] if shape[-1] == 3 else stack[1, 0]
    assert np.array_equal(
        round_trip(make_spaces(space)).encode_observation(stack)[:, :, 3], last_red
    )

    data = make_spaces(space).to_json()
    del data["frame_stack"]
    flat = round_trip(Spaces.from_json(data))
    assert np.array_equal(flat.encode_observation(stack), stack.ravel())
    flat.check_compatible(make_spaces(space))
