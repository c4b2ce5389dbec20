import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

import steelyard
from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool
from steelyard.envs.spaces.codec import Spaces
from steelyard.evaluation.actors import OpenLoop
from steelyard.evaluation.baselines import check_baselines
from steelyard.evaluation.constant_search import describe_constant, search_constants
from steelyard.evaluation.rollouts import run_gymnasium_rollouts


class Boiler(gymnasium.Env):
    """Raises for an action that is outside the space, or that the mask forbids."""

    observation_space = Box(0, 1, (1,))
    action_space = Dict(mode=Discrete(3, start=1), valves=Tuple([Box(-2, 8, (1,)), MultiBinary(2)]))
    objectives = ("heat", "fuel")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return np.zeros(1, np.float32), {}

    def action_masks(self):
        return {"mode": [1, 0, 1], "valves": (None, np.int8([2, 1]))}

    def step(self, action):
        assert self.action_space.contains(action)
        assert action["mode"] != 2
        assert action["valves"][1][1] == 1
        self.step_count += 1
        heat = action["mode"] + action["valves"][0][0]
        return np.zeros(1, np.float32), np.array([heat, -heat]), self.step_count == 4, False, {}


SPACES = Spaces(Boiler.observation_space, Boiler.action_space, Boiler.objectives, (), True)


def test_check_describes_the_components(monkeypatch):
    monkeypatch.setattr("steelyard.runs.check.MAX_STEPS", 20)
    assert "1 continuous and 3 discrete components, with masks" in str(steelyard.check(Boiler))


def test_a_mask_without_a_discrete_part_is_rejected():
    env = Boiler()
    env.action_space = Dict(flow=Box(0, 1, (1,)))
    with pytest.raises(steelyard.SteelyardError, match="no discrete part"):
        steelyard.check(env)


@pytest.mark.parametrize("agent", ["cn", "cac", steelyard.RCADP()])
def test_other_agents_are_rejected_with_a_reference_to_ppo(agent):
    with pytest.raises(steelyard.SteelyardError, match=r"cannot act in Dict.*'ppo'"):
        steelyard.Learner(Boiler, agent=agent)


def test_open_loop_baselines_take_allowed_actions():
    with EnvPool(EnvFactory(Boiler), SPACES, num_envs=2) as pool:
        constant, random = (
            run_gymnasium_rollouts(pool, actor, np.zeros((3, 4)), np.arange(3), 1, 9, int)[0].totals
            for actor in OpenLoop
        )
    assert constant.tolist() == [[16, -16]] * 3
    assert len(np.unique(random[:, 0])) == 3


def test_the_search_approaches_the_best_constant_and_describes_parts():
    def run_constants(actions, seed_count):
        mode, flow, switches = SPACES.to_part_values(actions)
        rewards = mode - np.abs(flow[:, 0]) + switches @ [-1, 1]
        return rewards[:, None, None] + np.zeros((seed_count, 1))

    table = search_constants(SPACES, run_constants, 400, lambda _: np.ones((1, 1)))
    assert table.totals.max() == pytest.approx(4, abs=0.2)
    assert describe_constant(SPACES, np.array([-0.6, 1, -1, 1])) == (
        "always action {'mode': 3, 'valves': (0, [0, 1])}, or the nearest allowed one"
    )


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"mode": 2, "valves": (0.5, [0, 1])}, "mask forbids"),
        ({"mode": 1, "valves": (0.5, [0, 0])}, "mask forbids"),
        ({"mode": 1, "valves": (9, [0, 1])}, "not in the action space"),
        ({"mode": 1, "valves": (0.5,)}, "not in the action space"),
        ({"mode": 1}, "not in the action space"),
        (1, "not in the action space"),
    ],
)
def test_invalid_controller_actions_are_rejected(action, message):
    with pytest.raises(steelyard.SteelyardError, match=message):
        check_baselines({"rule": lambda _: action}, EnvFactory(Boiler), SPACES)


def test_a_controller_may_return_plain_lists_and_numbers():
    controllers = {"rule": lambda _: {"valves": [0.5, [0, 1]], "mode": 3.0}}
    assert check_baselines(controllers, EnvFactory(Boiler), SPACES) == 4
