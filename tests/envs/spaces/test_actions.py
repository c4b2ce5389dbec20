import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from steelyard.errors import SteelyardError
from tests.envs.spaces.helpers import (
    make_spaces,
    round_trip,
)


@pytest.mark.parametrize(
    ("space", "count"),
    [
        (Discrete(300), 300),
        (Discrete(4, start=-1), 4),
        (MultiDiscrete([3, 2, 4], np.int16, start=[-1, 0, 2]), 24),
        (MultiDiscrete([[2, 3], [1, 2]]), 12),
        (MultiBinary(3), 8),
    ],
)
def test_every_discrete_action_is_reachable_and_in_the_space(space, count):
    spaces = round_trip(make_spaces(actions=space))
    assert spaces.make_run_spec(gamma=1).action_count == count
    env_actions = [spaces.decode_action(np.int32(index)) for index in range(count)]
    assert all(env_action in space for env_action in env_actions)
    assert len({str(env_action) for env_action in env_actions}) == count
    assert np.array_equal(spaces.to_env_action(np.arange(count)), env_actions)


@pytest.mark.parametrize(
    "space",
    [
        Box(-30, 50, (1,)),
        Box(0.1, 0.3, (2, 3), np.float64),
        Box(np.float32([0.1, 7]), np.float32([0.7, 7])),
        Box(-2, 3, (2,), np.int8),
        Box(0, 1, ()),
    ],
)
def test_continuous_actions_span_their_box_and_stay_inside(space):
    spaces, ones = round_trip(make_spaces(actions=space)), np.ones(space.low.size, np.float32)
    for value in (-1.5, -1, -0.3, 0, 1, 1.5):
        env_action = spaces.decode_action(value * ones)
        assert env_action in space
        assert env_action.dtype == space.dtype
    np.testing.assert_allclose(spaces.decode_action(-ones), space.low)
    np.testing.assert_allclose(spaces.decode_action(ones), space.high)


def test_an_asymmetric_box_is_scaled_linearly_and_nan_is_rejected():
    spaces = make_spaces(actions=Box(-30, 50, (1,)))
    assert spaces.to_env_action(np.array([[0.0], [0.5]])).tolist() == [[10], [30]]
    with pytest.raises(SteelyardError, match="diverged"):
        spaces.decode_action(np.array([np.nan]))


@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (Discrete(3, start=5), [1, 0, 1], [5, 7]),
        (MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([1, 0, 1])), [[1, 0], [1, 2]]),
        (MultiDiscrete([2, 3]), [False, True, True, False, True], [[1, 0], [1, 2]]),
        (MultiDiscrete([2, 3]), np.array([0, 1, 0, 1, 0, 0]), [[0, 1], [1, 0]]),
        (MultiDiscrete([3, 2]), np.array([[0, 1], [1, 0], [0, 0]]), [[0, 1], [1, 0]]),
        (MultiDiscrete([3, 2]), np.array([[1, 0, 1], [0, 1, 0]]), [[0, 1], [2, 1]]),
        (MultiDiscrete([2, 1, 3]), [[0, 1, -1], [1, -1, -1], [0, 0, 1]], [[1, 0, 2]]),
        (MultiDiscrete([2, 2]), np.array([[0, 1], [1, 1]]), [[1, 0], [1, 1]]),
        (MultiBinary(1), np.int8([2]), [[0], [1]]),
        (MultiBinary(3), np.int8([0, 2, 1]), [[0, 0, 1], [0, 1, 1]]),
    ],
)
def test_each_mask_format_gives_the_allowed_actions(space, mask, allowed):
    spaces = make_spaces(actions=space, has_action_masks=True)
    assert spaces.to_env_action(np.flatnonzero(spaces.parse_mask(mask))).tolist() == allowed
    assert spaces.parse_mask(None).all()
    assert make_spaces(actions=space).parse_mask(mask).shape == (0,)


@pytest.mark.parametrize(
    ("mask", "message"),
    [([0, 0], "allows no action"), ([1, 1, 1], "3 flags"), ([0, -np.inf], "other than 0 and 1")],
)
def test_bad_masks_are_rejected(mask, message):
    with pytest.raises(SteelyardError, match=message):
        make_spaces(has_action_masks=True).parse_mask(mask)


@pytest.mark.parametrize("shape", [(2, 3), (3, 2)])
def test_an_ambiguous_mask_table_is_rejected(shape):
    with pytest.raises(SteelyardError, match="ambiguous"):
        make_spaces(actions=MultiDiscrete([2, 3]), has_action_masks=True).parse_mask(np.ones(shape))
