import jax.numpy as jnp
import numpy as np
import pytest

from steelyard import Objective, SteelyardError
from steelyard.envs.spaces.rewards import RewardReader

GAIN, WEAR = Objective("gain"), Objective("wear", direction="minimize")
COST = Objective("cost", direction="minimize", info_key="eur")
SPEED = Objective("speed", info_key="v")
INFO = {"eur": 5.0, "v": 7, "phase": "night"}


@pytest.mark.parametrize(
    ("specs", "reward", "expected"),
    [
        ((GAIN, WEAR), [1, 2], [1, -2]),
        ((COST, SPEED), None, [-5, 7]),
        ((COST, GAIN, SPEED), 3.0, [-5, 3, 7]),
        ((GAIN, COST, WEAR), np.array([1.0, 2.0]), [1, -5, -2]),
        ((WEAR,), np.float32(2), [-2]),
    ],
)
def test_quantities_come_from_the_reward_or_info_and_are_negated_if_minimized(
    specs, reward, expected
):
    original = np.array(reward)
    assert RewardReader(specs).read_reward(reward, INFO, 1).tolist() == expected
    np.testing.assert_array_equal(reward, original)


@pytest.mark.parametrize(
    "value", [1, True, np.True_, np.uint8(1), np.float32(1), np.ones(()), np.ones((1, 1)), [1]]
)
def test_any_single_number_is_accepted(value):
    assert RewardReader((COST,)).read_reward(0, {"eur": value}, 1).tolist() == [-1]


def test_a_jax_scalar_is_accepted():
    assert RewardReader((COST,)).read_reward(0, {"eur": jnp.asarray(2.0)}, 1).tolist() == [-2]


@pytest.mark.parametrize("value", ["1", None, [1, 2], [], [[1], 2], {"a": 1}, 1j, 10**400])
def test_other_values_are_rejected_with_the_available_keys(value):
    with pytest.raises(
        SteelyardError, match=r"one number.*at step 4.*numeric keys of info are 'v'"
    ):
        RewardReader((COST,)).read_reward(0, INFO | {"eur": value}, 4)


@pytest.mark.parametrize(
    ("specs", "reward", "info", "message"),
    [
        ((SPEED,), 0, {"eur": 1, "phase": "a"}, r"'v'\], which is missing.*'eur'\..*'phase'"),
        ((SPEED,), 0, {}, "info is empty"),
        ((GAIN, COST), [1, 2], INFO, r"length 1, for \['gain'\], but got one of length 2"),
        ((GAIN, WEAR, COST), 1.0, INFO, "length 2.*a single number"),
        ((COST,), 0, {"eur": np.inf}, "'cost' is inf at step 4"),
    ],
)
def test_errors_name_the_objective(specs, reward, info, message):
    with pytest.raises(SteelyardError, match=message):
        RewardReader(specs).read_reward(reward, info, 4)
