import gymnasium
import mo_gymnasium
import numpy as np
import pytest

from steelyard.envs.adapter import GymnasiumAdapter
from steelyard.envs.deep_sea import DeepSeaTreasure
from steelyard.errors import SteelyardError


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [gymnasium.make, mo_gymnasium.make])
@pytest.mark.parametrize("name", ["Minecart-v0", "DeepSeaTreasure-v0"])
def test_registered_environments_step_and_render_without_warnings(make, name):
    env = make(f"steelyard/{name}", render_mode="rgb_array")
    assert env.observation_space.contains(env.reset(seed=0)[0])
    before = env.render()
    observation, reward, terminated, truncated, _ = env.step(3)
    assert env.observation_space.contains(observation)
    assert env.unwrapped.reward_space.contains(reward)
    assert len(reward) == len(env.unwrapped.objectives)
    assert terminated is False and truncated is False
    assert before.dtype == np.uint8 and before.shape[2] == 3
    assert (env.render() != before).any()


def test_each_episode_is_truncated_at_the_time_limit():
    env = GymnasiumAdapter(DeepSeaTreasure())
    for _ in range(2):
        env.reset()
        assert [env.step(0)[3] for _ in range(100)] == [False] * 99 + [True]


@pytest.mark.parametrize("action", [4, -1, 0.5, [1, 2], "up"])
def test_an_action_outside_the_space_is_rejected(action):
    env = GymnasiumAdapter(DeepSeaTreasure())
    env.reset()
    with pytest.raises(SteelyardError, match=r"not in Discrete\(4\)"):
        env.step(action)


def test_stepping_before_reset_is_rejected():
    with pytest.raises(SteelyardError, match="reset"):
        GymnasiumAdapter(DeepSeaTreasure()).step(0)
