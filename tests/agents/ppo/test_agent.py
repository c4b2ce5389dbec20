import gymnasium
import numpy as np
import pytest

import steelyard
from steelyard.specs import RunSpec

REWARDS = np.array([[1, 0], [0.7, 0.7], [0, 1]])
OPTIONS = {"agent": "ppo", "hidden": (32,), "steps": 16_000, "copies": 16, "rollout_length": 8}


class NoisyCorridor(gymnasium.Env):
    """The first action selects a reward, which arrives a step later under seeded noise."""

    observation_space = gymnasium.spaces.Box(0, 3, (1,))
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.first_action = None
        return np.float32([3]), {}

    def step(self, action):
        reward = 500 + 100 * self.np_random.normal(size=2)
        if is_last := self.first_action is not None:
            reward += REWARDS[self.first_action]
        self.first_action = action
        return np.float32([action]), reward * [1_000, 0.01], is_last, False, {}


def test_the_action_follows_the_weights_under_noise_100_times_its_effect():
    run = steelyard.train(NoisyCorridor, **OPTIONS, evaluate=False, progress=False)
    weights = np.array([[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]]) / [1_000, 0.01]
    assert [run.policy.act([3], row) for row in weights] == [0, 1, 2]
    assert run.metrics["entropy"][0] == pytest.approx(np.log(3), abs=0.05)
    assert run.metrics["entropy"][-1] < 0.9


def test_the_group_size_must_divide_the_number_of_environments():
    with pytest.raises(steelyard.SteelyardError, match="group_size=3 must divide copies=16"):
        steelyard.train(NoisyCorridor, **OPTIONS, group_size=3)


@pytest.mark.parametrize(
    ("observation_size", "action_size", "expected"),
    [(5, 1, (184, 2, 0.6, 3)), (27, 4, (88, 4, 0.42, 0)), (27, 100, (88, 6, 0.2, 0))],
)
def test_defaults_follow_the_spaces(observation_size, action_size, expected):
    run_spec = RunSpec(
        observation_shape=(observation_size,),
        objective_count=2,
        action_size=action_size,
        gamma=0.997,
        num_envs=32,
        steps=2_000_000,
    )
    config = steelyard.PPO().resolve_defaults(run_spec)
    assert (
        config.rollout_length,
        config.epochs,
        config.initial_std,
        len(config.periods),
    ) == expected


class Mixer(gymnasium.Env):
    """The first objective needs mode 0 and a level of 2; the second, mode 2 and a level of 8."""

    objectives = ("first", "second")
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Dict(
        mode=gymnasium.spaces.Discrete(3), level=gymnasium.spaces.Box(0, 10, (1,))
    )

    def reset(self, *, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        reward = (action["mode"] == np.array([0, 2])) - (action["level"] - [2, 8]) ** 2 / 36
        return np.float32([0]), reward, True, False, {}


@pytest.mark.slow
def test_a_mixed_action_space_is_learned_with_no_agent_given():
    run = steelyard.train(Mixer, steps=12_000, evaluate=False, progress=False)
    actions = [run.policy.act([0], weights) for weights in ([1, 0], [0, 1])]
    assert [action["mode"] for action in actions] == [0, 2]
    assert [action["level"][0] for action in actions] == pytest.approx([2, 8], abs=1)
