import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import batch_space, iterate

from steelyard import Objective, SteelyardError
from steelyard.envs.spaces import batches
from steelyard.envs.spaces.codec import Spaces

BOX = Box(-1, 1, (2,))
MIXED = Dict(mode=Discrete(3, start=1), power=BOX, valves=MultiDiscrete([2, 3]))
ROWS = np.array([4, 0, 2])


@pytest.mark.parametrize(
    "space",
    [
        Box(-1, 1, ()),
        Box(-1, 1, (2, 3)),
        Box(0, 255, (3, 16, 20), np.uint8),
        Tuple([MIXED, MultiBinary(3), MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-1, 0]])]),
    ],
)
def test_a_batch_is_encoded_like_its_rows_without_a_loop(space, monkeypatch):
    spaces, batched_space = Spaces(space, BOX, ("a",)), batch_space(space, 5)
    batched_space.seed(0)
    batch = batched_space.sample()
    expected = np.array(list(map(spaces.encode_observation, iterate(batched_space, batch))))
    monkeypatch.delattr(batches, "select_row")
    np.testing.assert_array_equal(
        batches.encode_observations(spaces, batch, ROWS, 1), expected[ROWS]
    )


def test_an_invalid_observation_is_reported():
    with pytest.raises(SteelyardError, match=r"at step 7.*3 is not one of 0 to 2"):
        batches.encode_observations(Spaces(Discrete(3), BOX, ("a",)), np.arange(5) + 1, ROWS[1:], 7)


def sample_flags(size, seed=0):
    return np.random.default_rng(seed).integers(2, size=(20, size))


@pytest.mark.parametrize(
    ("space", "batch"),
    [
        (Discrete(3), sample_flags(3)),
        (MultiDiscrete([2, 3]), sample_flags(6)),
        (MultiDiscrete([2, 3]), (sample_flags(2), sample_flags(3))),
        (MultiDiscrete([2, 2]), sample_flags(4)),
        (MultiBinary(2), sample_flags(2)),
        (MIXED, sample_flags(8)),
        (MIXED, {"valves": sample_flags(5), "mode": sample_flags(3, seed=1)}),
        (MIXED, {"mode": sample_flags(3), "_mode": np.arange(20) < 10}),
    ],
)
def test_masks_are_parsed_like_their_rows_and_restrict_the_actions(space, batch):
    spaces = Spaces(BOX, space, ("a",), has_action_masks=True)
    masks, _ = batches.parse_masks(spaces, batch, 20)
    actions = batches.find_allowed_actions(
        spaces, masks, 1 if spaces.is_discrete else spaces.zero_action
    )
    env_actions = batches.assemble_batch(space, batches.to_part_batches(spaces, actions))
    assert batch_space(space, 20).contains(env_actions)
    for row, mask in enumerate(masks):
        expected = spaces.parse_mask(batches.select_row(batch, row), is_done=True)
        np.testing.assert_array_equal(mask, expected)
        np.testing.assert_allclose(spaces.find_nearest_allowed(actions[row], mask), actions[row])


def test_quantities_come_from_the_reward_and_from_info():
    specs = Objective("cost", info_key="bill"), Objective("gain")
    spaces = Spaces(BOX, BOX, ("cost", "gain"), objective_specs=specs)
    info = {"bill": np.arange(5) * 10, "_bill": np.arange(5) != 1}
    quantities = batches.read_quantities(spaces, np.arange(5.0), info, ROWS, 1)
    assert quantities.tolist() == [[40, 4], [0, 0], [20, 2]]
    with pytest.raises(SteelyardError, match=r"info\['bill'\], which is missing at step 3"):
        batches.read_quantities(spaces, np.arange(5.0), info, np.arange(5), 3)
