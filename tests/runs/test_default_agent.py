import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from steelyard import PPO
from steelyard.envs.factory import EnvFactory
from steelyard.runs.default_agent import choose_agent
from steelyard.runs.random_play import run_random_play


class Countdown(gymnasium.Env):
    objectives = ("a", "b")
    observation_space = Box(0, 1, (1,))

    def __init__(self, action_space, lengths, reward=(0, 0)):
        self.action_space, self.lengths, self.reward = action_space, lengths, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.remaining_steps = self.np_random.choice(self.lengths)
        return np.float32([0]), {}

    def step(self, action):
        self.remaining_steps -= 1
        return np.float32([0]), self.reward, self.remaining_steps == 0, False, {}


@pytest.mark.parametrize(
    ("action_space", "lengths", "changes", "expected"),
    [
        (Discrete(2), [96], {}, "ppo"),
        (Discrete(2), [8_760], {}, "ppo"),
        (Discrete(2), [10], {}, "cn"),
        (Discrete(2), range(60, 90), {}, "cn"),
        (Discrete(2), range(60, 90), {"reward": (1, -1)}, "ppo"),
        (Discrete(2), range(60, 90), {"reward": (0, -1)}, "cn"),
        (Discrete(2), range(2, 9), {"reward": (1, -1)}, "cn"),
        (Discrete(2), [96], {"steps": None}, "cn"),
        (Discrete(2), [96], {"option_names": ["capacity"]}, "cn"),
        (Discrete(2), [96], {"has_external_weights": True}, "cn"),
        (Box(0, 1), range(60, 90), {"option_names": ["memory"]}, "ppo"),
        (Box(0, 1), [96], {"steps": 999_999}, "cac"),
        (Dict(mode=Discrete(2), power=Box(0, 1)), [10], {"steps": 100}, "ppo"),
    ],
)
def test_the_default_follows_the_spaces_episodes_and_steps(
    action_space, lengths, changes, expected
):
    arguments = {"steps": 1_000_000, "option_names": [], "has_external_weights": False} | changes
    factory = EnvFactory(Countdown(action_space, lengths, arguments.pop("reward", (0, 0))))
    spaces = factory.infer_spaces()
    agent = choose_agent(lambda: run_random_play(factory, spaces, 40_000), spaces, **arguments)
    assert agent == expected


@pytest.mark.parametrize(
    ("length", "training_steps", "expected"),
    [(10, 10**6, [10] * 8), (400, 10**6, [400] * 3), (1_500, 10**6, [1_500] * 2), (99, 400, [20])],
)
def test_random_play_is_bounded(length, training_steps, expected):
    factory = EnvFactory(Countdown(Discrete(2), [length]))
    assert run_random_play(factory, factory.infer_spaces(), training_steps).lengths == expected


@pytest.mark.parametrize(
    ("steps", "length", "expected"),
    [
        (2_000_000, 96, (0.997, 32)),
        (2_000_000, 1_000, (0.999, 32)),
        (2_000_000, 8_760, (0.997, 32)),
        (200_000, 8_760, (0.997, 8)),
        (50_000, 8_760, (0.997, 4)),
    ],
)
def test_gamma_and_copies_of_ppo_follow_the_episode_length(steps, length, expected):
    assert PPO().choose_run_defaults(steps, lambda: length) == expected
