from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from PIL import Image, ImageSequence

from steelyard.envs.factory import get_declared_spaces
from steelyard.errors import SteelyardError
from steelyard.report.animation import animate


class ColorEnv(gymnasium.Env):
    """Each action increases the red or the green channel. An episode has four steps."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 5}
    observation_space, action_space, reward_space = Discrete(1), Discrete(2), Box(0, 1, (2,))

    def reset(self, *, seed=None, options=None):
        self.color = np.zeros(3, np.uint8)
        return 0, {}

    def step(self, action):
        self.color[action] += 60
        return 0, np.eye(2)[action], self.color.sum() == 240, False, {}

    def render(self):
        return np.tile(self.color, (600, 1200, 1))


class ArgmaxWeightPolicy:
    spaces = get_declared_spaces(ColorEnv())
    objectives = spaces.objectives

    def reset(self):
        pass

    def act(self, observation, weights, action_mask=None):
        return int(np.argmax(weights))


@pytest.mark.parametrize(
    ("weights", "max_steps", "colors"),
    [
        ([1, 0], 100, [(red, 0, 0) for red in range(0, 241, 60)]),
        ([0, 1], 1, [(0, 0, 0), (0, 60, 0)]),
    ],
)
def test_the_gif_shows_the_episode_for_the_given_weights(tmp_path, weights, max_steps, colors):
    out = animate(
        ArgmaxWeightPolicy(), ColorEnv, weights, tmp_path / "episode.gif", max_steps=max_steps
    )
    with Image.open(out) as gif:
        assert (gif.size, gif.info["duration"]) == ((480, 240), 200)
        assert [f.convert("RGB").getpixel((0, 0)) for f in ImageSequence.Iterator(gif)] == colors


def test_an_environment_that_does_not_render_is_rejected(tmp_path):
    with pytest.raises(SteelyardError, match='render_mode="rgb_array"'):
        animate(ArgmaxWeightPolicy(), ColorEnv(), [1, 0], tmp_path / "episode.gif")
    assert not list(tmp_path.iterdir())
