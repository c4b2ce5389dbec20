import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from steelyard.errors import SteelyardError
from tests.envs.spaces.helpers import make_spaces, round_trip

NESTED_SPACE = Dict(
    arm=Tuple([Discrete(3, start=-1), Box(0, 10, (2,))]),
    gears=MultiDiscrete([2, 4], np.int16, start=[5, 0]),
    level=Box(-2, 6, (), np.int64),
    switches=MultiBinary(2),
)
SPACES = make_spaces(actions=NESTED_SPACE, has_action_masks=True)
FLAT_MASK = [0, 1, 1, 1, 1, 1, 0, 0, 1, 0, 1, 1, 1]


def test_continuous_components_precede_the_bins_of_categorical_ones():
    run_spec = round_trip(SPACES).make_run_spec(gamma=0.9)
    assert (run_spec.action_count, run_spec.action_size, run_spec.mask_size) == (0, 8, 13)
    assert run_spec.category_counts == (3, 2, 4, 2, 2)
    np.testing.assert_equal(
        SPACES.decode_action([-1, 0.5, 1, -0.34, 1, 0.49, -1, 0.01]),
        {"arm": (-1, [0, 7.5]), "gears": [6, 2], "level": 6, "switches": [0, 1]},
    )


@pytest.mark.parametrize(
    ("space", "is_factored", "category_counts"),
    [
        (Discrete(4), False, ()),
        (Box(0, 1, (2,)), False, ()),
        (MultiDiscrete([[2, 3], [4, 5]]), False, (2, 3, 4, 5)),
        (MultiBinary(16), False, (2,) * 16),
        (MultiBinary([3, 6]), True, (2,) * 18),
        (MultiDiscrete([10] * 64), True, (10,) * 64),
        (Tuple([Box(0, 1, (2, 2))]), True, ()),
        (NESTED_SPACE, True, (3, 2, 4, 2, 2)),
    ],
)
def test_decoded_actions_are_elements_of_the_space(space, is_factored, category_counts):
    spaces = make_spaces(actions=space)
    assert (spaces.has_factored_actions, spaces.category_counts) == (is_factored, category_counts)
    vectors = np.random.default_rng(0).uniform(-1.2, 1.2, (20, spaces.action_size)).clip(-1, 1)
    actions = np.arange(spaces.action_count)[:20] if spaces.is_discrete else vectors
    assert all(map(space.contains, spaces.decode_actions(actions)))


@pytest.mark.parametrize("count", [1, 7, 65_535, 65_536])
def test_every_float32_bin_center_decodes_to_its_value(count):
    values = np.arange(count, dtype=np.float32)
    centers = (2 * values + 1) / count - 1
    (decoded,) = make_spaces(actions=Tuple([Discrete(count)])).to_part_values(centers[:, None])
    np.testing.assert_array_equal(decoded, values)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Dict(a=Tuple([Text(3)])), r"No agent can act in Text.*action\['a'\]\[0\]"),
        (Dict(a=Dict()), "non-empty"),
        (Dict(a=Box(0, np.inf, (1,))), r"action\['a'\].*unbounded"),
        (MultiBinary(70_000), "70,000 components"),
        (Tuple([Discrete(70_000)]), "70,000 values"),
        (MultiDiscrete([2] * 100 + [60_000]), "101 discrete components"),
    ],
)
def test_unusable_parts_are_rejected(space, message):
    with pytest.raises(SteelyardError, match=message):
        make_spaces(actions=space)


@pytest.mark.parametrize(
    "gears", [([1, 1], [1, 0, 0, 1]), [1, 1, 1, 0, 0, 1], [[1, 1, -1, -1], [1, 0, 0, 1]]]
)
def test_a_nested_mask_equals_its_concatenated_flags(gears):
    mask = {"arm": (np.int8([0, 1, 1]), None), "gears": gears, "switches": np.int8([1, 2])}
    assert SPACES.parse_mask(mask).tolist() == SPACES.parse_mask(FLAT_MASK).tolist() == FLAT_MASK


def test_an_omitted_part_and_an_empty_final_mask_allow_every_value():
    assert SPACES.parse_mask({"switches": [2, 0]}).tolist() == [1] * 12 + [0]
    assert SPACES.parse_mask({"arm": ([0, 0, 0], None)}, is_done=True).all()


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ({"arm": ([0, 0, 0], None)}, "allows no action"),
        ({"gear": [1, 1]}, r"no parts named \['gear'\]"),
        ({"level": [1]}, "Box part must be None"),
        ({"arm": ([1, 1, 1],)}, "1 entries for a Tuple of 2"),
        ({"gears": [1] * 8}, "8 flags"),
        ([1] * 12, "12 flags"),
    ],
)
def test_invalid_masks_are_rejected(mask, message):
    with pytest.raises(SteelyardError, match=message):
        SPACES.parse_mask(mask)


def test_random_and_constant_actions_respect_the_mask():
    mask, generator = SPACES.parse_mask(FLAT_MASK), np.random.default_rng(0)
    decoder = SPACES.factored_actions
    samples = [SPACES.decode_action(decoder.sample_allowed(mask, generator)) for _ in range(200)]
    combinations = {(x["arm"][0], *x["gears"], *x["switches"]) for x in samples}
    assert combinations == {
        (arm, first, second, 1, switch)
        for arm in (0, 1)
        for first in (5, 6)
        for second in (0, 3)
        for switch in (0, 1)
    }
    action = np.array([-1, 0.5, 1, -1, 1, 0.25, -1, -1])
    nearest = SPACES.decode_action(SPACES.find_nearest_allowed(action, mask))
    np.testing.assert_equal(
        nearest, {"arm": (0, [0, 7.5]), "gears": [6, 3], "level": 6, "switches": [1, 0]}
    )
    assert decoder.is_allowed(nearest, mask)
    assert not decoder.is_allowed(SPACES.decode_action(action), mask)
