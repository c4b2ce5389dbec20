import numpy as np
import pytest

from steelyard.errors import SteelyardError
from tests.envs.fakes import make_pool


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"reward": 1.0}, "step 41 to be a vector of length 2.*single number"),
        ({"reward": [1.0]}, "length 2.*one of length 1"),
        ({"reward": [1, 2, 3]}, "length 2.*one of length 3"),
        ({"reward": {"cost": 1, "wear": 2}}, "flat list of numbers"),
        ({"reward": [np.ones(1), 2]}, "flat list of numbers"),
        ({"observation": [0]}, "step 41 does not fit"),
        ({"info": None}, "info is a dict"),
    ],
)
def test_bad_values_are_rejected_with_their_step(fields, message):
    pool = make_pool(lambda env: fields if env.action else {})
    with pool, pytest.raises(SteelyardError, match=message):
        pool.step([0, 1], [0, 1], 40)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"reward": [0, np.nan]}, "'wear' is nan at step 41"),
        ({"reward": [-1e39, 0]}, "'cost' is -1e+39 at step 41"),
        ({"observation": [0, np.inf]}, "observation[1], is inf at step 41"),
        ({"observation": [1e300, 0]}, "observation[0], is 1e+300 at step 41"),
        ({"observation": [np.nan, 0], "info": {"action_mask": [0, 0]}}, "is nan at step 41"),
    ],
)
def test_non_finite_rows_are_reported_and_cleared(fields, message):
    info = {"action_mask": [1, 0]}
    with make_pool(
        lambda env: {"info": info} | (fields if env.action else {}), reset_info=info
    ) as pool:
        observations, rewards, _, _, masks, errors = pool.step([1, 0], [0, 1], 40)
    assert list(errors) == [1]
    assert message in str(errors[1])
    assert (observations.tolist(), rewards.tolist()) == ([[1, 1], [0, 0]], [[1, 0], [0, 0]])
    assert masks.tolist() == [[True, False], [True, True]]


def test_a_non_finite_first_observation_is_reported():
    with make_pool(None, num_envs=1, reset=lambda seed: ([0, np.nan], {})) as pool:
        observations, _, errors = pool.reset([0], [0], 7)
    assert observations.tolist() == [[0, 0]]
    assert "is nan at step 7" in str(errors[0])


def test_only_an_ended_episode_may_allow_no_action():
    def script(env):
        return {"terminated": env.action, "info": {"action_mask": [0, 0]}}

    with make_pool(script, reset_info={"action_mask": [0, 1]}) as pool:
        assert pool.reset([1], [None])[1].tolist() == [[False, True]]
        assert pool.step([0], [1], 1)[4].tolist() == [[True, True]]
        with pytest.raises(SteelyardError, match="step 2 allows no action"):
            pool.step([1], [0], 2)


def test_a_mask_from_step_alone_causes_a_warning():
    pool = make_pool(lambda env: {"info": {"action_mask": [0, 1]}})
    with pool, pytest.warns(UserWarning, match="every reset"):
        pool.step([0], [0], 1)
